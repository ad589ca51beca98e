"""Allocation and copies on a real GPU."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

BUILD = Path(os.environ.get("TENSORSPAN_BUILD_DIR", Path(__file__).parents[2] / "build"))
RANDOM = BUILD / "bin" / "copy_gpu_random"
BATCHES = BUILD / "bin" / "copy_gpu_batches"
SPIN = 100_000_000  # cycles: about 50 ms


def run(*command, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, check=False
    )


def noise(*shape, dtype=torch.uint8, device="cuda"):
    return torch.randint(0, 120, shape, dtype=dtype, device=device)


@pytest.mark.parametrize(
    ("program", "first_seed", "cases", "most_items", "staging"),
    [
        (RANDOM, 0, 6000, 2000, 1 << 27),
        (RANDOM, 100_000, 3000, 100_000, 1 << 27),
        (RANDOM, 200_000, 300, 1_000_000, 1 << 20),
        (BATCHES, 0, 6000, 1000, 1 << 27),
        (BATCHES, 100_000, 600, 200_000, 1 << 20),
    ],
)
def test_random_layouts(program, first_seed, cases, most_items, staging):
    result = run(program, first_seed, cases, most_items, TENSORSPAN_STAGING_BYTES=str(staging))
    assert result.returncode == 0, result.stderr
    assert f"{cases} cases match" in result.stdout


@pytest.mark.parametrize(
    ("tool", "program", "first_seed", "cases", "most_items"),
    [
        ("memcheck", RANDOM, 100_000, 3000, 100_000),
        ("racecheck", RANDOM, 100_000, 300, 100_000),
        ("memcheck", BATCHES, 0, 3000, 5000),
    ],
)
def test_random_layouts_under_the_sanitizer(tool, program, first_seed, cases, most_items):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    options = ("--tool", tool, "--error-exitcode", 1)
    result = run("compute-sanitizer", *options, program, first_seed, cases, most_items)
    if "Device not supported" in result.stdout:
        pytest.skip("compute-sanitizer cannot attach to this GPU")
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    assert f"{cases} cases match" in result.stdout


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[:, 1:],
        lambda x: x.view(-1, 3).T,
        lambda x: x[:, 5:6].expand_as(x),
    ],
    ids=["transposed", "cropped", "deinterleaved", "broadcast"],
)
def test_more_than_2_to_the_32_items(view):
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB of GPU memory")
    source = view(noise(65_541, 65_543))
    assert source.numel() > 1 << 32
    assert torch.equal(ts.to(ts.copy(source), "torch"), source)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_transposition_crosses_the_link_in_several_slabs(pinned):
    source = noise(9001, 9003, dtype=torch.int32)
    host = torch.empty(9003, 9001, dtype=torch.int32, pin_memory=pinned)
    ts.copy(source.T, out=host)
    assert torch.equal(host.cuda(), source.T)
    assert torch.equal(ts.to(ts.copy(host.T, "cuda"), "torch"), source)


def test_memory_that_is_pinned_but_labelled_cpu_is_not_staged():
    script = """if True:
        import ctypes, sys, numpy as np, tensorspan as ts
        pinned = ts.empty(1 << 23, "uint8", "pinned")
        registered = np.ones(1 << 24, np.uint8)
        ts.copy(np.asarray(pinned), "cuda")
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        cuda.cuCtxSetCurrent(context)
        start = ctypes.c_void_p(registered.ctypes.data)
        assert cuda.cuMemHostRegister_v2(start, ctypes.c_size_t(1 << 23), 0) == 0
        ts.copy(registered[: 1 << 23], "cuda")
        print("pinned in part", file=sys.stderr)
        assert np.asarray(ts.copy(ts.copy(registered, "cuda"), "cpu")).all()
    """
    result = run(sys.executable, "-c", script, TENSORSPAN_LOG="copy")
    assert result.returncode == 0, result.stderr
    whole, partial = result.stderr.split("pinned in part")
    assert "staging" not in whole
    assert "staging" in partial


def test_both_streams_are_ordered_before_and_after():
    writer, reader, copier = (torch.cuda.Stream() for _ in range(3))
    source, out = torch.zeros(512, 512, device="cuda"), torch.zeros(512, 512, device="cuda")
    ts.copy(source.T, out=out)
    out.clone().fill_(0)  # loading a kernel can wait for the whole GPU
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(writer):
        view = ts.view(source.T)
        torch.cuda._sleep(SPIN)
        source.fill_(1)
    with torch.cuda.stream(reader):
        ts.copy(view, out=out, stream=copier)
        seen = out + 0
    with torch.cuda.stream(writer):
        source.fill_(2)
    torch.cuda.synchronize()
    assert (seen == 1).all()


def test_a_download_waits_for_its_own_stream_only():
    busy, own = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(own):
        source = torch.zeros(1 << 22, device="cuda")
        ts.copy(source, "cpu")
        torch.cuda._sleep(SPIN // 10)
        with torch.cuda.stream(busy):
            torch.cuda._sleep(SPIN * 10)
        source.fill_(3)
        host = np.asarray(ts.copy(source, "cpu"))
    assert not busy.query()
    assert (host == 3).all()
    busy.synchronize()


def test_a_copy_is_captured_and_replayed():
    source, out = noise(300, 500, dtype=torch.int16), noise(500, 300, dtype=torch.int16)
    through_new_memory = torch.empty_like(out)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    older = ts.empty(1000, "uint8", "cuda", stream=stream)
    pinned = ts.empty(600 << 20, "uint8", "pinned")  # too large to be kept
    with torch.cuda.graph(graph, stream=stream):
        ts.copy(source.T, out=out)
        with ts.copy(source.T) as new:
            ts.copy(new, out=through_new_memory)
        older.close()
        pinned.close()
        with pytest.raises(RuntimeError, match="capture"):
            ts.copy(source, "cpu")
    for _ in range(2):
        source.copy_(noise(300, 500, dtype=torch.int16))
        graph.replay()
        assert torch.equal(out, source.T)
        assert torch.equal(through_new_memory, source.T)
    assert ts.collect(wait=True) == 0


def test_lazy_signs_are_resolved():
    source = torch.randn(700, 900, dtype=torch.complex64, device="cuda")
    for lazy in (source.mH, source.conj().imag):
        assert torch.equal(ts.to(ts.copy(lazy), "torch"), lazy)
        assert torch.equal(ts.to(ts.copy(lazy, "cpu"), "torch"), lazy.cpu())


def test_threads_share_the_staging_memory():
    def round_trip(seed):
        array = np.random.default_rng(seed).integers(0, 255, (3000, 3001), np.uint8)
        return np.array_equal(ts.copy(ts.copy(array.T, "cuda"), "cpu"), array.T)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(round_trip, range(32)))


def test_running_out_of_memory_is_an_error_that_passes():
    with pytest.raises(MemoryError, match="cuda:0"):
        ts.empty(1 << 42, "uint8", "cuda:0")
    assert ts.empty(1 << 20, "uint8", "cuda:0").data_ptr % 256 == 0
