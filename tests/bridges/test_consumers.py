"""Consumers that know nothing of tensorspan take a Tensor as it is."""

import gc
import sys

import numpy as np
import pytest
import tensorspan as ts
from producers import watched

CONSUMERS = {
    "numpy.from_dlpack": lambda numpy, tensor: numpy.from_dlpack(tensor),
    "numpy.asarray": lambda numpy, tensor: numpy.asarray(tensor),
    "torch.from_dlpack": lambda torch, tensor: torch.from_dlpack(tensor),
    "torch.as_tensor": lambda torch, tensor: torch.as_tensor(tensor),
    "paddle.from_dlpack": lambda paddle, tensor: paddle.from_dlpack(tensor),
    "jax.from_dlpack": lambda jax, tensor: jax.dlpack.from_dlpack(tensor),
    "warp.from_dlpack": lambda warp, tensor: warp.from_dlpack(tensor),
    # TensorFlow's takes nothing but a capsule.
    "tensorflow.from_dlpack": lambda tf, x: tf.experimental.dlpack.from_dlpack(x.__dlpack__()),
    "tvm_ffi.from_dlpack": lambda tvm_ffi, tensor: tvm_ffi.from_dlpack(tensor),
    "builtins.memoryview": lambda builtins, tensor: builtins.memoryview(tensor),
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_memory_is_shared_held_and_released(request, name):
    package = name.partition(".")[0]
    module = (
        sys.modules[package]
        if package in ("numpy", "builtins")
        else request.getfixturevalue(package)
    )
    source, is_held = watched(dtype=np.int32)
    address = source.ctypes.data
    with ts.view(source.reshape(4, 4)) as tensor:
        taken = CONSUMERS[name](module, tensor)
    del source, tensor
    assert is_held()
    result = ts.to(taken, "numpy")
    assert result.ctypes.data == address
    np.testing.assert_array_equal(result, np.arange(16, dtype=np.int32).reshape(4, 4), strict=True)
    del taken, result
    for _ in range(2):
        gc.collect(0)
    assert not is_held()
