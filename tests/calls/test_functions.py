"""Plain C functions on the real frameworks' tensors."""

import array
import gc
import os
import pickle
import socket
import subprocess
import sys
import threading
import weakref

import numpy as np
import pyarrow
import pytest
import tensorspan as ts
import torch

# isort: split
import jax.numpy as jnp
import paddle

MAKERS = {
    "numpy": lambda items: np.array(items, "float32"),
    "torch": lambda items: torch.tensor(items, dtype=torch.float32),
    "jax": lambda items: jnp.array(items, "float32"),
    "paddle": lambda items: paddle.to_tensor(items, "float32"),
}
ONES = np.ones(4, "float32")


@pytest.mark.parametrize("writer", ["numpy", "torch", "paddle"])
@pytest.mark.parametrize("reader", MAKERS)
def test_one_saxpy_serves_every_pair(saxpy, reader, writer):
    x, y = MAKERS[reader]([1, 2, 3]), MAKERS[writer]([10, 20, 30])
    assert saxpy(2, x, y) is None
    saxpy(0.5, x, y)
    assert y.tolist() == [12.5, 25, 37.5]


@pytest.mark.parametrize("name", MAKERS)
def test_outputs_are_of_the_first_arguments_framework(row_sums, name):
    x = MAKERS[name]([[1, 2, 3], [4, 5, 6]])
    total, sums, lengths = row_sums(x.T)
    assert type(sums) is type(lengths) is type(x)
    assert (total, sums.tolist(), lengths.tolist()) == (21, [5, 7, 9], [2, 2, 2])
    assert row_sums(x[:0])[1].tolist() == []


def test_an_output_is_the_frameworks_own_memory(scale):
    assert scale(2, ONES).flags.owndata
    assert scale(2, torch.ones(4)).untyped_storage().resizable()


def test_other_tensors_give_a_tensor(scale):
    for x in (ts.view(ONES), array.array("f", ONES)):
        y = scale(3, x)
        assert isinstance(y, ts.Tensor)
        assert memoryview(y).tolist() == [3] * 4


def test_the_caller_may_give_the_outputs(scale, row_sums):
    y = torch.zeros(4)
    assert scale(2, ONES, out=y) is y
    assert y.tolist() == [2] * 4
    out = np.zeros(1, "float32"), torch.zeros(1, dtype=torch.int32)
    total, sums, lengths = row_sums(ONES[None], out=out)
    assert (total, sums is out[0], lengths is out[1], sums[0]) == (4, True, True, 4)
    with pytest.raises(ValueError, match="2 `out array` parameters, not 1"):
        row_sums(ONES[None], out=out[0])


def test_an_input_is_decoded(scale):
    assert scale(2, ONES.astype(">f4")).tolist() == [2] * 4
    assert scale(2, torch.tensor([1 + 3j]).conj().imag).tolist() == [-6]


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        (
            (1, ONES.astype("f8"), ONES),
            ValueError,
            r"2 \(x\) must have the dtype float32, not float64",
        ),
        ((1, ONES, torch.ones(2, 2)), ValueError, r"3 \(y\) must have rank 1, not 2"),
        ((1, ONES, torch.ones(5)), ValueError, r"3 \(y\) has the extent 5 on axis 0, but n is 4"),
        ((1, ONES), TypeError, "count takes 3 arguments, not 2"),
        ((1, ONES, jnp.ones(4)), BufferError, r"3 \(y\): it is read-only, .* needs it writable"),
        ((1, ONES, torch.ones(8)[::2]), BufferError, r"3 \(y\): it is strided"),
        ((1, [1.0] * 4, ONES), TypeError, r"2 \(x\) must be a tensor, not list"),
        ((1, None, ONES), TypeError, r"2 \(x\) must be a tensor, not NoneType"),
        (("1", ONES, ONES), TypeError, r"1 \(a\) must be a number, not str"),
        ((ONES, ONES, ONES), TypeError, r"1 \(a\) must be a number, not ndarray"),
        ((1e40, ONES, ONES), ValueError, r"1 \(a\) is 1e\+40, which f32 cannot hold"),
        ((1, torch.ones(4, requires_grad=True), ONES), BufferError, r"2 \(x\): .*detach=True"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_called(
    functions, signatures, arguments, kind, message
):
    count, calls = (
        functions.function("count", signatures["saxpy"]),
        functions.function("calls", "i64()"),
    )
    before = calls()
    with pytest.raises(kind, match=message):
        count(*arguments)
    assert calls() == before
    count(1, ONES, ONES)
    assert calls() == before + 1


def test_what_cannot_be_loaded_or_declared_is_named(functions, saxpy, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent%s\.so"):
        ts.load(tmp_path / "absent%s.so")
    with pytest.raises(ValueError, match='no function "absent"'):
        functions.function("absent", "void()")
    with pytest.raises(ValueError, match="expected a comma or > at character 16"):
        functions.function("count", "void(array<f32 n>)")
    with pytest.raises(ValueError, match="contains a NUL"):
        functions.function("count\0", "void()")
    with pytest.raises(ValueError, match="Python cannot give or take `callback`"):
        functions.function("count", "void(callback<void()>)")
    with pytest.raises(TypeError, match="unexpected keyword argument 'grid'"):
        saxpy(1, ONES, ONES, grid=1)


def test_numbers_of_every_kind_are_exact_or_refused(functions):
    second = functions.function("second", "u64(i64, u64)")
    for number in (2**64 - 1, np.uint8(7), torch.tensor(7), 7.0, True, np.True_):
        assert second(-(2**63), number) == int(number)
    for wrong in ((0, 2**64), (0, -1), (0, 1.5), (-(2**63) - 1, 0), (2**63, 0)):
        with pytest.raises(ValueError, match="cannot hold"):
            second(*wrong)
    assert functions.function("halve_f32", "f32(f32)")(np.float32(3)) == 1.5
    assert functions.function("is_odd", "bool(u16)")(3) is True


def test_text_bytes_lists_and_handles(functions):
    libc, buffer = ts.load("libc.so.6"), bytearray(3)
    assert libc.function("strchr", "str(str, i32)")("aé", 0xC3) == "é"
    address = libc.function("memcpy", "ptr(mut u8[3], u8[])")(buffer, b"abc")
    assert (buffer, address) == (b"abc", ts.view(buffer).data_ptr)
    assert libc.function("strlen", "u64(ptr)")(address) == 3
    assert libc.function("wcsnlen", "u64(i32[])")([7, 8, 0, 9]) == 2
    core = ts.load("libtensorspan.so.1")
    assert core.function("tspan_tensor_retain", "tensor(tensor)")(ONES).data_ptr == ONES.ctypes.data
    with pytest.raises(ValueError, match="must be buffer, not bytes"):
        functions.function("count", "void(mut u8[])")(b"fixed")


def test_detach_takes_a_tensor_that_needs_gradients(scale):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return scale(2, x, detach=True)

        @staticmethod
        def backward(_, gradient):
            return scale(2, gradient)

    x = torch.ones(3, requires_grad=True)
    Double.apply(x.exp()).sum().backward()
    assert torch.allclose(x.grad, 2 * x.exp())


@pytest.mark.parametrize("way", ["mut", "out", "view", "tvm"])
def test_autograd_learns_of_a_write_but_not_of_a_read(saxpy, scale, tvm_module, way):
    weight, saved = torch.ones(4, requires_grad=True), torch.full((4,), 3.0)
    loss = (weight * saved).sum()
    saxpy(1, saved, torch.zeros(4))
    loss.backward(retain_graph=True)
    {
        "mut": lambda: saxpy(1, ONES, saved),
        "out": lambda: scale(1, ONES, out=saved),
        "view": lambda: saxpy(1, ONES, ts.view(saved)),
        "tvm": lambda: tvm_module.function("saxpy")(1.0, ONES, saved),
    }[way]()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_paddle_learns_of_a_write(saxpy):
    y = paddle.zeros([4])
    saxpy(1, y, np.zeros(4, "float32"))
    assert y.inplace_version == 0
    saxpy(1, ONES, y)
    assert y.inplace_version == 1


def test_an_object_with_no_single_block_can_only_be_read(saxpy):
    chunks = pyarrow.chunked_array([ONES[:1], ONES[1:]])
    y = np.zeros(4, "float32")
    saxpy(2, chunks, y)
    assert y.tolist() == [2] * 4
    with pytest.raises(BufferError, match=r"argument 3 \(y\): .*copy it yourself"):
        saxpy(2, y, chunks)


def test_nothing_is_held_after_a_call_or_a_failure(row_sums):
    x = np.ones((2, 2), "float32")
    references = sys.getrefcount(x)
    output = weakref.ref(row_sums(x)[1])
    with pytest.raises(ValueError, match="output 2"):
        row_sums(x, out=(x[0], x))
    gc.collect()
    assert (sys.getrefcount(x), output()) == (references, None)


def test_other_threads_run_during_a_call(functions):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        answer = threading.Thread(target=lambda: ours.send(ours.recv(1)))
        answer.start()
        assert functions.function("converse", "bool(i32)")(theirs.fileno())
        answer.join()


def test_a_function_can_be_pickled_and_printed(scale):
    assert pickle.loads(pickle.dumps(scale))(2, ONES).tolist() == [2] * 4
    assert isinstance(scale, ts.Function)
    assert repr(scale).startswith("<tensorspan function scale: void(dim<i32> n")
    assert scale.__call__(3, ONES).tolist() == [3] * 4


def test_libffi_and_tvm_ffi_are_loaded_on_first_use(samples):
    program = """
import array, sys, tensorspan as ts
def has(name):
    return name in open("/proc/self/maps").read()
assert not has("libtensorspan_ffi")
ts.load(sys.argv[1] + "/saxpy.so")
assert has("libtensorspan_ffi") and not has("tvm_ffi")
clone = ts.load(sys.argv[1] + "/tvm_module.so").function("clone")
assert memoryview(clone(array.array("f", [5]))).tolist() == [5]
assert not {"tvm_ffi", "torch", "jax", "numpy"} & set(sys.modules)
"""
    environment = {name: value for name, value in os.environ.items() if "TVM" not in name}
    subprocess.run(
        [sys.executable, "-c", program, samples], check=True, env=environment, timeout=60
    )
