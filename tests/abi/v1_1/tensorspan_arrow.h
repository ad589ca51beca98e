/* Apache Arrow's C Data Interface, in both directions. The rules of tensorspan.h hold here too.
 *
 * An array's rows are axis 0. A fixed-size list adds one axis, and arrow.fixed_shape_tensor adds
 * those of its shape. The items are integers or floats, in host memory.
 */
#ifndef TENSORSPAN_ARROW_H
#define TENSORSPAN_ARROW_H

#include "tensorspan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's specification has each project declare these under this guard, so that any of their
 * headers can be included together. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif

/* A read-only tensor over the array's items. `schema` is borrowed. `array` is moved: its `release`
 * becomes NULL, and the tensor will release it, and after that the owner. A validity bitmap is read
 * unless its null_count is 0. TSPAN_REFUSED: a null, or a type that is none of the above. */
TSPAN_API int32_t tspan_tensor_from_arrow(const struct ArrowSchema *schema,
                                          struct ArrowArray *array, const tspan_owner *owner,
                                          tspan_tensor **tensor, tspan_error *error);

/* tspan_tensor_require for aligned, row-major host memory, to a primitive array (one axis) or a
 * fixed_shape_tensor (more). The caller releases `schema` and `array`, in either order.
 * TSPAN_REFUSED also for no axes, a type that Arrow lacks, and 2^31 or more items in a row. */
TSPAN_API int32_t tspan_tensor_to_arrow(tspan_tensor *source, const tspan_request *request,
                                        struct ArrowSchema *schema, struct ArrowArray *array,
                                        tspan_error *error);

#ifdef __cplusplus
}
#endif

#endif
