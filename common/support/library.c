#include "support/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/failure.h"

void *support_library_resident(const char *soname, const char *symbol) {
    void *address = dlsym(RTLD_DEFAULT, symbol);
    if (address == NULL) {
        return dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    }
    /* A handle of its own keeps the library loaded. One linked into the program has none. */
    Dl_info place;
    void *handle =
        dladdr(address, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return handle != NULL ? handle : dlopen(NULL, RTLD_LAZY);
}

static int32_t library_open(const support_library *library, void **handle, tspan_error *error) {
    *handle = support_library_resident(library->soname, library->symbol);
    if (*handle != NULL) {
        return TSPAN_OK;
    }
    const char *file = secure_getenv(library->variable);
    const bool named = file != NULL && file[0] != '\0';
    *handle = dlopen(named ? file : library->soname, RTLD_LAZY | RTLD_LOCAL);
    if (*handle == NULL) {
        return support_fail(error, TSPAN_FRAMEWORK,
                            "cannot load %s%s%s: %s; set %s to the path of %s", library->title,
                            named ? " from " : "", named ? library->variable : "", dlerror(),
                            library->variable, library->soname);
    }
    if (dlsym(*handle, library->symbol) == NULL) {
        dlclose(*handle);
        return support_fail(error, TSPAN_FRAMEWORK,
                            "%s is not %s, since it lacks %s; set %s to the path of %s",
                            named ? file : library->soname, library->title, library->symbol,
                            library->variable, library->soname);
    }
    return TSPAN_OK;
}

int32_t support_library_load(support_library *library, tspan_error *error) {
    /* Threads that race here get the same handle, and the library is never closed. */
    void *handle = NULL;
    SUPPORT_TRY(library_open(library, &handle, error));

    int32_t status = TSPAN_OK;
    pthread_mutex_lock(&library->lock);
    if (!atomic_load(&library->bound)) {
        status = library->bind(handle, error);
        atomic_store(&library->bound, status == TSPAN_OK);
    }
    pthread_mutex_unlock(&library->lock);
    return status;
}

bool support_symbol_find(void *handle, const char *name, void *slot) {
    void *address = dlsym(handle, name);
    memcpy(slot, &address, sizeof address);
    return address != NULL;
}
