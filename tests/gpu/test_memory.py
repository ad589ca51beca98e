"""Memory under the frameworks' own idioms: never reused early, never held from them for long, and
never freed at the price of a wait. The twins on the fake driver are in tests/core and copy_gpu."""

import concurrent.futures
import gc
import os
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
import tensorspan as ts
from handover_frameworks import SPIN_CYCLES, cupy, spin, torch

pytestmark = pytest.mark.usefixtures("no_release_is_left")

COUNT = 1 << 20
MIB = 1 << 20
TOTAL = torch.cuda.mem_get_info()[1]


@pytest.fixture(autouse=True)
def _empty_caches():
    yield
    torch.cuda.synchronize()
    ts.collect(wait=True)
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def share_of_gpu(percent):
    return TOTAL * percent // 100


def run_alone(source):
    subprocess.run([sys.executable, "-c", textwrap.dedent(source)], check=True, timeout=120)


PINNED = {
    "ours": lambda count: ts.to(ts.empty(count, "float32", "pinned"), "torch"),
    "copied": lambda count: ts.to(np.zeros(count, "float32"), "torch", device="pinned"),
    "cupy's": lambda count: ts.to(
        ts.view(cupy_pinned(count), producer_stream=0), "torch", ignore_readonly=True
    ),
}


def cupy_pinned(count):
    block = cupy.cuda.alloc_pinned_memory(4 * count)
    memory = cupy.cuda.UnownedMemory(block.ptr, 4 * count, block, 0)
    return cupy.ndarray(count, "float32", cupy.cuda.MemoryPointer(memory, 0))


@pytest.mark.parametrize("count", [1024, 4 * COUNT])
@pytest.mark.parametrize("stream", [torch.cuda.default_stream, torch.cuda.Stream])
@pytest.mark.parametrize("kind", PINNED)
def test_pinned_memory_is_not_reused_under_an_upload(kind, stream, count):
    for _ in range(10):
        pinned = PINNED[kind](count).fill_(1)
        assert pinned.is_pinned()
        with torch.cuda.stream(stream()):
            torch.cuda._sleep(2 * SPIN_CYCLES)
            uploaded = pinned.to("cuda", non_blocking=True)
        del pinned
        PINNED[kind](count).fill_(2)
        torch.cuda.synchronize()
        assert (uploaded == 1).all()


def received(host):
    near, far = ts.Channel.pair()
    with near, far:
        near.send([ts.copy(host, "cuda")])
        return ts.to(far.recv()[0][0], "torch")


ON_GPU = {
    "copied": lambda host: ts.to(host, "torch", device="cuda"),
    "ours": lambda host: ts.to(ts.copy(host, "cuda", stream=torch.cuda.current_stream()), "torch"),
    "shared": lambda host: ts.to(ts.copy(host, "cuda", shared=True), "torch"),
    "received": received,
}


@pytest.mark.parametrize("kind", ON_GPU)
def test_record_stream_guards_a_slow_read(kind):
    side, main = torch.cuda.Stream(), torch.cuda.Stream(priority=-1)
    for value in range(1, 11):
        with torch.cuda.stream(side):
            x = ON_GPU[kind](np.full(COUNT, value, "float32"))
        main.wait_stream(side)
        x.record_stream(main)
        with torch.cuda.stream(main):
            torch.cuda._sleep(2 * SPIN_CYCLES)
            seen = x.clone()
        del x
        with torch.cuda.stream(side):
            ON_GPU[kind](np.full(COUNT, -1, "float32"))
        torch.cuda.synchronize()
        assert (seen == value).all()


def test_a_stream_that_cannot_be_known_can_be_named():
    reader = cupy.cuda.Stream(non_blocking=True)
    for value in range(1, 11):
        tensor = ts.copy(np.full(COUNT, value, "float32"), "cuda")
        tensor.record_stream(reader)
        array = ts.to(tensor, "cupy")
        with reader:
            spin(reader.ptr, 20)
            seen = array.copy()
        del tensor, array
        ts.copy(np.full(COUNT, -1, "float32"), "cuda")
        reader.synchronize()
        assert (seen == value).all()


def test_listing_torchs_streams_leaves_their_turn_alone():
    run_alone("""
        import torch, tensorspan as ts
        pool = [torch.cuda.Stream().cuda_stream for _ in range(32)]
        ts.to(ts.empty(1, "float32", "cuda"), "torch")
        assert torch.cuda.Stream().cuda_stream == pool[0]
    """)


def test_per_thread_streams_are_ordered_between_threads():
    def write(value):
        with cupy.cuda.Stream.ptds:
            array = cupy.zeros(COUNT, "float32")
            spin(cupy.cuda.Stream.ptds.ptr)
            array.fill(value)
            return ts.view(array)

    def read(view):
        with cupy.cuda.Stream.ptds:
            return ts.to(view, "cupy").get(stream=cupy.cuda.Stream.ptds)

    writer, reader = (concurrent.futures.ThreadPoolExecutor(1) for _ in range(2))
    with writer, reader:
        for value in range(1, 11):
            assert (
                reader.submit(read, writer.submit(write, value).result()).result() == value
            ).all()


def test_a_copy_is_the_frameworks_own_memory():
    host = np.ones(COUNT, "float32")
    before = torch.cuda.memory_allocated(), cupy.get_default_memory_pool().used_bytes()
    copies = ts.to(host, "torch", device="cuda"), ts.to(host, "cupy", device="cuda")
    after = torch.cuda.memory_allocated(), cupy.get_default_memory_pool().used_bytes()
    assert after == (before[0] + host.nbytes, before[1] + host.nbytes)
    assert all(float(copy.sum()) == COUNT for copy in copies)


@pytest.mark.parametrize("pieces", [1, 1000])
def test_torch_can_have_what_our_pool_has_freed(pieces):
    tensors = [ts.empty(share_of_gpu(60) // pieces, "uint8", "cuda") for _ in range(pieces)]
    del tensors
    torch.empty(share_of_gpu(97), dtype=torch.uint8, device="cuda")


MAKERS = {
    "torch": lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),
    "cupy": lambda size: cupy.empty(size, "uint8"),
    "ours": lambda size: ts.empty(size, "uint8", "cuda"),
}


@pytest.mark.parametrize(
    ("first", "second", "on_main_thread"),
    [
        *((maker, maker, on_main) for maker in MAKERS for on_main in (True, False)),
        ("ours", "torch", True),
    ],
)
def test_memory_that_was_read_on_another_stream_comes_back(first, second, on_main_thread):
    def read_drop_and_ask_again():
        reader = cupy.cuda.Stream(non_blocking=True)
        view = ts.view(MAKERS[first](share_of_gpu(60)))
        with reader:
            array = ts.to(view, "cupy")
            first_item = array[:1].copy()
            spin(reader.ptr, 200)
            first_item[:] = array[:1]
        assert not reader.done
        del view, array
        assert not reader.done
        torch.cuda.synchronize()
        MAKERS[second](share_of_gpu(60))

    for _ in range(2):
        if on_main_thread:
            read_drop_and_ask_again()
        else:
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                pool.submit(read_drop_and_ask_again).result()
        torch.cuda.empty_cache()


def test_torch_waits_for_the_reader_before_it_reuses_what_it_got_back():
    reader = cupy.cuda.Stream(non_blocking=True)
    for value in range(1, 11):
        x = torch.full((COUNT,), float(value), device="cuda")
        with reader:
            array = ts.to(x, "cupy")
            spin(reader.ptr, 20)
            seen = array.copy()
        del x, array
        assert ts.collect() == 0
        reusers = [torch.full((COUNT,), -1.0, device="cuda") for _ in range(8)]
        reader.synchronize()
        assert (seen == value).all()
        del reusers


def test_live_memory_does_not_make_the_pool_give_up_what_a_loop_reuses():
    live = ts.empty(TOTAL // 8, "uint8", "cuda")
    ts.empty(256 * MIB, "uint8", "cuda")
    torch.cuda.synchronize()
    free = torch.cuda.mem_get_info()[0]
    again = ts.empty(256 * MIB, "uint8", "cuda")
    assert torch.cuda.mem_get_info()[0] == free
    del live, again


@pytest.mark.parametrize("sizes", [[600 * MIB], [4096] * 300, [3 * MIB] * 200], ids=len)
def test_dropping_pinned_memory_does_not_wait_for_unrelated_work(sizes):
    tensors = [ts.empty(size, "uint8", "pinned") for size in sizes]
    unrelated = cupy.cuda.Stream(non_blocking=True)
    spin(unrelated.ptr, 1000)
    del tensors
    assert not unrelated.done


def test_no_copy_after_the_first_waits_for_a_kernel_to_load():
    run_alone("""
        import numpy as np, torch, tensorspan as ts
        arrays = [torch.ones(512, 512, dtype=dtype, device="cuda")
                  for dtype in (torch.uint8, torch.float16, torch.float32, torch.float64)]
        ts.copy(np.ones(4), "cuda")
        unrelated = torch.cuda.Stream()
        with torch.cuda.stream(unrelated):
            torch.cuda._sleep(3_000_000_000)
        copies = [ts.copy(view) for array in arrays for view in (array.T, array[::2, ::3])]
        assert not unrelated.query()
    """)


def test_a_copy_from_a_tensor_with_no_stream_does_not_wait():
    source = ts.view(cupy.ones(COUNT, "float32"), stream=ts.current_stream("numpy"))
    stream = cupy.cuda.Stream(non_blocking=True)
    ts.copy(source, stream=stream)
    spin(stream.ptr, 200)
    copy = ts.copy(source, stream=stream)
    del source
    assert not stream.done
    cupy.zeros(COUNT, "float32")
    assert (ts.to(copy, "cupy") == 1).all()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:os.fork")
def test_a_forked_child_holds_no_shared_gpu_memory_and_can_read_pinned_memory():
    pinned = ts.copy(np.full(4 * COUNT, 7, "uint8"), "pinned")
    view = memoryview(pinned)
    gc.collect()
    free = torch.cuda.mem_get_info()[0]
    tensor = ts.empty(4 << 30, "uint8", "cuda", shared=True)
    (started, has_started), (ends, may_end) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        os.write(has_started, b"x")
        os.read(ends, 1)
        os._exit(view[-1])
    try:
        os.read(started, 1)
        del tensor
        assert ts.collect(wait=True) == 0
        deadline = time.monotonic() + 5
        while torch.cuda.mem_get_info()[0] < free - 64 * MIB:
            assert time.monotonic() < deadline
    finally:
        os.write(may_end, b"x")
        status = os.waitpid(child, 0)[1]
    assert os.waitstatus_to_exitcode(status) == 7


def test_work_goes_on_after_a_reset_with_releases_parked():
    run_alone("""
        import ctypes, numpy as np, tensorspan as ts
        driver = ctypes.CDLL("libcuda.so.1")
        host = np.arange(1 << 22, dtype="float32").reshape(2048, -1)
        for _ in range(3):
            tensor = ts.copy(ts.copy(host.T, "pinned"), "cuda")
            assert (np.asarray(ts.copy(tensor, "cpu")) == host.T).all()
            context, stream = ctypes.c_void_p(), ctypes.c_void_p()
            assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
            assert driver.cuCtxSetCurrent(context) == 0
            assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
            view = ts.view(tensor, stream=stream.value)
            sleep = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p)
            assert driver.cuLaunchHostFunc(stream, sleep, ctypes.c_void_p(200_000)) == 0
            del tensor, view
            assert ts.collect() == 1
            assert driver.cuDevicePrimaryCtxReset_v2(0) == 0
        assert ts.collect(wait=True) == 0
    """)


def test_a_green_contexts_stream_is_ordered_and_awaited():
    run_alone("""
        import numpy as np, torch, tensorspan as ts
        from cuda.bindings import driver

        def call(result):
            assert result[0] == 0, result
            return result[1]

        torch.zeros(1, device="cuda")
        kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
        sms = call(driver.cuDeviceGetDevResource(0, kind))
        description = call(driver.cuDevResourceGenerateDesc([sms], 1))
        green = call(driver.cuGreenCtxCreate(description, 0, 1))
        stream = int(call(driver.cuGreenCtxStreamCreate(green, 1, 0)))
        for value in (1, 2):
            x = torch.zeros(512, 256, device="cuda")
            torch.cuda._sleep(40_000_000)
            copy = ts.copy(x.fill_(value).T, stream=stream)
            assert (np.asarray(ts.copy(copy, "cpu")) == value).all()
        del copy
        assert ts.collect(wait=True) == 0
    """)
