#include "lod.h"

#include <stdlib.h>

#include "support/library.h"

/* Asking a paddle.Tensor for its LoD through Python takes a third of an import, and nearly all have
 * none. So this calls phi::DenseTensor::NumLevels, which only reads a field, once a tensor has
 * shown that its Python object starts with the address of its DenseTensor. */
static size_t (*count_levels)(const void *dense);
static bool has_looked;

static const void *first_word(PyObject *object) {
    return *(const void *const *)(object + 1);
}

/* pybind11's object for the DenseTensor starts with that address too. */
void paddle_lod_learn(PyObject *object, PyObject *dense) {
    static const char symbol[] = "_ZNK3phi11DenseTensor9NumLevelsEv";
    void *library = has_looked ? NULL : support_library_resident("libphi_core.so", symbol);
    has_looked = true;
    if (library && first_word(object) && first_word(object) == first_word(dense)) {
        support_symbol_find(library, symbol, &count_levels);
    }
}

bool paddle_lod_is_absent(PyObject *object) {
    return count_levels && count_levels(first_word(object)) == 0;
}

/* Fills `sizes`, which has a place for each level, and `offsets`. */
static int32_t flatten(PyObject *lod, int64_t *sizes, int64_t *offsets) {
    for (Py_ssize_t level = 0; level < PyList_Size(lod); level++) {
        PyObject *list = PyList_GetItem(lod, level);
        sizes[level] = PyList_Size(list);
        for (Py_ssize_t i = 0; i < sizes[level]; i++) {
            SUPPORT_TRY(tpy_take_int(Py_XNewRef(PyList_GetItem(list, i)), offsets++));
        }
    }
    return TSPAN_OK;
}

/* Some operators, such as reshape_, leave the old LoD on a tensor that has other rows now. That
 * describes nothing, and Paddle itself would refuse to set it. */
static bool is_stale(const tspan_info *info, const int64_t *offsets, int64_t count) {
    return info->ndim == 0 || count == 0 || offsets[count - 1] != info->shape[0];
}

int32_t paddle_lod_import(PyObject *lod, tspan_tensor **tensor, tspan_error *error) {
    const Py_ssize_t levels = PyList_Size(lod);
    if (levels <= 0) {
        return levels == 0 ? TSPAN_OK : TPY_RAISED;
    }
    int64_t count = 0;
    for (Py_ssize_t level = 0; level < levels; level++) {
        const Py_ssize_t size = PyList_Size(PyList_GetItem(lod, level));
        if (size < 0) {
            return TPY_RAISED;
        }
        count += size;
    }
    int64_t *sizes = calloc((size_t)(levels + count), sizeof *sizes);
    if (!sizes) {
        return support_fail_memory(error, "the LoD");
    }
    int64_t *offsets = sizes + levels;
    int32_t status = flatten(lod, sizes, offsets);
    if (status == TSPAN_OK && !is_stale(tpy_core->tensor_info(*tensor), offsets, count)) {
        tspan_tensor *plain = *tensor;
        status =
            tpy_core->tensor_with_lod(plain, sizes, (int32_t)levels, offsets, count, tensor, error);
        if (status == TSPAN_OK) {
            tpy_core->tensor_release(plain);
        }
    }
    free(sizes);
    return status;
}

PyObject *paddle_lod_export(PyObject *object, const tspan_info *info) {
    if (info->lod_levels == 0) {
        return object;
    }
    PyObject *dense = tpy_call_method(object, "get_tensor");
    PyObject *result =
        dense ? PyObject_CallMethod(dense, "set_lod", "(N)", tpy_lod_of(info)) : NULL;
    Py_XDECREF(dense);
    if (!result) {
        Py_CLEAR(object);
    }
    Py_XDECREF(result);
    return object;
}
