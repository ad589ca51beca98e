"""Stream objects, `stream=` and `producer_stream=`, and what keeps a stream alive."""

import ctypes
import types
import weakref

import pytest
import tensorspan as ts

SPELLINGS = {
    "protocol": lambda stream: stream,
    "int": lambda stream: stream.handle,
    "cuda_stream": lambda stream: types.SimpleNamespace(cuda_stream=stream.handle),
    "ptr": lambda stream: types.SimpleNamespace(ptr=stream.handle, wait_event=None),
    "Stream": lambda stream: ts.empty(1, "int8", "cuda", stream=stream).stream,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_view_is_ordered_on_its_stream_without_a_host_wait(fake, spelling):
    tensor, stream = fake.busy(), fake.stream()
    argument = SPELLINGS[spelling](stream)
    waits = fake.count("host waits")
    view = ts.view(tensor, stream=argument)
    assert (fake.count("host waits"), fake.peek(view)) == (waits, 0)
    assert view.stream.__cuda_stream__() == (0, stream.handle)
    view.stream.synchronize()
    assert fake.peek(view) == 7
    del view, argument


def test_memory_is_not_taken_for_a_stream(fake):
    with pytest.raises(TypeError, match="stream must be"):
        ts.view(fake.busy(), stream=types.SimpleNamespace(ptr=4096))


@pytest.mark.parametrize("default", [0, 1, 2])
def test_the_default_stream(fake, default):
    stream = ts.view(fake.busy(), stream=default).stream
    assert stream.cuda_stream == 0
    assert repr(stream) == "<tensorspan.Stream default on cuda:0>"
    assert stream == ts.empty(1, "int8", "cuda:0").stream != ts.empty(1, "int8", "cuda:1").stream


def test_no_stream_and_minus_one_order_nothing(fake):
    tensor = fake.busy()
    calls = fake.count("calls")
    assert ts.view(tensor).stream == ts.view(tensor, stream=-1).stream == tensor.stream
    assert fake.count("calls") == calls


def test_the_hosts_stream_waits(fake):
    view = ts.view(fake.busy(), stream=ts.current_stream("numpy"))
    assert fake.peek(view) == 7


def test_query_wait_and_synchronize(fake):
    tensor = fake.busy()
    other = ts.empty(1, "int8", "cuda", stream=fake.stream()).stream
    assert tensor.stream.query() is False
    other.wait(tensor.stream)
    assert fake.peek(tensor) == 0
    other.synchronize()
    assert fake.peek(tensor) == 7


@pytest.mark.parametrize("names_a_consumer", [False, True])
def test_producer_stream_speaks_for_an_object_that_cannot(fake, names_a_consumer):
    memory, producer = ts.copy(bytes(16), "cuda"), fake.stream()
    array = type("Array", (), {"__cuda_array_interface__": memory.__cuda_array_interface__})()
    fake.fill(memory, 7, producer)
    ts.view(array).stream.synchronize()
    assert fake.peek(memory) == 0
    view = ts.view(
        array, producer_stream=producer, stream=fake.stream() if names_a_consumer else None
    )
    del producer
    view.stream.synchronize()
    assert fake.peek(memory) == 7
    view.close()


@pytest.mark.parametrize(("closes", "expected"), [(True, 9), (False, 7)])
def test_close_orders_the_producer_after_the_view(fake, closes, expected):
    tensor = fake.busy()
    view = ts.view(tensor, stream=fake.stream())
    fake.fill(view, 9)
    if closes:
        view.close()
    tensor.stream.synchronize()
    assert fake.peek(tensor) == expected


def test_a_close_that_fails_can_be_tried_again(fake):
    view = ts.view(fake.busy(), stream=fake.stream())
    fake.library.fake_cuda_fail_call(ctypes.c_int64(1), 999)
    with pytest.raises(RuntimeError):
        view.close()
    assert view.shape == (16,)
    view.close()


@pytest.mark.parametrize(
    "make",
    [
        lambda stream: ts.empty(4, "int8", "cuda", stream=stream),
        lambda stream: ts.copy(b"abcd", "cuda", stream=stream),
        lambda stream: ts.view(ts.empty(4, "int8", "cuda"), stream=stream),
        lambda stream: ts.view(ts.empty(4, "int8", "cuda", stream=stream)).stream,
        lambda stream: ts.empty(4, "int8", "cuda", stream=stream).__dlpack__(stream=-1),
    ],
)
def test_a_stream_object_lives_as_long_as_what_is_bound_to_it(fake, make):
    stream = fake.stream()
    result, reference = make(stream), weakref.ref(stream)
    del stream
    ts.collect(wait=True)
    assert reference() is not None
    del result
    ts.collect(wait=True)
    assert reference() is None


def test_a_call_that_fails_lets_go_of_its_stream(fake):
    stream = fake.stream()
    reference = weakref.ref(stream)
    with pytest.raises(TypeError):
        ts.view("text", stream=stream)
    with pytest.raises(ValueError):
        ts.empty(-1, "int8", "cuda", stream=stream)
    del stream
    assert reference() is None


def test_passing_a_stream_on_does_not_pile_tensors_up(fake):
    tensor = ts.empty(4, "int8", "cuda", stream=fake.stream())
    before = fake.count("allocations")
    for _ in range(50):
        tensor = ts.empty(4, "int8", "cuda", stream=tensor.stream)
    ts.collect(wait=True)
    tensor.stream.synchronize()
    assert fake.count("allocations") == before


def test_collect_counts_what_waits_for_a_stream(fake):
    view = ts.view(fake.busy(), stream=fake.stream())
    fake.fill(view, 9)
    del view
    assert ts.collect() > 0
    assert ts.collect(wait=True) == 0


def test_copy_into_out_is_ordered_with_both(fake):
    source, out, stream = fake.busy(), fake.busy(), fake.stream()
    fake.fill(source, 9)
    ts.copy(source, out=out, stream=stream)
    out.stream.synchronize()
    assert fake.peek(out) == 9


@pytest.mark.parametrize("named", [None, 1, 2, "handle"])
def test_dlpack_orders_the_consumers_stream(fake, named):
    tensor, stream = fake.busy(), fake.stream()
    handle = stream.handle if named == "handle" else named
    capsule = tensor.__dlpack__(stream=handle)
    assert fake.peek(tensor) == 0
    fake.library.fake_cuda_finish(0, ctypes.c_void_p(handle))
    assert fake.peek(tensor) == 7
    del stream  # nothing promises that a bare handle outlives the capsule
    del capsule


def test_dlpack_forbids_stream_0(fake):
    with pytest.raises(ValueError, match="stream 0"):
        fake.busy().__dlpack__(stream=0)


def test_a_recorded_stream_delays_the_release(fake):
    tensor, other = ts.empty(16, "uint8", "cuda"), fake.stream()
    tensor.record_stream(other)
    fake.fill(tensor, 7, other)
    del tensor, other  # the release keeps the stream alive too
    assert ts.collect() == 1
    with pytest.raises(ValueError, match="must be a CUDA stream"):
        ts.empty(16, "uint8", "cuda").record_stream(-1)
