"""Copies and hand-overs inside CUDA graph captures, and the graphs that come of them."""

import pytest
import tensorspan as ts
from handover_frameworks import cupy, torch

pytestmark = pytest.mark.usefixtures("no_release_is_left")


def capture(stream, function):
    with stream:
        stream.begin_capture()
        try:
            result = function()
        finally:
            graph = stream.end_capture()
    return graph, result


@pytest.mark.parametrize(
    "copy", [ts.copy, lambda a: ts.to(a, "cupy", copy=True)], ids=["ours", "cupy"]
)
def test_a_captured_copy_replays_and_can_be_dropped_in_a_later_capture(copy):
    stream = cupy.cuda.Stream(non_blocking=True)
    with stream:
        a = cupy.arange(64 * 32, dtype="float32").reshape(64, 32)
        graph, result = capture(stream, lambda: [copy(a.T)])
        for _ in range(2):
            a += 1
            graph.launch()
            assert (ts.to(result[0], "cupy") == a.T).all()
        later, _ = capture(stream, lambda: (result.clear(), a.fill(5)))
        for _ in range(2):
            later.launch()
        assert (a == 5).all()


def test_what_a_capture_allocated_goes_with_its_graph():
    stream = cupy.cuda.Stream(non_blocking=True)
    a = cupy.ones((1 << 14, 1 << 14), "float32")
    torch.cuda.synchronize()
    free = torch.cuda.mem_get_info()[0]
    for _ in range(20):
        graph, _ = capture(stream, lambda: ts.copy(a.T).shape)
        graph.launch(stream)
        stream.synchronize()
        del graph
    assert free - torch.cuda.mem_get_info()[0] < 6 * a.nbytes


def test_copies_in_a_torch_capture_replay():
    x = torch.arange(64 * 32, dtype=torch.float32, device="cuda").reshape(64, 32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        theirs = ts.to(x.T, "torch", copy=True) + 1
        ours = ts.to(ts.copy(x.T), "torch") + 2
    for _ in range(2):
        x += 1
        graph.replay()
        assert torch.equal(theirs, x.T + 1)
        assert torch.equal(ours, x.T + 2)


@pytest.mark.parametrize("copy", [False, True])
def test_cupy_on_another_stream_is_refused_and_the_advice_works(copy):
    x = torch.zeros(1024, device="cuda")
    cupy.zeros(4, "float32").__iadd__(1)
    graph = torch.cuda.CUDAGraph()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.graph(graph):
        x += 1
        with pytest.raises(RuntimeError, match="make its stream wait"):
            ts.to(x, "cupy", copy=copy)
        ts.current_stream("cupy").wait(ts.current_stream("torch"))
        array = ts.to(x, "cupy")
        array += 1
        ts.current_stream("torch").wait(ts.current_stream("cupy"))
    for _ in range(2):
        graph.replay()
    assert (x == 4).all()


def test_a_view_on_a_named_stream_is_joined_when_it_goes():
    x = torch.zeros(1024, device="cuda")
    side, graph = cupy.cuda.Stream(non_blocking=True), torch.cuda.CUDAGraph()
    with side, torch.cuda.graph(graph):
        array = ts.to(ts.view(x, stream=side), "cupy")
        array += 1
        del array
    for _ in range(2):
        graph.replay()
    assert (x == 2).all()
