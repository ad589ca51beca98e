#include "copy/convert.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>

#include "copy/decode.h"
#include "tensor/dtype.h"

enum tsi_scalar tsi_scalar_of(tspan_dtype dtype) {
    switch (dtype) {
    case TSPAN_BOOL:
        return TSI_BOOL;
    case TSPAN_INT8:
        return TSI_INT8;
    case TSPAN_INT16:
        return TSI_INT16;
    case TSPAN_INT32:
        return TSI_INT32;
    case TSPAN_INT64:
        return TSI_INT64;
    case TSPAN_UINT8:
        return TSI_UINT8;
    case TSPAN_UINT16:
        return TSI_UINT16;
    case TSPAN_UINT32:
        return TSI_UINT32;
    case TSPAN_UINT64:
        return TSI_UINT64;
    case TSPAN_BFLOAT16:
        return TSI_BFLOAT16;
    case TSPAN_FLOAT16:
    case TSPAN_COMPLEX32:
        return TSI_FLOAT16;
    case TSPAN_FLOAT32:
    case TSPAN_COMPLEX64:
        return TSI_FLOAT32;
    case TSPAN_FLOAT64:
    case TSPAN_COMPLEX128:
        return TSI_FLOAT64;
    default:
        return TSI_SCALAR_TYPES;
    }
}

int32_t tsi_convert_check(tspan_dtype from, tspan_dtype to, tspan_error *error) {
    if (from == to) {
        return TSPAN_OK;
    }
    if (tsi_scalar_of(from) == TSI_SCALAR_TYPES || tsi_scalar_of(to) == TSI_SCALAR_TYPES) {
        return tsi_fail(error, TSPAN_REFUSED,
                        "a copy cannot convert %s to %s: it converts among bool, the integers, "
                        "float16, bfloat16, float32 and float64, and among the complex types; "
                        "convert the tensor in its own framework first",
                        TSI_DTYPE(from), TSI_DTYPE(to));
    }
    const bool is_complex = tsi_dtype_code(from) == kDLComplex;
    if (is_complex != (tsi_dtype_code(to) == kDLComplex)) {
        return tsi_fail(error, TSPAN_REFUSED, "a copy cannot convert %s to %s, %s", TSI_DTYPE(from),
                        TSI_DTYPE(to),
                        is_complex ? "which would drop the imaginary parts; take the real parts "
                                     "first, or ask for a complex type"
                                   : "as only one of them is complex; make the tensor complex in "
                                     "its own framework first, or ask for a real type");
    }
    return TSPAN_OK;
}

bool tsi_convert_may_overflow(tspan_dtype from, tspan_dtype to) {
    return tsi_range_of(tsi_scalar_of(from), tsi_scalar_of(to)).excess != 0;
}

int32_t tsi_convert_fail_range(uint64_t bits, tspan_dtype from, tspan_dtype to,
                               tspan_error *error) {
    const enum tsi_scalar source = tsi_scalar_of(from);
    const enum tsi_scalar destination = tsi_scalar_of(to);
    const uint64_t value = tsi_integer_value(bits, source);
    const bool is_negative = tsi_scalar_is_signed(source) && (int64_t)value < 0;
    const uint64_t most = tsi_integer_most(destination);
    const int64_t least = tsi_scalar_is_signed(destination) ? -(int64_t)most - 1 : 0;
    return tsi_fail(error, TSPAN_INVALID,
                    "the %s value %s%" PRIu64 " does not fit in %s, which holds %" PRId64
                    " to %" PRIu64 "; ask for a type that holds it, or clip the values first",
                    TSI_DTYPE(from), is_negative ? "-" : "", is_negative ? -value : value,
                    TSI_DTYPE(to), least, most);
}

static char *read_item(const tsi_plan *plan, int64_t index, char item[16]) {
    const char *from = plan->source;
    char *to = plan->destination;
    for (int32_t i = plan->ndim - 1; i >= 0; index /= plan->axes[i--].extent) {
        from += index % plan->axes[i].extent * plan->axes[i].source;
        to += index % plan->axes[i].extent * plan->axes[i].destination;
    }
    tsi_decode(item, from, plan->source_item_size, plan->source_dtype, plan->encoding);
    return to;
}

int32_t tsi_convert_check_range(const tsi_plan *plan, tspan_error *error) {
    const tsi_range range =
        tsi_range_of(tsi_scalar_of(plan->source_dtype), tsi_scalar_of(plan->dtype));
    for (int64_t i = 0; range.excess && i < plan->count; i++) {
        uint64_t item[2] = {0, 0};
        read_item(plan, i, (char *)item);
        if (!tsi_range_holds(range, item[0])) {
            return tsi_convert_fail_range(item[0], plan->source_dtype, plan->dtype, error);
        }
    }
    return TSPAN_OK;
}

void tsi_convert_plainly(const tsi_plan *plan) {
    const enum tsi_scalar from = tsi_scalar_of(plan->source_dtype);
    const enum tsi_scalar to = tsi_scalar_of(plan->dtype);
    for (int64_t i = 0; i < plan->count; i++) {
        char item[16];
        char *place = read_item(plan, i, item);
        for (int64_t part = 0; part < plan->item_size / tsi_scalar_size(to); part++) {
            uint64_t bits = 0;
            memcpy(&bits, item + part * tsi_scalar_size(from), (size_t)tsi_scalar_size(from));
            bits = tsi_scalar_convert(bits, from, to);
            memcpy(place + part * tsi_scalar_size(to), &bits, (size_t)tsi_scalar_size(to));
        }
    }
}
