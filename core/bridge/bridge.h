/* What the bridge loader's files share. Bridges are never unloaded, since deleters live in them. */
#ifndef TSI_BRIDGE_BRIDGE_H
#define TSI_BRIDGE_BRIDGE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "tensorspan_bridge.h"

#define TSI_BRIDGE_NAME_SIZE 64

struct tspan_bridge {
    tspan_bridge_table table; /* at this version's size */
    const tspan_bridge_table *original;
    _Atomic(tspan_bridge *) next;
    char path[]; /* empty if it is linked into the program */
};

extern const tspan_core tsi_core_table;

/* search.c: where plugins are. */

/* Letters, digits, '_' and '-', so that a name can never be a path. */
bool tsi_bridge_name_is_valid(const char *name);

/* The first plugin of that name in the search order. */
int32_t tsi_bridge_search(const char *name, char *path, size_t size, tspan_error *error);

/* Calls `found` with the name of each plugin in the search path; a name may come twice. */
int32_t tsi_bridge_scan(bool (*found)(const char *name), tspan_error *error);

/* load.c: from a file or an entry function to a checked, unregistered bridge, which is malloc'ed.
 */

int32_t tsi_bridge_load(const char *path, tspan_bridge **bridge, tspan_error *error);
int32_t tsi_bridge_start(tspan_bridge_entry_fn entry, const char *path, tspan_bridge **bridge,
                         tspan_error *error);

#endif
