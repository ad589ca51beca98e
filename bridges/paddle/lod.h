/* LoD, between a DenseTensor's lists of offsets and a tspan_tensor's. */
#ifndef PADDLE_LOD_H
#define PADDLE_LOD_H

#include "cpython.h"

/* For a dense paddle.Tensor: true if it has no LoD, and false if it has or may have one. That is
 * always false until the second function has seen such a tensor, with its get_tensor(). */
bool paddle_lod_is_absent(PyObject *object);
void paddle_lod_learn(PyObject *object, PyObject *dense);

/* Replaces `*tensor` by one that has `lod`, the result of DenseTensor.lod(). On failure `*tensor`
 * is left as it was. */
int32_t paddle_lod_import(PyObject *lod, tspan_tensor **tensor, tspan_error *error);

/* Gives a new paddle.Tensor the LoD of `info`, if that has one. Takes `object`. */
PyObject *paddle_lod_export(PyObject *object, const tspan_info *info);

#endif
