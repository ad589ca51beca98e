/* A plugin that is good, or broken in the way that its PLUGIN_* macro names. Its objects are
 * strings, and it recognises its own name. */
#include <string.h>

#include "tensorspan_bridge.h"

#ifdef PLUGIN_NO_ENTRY
#define tspan_bridge_entry misspelt_entry
TSPAN_API int32_t misspelt_entry(const tspan_core *, const tspan_bridge_table **, tspan_error *);
#endif

static int32_t recognise(void *object) {
    return strcmp(object, NAME) == 0;
}

static struct {
    tspan_bridge_table known;
    int64_t later;
} table = {{.size = sizeof table.known,
            .version_major = TSPAN_VERSION_MAJOR,
            .name = NAME,
            .kind = "string",
            .recognise = recognise},
           1};

int32_t tspan_bridge_entry(const tspan_core *core, const tspan_bridge_table **out,
                           tspan_error *error) {
    *out = &table.known;
    int32_t status = core->version_major == TSPAN_VERSION_MAJOR ? TSPAN_OK : TSPAN_NOT_FOUND;
#if defined(PLUGIN_NEWER)
    table.known.version_major++;
#elif defined(PLUGIN_SHORT)
    table.known.size = 16;
#elif defined(PLUGIN_LONGER)
    table.known.size = sizeof table;
#elif defined(PLUGIN_NO_TABLE)
    *out = NULL;
#elif defined(PLUGIN_MISNAMED)
    table.known.name = "somebody";
#elif defined(PLUGIN_BAD_FIELD)
    table.known.streams = TSPAN_STREAMS_CURRENT;
#elif defined(PLUGIN_FAILING)
    status |= TSPAN_FRAMEWORK;
#endif
    if (status != TSPAN_OK) {
        *error = (tspan_error){status, 0, "it has its reasons"};
    }
    return status;
}
