#include "interpreter.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "support/failure.h"
#include "support/library.h"
#include "support/signals.h"

#define FLUSH_SECONDS 2

static struct {
    int (*is_initialized)(void);
    void (*set_program_name)(const wchar_t *);
    void (*initialize)(int);
    void *(*save_thread)(void);
    int (*gil_ensure)(void);
    void (*gil_release)(int);
    int (*run)(const char *);
} python;

static pid_t starting_process;

/* Importing `signal` takes SIGINT, once. So it is imported here, and made to let go. */
static const char release_sigint[] = "def _():\n"
                                     "    import _signal as s\n"
                                     "    if s.getsignal(s.SIGINT) is s.default_int_handler:\n"
                                     "        s.signal(s.SIGINT, s.SIG_DFL)\n"
                                     "try: _()\n"
                                     "except BaseException: pass\n"
                                     "del _\n";

static const char flush_output[] = "for _ in 'stdout', 'stderr', '__stdout__', '__stderr__':\n"
                                   "    try: getattr(__import__('sys'), _).flush()\n"
                                   "    except BaseException: pass\n";

static int note_libpython(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (slash == NULL || strncmp(slash, "/libpython3.", strlen("/libpython3.")) != 0) {
        return 0;
    }
    snprintf(path, PATH_MAX, "%s", object->dlpi_name);
    return 1;
}

static bool is_running(void *handle) {
    int (*is_initialized)(void) = NULL;
    return support_symbol_find(handle, "Py_IsInitialized", &is_initialized) && is_initialized();
}

bool interpreter_attach(void) {
    if (is_running(RTLD_DEFAULT)) {
        return true;
    }
    /* The host may have loaded libpython privately. */
    char path[PATH_MAX];
    void *handle =
        dl_iterate_phdr(note_libpython, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (handle == NULL) {
        return false;
    }
    const bool running = is_running(handle) && dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    dlclose(handle);
    return running;
}

static int32_t libpython_load(const char *path, void **handle, tspan_error *error) {
    void *other = dlsym(RTLD_DEFAULT, "Py_InitializeEx");
    void *same = other != NULL ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (other != NULL && (same == NULL || dlsym(same, "Py_InitializeEx") != other)) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "cannot load %s, because the process has another libpython; start "
                            "that one first, or name a python that uses it",
                            path);
    }
    *handle = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (*handle == NULL) {
        return support_fail(error, TSPAN_FRAMEWORK, "cannot load libpython: %s", dlerror());
    }
    const bool complete =
        support_symbol_find(*handle, "Py_IsInitialized", &python.is_initialized) &&
        support_symbol_find(*handle, "Py_SetProgramName", &python.set_program_name) &&
        support_symbol_find(*handle, "Py_InitializeEx", &python.initialize) &&
        support_symbol_find(*handle, "PyEval_SaveThread", &python.save_thread) &&
        support_symbol_find(*handle, "PyGILState_Ensure", &python.gil_ensure) &&
        support_symbol_find(*handle, "PyGILState_Release", &python.gil_release) &&
        support_symbol_find(*handle, "PyRun_SimpleString", &python.run);
    if (!complete) {
        support_error_set(error, TSPAN_FRAMEWORK, 0, "cannot use libpython: %s", dlerror());
        dlclose(*handle);
        return TSPAN_FRAMEWORK;
    }
    return TSPAN_OK;
}

/* If one of these fails, so does the import that needs it, with the loader's own words. */
static void environment_preload(const probe_answer *answer) {
    if (answer->libstdcxx[0] != '\0' && !dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD)) {
        dlopen(answer->libstdcxx, RTLD_LAZY);
    }
    if (answer->torch_support[0] != '\0') {
        dlopen(answer->torch_support, RTLD_LAZY);
    }
}

/* The program's name leads Python to the environment, a venv too. A wrong home would exit. */
static void program_name_set(const char *code_points) {
    static wchar_t name[PATH_MAX];
    size_t length = 0;
    for (char *next = (char *)code_points; *next != '\0' && length < PATH_MAX - 1;) {
        name[length++] = (wchar_t)strtol(next, &next, 10);
    }
    name[length] = L'\0';
    python.set_program_name(name);
}

static void *output_flush(void *unused) {
    const int state = python.gil_ensure();
    python.run(flush_output);
    python.gil_release(state);
    return unused;
}

/* Finalizing would crash whoever still holds an object, and frameworks' destructors have already
 * run. So exit only flushes, on a thread that it can give up on if the GIL never comes. */
static void exit_flush(void) {
    pthread_t thread;
    if (getpid() != starting_process || !python.is_initialized() ||
        pthread_create(&thread, NULL, output_flush, NULL) != 0) {
        return;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_timedjoin_np(thread, NULL, &deadline);
}

int32_t interpreter_start(const probe_answer *answer, tspan_error *error) {
    struct stat input;
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISDIR(input.st_mode)) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "Python cannot start while standard input is a folder");
    }
    void *handle = NULL;
    SUPPORT_TRY(libpython_load(answer->libpython, &handle, error));
    char *locale = strdup(setlocale(LC_CTYPE, NULL));
    if (locale == NULL) {
        return support_fail_memory(error, "the locale's name");
    }
    support_signals signals;
    support_signals_save(&signals);

    /* The host keeps its locale, often "C", so Python's text must not depend on it. */
    int *utf8_mode = dlsym(RTLD_DEFAULT, "Py_UTF8Mode");
    if (utf8_mode != NULL) {
        *utf8_mode = 1;
    }
    environment_preload(answer);
    program_name_set(answer->code_points);
    python.initialize(0);
    python.run(release_sigint);
    python.save_thread();

    support_signals_restore(&signals);
    setlocale(LC_CTYPE, locale);
    free(locale);
    starting_process = getpid();
    atexit(exit_flush);
    return TSPAN_OK;
}
