/* What the Arrow import and export share: format strings, and extension types. */
#ifndef TSI_FORMATS_ARROW_H
#define TSI_FORMATS_ARROW_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "tensorspan_arrow.h"

/* ---- Format strings (format.c) ------------------------------------------------------------- */

#define TSI_ARROW_LIST "+w:" /* a fixed-size list, whose size follows */

/* The format has static storage. */
int32_t tsi_arrow_format_of(tspan_dtype dtype, const char **format, tspan_error *error);
int32_t tsi_arrow_dtype_of(const char *format, tspan_dtype *dtype, tspan_error *error);

/* Reads the digits of a number up to `most`, and moves `*next` past them. */
bool tsi_arrow_number_read(const char **next, const char *end, int64_t most, int64_t *number);

/* ---- arrow.fixed_shape_tensor (extension.c) ------------------------------------------------ */

/* The axes that one list adds. Logical axis i is the physical axis permutation[i]. */
typedef struct tsi_arrow_cell {
    int32_t ndim;
    int64_t shape[TSPAN_MAX_NDIM]; /* physical */
    int64_t permutation[TSPAN_MAX_NDIM];
} tsi_arrow_cell;

/* Reads a schema's metadata, which may be NULL, and fills `cell` if it names this extension. Any
 * other extension is refused, since its storage may not mean what it seems to. */
int32_t tsi_arrow_extension_read(const char *metadata, bool *is_tensor, tsi_arrow_cell *cell,
                                 tspan_error *error);

/* Writes the metadata for a row-major cell, in at most TSI_ARROW_METADATA_SIZE(ndim) bytes. */
#define TSI_ARROW_METADATA_SIZE(ndim) (128 + 20 * (size_t)(ndim))
void tsi_arrow_extension_write(const int64_t *shape, int32_t ndim, char *metadata);

#endif
