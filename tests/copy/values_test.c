/* Small inputs that other hand-overs get wrong, with the values written out. */
#include <string.h>

#include "trial.h"

typedef struct vector {
    const void *data;
    tspan_dtype dtype;
    int64_t count;
    int64_t stride;
    uint32_t flags;
} vector;

/* DLPack cannot describe the vector, or the consumer has `needs`: only a copy gives `expected`. */
static void assert_mended(vector given, uint32_t needs, const void *expected) {
    const tspan_buffer buffer = {
        sizeof buffer, 1, (void *)given.data, &given.count, &given.stride, .dtype = given.dtype};
    const tspan_owner owner = {.size = sizeof owner, .flags = given.flags};
    tspan_request request = {.size = sizeof request, .flags = needs | TSPAN_NEED_ITEM_STRIDES};
    tspan_tensor *source;
    tspan_tensor *copy;
    cr_assert_eq(tspan_tensor_from_buffer(&buffer, &owner, &source, NULL), TSPAN_OK);
    cr_assert_eq(tspan_tensor_require(source, &request, &copy, NULL), TSPAN_REFUSED);
    request.copy = TSPAN_COPY_IF_NEEDED;
    cr_assert_eq(tspan_tensor_require(source, &request, &copy, NULL), TSPAN_OK);
    const tspan_info *info = tspan_tensor_info(copy);
    cr_assert_eq(info->flags, TSPAN_ROW_MAJOR);
    cr_assert_eq(info->dtype, given.dtype);
    cr_assert_eq(info->count, given.count);
    cr_assert_arr_eq(info->data, expected, (size_t)info->nbytes);
    tspan_tensor_release(copy);
    tspan_tensor_release(source);
}

#define FLOATS(...) ((const float[]){__VA_ARGS__})

static const float range[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};

Test(values, reversed_stepped_and_broadcast) {
    assert_mended((vector){range + 2, TSPAN_FLOAT32, 3, -4, 0}, TSPAN_NEED_FORWARD,
                  FLOATS(2, 1, 0));
    assert_mended((vector){range, TSPAN_FLOAT32, 5, 8, 0}, TSPAN_NEED_DENSE, FLOATS(0, 2, 4, 6, 8));
    assert_mended((vector){range + 7, TSPAN_FLOAT32, 10, 0, 0}, TSPAN_NEED_DENSE,
                  FLOATS(7, 7, 7, 7, 7, 7, 7, 7, 7, 7));
}

Test(values, floats_five_bytes_apart) {
    char packed[14];
    for (int64_t i = 0; i < 3; i++) {
        memcpy(packed + 5 * i, &range[i + 1], sizeof(float));
    }
    assert_mended((vector){packed, TSPAN_FLOAT32, 3, 5, 0}, 0, FLOATS(1, 2, 3));
}

Test(values, a_lazy_conjugate_and_its_imaginary_part) {
    const float *number = range + 1;
    assert_mended((vector){number, TSPAN_COMPLEX64, 1, 8, TSPAN_CONJUGATED}, 0, FLOATS(1, -2));
    assert_mended((vector){number + 1, TSPAN_FLOAT32, 1, 8, TSPAN_NEGATED}, 0, FLOATS(-2));
    assert_mended((vector){number, TSPAN_COMPLEX64, 1, 8, TSPAN_CONJUGATED | TSPAN_NEGATED}, 0,
                  FLOATS(-1, 2));
}

Test(values, big_endian) {
    assert_mended((vector){"\x3F\xF0\0\0\0\0\0\0", TSPAN_FLOAT64, 1, 8, TSPAN_BYTESWAPPED}, 0,
                  &(double){1});
    assert_mended((vector){"\x3F\x80\0\0\x40\0\0\0", TSPAN_COMPLEX64, 1, 8, TSPAN_BYTESWAPPED}, 0,
                  FLOATS(1, 2));
}

Test(values, negatives_of_the_awkward_numbers) {
    assert_mended(
        (vector){(const int16_t[]){0, 1, -256, INT16_MIN}, TSPAN_INT16, 4, 2, TSPAN_NEGATED}, 0,
        (const int16_t[]){0, -1, 256, INT16_MIN});
    assert_mended((vector){range, TSPAN_FLOAT32, 1, 4, TSPAN_NEGATED}, 0, FLOATS(-0.0F));
    /* In this type 0x80 is not minus zero but NaN. */
    assert_mended((vector){"\x00\x80\x40", TSPAN_FLOAT8_E4M3FNUZ, 3, 1, TSPAN_NEGATED}, 0,
                  "\x00\x80\xC0");
}

Test(values, new_memory_is_aligned_at_every_size) {
    for (int64_t bytes = 1; bytes < 1 << 25; bytes = bytes * 3 + 1) {
        tspan_tensor *tensor;
        cr_assert_eq(tspan_tensor_empty(&bytes, 1, TSPAN_UINT8, NULL, &tensor, NULL), TSPAN_OK);
        char *data = tspan_tensor_info(tensor)->data;
        cr_assert_eq((uintptr_t)data % 256, 0);
        data[0] = data[bytes - 1] = 1; /* for the sanitizer */
        tspan_tensor_release(tensor);
    }
}
