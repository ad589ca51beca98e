/* Makes a copy, opens a bridge and asks a stream, and prints what came of it. */
#include <inttypes.h>
#include <stdio.h>

#include "tensorspan.h"

int main(void) {
    const int64_t shape[] = {4};
    tspan_tensor *source;
    tspan_tensor *copy;
    tspan_error error;
    if (tspan_tensor_empty(shape, 1, TSPAN_INT8, NULL, &source, &error) != TSPAN_OK ||
        tspan_tensor_copy(source, NULL, &copy, &error) != TSPAN_OK) {
        return 1;
    }
    tspan_tensor_release(source);
    tspan_tensor_release(copy);

    int64_t threads;
    int64_t staging;
    tspan_option_get(TSPAN_OPTION_THREADS, &threads, NULL);
    tspan_option_get(TSPAN_OPTION_STAGING_BYTES, &staging, NULL);
    printf("%" PRId64 " %" PRId64 "\n", threads, staging);

    tspan_bridge *bridge;
    tspan_bridge_open("nothing", &bridge, NULL);
    puts(tspan_stream_wait(0, TSPAN_STREAM_LEGACY, 1, TSPAN_STREAM_LEGACY, &error) ? error.message
                                                                                   : "ordered");
    return 0;
}
