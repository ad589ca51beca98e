#include <string.h>

#include "formats/arrow.h"
#include "tensor/dtype.h"

static const struct {
    tspan_dtype dtype;
    char format[2];
} primitives[] = {
    {TSPAN_FLOAT32, "f"}, {TSPAN_FLOAT64, "g"}, {TSPAN_INT64, "l"},  {TSPAN_INT32, "i"},
    {TSPAN_FLOAT16, "e"}, {TSPAN_UINT8, "C"},   {TSPAN_INT8, "c"},   {TSPAN_INT16, "s"},
    {TSPAN_UINT16, "S"},  {TSPAN_UINT32, "I"},  {TSPAN_UINT64, "L"},
};

int32_t tsi_arrow_format_of(tspan_dtype dtype, const char **format, tspan_error *error) {
    for (size_t i = 0; i < sizeof primitives / sizeof *primitives; i++) {
        if (primitives[i].dtype == dtype) {
            *format = primitives[i].format;
            return TSPAN_OK;
        }
    }
    return tsi_fail(error, TSPAN_REFUSED,
                    "Arrow has no type that is laid out like %s; convert the tensor, or view it as "
                    "integers, first",
                    TSI_DTYPE(dtype));
}

static const char *advice_for_nested(char kind) {
    switch (kind) {
    case 's':
        return "is a struct or a table; take one of its columns";
    case 'm':
        return "is a map; take its keys or its items";
    case 'u':
        return "is a union; take one of its fields";
    case 'r':
        return "is run-end encoded; decode it";
    default:
        return "has rows of varying size; cast it to a fixed-size list";
    }
}

static const char *advice_for(const char *format) {
    switch (format[0]) {
    case 'b':
        return "packs booleans into bits; cast it to uint8";
    case 't':
        return "is a date or time; view it as integers";
    case '+':
        return advice_for_nested(format[1]);
    default:
        return "is not an integer or a float; cast it to one";
    }
}

int32_t tsi_arrow_dtype_of(const char *format, tspan_dtype *dtype, tspan_error *error) {
    for (size_t i = 0; i < sizeof primitives / sizeof *primitives; i++) {
        if (format[0] == primitives[i].format[0] && format[1] == '\0') {
            *dtype = primitives[i].dtype;
            return TSPAN_OK;
        }
    }
    /* What follows a colon, such as a time zone, could be any text. */
    const size_t length = strcspn(format, ":");
    return tsi_fail(error, TSPAN_REFUSED, "the Arrow type with the format \"%.*s\" %s first",
                    length < 8 ? (int)length : 8, format, advice_for(format));
}

bool tsi_arrow_number_read(const char **next, const char *end, int64_t most, int64_t *number) {
    const char *start = *next;
    *number = 0;
    for (; *next < end && **next >= '0' && **next <= '9'; ++*next) {
        const int digit = **next - '0';
        if (*number > (most - digit) / 10) {
            return false;
        }
        *number = *number * 10 + digit;
    }
    return *next > start;
}
