/* Matrices of uint32 in any place of the fake driver, whose memory a test can look at directly. */
#ifndef TESTS_COPY_GPU_GRID_H
#define TESTS_COPY_GPU_GRID_H

#include <stdbool.h>

#include "support/support.h"

#define MIB (INT64_C(1) << 20)

typedef struct place {
    int32_t type;
    int32_t gpu;
} place;

#define CPU ((place){TSPAN_CPU, 0})
#define PINNED ((place){TSPAN_PINNED, 0})
#define MANAGED ((place){TSPAN_MANAGED, 0})
#define GPU(id) ((place){TSPAN_CUDA, id})

enum order {
    BY_ROWS,
    BY_COLUMNS,
    WITH_GAPS, /* by rows, with three spare items after each */
};

typedef struct grid {
    place where;
    void *stream; /* a new one of its own, unless it is on the CPU */
    uint32_t *memory;
    int64_t bytes;
    tspan_tensor *tensor;
} grid;

/* All zeros. */
grid grid_make(place where, enum order order, int64_t rows, int64_t columns);

/* Lets pending work finish first. */
void grid_free(grid *matrix);

/* `count` items of a grid's memory, from item `first` on, `step` items apart. */
tspan_tensor *grid_slice(const grid *matrix, int64_t first, int64_t count, int64_t step);

/* Gives each item a number of its own, at once. */
void grid_number(const grid *matrix);

/* True if the tensor has those numbers now, without waiting for any stream. */
bool is_numbered(const tspan_tensor *tensor);

/* True if every byte, gaps included, is `byte` now. */
bool grid_holds(const grid *matrix, uint8_t byte);

/* These queue work on the grid's stream, and let that stream finish. */
void grid_fill_later(const grid *matrix, uint8_t byte);
void grid_finish(const grid *matrix);

static inline int32_t grid_copy(const grid *from, const grid *to, tspan_error *error) {
    return tspan_tensor_copy_into(from->tensor, to->tensor, TSPAN_STREAM_UNSPECIFIED, error);
}

static inline void release_all(tspan_tensor **tensors, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        tspan_tensor_release(tensors[i]);
    }
}

#endif
