#include "copy/host.h"

#include <string.h>

#include "copy/decode.h"

void tsi_host_copy(const tsi_plan *plan, int32_t threads) {
    (void)threads;
    int32_t ndim = plan->ndim;
    int64_t run = plan->item_size;
    if (ndim > 0 && plan->axes[ndim - 1].source == run && plan->axes[ndim - 1].destination == run) {
        run *= plan->axes[--ndim].extent;
    }
    int64_t index[TSPAN_MAX_NDIM] = {0};
    const char *from = plan->source;
    char *to = plan->destination;
    for (int32_t axis = 0; axis >= 0;) {
        if (plan->encoding) {
            tsi_decode(to, from, run, plan->dtype, plan->encoding);
        } else {
            memcpy(to, from, (size_t)run);
        }
        for (axis = ndim - 1; axis >= 0; axis--) {
            const tsi_axis *step = &plan->axes[axis];
            const int64_t by = ++index[axis] < step->extent ? 1 : 1 - step->extent;
            from += by * step->source;
            to += by * step->destination;
            if (by == 1) {
                break;
            }
            index[axis] = 0;
        }
    }
}
