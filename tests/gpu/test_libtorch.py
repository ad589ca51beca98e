"""The libtorch bridge on a real GPU. Python's torch makes the work, in the same libtorch."""

import ctypes

import numpy as np
import pytest
import tensorspan as ts

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU that torch can use", allow_module_level=True)

from tensorspan.conformance import capi  # noqa: E402
from tensorspan.conformance.frameworks_native import Handle, LibTorch  # noqa: E402

COUNT = 1024
pytestmark = pytest.mark.usefixtures("no_release_is_left")

SPIN_CYCLES = 20_000_000  # about 10 ms
TURNS = 10

libtorch = LibTorch()


class StreamInfo(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("size", "device_type", "device_id", "reserved")),
        *((name, ctypes.c_int64) for name in ("stream", "context", "release")),
    )


def current_stream(device_id):
    info = StreamInfo(ctypes.sizeof(StreamInfo))
    arguments = capi.bridge("libtorch"), capi.DEVICES["cuda"], device_id, ctypes.byref(info)
    capi.call(capi.core.tspan_bridge_current_stream, *arguments)
    return info.device_type, info.device_id, info.stream


def import_tensor(tensor):
    """A tspan_tensor on the current stream, by way of an AtenTensorHandle."""
    handle = libtorch.wrap(tensor)
    return capi.import_from("libtorch", handle.pointer.value)


def export_tensor(imported):
    """Consumes a tspan_tensor, and gives torch's tensor for the current stream."""
    return libtorch.unwrap(Handle("libtorch", capi.export_to("libtorch", imported)))


def test_the_current_stream_is_torchs():
    cuda, legacy = capi.DEVICES["cuda"], 1
    assert current_stream(0) == current_stream(-1) == (cuda, 0, legacy)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert current_stream(0) == (cuda, 0, side.cuda_stream)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_a_strided_tensor_is_shared_both_ways(dtype):
    source = torch.arange(24, device="cuda").to(dtype).reshape(4, 6)[1:, ::2].t()
    back = export_tensor(import_tensor(source))
    assert back.device == source.device and back.dtype == dtype
    assert (back.data_ptr(), back.stride()) == (source.data_ptr(), source.stride())
    assert torch.equal(back, source)


def test_foreign_and_empty_memory_is_wrapped():
    values = np.arange(COUNT, dtype=np.float32)
    foreign = ts.copy(values, "cuda:0")
    wrapped = libtorch.unwrap(libtorch.receive(foreign))
    assert wrapped.is_cuda and wrapped.data_ptr() == foreign.data_ptr
    foreign.close()
    assert np.array_equal((wrapped + 1).cpu().numpy(), values + 1)

    empty = export_tensor(import_tensor(torch.empty((2, 0, 3), device="cuda")))
    assert empty.is_cuda and empty.shape == (2, 0, 3)


def test_a_lazy_conjugate_is_refused():
    with pytest.raises(BufferError, match="conjugate"):
        import_tensor(torch.tensor([1 + 2j], device="cuda").conj())


def test_the_consumer_waits_for_a_busy_producer_and_the_host_does_not():
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    still_busy = 0
    for value in range(1, TURNS + 1):
        with torch.cuda.stream(producer):
            source = torch.zeros(COUNT, device="cuda")
            torch.cuda._sleep(SPIN_CYCLES)
            imported = import_tensor(source.fill_(value))
        with torch.cuda.stream(consumer):
            shared = export_tensor(imported)
            still_busy += not producer.query()
            assert (shared.clone().cpu() == value).all()
    assert still_busy >= TURNS - 2  # loading kernels may outlast the producer


def test_memory_is_not_reused_under_a_slow_reader():
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    for value in range(1, TURNS + 1):
        with torch.cuda.stream(producer):
            imported = import_tensor(torch.full((COUNT,), value, device="cuda"))
        with torch.cuda.stream(consumer):
            shared = export_tensor(imported)
            torch.cuda._sleep(SPIN_CYCLES)
            seen = shared.clone()
            del shared
        with torch.cuda.stream(producer):
            torch.full((COUNT,), -1, device="cuda")
        torch.cuda.synchronize()
        assert (seen.cpu() == value).all()


def test_torchs_memory_is_given_back():
    before = torch.cuda.memory_allocated()
    shared = export_tensor(import_tensor(torch.ones(1 << 20, device="cuda")))
    ts.collect(wait=True)
    assert torch.cuda.memory_allocated() >= before + (4 << 20)
    del shared
    ts.collect(wait=True)
    assert torch.cuda.memory_allocated() <= before
