/* Opening shared libraries and modules of GPU code, and finding their functions.
 *
 * Nothing is ever unloaded. Both lists only grow, so they are read without a lock. Two threads may
 * both add an entry, which costs only its memory.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../common/support/signals.h"
#include "frame.h"

#define TVM_PREFIX "__tvm_ffi_"

struct tspan_ffi_library {
    struct tspan_ffi_library *next;
    void *handle; /* dlopen's, or else */
    tspan_module *module;
    _Atomic(tspan_ffi_function *) functions;
    char path[];
};

static _Atomic(tspan_ffi_library *) libraries;

/* ---- Opening ------------------------------------------------------------------------------- */

static int32_t remember(void *handle, tspan_module *module, const char *path,
                        tspan_ffi_library **library, tspan_error *error) {
    tspan_ffi_library *found = atomic_load(&libraries);
    while (found && (found->handle != handle || found->module != module)) {
        found = found->next;
    }
    if (!found) {
        const size_t path_size = strlen(path) + 1;
        if (!(found = calloc(1, sizeof *found + path_size))) {
            return tsf_fail_memory(error, "a library");
        }
        found->handle = handle;
        found->module = module;
        memcpy(found->path, path, path_size);
        found->next = atomic_load(&libraries);
        while (!atomic_compare_exchange_weak(&libraries, &found->next, found)) {
        }
    }
    *library = found;
    return TSPAN_OK;
}

static int32_t fail_file(const char *path, int code, const char *more, tspan_error *error) {
    tsf_error_set(error, TSPAN_SYSTEM, "cannot load %.400s: %s%s%s", path, strerror(code),
                  *more ? "; the loader says: " : "", more);
    error->code = code;
    return TSPAN_SYSTEM;
}

/* A tvm-ffi module counts on its host to have loaded tvm-ffi's library. */
static int32_t open_shared(const char *path, tspan_ffi_library **library, tspan_error *error) {
    void *handle = support_signals_dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const char *cause = handle ? "" : dlerror();
    if (strstr(cause, "libtvm_ffi.so") || strstr(cause, "TVMFFI")) {
        const int32_t status = tsf_tvm_load(error);
        if (status != TSPAN_OK) {
            return tsf_error_prefix(error, status, path, "it is built for tvm-ffi");
        }
        handle = support_signals_dlopen(path, RTLD_NOW | RTLD_LOCAL);
        cause = handle ? "" : dlerror();
    }
    if (!handle) {
        return tsf_fail(error, TSPAN_INVALID,
                        "cannot load %.400s as a shared library, PTX, cubin or fatbin: %s", path,
                        cause);
    }
    return remember(handle, NULL, path, library, error);
}

/* TSPAN_REFUSED: the file is something else. */
static int32_t open_module(const char *path, int fd, tspan_ffi_library **library,
                           tspan_error *error) {
    struct stat file;
    if (fstat(fd, &file) != 0) {
        return fail_file(path, errno, "", error);
    }
    if (!S_ISREG(file.st_mode) || file.st_size == 0) {
        return tsf_fail(error, TSPAN_INVALID, "cannot load %.400s: it is %s", path,
                        S_ISREG(file.st_mode) ? "empty" : "not a regular file");
    }
    void *image = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED) {
        return fail_file(path, errno, "", error);
    }
    tspan_module *module;
    const int32_t status = tspan_module_load(image, file.st_size, &module, error);
    munmap(image, (size_t)file.st_size);
    return status == TSPAN_OK ? remember(NULL, module, path, library, error)
                              : tsf_error_prefix(error, status, path, "cannot load it");
}

/* The path is made absolute, so that it means the same after a chdir. `more` is for the message if
 * there is no such file. */
static int32_t open_file(const char *given, const char *more, tspan_ffi_library **library,
                         tspan_error *error) {
    char path[PATH_MAX];
    const int fd = realpath(given, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0) {
        return fail_file(given, errno, more, error);
    }
    const int32_t status = open_module(path, fd, library, error);
    close(fd);
    return status == TSPAN_REFUSED ? open_shared(path, library, error) : status;
}

int32_t tspan_ffi_library_open(const char *path, tspan_ffi_library **library, tspan_error *error) {
    if (!path || !library) {
        return tsf_fail_null(error, path ? "library" : "path");
    }
    tspan_error unwanted;
    error = error ? error : &unwanted;
    if (!*path || strchr(path, '/')) {
        return open_file(path, "", library, error);
    }
    /* The loader comes first, so that a file in the current folder cannot pose as a system one. */
    void *handle = support_signals_dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (handle) {
        return remember(handle, NULL, path, library, error);
    }
    char cause[400];
    snprintf(cause, sizeof cause, "%s", dlerror());
    return open_file(path, cause, library, error);
}

/* ---- Functions ----------------------------------------------------------------------------- */

/* A module may also hold its functions in a serialised part, which has no symbol for each. */
static bool is_for_tvm(const tspan_ffi_library *library, const char *name) {
    char symbol[1024];
    snprintf(symbol, sizeof symbol, TVM_PREFIX "%s", name);
    return dlsym(library->handle, symbol) || dlsym(library->handle, TVM_PREFIX "_library_bin");
}

static int32_t bind_function(const tspan_ffi_library *library, tspan_ffi_function *function,
                             bool has_signature, tspan_error *error) {
    const char *name = function->info.name;
    if (library->module) {
        return tsf_kernel_bind(function, library->module, error);
    }
    void *address = dlsym(library->handle, name);
    if (address && has_signature) {
        function->address = (void (*)(void))address;
        return tsf_function_check_bridge(function, error);
    }
    if (is_for_tvm(library, name)) {
        return tsf_tvm_bind(function, library->path, !has_signature, error);
    }
    if (address) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%.200s in %.400s is not built for tvm-ffi, so give its signature", name,
                        library->path);
    }
    return tsf_fail(error, TSPAN_NOT_FOUND,
                    "%.400s has no function \"%.200s\"; `nm -D` lists what it exports, and C++ "
                    "needs extern \"C\"",
                    library->path, name);
}

static int32_t find(tspan_ffi_library *library, const char *name, const char *signature,
                    const tspan_ffi_function **function, tspan_error *error) {
    for (tspan_ffi_function *known = atomic_load(&library->functions); known; known = known->next) {
        const bool is_variadic = known->info.flags & TSPAN_FFI_VARIADIC;
        if (strcmp(known->info.name, name) == 0 && is_variadic == !signature &&
            (is_variadic || strcmp(known->info.signature, signature) == 0)) {
            *function = known;
            return TSPAN_OK;
        }
    }
    tspan_error unwanted;
    error = error ? error : &unwanted;
    tspan_ffi_function *made;
    TSF_TRY(tsf_function_new(name, signature ? signature : "void()", "", &made, error));
    const int32_t status = bind_function(library, made, signature != NULL, error);
    if (status != TSPAN_OK) {
        tspan_ffi_free(made);
        return status;
    }
    made->next = atomic_load(&library->functions);
    while (!atomic_compare_exchange_weak(&library->functions, &made->next, made)) {
    }
    *function = made;
    return TSPAN_OK;
}

int32_t tspan_ffi_library_function(tspan_ffi_library *library, const char *name,
                                   const char *signature, const tspan_ffi_function **function,
                                   tspan_error *error) {
    if (!library || !name || !function) {
        return tsf_fail_null(error, !library ? "library" : !name ? "name" : "function");
    }
    if (library->module) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%.400s holds GPU code, so ask for %.200s as a kernel", library->path,
                        name);
    }
    return find(library, name, signature, function, error);
}

int32_t tspan_ffi_library_kernel(tspan_ffi_library *library, const char *name,
                                 const char *signature, const tspan_ffi_function **function,
                                 tspan_error *error) {
    if (!library || !name || !function) {
        return tsf_fail_null(error, !library ? "library" : !name ? "name" : "function");
    }
    if (!signature) {
        return tsf_fail(error, TSPAN_INVALID, "the kernel %.200s needs a signature", name);
    }
    if (!library->module) {
        return tsf_fail(error, TSPAN_INVALID,
                        "%.400s is a shared library, so ask for %.200s as a function; a kernel "
                        "comes from PTX, a cubin or a fatbin",
                        library->path, name);
    }
    return find(library, name, signature, function, error);
}
