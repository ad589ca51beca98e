/* One tensor as a descriptor: to_fd and from_fd. */
#include "sharing.h"

#include <unistd.h>

static PyObject *function_to_fd(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t nargs, PyObject *kwnames) {
    enum { OBJ, DETACH, COUNT };
    static tsp_signature signature = {"to_fd", 1, 1, {"obj", "detach"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    tspan_request request = tsp_request();
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_flag(given[DETACH], TSPAN_DETACH, &request.flags) < 0) {
        return NULL;
    }
    tspan_tensor *tensor = tsp_import(given[OBJ], &request);
    if (tensor == NULL) {
        return NULL;
    }
    int32_t fd;
    char description[TSPAN_DESCRIPTION_SIZE];
    int64_t size;
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_tensor_to_fd(tensor, &fd, description, &size, &error);
    tpy_relock(thread);
    tsp_release(tensor);
    if (status != TSPAN_OK) {
        return tsp_raise(&error);
    }
    PyObject *result = Py_BuildValue("(iy#)", fd, description, (Py_ssize_t)size);
    if (result == NULL) {
        close(fd);
    }
    return result;
}

static PyObject *function_from_fd(PyObject *Py_UNUSED(module), PyObject *const *args,
                                  Py_ssize_t nargs, PyObject *kwnames) {
    enum { FD, DESCRIPTION, COUNT };
    static tsp_signature signature = {"from_fd", 2, 2, {"fd", "description"}, {NULL}};
    PyObject *given[COUNT] = {NULL};
    int32_t fd;
    Py_buffer description;
    if (tsp_parse(&signature, args, nargs, kwnames, given) < 0 ||
        tsp_parse_fd(given[FD], &fd) < 0 ||
        PyObject_GetBuffer(given[DESCRIPTION], &description, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    tspan_tensor *tensor;
    tspan_error error;
    void *thread = tpy_unlock();
    int32_t status = tspan_tensor_from_fd(fd, description.buf, description.len, &tensor, &error);
    tpy_relock(thread);
    PyBuffer_Release(&description);
    return status == TSPAN_OK ? tsp_tensor_wrap(tensor) : tsp_raise(&error);
}

static PyMethodDef functions[] = {
    {"to_fd", TSP_FASTCALL(function_to_fd),
     "to_fd(obj, *, detach=False)\n--\n\n"
     "A shared tensor as (descriptor, description), to pass over your own socket.\n\n"
     "You close the descriptor. Waits for the tensor's pending work."},
    {"from_fd", TSP_FASTCALL(function_from_fd),
     "from_fd(fd, description)\n--\n\n"
     "The Tensor that to_fd() described, in any process. The descriptor stays yours."},
    {NULL, NULL, 0, NULL},
};

int tsp_sharing_init(PyObject *module) {
    if (tsp_endpoint_init() < 0 || tsp_channel_init(module) < 0 || tsp_listener_init(module) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
