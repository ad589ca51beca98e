/* Undoing BYTESWAPPED, CONJUGATED and NEGATED on the CPU. */
#ifndef TSI_COPY_DECODE_H
#define TSI_COPY_DECODE_H

#include "tensorspan.h"

/* Writes the plain values of the adjacent items in `bytes` bytes. `to` may be `from`. */
void tsi_decode(char *to, const char *from, int64_t bytes, tspan_dtype dtype, uint32_t encoding);

#endif
