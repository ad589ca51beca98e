/* Reading and writing the ABI's growable structs, whose first field is their size. */
#ifndef TSI_BASE_SIZED_H
#define TSI_BASE_SIZED_H

#include <stddef.h>

#include "base/error.h"

/* The size of a struct up to and with one member: what it was in the version that ended there. */
#define TSI_SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* Refuses a size below `least`, or one that cannot have been set. */
int32_t tsi_sized_check(const void *given, size_t least, const char *name, tspan_error *error);

/* Copies `given` into `full`, zeroing what an older caller lacks. Refuses a size below `least`, and
 * a newer caller's tail unless it is all zero. */
int32_t tsi_sized_read(const void *given, void *full, size_t full_size, size_t least,
                       const char *name, tspan_error *error);

/* Copies as much of `full` as the caller's checked struct holds, and zeroes any tail. */
void tsi_sized_write(void *given, const void *full, size_t full_size);

/* Points `*given` at a struct of this version's size: itself if it is one, else `spare`. */
#define TSI_SIZED(given, spare, name, error)                                                       \
    do {                                                                                           \
        if (TSI_UNLIKELY((given)->size != sizeof(spare))) {                                        \
            TSI_TRY(tsi_sized_read((given), &(spare), sizeof(spare), 8, (name), (error)));         \
            (given) = &(spare);                                                                    \
        }                                                                                          \
    } while (0)

#endif
