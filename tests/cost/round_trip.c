/* round_trip buffer|dlpack COUNT ROWS: imports a rank-2 tensor, exports it as DLPack and releases
 * both, COUNT times. */
#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <string.h>

#include "tensorspan.h"

static long releases;

static void count_release(void *context) {
    (void)context;
    releases++;
}

static void count_deletion(DLManagedTensorVersioned *managed) {
    count_release(managed);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        return 2;
    }
    const int from_dlpack = strcmp(argv[1], "dlpack") == 0;
    const long count = strtol(argv[2], NULL, 10);
    int64_t shape[] = {strtol(argv[3], NULL, 10), 4};
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = shape, /* never read */
                                 .ndim = 2,
                                 .shape = shape,
                                 .strides = (int64_t[]){16, 4},
                                 .dtype = TSPAN_FLOAT32};
    const tspan_owner owner = {.size = sizeof owner, .release = count_release};
    DLManagedTensorVersioned given = {
        .version = {1, 3},
        .deleter = count_deletion,
        .dl_tensor = {shape, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, (int64_t[]){4, 1}, 0}};
    tspan_error error;
    for (long i = 0; i < count; i++) {
        tspan_tensor *tensor;
        DLManagedTensorVersioned *managed;
        if ((from_dlpack ? tspan_tensor_from_dlpack(&given, NULL, &tensor, &error)
                         : tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error)) ||
            tspan_tensor_to_dlpack(tensor, NULL, &managed, &error)) {
            return 1;
        }
        tspan_tensor_release(tensor);
        managed->deleter(managed);
    }
    return releases != count;
}
