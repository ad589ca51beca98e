import mmap

import numpy as np
import pytest
import tensorspan as ts
from producers import watched


def test_any_item_strides_are_shared(warp):
    base = np.arange(24, dtype=np.float32).reshape(4, 6)
    for source in base, base.T, base[1:, ::2], base[::-1]:
        shared = ts.to(source, "warp")
        assert shared.ptr == source.ctypes.data
        np.testing.assert_array_equal(shared.numpy(), source, strict=True)
        np.testing.assert_array_equal(shared.contiguous().numpy(), source, strict=True)
        assert ts.to(shared, "numpy").__array_interface__ == source.__array_interface__


def test_vectors_become_trailing_axes(warp):
    source = warp.array([(1, 2, 3), (4, 5, 6)], dtype=warp.vec3, device="cpu")
    assert ts.to(source, "numpy").tolist() == [[1, 2, 3], [4, 5, 6]]


def test_bfloat16_is_not_uint16(warp, torch):
    shared = ts.to(torch.tensor([1.5], dtype=torch.bfloat16), "warp")
    assert shared.dtype is warp.bfloat16
    assert ts.to(shared, "torch").tolist() == [1.5]
    assert ts.view(warp.zeros(1, dtype=warp.uint16, device="cpu")).dtype == "uint16"


def test_an_older_warp_refuses_bfloat16_by_name(warp, monkeypatch):
    monkeypatch.delattr(warp, "bfloat16", raising=False)
    with pytest.raises(BufferError, match="no dtype bfloat16; upgrade"):
        ts.to(ts.empty(2, "bfloat16"), "warp", copy=None)


@pytest.mark.parametrize("shape", [(0,), (2, 0, 3)])
def test_empty_arrays(warp, shape):
    assert ts.to(ts.to(np.zeros(shape, np.int8), "warp"), "numpy").shape == shape


def test_what_warp_cannot_hold_is_refused(warp):
    repeat = np.lib.stride_tricks.as_strided
    byte = np.zeros(1, np.uint8)
    for source in (
        np.zeros((), np.float32),
        np.zeros((1,) * 5, np.float32),
        np.zeros(2, np.complex64),
        repeat(byte, (2**31,), (0,)),
        repeat(byte, (2,), (2**31,)),
    ):
        with pytest.raises(BufferError):
            ts.to(source, "warp")


def test_gradients_need_detach(warp):
    source = warp.zeros(2, dtype=float, device="cpu", requires_grad=True)
    with pytest.raises(BufferError, match="detach=True"):
        ts.view(source)
    assert ts.view(source, detach=True).data_ptr == source.ptr


def test_memory_is_held_until_the_last_view_goes(warp):
    source, is_held = watched()
    part = ts.to(source, "warp").reshape((4, 4))[1:]
    del source
    assert is_held()
    del part
    assert not is_held()


def test_current_stream_of_the_cpu(warp):
    with warp.ScopedDevice("cpu"):
        assert not hasattr(ts.current_stream("warp"), "cuda_stream")


def test_a_stride_beyond_32_bits_is_copied_if_that_is_allowed(warp):
    memory = mmap.mmap(-1, 2**31 + 1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    source = np.frombuffer(memory, np.uint8)[:: 2**31]
    source[:] = 3, 4
    with pytest.raises(BufferError, match=r"axis 0.*copy=None"):
        ts.to(source, "warp")
    assert ts.to(source, "warp", copy=None).numpy().tolist() == [3, 4]
