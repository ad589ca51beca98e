/* Sends seeded random layouts along every route that involves a GPU.
 *
 *     copy_gpu_random FIRST_SEED CASES MOST_ITEMS
 */
#include "rig.h"

static int64_t draw(uint64_t *state, int64_t count) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)(*state >> 33) % count;
}

static void lay_out(uint64_t *state, const layout_case *copy, bool even, layout_side *side) {
    int32_t order[LAYOUT_MAX_NDIM] = {0};
    for (int32_t i = 1; i < copy->ndim; i++) {
        const int64_t other = draw(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    int64_t stride = copy->item_size;
    for (int32_t i = 0; i < copy->ndim; i++) {
        side->strides[order[i]] = draw(state, 8) == 0 ? -stride : stride;
        stride *= copy->shape[order[i]] + (draw(state, 8) == 0 ? (even ? 16 : 1) : 0);
    }
    side->skew = even ? 0 : draw(state, 16) * copy->item_size;
    layout_place(copy, side);
}

/* Few random layouts fill a tile, and fewer still have rows of whole chunks. These do both. */
static void make_transposition(layout_case *copy, int64_t most_items) {
    uint64_t state = copy->seed * UINT64_C(0x9E3779B97F4A7C15);
    const bool even = draw(&state, 2);
    most_items /= (copy->item_size + 15) / 16;
    copy->ndim = 2 + (int32_t)draw(&state, 3);
    copy->count = 1;
    for (int32_t i = 0; i < copy->ndim; i++) {
        const int64_t room = most_items / copy->count;
        const int64_t wanted = 1 + draw(&state, draw(&state, 2) ? 8 : 300);
        int64_t extent = i == copy->ndim - 1 ? room - draw(&state, room / 2 + 1) : wanted;
        extent = extent > room ? room : extent;
        copy->shape[i] = extent < 1 ? 1 : even && extent > 16 ? extent / 16 * 16 : extent;
        copy->count *= copy->shape[i];
    }
    lay_out(&state, copy, even, &copy->source);
    lay_out(&state, copy, even, &copy->destination);
}

/* The kernels have most cases, so two copies in three stay on one GPU. */
int main(int argc, char **argv) {
    const rig_plan plan = rig_start(argc, argv);
    for (uint64_t seed = plan.first; seed < plan.first + plan.cases; seed++) {
        layout_case copy;
        layout_random(seed, plan.most_items, &copy);
        if (seed % 3 == 2) {
            make_transposition(&copy, plan.most_items);
        }
        trial run;
        trial_begin(&run, &copy, seed % 3 == 0 ? seed / 3 : 0);
        trial_load(&run);
        const tspan_stream stream = rig_stream(seed / 3 / rig_route_count() + seed % 3);
        tspan_error error;
        require(tspan_tensor_copy_into(run.source, run.destination, stream, &error) == TSPAN_OK,
                trial_describe(&run), error.message);
        trial_end(&run, true);
    }
    rig_finish(plan);
    return 0;
}
