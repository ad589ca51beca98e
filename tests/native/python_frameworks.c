/* A C host lends its own memory to Paddle, torch and JAX, in a Python that it has started. */
#include <signal.h>
#include <stdlib.h>

#include "python.h"

typedef struct framework {
    const char *name;
    const char *module;
    const char *relu;
    const char *address; /* a function that gives a tensor's, as the framework sees it */
} framework;

static const framework frameworks[] = {
    {"paddle", "paddle", "nn.functional.relu", "lambda x: x.data_ptr()"},
    {"torch", "torch", "nn.functional.relu", "lambda x: x.data_ptr()"},
    {"jax", "jax", "nn.relu", "lambda x: x.unsafe_buffer_pointer()"},
};

static const framework *subject;
static tspan_bridge *bridge;
static _Alignas(64) float values[] = {-1, 2, -3, 4, -5, 6};

static void host_handler(int number) {
    (void)number;
    abort();
}

static void *object_over_values(void) {
    tspan_tensor *lent = lend(values, TSPAN_FLOAT32, 2, AXES(2, 3), NULL, 0);
    void *object = NULL;
    OK(tspan_bridge_export(bridge, lent, NULL, &object, &error));
    tspan_tensor_release(lent);
    return object;
}

/* Paddle and JAX queue their releases. */
static void check_loans_end(void) {
    python_release(python_evaluate("__import__('gc').collect(0)"));
    tspan_collect(1);
    CHECK(loans == 0);
}

/* The hand-over is the first to import the framework. */
static void loading_keeps_the_hosts_signal_handlers(void) {
    python_release(object_over_values());
    CHECK(signal(SIGSEGV, host_handler) == host_handler);
    check_loans_end();
}

static void an_operation_runs_on_lent_memory(void) {
    void *x = object_over_values();
    void *address = python_evaluate(subject->address);
    char expected[32];
    snprintf(expected, sizeof expected, "%ju", (uintmax_t)(uintptr_t)values);
    CHECK(python_reads(python_call(address, x), expected));

    void *relu = python_find(subject->module, subject->relu);
    void *y = python_call(relu, x);
    tspan_bridge *found = NULL;
    tspan_tensor *result = NULL;
    OK(tspan_bridge_find("PyObject", y, &found, &error));
    CHECK(found == bridge && loans == 1);
    OK(tspan_bridge_import(bridge, y, NULL, &result, &error));
    python_release(y);
    python_release(relu);
    python_release(address);
    python_release(x);
    CHECK(HOLDS(result, 0, 2, 0, 4, 0, 6));
    tspan_tensor_release(result);
    check_loans_end();
}

static void *hand_over_often(void *unused) {
    for (int i = 0; i < 100; i++) {
        void *object = object_over_values();
        tspan_tensor *back = NULL;
        OK(tspan_bridge_import(bridge, object, NULL, &back, &error));
        python_release(object);
        CHECK(tspan_tensor_info(back)->data == values);
        tspan_tensor_release(back);
    }
    return unused;
}

static void threads_hand_over_and_release(void) {
    on_threads(4, hand_over_often, NULL);
    check_loans_end();
}

static tspan_tensor *kept[COUNT(frameworks)];

static void release_at_exit(void) {
    tspan_tensor_release(kept[0]);
}

/* One is released after everything of Python's and the frameworks' that runs at exit. */
static void leave_tensors_alive(void) {
    for (int i = 0; i < COUNT(frameworks); i++) {
        bridge = open_bridge(frameworks[i].name);
        OK(tspan_bridge_import(bridge, object_over_values(), NULL, &kept[i], &error));
    }
}

int main(void) {
    atexit(release_at_exit);
    signal(SIGSEGV, host_handler);
    python_start();
    for (subject = frameworks; subject < frameworks + COUNT(frameworks); subject++) {
        printf("-- %s\n", subject->name);
        bridge = open_bridge(subject->name);
        RUN(loading_keeps_the_hosts_signal_handlers);
        RUN(an_operation_runs_on_lent_memory);
        RUN(threads_hand_over_and_release);
    }
    RUN(leave_tensors_alive);
    return 0;
}
