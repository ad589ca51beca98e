/* Finding the functions of the core and of bridges. Each is prepared on first use and then kept.
 * Nothing here takes a lock, so a fork at any moment leaves the child a usable library. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef struct catalogue {
    struct catalogue *next;
    const tspan_bridge *bridge;
    _Atomic(tspan_ffi_function *) prepared[];
} catalogue;

static _Atomic(catalogue *) catalogues;

static const tspan_function *published(const tspan_bridge *bridge, int32_t *count) {
    if (!bridge) {
        *count = tsf_core_function_count;
        return tsf_core_functions;
    }
    const tspan_bridge_table *table = tspan_bridge_describe(bridge);
    *count = table->functions && table->function_count > 0 ? table->function_count : 0;
    return table->functions;
}

/* NULL when out of memory. */
static catalogue *catalogue_of(const tspan_bridge *bridge, int32_t count) {
    catalogue *made = NULL;
    catalogue *first = atomic_load(&catalogues);
    do {
        for (catalogue *known = first; known; known = known->next) {
            if (known->bridge == bridge) {
                free(made);
                return known;
            }
        }
        made = made ? made : calloc(1, sizeof *made + (size_t)count * sizeof made->prepared[0]);
        if (!made) {
            return NULL;
        }
        made->bridge = bridge;
        made->next = first;
    } while (!atomic_compare_exchange_weak(&catalogues, &first, made));
    return made;
}

static int32_t fail_unknown(const tspan_bridge *bridge, const char *name, tspan_error *error) {
    if (!bridge) {
        return tsf_fail(error, TSPAN_NOT_FOUND,
                        "the core has no function \"%.200s\"; its functions have their C names, "
                        "such as tspan_stream_query",
                        name);
    }
    int32_t count;
    const tspan_function *functions = published(bridge, &count);
    char names[600] = " none";
    char *end = names;
    for (int32_t i = 0; i < count; i++) {
        const char *known = functions[i].name ? functions[i].name : "";
        if (strlen(known) + sizeof "  ..." > (size_t)(names + sizeof names - end)) {
            stpcpy(end, " ...");
            break;
        }
        end = stpcpy(stpcpy(end, " "), known);
    }
    return tsf_fail(error, TSPAN_NOT_FOUND,
                    "the bridge %s has no function \"%.200s\"; it publishes:%s",
                    tspan_bridge_name(bridge), name, names);
}

int32_t tspan_ffi_count(tspan_bridge *bridge) {
    int32_t count;
    published(bridge, &count);
    return count;
}

int32_t tspan_ffi_at(tspan_bridge *bridge, int32_t index, const tspan_ffi_function **function,
                     tspan_error *error) {
    if (!function) {
        return tsf_fail_null(error, "function");
    }
    int32_t count;
    const tspan_function *functions = published(bridge, &count);
    if (index < 0 || index >= count) {
        return tsf_fail(error, TSPAN_NOT_FOUND,
                        "no function has the index %" PRId32 "; there are %" PRId32, index, count);
    }
    catalogue *known = catalogue_of(bridge, count);
    if (!known) {
        return tsf_fail_memory(error, "a list of functions");
    }
    tspan_ffi_function *found = atomic_load(&known->prepared[index]);
    if (!found) {
        tspan_ffi_function *made;
        TSF_TRY(tspan_ffi_prepare(&functions[index], bridge, &made, error));
        if (atomic_compare_exchange_strong(&known->prepared[index], &found, made)) {
            found = made;
        } else {
            tspan_ffi_free(made);
        }
    }
    *function = found;
    return TSPAN_OK;
}

int32_t tspan_ffi_find(tspan_bridge *bridge, const char *name, const tspan_ffi_function **function,
                       tspan_error *error) {
    if (!name) {
        return tsf_fail_null(error, "name");
    }
    int32_t count;
    const tspan_function *functions = published(bridge, &count);
    for (int32_t i = 0; i < count; i++) {
        if (functions[i].name && strcmp(functions[i].name, name) == 0) {
            return tspan_ffi_at(bridge, i, function, error);
        }
    }
    return fail_unknown(bridge, name, error);
}
