/* Conversions against the reference, on every path that this processor has. */
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "copy/convert.h"
#include "copy/cpu/conversion.h"
#include "copy/cpu/float_mode.h"
#include "numbers.h"
#include "shortage.h"
#include "trial.h"

static tsi_plan plan_of(const trial *run) {
    tsi_plan plan;
    tsi_plan_make(tspan_tensor_info(run->from), tspan_tensor_info(run->to), &plan);
    return plan;
}

static void run_tunings(const trial *run) {
    tsi_tuning tunings[MOST_TUNINGS];
    const int32_t count = list_tunings(tunings);
    for (int32_t i = 0; i < count; i++) {
        trial_run_tuned(run, &tunings[i]);
    }
}

static void run_every_way(const layout_case *copy) {
    trial run = trial_begin(copy);
    run_tunings(&run);
    trial_end(&run);
}

static void run_seeds(uint64_t first, uint64_t each, int64_t most_items) {
    for (uint64_t i = 0; i < each * NUMBER_PAIRS; i++) {
        layout_case copy;
        layout_random_conversion(first + i, most_items, (int32_t)(i / each), &copy);
        run_every_way(&copy);
    }
}

Test(conversion, every_pair_in_small_random_layouts) {
    run_seeds(0, 24, 1000);
}

Test(conversion, every_pair_in_larger_random_layouts) {
    run_seeds(100000, 4, 40000);
}

static layout_case dense_case(tspan_dtype from, tspan_dtype to, int64_t count) {
    return converted_case(permuted_case(from, 1, &count, (const int32_t[]){0}), to);
}

Test(conversion, every_pair_at_lengths_around_groups_and_chunks) {
    static const int64_t lengths[] = {1, 31, 32, 33, 255, 257, 383, 384, 641};
    for (int32_t i = 0; i < NUMBER_PAIRS * COUNT(lengths); i++) {
        tspan_dtype from;
        tspan_dtype to;
        number_pair(i % NUMBER_PAIRS, &from, &to);
        layout_case copy = dense_case(from, to, lengths[i / NUMBER_PAIRS]);
        copy.seed = (uint64_t)i / 3;
        run_every_way(&copy);
    }
}

Test(conversion, every_value_of_the_16_bit_floats) {
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        tspan_dtype from;
        tspan_dtype to;
        number_pair(pair, &from, &to);
        if (from != TSPAN_FLOAT16 && from != TSPAN_BFLOAT16 && from != TSPAN_COMPLEX32) {
            continue;
        }
        const layout_case copy = dense_case(from, to, (2 << 16) / tspan_dtype_size(from));
        trial run = trial_begin(&copy);
        for (uint32_t bits = 0; bits < 1 << 16; bits++) {
            memcpy(run.source + 2 * (size_t)bits, &bits, 2);
        }
        trial_expect(&run);
        run_tunings(&run);
        trial_end(&run);
    }
}

/* Each value of the narrow type, the tie above it, and the float32 on either side of that tie. */
static void round_around_every_value(tspan_dtype narrow) {
    const layout_case copy = dense_case(TSPAN_FLOAT32, narrow, 4 << 16);
    trial run = trial_begin(&copy);
    for (uint32_t bits = 0; bits < 1 << 16; bits++) {
        float value;
        float next;
        number_convert(narrow, TSPAN_FLOAT32, &bits, &value);
        number_convert(narrow, TSPAN_FLOAT32, &(uint32_t){bits + 1}, &next);
        const double above = isinf(next) ? ldexp(copysign(1, next), ilogbf(value) + 1) : next;
        const float tie = (float)((value + above) / 2);
        const float four[] = {value, nextafterf(tie, -INFINITY), tie, nextafterf(tie, INFINITY)};
        memcpy(run.source + bits * sizeof four, four, sizeof four);
    }
    trial_expect(&run);
    run_tunings(&run);
    trial_end(&run);
}

Test(conversion, rounding_around_every_16_bit_float) {
    round_around_every_value(TSPAN_FLOAT16);
    round_around_every_value(TSPAN_BFLOAT16);
}

/* The expected bytes are written out, so this tests the reference too. */
static void assert_gives(tspan_dtype from, const void *item, tspan_dtype to, const void *expected) {
    const layout_case copy = dense_case(from, to, 1);
    trial run = trial_begin(&copy);
    memcpy(run.source, item, (size_t)copy.item_size);
    trial_expect(&run);
    cr_assert_arr_eq(run.expected, expected, (size_t)tspan_dtype_size(to));
    run_tunings(&run);
    trial_end(&run);
}

Test(conversion, a_float_truncates_and_saturates) {
    assert_gives(TSPAN_FLOAT32, &(float){-2.9F}, TSPAN_INT8, &(int8_t){-2});
    assert_gives(TSPAN_FLOAT32, &(float){300}, TSPAN_UINT8, &(uint8_t){255});
    assert_gives(TSPAN_FLOAT32, &(float){-1}, TSPAN_UINT32, &(uint32_t){0});
    assert_gives(TSPAN_FLOAT32, &(float){0x1p31F}, TSPAN_INT32, &(int32_t){INT32_MAX});
    assert_gives(TSPAN_FLOAT64, &(double){NAN}, TSPAN_INT64, &(int64_t){0});
    assert_gives(TSPAN_FLOAT64, &(double){-INFINITY}, TSPAN_INT64, &(int64_t){INT64_MIN});
    assert_gives(TSPAN_FLOAT64, &(double){0x1p63}, TSPAN_UINT64, &(uint64_t){UINT64_C(1) << 63});
    assert_gives(TSPAN_FLOAT64, &(double){0x1p64}, TSPAN_UINT64, &(uint64_t){UINT64_MAX});
}

Test(conversion, the_way_to_16_bits_leads_through_float32) {
    assert_gives(TSPAN_FLOAT64, &(double){1 + 0x1p-11 + 0x1p-40}, TSPAN_FLOAT16, "\x00\x3C");
    assert_gives(TSPAN_FLOAT64, &(double){1 + 0x1p-11 + 0x1p-20}, TSPAN_FLOAT16, "\x01\x3C");
    assert_gives(TSPAN_INT64, &(int64_t){0x101000001}, TSPAN_BFLOAT16, "\x80\x4F");
    assert_gives(TSPAN_INT32, &(int32_t){65520}, TSPAN_FLOAT16, "\x00\x7C");
}

Test(conversion, bools_are_0_and_1) {
    assert_gives(TSPAN_BOOL, "\xFF", TSPAN_BOOL, "\x01");
    assert_gives(TSPAN_BOOL, "\xFF", TSPAN_INT8, "\x01");
    assert_gives(TSPAN_INT16, &(int16_t){256}, TSPAN_BOOL, "\x01");
    assert_gives(TSPAN_FLOAT32, &(float){-0.0F}, TSPAN_BOOL, "\x00");
    assert_gives(TSPAN_FLOAT32, &(float){NAN}, TSPAN_BOOL, "\x01");
    assert_gives(TSPAN_FLOAT64, &(double){0x1p-1074}, TSPAN_BOOL, "\x01");
}

Test(conversion, a_plain_copy_of_bools_holds_only_0_and_1) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        layout_case copy;
        layout_random_conversion(seed, 5000, 0, &copy);
        cr_assert(copy.dtype == TSPAN_BOOL && copy.converted == TSPAN_BOOL);
        trial run = trial_begin(&copy);
        trial_run_public(&run);
        trial_end(&run);
    }
}

Test(conversion, bools_that_are_0_and_1_but_for_one_at_most) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        layout_case copy;
        layout_random_conversion(seed, 50000, 0, &copy);
        trial run = trial_begin(&copy);
        for (int64_t at = 0; at < copy.source.bytes; at++) {
            run.source[at] &= 1;
        }
        if (seed % 4) {
            layout_set_item(&copy, run.source, (int64_t)seed * 7919 % copy.count, "\x02");
        }
        trial_expect(&run);
        run_tunings(&run);
        trial_end(&run);
    }
}

Test(conversion, the_callers_floating_point_mode_counts_for_nothing_and_stays) {
    const uint64_t usual = tsi_float_mode_get();
    cr_assert_eq(fesetround(FE_UPWARD), 0);
    uint64_t unusual = tsi_float_mode_get();
#if defined(__x86_64__)
    unusual |= 0x8040;           /* flush subnormals to zero */
    unusual &= ~UINT64_C(0x4BF); /* trap on invalid operations and overflow; nothing raised yet */
#endif
    cr_assert_eq(fesetround(FE_TONEAREST), 0);
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        layout_case copy;
        layout_random_conversion((uint64_t)pair, 2000, pair, &copy);
        trial run = trial_begin(&copy);
        tsi_float_mode_set(unusual);
        run_tunings(&run);
        const uint64_t after = tsi_float_mode_get();
        tsi_float_mode_set(usual);
        cr_assert_eq(after, unusual);
        trial_end(&run);
    }
}

Test(conversion, without_memory_for_buffers) {
    int64_t refused = 0;
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        layout_case copy;
        layout_random_conversion((uint64_t)pair + 7000, 20000, pair, &copy);
        trial run = trial_begin(&copy);
        shortage_grant_blocks(0);
        trial_run_tuned(&run, &(tsi_tuning){tsi_kernels_best(), 2, true, false, 1 << 18});
        refused += shortage_end();
        trial_end(&run);
    }
    cr_assert_gt(refused, 20);
}

/* ---- Integers that do not fit --------------------------------------------------------------- */

static void assert_finds(const trial *run, bool expected, uint64_t expected_bits) {
    tsi_tuning tunings[MOST_TUNINGS];
    const int32_t count = list_tunings(tunings);
    const tsi_plan plan = plan_of(run);
    for (int32_t i = 0; i < count; i++) {
        uint64_t bits;
        const bool found = tsi_conversion_find_overflow(&plan, &tunings[i], &bits);
        if (found != expected || (found && bits != expected_bits)) {
            cr_assert_fail("tuning %d found %d: %s", i, found, layout_describe(run->copy));
        }
    }
}

/* Just beyond one end of the destination's range, if the source's type reaches there. */
static bool find_outlier(tspan_dtype from, tspan_dtype to, bool is_below, uint64_t *bits) {
    const double far = is_below ? -INFINITY : INFINITY;
    char end[8];
    char ignored[8];
    *bits = 0;
    number_convert(TSPAN_FLOAT64, to, &far, end);
    if (!number_convert(to, from, end, bits)) {
        return false;
    }
    *bits += is_below ? UINT64_MAX : 1;
    *bits &= UINT64_MAX >> (64 - 8 * tspan_dtype_size(from));
    return !number_convert(from, to, bits, ignored);
}

/* The gaps hold noise, which must not count. */
Test(conversion, one_integer_that_does_not_fit_is_found_anywhere) {
    int32_t overflowing = 0;
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        bool has_outlier = false;
        layout_case copy;
        for (uint64_t seed = (uint64_t)pair * 24; seed < (uint64_t)pair * 24 + 24; seed++) {
            uint64_t bits;
            layout_random_conversion(seed, 4000, pair, &copy);
            if (!number_is_integer(copy.dtype) || !number_is_integer(copy.converted) ||
                !find_outlier(copy.dtype, copy.converted, seed % 2, &bits)) {
                continue;
            }
            has_outlier = true;
            trial run = trial_begin(&copy);
            assert_finds(&run, false, 0);
            uint64_t state = seed;
            const uint64_t item = seed % 3 ? number_noise(&state) : (uint64_t)copy.count - 1;
            layout_set_item(&copy, run.source, (int64_t)(item % (uint64_t)copy.count), &bits);
            assert_finds(&run, true, bits);
            trial_end(&run);
        }
        cr_assert_eq(tsi_convert_may_overflow(copy.dtype, copy.converted), has_outlier);
        overflowing += has_outlier;
    }
    cr_assert_eq(overflowing, 38);
}

static void assert_refuses(tspan_dtype from, const void *item, tspan_dtype to, const char *words) {
    const layout_case copy = dense_case(from, to, 100);
    trial run = trial_begin(&copy);
    const tsi_plan plan = plan_of(&run);
    tspan_error error;
    cr_assert_eq(tsi_convert_check_range(&plan, &error), TSPAN_OK);
    layout_set_item(&copy, run.source, 50, item);
    cr_assert_eq(tsi_convert_check_range(&plan, &error), TSPAN_INVALID);
    cr_assert_not_null(strstr(error.message, words), "%s", error.message);
    cr_assert_arr_eq(run.destination, run.before, (size_t)copy.destination.bytes);
    trial_end(&run);
}

Test(conversion, the_error_names_the_value_and_the_type) {
    assert_refuses(TSPAN_INT64, &(int64_t){INT64_MIN}, TSPAN_INT32,
                   "int64 value -9223372036854775808 does not fit in int32, which holds "
                   "-2147483648 to 2147483647");
    assert_refuses(TSPAN_UINT64, &(uint64_t){UINT64_MAX}, TSPAN_INT64,
                   "value 18446744073709551615 does not fit in int64");
    assert_refuses(TSPAN_INT8, &(int8_t){-1}, TSPAN_UINT16, "value -1 does not fit in uint16");
}

Test(conversion, other_pairs_are_refused_with_a_way_out) {
    tspan_error error;
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        tspan_dtype from;
        tspan_dtype to;
        number_pair(pair, &from, &to);
        cr_assert_eq(tsi_convert_check(from, to, &error), TSPAN_OK);
    }
    cr_assert_eq(tsi_convert_check(TSPAN_FLOAT8_E5M2, TSPAN_FLOAT8_E5M2, &error), TSPAN_OK);
    cr_assert_eq(tsi_convert_check(TSPAN_FLOAT32, TSPAN_FLOAT8_E5M2, &error), TSPAN_REFUSED);
    cr_assert_not_null(strstr(error.message, "own framework"));
    cr_assert_eq(tsi_convert_check(TSPAN_COMPLEX64, TSPAN_FLOAT32, &error), TSPAN_REFUSED);
    cr_assert_not_null(strstr(error.message, "imaginary"));
    cr_assert_eq(tsi_convert_check(TSPAN_FLOAT32, TSPAN_COMPLEX64, &error), TSPAN_REFUSED);
    cr_assert_not_null(strstr(error.message, "real type"));
}
