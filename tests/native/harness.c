#include "harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Thread_local tspan_error error;
atomic_int loans;

void harness_fail(const char *file, int line, const char *text) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _exit(1);
}

void harness_expect(const char *file, int line, const char *text, int32_t status, int32_t expected,
                    const char *words) {
    if (status != expected || (status != TSPAN_OK && strstr(error.message, words) == NULL)) {
        fprintf(stderr, "expected %s \"%s\", got %s \"%s\"\n", tspan_status_name(expected), words,
                tspan_status_name(status), status != TSPAN_OK ? error.message : "");
        harness_fail(file, line, text);
    }
}

tspan_bridge *open_bridge(const char *name) {
    tspan_bridge *bridge = NULL;
    OK(tspan_bridge_open(name, &bridge, &error));
    return bridge;
}

void (*published(tspan_bridge *bridge, const char *name))(void) {
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    for (int32_t i = 0; i < table->function_count; i++) {
        if (strcmp(table->functions[i].name, name) == 0) {
            return table->functions[i].address;
        }
    }
    harness_fail(__FILE__, __LINE__, name);
}

static void loan_end(void *context) {
    (void)context;
    CHECK(atomic_fetch_sub(&loans, 1) > 0);
}

tspan_tensor *lend(void *data, tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                   const int64_t *strides, uint32_t flags) {
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .ndim = ndim,
                                 .data = data,
                                 .shape = shape,
                                 .strides = strides,
                                 .dtype = dtype};
    const tspan_owner owner = {.size = sizeof owner, .flags = flags, .release = loan_end};
    tspan_tensor *tensor = NULL;
    OK(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    loans++;
    return tensor;
}

bool holds(tspan_tensor *tensor, const float *values, int count) {
    tspan_tensor *plain = NULL;
    OK(tspan_tensor_copy(tensor, NULL, &plain, &error));
    const tspan_info *info = tspan_tensor_info(plain);
    bool equal = info->dtype == TSPAN_FLOAT32 && info->count == count;
    for (int i = 0; equal && i < count; i++) {
        equal = ((const float *)info->data)[i] == values[i];
    }
    tspan_tensor_release(plain);
    return equal;
}

void on_threads(int count, void *(*body)(void *), void *argument) {
    pthread_t threads[8];
    CHECK(count <= COUNT(threads));
    for (int i = 0; i < count; i++) {
        CHECK(pthread_create(&threads[i], NULL, body, argument) == 0);
    }
    for (int i = 0; i < count; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

int64_t resident_bytes(void) {
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(statm != NULL && fscanf(statm, "%*d %ld", &pages) == 1);
    fclose(statm);
    return pages * sysconf(_SC_PAGESIZE);
}
