"""Calls one compiled function with the tensors of three frameworks."""

import numpy as np
import paddle
import torch
from scale import scale

for x in (np.arange(6, dtype="float32"), torch.arange(6.0), paddle.arange(6, dtype="float32")):
    matrix = x.reshape([2, 3])
    y = scale(matrix.T, 10)  # not row-major, so this input is copied first
    print(f"{type(y).__module__}.{type(y).__name__}: {y.tolist()}")
    assert type(y) is type(x)
    assert y.tolist() == [[0, 30], [10, 40], [20, 50]]
    assert scale(matrix, 0.5).tolist() == [[0, 0.5, 1], [1.5, 2, 2.5]]

for wrong in (np.arange(3), torch.ones(3, requires_grad=True), [1.0, 2.0]):
    try:
        scale(wrong, 2)
    except (BufferError, TypeError) as error:
        print(f"{type(error).__name__}: {error}")
    else:
        raise AssertionError(f"scale took {wrong!r}")
