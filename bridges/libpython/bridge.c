/* Starts Python for a host that has none. The Python bridges cannot load before libpython does, so
 * this is a plugin of its own. It carries no tensors. */
#include <pthread.h>
#include <stdlib.h>

#include "interpreter.h"
#include "support/failure.h"
#include "tensorspan_bridge.h"

static const char *python_choose(const char *given) {
    if (given != NULL && given[0] != '\0') {
        return given;
    }
    const char *named = secure_getenv("TENSORSPAN_PYTHON");
    return named != NULL && named[0] != '\0' ? named : "python3";
}

static int32_t probe_and_start(const char *python, tspan_error *error) {
    probe_answer *answers = malloc(2 * sizeof *answers);
    if (answers == NULL) {
        return support_fail_memory(error, "probing Python");
    }
    probe_answer *answer = answers;
    int32_t status = probe_run(python, answer, error);
    /* A wrapper script may have cleared a home on which the interpreter itself would exit. */
    if (status == TSPAN_OK && getenv("PYTHONHOME") != NULL) {
        status = probe_run(answers[0].executable, ++answer, error);
    }
    if (status == TSPAN_OK) {
        status = interpreter_start(answer, error);
    }
    free(answers);
    return status;
}

static int32_t start(const char *python, tspan_error *error) {
    /* Recursive, because a start-up script may itself use tensorspan. */
    static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_lock(&lock);
    const int32_t status =
        interpreter_attach() ? TSPAN_OK : probe_and_start(python_choose(python), error);
    pthread_mutex_unlock(&lock);
    return status;
}

static const tspan_function functions[] = {
    {"start", "status(str python, error)",
     "Starts this python (if empty: TENSORSPAN_PYTHON, else python3), unless one is running.",
     (void (*)(void))start},
};

static const tspan_bridge_table bridge = {
    .size = sizeof bridge,
    .version_major = TSPAN_VERSION_MAJOR,
    .name = "libpython",
    .kind = "void",
    .function_count = sizeof functions / sizeof functions[0],
    .functions = functions,
};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **table,
                           tspan_error *error) {
    (void)core;
    (void)error;
    *table = &bridge;
    return TSPAN_OK;
}
