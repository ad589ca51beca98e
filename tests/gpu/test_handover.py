"""Hand-overs between torch, CuPy, JAX and Numba on a real GPU, with work still pending."""

import itertools
import threading

import numpy as np
import pytest
import tensorspan as ts
from handover_frameworks import COUNT, FRAMEWORKS, Bare, CuPy, Torch, cuda, cupy, spin, torch

pytestmark = [
    pytest.mark.filterwarnings("ignore:Grid size"),
    pytest.mark.usefixtures("no_release_is_left"),
]

PAIRS = list(itertools.product(FRAMEWORKS, repeat=2))
TURNS = 50


def hand_over(array, producer, consumer):
    """One ts.to call, under both frameworks' streams. Two streams of one framework take two."""
    if producer.name == consumer.name:
        with producer.on_stream():
            array = ts.view(array)
    with producer.on_stream(), consumer.on_stream():
        return ts.to(array, consumer.name, ignore_readonly=True)


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_consumer_waits_for_a_busy_producer_and_the_host_does_not(source, target):
    producer, consumer = FRAMEWORKS[source](), FRAMEWORKS[target]()
    still_busy = 0
    for value in range(1, TURNS + 1):
        with producer.on_stream():
            array = producer.full(value, late=True)
        shared = hand_over(array, producer, consumer)
        still_busy += producer.is_busy(array)
        with consumer.on_stream():
            assert (consumer.download(consumer.clone(shared)) == value).all()
        assert consumer.address(shared) == producer.address(array)
    assert still_busy >= TURNS - 5  # compiling, and collecting garbage, outlast the producer


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_memory_is_not_reused_under_a_slow_reader(source, target):
    producer, consumer = FRAMEWORKS[source](), FRAMEWORKS[target]()
    for value in range(1, TURNS + 1):
        with producer.on_stream():
            array = producer.full(value)
        shared = hand_over(array, producer, consumer)
        with consumer.on_stream():
            result = consumer.clone(shared, late=True)
        del array, shared
        ts.collect()
        with producer.on_stream():
            reusers = [producer.full(-1) for _ in range(4)]
        with consumer.on_stream():
            assert (consumer.download(result) == value).all()
        del reusers


def test_the_races_are_real_without_tensorspan():
    producer, consumer = Torch(), CuPy()
    stale = overwritten = 0
    for value in range(1, 11):
        with producer.on_stream(), consumer.on_stream():
            array = producer.full(value, late=True)
            stale += (cupy.asarray(array).copy().get() != value).any()
            torch.cuda.synchronize()
            result = consumer.clone(cupy.from_dlpack(array), late=True)
            del array
            producer.full(-1)
            overwritten += (result.get() != value).any()
    assert min(stale, overwritten) >= 5


@pytest.mark.parametrize("named", ["absent", 1, 2, "handle"])
def test_cai_streams_are_ordered(named):
    consumer = Torch()
    streams = {"handle": cupy.cuda.Stream(non_blocking=True), 2: cupy.cuda.Stream.ptds}
    stream = streams.get(named, cupy.cuda.Stream.null)
    for value in range(1, 6):
        with stream:
            array = cupy.zeros(COUNT, "float32")
            spin(stream.ptr)
            array.fill(value)
        source = Bare(array, stream=stream.ptr if named == "handle" else named)
        if named == "absent":
            del source.__cuda_array_interface__["stream"]
            source.__cuda_array_interface__["version"] = 2
        with consumer.on_stream():
            assert (ts.to(source, "torch") == value).all()


def test_cai_stream_none_is_ready_and_zero_is_an_error():
    array = cupy.ones(4)
    torch.cuda.synchronize()
    assert ts.to(Bare(array, stream=None), "torch").tolist() == [1] * 4
    with pytest.raises(ValueError, match="stream"):
        ts.view(Bare(array, stream=0))


def test_same_stream_hand_overs_are_captured_and_replayed():
    source = torch.zeros(COUNT, device="cuda")
    cupy.ones(1, "float32").__iadd__(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
        shared = ts.to(source + 1, "cupy")
        shared += 1
        source.copy_(ts.to(shared, "torch"))
        del shared
        ts.collect()
    for _ in range(3):
        graph.replay()
    assert (source == 6).all()


def test_close_orders_the_producer_after_the_view():
    producer, writer = Torch(), CuPy()
    with producer.on_stream(), writer.on_stream():
        array = producer.full(1)
        raw = cupy.asarray(array)
        with ts.view(array, stream=writer.stream):
            spin(writer.stream.ptr)
            raw.fill(2)
        assert (array == 2).all()


@pytest.mark.parametrize("source", FRAMEWORKS)
def test_copy_to_the_host_is_complete_on_return(source):
    producer = FRAMEWORKS[source]()
    for value in range(1, 6):
        with producer.on_stream():
            assert (ts.to(producer.full(value, late=True), "numpy", device="cpu") == value).all()


@pytest.mark.parametrize("target", FRAMEWORKS)
def test_copy_from_the_host(target):
    consumer = FRAMEWORKS[target]()
    values = np.arange(COUNT, dtype=np.float32)[::-1]
    with consumer.on_stream():
        result = consumer.clone(ts.to(values, target, device="cuda"))
        np.testing.assert_array_equal(consumer.download(result), values)


def test_pending_copy_into_pinned_memory_is_waited_for():
    producer = Torch()
    pinned = torch.zeros(COUNT).pin_memory()
    with producer.on_stream():
        pinned.copy_(producer.full(5, late=True), non_blocking=True)
        assert (ts.to(pinned, "numpy") == 5).all()


def test_a_cupy_stream_is_kept_alive():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        array = cupy.zeros(COUNT, "float32")
        spin(stream.ptr)
        array.fill(3)
        view = ts.view(array)
    del stream, array
    assert (ts.to(view, "torch") == 3).all()


@pytest.mark.parametrize("target", ["torch", "cupy"])
def test_fresh_tensors_in_a_loop_peak_at_two(target):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    for _ in range(100):
        shared = ts.to(torch.empty(8 << 20, dtype=torch.uint8, device="cuda"), target)
    del shared
    assert torch.cuda.max_memory_allocated() - before <= 16 << 20
    assert torch.cuda.memory_allocated() == before


def test_use_and_release_on_a_new_thread():
    box = [torch.arange(4.0, device="cuda")]
    seen = []

    def work():
        view = ts.view(box.pop())
        seen.append((view.device, ts.to(view, "cupy").tolist()))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [("cuda:0", [0, 1, 2, 3])]


@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_current_stream(name):
    framework = FRAMEWORKS[name]()
    assert ts.current_stream(name).cuda_stream == 0
    with framework.on_stream():
        assert ts.current_stream(name).cuda_stream == framework.stream.__cuda_stream__()[1]
        assert ts.current_stream(name, "cuda:0").cuda_stream != 0


def test_numba_launches_on_the_default_stream():
    cuda.current_context()
    assert ts.current_stream("numba").cuda_stream == 0
