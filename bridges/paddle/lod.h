/* LoD, between a DenseTensor's lists of offsets and a tspan_tensor's. */
#ifndef PADDLE_LOD_H
#define PADDLE_LOD_H

#include "cpython.h"

/* Replaces `*tensor` by one that has `lod`, the result of DenseTensor.lod(). On failure `*tensor`
 * is left as it was. */
int32_t paddle_lod_import(PyObject *lod, tspan_tensor **tensor, tspan_error *error);

/* Gives a new paddle.Tensor the LoD of `info`, if that has one. Takes `object`. */
PyObject *paddle_lod_export(PyObject *object, const tspan_info *info);

#endif
