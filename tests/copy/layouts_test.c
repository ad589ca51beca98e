/* Seeded layouts against the reference loop, on every path that this processor has. */
#include <string.h>

#include "trial.h"

/* The first three need more than the portable kernels have. */
static const char *const methods[] = {"streamed cells", "channels",      "shuffles",  "rows",
                                      "repeats",        "transposition", "gathering", "few cells"};
enum { FIRST_PORTABLE_METHOD = 3 };

/* How many copies each method has made, with the portable kernels and with others. */
static int64_t copies[2][COUNT(methods)];

static void run_every_way(const layout_case *copy) {
    tsi_tuning tunings[MOST_TUNINGS];
    const int32_t count = list_tunings(tunings);
    trial run = trial_begin(copy);
    trial_run_public(&run);
    for (int32_t i = 0; i < count; i++) {
        const char *method = trial_run_tuned(&run, &tunings[i]);
        for (int64_t m = 0; m < COUNT(methods); m++) {
            copies[tunings[i].kernels != &tsi_portable_kernels][m] += !strcmp(method, methods[m]);
        }
    }
    trial_end(&run);
}

static void run_seeds(uint64_t first, uint64_t count, int64_t most_items) {
    for (uint64_t seed = first; seed < first + count; seed++) {
        layout_case copy;
        layout_random(seed, most_items, &copy);
        run_every_way(&copy);
    }
}

static void expect_every_method_ran(int64_t least) {
    for (int64_t m = 0; m < COUNT(methods); m++) {
        cr_expect(m < FIRST_PORTABLE_METHOD || copies[0][m] >= least, "portable %s", methods[m]);
        cr_expect(!tsi_kernels_best()->fallback || copies[1][m] >= least, "%s", methods[m]);
    }
}

Test(layouts, random_small) {
    run_seeds(0, 6000, 2000);
    expect_every_method_ran(30);
}

Test(layouts, random_medium) {
    run_seeds(100000, 1500, 30000);
    expect_every_method_ran(20);
}

Test(layouts, random_large) {
    run_seeds(200000, 60, 500000);
}

static const tspan_dtype one_of_each_size[] = {TSPAN_UINT8, TSPAN_FLOAT16, TSPAN_FLOAT32,
                                               TSPAN_FLOAT64, TSPAN_COMPLEX128};

static void run_permuted(tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                         const int32_t *order) {
    static uint64_t seed;
    layout_case copy = permuted_case(dtype, ndim, shape, order);
    copy.seed = seed++;
    run_every_way(&copy);
}

Test(layouts, transposes_around_the_sides_of_blocks_and_tiles) {
    static const int64_t sides[] = {2, 3, 4, 7, 8, 15, 16, 17, 31, 33, 64, 65, 129, 161};
    for (int64_t type = 0; type < COUNT(one_of_each_size); type++) {
        for (int64_t i = 0; i < COUNT(sides) * COUNT(sides); i++) {
            const int64_t shape[] = {sides[i / COUNT(sides)], sides[i % COUNT(sides)]};
            run_permuted(one_of_each_size[type], 2, shape, (const int32_t[]){1, 0});
        }
    }
}

Test(layouts, every_channel_count_both_ways) {
    for (int64_t type = 0; type < COUNT(one_of_each_size); type++) {
        const tspan_dtype dtype = one_of_each_size[type];
        const int64_t pixels = 4500 / tspan_dtype_size(dtype) + 1;
        for (int64_t channels = 2; channels <= 33; channels++) {
            const int32_t order[] = {0, 2, 1};
            run_permuted(dtype, 3, (const int64_t[]){2, pixels, channels}, order);
            run_permuted(dtype, 3, (const int64_t[]){2, channels, pixels}, order);
        }
    }
}

/* Tiles hand a row over at a cache line, wherever in a line the row starts. */
Test(layouts, wide_transposes_at_every_offset_in_a_line) {
    for (int64_t type = 0; type < COUNT(one_of_each_size); type++) {
        const tspan_dtype dtype = one_of_each_size[type];
        for (int64_t skew = 0; skew < 64; skew++) {
            const int64_t width = 576 + (skew % 3 == 0 ? 0 : skew % 3 == 1 ? 64 : 3 * skew);
            layout_case copy =
                permuted_case(dtype, 2, (const int64_t[]){width, 19}, (const int32_t[]){1, 0});
            copy.seed = (uint64_t)skew % 2;
            copy.destination.skew = skew;
            layout_place(&copy, &copy.destination);
            run_every_way(&copy);
        }
    }
}

Test(layouts, channels_in_reverse_order) {
    for (int64_t i = 0; i < COUNT(one_of_each_size) * 6; i++) {
        const int64_t channels = 2 + i / 2 % 3;
        const int64_t shapes[2][2] = {{777, channels}, {channels, 777}};
        layout_case copy =
            permuted_case(one_of_each_size[i / 6], 2, shapes[i % 2], (const int32_t[]){1, 0});
        copy.seed = (uint64_t)i / 2;
        copy.source.strides[i % 2] *= -1;
        layout_place(&copy, &copy.source);
        run_every_way(&copy);
    }
}

Test(layouts, every_order_of_four_axes) {
    for (int32_t code = 0; code < 4 * 4 * 4 * 4; code++) {
        const int32_t order[] = {code & 3, code >> 2 & 3, code >> 4 & 3, code >> 6};
        const bool is_order = (1 << order[0] | 1 << order[1] | 1 << order[2] | 1 << order[3]) == 15;
        for (int64_t type = 0; is_order && type < COUNT(one_of_each_size); type++) {
            run_permuted(one_of_each_size[type], 4, (const int64_t[]){5, 19, 34, 3}, order);
        }
    }
}

Test(layouts, every_type_in_every_encoding) {
    static const uint32_t widths[] = {8, 16, 32, 64, 128};
    int64_t tried = 0;
    for (uint32_t i = 0; i < 18 * COUNT(widths) * 8; i++) {
        const tspan_dtype dtype = 1U << 16 | widths[i / 8 % COUNT(widths)] << 8 | i / 40;
        const tspan_owner owner = {.size = sizeof owner, .flags = i % 8 * TSPAN_BYTESWAPPED};
        const tspan_buffer nothing = {sizeof nothing, 1, .shape = &(int64_t){0}, .dtype = dtype};
        tspan_tensor *probe;
        if (tspan_tensor_from_buffer(&nothing, &owner, &probe, NULL) != TSPAN_OK) {
            continue;
        }
        tspan_tensor_release(probe);
        tried++;
        for (int32_t first = 0; first < 2; first++) {
            layout_case copy = permuted_case(dtype, 2, (const int64_t[]){67, first ? 3 : 35},
                                             (const int32_t[]){first, !first});
            copy.seed = i;
            copy.encoding = owner.flags;
            run_every_way(&copy);
        }
    }
    cr_assert_geq(tried, 120);
}

Test(layouts, sixty_four_axes) {
    enum { BITS = 16 };
    static uint16_t from[1 << BITS];
    static uint16_t to[1 << BITS];
    int64_t shape[TSPAN_MAX_NDIM];
    int64_t strides[TSPAN_MAX_NDIM];
    for (int32_t i = 0; i < TSPAN_MAX_NDIM; i++) {
        shape[i] = i % 4 ? 1 : 2;
        strides[i] = INT64_C(2) << i / 4;
    }
    for (int32_t i = 0; i < 1 << BITS; i++) {
        from[i] = (uint16_t)i;
    }
    tspan_tensor *source;
    tspan_tensor *destination;
    tspan_buffer buffer = {sizeof buffer, TSPAN_MAX_NDIM, to, shape, .dtype = TSPAN_UINT16};
    cr_assert_eq(tspan_tensor_from_buffer(&buffer, NULL, &destination, NULL), TSPAN_OK);
    buffer.data = from;
    buffer.strides = strides;
    cr_assert_eq(tspan_tensor_from_buffer(&buffer, NULL, &source, NULL), TSPAN_OK);
    cr_assert_eq(tspan_tensor_copy_into(source, destination, 0, NULL), TSPAN_OK);
    int32_t wrong = 0;
    for (int32_t i = 0; i < 1 << BITS; i++) {
        int32_t reversed = 0;
        for (int32_t bit = 0; bit < BITS; bit++) {
            reversed |= (i >> bit & 1) << (BITS - 1 - bit);
        }
        wrong += to[i] != reversed;
    }
    cr_assert_eq(wrong, 0);
    tspan_tensor_release(source);
    tspan_tensor_release(destination);
}

#if defined(__x86_64__)
Test(layouts, the_widest_instruction_set_is_chosen) {
    const char *widest = __builtin_cpu_supports("avx2") ? "avx2" : "portable";
    cr_assert_str_eq(tsi_kernels_best()->name, widest);
}
#endif
