/* What the extension's files for sharing between processes have in common. */
#ifndef TSP_SHARING_H
#define TSP_SHARING_H

#include "binding.h"

#include <structmember.h>

#include "tensorspan_tree.h"

/* ---- endpoint.c ---------------------------------------------------------------------------- */

/* A Channel or a Listener. The core's handle must outlive every call on it, so a close that finds
 * other threads inside leaves the handle to the last of them. */
typedef struct tsp_endpoint {
    PyObject ob_base;
    void *handle;
    void (*close)(void *handle);
    int32_t fd;
    bool closed;
    pid_t flushes_at_exit; /* the process that has arranged that, or 0 */
    int users;
    unsigned forks; /* of the process whose threads `users` counts */
    int64_t max_bytes;
    PyObject *weak_references;
} tsp_endpoint;

int tsp_endpoint_init(void);

/* Takes over the handle, on failure too. */
PyObject *tsp_endpoint_wrap(PyTypeObject *type, void *handle, void (*close)(void *handle),
                            int32_t fd, int64_t max_bytes);

/* One call of the core, made without the GIL. */
typedef int32_t tsp_attempt(void *handle, void *arguments, int64_t timeout, tspan_error *error);

/* Repeats an attempt until it ends, the timeout (seconds, or None) passes, a signal handler raises
 * or the endpoint is closed. A peer that has gone raises `gone`, or BrokenPipeError for NULL. */
int tsp_endpoint_call(PyObject *self, PyObject *timeout, tsp_attempt *attempt, void *arguments,
                      PyObject *gone);

/* The coroutine that the function `name` of tensorspan._asyncio gives for a method's arguments. */
PyObject *tsp_endpoint_async(const char *name, PyObject *self, PyObject *args, PyObject *keywords);

/* Seconds. None, an omitted argument and a limit that is centuries away give TSPAN_FOREVER. */
int tsp_parse_timeout(PyObject *timeout, int64_t *nanoseconds);

int tsp_parse_options(PyObject *max_bytes, PyObject *any_user, tspan_channel_options *options);
int tsp_parse_fd(PyObject *value, int32_t *fd);

void tsp_endpoint_dealloc(PyObject *object);
PyObject *tsp_endpoint_repr(PyObject *object);
PyObject *tsp_endpoint_fileno(PyObject *object, PyObject *unused);
PyObject *tsp_endpoint_close(PyObject *object, PyObject *unused);
PyObject *tsp_endpoint_enter(PyObject *object, PyObject *unused);
extern PyMemberDef tsp_endpoint_members[];

/* ---- nodes.c ------------------------------------------------------------------------------- */

/* A tree to send. It owns its tensors, and `kept` holds all else that the nodes point into. */
typedef struct tsp_nodes {
    tspan_node *nodes;
    int64_t count;
    int64_t capacity;
    PyObject *kept;
} tsp_nodes;

/* Imports a tree into `out`, which arrives zeroed. Whatever this gives, the caller frees `out`. */
int tsp_nodes_read(tsp_nodes *out, PyObject *tree, const tspan_request *request);
void tsp_nodes_free(tsp_nodes *nodes);

/* A message's tree. `request` is the one that it was received with. */
PyObject *tsp_nodes_build(const tspan_message *message, const tspan_request *request);

/* ---- push.c: the methods of these names ---------------------------------------------------- */

PyObject *tsp_channel_push(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames);
PyObject *tsp_channel_pull(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                           PyObject *kwnames);

/* ---- channel.c and listener.c -------------------------------------------------------------- */

int tsp_channel_init(PyObject *module);
int tsp_listener_init(PyObject *module);

/* A Channel, which takes over the handle, on failure too. */
PyObject *tsp_channel_wrap(tspan_channel *channel, int64_t max_bytes);

#endif
