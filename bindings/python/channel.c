/* The Channel type. */
#include "sharing.h"

#include <unistd.h>

static PyTypeObject *channel_type;

static void close_handle(void *channel) {
    tspan_channel_close(channel);
}

PyObject *tsp_channel_wrap(tspan_channel *channel, int64_t max_bytes) {
    return tsp_endpoint_wrap(channel_type, channel, close_handle, tspan_channel_fd(channel),
                             max_bytes);
}

static PyObject *channel_pair(PyObject *Py_UNUSED(type), PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames) {
    static tsp_signature signature = {"pair", 0, 0, {"max_bytes"}, {NULL}};
    PyObject *max_bytes = NULL;
    tspan_channel_options options;
    if (tsp_parse(&signature, args, nargs, kwnames, &max_bytes) < 0 ||
        tsp_parse_options(max_bytes, NULL, &options) < 0) {
        return NULL;
    }
    tspan_channel *first, *second;
    tspan_error error;
    if (tspan_channel_pair(&options, &first, &second, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    PyObject *one = tsp_channel_wrap(first, options.max_bytes);
    return Py_BuildValue("(NN)", one, tsp_channel_wrap(second, options.max_bytes));
}

static PyObject *channel_adopt(PyObject *Py_UNUSED(type), PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    enum { FD, MAX_BYTES, COUNT };
    static tsp_signature signature = {"adopt", 1, 1, {"fd", "max_bytes"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int32_t fd;
    tspan_channel_options options;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_fd(given[FD], &fd) < 0 ||
        tsp_parse_options(given[MAX_BYTES], NULL, &options) < 0) {
        return NULL;
    }
    tspan_channel *channel;
    tspan_error error;
    return tspan_channel_adopt(fd, &options, &channel, &error) == TSPAN_OK
               ? tsp_channel_wrap(channel, options.max_bytes)
               : tsp_raise(&error);
}

/* ---- send ---------------------------------------------------------------------------------- */

typedef struct sending {
    tsp_nodes tree;
    Py_buffer meta;
    int32_t copy;
    uint32_t flags;
} sending;

static int32_t try_send(void *channel, void *arguments, int64_t timeout, tspan_error *error) {
    const sending *message = arguments;
    return tspan_channel_send_tree(channel, message->tree.nodes, message->tree.count,
                                   message->meta.buf, message->meta.len, message->copy,
                                   message->flags, timeout, error);
}

static int parse_meta(PyObject *value, Py_buffer *meta) {
    if (!tsp_is_given(value)) {
        return 0;
    }
    return PyObject_CheckBuffer(value) ? PyObject_GetBuffer(value, meta, PyBUF_SIMPLE)
                                       : tsp_raise_type("meta", "bytes-like", value);
}

static int import_tree(PyObject *tree, PyObject *detach, sending *message) {
    tspan_request request = tsp_request();
    request.flags = TSPAN_KEEP_ENCODING; /* the snapshot mends it */
    request.copy = message->copy == TSPAN_COPY_NEVER ? TSPAN_COPY_NEVER : TSPAN_COPY_IF_NEEDED;
    return tsp_parse_flag(detach, TSPAN_DETACH, &request.flags) < 0
               ? -1
               : tsp_nodes_read(&message->tree, tree, &request);
}

/* A multiprocessing worker ends without closing its channels, which would lose what is queued. */
static int flush_at_exit(tsp_endpoint *self) {
    const pid_t pid = getpid();
    if (self->flushes_at_exit == pid) {
        return 0;
    }
    PyObject *module = PyImport_ImportModule("tensorspan._multiprocessing");
    PyObject *result =
        module != NULL ? PyObject_CallMethod(module, "flush_at_exit", "(O)", self) : NULL;
    Py_XDECREF(module);
    if (result == NULL) {
        return -1;
    }
    Py_DECREF(result);
    self->flushes_at_exit = pid;
    return 0;
}

/* Release 1.0 called the argument `tensors`. */
static int choose_tree(PyObject **tree, PyObject *tensors) {
    if ((*tree == NULL) == (tensors == NULL)) {
        PyErr_SetString(PyExc_TypeError, "send() takes one list or tree, as in send([x])");
        return -1;
    }
    *tree = *tree != NULL ? *tree : tensors;
    return 0;
}

static PyObject *channel_send(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames) {
    enum { TREE, META, COPY, TIMEOUT, DETACH, NON_BLOCKING, TENSORS, COUNT };
    static tsp_signature signature = {
        "send",
        0,
        1,
        {"tree", "meta", "copy", "timeout", "detach", "non_blocking", "tensors"},
        {NULL}};
    PyObject *given[COUNT] = {NULL};
    sending message = {.copy = TSPAN_COPY_IF_NEEDED};
    bool sent = tsp_parse(&signature, args, nargs, kwnames, given) == 0 &&
                choose_tree(&given[TREE], given[TENSORS]) == 0 &&
                tsp_parse_copy(given[COPY], &message.copy) == 0 &&
                tsp_parse_flag(given[NON_BLOCKING], TSPAN_NON_BLOCKING, &message.flags) == 0 &&
                (message.flags == 0 || flush_at_exit((tsp_endpoint *)self) == 0) &&
                parse_meta(given[META], &message.meta) == 0 &&
                import_tree(given[TREE], given[DETACH], &message) == 0 &&
                tsp_endpoint_call(self, given[TIMEOUT], try_send, &message, NULL) == 0;
    tsp_nodes_free(&message.tree);
    PyBuffer_Release(&message.meta);
    return sent ? Py_NewRef(Py_None) : NULL;
}

static PyObject *channel_send_async(PyObject *self, PyObject *args, PyObject *keywords) {
    return tsp_endpoint_async("send", self, args, keywords);
}

static int32_t try_flush(void *channel, void *Py_UNUSED(arguments), int64_t timeout,
                         tspan_error *error) {
    return tspan_channel_flush(channel, timeout, error);
}

static PyObject *channel_flush(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    static tsp_signature signature = {"flush", 0, 1, {"timeout"}, {NULL}};
    PyObject *timeout = NULL;
    if (tsp_parse(&signature, args, nargs, kwnames, &timeout) < 0 ||
        tsp_endpoint_call(self, timeout, try_flush, NULL, NULL) < 0) {
        return NULL;
    }
    return Py_NewRef(Py_None);
}

static int32_t try_room_fd(void *channel, void *fd, int64_t Py_UNUSED(timeout),
                           tspan_error *error) {
    return tspan_channel_room_fd(channel, fd, error);
}

static PyObject *channel_room_fileno(PyObject *self, PyObject *Py_UNUSED(unused)) {
    int32_t fd = -1;
    return tsp_endpoint_call(self, NULL, try_room_fd, &fd, NULL) == 0 ? PyLong_FromLong(fd) : NULL;
}

/* ---- recv and empty ------------------------------------------------------------------------ */

typedef struct receiving {
    tspan_request request;
    tspan_message *message;
} receiving;

static int32_t try_recv(void *channel, void *arguments, int64_t timeout, tspan_error *error) {
    receiving *call = arguments;
    return tspan_channel_recv(channel, &call->request, timeout, &call->message, error);
}

static PyObject *channel_recv(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                              PyObject *kwnames) {
    enum { TIMEOUT, STREAM, COUNT };
    static tsp_signature signature = {"recv", 0, 1, {"timeout", "stream"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    receiving call = {.request = {.size = sizeof call.request}};
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_request_set_stream(&call.request, given[STREAM]) < 0) {
        return NULL;
    }
    if (tsp_endpoint_call(self, given[TIMEOUT], try_recv, &call, PyExc_EOFError) < 0) {
        tsp_request_abandon(&call.request);
        return NULL;
    }
    PyObject *result = Py_BuildValue("(Ny#)", tsp_nodes_build(call.message, &call.request),
                                     tspan_message_meta(call.message),
                                     (Py_ssize_t)tspan_message_meta_size(call.message));
    tspan_message_release(call.message);
    return result;
}

static PyObject *channel_recv_async(PyObject *self, PyObject *args, PyObject *keywords) {
    return tsp_endpoint_async("recv", self, args, keywords);
}

typedef struct allocating {
    int64_t shape[TSPAN_MAX_NDIM];
    int32_t ndim;
    tspan_dtype dtype;
    tspan_request request;
    tspan_tensor *tensor;
} allocating;

static int32_t try_empty(void *channel, void *arguments, int64_t Py_UNUSED(timeout),
                         tspan_error *error) {
    allocating *call = arguments;
    return tspan_channel_empty(channel, call->shape, call->ndim, call->dtype, &call->request,
                               &call->tensor, error);
}

static PyObject *channel_empty(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                               PyObject *kwnames) {
    enum { SHAPE, DTYPE, DEVICE, STREAM, COUNT };
    static tsp_signature signature = {
        "empty", 2, 3, {"shape", "dtype", "device", "stream"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    allocating call = {.request = {.size = sizeof call.request}};
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_shape(given[SHAPE], call.shape, &call.ndim) < 0 ||
        tsp_parse_dtype(given[DTYPE], &call.dtype) < 0 ||
        tsp_parse_device(given[DEVICE], &call.request.device_type, &call.request.device_id) < 0 ||
        tsp_request_set_stream(&call.request, given[STREAM]) < 0) {
        return NULL;
    }
    if (tsp_endpoint_call(self, NULL, try_empty, &call, NULL) < 0) {
        tsp_request_abandon(&call.request);
        return NULL;
    }
    return tsp_tensor_wrap_result(call.tensor, &call.request);
}

static int32_t try_pin(void *channel, void *device_id, int64_t Py_UNUSED(timeout),
                       tspan_error *error) {
    return tspan_channel_pin_memory(channel, *(int32_t *)device_id, error);
}

static PyObject *channel_pin_memory(PyObject *self, PyObject *const *args, Py_ssize_t nargs,
                                    PyObject *kwnames) {
    static tsp_signature signature = {"pin_memory", 0, 1, {"device"}, {NULL}};
    PyObject *device = NULL;
    int32_t device_type = TSPAN_CUDA, device_id = TSPAN_ANY_GPU;
    if (tsp_parse(&signature, args, nargs, kwnames, &device) < 0 ||
        tsp_parse_device(device, &device_type, &device_id) < 0) {
        return NULL;
    }
    if (device_type != TSPAN_CUDA) {
        return PyErr_Format(PyExc_ValueError, "device must be a GPU, such as 'cuda:0', not %R",
                            device);
    }
    return tsp_endpoint_call(self, NULL, try_pin, &device_id, NULL) == 0 ? Py_NewRef(Py_None)
                                                                         : NULL;
}

/* ---- The type ------------------------------------------------------------------------------ */

static PyMethodDef channel_methods[] = {
    {"pair", TSP_FASTCALL(channel_pair) | METH_CLASS,
     "pair($type, /, *, max_bytes=None)\n--\n\n"
     "Two connected ends.\n\n"
     "`max_bytes` bounds what a process has sent and its peer not received (256 MiB by default)."},
    {"adopt", TSP_FASTCALL(channel_adopt) | METH_CLASS,
     "adopt($type, /, fd, *, max_bytes=None)\n--\n\n"
     "An end over a connected SOCK_SEQPACKET Unix socket, which it takes and will close."},
    {"send", TSP_FASTCALL(channel_send),
     "send($self, /, tree, *, meta=b'', copy=None, timeout=None, detach=False, "
     "non_blocking=False)\n--\n\n"
     "Send a list or a tree of any frameworks' tensors, and some bytes, as one message.\n\n"
     "A tree nests dicts, lists, tuples and dataclasses, and may hold numbers, strings and None.\n"
     "A shared tensor goes as it is, so both sides see each other's writes; any other goes as a\n"
     "snapshot. copy=True always takes one, and copy=False refuses to. Blocks while the channel\n"
     "is full. After TimeoutError or BrokenPipeError nothing was sent.\n\n"
     "non_blocking=True does not wait for queued GPU work: the message leaves once that is done."},
    {"send_async", (PyCFunction)(void (*)(void))channel_send_async, METH_VARARGS | METH_KEYWORDS,
     "send_async($self, /, tree, *, meta=b'', copy=None, detach=False, non_blocking=False)\n--\n\n"
     "send() as an asyncio coroutine. If it is cancelled, nothing was sent."},
    {"flush", TSP_FASTCALL(channel_flush),
     "flush($self, /, timeout=None)\n--\n\n"
     "Wait until the non-blocking sends have left, and raise the error of one that failed."},
    {"recv", TSP_FASTCALL(channel_recv),
     "recv($self, /, timeout=None, *, stream=None)\n--\n\n"
     "The next message, as (list or tree, bytes). `stream` is where you will use GPU tensors.\n\n"
     "Raises TimeoutError, or EOFError once the peer is gone and all is read."},
    {"recv_async", (PyCFunction)(void (*)(void))channel_recv_async, METH_VARARGS | METH_KEYWORDS,
     "recv_async($self, /, *, stream=None)\n--\n\n"
     "recv() as an asyncio coroutine. If it is cancelled, no message was taken."},
    {"push", TSP_FASTCALL(tsp_channel_push),
     "push($self, /, tree, *, buffer_bytes=None, timeout=None, detach=False)\n--\n\n"
     "Copy a tree's tensors into the existing tensors of a peer that calls pull().\n\n"
     "They are matched by name, and pass through two reused buffers of `buffer_bytes` each.\n"
     "Returns when the peer has written them all. ValueError if the two trees do not match."},
    {"pull", TSP_FASTCALL(tsp_channel_pull),
     "pull($self, /, out, *, timeout=None, detach=False)\n--\n\n"
     "Write the peer's next push() into the tensors of the tree `out`.\n\n"
     "Names, shapes and types are checked first. An error says whether `out` is partly written."},
    {"empty", TSP_FASTCALL(channel_empty),
     "empty($self, /, shape, dtype, device='cpu', *, stream=None)\n--\n\n"
     "An uninitialised Tensor in this end's recycled memory: fill it, and send it with no copy."},
    {"pin_memory", TSP_FASTCALL(channel_pin_memory),
     "pin_memory($self, /, device='cuda')\n--\n\n"
     "From now on, have CPU tensors arrive at this end as pinned memory, with no copy.\n\n"
     "`device` is the GPU whose context registers the memory; every GPU can then read it."},
    {"fileno", tsp_endpoint_fileno, METH_NOARGS,
     "fileno($self, /)\n--\n\nA descriptor that polls as readable when recv() would not block."},
    {"room_fileno", channel_room_fileno, METH_NOARGS,
     "room_fileno($self, /)\n--\n\n"
     "A descriptor that polls as writable when a send() like the last one would not block."},
    {"close", tsp_endpoint_close, METH_NOARGS,
     "close($self, /)\n--\n\n"
     "Close this end. What was sent still arrives, and what was received stays valid."},
    {"__enter__", tsp_endpoint_enter, METH_NOARGS, "__enter__($self, /)\n--\n\n"},
    {"__exit__", tsp_endpoint_close, METH_VARARGS, "__exit__($self, /, *exception)\n--\n\n"},
    {NULL, NULL, 0, NULL},
};

int tsp_channel_init(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "One end of a two-way link for tensors, from pair(), listen() or connect()."},
        {Py_tp_dealloc, tsp_endpoint_dealloc},
        {Py_tp_repr, tsp_endpoint_repr},
        {Py_tp_methods, channel_methods},
        {Py_tp_members, tsp_endpoint_members},
        {0, NULL},
    };
    static PyType_Spec spec = {
        .name = "tensorspan.Channel",
        .basicsize = sizeof(tsp_endpoint),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    channel_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return channel_type != NULL ? PyModule_AddType(module, channel_type) : -1;
}
