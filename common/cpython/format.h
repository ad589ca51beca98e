/* The buffer protocol's format strings (PEP 3118). Free of Python, so that it can be fuzzed. */
#ifndef TPY_FORMAT_H
#define TPY_FORMAT_H

#include <stdbool.h>

#include "tensorspan.h"

/* Reads the format of one number of `item_size` bytes; NULL means "B". `flags` gets
 * TSPAN_BYTESWAPPED or 0. False for anything else: structs, arrays, pointers, text. */
bool tpy_format_parse(const char *format, int64_t item_size, tspan_dtype *dtype, uint32_t *flags);

#endif
