#include "grid.h"

#include <stdlib.h>

grid grid_make(place where, enum order order, int64_t rows, int64_t columns) {
    const int64_t item = sizeof(uint32_t);
    const int64_t pitch = columns + (order == WITH_GAPS ? 3 : 0);
    grid matrix = {.where = where, .bytes = rows * pitch * item};
    if (where.type == TSPAN_CPU) {
        matrix.memory = calloc(1, (size_t)matrix.bytes);
    } else {
        matrix.memory = fake_cuda_alloc(where.gpu, where.type, matrix.bytes);
        matrix.stream = fake_cuda_stream_create(where.gpu);
    }
    matrix.tensor = must_import(
        BUFFER(.data = matrix.memory, .ndim = 2, .shape = AXES(rows, columns),
               .strides = order == BY_COLUMNS ? AXES(item, rows * item) : AXES(pitch * item, item),
               .dtype = TSPAN_UINT32, .device_type = where.type, .device_id = where.gpu),
        OWNER(.stream = matrix.stream ? stream_of(matrix.stream) : TSPAN_STREAM_HOST));
    return matrix;
}

void grid_free(grid *matrix) {
    grid_finish(matrix);
    tspan_tensor_release(matrix->tensor);
    if (matrix->where.type == TSPAN_CPU) {
        free(matrix->memory);
    } else {
        fake_cuda_free(matrix->memory);
    }
}

tspan_tensor *grid_slice(const grid *matrix, int64_t first, int64_t count, int64_t step) {
    return must_import(BUFFER(.data = matrix->memory + first, .ndim = 1, .shape = &count,
                              .strides = AXES(4 * step), .dtype = TSPAN_UINT32,
                              .device_type = matrix->where.type, .device_id = matrix->where.gpu),
                       OWNER(.stream = INFO(matrix->tensor)->stream));
}

static uint32_t *find_item(const tspan_info *info, int64_t number) {
    return (uint32_t *)((char *)info->data + number / info->shape[1] * info->strides[0] +
                        number % info->shape[1] * info->strides[1]);
}

void grid_number(const grid *matrix) {
    const tspan_info *info = INFO(matrix->tensor);
    for (int64_t number = 0; number < info->count; number++) {
        *find_item(info, number) = (uint32_t)number + 1;
    }
}

bool is_numbered(const tspan_tensor *tensor) {
    const tspan_info *info = INFO(tensor);
    int64_t number = 0;
    while (number < info->count && *find_item(info, number) == number + 1) {
        number++;
    }
    return number == info->count;
}

bool grid_holds(const grid *matrix, uint8_t byte) {
    const uint8_t *bytes = (const uint8_t *)matrix->memory;
    return bytes[0] == byte && memcmp(bytes, bytes + 1, (size_t)matrix->bytes - 1) == 0;
}

void grid_fill_later(const grid *matrix, uint8_t byte) {
    if (matrix->stream) {
        fake_cuda_fill(matrix->where.gpu, matrix->stream, matrix->memory, byte, matrix->bytes);
    } else {
        memset(matrix->memory, byte, (size_t)matrix->bytes);
    }
}

void grid_finish(const grid *matrix) {
    if (matrix->stream) {
        fake_cuda_finish(matrix->where.gpu, matrix->stream);
    }
}
