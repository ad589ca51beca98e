/* Sends seeded random conversions along every route, alone and in batches, blocking and not. With
 * the first seed 0, it also converts every pair of types, and every 16-bit float, on the GPU.
 *
 *     copy_gpu_batches FIRST_SEED CASES MOST_ITEMS
 */
#include <string.h>

#include "numbers.h"
#include "rig.h"
#include "tensorspan_batch.h"

enum { MOST_TRIALS = 130 }; /* more than one launch takes */

static trial trials[MOST_TRIALS];

/* `misfit` is the trial that holds an integer which does not fit, or -1. */
static void run_trials(int64_t count, uint32_t flags, tspan_stream stream, int64_t misfit) {
    tspan_tensor *sources[MOST_TRIALS];
    tspan_tensor *destinations[MOST_TRIALS];
    for (int64_t i = 0; i < count; i++) {
        trial_load(&trials[i]);
        sources[i] = trials[i].source;
        destinations[i] = trials[i].destination;
    }
    tspan_error error = {.message = "an integer that does not fit was accepted"};
    int64_t failed = -1;
    const int32_t status = tspan_batch_copy_into(sources, count, destinations, count,
                                                 flags | TSPAN_CONVERT, stream, &failed, &error);
    require(status == (misfit < 0 ? TSPAN_OK : TSPAN_INVALID) && failed == misfit,
            trial_describe(&trials[misfit < 0 ? 0 : misfit]), error.message);
    for (int64_t i = 0; i < count; i++) {
        if (trials[i].from->memory == TSPAN_CPU) { /* which is the caller's again */
            memset(trials[i].source_memory, 0x5A, (size_t)trials[i].copy.source.bytes);
        }
    }
    for (int64_t i = 0; i < count; i++) {
        trial_end(&trials[i], misfit < 0);
    }
}

/* False if every value of the source's type fits. */
static bool plant_misfit(trial *run, uint64_t *state) {
    const layout_case *copy = &run->copy;
    for (int tries = 0; copy->converted && number_is_integer(copy->dtype) && tries < 20; tries++) {
        const uint64_t value = number_noise(state);
        uint64_t result;
        if (!number_convert(copy->dtype, copy->converted, &value, &result)) {
            layout_set_item(copy, run->input, (int64_t)(number_noise(state) >> 1) % copy->count,
                            &value);
            return true;
        }
    }
    return false;
}

/* Rows of whole, aligned items, as real tensors have. Random layouts are rarely that kind. */
static void make_regular(layout_case *copy, const int64_t shape[3], bool is_transposed) {
    const int64_t sizes[] = {copy->item_size, tspan_dtype_size(copy->converted)};
    copy->ndim = 3;
    copy->count = 1;
    copy->encoding = 0;
    for (int32_t i = 2; i >= 0; i--) {
        copy->shape[i] = shape[i];
        copy->source.strides[i] = copy->count * sizes[0];
        copy->destination.strides[i] = copy->count * sizes[1];
        copy->count *= shape[i];
    }
    if (is_transposed) {
        copy->source.strides[1] = sizes[0];
        copy->source.strides[2] = shape[1] * sizes[0];
    }
    copy->source.skew = copy->destination.skew = 0;
    layout_place(copy, &copy->source);
    layout_place(copy, &copy->destination);
}

static void draw_case(uint64_t *state, int32_t pair, int64_t most_items, layout_case *copy) {
    const uint64_t noise = number_noise(state);
    layout_random_conversion(noise, most_items, pair, copy);
    if (noise % 3 == 0) {
        const int64_t rows = 1 + (int64_t)(noise >> 8 & (noise & 0x10 ? 3 : 63));
        const int64_t columns = 1 + (int64_t)(noise >> 32) % (most_items / rows / 2 + 1);
        make_regular(copy, (int64_t[]){2, rows, noise & 0x20 ? columns : (columns + 3) / 4 * 4},
                     noise & 0x40);
    }
}

/* Returns how many cases it has run. */
static int64_t run_seed(uint64_t seed, int64_t most_items) {
    uint64_t state = seed;
    const uint64_t noise = number_noise(&state);
    const uint64_t route = noise & 1 ? noise >> 32 : 0;
    const int64_t count = noise % 64 < 60 ? 1 : 2 + (int64_t)(noise >> 16) % (MOST_TRIALS - 1);
    int64_t misfit = -1;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t own = number_noise(&state);
        layout_case copy;
        if (count > 1 && own % 2) {
            layout_random(own, own % 8 == 1 ? most_items : most_items / 32 + 1, &copy);
        } else {
            const int32_t pair = (int32_t)((seed + (uint64_t)i) % NUMBER_PAIRS);
            draw_case(&state, pair, i % 8 == 0 ? most_items : most_items / 32 + 1, &copy);
        }
        trial_begin(&trials[i], &copy, count > 1 && own % 16 < 2 ? own >> 32 : route);
        if (misfit < 0 && (noise >> 8) % 4 == 0 && i >= count / 2 &&
            plant_misfit(&trials[i], &state)) {
            misfit = i;
        }
    }
    run_trials(count, noise >> 10 & 1 ? TSPAN_NON_BLOCKING : 0, rig_stream(noise >> 11), misfit);
    return count;
}

static trial *begin_dense(int64_t index, tspan_dtype from, tspan_dtype to, int64_t count) {
    layout_case copy = {.dtype = from, .converted = to, .item_size = tspan_dtype_size(from)};
    make_regular(&copy, (int64_t[]){1, 1, count}, false);
    trial_begin(&trials[index], &copy, 0);
    return &trials[index];
}

/* Alone, and then in a batch, which takes another kernel. `fill` may be NULL. */
static void run_dense(tspan_dtype from, tspan_dtype to, int64_t count, void (*fill)(trial *run)) {
    for (int64_t batch = 1; batch <= 2; batch++) {
        trial *run = begin_dense(0, from, to, count);
        if (fill) {
            fill(run);
        }
        if (batch == 2) {
            begin_dense(1, from, to, 1);
        }
        run_trials(batch, 0, TSPAN_STREAM_UNSPECIFIED, -1);
    }
}

static void fill_with_every_value(trial *run) {
    for (uint32_t bits = 0; bits < 1 << 16; bits++) {
        memcpy(run->input + 2 * (size_t)bits, &bits, 2);
    }
}

/* Each value of the narrow type, the float32 that is halfway to the next, and its neighbours. */
static void fill_with_ties(trial *run) {
    for (uint32_t bits = 0; bits < 1 << 16; bits++) {
        float ends[2];
        uint32_t four[4];
        number_convert(run->copy.converted, TSPAN_FLOAT32, &bits, &ends[0]);
        number_convert(run->copy.converted, TSPAN_FLOAT32, &(uint32_t){bits + 1}, &ends[1]);
        memcpy(&four[0], &ends[0], 4);
        memcpy(&four[1], &(float){(float)(((double)ends[0] + ends[1]) / 2)}, 4);
        four[2] = four[1] - 1;
        four[3] = four[1] + 1;
        memcpy(run->input + bits * sizeof four, four, sizeof four);
    }
}

static void run_16_bit_floats(void) {
    for (int32_t pair = 0; pair < NUMBER_PAIRS; pair++) {
        tspan_dtype from;
        tspan_dtype to;
        number_pair(pair, &from, &to);
        if (from == TSPAN_FLOAT16 || from == TSPAN_BFLOAT16) {
            run_dense(from, to, 1 << 16, fill_with_every_value);
        } else if (from == TSPAN_FLOAT32 && (to == TSPAN_FLOAT16 || to == TSPAN_BFLOAT16)) {
            run_dense(from, to, 4 << 16, fill_with_ties);
        }
    }
}

/* Whatever the seeds have drawn, each pair has run on both kernels. */
static void run_every_pair(int64_t most_items) {
    uint64_t state = 0;
    for (int32_t i = 0; i < 2 * NUMBER_PAIRS; i++) {
        const int64_t count = 1 + i % 2;
        for (int64_t index = 0; index < count; index++) {
            layout_case copy;
            draw_case(&state, i / 2, most_items, &copy);
            trial_begin(&trials[index], &copy, 0);
        }
        run_trials(count, 0, TSPAN_STREAM_UNSPECIFIED, -1);
    }
}

/* Large enough for each thread to take several rounds: of images, of a row, and of neither. */
static void run_images(void) {
    const int64_t shapes[][3] = {{4, 2, (1 << 19) + 1}, {1, 3, 1 << 21}, {1, 2, (1 << 21) + 2}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        layout_case copy = {.dtype = TSPAN_UINT8, .converted = TSPAN_FLOAT16, .item_size = 1};
        make_regular(&copy, shapes[i], true);
        trial_begin(&trials[0], &copy, 0);
        run_trials(1, 0, TSPAN_STREAM_UNSPECIFIED, -1);
    }
}

int main(int argc, char **argv) {
    const rig_plan plan = rig_start(argc, argv);
    for (uint64_t seed = plan.first, done = 0; done < plan.cases; seed++) {
        done += (uint64_t)run_seed(seed, plan.most_items);
    }
    if (plan.first == 0) {
        run_every_pair(plan.most_items);
        run_16_bit_floats();
        run_images();
        run_dense(TSPAN_INT16, TSPAN_INT8, (1 << 20) + 77, NULL); /* folded, with a remainder */
    }
    rig_finish(plan);
    return 0;
}
