/* Waiting for a word to change. Unlike a condition variable it works between processes, lets a
 * signal end the wait, and needs no repair after a fork. */
#ifndef TSI_SHARE_FUTEX_H
#define TSI_SHARE_FUTEX_H

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

/* Sleeps while the word holds `value`, for at most `span`. It may end early. TSPAN_INTERRUPTED. */
static inline int32_t tsi_futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t span,
                                     tspan_error *error) {
    const struct timespec time = {span / TSI_SECOND, span % TSI_SECOND};
    if (syscall(SYS_futex, word, FUTEX_WAIT, value, &time, NULL, 0) != 0 && errno == EINTR) {
        return tsi_fail(error, TSPAN_INTERRUPTED, "interrupted by a signal");
    }
    return TSPAN_OK;
}

static inline void tsi_futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

#endif
