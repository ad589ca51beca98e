/* Any layout, a unit at a time. */
#include "chunk.cuh"

enum { STEPS = TSI_GATHER_STEPS(UNIT) };

/* A `held` keeps a unit in registers. A narrow one takes a whole register, or the compiler would
 * pack them as they arrive, and so wait for each. */
#if UNIT == 16
typedef chunk unit, held;
#define FLIP(value, operands) flip_signs(value, operands)
#elif UNIT == 8
typedef uint64_t unit, held;
#define FLIP(value, operands) ((value) ^ ((unit)(operands)->flips[1] << 32 | (operands)->flips[0]))
#else
typedef piece unit;
typedef uint32_t held;
#define FLIP(value, operands) (unit)((value) ^ (operands)->flips[0])
#endif

DEVICE void take_steps(const tsi_nest *nest, walk path, int32_t steps) {
    held values[STEPS];
    UNROLLED for (int32_t step = 0; step < STEPS; step++) {
        if (step < steps) {
            values[step] = *(const unit *)path.source;
        }
        path.source += nest->step_source;
    }
    UNROLLED for (int32_t step = 0; step < STEPS; step++) {
        if (step < steps) {
            *(unit *)path.destination = FLIP(values[step], &nest->operands);
        }
        path.destination += nest->step_destination;
    }
}

DEVICE void gather(const tsi_nest *nest, uint32_t index) {
    if (index < nest->threads) {
        const walk path = begin_walk(nest, index);
        take_steps(nest, path, path.steps);
    }
}

KERNEL(tsi_nest, UNIT <= 4 ? 8 : 4) {
    EACH_THREAD(gather(job, block * TSI_BLOCK_THREADS + thread));
}
