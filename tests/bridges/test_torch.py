import mmap
import platform

import numpy as np
import pytest
import tensorspan as ts
from producers import queue_release, watched


def test_negative_strides_are_refused_or_copied(torch):
    source = np.arange(3.0)[::-1]
    with pytest.raises(BufferError, match="axis 0"):
        ts.to(source, "torch")
    assert ts.to(source, "torch", copy=None).tolist() == [2, 1, 0]


def test_gaps_and_broadcasts_are_shared(torch):
    source = np.arange(10)
    assert ts.to(source[::2], "torch").stride() == (2,)
    assert ts.to(torch.tensor([7]).expand(10), "numpy").strides == (0,)


def test_partial_strides_are_refused_or_copied(torch):
    source = np.array([(1, 0), (2, 0), (3, 0)], [("value", "f4"), ("pad", "u1")])["value"]
    with pytest.raises(BufferError, match="stride"):
        ts.to(source, "torch")
    assert ts.to(source, "torch", copy=None).tolist() == [1, 2, 3]


@pytest.mark.parametrize("target", ["numpy", "torch"])
def test_lazy_conjugate_and_sign_are_refused_or_applied(torch, target):
    conjugate = torch.tensor([1 + 2j]).conj()
    for source, word, value in (conjugate, "conjugat", 1 - 2j), (conjugate.imag, "negat|sign", -2):
        with pytest.raises(BufferError, match=word):
            ts.to(source, target)
        assert ts.to(source, target, copy=None).tolist() == [value]


def test_read_only_needs_consent(torch):
    source = np.arange(3)
    source.flags.writeable = False
    with pytest.raises(BufferError, match="ignore_readonly"):
        ts.to(ts.to(source, "numpy"), "torch")
    assert ts.to(source, "torch", ignore_readonly=True).data_ptr() == source.ctypes.data
    assert ts.to(source, "torch", copy=None).data_ptr() != source.ctypes.data


def test_copy_policy(torch):
    source = np.arange(3)
    assert ts.to(source, "torch", copy=None).data_ptr() == source.ctypes.data
    copied = ts.to(source, "torch", copy=True)
    assert copied.data_ptr() != source.ctypes.data
    assert copied.tolist() == [0, 1, 2]


def test_gradients_need_detach(torch):
    parameter = torch.nn.Parameter(torch.ones(2))
    assert ts.framework_of(parameter) == "torch"
    for copy in False, None, True:
        with pytest.raises(BufferError, match="detach=True"):
            ts.to(parameter, "numpy", copy=copy)
    assert ts.to(parameter, "numpy", detach=True).ctypes.data == parameter.data_ptr()
    assert parameter.requires_grad


def test_every_dtype_comes_back_unchanged(torch):
    names = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
        float64 complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2
        float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2"""
    for name in names.split():
        source = torch.zeros(16, dtype=torch.uint8).view(getattr(torch, name))
        assert ts.view(source).dtype == name
        back = ts.to(source, "torch")
        assert (back.dtype, back.shape) == (source.dtype, source.shape)


def test_a_view_outlasts_changes_to_the_tensor(torch):
    source = torch.ones(1024, 4096)
    view = ts.view(source)
    source.t_()
    assert view.shape == (1024, 4096)
    source.data = torch.zeros(1)
    source.set_()
    torch.zeros(1024, 4096)
    assert ts.to(view, "numpy").all()


def test_tensors_without_plain_memory_are_refused(torch):
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        fake = torch.ones(3)
    for source in fake, torch.eye(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises(BufferError):
            ts.view(source)
    with pytest.raises(BufferError):
        torch.vmap(ts.view)(torch.ones(2, 2))


def test_a_refusal_names_the_way_out_and_no_stack_frames(torch):
    quantized = torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8)
    for source in quantized, torch.ones(2, device="meta"):
        with pytest.raises(BufferError, match="dequantize") as caught:
            ts.view(source)
        assert "\n" not in str(caught.value)


@pytest.mark.parametrize("offset", [0, 5, 1 << 30])
def test_a_slice_of_missing_storage_is_refused(torch, offset):
    """Its address is the bare offset. Sharded training frees its parameters' storage so."""
    freed = torch.empty(offset + 3, dtype=torch.uint8)[offset:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(offset + 3)[offset:]
    for source in freed, fake, torch._efficientzerotensor(offset + 3)[offset:]:
        with pytest.raises(BufferError, match="no memory"):
            ts.view(source)


def test_memory_at_a_low_address_is_shared(torch):
    map_32bit = 0x40 if platform.machine() == "x86_64" else 0
    memory = mmap.mmap(-1, 8, mmap.MAP_PRIVATE | map_32bit)
    memory[5] = 7
    assert ts.to(torch.frombuffer(memory, dtype=torch.uint8)[5:], "numpy").tolist() == [7, 0, 0]


@pytest.mark.parametrize("count", [16, 0])
def test_memory_is_held_until_the_last_view_goes(torch, count):
    source, is_held = watched()
    part = ts.to(source[:count], "torch")[2:]
    del source
    assert is_held() or count == 0
    del part
    assert not is_held()


def test_current_stream_without_a_gpu(torch):
    if torch.cuda.is_available():
        pytest.skip("this torch has a GPU")
    stream = ts.current_stream("torch")
    assert stream.query()
    with pytest.raises(AttributeError):
        _ = stream.cuda_stream
    with pytest.raises(BufferError, match="CUDA"):
        ts.current_stream("torch", "cuda")


def test_a_queued_release_that_changes_the_tensor_runs_before_it_is_described(torch):
    source, larger = torch.zeros(4), torch.ones(1000, 1000)

    class Meddler(bytearray):
        def __del__(self):
            source.set_(larger)

    queue_release(Meddler(4))
    view = ts.view(source)
    assert (view.shape, view.data_ptr) == ((1000, 1000), larger.data_ptr())
