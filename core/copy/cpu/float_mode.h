/* A thread's floating-point controls. A program may flush subnormals to zero, as torch can be asked
 * to, or round another way, or trap; a conversion must not depend on that. */
#ifndef TSI_COPY_CPU_FLOAT_MODE_H
#define TSI_COPY_CPU_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { TSI_DEFAULT_FLOAT_MODE = 0x1F80, TSI_FLOAT_STATUS = 0x3F };
#else
enum { TSI_DEFAULT_FLOAT_MODE = 0, TSI_FLOAT_STATUS = 0 };
#endif

static inline uint64_t tsi_float_mode_get(void) {
    uint64_t mode = TSI_DEFAULT_FLOAT_MODE;
#if defined(__x86_64__)
    mode = __builtin_ia32_stmxcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static inline void tsi_float_mode_set(uint64_t mode) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    (void)mode;
#endif
}

/* Makes the controls the default ones. Returns what to give to tsi_float_mode_leave. */
static inline uint64_t tsi_float_mode_enter(void) {
    const uint64_t mode = tsi_float_mode_get();
    if ((mode & ~(uint64_t)TSI_FLOAT_STATUS) == TSI_DEFAULT_FLOAT_MODE) {
        return TSI_DEFAULT_FLOAT_MODE;
    }
    tsi_float_mode_set(TSI_DEFAULT_FLOAT_MODE);
    return mode;
}

static inline void tsi_float_mode_leave(uint64_t mode) {
    if (mode != TSI_DEFAULT_FLOAT_MODE) {
        tsi_float_mode_set(mode);
    }
}

#endif
