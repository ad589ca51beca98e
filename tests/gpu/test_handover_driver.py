"""What the core takes for granted about the CUDA driver, and the fake one therefore imitates."""

import concurrent.futures
import ctypes
import weakref

import pytest
import tensorspan as ts
from handover_frameworks import COUNT, Bare, cupy, spin, torch

pytestmark = pytest.mark.usefixtures("no_release_is_left")

driver = ctypes.CDLL("libcuda.so.1")

STREAMS = {"blocking": cupy.cuda.Stream, "per-thread": lambda: cupy.cuda.Stream.ptds}


def on_new_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def current_context():
    context = ctypes.c_void_p()
    assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


def busy_array(stream, value):
    with stream:
        array = cupy.zeros(COUNT, "float32")
        array.fill(-1)  # the first use of this kernel outlasts the spin
        spin(stream.ptr, milliseconds=200)
        array.fill(value)
    assert not stream.done
    return array


@pytest.mark.parametrize("call", [lambda function: function(), on_new_thread], ids=["here", "away"])
@pytest.mark.parametrize("kind", STREAMS)
def test_the_legacy_stream_stands_for_those_that_it_orders_with(kind, call):
    legacy, stream = ts.current_stream("torch"), STREAMS[kind]()
    array = busy_array(stream, 1)
    assert not call(legacy.query)
    call(legacy.synchronize)
    assert stream.done

    array = busy_array(stream, 2)
    view = ts.view(Bare(array, stream=1))
    call(lambda: view.__cuda_array_interface__)
    assert stream.done

    source = Bare(busy_array(stream, 3), stream=2 if kind == "per-thread" else 1)
    reference, box = weakref.ref(source), [ts.view(source)]
    del source
    call(box.clear)
    assert reference() is not None
    assert ts.collect(wait=True) == 0
    assert stream.done and reference() is None


def test_a_thread_without_a_context_can_use_a_stream_and_is_left_without():
    producer, consumer = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    array = busy_array(producer, 4)
    with producer:
        view = ts.view(array)

    def work():
        assert current_context() is None
        assert not view.stream.query()
        with ts.view(view, stream=consumer) as ordered:
            ordered.stream.synchronize()
        assert current_context() is None

    on_new_thread(work)
    assert producer.done


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
@pytest.mark.parametrize("call", [lambda function: function(), on_new_thread], ids=["here", "away"])
def test_queries_and_releases_do_not_break_a_capture(call, mode):
    counter = torch.zeros(1, device="cuda").add_(0)
    other, capturing = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    legacy = ts.current_stream("torch")
    torch.cuda.synchronize()
    with other:
        outside = ts.current_stream("cupy")
    parked, alive = (ts.view(Bare(busy_array(other, 5), stream=other.ptr)) for _ in range(2))
    del parked
    graph = torch.cuda.CUDAGraph()

    def disturb():
        assert not outside.query()
        legacy.query()
        for refused in inside.query, inside.synchronize:
            with pytest.raises(RuntimeError, match="capture"):
                refused()
        with pytest.raises(RuntimeError, match="capture"):
            ts.view(alive, stream=inside)
        ts.view(Bare(counter, version=3, stream=inside.cuda_stream)).close()
        assert ts.collect() == 2
        assert ts.collect(wait=True) == 1
        assert ts.view(alive, stream=inside).stream == inside

    with torch.cuda.stream(capturing):
        inside = ts.current_stream("torch")
        graph.capture_begin(capture_error_mode=mode)
        try:
            counter.add_(1)
            call(disturb)
            counter.add_(1)
        finally:
            graph.capture_end()
    graph.replay()
    assert counter.item() == 2


def test_the_legacy_stream_is_left_alone_while_a_blocking_one_captures():
    array, capturing = cupy.zeros(1, "float32"), cupy.cuda.Stream()
    array += 0
    legacy, box = ts.current_stream("cupy"), [ts.view(Bare(array, stream=1))]
    with capturing:
        capturing.begin_capture()
        array += 1
        with pytest.raises(RuntimeError, match="capture"):
            legacy.query()
        box.clear()
        assert ts.collect(wait=True) == 1
        graph = capturing.end_capture()
    graph.launch()
    assert array.item() == 1
