/* Which types a copy can convert, and the check that integers fit. The rules for the values are in
 * gpu/kernels/scalars.h. */
#ifndef TSI_COPY_CONVERT_H
#define TSI_COPY_CONVERT_H

#include "copy/gpu/kernels/scalars.h"
#include "copy/plan.h"

/* The type of an item or, if it is complex, of its two parts. TSI_SCALAR_TYPES if it has none. */
enum tsi_scalar tsi_scalar_of(tspan_dtype dtype);

/* TSPAN_REFUSED unless a copy can turn `from` into `to`. Equal types always pass. */
int32_t tsi_convert_check(tspan_dtype from, tspan_dtype to, tspan_error *error);

/* True if both are integer types, and `from` has values that `to` lacks. */
bool tsi_convert_may_overflow(tspan_dtype from, tspan_dtype to);

/* TSPAN_INVALID if the plan's source, which the CPU must be able to read, holds an integer that the
 * destination's type cannot. Writes nothing, and reads nothing unless the pair may overflow. */
int32_t tsi_convert_check_range(const tsi_plan *plan, tspan_error *error);

/* That failure, for an integer of type `from` with these bits, after its encoding was undone. */
__attribute__((cold)) int32_t tsi_convert_fail_range(uint64_t bits, tspan_dtype from,
                                                     tspan_dtype to, tspan_error *error);

#endif
