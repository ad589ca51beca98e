/* The type Callable: a library's function or kernel. tensorspan.Function derives from it. */
#include "calls.h"

#include <stddef.h>
#include <string.h>
#include <structmember.h>

/* The vectorcall protocol joined the stable ABI in 3.12, after the headers that this is built for.
 */
#define HAVE_VECTORCALL (1UL << 11)
#define ARGUMENT_COUNT(flagged) ((Py_ssize_t)((flagged) & (SIZE_MAX >> 1)))

typedef struct callable {
    PyObject ob_base;
    const tspan_ffi_function *function; /* lives as long as the process */
    const tspan_ffi_info *info;
    PyObject *(*vectorcall)(PyObject *, PyObject *const *, size_t, PyObject *);
} callable;

/* A call's arguments, as a vectorcall has them. */
typedef struct vector {
    PyObject *const *values; /* those by position, and then one for each name */
    Py_ssize_t count;        /* by position */
    PyObject *names;         /* a tuple, or NULL */
} vector;

enum { MOST = TSPAN_FFI_MAX_PARAMETERS };
enum { GRID, BLOCK, SHARED_BYTES, LAUNCH_COUNT, OUT = LAUNCH_COUNT, DETACH, KEYWORD_COUNT };

static PyObject *keyword_names[KEYWORD_COUNT];

/* ---- Arguments ----------------------------------------------------------------------------- */

/* KEYWORD_COUNT if it is none of them. */
static int find_keyword(PyObject *name) {
    int index = 0;
    while (index < KEYWORD_COUNT && name != keyword_names[index]) {
        index++;
    }
    for (int i = 0; index == KEYWORD_COUNT && i < KEYWORD_COUNT; i++) {
        index = PyUnicode_Compare(name, keyword_names[i]) == 0 ? i : index;
    }
    return index;
}

static int sort_keywords(const tspan_ffi_info *info, vector args, PyObject **given) {
    const bool is_kernel = info->flags & TSPAN_FFI_KERNEL;
    const Py_ssize_t count = args.names != NULL ? PyTuple_Size(args.names) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = PyTuple_GetItem(args.names, i);
        const int index = find_keyword(name);
        if (index == KEYWORD_COUNT || (index < LAUNCH_COUNT && !is_kernel)) {
            PyErr_Format(PyExc_TypeError, "%s got an unexpected keyword argument %R", info->name,
                         name);
            return -1;
        }
        given[index] = args.values[args.count + i];
    }
    if (is_kernel && (given[GRID] == NULL || given[BLOCK] == NULL)) {
        PyErr_Format(PyExc_TypeError, "%s is a kernel, so it needs grid= and block=", info->name);
        return -1;
    }
    return 0;
}

static int read_argument(tsc_call *call, PyObject *object, Py_ssize_t position,
                         const tspan_ffi_parameter *parameter, tspan_ffi_value *value) {
    call->position = position;
    call->name = parameter->name;
    return tsc_read(call, object, parameter, value);
}

/* `values` has room for MOST, and gets the list and, if they fit, its items. */
static int read_variadic(tsc_call *call, vector args, tspan_ffi_value *values) {
    static const tspan_ffi_parameter any = {.name = "", .type = TSPAN_FFI_ANY};
    const Py_ssize_t count = args.count;
    tspan_ffi_value *items = count < MOST ? values + 1 : tsc_allocate(call, count);
    for (Py_ssize_t i = 0; items != NULL && i < count; i++) {
        if (read_argument(call, args.values[i], i, &any, &items[i]) < 0) {
            return -1;
        }
    }
    values[0] = (tspan_ffi_value){.type = TSPAN_FFI_LIST, .pointer = items, .integer = count};
    return items != NULL ? 0 : -1;
}

static int read_declared(tsc_call *call, vector args, PyObject *const *given,
                         tspan_ffi_value *values) {
    const tspan_ffi_info *info = call->info;
    const Py_ssize_t count = args.count;
    const int32_t wanted =
        info->argument_count - (info->flags & TSPAN_FFI_KERNEL ? LAUNCH_COUNT : 0);
    if (count != wanted) {
        PyErr_Format(PyExc_TypeError, "%s takes %d argument%s, not %zd; the signature is %s",
                     info->name, wanted, wanted == 1 ? "" : "s", count, info->signature);
        return -1;
    }
    for (int32_t i = 0; i < info->argument_count; i++) {
        PyObject *object = i < wanted ? args.values[i] : given[i - wanted];
        if (object == NULL) {
            values[i] = (tspan_ffi_value){.type = TSPAN_FFI_U32}; /* shared_bytes */
        } else if (read_argument(call, object, i, &info->arguments[i], &values[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static int read_options(tsc_call *call, PyObject *const *given, tspan_ffi_options *options) {
    static const tspan_ffi_parameter array = {.name = "", .flags = TSPAN_FFI_ARRAY};
    const int detaches = given[DETACH] != NULL ? PyObject_IsTrue(given[DETACH]) : 0;
    options->flags |= detaches > 0 ? TSPAN_DETACH : 0;
    PyObject *out = given[OUT];
    if (detaches < 0 || !tsp_is_given(out)) {
        return detaches < 0 ? -1 : 0;
    }
    options->output_count = PyTuple_Check(out) ? PyTuple_Size(out) : 1;
    tspan_ffi_value *values = tsc_allocate(call, options->output_count);
    call->role = "output";
    for (Py_ssize_t i = 0; values != NULL && i < options->output_count; i++) {
        PyObject *object = PyTuple_Check(out) ? PyTuple_GetItem(out, i) : out;
        if (read_argument(call, object, i, &array, &values[i]) < 0) {
            return -1;
        }
    }
    options->outputs = values;
    return values != NULL ? 0 : -1;
}

/* ---- The call ------------------------------------------------------------------------------ */

/* None, the one result, or a tuple. An output that the caller gave is its own result. */
static PyObject *take_results(const tspan_ffi_info *info, const tspan_ffi_value *given,
                              tspan_ffi_value *results) {
    for (int32_t i = 0; given != NULL && i < info->result_count; i++) {
        if (info->results[i].flags & TSPAN_FFI_ARRAY) {
            results[i] = *given++;
            Py_INCREF((PyObject *)results[i].pointer);
        }
    }
    if (info->result_count <= 1) {
        return info->result_count == 0 ? Py_NewRef(Py_None) : tsc_take(results);
    }
    return tsc_take(&(tspan_ffi_value){
        .type = TSPAN_FFI_LIST, .pointer = results, .integer = info->result_count});
}

static PyObject *read_and_call(const callable *self, tsc_call *call, vector args, uint32_t flags) {
    const tspan_ffi_info *info = self->info;
    PyObject *given[KEYWORD_COUNT] = {NULL};
    tspan_ffi_value values[MOST];
    tspan_ffi_options options = {sizeof options, flags, .unlock = tpy_unlock, .relock = tpy_relock};
    const bool needs_keywords = args.names != NULL || (info->flags & TSPAN_FFI_KERNEL);
    if ((needs_keywords && sort_keywords(info, args, given) < 0) ||
        (info->flags & TSPAN_FFI_VARIADIC ? read_variadic(call, args, values)
                                          : read_declared(call, args, given, values)) < 0 ||
        (args.names != NULL && read_options(call, given, &options) < 0)) {
        return NULL;
    }
    tspan_ffi_value results[8 * MOST]; /* a tvm-ffi function's may be long */
    tspan_error error;
    if (tspan_ffi_call_with(self->function, values, info->argument_count, results, 8 * MOST,
                            &options, &error) != TSPAN_OK) {
        return tsp_raise(&error);
    }
    return flags & TSPAN_FFI_CHECK_ONLY ? Py_NewRef(Py_None)
                                        : take_results(info, options.outputs, results);
}

static PyObject *call_with(PyObject *object, vector args, uint32_t flags) {
    const callable *self = (const callable *)object;
    tsc_call call = {.info = self->info, .role = "argument"};
    PyObject *result = read_and_call(self, &call, args, flags);
    Py_XDECREF(call.kept);
    return result;
}

/* self._trace(values, names) */
static PyObject *call_trace(PyObject *self, vector args) {
    const Py_ssize_t count = args.count + (args.names != NULL ? PyTuple_Size(args.names) : 0);
    PyObject *values = PyTuple_New(count);
    for (Py_ssize_t i = 0; values != NULL && i < count; i++) {
        (void)PyTuple_SetItem(values, i, Py_NewRef(args.values[i]));
    }
    return PyObject_CallMethod(self, "_trace", "NO", values, args.names ? args.names : Py_None);
}

/* A tracer has no memory or value, so a call with one has failed before the function could run.
 * Looking for tracers only then costs other calls nothing. */
static PyObject *try_tracing(PyObject *self, vector args) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return NULL;
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = call_trace(self, args);
    if (result == Py_NotImplemented) {
        Py_DECREF(result);
        PyErr_Restore(type, value, traceback);
        return NULL;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return result;
}

static PyObject *callable_vectorcall(PyObject *self, PyObject *const *values, size_t flagged_count,
                                     PyObject *names) {
    const vector args = {values, ARGUMENT_COUNT(flagged_count), names};
    PyObject *result = call_with(self, args, 0);
    return result != NULL ? result : try_tracing(self, args);
}

static PyObject *callable_invoke(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                 PyObject *names) {
    return callable_vectorcall(self, values, (size_t)count, names);
}

/* For Python 3.11, and for callers that have a tuple. Python spreads the arguments for a method. */
static PyObject *callable_call(PyObject *self, PyObject *args, PyObject *keywords) {
    static PyMethodDef invoke = {"__call__", TSP_FASTCALL(callable_invoke), NULL};
    PyObject *method = PyCFunction_New(&invoke, self);
    PyObject *result = method != NULL ? PyObject_Call(method, args, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *callable_check(PyObject *self, PyObject *const *values, Py_ssize_t count,
                                PyObject *names) {
    return call_with(self, (vector){values, count, names}, TSPAN_FFI_CHECK_ONLY);
}

/* ---- Making and describing ----------------------------------------------------------------- */

/* Python has no object to give or take for the others. */
static int check_types(const tspan_ffi_info *info, const tspan_ffi_parameter *parameters,
                       int32_t count) {
    for (const tspan_ffi_parameter *parameter = parameters; parameter < parameters + count;
         parameter++) {
        const int32_t type = parameter->item_type ? parameter->item_type : parameter->type;
        const bool is_taken = parameters == info->arguments && (parameter->flags & TSPAN_FFI_OWNED);
        if (is_taken || type == TSPAN_FFI_OBJECT || type == TSPAN_FFI_BRIDGE ||
            type == TSPAN_FFI_CHANNEL || type == TSPAN_FFI_LISTENER || type == TSPAN_FFI_MESSAGE ||
            type == TSPAN_FFI_CALLBACK) {
            PyErr_Format(
                PyExc_ValueError,
                "%s: Python cannot give or take `%s%s`; declare a ptr, and pass an address",
                info->name, is_taken ? "own " : "", tspan_ffi_type_name(type));
            return -1;
        }
    }
    return 0;
}

static PyObject *callable_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *capsule, *path, *given_name, *given_signature;
    int is_kernel;
    if (!PyArg_ParseTuple(args, "OOOOp", &capsule, &path, &given_name, &given_signature,
                          &is_kernel)) {
        return NULL;
    }
    tspan_ffi_library *library = PyCapsule_GetPointer(capsule, TSC_LIBRARY_CAPSULE);
    const char *name = library != NULL ? tsp_parse_text(given_name, "name") : NULL;
    const char *signature = NULL;
    if (name == NULL || (given_signature != Py_None &&
                         !(signature = tsp_parse_text(given_signature, "signature")))) {
        return NULL;
    }
    const tspan_ffi_function *function;
    tspan_error error;
    void *thread = tpy_unlock();
    const int32_t status = (is_kernel ? tspan_ffi_library_kernel : tspan_ffi_library_function)(
        library, name, signature, &function, &error);
    tpy_relock(thread);
    if (status != TSPAN_OK) {
        return tsp_raise(&error);
    }
    const tspan_ffi_info *info = tspan_ffi_describe(function);
    if (check_types(info, info->arguments, info->argument_count) < 0 ||
        check_types(info, info->results, info->result_count) < 0) {
        return NULL;
    }
    callable *self = (callable *)PyType_GenericAlloc(type, 0);
    if (self != NULL) {
        self->function = function;
        self->info = info;
        self->vectorcall = callable_vectorcall;
    }
    return (PyObject *)self;
}

/* (name, type, is_array, is_written, extents). The type of an array is its dtype. */
static PyObject *describe(const tspan_ffi_parameter *parameter, const tspan_ffi_array *array) {
    char dtype[TSPAN_NAME_SIZE];
    const bool is_array = array->dtype && tspan_dtype_name(array->dtype, dtype, NULL) == TSPAN_OK;
    PyObject *extents = PyTuple_New(array->ndim);
    for (int32_t axis = 0; extents != NULL && axis < array->ndim; axis++) {
        const tspan_ffi_extent *extent = &array->extents[axis];
        PyObject *item = extent->argument < 0 ? PyLong_FromLongLong(extent->size)
                                              : Py_BuildValue("ii", extent->argument, extent->axis);
        if (item == NULL || PyTuple_SetItem(extents, axis, item) < 0) {
            Py_CLEAR(extents);
        }
    }
    return Py_BuildValue("ssOON", parameter->name,
                         is_array ? dtype : tspan_ffi_type_name(parameter->type),
                         is_array ? Py_True : Py_False,
                         parameter->flags & TSPAN_FFI_WRITTEN ? Py_True : Py_False, extents);
}

static PyObject *describe_all(const tspan_ffi_parameter *parameters, const tspan_ffi_array *arrays,
                              int32_t count) {
    PyObject *list = PyList_New(count);
    for (int32_t i = 0; list != NULL && i < count; i++) {
        PyObject *item = describe(&parameters[i], &arrays[i]);
        if (item == NULL || PyList_SetItem(list, i, item) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *callable_describe(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const tspan_ffi_info *info = ((const callable *)self)->info;
    PyObject *arguments =
        describe_all(info->arguments, info->argument_arrays, info->argument_count);
    return arguments == NULL ? NULL
                             : Py_BuildValue("NN", arguments,
                                             describe_all(info->results, info->result_arrays,
                                                          info->result_count));
}

int tsc_callable_init(PyObject *module) {
    static const char *const names[KEYWORD_COUNT] = {"grid", "block", "shared_bytes", "out",
                                                     "detach"};
    static PyMethodDef methods[] = {
        {"_check", TSP_FASTCALL(callable_check),
         "Checks the arguments' count, types and shapes, and calls nothing."},
        {"_describe", callable_describe, METH_NOARGS, "Its arguments and its results."},
        {NULL},
    };
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(callable, vectorcall), READONLY, NULL},
        {"_address", T_PYSSIZET, offsetof(callable, function), READONLY,
         "The same for two callables only if they run the same code."},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_new, callable_new},
                                  {Py_tp_call, callable_call},
                                  {Py_tp_methods, methods},
                                  {Py_tp_members, members},
                                  {0}};
    PyType_Spec spec = {.name = "tensorspan._calls.Callable",
                        .basicsize = sizeof(callable),
                        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE |
                                 (Py_Version >= 0x030C0000 ? HAVE_VECTORCALL : 0),
                        .slots = slots};
    for (int i = 0; i < KEYWORD_COUNT; i++) {
        if ((keyword_names[i] = PyUnicode_InternFromString(names[i])) == NULL) {
            return -1;
        }
    }
    PyObject *type = PyType_FromSpec(&spec);
    const int result = type != NULL ? PyModule_AddObjectRef(module, "Callable", type) : -1;
    Py_XDECREF(type);
    return result;
}
