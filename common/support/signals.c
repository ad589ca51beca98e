#include "signals.h"

#include <dlfcn.h>
#include <stddef.h>

void support_signals_save(support_signals *saved) {
    for (int number = 1; number < SUPPORT_SIGNAL_COUNT; number++) {
        sigaction(number, NULL, &saved->actions[number]);
    }
    sigaltstack(NULL, &saved->stack);
}

void support_signals_restore(const support_signals *saved) {
    support_signals now;
    support_signals_save(&now);
    for (int number = 1; number < SUPPORT_SIGNAL_COUNT; number++) {
        void (*const handler)(int) = saved->actions[number].sa_handler;
        /* Setting an unchanged action is not harmless: it can discard a pending signal. */
        if (handler != SIG_DFL && handler != now.actions[number].sa_handler) {
            sigaction(number, &saved->actions[number], NULL);
        }
    }
    if (!(saved->stack.ss_flags & SS_DISABLE) && now.stack.ss_sp != saved->stack.ss_sp) {
        sigaltstack(&saved->stack, NULL);
    }
}

void *support_signals_dlopen(const char *file, int mode) {
    support_signals signals;
    support_signals_save(&signals);
    void *handle = dlopen(file, mode);
    support_signals_restore(&signals);
    return handle;
}
