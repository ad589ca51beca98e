/* Finding a framework's shared library at run time. */
#ifndef SUPPORT_LIBRARY_H
#define SUPPORT_LIBRARY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "tensorspan.h"

typedef struct support_library {
    const char *title;    /* for messages */
    const char *soname;   /* as the loader knows it */
    const char *symbol;   /* one that only this library defines */
    const char *variable; /* the environment variable that may name its file */
    /* Fills the bridge's table of functions. Runs under `lock`, until it has succeeded once. */
    int32_t (*bind)(void *handle, tspan_error *error);

    pthread_mutex_t lock;
    atomic_bool bound;
} support_library;

/* A dlopen handle of a library that is already in the process, under any file name, or NULL. */
void *support_library_resident(const char *soname, const char *symbol);

/* Binds the copy that is in the process, since objects belong to that one; else the variable's
 * file; else the soname on the loader's path. A failure is TSPAN_FRAMEWORK, and is not kept. */
int32_t support_library_load(support_library *library, tspan_error *error);

static inline int32_t support_library_require(support_library *library, tspan_error *error) {
    if (atomic_load_explicit(&library->bound, memory_order_acquire)) {
        return TSPAN_OK;
    }
    return support_library_load(library, error);
}

/* Stores a symbol's address, or NULL, in the function pointer at `slot`. True if it was found. */
bool support_symbol_find(void *handle, const char *name, void *slot);

/* If the error quotes the loader on a libstdc++ that is too old, ends it with the way out. A C++ or
 * Java host has loaded the system's, and a conda environment's frameworks need their own. */
void support_library_explain(tspan_error *error);

#endif
