#include "format.h"

#include <string.h>

/* `l` and `n` have two sizes. Exporters disagree on which prefix means which, so the item size
 * decides. */
static const struct {
    char code[3];
    int8_t item_size;
    tspan_dtype dtype;
} FORMATS[] = {
    {"f", 4, TSPAN_FLOAT32},    {"d", 8, TSPAN_FLOAT64},     {"B", 1, TSPAN_UINT8},
    {"e", 2, TSPAN_FLOAT16},    {"?", 1, TSPAN_BOOL},        {"c", 1, TSPAN_UINT8},
    {"b", 1, TSPAN_INT8},       {"h", 2, TSPAN_INT16},       {"H", 2, TSPAN_UINT16},
    {"i", 4, TSPAN_INT32},      {"I", 4, TSPAN_UINT32},      {"l", 4, TSPAN_INT32},
    {"L", 4, TSPAN_UINT32},     {"l", 8, TSPAN_INT64},       {"L", 8, TSPAN_UINT64},
    {"q", 8, TSPAN_INT64},      {"Q", 8, TSPAN_UINT64},      {"n", 4, TSPAN_INT32},
    {"N", 4, TSPAN_UINT32},     {"n", 8, TSPAN_INT64},       {"N", 8, TSPAN_UINT64},
    {"Ze", 4, TSPAN_COMPLEX32}, {"Zf", 8, TSPAN_COMPLEX64},  {"Zd", 16, TSPAN_COMPLEX128},
    {"F", 8, TSPAN_COMPLEX64},  {"D", 16, TSPAN_COMPLEX128},
};

static bool is_foreign_order(char prefix) {
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    return prefix == '>' || prefix == '!';
#else
    return prefix == '<';
#endif
}

bool tpy_format_parse(const char *format, int64_t item_size, tspan_dtype *dtype, uint32_t *flags) {
    const char *code = format ? format : "B";
    bool swapped = is_foreign_order(*code);
    if (*code && strchr("@=<>!^", *code)) {
        code++;
    }
    if (*code == '1') {
        code++;
    }
    for (size_t i = 0; i < sizeof FORMATS / sizeof FORMATS[0]; i++) {
        if (FORMATS[i].item_size == item_size && strcmp(FORMATS[i].code, code) == 0) {
            *dtype = FORMATS[i].dtype;
            *flags = swapped && item_size > 1 ? TSPAN_BYTESWAPPED : 0;
            return true;
        }
    }
    return false;
}
