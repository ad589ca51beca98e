"""Batches, conversions and non-blocking copies on a real GPU, as torch's users make them."""

import itertools

import numpy as np
import pytest
import tensorspan as ts

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("no_release_is_left"),
]

SPIN = 400_000_000  # cycles: about 200 ms
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def state_dict():
    shapes = [(), (0, 3), (7,), (300, 500), (1500, 1100)] * 3 + [(33, 5)] * 600
    tensors = [torch.randn(shape) for shape in shapes]
    tensors += [tensor.T for tensor in tensors[3:5]] + [torch.arange(99), torch.randn(99) > 0]
    return {str(index): tensor.clone() for index, tensor in enumerate(tensors)}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for key, value in expected.items():
        assert found[key].dtype == value.dtype
        assert torch.equal(found[key].cpu(), value), key


def behind_other_work(call):
    """The result of `call`, which must not wait. A first run loads and pins what it needs."""
    call()
    torch.cuda.synchronize()
    ts.collect()
    torch.cuda._sleep(SPIN)
    busy = torch.cuda.current_stream().record_event()
    result = call()
    assert not busy.query()
    return result


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("place", ["cpu", "pinned"])
def test_a_state_dict_goes_up_and_comes_down(place, non_blocking):
    original = state_dict()
    host = ts.to(original, "torch", device=place)
    gpu = ts.to(host, "torch", device="cuda", dtype="bfloat16", non_blocking=non_blocking)
    narrow = {
        key: value.bfloat16() if value.is_floating_point() else value
        for key, value in original.items()
    }
    assert_same(gpu, narrow)
    back = ts.to(gpu, "torch", device=place, non_blocking=non_blocking)
    assert_same(ts.to(back, "torch", device="cpu"), narrow)


@pytest.mark.parametrize(("source_type", "out_type"), list(itertools.permutations(FLOATS, 2)))
def test_floats_round_as_in_torch(source_type, out_type):
    scales = torch.exp2(torch.randint(-150, 130, (1031, 1033)).double())
    host = (torch.randn(1031, 1033, dtype=torch.float64) * scales).to(getattr(torch, source_type))
    gpu = host.cuda()
    for view in (lambda x: x, lambda x: x.T, lambda x: x[1:, 3::2]):
        expected = view(host).to(getattr(torch, out_type))
        assert torch.equal(ts.to(view(gpu), "torch", dtype=out_type).cpu(), expected)


def test_more_than_2_to_the_32_items_are_converted():
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("needs 40 GiB of GPU memory")
    frames = torch.randint(0, 256, (700, 1080, 1920, 3), dtype=torch.uint8, device="cuda")
    planes = frames.permute(0, 3, 1, 2)
    assert torch.equal(ts.to(planes, "torch", dtype="float16"), planes.half())
    torch.cuda.empty_cache()


def test_an_integer_that_does_not_fit_leaves_every_destination_alone():
    sources = {"small": torch.ones(5).long().cuda(), "large": torch.ones(3 << 20).long().cuda()}
    out = {key: torch.zeros_like(value, dtype=torch.int32) for key, value in sources.items()}
    for key, source in sources.items():
        source[-1] = 1 << 40
        with pytest.raises(ValueError, match=f"{key}.*{1 << 40} does not fit"):
            ts.copy(sources, out=out, dtype="int32")
        assert not any(value.any() for value in out.values())
        source[-1] = 1
    ts.copy(sources, out=out, dtype="int32")
    assert all(value.all() for value in out.values())


def test_a_batch_that_converts_is_captured_and_replayed():
    sources = [torch.zeros(size, device="cuda") for size in (1, 100, 1000, 1 << 21)]
    out = [torch.empty_like(source, dtype=torch.float16) for source in sources]
    ts.copy(sources, out=out, dtype="float16")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ts.copy(sources, out=out, dtype="float16")
    for _ in range(2):
        for source in sources:
            source.normal_()
        graph.replay()
        assert all(map(torch.equal, out, (source.half() for source in sources)))


def test_a_pageable_source_may_be_reused_on_return():
    arrays = [np.empty(size, np.float32) for size in (10, 20, 30, 1 << 22)]

    def upload():
        for array in arrays:
            array[:] = 1
        return ts.to(arrays, "torch", device="cuda", non_blocking=True)

    results = behind_other_work(upload)
    for array in arrays:
        array[:] = 2
    assert all((result == 1).all() for result in results)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::2, 1:]])
def test_a_pinned_source_is_kept_until_it_has_been_read(view):
    def pinned(value):
        return torch.empty(512, 512, pin_memory=True).fill_(value)

    result = behind_other_work(
        lambda: ts.to(view(pinned(1)), "torch", device="cuda", non_blocking=True)
    )
    pinned(2)
    assert (result == 1).all()


@pytest.mark.parametrize("framework", [None, "torch"])
def test_a_download_is_awaited_by_whoever_takes_it(framework):
    source = torch.zeros(1 << 20, device="cuda")

    def download():
        source.add_(1)
        if framework:
            return ts.to(source, framework, device="pinned", non_blocking=True)
        return ts.copy(source, "pinned", non_blocking=True)

    result = behind_other_work(download)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert (ts.to(result, "numpy") == 2).all()


def test_a_kernel_reaches_a_large_pinned_block_of_ours():
    pinned = np.asarray(ts.empty((2048, 2048), "float32", "pinned"))
    pinned[:] = 0
    ts.copy(torch.ones(2048, 1024, device="cuda"), out=pinned[:, ::2], non_blocking=True)
    result = ts.to(pinned[::2, 2:], "torch", device="cuda", non_blocking=True)
    assert (result.cpu().numpy() == [1, 0] * 1023).all()


def test_registered_memory_is_written_without_blocking():
    array = np.zeros((1024, 1024), np.float32)
    runtime = torch.cuda.cudart()
    assert int(runtime.cudaHostRegister(array.ctypes.data, array.nbytes, 0)) == 0
    source = torch.zeros(1024, 512, device="cuda")
    behind_other_work(lambda: ts.copy(source.add_(1), out=array[:, ::2], non_blocking=True))
    assert (ts.to(array, "numpy") == [2, 0] * 512).all()
    assert int(runtime.cudaHostUnregister(array.ctypes.data)) == 0
