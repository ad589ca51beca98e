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
#define ARGUMENTS(r)                                                                               \
    (r)[0].i64, (r)[1].i64, (r)[2].i64, (r)[3].i64, (r)[4].i64, (r)[5].i64, (r)[6].f64,            \
        (r)[7].f64, (r)[8].f64, (r)[9].f64, (r)[10].f64, (r)[11].f64, (r)[12].f64, (r)[13].f64

static bool is_real(const ffi_type *type) {
    return type == &ffi_type_float || type == &ffi_type_double;
}

bool tsf_assign_registers(tspan_ffi_function *function) {
    uint8_t integers = 0;
    uint8_t reals = 0;
    for (int32_t i = 0; i < function->c_count; i++) {
        function->registers[i] = is_real(function->c_types[i]) ? INTEGERS + reals++ : integers++;
    }
    return CAN_USE_REGISTERS && integers <= INTEGERS && reals <= REALS;
}

tsf_cell tsf_call_in_registers(const tspan_ffi_function *function, const tsf_cell *cells) {
    static const tsf_cell zeros[INTEGERS + REALS];
    tsf_cell registers[INTEGERS + REALS];
    memcpy(registers, zeros, sizeof registers);
    for (int32_t i = 0; i < function->c_count; i++) {
        registers[function->registers[i]] = cells[i];
    }
    tsf_cell returned;
    if (is_real(function->c_result)) {
        returned.f64 = ((PROTOTYPE(double))function->address)(ARGUMENTS(registers));
    } else {
        returned.i64 = ((PROTOTYPE(int64_t))function->address)(ARGUMENTS(registers));
    }
    return returned;
}
