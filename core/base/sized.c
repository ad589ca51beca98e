#include "base/sized.h"

#include <string.h>

/* No struct will ever be this long, so a larger size is an uninitialised one. */
#define LARGEST_STRUCT 4096

static size_t size_of(const void *given) {
    uint32_t size;
    memcpy(&size, given, sizeof size);
    return size;
}

int32_t tsi_sized_check(const void *given, size_t least, const char *name, tspan_error *error) {
    const size_t size = size_of(given);
    if (size < least || size > LARGEST_STRUCT) {
        return tsi_fail(error, TSPAN_INVALID, "`%s.size` is %zu; set it to the struct's sizeof",
                        name, size);
    }
    return TSPAN_OK;
}

int32_t tsi_sized_read(const void *given, void *full, size_t full_size, size_t least,
                       const char *name, tspan_error *error) {
    TSI_TRY(tsi_sized_check(given, least, name, error));
    const size_t size = size_of(given);
    for (size_t offset = full_size; offset < size; offset++) {
        if (((const char *)given)[offset] != 0) {
            return tsi_fail(error, TSPAN_INVALID,
                            "`%s` sets a field at byte %zu that tensorspan %s does not know; leave "
                            "it zero or upgrade the library",
                            name, offset, tspan_version());
        }
    }
    memset(full, 0, full_size);
    memcpy(full, given, size < full_size ? size : full_size);
    memcpy(full, &(uint32_t){(uint32_t)full_size}, sizeof(uint32_t));
    return TSPAN_OK;
}

void tsi_sized_write(void *given, const void *full, size_t full_size) {
    const size_t size = size_of(given);
    const size_t start = sizeof(uint32_t);
    memset((char *)given + start, 0, size - start);
    memcpy((char *)given + start, (const char *)full + start,
           (size < full_size ? size : full_size) - start);
}
