/* Undoes, in place, the encodings that the other kernels cannot undo in passing. */
#include "index.cuh"
#include "word.cuh"

DEVICE void decode_word(const tsi_decoding *job, uint8_t *at, bool negated) {
    uint64_t value = load_word(at, job->part_bytes);
    if (job->swapped) {
        value = swap_bytes(value, job->part_bytes);
    }
    const uint64_t sign = (uint64_t)1 << (8 * job->part_bytes - 1);
    if (negated && job->negation == TSI_SUBTRACT_FROM_ZERO) {
        value = 0 - value;
    } else if (negated && (job->negation == TSI_FLIP_SIGNS || (value & (sign - 1)) != 0)) {
        value ^= sign;
    }
    store_word(at, job->part_bytes, value);
}

/* A part that is unaligned, or of no word's size. */
DEVICE void decode_bytes(const tsi_decoding *job, uint8_t *at, bool negated) {
    const int32_t last = job->part_bytes - 1;
    ROLLED for (int32_t low = 0, high = last; job->swapped && low < high; low++, high--) {
        const uint8_t kept = at[low];
        at[low] = at[high];
        at[high] = kept;
    }
    if (negated && job->negation != TSI_SUBTRACT_FROM_ZERO) {
        at[last] ^= 0x80;
    } else if (negated) {
        uint32_t carry = 1;
        ROLLED for (int32_t i = 0; i <= last; i++) {
            carry += at[i] ^ 0xFFU;
            at[i] = (uint8_t)carry;
            carry >>= 8;
        }
    }
}

DEVICE void decode(const tsi_decoding *job, uint32_t index) {
    if (index >= job->nest.threads) {
        return;
    }
    const walk path = begin_walk(&job->nest, index);
    ROLLED for (int32_t step = 0; step < least(path.steps, TSI_DECODE_STEPS); step++) {
        uint8_t *item = (uint8_t *)path.destination + step * job->nest.step_destination;
        ROLLED for (int32_t part = 0; part < job->parts; part++) {
            const bool negated = job->negated >> part % 2 & 1;
            if (job->in_words) {
                decode_word(job, item + part * job->part_bytes, negated);
            } else {
                decode_bytes(job, item + part * job->part_bytes, negated);
            }
        }
    }
}

KERNEL(tsi_decoding, 4) {
    EACH_THREAD(decode(job, block * TSI_BLOCK_THREADS + thread));
}
