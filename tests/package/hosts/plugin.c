/* A host's plugin that links the static core, and has more thread-local data than glibc reserves.
 */
#include <stdio.h>
#include <tensorspan.h>

TSPAN_API int plugin_copy(void);
TSPAN_API int plugin_use_bridge(void);

static _Thread_local volatile int scratch[512];

/* Large enough for the worker threads. */
int plugin_copy(void) {
    const int64_t shape[] = {16 << 20};
    tspan_tensor *source = NULL, *copy = NULL;
    scratch[0] = tspan_tensor_empty(shape, 1, TSPAN_UINT8, NULL, &source, NULL) != TSPAN_OK ||
                 tspan_tensor_copy(source, NULL, &copy, NULL) != TSPAN_OK;
    tspan_tensor_release(copy);
    tspan_tensor_release(source);
    return scratch[0];
}

int plugin_use_bridge(void) {
    tspan_bridge *bridge;
    tspan_error error;
    return tspan_bridge_open("onnxruntime", &bridge, &error) != TSPAN_OK &&
           puts(error.message) >= 0;
}
