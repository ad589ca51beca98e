"""Hand-overs between Paddle and GPU or pinned memory."""

import gc
import itertools
import sys
import weakref

import numpy as np
import paddle
import pytest
import tensorspan as ts
from numpy.testing import assert_array_equal
from producers import run_script
from tensorspan.conformance import gpu
from work import current_stream, is_paddles_own, place_of, read_late, upload, write_late

VALUES = np.arange(1, 25, dtype=np.float32).reshape(6, 4)
ZEROS = np.zeros_like(VALUES)
LOD = [[0, 1, 3], [0, 2, 2, 6]]


class Foreign:
    """Another framework's GPU array, which has CAI and can be watched."""

    def __init__(self, memory=None):
        self.memory = ts.copy(VALUES, "cuda:0") if memory is None else memory
        self.__cuda_array_interface__ = self.memory.__cuda_array_interface__


def is_released(reference):
    gc.collect()
    ts.collect(wait=True)
    return reference() is None


def side_stream():
    return paddle.device.stream_guard(paddle.device.Stream())


# ---- Streams


def test_the_current_stream_as_a_raw_handle():
    outside = current_stream()
    assert ts.current_stream("paddle").cuda_stream == outside
    with side_stream():
        assert ts.current_stream("paddle", "cuda").cuda_stream == current_stream() != outside
        assert ts.view(upload(VALUES)).stream.cuda_stream == current_stream()


@pytest.mark.parametrize("kind", ["Tensor", "DenseTensor"])
@pytest.mark.parametrize("place", ["gpu", "pinned"])
def test_paddles_pending_work_is_waited_for(place, kind):
    tensor = upload(ZEROS, paddle.CUDAPinnedPlace() if place == "pinned" else None)
    write_late(tensor.data_ptr(), VALUES)  # as pin_memory(blocking=False) does
    source = tensor if kind == "Tensor" else tensor.get_tensor()
    result = ts.to(source, "numpy", copy=None)
    assert (result.ctypes.data == tensor.data_ptr()) == (place == "pinned")
    assert_array_equal(result, VALUES)


def test_every_loan_waits_for_the_producer():
    memory, stream = ts.copy(ZEROS, "cuda:0"), gpu.new_stream()
    memory.stream.synchronize()
    kept = []
    for turn in range(3):
        write_late(memory.data_ptr, VALUES + turn, stream)
        with side_stream():
            kept.append(ts.to(ts.view(memory, producer_stream=stream), "paddle"))
            assert_array_equal(kept[-1].numpy(), VALUES + turn)


HOLDERS = {
    "a loan": lambda source: ts.to(source, "paddle"),
    "a view of a second loan": lambda source: [ts.to(source, "paddle")[1:] for _ in range(2)][1],
    "an import": lambda source: ts.view(upload(VALUES)),
    "a pinned loan": lambda source: ts.to(ts.copy(source, "pinned"), "paddle"),
    "current_stream": lambda source: ts.current_stream("paddle"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_bridge_holds_the_stream(holder):
    source = Foreign()
    with side_stream():
        stream = weakref.ref(paddle.device.current_stream().stream_base)
        held = HOLDERS[holder](source)
    assert not is_released(stream)
    del held, source
    assert is_released(stream)


@pytest.mark.parametrize("earlier_loans", [0, 1, 2])
def test_memory_is_held_until_paddle_has_read_it(earlier_loans):
    source = Foreign()
    reference = weakref.ref(source)
    earlier = [ts.to(source, "paddle") for _ in range(earlier_loans)]
    with side_stream():
        view = ts.to(source, "paddle")[1:]
        del source, earlier
        ts.collect(wait=True)
        result = read_late(view.data_ptr(), VALUES[1:])
        del view
        ts.collect()
        assert reference() is not None
        assert_array_equal(result.numpy(), VALUES[1:])
    assert is_released(reference)


# ---- One address, many loans


def test_inference_in_a_loop_on_one_buffer():
    layer, source = paddle.nn.Linear(4, 2), Foreign()
    expected = layer(upload(VALUES)).numpy()
    for _ in range(5):
        lent = ts.to(source, "paddle")
        assert lent.data_ptr() == source.memory.data_ptr
        out = layer(lent)  # autograd holds the loan for as long as this lives
        del lent
        assert_array_equal(out.numpy(), expected)
    reference = weakref.ref(source)
    del source
    assert not is_released(reference)
    del out
    assert is_released(reference)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_loans_of_other_sizes_and_types_end_in_any_order(order):
    source = Foreign()
    whole = ts.view(source)
    parts = whole.reshape([24]), whole.permute([1, 0]), whole.reinterpret("int32")
    views = {
        0: ts.to(
            ts.from_address(whole.data_ptr, [2], "float32", device="cuda:0", owner=whole), "paddle"
        )[:]
    }
    views |= {index: ts.to(parts[index], "paddle").detach() for index in (1, 2)}
    expected = VALUES.ravel()[:2], VALUES.T, VALUES.view(np.int32)
    reference = weakref.ref(source)
    del source, whole, parts
    for index in order:
        assert not is_released(reference)
        for key in views:
            assert_array_equal(views[key].numpy(), expected[key], strict=True)
        del views[index]
    assert is_released(reference)


def test_a_loan_lent_back_on_another_stream_is_released():
    source = Foreign()
    reference = weakref.ref(source)
    first = ts.to(source, "paddle")
    with side_stream():
        second = ts.to(Foreign(ts.view(first)), "paddle")
    del source, first
    assert_array_equal(second.numpy(), VALUES)
    del second
    assert is_released(reference)


@pytest.mark.parametrize("is_lent_already", [False, True])
def test_100_imports_with_flat_memory(is_lent_already):
    memory = ts.copy(VALUES, "cuda:0")
    first = ts.to(memory, "paddle") if is_lent_already else memory
    owners = []
    for _ in range(100):
        source = Foreign(memory if is_lent_already else None)
        owners.append(weakref.ref(source))
        lent = ts.to(source, "paddle")
        assert_array_equal(lent.numpy(), VALUES)
        assert sum(owner() is not None for owner in owners) <= 3
    del first


# ---- The CUDA Array Interface


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "uint8", "bool", "complex64"])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_cai_2_comes_back_with_the_same_fields(dtype, axes):
    values = VALUES.astype(dtype)
    tensor = upload(values).transpose(axes)
    exported = Foreign(ts.view(tensor))
    fields = exported.__cuda_array_interface__
    assert fields == {
        "version": 2,
        "data": (tensor.data_ptr(), False),
        "shape": values.transpose(axes).shape,
        "strides": None if axes == (0, 1) else values.T.strides,
        "typestr": values.dtype.str,
    }
    imported = ts.to(exported, "paddle")
    assert imported.dtype == tensor.dtype
    assert ts.view(imported).__cuda_array_interface__ == fields


def test_to_has_neither_fault_of_to_tensor():
    """paddle.to_tensor drops a reference that it does not own, and takes <f2 for bfloat16."""
    view = ts.copy(VALUES.astype(np.float16), "cuda:0")
    references = sys.getrefcount(view)
    lent = ts.to(view, "paddle")
    assert lent.dtype == paddle.float16
    del lent
    ts.collect(wait=True)
    assert (sys.getrefcount(view), view.shape) == (references, (6, 4))


# ---- Places and copies

PLACES = {
    "cpu": (paddle.CPUPlace, "Place(cpu)"),
    "cuda:0": (lambda: paddle.CUDAPlace(0), "Place(gpu:0)"),
    "pinned": (lambda: paddle.CUDAPinnedPlace(), "Place(gpu_pinned)"),
}


@pytest.mark.parametrize(("origin", "target"), list(itertools.product(PLACES, repeat=2)))
def test_copies_by_place_keep_values_and_lod(origin, target):
    source = upload(VALUES, PLACES[origin][0]())
    source.get_tensor().set_lod(LOD)
    assert ts.view(source).device == origin
    make_place, name = PLACES[target]
    assert ts.copy(source, make_place()).device == target
    result = ts.to(source, "paddle", device=make_place(), copy=True)
    assert (place_of(result), result.get_tensor().lod()) == (name, LOD)
    assert result.data_ptr() != source.data_ptr()
    assert_array_equal(result.numpy(), VALUES)


def test_pinned_memory_is_shared_as_pinned():
    pinned = ts.copy(VALUES, "pinned")
    for lent in [ts.to(pinned, "paddle") for _ in range(2)]:
        assert (lent.data_ptr(), place_of(lent)) == (pinned.data_ptr, "Place(gpu_pinned)")
    assert place_of(ts.to(pinned, "paddle", device="cpu")) == "Place(cpu)"


def test_lent_pinned_memory_is_held_until_paddle_has_uploaded_it():
    lent = ts.to(ts.copy(VALUES, "pinned"), "paddle")
    result = read_late(lent.data_ptr(), VALUES)
    del lent
    ts.collect()
    others = [ts.copy(ZEROS, "pinned") for _ in range(4)]
    assert_array_equal(result.numpy(), VALUES)
    del others


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_copy_is_paddles_own_memory(order):
    assert is_paddles_own(lambda: ts.to(VALUES, "paddle", device="gpu:0", order=order))
    copied = ts.to(VALUES, "paddle", device="gpu:0", order=order)
    assert (place_of(copied), copied.strides) == ("Place(gpu:0)", {"C": [4, 1], "F": [1, 6]}[order])
    assert_array_equal(copied.numpy(), VALUES)
    source = ts.copy(VALUES, "cuda:0")
    assert is_paddles_own(lambda: ts.to(source, "paddle", copy=True, order=order))
    assert not is_paddles_own(lambda: ts.to(source, "paddle"))


def test_gpu_memory_that_cannot_be_lent_is_copied_if_that_is_allowed():
    backwards = upload(VALUES)[::-1]
    with pytest.raises(BufferError, match="copy=None"):
        ts.to(backwards, "paddle")
    assert is_paddles_own(lambda: ts.to(backwards, "paddle", copy=None))
    assert_array_equal(ts.to(backwards, "paddle", copy=None).numpy(), VALUES[::-1])


def test_cuda_means_paddles_current_gpu():
    if paddle.device.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    paddle.set_device("gpu:1")
    try:
        with gpu.in_context():  # GPU 0's
            result = ts.to(VALUES, "paddle", device="cuda")
        assert place_of(result) == "Place(gpu:1)"
        assert_array_equal(result.numpy(), VALUES)
    finally:
        paddle.set_device("gpu:0")


@pytest.mark.skipif(not gpu.is_fake(), reason="the build is a stand-in")
def test_a_rocm_build_is_refused_by_name():
    run_script("""
        import sys
        sys.path += ["../paddle"]
        import numpy as np, paddle, pytest, relabel, tensorspan as ts

        relabel.install()
        paddle.is_compiled_with_rocm = lambda: True
        paddle.Tensor.cpu = lambda tensor: paddle.to_tensor(tensor.numpy())
        for place in paddle.CUDAPlace(0), paddle.CUDAPinnedPlace():
            tensor = paddle.to_tensor([1.0, 2.0], place=place)
            with pytest.raises(BufferError, match=r"ROCm.*cpu\\(\\)"):
                ts.view(tensor)
            assert ts.to(tensor.cpu(), "numpy").tolist() == [1, 2]
        source = ts.copy(np.ones(2), "cuda:0")
        with pytest.raises(BufferError, match='ROCm.*device="cpu"'):
            ts.to(source, "paddle")
        assert ts.to(source, "paddle", device="cpu").tolist() == [1, 1]
        assert ts.current_stream("paddle").query()
    """)
