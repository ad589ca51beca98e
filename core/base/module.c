#include "base/module.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

static atomic_bool is_pinned;

const char *tsi_module_path(void) {
    Dl_info core;
    Dl_info program;
    if (!dladdr(&is_pinned, &core)) {
        return NULL;
    }
    const bool is_program =
        dladdr((void *)getauxval(AT_PHDR), &program) && program.dli_fbase == core.dli_fbase;
    return is_program ? NULL : core.dli_fname;
}

void tsi_module_pin(void) {
    if (!atomic_load(&is_pinned)) {
        const char *path = tsi_module_path();
        atomic_store(&is_pinned, !path || dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
    }
}

static bool file_starts_with(const char *path, const char *start) {
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, start, strlen(start)) == 0;
}

bool tsi_module_is_bundled(void) {
    const char *path = tsi_module_path();
    return path && file_starts_with(path, "libtensorspan-");
}

/* A core is never unloaded, so its name stays valid. */
static int note_other_core(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    const char **paths = context;
    const char *path = object->dlpi_name;
    if (file_starts_with(path, "libtensorspan.so") && (!paths[0] || strcmp(path, paths[0]) != 0)) {
        paths[1] = path;
    }
    return paths[1] != NULL;
}

const char *tsi_module_other_core(void) {
    const char *paths[] = {tsi_module_path(), NULL}; /* this one, and the other */
    dl_iterate_phdr(note_other_core, paths);
    return paths[1];
}
