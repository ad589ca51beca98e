"""Kernels from Python, on the fake driver, where a missing wait reads stale data every time."""

import ctypes
import pickle
import weakref

import numpy as np
import pytest
import tensorspan as ts

driver = ctypes.CDLL("libcuda.so.1")
driver.fake_cuda_count.restype = ctypes.c_int64
driver.fake_cuda_stream_create.restype = ctypes.c_void_p


class Stream:
    """A framework's stream object, which destroys its stream as it goes."""

    def __init__(self):
        self.handle = driver.fake_cuda_stream_create(0)

    def __cuda_stream__(self):
        return 0, self.handle

    def __del__(self):
        driver.fake_cuda_stream_destroy(ctypes.c_void_p(self.handle))


def upload(items):
    return ts.view(ts.copy(np.array(items, "float32"), "cuda"), stream=Stream())


def download(tensor):
    return ts.to(tensor, "numpy", device="cpu").tolist()


@pytest.fixture(autouse=True)
def clean_driver():
    yield
    assert (ts.collect(wait=True), driver.fake_cuda_count(b"misuses")) == (0, 0)


@pytest.fixture
def saxpy(samples, signatures):
    return ts.load(samples / "saxpy.ptx").kernel("saxpy", signatures["saxpy"])


@pytest.fixture
def scale(samples, signatures):
    return ts.load(samples / "kernels.ptx").kernel("scale", signatures["scale"])


def test_streams_are_ordered_with_no_host_wait(saxpy, scale):
    x, y = upload([1, 2]), upload([10, 20])
    waits = driver.fake_cuda_count(b"host waits")
    scale(2, y, out=y, grid=1, block=2)
    saxpy(3, x, y, grid=(1, 1), block=[2], shared_bytes=16)
    assert driver.fake_cuda_count(b"host waits") == waits
    assert download(y) == [23, 46]


def test_an_output_keeps_the_stream_alive_but_not_the_input(scale):
    x = upload([1, 2])
    allocations = driver.fake_cuda_count(b"allocations")
    first = weakref.ref(x)
    for _ in range(8):
        x = scale(2, x, grid=1, block=1)
    assert download(x) == [256, 512]
    ts.collect(wait=True)
    assert (first(), driver.fake_cuda_count(b"allocations")) == (None, allocations)


def test_a_tvm_function_gets_the_stream(scale, tvm_module):
    y = tvm_module.function("clone")(scale(2, upload([1, 2]), grid=1, block=1))
    assert download(y) == [2, 4]


def test_a_tvm_kernel_is_ordered_with_both_streams(scale, tvm_module, samples):
    tvm_module.function("load_kernel")((samples / "saxpy.ptx").read_text())
    x, y = (scale(2, upload(items), grid=1, block=1) for items in ([1, 2], [10, 20]))
    tvm_module.function("saxpy")(3.0, x, y)
    assert download(y) == [26, 52]


def test_a_kernel_can_be_pickled(scale):
    assert download(pickle.loads(pickle.dumps(scale))(2, upload([4]), grid=1, block=1)) == [8]


def test_a_graph_passes_on_a_dynamic_grid(saxpy):
    """The frameworks here have no GPU, so the launch gets as far as its check of the device."""
    import torch

    def step(x):
        saxpy(2, x + 1, x, grid=(x.numel() + 255) // 256, block=(256, 1))

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager", dynamic=True)
    with pytest.raises(ValueError, match=r"\(x\) is on the device cpu"):
        compiled(torch.ones(300))


def test_mistakes_are_named(saxpy, samples, signatures):
    x, host = upload([1]), np.ones(1, "float32")
    with pytest.raises(TypeError, match="needs grid= and block="):
        saxpy(1, x, x, grid=1)
    with pytest.raises(TypeError, match="takes 3 arguments, not 2"):
        saxpy(x, x, grid=1, block=1)
    with pytest.raises(ValueError, match=r"\(grid\) is 0.5, which u32 cannot hold"):
        saxpy(1, x, x, grid=0.5, block=1)
    with pytest.raises(ValueError, match=r"\(y\) is on the device cpu, but .* on cuda:0"):
        saxpy(1, x, host, grid=1, block=1)
    with pytest.raises(ValueError, match=r"\(y\) is on the device cuda:0, but .* on the cpu"):
        ts.load(samples / "saxpy.so").function("saxpy", signatures["saxpy"])(1, host, x)
    assert download(x) == [1]
