/* listen, connect and the Listener type. */
#include "sharing.h"

static PyTypeObject *listener_type;

/* The path, as a new bytes object. */
static PyObject *parse_address(tsp_signature *signature, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames, tspan_channel_options *options) {
    enum { PATH, MAX_BYTES, ANY_USER, COUNT };
    PyObject *given[COUNT] = {NULL};
    PyObject *path;
    if (tsp_parse(signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_options(given[MAX_BYTES], given[ANY_USER], options) < 0 ||
        !PyUnicode_FSConverter(given[PATH], &path)) {
        return NULL;
    }
    return path;
}

static void close_handle(void *listener) {
    tspan_listener_close(listener);
}

static PyObject *function_listen(PyObject *Py_UNUSED(module), PyObject *const *args,
                                 Py_ssize_t nargs, PyObject *kwnames) {
    static tsp_signature signature = {"listen", 1, 1, {"path", "max_bytes", "any_user"}, {NULL}};
    tspan_channel_options options;
    PyObject *path = parse_address(&signature, args, nargs, kwnames, &options);
    if (path == NULL) {
        return NULL;
    }
    tspan_listener *listener;
    tspan_error error;
    const char *text = PyBytes_AsString(path);
    void *thread = tpy_unlock();
    int32_t status = tspan_listener_open(text, &options, &listener, &error);
    tpy_relock(thread);
    Py_DECREF(path);
    return status == TSPAN_OK ? tsp_endpoint_wrap(listener_type, listener, close_handle,
                                                  tspan_listener_fd(listener), options.max_bytes)
                              : tsp_raise(&error);
}

static PyObject *function_connect(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t nargs, PyObject *kwnames) {
    static tsp_signature signature = {"connect", 1, 1, {"path", "max_bytes", "any_user"}, {NULL}};
    tspan_channel_options options;
    PyObject *path = parse_address(&signature, args, nargs, kwnames, &options);
    if (path == NULL) {
        return NULL;
    }
    tspan_channel *channel;
    tspan_error error;
    int32_t status = tspan_channel_connect(PyBytes_AsString(path), &options, &channel, &error);
    Py_DECREF(path);
    return status == TSPAN_OK ? tsp_channel_wrap(channel, options.max_bytes) : tsp_raise(&error);
}

static int32_t try_accept(void *listener, void *channel, int64_t timeout, tspan_error *error) {
    return tspan_listener_accept(listener, timeout, channel, error);
}

static PyObject *listener_accept(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                 PyObject *kwnames) {
    static tsp_signature signature = {"accept", 0, 1, {"timeout"}, {NULL}};
    PyObject *timeout = NULL;
    tspan_channel *channel = NULL;
    if (tsp_parse(&signature, args, nargs, kwnames, &timeout) < 0 ||
        tsp_endpoint_call(self, timeout, try_accept, &channel, NULL) < 0) {
        return NULL;
    }
    return tsp_channel_wrap(channel, ((tsp_endpoint *)self)->max_bytes);
}

static PyObject *listener_accept_async(PyObject *self, PyObject *args) {
    return tsp_endpoint_async("accept", self, args, NULL);
}

static PyMethodDef listener_methods[] = {
    {"accept", TSP_FASTCALL(listener_accept),
     "accept($self, /, timeout=None)\n--\n\n"
     "A Channel to the next process that connects. Raises TimeoutError."},
    {"accept_async", listener_accept_async, METH_VARARGS,
     "accept_async($self, /)\n--\n\naccept() as an asyncio coroutine."},
    {"fileno", tsp_endpoint_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\nA descriptor that polls as readable when a process has connected."},
    {"close", tsp_endpoint_close, METH_NOARGS,
     "close($self, /)\n--\n\nStop listening and remove the socket file. Channels stay open."},
    {"__enter__", tsp_endpoint_enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", tsp_endpoint_close, METH_VARARGS, "__exit__($self, /, *exception)\n--\n\n"},
    {NULL, NULL, 0, NULL},
};

static PyMethodDef functions[] = {
    {"listen", TSP_FASTCALL(function_listen),
     "listen(path, *, max_bytes=None, any_user=False)\n--\n\n"
     "A Listener at `path`, in place of a socket file that nobody listens on.\n\n"
     "It admits only this user's processes, unless any_user=True."},
    {"connect", TSP_FASTCALL(function_connect),
     "connect(path, *, max_bytes=None, any_user=False)\n--\n\n"
     "A Channel to the process that listens at `path`.\n\n"
     "Another user's listener raises PermissionError, unless any_user=True."},
    {NULL, NULL, 0, NULL},
};

int tsp_listener_init(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A socket file at which processes connect, from listen()."},
        {Py_tp_dealloc, tsp_endpoint_dealloc},
        {Py_tp_repr, tsp_endpoint_repr},
        {Py_tp_methods, listener_methods},
        {Py_tp_members, tsp_endpoint_members},
        {0, NULL},
    };
    static PyType_Spec spec = {
        .name = "tensorspan.Listener",
        .basicsize = sizeof(tsp_endpoint),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    listener_type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (listener_type == NULL || PyModule_AddType(module, listener_type) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
