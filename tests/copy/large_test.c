/* More than 2^32 items, in little memory. The source is zeros that the kernel never backs, apart
 * from the items that are checked. The destination is one small file mapped again and again, apart
 * from a few windows, which have memory of their own. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trial.h"

#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)

enum { WINDOW = 2 * MIB, CHECKED = 300 /* items on each side of a mark */ };

static char *reserve(int64_t bytes) {
    char *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert(memory != MAP_FAILED);
    return memory;
}

static void fold_all_but_marks(char *memory, int64_t bytes, const int64_t *marks, int64_t count) {
    const int file = memfd_create("sink", MFD_CLOEXEC);
    cr_assert(file >= 0 && ftruncate(file, WINDOW) == 0);
    for (int64_t at = 0; at + WINDOW <= bytes; at += WINDOW) {
        bool is_marked = false;
        for (int64_t i = 0; i < count; i++) {
            is_marked |= marks[i] + CHECKED > at && marks[i] - CHECKED < at + WINDOW;
        }
        if (!is_marked && mmap(memory + at, WINDOW, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) == MAP_FAILED) {
            cr_assert_fail("cannot map the sink");
        }
    }
    close(file);
}

static int64_t source_of(const layout_case *copy, int64_t item) {
    int64_t at = copy->source.offset;
    for (int32_t i = copy->ndim - 1; i >= 0; item /= copy->shape[i--]) {
        at += item % copy->shape[i] * copy->source.strides[i];
    }
    return at;
}

/* Never 0, and not the same 2^31 or 2^32 bytes on. */
static char value_at(int64_t offset) {
    return (char)(1 + offset % 251);
}

/* Bytes, to a row-major destination. */
static void run_large(int32_t ndim, const int64_t *shape, const int64_t *strides) {
    layout_case copy = permuted_case(TSPAN_UINT8, ndim, shape, (const int32_t[]){0, 1, 2});
    for (int32_t i = 0; i < ndim; i++) {
        copy.source.strides[i] = strides[i];
    }
    layout_place(&copy, &copy.source);
    cr_assert_gt(copy.count, 4 * GIB + WINDOW);

    const int64_t marks[] = {CHECKED, 2 * GIB, 4 * GIB, copy.count - CHECKED};
    char *source = reserve(copy.source.bytes);
    char *destination = reserve(copy.count);
    fold_all_but_marks(destination, copy.count, marks, COUNT(marks));
    (void)madvise(source, (size_t)copy.source.bytes, MADV_NOHUGEPAGE);
    for (int64_t i = 0; i < COUNT(marks); i++) {
        for (int64_t item = marks[i] - CHECKED; item < marks[i] + CHECKED; item++) {
            source[source_of(&copy, item)] = value_at(source_of(&copy, item));
        }
    }
    (void)madvise(source, (size_t)copy.source.bytes, MADV_HUGEPAGE); /* for fewer faults */

    tspan_tensor *from;
    tspan_tensor *to;
    cr_assert_eq(layout_wrap(&copy, &copy.source, source, TSPAN_CPU, 0, &from, NULL), TSPAN_OK);
    cr_assert_eq(layout_wrap(&copy, &copy.destination, destination, TSPAN_CPU, 0, &to, NULL),
                 TSPAN_OK);
    cr_assert_eq(tspan_tensor_copy_into(from, to, 0, NULL), TSPAN_OK);
    for (int64_t i = 0; i < COUNT(marks); i++) {
        for (int64_t item = marks[i] - CHECKED; item < marks[i] + CHECKED; item++) {
            if (destination[item] != value_at(source_of(&copy, item))) {
                cr_assert_fail("item %" PRId64 " is wrong", item);
            }
        }
    }
    tspan_tensor_release(from);
    tspan_tensor_release(to);
}

#define AXES(...) ((const int64_t[]){__VA_ARGS__})

Test(large, dense) {
    run_large(1, AXES(4 * GIB + 5 * MIB + 3), AXES(1));
}

Test(large, reversed) {
    run_large(1, AXES(4 * GIB + 5 * MIB + 3), AXES(-1));
}

Test(large, transposed) {
    run_large(2, AXES(4 * MIB + 5003, 1024), AXES(1, 4 * MIB + 5003));
}
