#include "trial.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FIELD_BYTES = 1 << 28, MARGIN = 64 };

enum { SOURCE, DESTINATION, BEFORE, EXPECTED, FIELDS };

static char *field(int index) {
    static char *fields[FIELDS];
    if (!fields[index]) {
        const size_t page = (size_t)sysconf(_SC_PAGESIZE);
        char *all = mmap(NULL, FIELD_BYTES + 2 * page, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        cr_assert(all != MAP_FAILED);
        cr_assert(mprotect(all + page, FIELD_BYTES, PROT_READ | PROT_WRITE) == 0);
        fields[index] = all + page;
    }
    return fields[index];
}

static char *place(int index, int64_t bytes, bool at_end) {
    return field(index) + (at_end ? FIELD_BYTES - bytes : 0);
}

/* The destination is judged with a margin on its open side. */
static int64_t judged_bytes(const layout_case *copy) {
    return copy->destination.bytes + MARGIN;
}

static int64_t margin_before(const layout_case *copy) {
    return copy->seed & 2 ? MARGIN : 0;
}

void trial_expect(const trial *run) {
    layout_reference(run->copy, run->source, run->expected + margin_before(run->copy));
}

trial trial_begin(const layout_case *copy) {
    const int64_t bytes = judged_bytes(copy);
    const int64_t margin = margin_before(copy);
    tspan_error error;
    if (bytes > FIELD_BYTES || copy->source.bytes > FIELD_BYTES) {
        cr_assert_fail("too large: %s", layout_describe(copy));
    }
    trial run = {.copy = copy,
                 .source = place(SOURCE, copy->source.bytes, copy->seed & 1),
                 .destination = place(DESTINATION, bytes, margin) + margin,
                 .before = field(BEFORE),
                 .expected = field(EXPECTED)};
    layout_fill_source(copy, run.source);
    layout_fill(~copy->seed, run.before, bytes);
    memcpy(run.destination - margin, run.before, (size_t)bytes);
    memcpy(run.expected, run.before, (size_t)bytes);
    trial_expect(&run);
    if (layout_wrap(copy, &copy->source, run.source, TSPAN_CPU, 0, &run.from, &error) ||
        layout_wrap(copy, &copy->destination, run.destination, TSPAN_CPU, 0, &run.to, &error)) {
        cr_assert_fail("%s: %s", layout_describe(copy), error.message);
    }
    return run;
}

void trial_end(trial *run) {
    tspan_tensor_release(run->from);
    tspan_tensor_release(run->to);
}

/* An assertion that passes costs Criterion more than most of these copies. */
static void judge(const trial *run, const char *method, const tsi_tuning *tuning) {
    const size_t bytes = (size_t)judged_bytes(run->copy);
    char *found = run->destination - margin_before(run->copy);
    if (memcmp(found, run->expected, bytes) != 0) {
        int64_t at = 0;
        while (found[at] == run->expected[at]) {
            at++;
        }
        cr_assert_fail(
            "byte %" PRId64 " is wrong after %s (%s, %d threads, large %d, streaming %d, tiles of "
            "%" PRId64 "): %s",
            at - margin_before(run->copy), method, tuning->kernels->name, tuning->threads,
            tuning->is_large, tuning->streaming, tuning->tile_bytes, layout_describe(run->copy));
    }
    memcpy(found, run->before, bytes);
}

void trial_run_public(const trial *run) {
    tspan_error error;
    if (tspan_tensor_copy_into(run->from, run->to, TSPAN_STREAM_UNSPECIFIED, &error)) {
        cr_assert_fail("%s: %s", layout_describe(run->copy), error.message);
    }
    tsi_plan plan;
    tsi_plan_make(tspan_tensor_info(run->from), tspan_tensor_info(run->to), &plan);
    const tsi_tuning tuning = tsi_tuning_choose(&plan, 0);
    judge(run, "the public call", &tuning);
}

const char *trial_run_tuned(const trial *run, const tsi_tuning *tuning) {
    tsi_plan plan;
    tsi_plan_make(tspan_tensor_info(run->from), tspan_tensor_info(run->to), &plan);
    const char *method = tsi_host_copy_tuned(&plan, tuning);
    judge(run, method, tuning);
    return method;
}

int32_t list_tunings(tsi_tuning *tunings) {
    int32_t count = 0;
    for (const tsi_kernels *kernels = tsi_kernels_best(); kernels; kernels = kernels->fallback) {
        for (int is_large = 0; is_large < 2; is_large++) {
            const bool streaming = is_large && kernels->stream;
            tunings[count++] = (tsi_tuning){kernels, 1, is_large, streaming, 1 << 18};
            tunings[count++] = (tsi_tuning){kernels, 1, is_large, streaming, 1 << 10};
            tunings[count++] = (tsi_tuning){kernels, 3, is_large, streaming, 1 << 13};
        }
        if (kernels->stream) { /* as for a transfer to a GPU, which sets it apart from the size */
            tunings[count++] = (tsi_tuning){kernels, 1, false, true, 1 << 18};
        }
    }
    return count;
}

layout_case permuted_case(tspan_dtype dtype, int32_t ndim, const int64_t *shape,
                          const int32_t *order) {
    layout_case copy = {.dtype = dtype, .item_size = tspan_dtype_size(dtype), .ndim = ndim};
    int64_t strides[LAYOUT_MAX_NDIM];
    int64_t source_step = copy.item_size;
    for (int32_t i = ndim - 1; i >= 0; i--) {
        strides[i] = source_step;
        source_step *= shape[i];
    }
    copy.count = 1;
    for (int32_t i = ndim - 1; i >= 0; i--) {
        copy.shape[i] = shape[order[i]];
        copy.source.strides[i] = strides[order[i]];
        copy.destination.strides[i] = copy.count * copy.item_size;
        copy.count *= copy.shape[i];
    }
    layout_place(&copy, &copy.source);
    layout_place(&copy, &copy.destination);
    return copy;
}

layout_case converted_case(layout_case copy, tspan_dtype to) {
    copy.converted = to;
    for (int32_t i = 0; i < copy.ndim; i++) {
        copy.destination.strides[i] /= copy.item_size;
        copy.destination.strides[i] *= tspan_dtype_size(to);
    }
    layout_place(&copy, &copy.destination);
    return copy;
}
