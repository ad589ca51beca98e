/* One piece of memory as a native buffer, as DLPack, as CAI and back, with no Python and no copy.
 * CAI describes only memory that a GPU can reach, so this needs a CUDA driver for that step. */
#include <dlpack/dlpack.h>
#include <stdio.h>
#include <stdlib.h>

#include <tensorspan.h>

static tspan_error error;

static void check(int32_t status) {
    if (status != TSPAN_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static void release_tensor(void *tensor) {
    tspan_tensor_release(tensor);
}

/* Each of these takes its argument. */

static tspan_tensor *through_dlpack(tspan_tensor *tensor) {
    DLManagedTensorVersioned *managed;
    check(tspan_tensor_to_dlpack(tensor, NULL, &managed, &error));
    tspan_tensor_release(tensor);
    printf("DLPack  %p  strides in items: %lld, %lld\n", managed->dl_tensor.data,
           (long long)managed->dl_tensor.strides[0], (long long)managed->dl_tensor.strides[1]);
    check(tspan_tensor_from_dlpack(managed, NULL, &tensor, &error));
    return tensor;
}

static tspan_tensor *through_cai(tspan_tensor *tensor) {
    tspan_cai cai = {.size = sizeof cai};
    check(tspan_tensor_to_cai(tensor, 2, &cai, &error));
    printf("CAI v%d  %p  typestr %s, strides in bytes: %lld, %lld\n", cai.version, cai.data,
           cai.typestr, (long long)cai.strides[0], (long long)cai.strides[1]);
    /* CAI names no owner, so the import is told of one. */
    const tspan_owner owner = {.size = sizeof owner, .context = tensor, .release = release_tensor};
    check(tspan_tensor_from_cai(&cai, &owner, &tensor, &error));
    return tensor;
}

int main(void) {
    const int64_t shape[] = {3, 2};
    const int64_t column_major[] = {sizeof(float), 3 * sizeof(float)};
    const tspan_request pinned = {.size = sizeof pinned, .device_type = TSPAN_PINNED};
    tspan_tensor *memory;
    if (tspan_tensor_empty(shape, 2, TSPAN_FLOAT32, &pinned, &memory, &error) != TSPAN_OK) {
        printf("Leaving out CAI: %s\n", error.message);
        check(tspan_tensor_empty(shape, 2, TSPAN_FLOAT32, NULL, &memory, &error));
    }
    const tspan_buffer buffer = {.size = sizeof buffer,
                                 .data = tspan_tensor_info(memory)->data,
                                 .ndim = 2,
                                 .shape = shape,
                                 .strides = column_major,
                                 .dtype = TSPAN_FLOAT32,
                                 .device_type = tspan_tensor_info(memory)->device_type};
    const tspan_owner owner = {.size = sizeof owner, .context = memory, .release = release_tensor};
    tspan_tensor *tensor;
    check(tspan_tensor_from_buffer(&buffer, &owner, &tensor, &error));
    printf("buffer  %p\n", buffer.data);

    tensor = through_dlpack(tensor);
    if (buffer.device_type == TSPAN_PINNED) {
        tensor = through_dlpack(through_cai(tensor));
    }

    const tspan_info *info = tspan_tensor_info(tensor);
    const int is_same = info->data == buffer.data && info->dtype == buffer.dtype &&
                        info->shape[0] == 3 && info->strides[1] == column_major[1];
    printf("buffer  %p  %s\n", info->data, is_same ? "unchanged" : "CHANGED");
    tspan_tensor_release(tensor);
    return is_same && tspan_collect(1) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
