/* Forks while another thread makes closures. Each child makes one too, which must not hang. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tensorspan_ffi.h>
#include <unistd.h>

static atomic_bool is_done;

static int32_t handle(void *context, const tspan_ffi_value *arguments, int32_t argument_count,
                      tspan_ffi_value *results, int32_t result_count, tspan_error *error) {
    (void)context, (void)arguments, (void)argument_count;
    (void)results, (void)result_count, (void)error;
    return TSPAN_OK;
}

static int make_closure(void) {
    tspan_ffi_closure *closure = NULL;
    const int32_t status = tspan_ffi_closure_new("void()", handle, NULL, 0, &closure, NULL);
    tspan_ffi_closure_free(closure);
    return status;
}

static void *make_closures(void *unused) {
    while (!atomic_load(&is_done)) {
        make_closure();
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, make_closures, NULL) != 0) {
        return EXIT_FAILURE;
    }
    int status = 0;
    for (int round = 0; status == 0 && round < 500; round++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(10);
            _exit(make_closure());
        }
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0) {
            fprintf(stderr, "child %d ended with status %d\n", round, status);
            status = 1;
        }
    }
    atomic_store(&is_done, 1);
    pthread_join(thread, NULL);
    return status;
}
