/* Keeping the host's signal handlers across foreign start-up code that installs its own.
 * Importing Paddle takes SIGSEGV, for one, on which Julia's collector depends. */
#ifndef SUPPORT_SIGNALS_H
#define SUPPORT_SIGNALS_H

#include <signal.h>

#define SUPPORT_SIGNAL_COUNT 32 /* the standard signals */

typedef struct support_signals {
    struct sigaction actions[SUPPORT_SIGNAL_COUNT];
    stack_t stack;
} support_signals;

void support_signals_save(support_signals *saved);

/* Puts back the handlers that were set, and lets the other code keep a signal that had none. Call
 * it on the thread that saved. */
void support_signals_restore(const support_signals *saved);

/* dlopen, between the two. tvm-ffi's library takes SIGSEGV as it loads. */
void *support_signals_dlopen(const char *file, int mode);

#endif
