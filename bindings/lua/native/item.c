/* Between Lua values and single items. Integers must fit; reals are rounded to the nearest. */
#include <math.h>

#include "binding.h"

typedef union scalar {
    tsl_item item;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    float f32[2];
    double f64[2];
} scalar;

void tsl_item_check_dtype(lua_State *L, tspan_dtype dtype) {
    static const tspan_dtype known[] = {
        TSPAN_FLOAT32, TSPAN_FLOAT64,  TSPAN_UINT8,     TSPAN_INT32,   TSPAN_INT64,
        TSPAN_BOOL,    TSPAN_INT8,     TSPAN_INT16,     TSPAN_UINT16,  TSPAN_UINT32,
        TSPAN_UINT64,  TSPAN_BFLOAT16, TSPAN_COMPLEX64, TSPAN_FLOAT16, TSPAN_COMPLEX128,
    };
    for (size_t i = 0; i < sizeof known / sizeof known[0]; i++) {
        if (dtype == known[i]) {
            return;
        }
    }
    char name[TSPAN_NAME_SIZE] = "";
    tspan_dtype_name(dtype, name, NULL);
    tsl_fail(L, TSPAN_REFUSED, "Lua has no value for a %s item; convert it in a framework first",
             name);
}

/* ---- 16-bit floats, which differ in their number of fraction bits -------------------------- */

static int fraction_bits(tspan_dtype dtype) {
    return dtype == TSPAN_FLOAT16 ? 10 : 7;
}

/* The exponent of the smallest normal number. */
static int least_exponent(int fraction) {
    return 2 - (1 << (14 - fraction));
}

static unsigned infinity_bits(int fraction) {
    return 0x7FFFU >> fraction << fraction;
}

static double half_to_real(uint16_t bits, int fraction) {
    const unsigned magnitude = bits & 0x7FFFU;
    const int steps = magnitude >> fraction > 0 ? (int)(magnitude >> fraction) - 1 : 0;
    double real = ldexp(magnitude - ((unsigned)steps << fraction),
                        least_exponent(fraction) + steps - fraction);
    if (magnitude >= infinity_bits(fraction)) {
        real = magnitude == infinity_bits(fraction) ? INFINITY : NAN;
    }
    return bits & 0x8000U ? -real : real;
}

static uint16_t half_from_real(double real, int fraction) {
    const int least = least_exponent(fraction);
    unsigned magnitude = infinity_bits(fraction) | (isnan(real) ? 1U << (fraction - 1) : 0);
    if (isfinite(real)) {
        const int exponent = real == 0 || ilogb(real) < least ? least : ilogb(real);
        /* The leading 1, and any carry from rounding, add into the exponent's field. */
        const unsigned rounded = ((unsigned)(exponent - least) << fraction) +
                                 (unsigned)nearbyint(ldexp(fabs(real), fraction - exponent));
        magnitude = rounded < magnitude ? rounded : magnitude;
    }
    return (uint16_t)(magnitude | (signbit(real) ? 0x8000U : 0));
}

/* ---- From Lua ------------------------------------------------------------------------------ */

static double check_real(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TNUMBER) {
        tsl_fail_type(L, index, "the item", "a number");
    }
    return lua_tonumber(L, index);
}

static double check_part(lua_State *L, int index, const char *part) {
    if (!lua_istable(L, index)) {
        tsl_fail_type(L, index, "a complex item", "{re = ..., im = ...}");
    }
    lua_getfield(L, index, part);
    const double real = check_real(L, lua_gettop(L));
    lua_pop(L, 1);
    return real;
}

static int64_t check_u64(lua_State *L, int index) {
    tspan_ffi_value value;
    if (tsl_value_read(L, index, TSPAN_FFI_U64, &value)) {
        if (value.type == TSPAN_FFI_U64) {
            return value.integer;
        }
        if (value.type == TSPAN_FFI_F64 && value.real >= 0x1p63 && value.real < 0x1p64) {
            return (int64_t)(uint64_t)value.real;
        }
    }
    return tsl_check_integer(L, index, "the item", 0, INT64_MAX);
}

tsl_item tsl_item_read(lua_State *L, int index, tspan_dtype dtype) {
    scalar s = {0};
    switch (dtype) {
    case TSPAN_BOOL:
        if (!lua_isboolean(L, index)) {
            tsl_fail_type(L, index, "the item", "true or false");
        }
        s.u8 = (uint8_t)lua_toboolean(L, index);
        break;
    case TSPAN_INT8:
        s.i8 = (int8_t)tsl_check_integer(L, index, "the item", INT8_MIN, INT8_MAX);
        break;
    case TSPAN_INT16:
        s.i16 = (int16_t)tsl_check_integer(L, index, "the item", INT16_MIN, INT16_MAX);
        break;
    case TSPAN_INT32:
        s.i32 = (int32_t)tsl_check_integer(L, index, "the item", INT32_MIN, INT32_MAX);
        break;
    case TSPAN_INT64:
        s.i64 = tsl_check_integer(L, index, "the item", INT64_MIN, INT64_MAX);
        break;
    case TSPAN_UINT8:
        s.u8 = (uint8_t)tsl_check_integer(L, index, "the item", 0, UINT8_MAX);
        break;
    case TSPAN_UINT16:
        s.u16 = (uint16_t)tsl_check_integer(L, index, "the item", 0, UINT16_MAX);
        break;
    case TSPAN_UINT32:
        s.u32 = (uint32_t)tsl_check_integer(L, index, "the item", 0, UINT32_MAX);
        break;
    case TSPAN_UINT64:
        s.i64 = check_u64(L, index);
        break;
    case TSPAN_FLOAT32:
        s.f32[0] = (float)check_real(L, index);
        break;
    case TSPAN_FLOAT64:
        s.f64[0] = check_real(L, index);
        break;
    case TSPAN_COMPLEX64:
        s.f32[0] = (float)check_part(L, index, "re");
        s.f32[1] = (float)check_part(L, index, "im");
        break;
    case TSPAN_COMPLEX128:
        s.f64[0] = check_part(L, index, "re");
        s.f64[1] = check_part(L, index, "im");
        break;
    default:
        s.u16 = half_from_real(check_real(L, index), fraction_bits(dtype));
    }
    return s.item;
}

/* ---- To Lua -------------------------------------------------------------------------------- */

void tsl_push_complex(lua_State *L, double re, double im) {
    lua_createtable(L, 0, 2);
    lua_pushnumber(L, re);
    lua_setfield(L, -2, "re");
    lua_pushnumber(L, im);
    lua_setfield(L, -2, "im");
}

void tsl_item_push(lua_State *L, tsl_item item, tspan_dtype dtype) {
    const scalar s = {.item = item};
    switch (dtype) {
    case TSPAN_BOOL:
        lua_pushboolean(L, s.u8 != 0);
        break;
    case TSPAN_INT8:
        lua_pushinteger(L, s.i8);
        break;
    case TSPAN_INT16:
        lua_pushinteger(L, s.i16);
        break;
    case TSPAN_INT32:
        lua_pushinteger(L, s.i32);
        break;
    case TSPAN_INT64:
        tsl_push_integer(L, s.i64);
        break;
    case TSPAN_UINT8:
        lua_pushinteger(L, s.u8);
        break;
    case TSPAN_UINT16:
        lua_pushinteger(L, s.u16);
        break;
    case TSPAN_UINT32:
        tsl_push_integer(L, s.u32);
        break;
    case TSPAN_UINT64:
        tsl_value_push(L, &(tspan_ffi_value){.type = TSPAN_FFI_U64, .integer = s.i64});
        break;
    case TSPAN_FLOAT32:
        lua_pushnumber(L, s.f32[0]);
        break;
    case TSPAN_FLOAT64:
        lua_pushnumber(L, s.f64[0]);
        break;
    case TSPAN_COMPLEX64:
        tsl_push_complex(L, s.f32[0], s.f32[1]);
        break;
    case TSPAN_COMPLEX128:
        tsl_push_complex(L, s.f64[0], s.f64[1]);
        break;
    default:
        lua_pushnumber(L, half_to_real(s.u16, fraction_bits(dtype)));
    }
}
