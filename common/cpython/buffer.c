/* Imports through the buffer protocol. */
#include "cpython.h"

#include "format.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "shapes are passed on as they are");

static void close_view(void *view) {
    PyBuffer_Release(view);
    PyMem_Free(view);
}

static void release_view(void *view) {
    tpy_release_with(close_view, view);
}

static int32_t import_view(Py_buffer *view, uint32_t flags, tspan_tensor **tensor,
                           tspan_error *error) {
    tspan_buffer buffer = {.size = sizeof buffer,
                           .ndim = view->ndim,
                           .data = view->buf,
                           .shape = (const int64_t *)view->shape,
                           .strides = (const int64_t *)view->strides};
    tspan_owner owner = {.size = sizeof owner, .context = view, .release = release_view};
    if (view->suboffsets) {
        return support_fail(error, TSPAN_REFUSED,
                            "the buffer has suboffsets, so it is not one block");
    }
    if (!tpy_format_parse(view->format, view->itemsize, &buffer.dtype, &owner.flags)) {
        return support_fail(
            error, TSPAN_REFUSED,
            "the buffer's format '%.100s', with items of %zd bytes, is not a type that "
            "tensorspan carries; cast it to a plain number first",
            view->format ? view->format : "B", view->itemsize);
    }
    owner.flags |= flags | (view->readonly ? TSPAN_READONLY : 0);
    return tpy_core->tensor_from_buffer(&buffer, &owner, tensor, error);
}

int32_t tpy_import_buffer(PyObject *object, uint32_t flags, tspan_tensor **tensor,
                          tspan_error *error) {
    Py_buffer *view = PyMem_Malloc(sizeof *view);
    if (!view) {
        return support_fail(error, TSPAN_NO_MEMORY, "out of memory");
    }
    if (PyObject_GetBuffer(object, view, PyBUF_RECORDS_RO) != 0) {
        PyMem_Free(view);
        return TPY_RAISED;
    }
    int32_t status = import_view(view, flags, tensor, error);
    if (status != TSPAN_OK) {
        close_view(view);
    }
    return status;
}

void tpy_span_of(const tspan_info *info, int64_t *low, int64_t *high) {
    *low = 0;
    *high = info->count > 0 ? info->item_size : 0;
    for (int32_t axis = 0; info->count > 0 && axis < info->ndim; axis++) {
        int64_t reach = (info->shape[axis] - 1) * info->strides[axis];
        *(reach < 0 ? low : high) += reach;
    }
}
