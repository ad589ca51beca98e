/* The buffer protocol's format parser: the first byte is the item size, and the rest the format. */
#include <stdlib.h>
#include <string.h>

#include "../../common/cpython/format.c" // NOLINT(bugprone-suspicious-include)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *format = size > 0 ? strndup((const char *)data + 1, size - 1) : NULL;
    int64_t item_size = size > 0 ? (int8_t)data[0] : 1;
    tspan_dtype dtype;
    uint32_t flags;
    if (tpy_format_parse(format, item_size, &dtype, &flags)) {
        bool may_swap = format && item_size > 1 && strchr("<>!", format[0]);
        if (tspan_dtype_size(dtype) != item_size || (flags & ~(may_swap ? TSPAN_BYTESWAPPED : 0))) {
            abort();
        }
    }
    free(format);
    return 0;
}
