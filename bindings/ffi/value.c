/* Between tagged values and C numbers and pointers. A conversion is exact or it fails, except that
 * an f32 is rounded. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "internal.h"

/* ---- Numbers ------------------------------------------------------------------------------- */

/* Any number from INT64_MIN to UINT64_MAX: its low 64 bits and its sign. */
typedef struct whole {
    uint64_t bits;
    bool negative;
} whole;

static whole whole_from_integer(const tspan_ffi_value *value) {
    return (whole){(uint64_t)value->integer, value->type != TSPAN_FFI_U64 && value->integer < 0};
}

static double whole_to_real(whole number) {
    return number.negative ? (double)(int64_t)number.bits : (double)number.bits;
}

static bool whole_from_real(double real, whole *number) {
    if (!(real >= -0x1p63 && real < 0x1p64)) {
        return false;
    }
    *number = (whole){real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real, real < 0};
    return whole_to_real(*number) == real;
}

/* A whole cell, since a register takes all of it. */
static tsf_cell real_as_f32(double real) {
    tsf_cell cell = {.i64 = 0};
    cell.f32 = (float)real;
    return cell;
}

static bool whole_fits(whole number, int32_t type) {
    return (!number.negative || tsf_type_is(type, TSF_SIGNED)) &&
           (number.negative ? ~number.bits : number.bits) <= tsf_type_largest(type);
}

static bool whole_store(whole number, int32_t type, tsf_cell *cell) {
    if (type == TSPAN_FFI_F32) {
        *cell = real_as_f32(whole_to_real(number));
        return true;
    }
    if (type == TSPAN_FFI_F64) {
        whole back;
        cell->f64 = whole_to_real(number);
        return whole_from_real(cell->f64, &back) && back.bits == number.bits;
    }
    tsf_cell_set(cell, tsf_types[type].c_type->size, number.bits);
    return whole_fits(number, type);
}

static bool real_store(double real, int32_t type, tsf_cell *cell) {
    if (type == TSPAN_FFI_F64) {
        cell->f64 = real;
        return true;
    }
    if (type == TSPAN_FFI_F32) {
        *cell = real_as_f32(real);
        return !(__builtin_fabsf(cell->f32) > FLT_MAX && __builtin_fabs(real) <= DBL_MAX);
    }
    whole number;
    return whole_from_real(real, &number) && whole_store(number, type, cell);
}

static int32_t store_number(const tspan_ffi_value *value, int32_t type, const tsf_site *site,
                            tsf_cell *cell, tspan_error *error) {
    if (tsf_type_is(value->type, TSF_INTEGER)) {
        const whole number = whole_from_integer(value);
        if (whole_store(number, type, cell)) {
            return TSPAN_OK;
        }
        return tsf_site_fail(
            site, error, "is %s%" PRIu64 ", which %s cannot hold", number.negative ? "-" : "",
            number.negative ? -number.bits : number.bits, tspan_ffi_type_name(type));
    }
    if (!tsf_type_is(value->type, TSF_REAL)) {
        return tsf_site_fail_type(site, error, type, value);
    }
    return real_store(value->real, type, cell)
               ? TSPAN_OK
               : tsf_site_fail(site, error, "is %.17g, which %s cannot hold", value->real,
                               tspan_ffi_type_name(type));
}

/* ---- Pointers ------------------------------------------------------------------------------ */

static int32_t check_object(const tspan_ffi_value *value, const tsf_site *site,
                            tspan_error *error) {
    if (!value->bridge || !site->bridge) {
        return tsf_site_fail(site, error, "is an object with no bridge");
    }
    if (value->bridge == site->bridge) {
        return TSPAN_OK;
    }
    const char *given = tspan_bridge_kind(value->bridge);
    const char *wanted = tspan_bridge_kind(site->bridge);
    if (given && wanted && strcmp(given, wanted) == 0) {
        return TSPAN_OK;
    }
    return tsf_site_fail(site, error, "is an object of the bridge %s, which %s cannot take",
                         tspan_bridge_name(value->bridge), tspan_bridge_name(site->bridge));
}

static int32_t check_callback(const tspan_ffi_value *value, const tsf_site *site,
                              tspan_error *error) {
    const tspan_ffi_function *given = tsf_closure_function(value->pointer);
    if (!tsf_function_matches(given, site->function->argument_places[site->position].callback)) {
        return tsf_site_fail(site, error, "is a callback of another type, %s",
                             given->info.signature);
    }
    return TSPAN_OK;
}

static int32_t store_pointer(const tspan_ffi_value *value, int32_t type, const tsf_site *site,
                             tsf_cell *cell, tspan_error *error) {
    const uint32_t flags = site->parameter->flags;
    const bool lends_address = type == TSPAN_FFI_PTR && !(flags & TSPAN_FFI_OWNED) &&
                               (value->type == TSPAN_FFI_BUFFER ||
                                (value->type == TSPAN_FFI_OBJECT && !*site->parameter->detail));
    if (value->type != type && value->type != TSPAN_FFI_NULL && !lends_address) {
        return tsf_site_fail_type(site, error, type, value);
    }
    cell->pointer = value->type == TSPAN_FFI_NULL ? NULL : value->pointer;
    if (!cell->pointer) {
        return flags & TSPAN_FFI_OPTIONAL
                   ? TSPAN_OK
                   : tsf_site_fail(site, error, "must be %s, not null", tspan_ffi_type_name(type));
    }
    switch (type) {
    case TSPAN_FFI_STR:
        if (value->integer > 0 && memchr(value->pointer, '\0', (size_t)value->integer)) {
            return tsf_site_fail(site, error, "holds a NUL, which would cut it short");
        }
        return TSPAN_OK;
    case TSPAN_FFI_OBJECT:
        return check_object(value, site, error);
    case TSPAN_FFI_CALLBACK:
        cell->pointer = tspan_ffi_closure_address(value->pointer);
        return check_callback(value, site, error);
    default:
        return TSPAN_OK;
    }
}

static int32_t store_dtype_name(const tspan_ffi_value *value, const tsf_site *site, tsf_cell *cell,
                                tspan_error *error) {
    tsf_cell name;
    tspan_error cause;
    TSF_TRY(store_pointer(value, TSPAN_FFI_STR, site, &name, error));
    if (tspan_dtype_parse(name.pointer, &cell->u32, &cause) != TSPAN_OK) {
        return tsf_site_fail(site, error, "names no type: %.300s", cause.message);
    }
    return TSPAN_OK;
}

int32_t tsf_value_store(const tspan_ffi_value *value, int32_t type, const tsf_site *site,
                        tsf_cell *cell, tspan_error *error) {
    if (!tsf_type_is(type, TSF_NUMBER)) {
        return store_pointer(value, type, site, cell, error);
    }
    if (type == TSPAN_FFI_DTYPE && value->type == TSPAN_FFI_STR) {
        return store_dtype_name(value, site, cell, error);
    }
    return store_number(value, type, site, cell, error);
}

tspan_ffi_value tsf_value_load(int32_t type, const void *from, tspan_bridge *bridge) {
    tspan_ffi_value value = {.type = tsf_types[type].widened ? tsf_types[type].widened : type};
    switch (type) {
    case TSPAN_FFI_BOOL:
        value.integer = *(const uint8_t *)from != 0;
        break;
    case TSPAN_FFI_I8:
        value.integer = (int64_t) * (const int8_t *)from;
        break;
    case TSPAN_FFI_U8:
        value.integer = *(const uint8_t *)from;
        break;
    case TSPAN_FFI_I16:
        value.integer = *(const int16_t *)from;
        break;
    case TSPAN_FFI_U16:
        value.integer = *(const uint16_t *)from;
        break;
    case TSPAN_FFI_F32:
        value.real = *(const float *)from;
        break;
    case TSPAN_FFI_I32:
        value.integer = *(const int32_t *)from;
        break;
    case TSPAN_FFI_U32:
    case TSPAN_FFI_DTYPE:
        value.integer = *(const uint32_t *)from;
        break;
    case TSPAN_FFI_I64:
    case TSPAN_FFI_U64:
    case TSPAN_FFI_STREAM:
        value.integer = *(const int64_t *)from;
        break;
    case TSPAN_FFI_F64:
        value.real = *(const double *)from;
        break;
    default:
        value.pointer = *(void *const *)from;
        if (!value.pointer) {
            value.type = TSPAN_FFI_NULL;
        } else if (type == TSPAN_FFI_STR) {
            value.integer = (int64_t)strlen(value.pointer);
        } else if (type == TSPAN_FFI_OBJECT) {
            value.bridge = bridge;
        }
    }
    return value;
}
