/* The search path: TENSORSPAN_BRIDGE_PATH, then the folder beside the core. Never the working
 * folder, which may belong to someone else. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/module.h"
#include "bridge/bridge.h"

#define PREFIX "tspan_bridge_"
#define SUFFIX ".so"

static char home[PATH_MAX];

/* At load time, because the core's own path may be relative to a working folder that will change.
 */
__attribute__((constructor)) static void find_home(void) {
    const char *module = tsi_module_path();
    char file[PATH_MAX];
    if (realpath(module ? module : "/proc/self/exe", file)) {
        const int length = (int)(strrchr(file, '/') - file);
        if (snprintf(home, sizeof home, "%.*s/tensorspan", length, file) >= (int)sizeof home) {
            home[0] = '\0';
        }
    }
}

typedef struct walk {
    const char *rest;
    bool is_done;
    char folder[PATH_MAX];
} walk;

static void start_walk(walk *folders) {
    const char *variable = secure_getenv("TENSORSPAN_BRIDGE_PATH");
    folders->rest = variable ? variable : "";
    folders->is_done = false;
}

static bool next_folder(walk *folders) {
    while (*folders->rest) {
        const char *entry = folders->rest;
        const size_t length = strcspn(entry, ":");
        folders->rest += length + (entry[length] == ':');
        if (entry[0] == '/' && length < sizeof folders->folder) {
            snprintf(folders->folder, sizeof folders->folder, "%.*s", (int)length, entry);
            return true;
        }
        TSI_LOG(TSI_LOG_BRIDGE, "skipping \"%.*s\": not an absolute path", (int)length, entry);
    }
    const bool has_home = !folders->is_done && home[0];
    folders->is_done = true;
    memcpy(folders->folder, home, sizeof home);
    return has_home;
}

bool tsi_bridge_name_is_valid(const char *name) {
    const size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return length > 0 && length < TSI_BRIDGE_NAME_SIZE && name[length] == '\0';
}

int32_t tsi_bridge_search(const char *name, char *path, size_t size, tspan_error *error) {
    char tried[640] = "";
    walk folders;
    for (start_walk(&folders); next_folder(&folders);) {
        const bool exists =
            snprintf(path, size, "%s/" PREFIX "%s" SUFFIX, folders.folder, name) < (int)size &&
            access(path, F_OK) == 0;
        TSI_LOG(TSI_LOG_BRIDGE, "%s: %s", path, exists ? "found" : "not there");
        if (exists) {
            return TSPAN_OK;
        }
        const size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s%.600s", used ? ", " : "", folders.folder);
    }
    return tsi_fail(error, TSPAN_NOT_FOUND,
                    "no bridge named \"%s\": " PREFIX "%s" SUFFIX
                    " is not in %s; check the name, or "
                    "add its folder, as an absolute path, to TENSORSPAN_BRIDGE_PATH",
                    name, name, tried[0] ? tried : "any known folder");
}

static bool report_if_plugin(const char *file, bool (*found)(const char *name)) {
    const int length = (int)strlen(file) - (int)strlen(PREFIX SUFFIX);
    if (length <= 0 || length >= TSI_BRIDGE_NAME_SIZE ||
        strncmp(file, PREFIX, strlen(PREFIX)) != 0 ||
        strcmp(file + strlen(PREFIX) + length, SUFFIX) != 0) {
        return true;
    }
    char name[TSI_BRIDGE_NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", length, file + strlen(PREFIX));
    return !tsi_bridge_name_is_valid(name) || found(name);
}

static int32_t scan_folder(const char *folder, bool (*found)(const char *name),
                           tspan_error *error) {
    struct dirent **files;
    const int count = scandir(folder, &files, NULL, alphasort);
    if (count < 0) {
        const bool is_lasting = errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
                                errno == ELOOP || errno == ENAMETOOLONG;
        return is_lasting ? TSPAN_OK
                          : tsi_fail_errno(error, errno, "cannot look for bridges in %s", folder);
    }
    bool is_whole = true;
    for (int i = 0; i < count; i++) {
        is_whole &= report_if_plugin(files[i]->d_name, found);
        free(files[i]);
    }
    free(files);
    return is_whole ? TSPAN_OK : tsi_fail_memory(error, "a bridge's name");
}

int32_t tsi_bridge_scan(bool (*found)(const char *name), tspan_error *error) {
    walk folders;
    for (start_walk(&folders); next_folder(&folders);) {
        TSI_TRY(scan_folder(folders.folder, found, error));
    }
    return TSPAN_OK;
}
