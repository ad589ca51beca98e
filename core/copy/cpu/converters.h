/* The kernels that convert adjacent scalars, one table for each instruction set. */
#ifndef TSI_COPY_CPU_CONVERTERS_H
#define TSI_COPY_CPU_CONVERTERS_H

#include "copy/gpu/kernels/scalars.h"

enum { TSI_GROUP = 32 }; /* scalars; the narrowest then fill the widest vector */

/* The two sides have no byte in common, and need no alignment. */
typedef void tsi_converter(char *restrict to, const char *restrict from, int64_t groups);

typedef struct tsi_converters {
    /* By the source's type and then the destination's. Pairs that give the same bits share the
     * entry of the unsigned type, and a pair with no entry is done in two steps. */
    tsi_converter *pairs[TSI_SCALAR_TYPES][TSI_SCALAR_TYPES];

    /* The OR of `scalar + bias` over integers of `size` bytes. */
    uint64_t (*merge_bits)(const char *from, int64_t groups, int64_t size, uint64_t bias);
} tsi_converters;

extern const tsi_converters tsi_portable_converters;
extern const tsi_converters tsi_avx2_converters; /* on x86-64 only */

#endif
