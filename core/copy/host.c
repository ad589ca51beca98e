#include "copy/host.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "copy/cpu/conversion.h"
#include "copy/cpu/sweep.h"

static const struct {
    const char *name;
    bool (*try_copy)(tsi_sweep *sweep);
} methods[] = {
    {"few cells", tsi_copy_few},     {"streamed cells", tsi_copy_streamed},
    {"rows", tsi_copy_rows},         {"repeats", tsi_copy_repeats},
    {"channels", tsi_copy_channels}, {"transposition", tsi_copy_transposed},
    {"shuffles", tsi_copy_shuffled},
};

static const char *run_a_method(tsi_sweep *sweep) {
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        if (methods[i].try_copy(sweep)) {
            return methods[i].name;
        }
    }
    tsi_copy_gathered(sweep);
    return "gathering";
}

const char *tsi_host_move(const tsi_plan *plan, const tsi_tuning *tuning) {
    tsi_sweep sweep; /* not zeroed: its axes would take longer than a small copy */
    sweep.source = plan->source;
    sweep.destination = plan->destination;
    sweep.item_size = plan->item_size;
    sweep.cell = plan->item_size;
    sweep.bytes = plan->count * plan->item_size;
    sweep.tuning = *tuning;
    sweep.ndim = plan->ndim;
    if (plan->ndim > 0 && plan->axes[plan->ndim - 1].source == plan->item_size &&
        plan->axes[plan->ndim - 1].destination == plan->item_size) {
        sweep.cell *= plan->axes[--sweep.ndim].extent;
    }
    for (int32_t i = 0; i < sweep.ndim; i++) {
        sweep.axes[i] = plan->axes[i];
    }

    tsi_decoder decoder;
    sweep.decoder = NULL;
    if (plan->encoding) {
        tsi_decoder_make(plan->dtype, plan->encoding, &decoder);
        sweep.decoder = &decoder;
    } else if (sweep.ndim == 0 && tuning->threads == 1 && !tuning->streaming) {
        memcpy(sweep.destination, sweep.source, (size_t)sweep.bytes);
        return "rows";
    }
    return run_a_method(&sweep);
}

const char *tsi_host_copy_tuned(const tsi_plan *plan, const tsi_tuning *tuning) {
    if (!tsi_plan_converts(plan)) {
        return tsi_host_move(plan, tuning);
    }
    tsi_conversion_run(plan, tuning);
    return "conversion";
}

void tsi_host_copy(const tsi_plan *plan) {
    const tsi_tuning tuning = tsi_tuning_choose(plan, 0);
    const char *method = tsi_host_copy_tuned(plan, &tuning);
    TSI_LOG(TSI_LOG_COPY, "%" PRId64 " bytes on the CPU by %s (%s, threads: %d)",
            plan->count * plan->item_size, method, tuning.kernels->name, tuning.threads);
}
