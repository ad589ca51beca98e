#include "copy/cpu/conversion.h"

#include <stdatomic.h>

#include "copy/convert.h"
#include "copy/cpu/blocks.h"

enum {
    WIDEST_SCALAR = 8,
    CHUNK_BYTES = 1024, /* of the widest type on the way; they wait in the first-level cache */
    PREFETCH_BYTES = 4096,
    LONG_BOOL_ROW = 256,
    MANY_BOOLS = 4096,
};

typedef struct step {
    tsi_converter *convert;
    int64_t source_size;
    int64_t size;
} step;

typedef struct conversion {
    step first;
    step second; /* with no converter if one step does it */
    int64_t source_size;
    int64_t size;
    int64_t parts; /* scalars in an item */
    int64_t chunk; /* scalars */
    const tsi_kernels *kernels;
} conversion;

static enum tsi_scalar as_unsigned(enum tsi_scalar type) {
    return tsi_scalar_is_signed(type) ? type - TSI_INT8 + TSI_UINT8 : type;
}

/* Among integers and bools, only the sign of a source that widens changes the bits. */
static step find_step(const tsi_converters *converters, enum tsi_scalar from, enum tsi_scalar to) {
    const int64_t source_size = tsi_scalar_size(from);
    const int64_t size = tsi_scalar_size(to);
    if (from == TSI_BOOL && size == 1) {
        from = TSI_UINT8;
        to = TSI_BOOL;
    } else if (!tsi_scalar_is_float(from) && !tsi_scalar_is_float(to)) {
        from = size > source_size ? from : as_unsigned(from);
        to = as_unsigned(to);
    }
    return (step){converters->pairs[from][to], source_size, size};
}

/* The type in between changes nothing: float32 holds every value of the sources that have no direct
 * converter, and the rules lead to the 16-bit floats through it anyway. */
static void find_steps(enum tsi_scalar from, enum tsi_scalar to, conversion *how) {
    const tsi_converters *converters = how->kernels->converters;
    how->first = find_step(converters, from, to);
    how->second.convert = NULL;
    if (!how->first.convert) {
        const bool has_float = tsi_scalar_is_float(from) || tsi_scalar_is_float(to);
        const enum tsi_scalar between = has_float ? TSI_FLOAT32 : TSI_UINT8;
        how->first = find_step(converters, from, between);
        how->second = find_step(converters, between, to);
    }
    how->chunk = CHUNK_BYTES / tsi_max(tsi_max(how->source_size, how->size), how->first.size);
}

static void run_short_step(const step *one, char *to, const char *from, int64_t count) {
    char padded[TSI_GROUP * WIDEST_SCALAR] = {0};
    char converted[TSI_GROUP * WIDEST_SCALAR];
    memcpy(padded, from, (size_t)(count * one->source_size));
    one->convert(converted, padded, 1);
    memcpy(to, converted, (size_t)(count * one->size));
}

/* The last group steps back to overlap the one before. */
TSI_INLINE void run_step(const step *one, char *to, const char *from, int64_t count) {
    if (count < TSI_GROUP) {
        run_short_step(one, to, from, count);
        return;
    }
    one->convert(to, from, count / TSI_GROUP);
    if (count % TSI_GROUP != 0) {
        const int64_t last = count - TSI_GROUP;
        one->convert(to + last * one->size, from + last * one->source_size, 1);
    }
}

static void convert_chunk(const conversion *how, char *to, const char *from, int64_t count) {
    _Alignas(TSI_CACHE_LINE) char between[2 * CHUNK_BYTES];
    run_step(&how->first, how->second.convert ? between : to, from, count);
    if (how->second.convert) {
        run_step(&how->second, to, between, count);
    }
}

/* Chunks end where a line of the destination does, and the last takes in a short remainder. */
static void convert_in_chunks(const conversion *how, char *to, const char *from, int64_t count,
                              bool streams) {
    _Alignas(TSI_CACHE_LINE) char result[2 * CHUNK_BYTES];
    int64_t chunk = how->chunk - (int64_t)((uintptr_t)to % TSI_CACHE_LINE) / how->size;
    for (; count > 0; count -= chunk, chunk = how->chunk) {
        chunk = count < chunk + how->chunk ? count : chunk;
        const int64_t end =
            tsi_min(chunk * how->source_size + PREFETCH_BYTES, count * how->source_size);
        for (int64_t at = PREFETCH_BYTES; streams && at < end; at += TSI_CACHE_LINE) {
            __builtin_prefetch(from + at, 0, 2);
        }
        convert_chunk(how, streams ? result : to, from, chunk);
        if (streams) {
            how->kernels->stream(to, result, chunk * how->size);
        }
        from += chunk * how->source_size;
        to += chunk * how->size;
    }
}

static void convert_row(void *context, char *to, const char *from, int64_t items, bool streams) {
    const conversion *how = context;
    if (streams || how->second.convert) {
        convert_in_chunks(how, to, from, items * how->parts, streams);
    } else {
        run_step(&how->first, to, from, items * how->parts);
    }
}

typedef struct search {
    const tsi_converters *converters;
    tsi_range range;
    int64_t size;
    atomic_bool found; /* the thread that sets it writes `bits` */
    uint64_t bits;
} search;

/* Whole groups are passed over if they all fit. */
static void search_row(void *context, char *to, const char *from, int64_t items, bool streams) {
    (void)to;
    (void)streams;
    search *job = context;
    if (atomic_load_explicit(&job->found, memory_order_relaxed)) {
        return;
    }
    const int64_t groups = items / TSI_GROUP;
    const uint64_t merged = job->converters->merge_bits(from, groups, job->size, job->range.bias);
    for (int64_t i = merged & job->range.excess ? 0 : groups * TSI_GROUP; i < items; i++) {
        const uint64_t bits =
            TSI_WITH_CONSTANT_CELL(job->size, tsi_load_cell, from + i * job->size);
        if (!tsi_range_holds(job->range, bits)) {
            if (!atomic_exchange(&job->found, true)) {
                job->bits = bits;
            }
            return;
        }
    }
}

static bool find_outlier(const tsi_plan *plan, tsi_tuning tuning, tsi_range range, uint64_t *bits) {
    search job = {tuning.kernels->converters, range, plan->source_item_size, .bits = 0};
    tuning.streaming = false;
    tsi_blocks_read(plan, &tuning, search_row, &job);
    *bits = job.bits;
    return atomic_load(&job.found);
}

bool tsi_conversion_find_overflow(const tsi_plan *plan, const tsi_tuning *tuning, uint64_t *bits) {
    const tsi_range range =
        tsi_range_of(tsi_scalar_of(plan->source_dtype), tsi_scalar_of(plan->dtype));
    if (!find_outlier(plan, *tuning, range, bits)) {
        return false;
    }
    tsi_tuning alone = *tuning; /* or a race would decide which one is named */
    alone.threads = 1;
    return find_outlier(plan, alone, range, bits);
}

/* Bools are nearly always 0 and 1 already. Where they have to be rearranged, moving them and then
 * reading the result is faster than going through buffers. False if they must be converted. */
static bool try_moving_bools(const tsi_plan *plan, const tsi_tuning *tuning) {
    if (plan->count < MANY_BOOLS || tsi_plan_row(plan) >= LONG_BOOL_ROW) {
        return false;
    }
    (void)tsi_host_move(plan, tuning);
    tsi_plan result = *plan;
    result.source = plan->destination;
    for (int32_t i = 0; i < plan->ndim; i++) {
        result.axes[i].source = plan->axes[i].destination;
    }
    uint64_t bits;
    return !find_outlier(&result, *tuning, (tsi_range){.excess = 0xFE}, &bits);
}

void tsi_conversion_run(const tsi_plan *plan, const tsi_tuning *tuning) {
    const enum tsi_scalar from = tsi_scalar_of(plan->source_dtype);
    const enum tsi_scalar to = tsi_scalar_of(plan->dtype);
    if (tsi_scalar_is_integer(from) && as_unsigned(from) == as_unsigned(to)) {
        (void)tsi_host_move(plan, tuning);
        return;
    }
    if (from == TSI_BOOL && to == TSI_BOOL && try_moving_bools(plan, tuning)) {
        return;
    }
    conversion how = {.source_size = tsi_scalar_size(from),
                      .size = tsi_scalar_size(to),
                      .parts = plan->item_size / tsi_scalar_size(to),
                      .kernels = tuning->kernels};
    find_steps(from, to, &how);
    tsi_blocks_copy(plan, tuning, convert_row, &how);
}
