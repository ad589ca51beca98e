/* Calling without libffi, which classifies every argument again on each call.
 *
 * The x86-64 and AArch64 conventions fill the integer and the floating registers independently,
 * each in the order of its own arguments. So every function whose arguments all fit in registers
 * can be called through one prototype. A float is the low half of its register.
 */
#include <string.h>

#include "internal.h"

#if (defined(__x86_64__) || (defined(__aarch64__) && defined(__AARCH64EL__))) && defined(__LP64__)
#define CAN_USE_REGISTERS true
#else
#define CAN_USE_REGISTERS false
#endif

enum { INTEGERS = 6, REALS = 8 };

#define PROTOTYPE(result)                                                                          \
    result (*)(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, double, double, double,       \
               double, double, double, double, double)
#define ARGUMENTS(i, r)                                                                            \
    (i)[0], (i)[1], (i)[2], (i)[3], (i)[4], (i)[5], (r)[0], (r)[1], (r)[2], (r)[3], (r)[4],        \
        (r)[5], (r)[6], (r)[7]

static bool is_real(const ffi_type *type) {
    return type == &ffi_type_float || type == &ffi_type_double;
}

bool tsf_fits_in_registers(const tspan_ffi_function *function) {
    int32_t reals = 0;
    for (int32_t i = 0; i < function->c_count; i++) {
        reals += is_real(function->c_types[i]);
    }
    return CAN_USE_REGISTERS && reals <= REALS && function->c_count - reals <= INTEGERS;
}

tsf_cell tsf_call_in_registers(const tspan_ffi_function *function, const tsf_cell *cells) {
    int64_t integers[INTEGERS] = {0};
    double reals[REALS] = {0};
    int64_t *integer = integers;
    double *real = reals;
    for (int32_t i = 0; i < function->c_count; i++) {
        if (is_real(function->c_types[i])) {
            memcpy(real++, &cells[i], sizeof *real);
        } else {
            *integer++ = cells[i].i64;
        }
    }
    tsf_cell returned;
    if (is_real(function->c_result)) {
        returned.f64 = ((PROTOTYPE(double))function->address)(ARGUMENTS(integers, reals));
    } else {
        returned.i64 = ((PROTOTYPE(int64_t))function->address)(ARGUMENTS(integers, reals));
    }
    return returned;
}
