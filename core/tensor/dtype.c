#include "tensor/dtype.h"

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* A family has either one width, which its name implies, or a set of powers of two. */
typedef struct family {
    const char *name;
    uint8_t only_width;
    uint8_t widths;
} family;

static const family families[] = {
    [kDLInt] = {"int", 0, 0xFF},
    [kDLUInt] = {"uint", 0, 0xFF},
    [kDLFloat] = {"float", 0, 16 | 32 | 64 | 128},
    [kDLOpaqueHandle] = {"handle", 0, 8 | 16 | 32 | 64 | 128},
    [kDLBfloat] = {"bfloat16", 16, 0},
    [kDLComplex] = {"complex", 0, 32 | 64 | 128},
    [kDLBool] = {"bool", 8, 0},
    [kDLFloat8_e3m4] = {"float8_e3m4", 8, 0},
    [kDLFloat8_e4m3] = {"float8_e4m3", 8, 0},
    [kDLFloat8_e4m3b11fnuz] = {"float8_e4m3b11fnuz", 8, 0},
    [kDLFloat8_e4m3fn] = {"float8_e4m3fn", 8, 0},
    [kDLFloat8_e4m3fnuz] = {"float8_e4m3fnuz", 8, 0},
    [kDLFloat8_e5m2] = {"float8_e5m2", 8, 0},
    [kDLFloat8_e5m2fnuz] = {"float8_e5m2fnuz", 8, 0},
    [kDLFloat8_e8m0fnu] = {"float8_e8m0fnu", 8, 0},
    [kDLFloat6_e2m3fn] = {"float6_e2m3fn", 6, 0},
    [kDLFloat6_e3m2fn] = {"float6_e3m2fn", 6, 0},
    [kDLFloat4_e2m1fn] = {"float4_e2m1fn", 4, 0},
};

enum { FAMILY_COUNT = sizeof families / sizeof *families };

static inline bool is_known(tspan_dtype dtype) {
    const uint32_t code = tsi_dtype_code(dtype);
    const uint32_t bits = tsi_dtype_bits(dtype);
    if (code >= FAMILY_COUNT || bits == 0 || tsi_dtype_lanes(dtype) == 0) {
        return false;
    }
    return bits == families[code].only_width ||
           ((bits & families[code].widths) != 0 && (bits & (bits - 1)) == 0);
}

int64_t tspan_dtype_size(tspan_dtype dtype) {
    const int64_t bits = (int64_t)tsi_dtype_bits(dtype) * tsi_dtype_lanes(dtype);
    return is_known(dtype) && bits % 8 == 0 ? bits / 8 : 0;
}

tsi_name tsi_dtype_name(tspan_dtype dtype) {
    tsi_name name;
    if (!is_known(dtype)) {
        snprintf(name.text, sizeof name.text, "type 0x%08x", dtype);
        return name;
    }
    const family *kind = &families[tsi_dtype_code(dtype)];
    /* A precision of 0 prints nothing for the value 0. */
    const int length = snprintf(name.text, sizeof name.text, "%s%.0d", kind->name,
                                kind->only_width ? 0 : tsi_dtype_bits(dtype));
    if (tsi_dtype_lanes(dtype) > 1) {
        snprintf(name.text + length, sizeof name.text - length, "_x%d", tsi_dtype_lanes(dtype));
    }
    return name;
}

int32_t tsi_dtype_fail(tspan_dtype dtype, tspan_error *error) {
    if (is_known(dtype)) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "`dtype` is %s, whose items are not whole bytes; pack them in lanes, as in "
                        "float4_e2m1fn_x2",
                        TSI_DTYPE(dtype));
    }
    return tsi_fail(error, TSPAN_INVALID,
                    "`dtype` has code %d, %d bits and %d lanes, which is no type of DLPack 1.3",
                    tsi_dtype_code(dtype), tsi_dtype_bits(dtype), tsi_dtype_lanes(dtype));
}

int32_t tsi_dtype_check_encoding(tspan_dtype dtype, uint32_t flags, tspan_error *error) {
    const uint8_t code = tsi_dtype_code(dtype);
    const bool is_packed = tsi_dtype_bits(dtype) < 8;
    const char *flag = NULL;
    if ((flags & TSPAN_CONJUGATED) && code != kDLComplex) {
        flag = "TSPAN_CONJUGATED";
    } else if ((flags & TSPAN_NEGATED) && (is_packed || code == kDLBool ||
                                           code == kDLOpaqueHandle || code == kDLFloat8_e8m0fnu)) {
        flag = "TSPAN_NEGATED";
    } else if ((flags & TSPAN_BYTESWAPPED) && is_packed) {
        flag = "TSPAN_BYTESWAPPED";
    }
    return flag ? tsi_fail(error, TSPAN_INVALID, "`owner.flags` has %s, which %s cannot have", flag,
                           TSI_DTYPE(dtype))
                : TSPAN_OK;
}

int32_t tspan_dtype_name(tspan_dtype dtype, char *name, tspan_error *error) {
    if (!name) {
        return tsi_fail_null(error, "name");
    }
    if (tspan_dtype_size(dtype) == 0) {
        return tsi_dtype_fail(dtype, error);
    }
    snprintf(name, TSPAN_NAME_SIZE, "%s", TSI_DTYPE(dtype));
    return TSPAN_OK;
}

/* Reads a number from 1 to `most` with no sign or leading zero, and moves past it; 0 if none. */
static uint32_t read_number(const char **text, uint32_t most) {
    if (**text < '1' || **text > '9') {
        return 0;
    }
    char *end;
    const unsigned long value = strtoul(*text, &end, 10);
    *text = end;
    return value <= most ? (uint32_t)value : 0;
}

/* The type that `name` spells in this family, or 0. */
static tspan_dtype parse_in_family(const char *name, uint32_t code) {
    const size_t length = strlen(families[code].name);
    if (strncmp(name, families[code].name, length) != 0) {
        return 0;
    }
    const char *rest = name + length;
    const uint32_t bits =
        families[code].only_width ? families[code].only_width : read_number(&rest, UINT8_MAX);
    uint32_t lanes = 1;
    if (strncmp(rest, "_x", 2) == 0) {
        rest += 2;
        lanes = read_number(&rest, UINT16_MAX);
    }
    const tspan_dtype dtype = tsi_dtype_make(code, bits, lanes);
    return *rest == '\0' && is_known(dtype) ? dtype : 0;
}

int32_t tspan_dtype_parse(const char *name, tspan_dtype *dtype, tspan_error *error) {
    if (!name || !dtype) {
        return tsi_fail_null(error, name ? "dtype" : "name");
    }
    for (uint32_t code = 0; code < FAMILY_COUNT; code++) {
        const tspan_dtype found = parse_in_family(name, code);
        if (found) {
            if (tspan_dtype_size(found) == 0) {
                return tsi_dtype_fail(found, error);
            }
            *dtype = found;
            return TSPAN_OK;
        }
    }
    return tsi_fail(error, TSPAN_INVALID,
                    "unknown dtype \"%.100s\"; use a name such as bool, uint8, int64, float32, "
                    "bfloat16, complex64 or float8_e4m3fn",
                    name);
}
