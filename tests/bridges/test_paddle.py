import gc
import itertools
import threading

import numpy as np
import pytest
import tensorspan as ts
from producers import Managed, watched


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_one_address_lent_three_times(paddle, order):
    """Paddle's own import would lose two of these deleters, and run the third too early."""
    source, is_held = watched()
    lent = dict(enumerate(ts.to(part, "paddle") for part in (source[:8], source[:4], source)))
    del source
    for index in order:
        assert is_held()
        assert all(tensor.tolist() == list(range(len(tensor))) for tensor in lent.values())
        del lent[index]
        gc.collect(0)
    assert not is_held()


@pytest.mark.parametrize("first_survives_as_a_view", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64", "complex128"])
def test_a_second_loan_keeps_layout_and_type(paddle, dtype, first_survives_as_a_view):
    source = (np.arange(24) % 5).astype(dtype).reshape(4, 6)
    first = ts.to(source, "paddle")
    if first_survives_as_a_view:
        first = first[1:]
    repeated = np.lib.stride_tricks.as_strided(source, (50,), (0,))
    for part in source, source.T, source[::2, ::3], source[0, 0, ...], repeated:
        again = ts.to(part, "paddle")
        assert again.data_ptr() == source.ctypes.data
        assert again.stop_gradient
        np.testing.assert_array_equal(again.numpy(), part, strict=True)


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_a_second_loan_of_a_type_that_paddle_takes_no_views_of(paddle, dtype):
    source = ~np.arange(24, dtype=dtype).reshape(4, 6)
    parts = source, source, source.T, source[::2, ::3], source[0, 0, ...]
    for part, lent in [(part, ts.to(part, "paddle")) for part in parts]:
        assert lent.data_ptr() == source.ctypes.data
        np.testing.assert_array_equal(ts.to(lent, "numpy"), part, strict=True)


def test_second_loans_are_separate_tensors(paddle):
    source = np.zeros((2, 3), np.float32)
    first = ts.to(source, "paddle")
    first.stop_gradient = False
    second = ts.to(source, "paddle")
    assert second.stop_gradient
    second.reshape_([6])
    assert first.shape == [2, 3]


def test_lending_in_a_loop_holds_nothing_back(paddle):
    source, is_held = watched()
    for _ in range(100):
        lent = ts.to(source, "paddle")
    del source, lent
    gc.collect(0)
    assert not is_held()


@pytest.mark.timeout(120, method="thread")
def test_a_loan_of_a_loan_is_released_without_deadlock(paddle):
    source, is_held = watched()
    outer = ts.to(ts.to(source, "paddle")[1:], "paddle")
    del source, outer
    for _ in range(3):
        gc.collect(0)
    assert not is_held()


def test_release_from_another_thread(paddle):
    source, is_held = watched()
    box = [ts.to(source, "paddle")]
    del source
    thread = threading.Thread(target=box.clear)
    thread.start()
    thread.join()
    ts.collect()
    assert not is_held()


def test_byte_offset_is_not_lost(paddle):
    managed = Managed(byte_offset=8)
    assert ts.to(managed.capsule, "paddle").tolist() == [2, 3, 4, 5]
    ts.collect()
    assert managed.deletions == 1


def test_negative_strides_leave_paddle_but_do_not_enter(paddle):
    backwards = paddle.arange(3.0)[::-1]
    assert ts.to(backwards, "numpy").tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="axis 0"):
        ts.to(np.arange(3.0)[::-1], "paddle")


def test_bfloat16_is_never_mistaken(paddle, torch):
    source = paddle.to_tensor([1.5, -2.0], "bfloat16")
    shared = ts.to(source, "torch")
    assert (shared.dtype, shared.tolist()) == (torch.bfloat16, [1.5, -2.0])
    assert ts.to(shared, "paddle").dtype == paddle.bfloat16
    with pytest.raises(BufferError, match="uint16"):
        ts.to(np.ones(2, np.uint16), "paddle")


def test_gradients_need_detach(paddle):
    weight = paddle.nn.Linear(2, 2).weight
    with pytest.raises(BufferError, match="detach=True"):
        ts.to(weight, "numpy")
    assert ts.to(weight, "numpy", detach=True).ctypes.data == weight.data_ptr()
    assert not weight.stop_gradient


def test_a_view_outlasts_the_tensors_data(paddle):
    source = paddle.ones([1 << 22])
    shared = ts.to(source, "numpy")
    source._clear_data()
    paddle.zeros([1 << 22])
    assert shared.all()


def test_what_paddle_cannot_hold_is_refused(paddle):
    with pytest.raises(BufferError, match="sparse"):
        ts.view(paddle.eye(2).to_sparse_coo(2))
    with pytest.raises(BufferError, match="9"):
        ts.to(np.zeros((1,) * 10), "paddle")


def test_current_stream_without_a_gpu(paddle):
    if paddle.is_compiled_with_cuda():
        pytest.skip("this Paddle was built for CUDA")
    assert ts.current_stream("paddle").query()
    with pytest.raises(BufferError, match="CUDA"):
        ts.current_stream("paddle", "cuda")
