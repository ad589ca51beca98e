/* NumPy's typestr, which CAI borrows: byte order, kind, bytes in an item. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "tensor/dtype.h"

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NATIVE_ORDER '<'
#define OTHER_ORDER '>'
#else
#define NATIVE_ORDER '>'
#define OTHER_ORDER '<'
#endif

static const struct {
    char text[4];
    tspan_dtype dtype;
} spellings[] = {
    {"f4", TSPAN_FLOAT32},   {"f8", TSPAN_FLOAT64},     {"f2", TSPAN_FLOAT16}, {"i8", TSPAN_INT64},
    {"i4", TSPAN_INT32},     {"i2", TSPAN_INT16},       {"i1", TSPAN_INT8},    {"u8", TSPAN_UINT64},
    {"u4", TSPAN_UINT32},    {"u2", TSPAN_UINT16},      {"u1", TSPAN_UINT8},   {"b1", TSPAN_BOOL},
    {"c8", TSPAN_COMPLEX64}, {"c16", TSPAN_COMPLEX128},
};

enum { SPELLING_COUNT = sizeof spellings / sizeof *spellings };

void tsi_dtype_typestr(tspan_dtype dtype, char typestr[16]) {
    const int size = (int)tspan_dtype_size(dtype);
    typestr[0] = size == 1 ? '|' : NATIVE_ORDER;
    for (int i = 0; i < SPELLING_COUNT; i++) {
        if (spellings[i].dtype == dtype) {
            memcpy(typestr + 1, spellings[i].text, sizeof spellings[i].text);
            return;
        }
    }
    snprintf(typestr + 1, 15, "V%d", size);
}

static int32_t fail_typestr(const char *typestr, tspan_error *error) {
    const char *size = typestr + 2;
    if (!typestr[0] || !strchr("<>|=", typestr[0]) || !typestr[1] ||
        !strchr("tbiufcmMOSUV", typestr[1]) ||
        (typestr[1] != 'O' && (*size < '0' || *size > '9'))) {
        return tsi_fail(error, TSPAN_INVALID,
                        "`typestr` is \"%.40s\"; it must be a byte order, a kind and a size, as in "
                        "\"<f4\"",
                        typestr);
    }
    return tsi_fail(error, TSPAN_REFUSED,
                    "`typestr` is \"%.40s\", which %s; hand the tensor over through DLPack or its "
                    "framework's bridge, or view it as integers",
                    typestr,
                    typestr[1] == 'V' ? "does not say what its bytes mean"
                                      : "is no type that tensors share");
}

int32_t tspan_dtype_parse_typestr(const char *typestr, tspan_dtype *dtype, uint32_t *flags,
                                  tspan_error *error) {
    if (!typestr || !dtype || !flags) {
        return tsi_fail_null(error, !typestr ? "typestr" : !dtype ? "dtype" : "flags");
    }
    if (typestr[0] && strchr("<>|=", typestr[0])) {
        for (int i = 0; i < SPELLING_COUNT; i++) {
            if (strcmp(typestr + 1, spellings[i].text) == 0) {
                *dtype = spellings[i].dtype;
                *flags =
                    typestr[0] == OTHER_ORDER && tsi_dtype_bits(*dtype) > 8 ? TSPAN_BYTESWAPPED : 0;
                return TSPAN_OK;
            }
        }
    }
    return fail_typestr(typestr, error);
}
