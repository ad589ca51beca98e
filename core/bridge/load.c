/* Loading a plugin, agreeing on a version, and checking its table. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/module.h"
#include "base/sized.h"
#include "bridge/bridge.h"

#define ALL_DEVICES (TSPAN_ON_CPU | TSPAN_ON_CUDA | TSPAN_ON_PINNED | TSPAN_ON_MANAGED)

static bool has_whole_functions(const tspan_bridge_table *table) {
    if (table->function_count < 0 || (table->function_count > 0 && !table->functions)) {
        return false;
    }
    for (int32_t i = 0; i < table->function_count; i++) {
        const tspan_function *function = &table->functions[i];
        if (!function->name || !function->signature || !function->address) {
            return false;
        }
    }
    return true;
}

/* The first field that is wrong, or NULL. */
static const char *find_bad_field(const tspan_bridge_table *table) {
    const struct {
        const char *name;
        bool is_valid;
    } fields[] = {
        {"name", table->name && tsi_bridge_name_is_valid(table->name)},
        {"kind", table->kind && table->kind[0]},
        {"flags", !(table->flags & ~TSPAN_BRIDGE_FALLBACK)},
        {"streams", (uint32_t)table->streams <= TSPAN_STREAMS_DLPACK},
        {"devices", !(table->devices & ~ALL_DEVICES) && (table->devices || !table->export_tensor)},
        {"needs", !(table->needs & ~TSI_NEEDS)},
        {"host_alignment", tsi_alignment_is_valid(table->host_alignment)},
        {"gpu_alignment", tsi_alignment_is_valid(table->gpu_alignment)},
        {"max_ndim", table->max_ndim >= 0},
        {"functions", has_whole_functions(table)},
        {"current_stream", table->current_stream || table->streams != TSPAN_STREAMS_CURRENT},
        {"allocate", !table->allocate || (table->import_object && table->release_object)},
        {"allocate_devices", !(table->allocate_devices & ~ALL_DEVICES)},
        {"reserved", table->reserved == 0},
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (!fields[i].is_valid) {
            return fields[i].name;
        }
    }
    return NULL;
}

static int32_t fetch_table(tspan_bridge_entry_fn entry, tspan_bridge *bridge, tspan_error *cause) {
    cause->message[0] = '\0';
    TSI_TRY(entry(&tsi_core_table, &bridge->original, cause));
    const tspan_bridge_table *given = bridge->original;
    if (!given) {
        return tsi_fail(cause, TSPAN_INVALID, "tspan_bridge_entry gave no table");
    }
    if (given->size >= TSI_SIZE_THROUGH(tspan_bridge_table, version_major) &&
        given->version_major != TSPAN_VERSION_MAJOR) {
        return tsi_fail(cause, TSPAN_INVALID,
                        "it is for major version %u of tensorspan, and this is %s",
                        given->version_major, tspan_version());
    }
    TSI_TRY(tsi_sized_read(given, &bridge->table, sizeof bridge->table,
                           TSI_SIZE_THROUGH(tspan_bridge_table, current_stream), "table", cause));
    const char *field = find_bad_field(&bridge->table);
    return field ? tsi_fail(cause, TSPAN_INVALID, "`table.%s` is not valid", field) : TSPAN_OK;
}

int32_t tsi_bridge_start(tspan_bridge_entry_fn entry, const char *path, tspan_bridge **bridge,
                         tspan_error *error) {
    const size_t path_size = strlen(path) + 1;
    tspan_bridge *fresh = calloc(1, sizeof *fresh + path_size);
    if (!fresh) {
        return tsi_fail_memory(error, "a bridge");
    }
    memcpy(fresh->path, path, path_size);
    tspan_error cause;
    if (fetch_table(entry, fresh, &cause) != TSPAN_OK) {
        free(fresh);
        return tsi_fail(error, TSPAN_NOT_FOUND,
                        "the bridge %.400s cannot be used: %.400s; rebuild it against this "
                        "tensorspan, or remove it",
                        path[0] ? path : "in this program",
                        cause.message[0] ? cause.message : "tspan_bridge_entry failed");
    }
    *bridge = fresh;
    return TSPAN_OK;
}

int32_t tsi_bridge_load(const char *path, tspan_bridge **bridge, tspan_error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *cause = dlerror();
        const bool needs_python = cause && (strstr(cause, ": Py") || strstr(cause, ": _Py"));
        return tsi_fail(error, TSPAN_NOT_FOUND, "the bridge does not load: %s%s",
                        cause ? cause : path,
                        needs_python ? "; it needs Python 3.11 or later in the process" : "");
    }
    tspan_bridge_entry_fn entry = (tspan_bridge_entry_fn)dlsym(library, "tspan_bridge_entry");
    if (!entry) {
        dlclose(library);
        return tsi_fail(error, TSPAN_NOT_FOUND,
                        "%s is no bridge: it does not export tspan_bridge_entry", path);
    }
    tsi_module_pin(); /* the plugin stays loaded, and keeps the core's table */
    return tsi_bridge_start(entry, path, bridge, error);
}
