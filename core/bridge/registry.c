/* The bridges that are loaded, and the names that are known. The lists only grow, so readers take
 * no lock, and no lock is held while a plugin's code runs. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "bridge/bridge.h"

typedef struct name_node {
    _Atomic(struct name_node *) next;
    char text[];
} name_node;

static _Atomic(tspan_bridge *) loaded;
static _Atomic(name_node *) known_names;
static _Atomic(name_node *) searched_kinds;
static atomic_bool some_did_not_load;

static bool has_name(_Atomic(name_node *) *list, const char *text) {
    name_node *node = atomic_load(list);
    while (node && strcmp(node->text, text) != 0) {
        node = atomic_load(&node->next);
    }
    return node != NULL;
}

/* Appends a text unless it is there. False if there is no memory for it. */
static bool add_name(_Atomic(name_node *) *link, const char *text) {
    if (has_name(link, text)) {
        return true;
    }
    const size_t size = strlen(text) + 1;
    name_node *fresh = calloc(1, sizeof *fresh + size);
    if (!fresh) {
        return false;
    }
    memcpy(fresh->text, text, size);
    for (name_node *node = NULL; !atomic_compare_exchange_strong(link, &node, fresh); node = NULL) {
        if (strcmp(node->text, text) == 0) {
            free(fresh);
            break;
        }
        link = &node->next;
    }
    return true;
}

static bool add_known_name(const char *name) {
    return add_name(&known_names, name);
}

/* Takes `fresh`. If the same table has got there first, that one is the result. */
static int32_t publish(tspan_bridge *fresh, tspan_bridge **bridge, tspan_error *error) {
    _Atomic(tspan_bridge *) *link = &loaded;
    for (tspan_bridge *other = NULL; !atomic_compare_exchange_strong(link, &other, fresh);
         other = NULL) {
        if (strcmp(other->table.name, fresh->table.name) == 0) {
            const bool is_same = other->original == fresh->original;
            free(fresh);
            if (!is_same) {
                return tsi_fail(error, TSPAN_NOT_FOUND,
                                "another bridge named \"%s\" is already loaded, from %s; rename "
                                "this one, or load it first",
                                other->table.name, other->path[0] ? other->path : "this program");
            }
            *bridge = other;
            return TSPAN_OK;
        }
        link = &other->next;
    }
    TSI_LOG(TSI_LOG_BRIDGE, "loaded \"%s\", for %s", fresh->table.name, fresh->table.kind);
    add_known_name(fresh->table.name);
    *bridge = fresh;
    return TSPAN_OK;
}

int32_t tspan_bridge_register(tspan_bridge_entry_fn entry, tspan_bridge **bridge,
                              tspan_error *error) {
    if (!entry || !bridge) {
        return tsi_fail_null(error, entry ? "bridge" : "entry");
    }
    tspan_bridge *fresh;
    TSI_TRY(tsi_bridge_start(entry, "", &fresh, error));
    return publish(fresh, bridge, error);
}

static int32_t load_by_name(const char *name, tspan_bridge **fresh, tspan_error *error) {
    if (!tsi_bridge_name_is_valid(name)) {
        tsi_error_set(error, TSPAN_INVALID, 0,
                      "\"%.100s\" is no bridge's name; give a name such as \"torch\", or a "
                      "plugin's absolute path",
                      name);
        return tsi_bridge_suggest(name, TSPAN_INVALID, error);
    }
    char path[PATH_MAX];
    if (tsi_bridge_search(name, path, sizeof path, error) != TSPAN_OK) {
        return tsi_bridge_suggest(name, TSPAN_NOT_FOUND, error);
    }
    TSI_TRY(tsi_bridge_load(path, fresh, error));
    const char *own_name = (*fresh)->table.name;
    if (strcmp(own_name, name) != 0) {
        free(*fresh);
        return tsi_fail(error, TSPAN_NOT_FOUND, "%s calls itself \"%s\"; rename the file to match",
                        path, own_name);
    }
    return TSPAN_OK;
}

int32_t tspan_bridge_open(const char *name, tspan_bridge **bridge, tspan_error *error) {
    if (!name || !bridge) {
        return tsi_fail_null(error, name ? "bridge" : "name");
    }
    for (tspan_bridge *other = atomic_load(&loaded); other; other = atomic_load(&other->next)) {
        if (strcmp(name[0] == '/' ? other->path : other->table.name, name) == 0) {
            *bridge = other;
            return TSPAN_OK;
        }
    }
    tspan_bridge *fresh = NULL;
    TSI_TRY(name[0] == '/' ? tsi_bridge_load(name, &fresh, error)
                           : load_by_name(name, &fresh, error));
    return publish(fresh, bridge, error);
}

/* Loads every plugin that will load. One that needs a runtime, such as Python, fails until that is
 * there; but by the time someone holds an object of its kind, it is. */
static int32_t load_all(const char *kind, tspan_error *error) {
    TSI_TRY(tsi_bridge_scan(add_known_name, error));
    for (name_node *node = atomic_load(&known_names); node; node = atomic_load(&node->next)) {
        tspan_bridge *bridge;
        tspan_error cause;
        const int32_t status = tspan_bridge_open(node->text, &bridge, &cause);
        if (status == TSPAN_NO_MEMORY) {
            return tsi_fail_memory(error, "a bridge");
        }
        if (status != TSPAN_OK) {
            TSI_LOG(TSI_LOG_BRIDGE, "%s", cause.message);
            atomic_store(&some_did_not_load, true);
        }
    }
    add_name(&searched_kinds, kind);
    return TSPAN_OK;
}

static tspan_bridge *ask_loaded(const char *kind, void *object, uint32_t fallback) {
    tspan_bridge *bridge = atomic_load(&loaded);
    for (; bridge; bridge = atomic_load(&bridge->next)) {
        const tspan_bridge_table *table = &bridge->table;
        if (table->recognise && (table->flags & TSPAN_BRIDGE_FALLBACK) == fallback &&
            strcmp(table->kind, kind) == 0 && table->recognise(object)) {
            break;
        }
    }
    return bridge;
}

int32_t tspan_bridge_find(const char *kind, void *object, tspan_bridge **bridge,
                          tspan_error *error) {
    if (!kind || !object || !bridge) {
        return tsi_fail_null(error, !kind ? "kind" : !object ? "object" : "bridge");
    }
    /* Read first: another thread may finish loading while this one asks a list that is too short.
     */
    const bool was_searched = has_name(&searched_kinds, kind);
    tspan_bridge *found = ask_loaded(kind, object, 0);
    if (!found && !was_searched) {
        TSI_TRY(load_all(kind, error));
        found = ask_loaded(kind, object, 0);
    }
    found = found ? found : ask_loaded(kind, object, TSPAN_BRIDGE_FALLBACK);
    if (!found && was_searched && atomic_exchange(&some_did_not_load, false)) {
        /* What kept a plugin from loading may have passed. */
        TSI_TRY(load_all(kind, error));
        found = ask_loaded(kind, object, 0);
        found = found ? found : ask_loaded(kind, object, TSPAN_BRIDGE_FALLBACK);
    }
    if (!found && !atomic_load(&loaded) &&
        tsi_bridge_blame_second_core(TSPAN_NOT_A_TENSOR, error)) {
        return TSPAN_NOT_A_TENSOR;
    }
    if (!found) {
        return tsi_fail(error, TSPAN_NOT_A_TENSOR,
                        "no bridge recognises this %.64s as a tensor; `tensorspan info` lists the "
                        "bridges that were found",
                        kind);
    }
    *bridge = found;
    return TSPAN_OK;
}

int32_t tspan_bridge_count(void) {
    tsi_bridge_scan(add_known_name, NULL);
    int32_t count = 0;
    for (name_node *node = atomic_load(&known_names); node; node = atomic_load(&node->next)) {
        count++;
    }
    return count;
}

const char *tspan_bridge_name_at(int32_t index) {
    name_node *node = index < 0 ? NULL : atomic_load(&known_names);
    for (; node && index > 0; index--) {
        node = atomic_load(&node->next);
    }
    return node ? node->text : NULL;
}

const char *tspan_bridge_name(const tspan_bridge *bridge) {
    return bridge ? bridge->table.name : NULL;
}

const char *tspan_bridge_kind(const tspan_bridge *bridge) {
    return bridge ? bridge->table.kind : NULL;
}

const tspan_bridge_table *tspan_bridge_describe(const tspan_bridge *bridge) {
    return bridge ? &bridge->table : NULL;
}
