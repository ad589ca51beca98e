/* Converts items in any layout, in one pass. Loads are one item wide: the host shapes each warp so
 * that they share cache lines, and the L1 cache then serves them faster than memory fills it. */
#include "item.cuh"

/* A thread's share. Lanes that lie beyond y read the first lane's item, and write nothing. The
 * addresses are integers, as the compiler would keep each pointer twice and run out of registers.
 */
typedef struct share {
    uint64_t sources[TSI_LANES];
    uint64_t destination;
    int32_t lanes;
    int32_t steps;
} share;

DEVICE share find_share(const tsi_conversion *job, uint32_t index) {
    uint64_t source = (uint64_t)job->operands.source;
    share own = {{0}, (uint64_t)job->operands.destination, 0, 0};
    uint32_t x = 0;
    uint32_t y = 0;
    ROLLED for (int32_t i = 0; i < job->ndigits; i++) {
        const uint32_t digit = take_digit(&index, job->digits[i].digit.extent);
        source += digit * (uint64_t)job->digits[i].digit.source;
        own.destination += digit * (uint64_t)job->digits[i].digit.destination;
        x += digit * job->digits[i].x;
        y += digit * job->digits[i].y;
    }
    UNROLLED for (uint32_t lane = 0; lane < TSI_LANES; lane++) {
        const bool exists = y + lane * job->lane_y < job->height;
        own.sources[lane] = exists ? source + lane * (uint64_t)job->lane.source : source;
        own.lanes += exists;
    }
    if (own.lanes > 0 && x < job->width) {
        own.steps = least((int32_t)divide(job->width - 1 - x, job->step_x) + 1, job->steps);
    }
    return own;
}

DEVICE void store_packed(char *at, int32_t size, const uint64_t *values) {
    const uint32_t first = (uint32_t)values[0];
    const uint32_t second = (uint32_t)values[1];
    const uint32_t third = (uint32_t)values[2];
    const uint32_t fourth = (uint32_t)values[3];
    if (size == 1) {
        *(uint32_t *)at = first | second << 8 | third << 16 | fourth << 24;
    } else if (size == 2) {
        *(uint64_t *)at = (uint64_t)(third | fourth << 16) << 32 | (first | second << 16);
    } else {
        const chunk packed = {{first, second, third, fourth}};
        *(chunk *)at = packed;
    }
}

DEVICE void advance(share *own, tsi_move by) {
    UNROLLED for (int32_t lane = 0; lane < TSI_LANES; lane++) {
        own->sources[lane] += (uint64_t)by.source;
    }
    own->destination += (uint64_t)by.destination;
}

DEVICE void load_lanes(const share *own, tsi_item_rule rule, uint64_t *values) {
    UNROLLED for (int32_t lane = 0; lane < TSI_LANES; lane++) {
        values[lane] = load_item(global_pointer(own->sources[lane]), rule);
    }
}

DEVICE void convert_lanes(const tsi_conversion *job, const share *own, tsi_item_rule rule,
                          bool is_constant) {
    uint64_t values[TSI_LANES];
    load_lanes(own, rule, values);
    UNROLLED for (int32_t lane = 0; lane < TSI_LANES; lane++) {
        values[lane] =
            is_constant ? convert_item(values[lane], rule) : convert_any_item(values[lane], rule);
    }
    if (size_of(rule.to) < 8 && job->packs && own->lanes == TSI_LANES) {
        store_packed(global_pointer(own->destination), size_of(rule.to), values);
        return;
    }
    UNROLLED for (int32_t lane = 0; lane < TSI_LANES; lane++) {
        if (lane < own->lanes) {
            store_item(global_pointer(own->destination) + lane * job->lane.destination, rule,
                       values[lane]);
        }
    }
}

DEVICE void convert_share(const tsi_conversion *job, share own, tsi_item_rule rule,
                          bool is_constant) {
    ROLLED for (int32_t round = job->rounds; round > 0; round--, advance(&own, job->round)) {
        ROLLED for (int32_t step = own.steps; step > 0; step--, advance(&own, job->step)) {
            convert_lanes(job, &own, rule, is_constant);
        }
    }
}

/* A check has one round. */
DEVICE void check_share(const tsi_conversion *job, share own) {
    const tsi_range range = range_of(job->rule);
    uint64_t misfit = 0;
    ROLLED for (; own.steps > 0; own.steps--, advance(&own, job->step)) {
        uint64_t values[TSI_LANES];
        load_lanes(&own, job->rule, values);
        UNROLLED for (int32_t lane = 0; lane < TSI_LANES; lane++) {
            const uint64_t value = decode_item(values[lane], job->rule);
            misfit = tsi_range_holds(range, value) ? misfit : value;
        }
    }
    if (misfit != 0) {
        *(uint64_t *)global_pointer(own.destination) = misfit;
    }
}

#define KEY(action, from, to) ((action) << 8 | (from) << 4 | (to))
#define COMPILED(action, from, to)                                                                 \
    case KEY(action, from, to): {                                                                  \
        const tsi_item_rule rule = {action, from, to, 0};                                          \
        convert_share(job, own, rule, true);                                                       \
        break;                                                                                     \
    }
#define PAIR(from, to) COMPILED(TSI_CONVERT, TSI_##from, TSI_##to)
#define TO_FLOATS(from) PAIR(from, FLOAT16) PAIR(from, BFLOAT16) PAIR(from, FLOAT32)

/* The common pairs have a loop of their own. One for every pair would double the time that the
 * driver takes to compile the kernels. */
DEVICE void convert(const tsi_conversion *job, uint32_t index) {
    if (index >= job->threads) {
        return;
    }
    const share own = find_share(job, index);
    if (job->rule.action == TSI_CHECK) {
        check_share(job, own);
        return;
    }
    switch (job->rule.flags ? -1 : KEY(job->rule.action, job->rule.from, job->rule.to)) {
        /* clang-format off */
        TO_FLOATS(BOOL) TO_FLOATS(UINT8) TO_FLOATS(INT8) TO_FLOATS(UINT16) TO_FLOATS(INT16)
        TO_FLOATS(INT32) TO_FLOATS(INT64) TO_FLOATS(FLOAT64)
        PAIR(FLOAT16, BFLOAT16) PAIR(FLOAT16, FLOAT32) PAIR(FLOAT16, UINT8)
        PAIR(BFLOAT16, FLOAT16) PAIR(BFLOAT16, FLOAT32)
        PAIR(FLOAT32, FLOAT16) PAIR(FLOAT32, BFLOAT16) PAIR(FLOAT32, FLOAT64) PAIR(FLOAT32, UINT8)
        PAIR(INT64, INT32) PAIR(INT32, INT64) PAIR(BOOL, BOOL)
        COMPILED(TSI_CONVERT_BOOLS, TSI_UINT32, TSI_UINT32)
            /* clang-format on */
            default : convert_share(job, own, job->rule, false);
    }
}

KERNEL(tsi_conversion, 6) {
    EACH_THREAD(convert(job, block * TSI_BLOCK_THREADS + thread));
}
