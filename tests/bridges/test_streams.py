"""Stream ordering through the python bridge, on the fake driver, where a missing wait always shows.

The races here are twins of those in tests/gpu/test_handover.py.
"""

import ctypes
import sys
import types
import weakref

import numpy as np
import pytest
import tensorspan as ts
from producers import MISSING, CudaArray, Managed, legacy_struct, run_script

CUDA, PINNED, MANAGED = 2, 3, 13
BYTES = 16


def load_driver():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        driver.fake_cuda_count.restype = ctypes.c_int64
    except (OSError, AttributeError):
        pytest.skip(
            "needs the fake driver; run `ctest -R bridges.streams`", allow_module_level=True
        )
    pointer, i32, i64 = ctypes.c_void_p, ctypes.c_int32, ctypes.c_int64
    driver.fake_cuda_alloc.restype = driver.fake_cuda_stream_create.restype = pointer
    driver.fake_cuda_alloc.argtypes = (i32, i32, i64)
    driver.fake_cuda_fill.argtypes = (i32, pointer, pointer, i32, i64)
    driver.fake_cuda_copy.argtypes = (i32, pointer, pointer, pointer, i64)
    driver.fake_cuda_finish.argtypes = (i32, pointer)
    driver.fake_cuda_capture_begin.argtypes = driver.fake_cuda_capture_end.argtypes = (pointer,)
    return driver


fake = load_driver()


@pytest.fixture(autouse=True)
def _no_misuse():
    yield
    fake.fake_cuda_drop_waits(0)
    assert ts.collect(wait=True) == 0
    assert fake.fake_cuda_count(b"misuses") == 0


def allocate(kind=CUDA, gpu=0):
    return fake.fake_cuda_alloc(gpu, kind, BYTES)


def new_stream():
    return fake.fake_cuda_stream_create(0)


def busy_array(stream, named, kind=CUDA, **changes):
    """An array whose bytes will be 7 once `stream` has run, and whose dict names `named`."""
    address = allocate(kind)
    fake.fake_cuda_fill(0, stream, address, 7, BYTES)
    return CudaArray(address, shape=(BYTES,), typestr="|u1", stream=named, **changes)


def queue_read(tensor, stream):
    """Queues a read, and gives a function that finishes it and returns the first byte."""
    result = allocate()
    fake.fake_cuda_copy(0, stream, result, tensor.data_ptr, BYTES)

    def finish():
        fake.fake_cuda_finish(0, stream)
        return ctypes.string_at(result, 1)[0]

    return finish


@pytest.mark.parametrize(("drop_waits", "expected"), [(0, 7), (1, 0)])
@pytest.mark.parametrize("version", [2, 3])
def test_consumer_waits_for_a_busy_producer(version, drop_waits, expected):
    """Version 2 is how torch speaks, and 3 is how CuPy does."""
    producer, consumer = new_stream(), new_stream()
    source = busy_array(producer, producer if version == 3 else MISSING, version=version)
    fake.fake_cuda_drop_waits(drop_waits)
    host_waits = fake.fake_cuda_count(b"host waits")
    view = ts.view(source, stream=consumer, producer_stream=producer if version == 2 else None)
    assert fake.fake_cuda_count(b"host waits") == host_waits
    assert queue_read(view, consumer)() == expected


@pytest.mark.parametrize(("told", "expected"), [(True, 7), (False, 9)])
def test_memory_is_not_reused_under_a_slow_reader(told, expected):
    producer, consumer = new_stream(), new_stream()
    source = busy_array(producer, producer)
    address = source.__cuda_array_interface__["data"][0]
    reuse = weakref.finalize(source, fake.fake_cuda_fill, 0, producer, address, 9, BYTES)
    view = ts.view(source, stream=consumer if told else producer)
    finish_read = queue_read(view, consumer)
    del source, view
    for _ in range(2):
        fake.fake_cuda_finish(0, producer)
        ts.collect()
    assert finish_read() == expected
    ts.collect(wait=True)
    assert not reuse.alive


@pytest.mark.parametrize(
    ("version", "queued_on", "named", "expected"),
    [(2, 1, MISSING, 7), (3, 1, 1, 7), (3, 2, 2, 7), (3, 1, None, 0), (3, 1, MISSING, 0)],
    ids=["unknown", "legacy", "per thread", "none", "absent"],
)
def test_cai_stream_values(version, queued_on, named, expected):
    """A version 3 dict that names no stream says that nothing is pending, so nothing waits."""
    consumer = new_stream()
    view = ts.view(busy_array(queued_on, named, version=version), stream=consumer)
    assert queue_read(view, consumer)() == expected


def test_same_stream_hand_over_survives_capture():
    stream = new_stream()
    source = CudaArray(allocate(), stream=stream)
    fake.fake_cuda_capture_begin(stream)
    ts.view(source, stream=stream).close()
    ts.collect()
    assert fake.fake_cuda_capture_end(stream) == 1


class Producer:
    """Speaks __dlpack__ for memory that is being filled on a stream of its own."""

    def __init__(self):
        self.stream = new_stream()
        self.view = ts.view(busy_array(self.stream, self.stream))

    def __dlpack_device__(self):
        return self.view.__dlpack_device__()

    def __dlpack__(self, **keywords):
        self.given = keywords["stream"]
        return self.view.__dlpack__(**keywords)


def test_dlpack_producer_is_given_the_consumers_stream():
    producer, consumer = Producer(), new_stream()
    view = ts.view(producer, stream=consumer)
    assert producer.given == consumer
    assert queue_read(view, consumer)() == 7


@pytest.mark.parametrize("first_stream", [None, new_stream()])
def test_dlpack_producer_is_ordered_before_later_consumers(first_stream):
    consumer = new_stream()
    view = ts.view(ts.view(Producer(), stream=first_stream), stream=consumer)
    assert queue_read(view, consumer)() == 7


def test_bare_capsule_is_taken_to_be_on_the_legacy_stream():
    address, consumer = allocate(), new_stream()
    fake.fake_cuda_fill(0, None, address, 7, BYTES)
    managed = Managed(data=address, device_type=CUDA)
    assert queue_read(ts.view(managed.capsule, stream=consumer), consumer)() == 7
    ts.collect(wait=True)
    assert managed.deletions == 1


def test_export_orders_the_stream_that_dlpack_is_given():
    producer, consumer = new_stream(), new_stream()
    lent = ts.to(busy_array(producer, producer), "python")
    view = ts.view(lent.__dlpack__(stream=consumer))
    assert queue_read(view, consumer)() == 7


def test_copy_to_the_host_is_complete_on_return():
    stream = new_stream()
    source = busy_array(stream, stream)
    with pytest.raises(BufferError, match="on device cuda:0"):
        ts.to(source, "numpy")
    assert ts.to(source, "numpy", device="cpu").tolist() == [7] * BYTES


@pytest.mark.parametrize("kind", [PINNED, MANAGED])
@pytest.mark.parametrize("target", ["numpy", "torch"])
def test_host_frameworks_share_pinned_and_managed_memory(request, target, kind):
    if target == "torch":
        request.getfixturevalue("torch")
    stream = new_stream()
    source = busy_array(stream, stream, kind)
    shared = np.asarray(ts.to(source, target, device="cpu", copy=False))
    assert shared.ctypes.data == source.__cuda_array_interface__["data"][0]
    assert shared.tolist() == [7] * BYTES


def test_a_cpu_build_says_that_it_cannot_use_cuda(torch):
    if torch.version.cuda:
        pytest.skip("this torch was built for CUDA")
    with pytest.raises(BufferError, match="cannot use CUDA"):
        ts.to(CudaArray(allocate()), "torch")


def test_device_comes_from_the_pointer():
    assert ts.view(CudaArray(allocate(gpu=1))).device == "cuda:1"


def test_a_new_thread_keeps_to_the_tensors_gpu():
    printed = run_script("""
        import threading
        from test_streams import CudaArray, allocate, fake, ts
        box = [ts.view(CudaArray(allocate(gpu=1)))]

        def work():
            view = box.pop()
            print(view.stream.query(), ts.copy(view).device, ts.to(view, "numpy", device="cpu"))

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        print(ts.collect(wait=True), *map(fake.fake_cuda_count, (b"contexts 0", b"misuses")))
    """)
    assert printed == "True cuda:1 [0. 0. 0. 0.]\n0 0 0\n"


def test_cuda_works_in_a_child_only_if_the_parent_has_not_used_it():
    printed = run_script("""
        import os, weakref
        from test_streams import CudaArray, allocate, np, ts

        def use_cuda_in_a_child(inherited):
            if os.fork() == 0:
                try:
                    print(ts.copy(inherited, "cuda").device, flush=True)
                except RuntimeError as error:
                    print("refused" if "spawn" in str(error) else error, flush=True)
                inherited.close()
                os._exit(0)
            os.wait()

        use_cuda_in_a_child(ts.view(ts.to(np.zeros(4), "numpy", copy=True)))
        source = CudaArray(allocate())
        weakref.finalize(source, print, "freed", flush=True)
        view = ts.view(source)
        del source
        use_cuda_in_a_child(view)
    """)
    assert printed == "cuda:0\nrefused\nfreed\n"


@pytest.mark.parametrize("address", [0, None, 0xBAD0])
@pytest.mark.parametrize("shape", [(0,), (2, 0, 3)])
def test_an_empty_arrays_pointer_is_never_queried(shape, address):
    queries = fake.fake_cuda_count(b"cuPointerGetAttributes")
    view = ts.view(CudaArray(address, shape=shape))
    assert (view.shape, view.dtype) == (shape, "float32")
    assert fake.fake_cuda_count(b"cuPointerGetAttributes") == queries


def test_partial_strides_and_read_only_survive_cai():
    source = CudaArray(0, data=(allocate(), True), shape=(3,), strides=(5,), version=2)
    view = ts.view(source)
    assert source.__cuda_array_interface__.items() <= view.__cuda_array_interface__.items()
    with pytest.raises(BufferError, match="stride"):
        view.__dlpack__(max_version=(1, 0))


def test_big_endian_cai_is_refused_or_swapped():
    address = allocate()
    ctypes.memmove(address, np.array([1.0], ">f8").tobytes(), 8)
    source = CudaArray(address, shape=(1,), typestr=">f8")
    with pytest.raises(BufferError, match="byte order"):
        ts.view(source)
    assert ts.to(source, "numpy", device="cpu").tolist() == [1.0]


@pytest.mark.parametrize(
    ("changes", "error", "word"),
    [
        ({"stream": 0}, ValueError, "stream"),
        ({"stream": -1}, ValueError, "stream"),
        ({"stream": "1"}, ValueError, "stream"),
        ({"data": MISSING}, ValueError, "data"),
        ({"data": (0, False)}, ValueError, "data"),
        ({"data": b"1234" * 4}, ValueError, "data"),
        ({"shape": MISSING}, ValueError, "shape"),
        ({"shape": (2**40, 2**40)}, ValueError, "shape"),
        ({"version": 4}, ValueError, "version"),
        ({"version": -1}, ValueError, "version"),
        ({"typestr": "<V2"}, BufferError, "typestr"),
        ({"mask": object()}, BufferError, "mask"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_malformed_cai(changes, error, word):
    source = CudaArray(allocate(), **changes)
    before = sys.getrefcount(source)
    with pytest.raises(error, match=word):
        ts.view(source)
    assert sys.getrefcount(source) == before


def test_cai_must_be_a_dict():
    source = CudaArray(0)
    source.__cuda_array_interface__ = [("shape", (4,))]
    with pytest.raises(ValueError, match="dict"):
        ts.view(source)


def test_memory_lent_to_tensorflow_is_held_until_its_devices_have_finished(tensorflow, monkeypatch):
    """TensorFlow drops a kernel's inputs as soon as it has queued the kernel."""
    sync_devices = tensorflow.test.experimental.sync_devices
    events = []

    def watched_sync():
        sync_devices()
        events.append("synchronized")

    monkeypatch.setattr(tensorflow.test.experimental, "sync_devices", watched_sync)
    source = CudaArray(allocate(PINNED), stream=None)
    weakref.finalize(source, events.append, "released")
    lent = ts.to(source, "tensorflow")
    assert tensorflow.reduce_sum(lent).numpy() == 0
    del source, lent
    ts.collect(wait=True)
    assert events == ["synchronized", "released"]


def test_a_pinned_warp_array_is_read_after_warps_stream(warp, monkeypatch):
    """Warp finds no GPU on the fake driver, so it is given one with a busy stream."""
    stream, address = new_stream(), allocate(PINNED)
    gpu = types.SimpleNamespace(ordinal=0, stream=types.SimpleNamespace(cuda_stream=stream))
    monkeypatch.setattr(warp, "is_cuda_available", lambda: True)
    monkeypatch.setattr(warp, "get_cuda_device", lambda: gpu)
    pinned = warp.array(ptr=address, shape=BYTES, dtype=warp.uint8, device="cpu", pinned=True)
    fake.fake_cuda_fill(0, stream, address, 7, BYTES)
    assert ts.to(pinned, "numpy").tolist() == [7] * BYTES


@pytest.mark.parametrize(
    ("visible", "parts", "numbers"),
    [([0, 1], None, [0, 1]), ([1], None, [0, 0]), ([0, 1], 3 * ["part"], [0, 3])],
    ids=["all", "one hidden", "split"],
)
def test_tensorflow_is_given_its_own_number_for_a_gpu(tensorflow, visible, parts, numbers):
    """This build has no GPUs. So it is told of two, and its import gives back the capsule. The
    bridge reaches that by way of the public function while TensorFlow has no context."""
    from tensorflow.python import pywrap_tfe
    from tensorflow.python.eager import context

    config = tensorflow.config
    gpus = [config.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(2)]
    unstarted = types.SimpleNamespace(_handle=None, ensure_initialized=lambda: None)
    sources = [CudaArray(allocate(gpu=gpu)) for gpu in range(2)]
    ts.view(tensorflow.ones(1))  # loads the bridge
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "list_physical_devices", lambda _: gpus)
        patch.setattr(config, "list_logical_devices", lambda _: gpus)
        patch.setattr(config, "get_visible_devices", lambda _: [gpus[i] for i in visible])
        patch.setattr(config, "get_logical_device_configuration", lambda _: parts)
        patch.setattr(context, "_context", unstarted)
        patch.setattr(pywrap_tfe, "TFE_FromDlpackCapsule", lambda capsule, _: capsule)
        capsules = {gpu: ts.to(sources[gpu], "tensorflow") for gpu in visible}
        if 0 not in visible:
            with pytest.raises(BufferError, match=r'cuda:0 is not among.*device="cuda:1"'):
                ts.to(sources[0], "tensorflow")
            capsules[0] = ts.to(sources[0], "tensorflow", device="cuda:1")
    assert [legacy_struct(capsules[gpu]).tensor.device_id for gpu in range(2)] == numbers
