/* What this folder's files share. Bridges are never unloaded, since deleters live in them. */
#ifndef TSI_BRIDGE_BRIDGE_H
#define TSI_BRIDGE_BRIDGE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "handover/handover.h"
#include "tensorspan_bridge.h"

#define TSI_BRIDGE_NAME_SIZE 64

struct tspan_bridge {
    tspan_bridge_table table; /* at this version's size */
    const tspan_bridge_table *original;
    _Atomic(tspan_bridge *) next;
    _Atomic(struct tsi_stream_group *) groups[TSI_MAX_GPUS]; /* made on first use */
    char path[]; /* empty if it is linked into the program */
};

extern const tspan_core tsi_core_table;

/* A bridge always gets somewhere to put its message. */
#define TSI_ENSURE_ERROR(error)                                                                    \
    tspan_error ignored;                                                                           \
    (error) = (error) ? (error) : &ignored

static inline bool tsi_bridge_takes(const tspan_bridge_table *table, int32_t device_type) {
    return (table->devices >> device_type) & 1;
}

#define tsi_bridge_refuse_missing(table, what, error)                                              \
    tsi_fail(error, TSPAN_REFUSED, "the %s bridge cannot %s; name another framework",              \
             (table)->name, what)

/* declarations.c: what the framework accepts. */

/* Adds the framework's needs to a hand-over's request, and settles its device and stream. */
int32_t tsi_bridge_declare(const tspan_bridge_table *table, const tspan_tensor *source,
                           tsi_handover *handover, tspan_error *error);

/* Settles the request's device. `source` may be NULL. */
int32_t tsi_bridge_choose_device(const tspan_bridge_table *table, const tspan_tensor *source,
                                 tspan_request *request, tspan_error *error);

/* Refuses what no copy would mend. `info` gets the device that the framework will see. */
int32_t tsi_bridge_check_accepted(const tspan_bridge_table *table, const tspan_request *request,
                                  tspan_info *info, tspan_error *error);

/* The same for an `info` that has that device already. */
int32_t tsi_bridge_check_shown(const tspan_bridge_table *table, const tspan_info *info,
                               tspan_error *error);

/* allocator.c: the framework's own memory or, where that will not do, the library's. */

typedef struct tsi_framework_allocator {
    tsi_allocator base;
    const tspan_bridge_table *table;
    const tspan_info *source; /* of a copy, for its LoD; or NULL */
    int32_t alignment;
    void *object; /* a reference to the framework's object behind the allocation, if there is one */
} tsi_framework_allocator;

/* Becomes the hand-over's allocator if it `is_wanted`, and the framework has one for the request.
 */
void tsi_framework_allocator_init(tsi_framework_allocator *self, const tspan_bridge_table *table,
                                  tsi_handover *handover, const tspan_tensor *source,
                                  bool is_wanted);
void tsi_framework_allocator_close(tsi_framework_allocator *self, tsi_handover *handover);

/* streams.c */

/* Makes the release of memory that a GPU can reach, and that is about to be exported, wait for the
 * framework's streams. See tspan_bridge_table.list_streams. */
int32_t tsi_bridge_guard_memory(tspan_bridge *bridge, tspan_tensor *tensor, tspan_error *error);

/* search.c: where plugins are. */

/* Letters, digits, '_' and '-', so that a name can never be a path. */
bool tsi_bridge_name_is_valid(const char *name);

/* The first plugin of that name in the search order. */
int32_t tsi_bridge_search(const char *name, char *path, size_t size, tspan_error *error);

/* Calls `found` with the name of each plugin in the search path; a name may come twice. */
int32_t tsi_bridge_scan(bool (*found)(const char *name), tspan_error *error);

/* suggest.c. Returns `status`, and rewrites the error if `name` looks like a slip for another. */
int32_t tsi_bridge_suggest(const char *name, int32_t status, tspan_error *error);

/* If bridges are missing because this is a second core in the process, says so and gives true. */
bool tsi_bridge_blame_second_core(int32_t status, tspan_error *error);

/* load.c: from a file or an entry function to a checked, unregistered bridge, which is malloc'ed.
 */

int32_t tsi_bridge_load(const char *path, tspan_bridge **bridge, tspan_error *error);
int32_t tsi_bridge_start(tspan_bridge_entry_fn entry, const char *path, tspan_bridge **bridge,
                         tspan_error *error);

#endif
