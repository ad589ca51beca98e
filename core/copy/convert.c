#include "copy/convert.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>

#include "copy/cpu/conversion.h"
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

int32_t tsi_convert_check_range(const tsi_plan *plan, tspan_error *error) {
    if (!tsi_convert_may_overflow(plan->source_dtype, plan->dtype)) {
        return TSPAN_OK;
    }
    const tsi_tuning tuning = tsi_tuning_choose(plan, 0);
    uint64_t bits;
    return tsi_conversion_find_overflow(plan, &tuning, &bits)
               ? tsi_convert_fail_range(bits, plan->source_dtype, plan->dtype, error)
               : TSPAN_OK;
}
