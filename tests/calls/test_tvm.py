"""Modules that are built for tvm-ffi, in C and with its C++ macros."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import tensorspan as ts
import torch

PACKAGE = Path(importlib.util.find_spec("tvm_ffi").origin).parent
CPP = """
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/function.h>
using namespace tvm::ffi;
Tensor Plus(TensorView x, double step) {
  TVM_FFI_CHECK(x.ndim() == 1, ValueError) << "x must be a vector";
  Tensor y = Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, x.shape(), x.dtype(), x.device());
  for (int64_t i = 0; i < x.size(0); i++)
    static_cast<float*>(y.data_ptr())[i] = static_cast<float*>(x.data_ptr())[i] + step;
  return y;
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(plus, Plus);
"""


def test_a_cpp_module_is_called_unchanged(tmp_path):
    command = ["c++", "-std=c++17", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "plus.so"]
    command += [f"-I{PACKAGE}/include", f"-I{PACKAGE}/3rdparty/dlpack/include"]
    subprocess.run([*command, f"-L{PACKAGE}/lib", "-ltvm_ffi"], input=CPP, text=True, check=True)
    plus = ts.load(tmp_path / "plus.so").function("plus")
    for x in (np.ones(2, "float32"), torch.ones(2), jnp.ones(2)):
        y = plus(x, 2)
        assert (type(y), y.tolist()) == (type(x), [3, 3])
    assert plus(torch.ones(2), 1).untyped_storage().resizable()
    with pytest.raises(ValueError, match=r"plus: tvm-ffi: ValueError: .*x must be a vector"):
        plus(torch.ones(2, 2), 1)
    with pytest.raises(ValueError, match="Mismatched number of arguments"):
        plus()


def test_frameworks_and_strides_mix(tvm_module):
    y = torch.zeros(4)
    tvm_module.function("saxpy")(np.float32(2), np.arange(2, dtype="float32")[::-1], y[::2])
    assert y.tolist() == [2, 0, 0, 0]


def test_our_checks_are_added(tvm_module, signatures):
    saxpy, y = tvm_module.function("saxpy"), torch.zeros(1)
    with pytest.raises(BufferError, match=r"argument 2: .*gradients"):
        saxpy(1.0, torch.ones(1, requires_grad=True), y)
    with pytest.raises(BufferError, match=r"argument 2: .*lazily conjugated or negated"):
        saxpy(1.0, torch.tensor([1j]).conj().imag, y)
    with pytest.raises(TypeError, match=r"argument 1 must be a tensor, number, .* not dict"):
        saxpy({}, y, y)
    with pytest.raises(BufferError, match=r"\(y\): it is read-only"):
        tvm_module.function("saxpy", signatures["saxpy"])(1, y, jnp.zeros(1))
    with pytest.raises(ValueError, match='no function "absent"'):
        tvm_module.function("absent")
    assert y.item() == 0


@pytest.mark.parametrize(
    "value", [None, True, -(2**63), 0.25, "", "é" * 99, b"\0a", (), (1, ("x", 2.5), None)]
)
def test_values_go_both_ways(tvm_module, value):
    result = tvm_module.function("echo")(value)
    assert (type(result), result) == (type(value), value)


def test_tensors_come_back_with_no_copy_or_leak(tvm_module):
    x = np.arange(4, dtype="float32")
    references = sys.getrefcount(x)
    head = tvm_module.function("head")(x)
    first, (second,) = tvm_module.function("echo")([x, [torch.from_numpy(x)]])
    x[1] = 7
    assert head.tolist() == first[:2].tolist() == second[:2].tolist() == [0, 7]
    del head, first, second
    assert sys.getrefcount(x) == references
    assert not tvm_module.function("echo")(np.broadcast_to(x, (2, 4))).flags.writeable


def test_too_many_or_too_deep_is_refused(tvm_module):
    echo, cycle = tvm_module.function("echo"), []
    cycle.append(cycle)
    with pytest.raises(ValueError, match="more than 64 tensors"):
        echo([np.ones(1)] * 65)
    with pytest.raises(RecursionError):
        echo(cycle)


def test_it_works_beside_tvm_ffis_own_python(tvm_module, samples):
    import tvm_ffi

    x = torch.ones(2)
    assert tvm_module.function("clone")(np.ones(1, "float32")).tolist() == [1]
    assert tvm_ffi.load_module(str(samples / "tvm_module.so")).clone(x).tolist() == [1, 1]
    assert memoryview(tvm_module.function("clone")(tvm_ffi.from_dlpack(x))).tolist() == [1, 1]
