/* Where torch traces or transforms a function, and its tensors only stand in for real ones. */
#include "torch.h"

#define IN_AN_OPERATOR "inside a torch.library.custom_op, which is given real tensors"

static PyObject *is_tracing_function;

int32_t torch_refusals_load(void) {
    is_tracing_function = tpy_get_path(torch_module, "_C._is_tracing");
    return is_tracing_function ? TSPAN_OK : TPY_RAISED;
}

int32_t torch_is_tracing(bool *is_tracing) {
    *is_tracing = false;
    return torch_shortcut_is_not_tracing()
               ? TSPAN_OK
               : tpy_take_bool(PyObject_CallNoArgs(is_tracing_function), is_tracing);
}

int32_t torch_warn_if_tracing(void) {
    bool is_tracing;
    SUPPORT_TRY(torch_is_tracing(&is_tracing));
    if (!is_tracing) {
        return TSPAN_OK;
    }
    PyObject *category = tpy_get_path(torch_module, "jit.TracerWarning");
    const bool warned =
        category && PyErr_WarnEx(category,
                                 "torch.jit.trace cannot record a tensorspan hand-over, so its "
                                 "values become a constant of the trace; make it " IN_AN_OPERATOR,
                                 1) == 0;
    Py_XDECREF(category);
    return warned ? TSPAN_OK : TPY_RAISED;
}

/* The first function of torch's that is true of the tensor gives the message. */
static const struct {
    const char *function;
    const char *message;
} STAND_INS[] = {
    {"_subclasses.fake_tensor.is_fake",
     "the torch tensor is a fake one, as torch.export and torch.compile trace with, and has no "
     "memory; hand it over " IN_AN_OPERATOR},
    {"_is_functional_tensor",
     "the torch tensor is inside torch.func.functionalize, and has no memory; hand it over outside "
     "the transform, or " IN_AN_OPERATOR},
    {"_C._functorch.is_functorch_wrapped_tensor",
     "the torch tensor is inside a torch.func transform, and has no memory; hand it over outside "
     "the transform, or with detach=True in the forward of a torch.autograd.Function that defines "
     "setup_context and the transform's rule (backward, jvp or vmap)"},
    {"Tensor._is_zerotensor", "the torch tensor stands for zeros, and has no memory; clone() it"},
};

/* A torch that lacks the function has no such tensors. */
static int32_t ask(const char *function, PyObject *object, bool *answer) {
    PyObject *callable = tpy_get_path(torch_module, function);
    PyObject *result = callable ? PyObject_CallFunctionObjArgs(callable, object, NULL) : NULL;
    Py_XDECREF(callable);
    *answer = false;
    return tpy_take_bool(result, answer) == TSPAN_OK ? TSPAN_OK : tpy_clear_error();
}

/* A subclass that wraps other tensors has storage that raises when asked for its address. A jagged
 * nested tensor is one too, and has advice already. */
static int32_t read_is_wrapper(PyObject *object, bool *is_wrapper) {
    bool is_nested;
    *is_wrapper = false;
    SUPPORT_TRY(tpy_take_bool(tpy_get(object, "is_nested"), &is_nested));
    if (is_nested || Py_IS_TYPE(object, (PyTypeObject *)torch_tensor_class)) {
        return TSPAN_OK;
    }
    PyObject *storage = tpy_call_method(object, "untyped_storage");
    PyObject *address = tpy_call_method(storage, "data_ptr");
    *is_wrapper = storage && !address;
    Py_XDECREF(address);
    Py_XDECREF(storage);
    return tpy_clear_error();
}

/* The names of the inner tensors, for a subclass that lists them. */
static PyObject *inner_names(PyObject *object) {
    PyObject *flat = tpy_call_method(object, "__tensor_flatten__");
    PyObject *names = flat ? PySequence_GetItem(flat, 0) : NULL;
    PyObject *text = names ? PyUnicode_FromFormat(" (its attributes %R)", names) : NULL;
    Py_XDECREF(names);
    Py_XDECREF(flat);
    return text || tpy_clear_error() != TSPAN_OK ? text : PyUnicode_FromString("");
}

static int32_t refuse_wrapper(PyObject *object, tspan_error *error) {
    PyObject *names = inner_names(object);
    PyObject *message =
        names ? PyUnicode_FromFormat(
                    "%R wraps other tensors%U, and has no memory of its own; hand over one of "
                    "those, or the plain tensor that it converts to, as a DTensor's full_tensor()",
                    Py_TYPE(object), names)
              : NULL;
    const char *text = message ? PyUnicode_AsUTF8AndSize(message, NULL) : NULL;
    const int32_t status = text ? support_fail(error, TSPAN_REFUSED, "%s", text) : TPY_RAISED;
    Py_XDECREF(message);
    Py_XDECREF(names);
    return status;
}

/* TSPAN_OK if the object is none of these. */
static int32_t refuse_stand_in(PyObject *object, tspan_error *error) {
    bool is_one;
    for (size_t i = 0; i < sizeof STAND_INS / sizeof *STAND_INS; i++) {
        SUPPORT_TRY(ask(STAND_INS[i].function, object, &is_one));
        if (is_one) {
            return support_fail(error, TSPAN_REFUSED, "%s", STAND_INS[i].message);
        }
    }
    SUPPORT_TRY(read_is_wrapper(object, &is_one));
    return is_one ? refuse_wrapper(object, error) : TSPAN_OK;
}

int32_t torch_explain_failure(PyObject *object, int32_t status, tspan_error *error) {
    if (status == TPY_RAISED) {
        status = tpy_catch(error, TSPAN_FRAMEWORK, "torch");
    }
    const int32_t better = refuse_stand_in(object, error);
    if (better == TPY_RAISED) {
        tpy_catch(NULL, TSPAN_FRAMEWORK, "torch"); /* a Ctrl-C is raised again later */
    }
    return better == TSPAN_REFUSED ? better : status;
}
