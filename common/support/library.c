#include "support/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/failure.h"
#include "support/signals.h"

/* Replaces `path` with that of the libstdc++ in the nearest folder above it that has one. */
static bool find_libstdcxx_above(char *path) {
    for (char *slash; (slash = strrchr(path, '/')) != NULL; *slash = '\0') {
        const size_t room = PATH_MAX - (size_t)(slash - path);
        if (snprintf(slash, room, "/libstdc++.so.6") < (int)room && access(path, R_OK) == 0) {
            return true;
        }
    }
    return false;
}

void support_library_explain(tspan_error *error) {
    const char *marker = "' not found (required by ";
    const char *version = error != NULL ? strstr(error->message, "libstdc++.so.6: version") : NULL;
    const char *needer = version != NULL ? strstr(version, marker) : NULL;
    if (needer == NULL) {
        return;
    }
    needer += strlen(marker);
    char given[PATH_MAX];
    char path[PATH_MAX];
    snprintf(given, sizeof given, "%.*s", (int)strcspn(needer, ")"), needer);
    const bool found = realpath(given, path) != NULL && find_libstdcxx_above(path);
    support_error_set(error, error->status, error->code,
                      "%.*s); the program has already loaded an older C++ library, so start it "
                      "with LD_PRELOAD=%s",
                      (int)((size_t)(needer - error->message) + strlen(given)), error->message,
                      found ? path : "<the path of a newer libstdc++.so.6>");
}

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
    *handle = support_signals_dlopen(named ? file : library->soname, RTLD_LAZY | RTLD_LOCAL);
    if (*handle == NULL) {
        support_error_set(error, TSPAN_FRAMEWORK, 0,
                          "cannot load %s%s%s: %s; set %s to the path of %s", library->title,
                          named ? " from " : "", named ? library->variable : "", dlerror(),
                          library->variable, library->soname);
        support_library_explain(error);
        return TSPAN_FRAMEWORK;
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
