"""Layouts, types and places on a real GPU, and consumers that know nothing of tensorspan."""

import ctypes
import gc
import itertools
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
import tensorspan as ts
from handover_frameworks import COUNT, FRAMEWORKS, Bare, CuPy, cuda, cupy, jax, numba_copy, torch

pytestmark = pytest.mark.filterwarnings("ignore:Grid size")

PAIRS = list(itertools.product(FRAMEWORKS, repeat=2))


def download(array):
    return ts.to(array, "numpy", device="cpu")


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_types_and_shapes_survive(source, target):
    producer, consumer = FRAMEWORKS[source](), FRAMEWORKS[target]()
    dtypes = ["bool", "int8", "uint8", "int32", "int64", "float16", "float64", "complex64"]
    for dtype, shape in itertools.product(dtypes, [(), (0,), (2, 0, 3), (2, 3), (2, 3, 4, 5)]):
        values = (np.arange(np.prod(shape, dtype=int)) % 7).astype(dtype).reshape(shape)
        with jax.enable_x64(True):
            array = producer.upload(values)
            shared = ts.to(array, target, ignore_readonly=True)
        assert ts.view(shared).data_ptr == ts.view(array).data_ptr
        assert tuple(shared.shape) == tuple(array.shape)
        expected = values.reshape(array.shape)
        np.testing.assert_array_equal(consumer.download(shared), expected, strict=True)


@pytest.mark.parametrize("target", FRAMEWORKS)
@pytest.mark.parametrize(
    ("pick", "refused_by"),
    [
        (lambda a: a.T, ()),
        (lambda a: a[:, ::2], ("jax",)),
        (lambda a: a[::-1], ("jax", "torch")),
        (lambda a: a.ravel()[1:], ("jax",)),
        (lambda a: cupy.broadcast_to(a[0], (3, 4)), ("jax",)),
    ],
    ids=["transposed", "gaps", "reversed", "offset", "broadcast"],
)
def test_layouts_are_shared_or_refused_and_then_copied(target, pick, refused_by):
    source = pick(cupy.arange(12, dtype="float32").reshape(3, 4))
    if target in refused_by:
        with pytest.raises(BufferError):
            ts.to(source, target)
    result = ts.to(source, target, copy=None)
    assert (ts.view(result).data_ptr == source.data.ptr) == (target not in refused_by)
    np.testing.assert_array_equal(download(result), source.get())
    if target != "numba":
        np.testing.assert_array_equal(download(result + 1), source.get() + 1)


def test_a_negative_stride_is_named():
    with pytest.raises(BufferError, match="axis 0"):
        ts.to(cupy.arange(3.0)[::-1], "torch")


def test_cupy_strides_are_never_rounded():
    block = cupy.array(np.array([(1, 0), (2, 0), (3, 0)], "f4,u1").view("u1"))
    source = cupy.ndarray((3,), "float32", block.data, (5,))
    assert ts.view(source).strides == (5,)
    for target in "torch", "cupy":
        with pytest.raises(BufferError, match="stride"):
            ts.to(source, target)
        assert ts.to(source, target, copy=None).tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("rank", range(1, 5))
def test_cai_round_trip(dtype, rank):
    source = torch.ones((2, 3, 4, 5)[:rank], dtype=getattr(torch, dtype), device="cuda")
    expected = source.__cuda_array_interface__
    bare = type("Bare", (), {"__cuda_array_interface__": expected})()
    for producer in source, bare:
        actual = ts.view(producer).__cuda_array_interface__
        for key in "typestr", "shape", "strides", "data", "version":
            assert actual[key] == expected[key]


@pytest.mark.parametrize("target", ["cupy", "jax"])
def test_bfloat16(target):
    source = torch.tensor([1.5, -2], dtype=torch.bfloat16, device="cuda")
    shared = ts.to(source, target)
    assert shared.dtype.name == "bfloat16"
    back = ts.to(shared, "torch", ignore_readonly=True)
    assert (back.dtype, back.data_ptr()) == (torch.bfloat16, source.data_ptr())


def test_bfloat16_by_cai_is_never_float16():
    source = torch.ones(2, dtype=torch.bfloat16, device="cuda")
    assert ts.view(source).__cuda_array_interface__["typestr"] == "<V2"
    with pytest.raises(BufferError, match="V2"):
        ts.view(Bare(source))


def test_gradients_need_detach():
    weight = torch.ones(2, device="cuda", requires_grad=True)
    with pytest.raises(BufferError, match="detach=True"):
        ts.to(weight, "cupy")
    assert ts.to(weight, "cupy", detach=True).data.ptr == weight.data_ptr()
    assert weight.requires_grad


def test_lazy_conjugate_is_refused_or_applied():
    source = torch.tensor([1 + 2j], device="cuda").conj()
    with pytest.raises(BufferError, match="conjugat"):
        ts.to(source, "cupy")
    assert ts.to(source, "cupy", copy=None).tolist() == [1 - 2j]
    assert ts.to(source.imag, "cupy", copy=None).tolist() == [-2]


def test_half_aligned_complex_is_not_given_to_kernels():
    block = cupy.arange(5, dtype="float32")
    source = cupy.ndarray((2,), "complex64", block.data + 4)
    assert (ts.to(source, "torch", copy=None) * 2).tolist() == [2 + 4j, 6 + 8j]


@pytest.mark.parametrize("target", ["torch", "cupy", "numba"])
def test_jax_arrays_stay_read_only(target):
    with pytest.raises(BufferError, match="ignore_readonly"):
        ts.to(jax.numpy.ones(3), target)


def test_pinned_memory():
    source = torch.arange(4.0).pin_memory()
    assert ts.view(source).device == "pinned"
    assert ts.to(ts.view(source), "torch").device.type == "cpu"
    assert ts.to(source, "numpy").ctypes.data == source.data_ptr()
    shared = ts.to(source, "cupy")
    shared += 1
    assert ts.to(shared, "numpy").tolist() == source.tolist() == [1, 2, 3, 4]
    assert ts.to(source, "numba").copy_to_host().tolist() == [1, 2, 3, 4]


def test_jax_and_pinned_memory():
    ts.view(jax.numpy.ones(1))
    place = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    source = jax.device_put(jax.numpy.arange(4.0), place)
    assert ts.view(source).device == "pinned"
    assert ts.to(source, "numpy").tolist() == [0, 1, 2, 3]
    pinned = torch.arange(4.0).pin_memory()
    assert ts.to(pinned, "jax").unsafe_buffer_pointer() == pinned.data_ptr()


def test_jax_arrays_on_the_cpu_or_deleted_are_told_from_the_rest():
    on_gpu = jax.numpy.ones(1 << 20)
    shared = ts.to(on_gpu, "cupy", ignore_readonly=True)
    assert ts.view(jax.device_put(on_gpu, jax.devices("cpu")[0])).device == "cpu"
    on_gpu.delete()
    jax.numpy.zeros(1 << 20).block_until_ready()
    assert shared.all()
    with pytest.raises(BufferError, match="deleted"):
        ts.view(on_gpu)


def test_donation_overwrites_nothing_that_is_read_only():
    add_one = jax.jit(lambda array: array + 1, donate_argnums=0)
    theirs, ours = jax.numpy.zeros(COUNT), cupy.zeros(COUNT, "float32")
    borrowed = ts.to(theirs, "cupy", ignore_readonly=True)
    source = Bare(ours, data=(ours.data.ptr, True))
    reference, lent = weakref.ref(source), ts.to(source, "jax")
    for array in theirs, lent:
        with pytest.raises((ValueError, RuntimeError), match="Donation"):
            add_one(array).block_until_ready()
    assert not borrowed.any()
    assert not ours.any()
    del source, lent, array
    for _ in range(100):  # JAX lets go on a thread of its own
        gc.collect(0)
        ts.collect(wait=True)
        time.sleep(0.001)
    assert reference() is None


@pytest.mark.parametrize("target", ["cupy", "jax", "numba"])
def test_managed_memory_is_shared(target):
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        source = cupy.arange(COUNT, dtype="float32")
    consumer = FRAMEWORKS[target]()
    shared = ts.to(source, target)
    assert consumer.address(shared) == source.data.ptr
    np.testing.assert_array_equal(consumer.download(consumer.clone(shared)), np.arange(COUNT))


def test_managed_memory_is_cuda_to_torch_and_cpu_to_numpy():
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        source = cupy.arange(4.0)
    assert ts.view(source).device == "managed"
    shared = ts.to(source, "torch")
    assert (shared.device.type, shared.data_ptr()) == ("cuda", source.data.ptr)
    shared += 1
    on_host = ts.to(shared.new_zeros(()) + shared, "numpy", device="cpu")
    assert ts.to(source, "numpy").tolist() == on_host.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("make", "device"), [("mapped_array", "pinned"), ("managed_array", "managed")]
)
def test_numba_arrays_that_the_host_can_reach(make, device):
    source = getattr(cuda, make)(4, "float32")
    source[:] = range(4)
    assert ts.view(source).device == device
    assert ts.to(source[1:], "cupy").tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_c_caller_can_allocate_in_the_framework(name):
    core = ctypes.CDLL("libtensorspan.so.1")
    bridge, tensor, made = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.py_object()
    error = ctypes.create_string_buffer(1024)
    shape, float32 = (ctypes.c_int64 * 2)(2, 3), 0x12002
    on_gpu = (ctypes.c_int32 * 8)(32, 0, 0, 0, 0, 2, 0, 0)
    assert core.tspan_bridge_open(name.encode(), ctypes.byref(bridge), error) == 0
    status = core.tspan_bridge_empty(bridge, shape, 2, float32, on_gpu, ctypes.byref(tensor), error)
    assert status == 0, error[8:]
    assert core.tspan_bridge_export(bridge, tensor, None, ctypes.byref(made), error) == 0
    core.tspan_tensor_release(tensor)
    array = made.value
    core.tspan_bridge_release(bridge, made)
    view = ts.view(array)
    assert (ts.framework_of(array), view.shape, view.device) == (name, (2, 3), "cuda:0")


def by_tvm_ffi(tensor):
    return cupy.from_dlpack(pytest.importorskip("tvm_ffi").from_dlpack(tensor))


def by_numba_kernel(tensor):
    result = cuda.device_array(COUNT, "float32")
    numba_copy[COUNT // 256, 256](tensor, result)
    return result


def by_strided_memory_view(tensor):
    utils = pytest.importorskip("cuda.core.utils")
    view = utils.StridedMemoryView.from_any_interface(tensor, stream_ptr=1)
    assert (view.shape, view.dtype, view.is_device_accessible) == ((COUNT,), "float32", True)
    memory = cupy.cuda.UnownedMemory(view.ptr, 4 * COUNT, view)
    return cupy.ndarray(COUNT, "float32", cupy.cuda.MemoryPointer(memory, 0))


CONSUMERS = {
    "torch.from_dlpack": ("torch", torch.from_dlpack),
    "torch.as_tensor": ("torch", lambda tensor: torch.as_tensor(tensor, device="cuda")),
    "cupy.from_dlpack": ("cupy", cupy.from_dlpack),
    "cupy.asarray": ("cupy", cupy.asarray),
    "jax.from_dlpack": ("jax", jax.dlpack.from_dlpack),
    "numba.as_cuda_array": ("numba", cuda.as_cuda_array),
    "numba kernel": ("numba", by_numba_kernel),
    "tvm_ffi.from_dlpack": ("cupy", by_tvm_ffi),
    "StridedMemoryView": ("cupy", by_strided_memory_view),
}


@pytest.mark.parametrize("name", CONSUMERS)
def test_outside_consumers_take_a_busy_tensor(name):
    framework, consume = CONSUMERS[name]
    producer, consumer = CuPy(), FRAMEWORKS[framework]()
    for value in range(1, 6):
        with producer.on_stream():
            tensor = ts.view(producer.full(value, late=True))
        result = consume(tensor)
        assert (consumer.download(result) == value).all()
        assert name == "numba kernel" or consumer.address(result) == tensor.data_ptr


def test_exit_with_tensors_alive_and_fork_before_cuda():
    script = """
import os, numpy as np, torch, tensorspan as ts
on_cpu = ts.to(ts.to(np.arange(4.0), "torch"), "numpy")
if os.fork() == 0:
    import cupy
    alive = ts.to(ts.to(ts.to(on_cpu, "torch", device="cuda"), "cupy"), "torch")
    print(alive.tolist())
else:
    print(os.wait()[1])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "[0.0, 1.0, 2.0, 3.0]\n0\n"), result.stderr


def test_fork_after_cuda_is_an_error_and_frees_nothing():
    script = """
import os, cupy, tensorspan as ts
class Noisy:
    def __init__(self):
        self.array = cupy.arange(4.0)
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__
    def __del__(self):
        print("freed", flush=True)
view = ts.view(Noisy())
if os.fork() == 0:
    try:
        ts.copy(view, "cpu")
    except RuntimeError as error:
        print("spawn" in str(error), flush=True)
    view.close()
    os._exit(0)
print(os.wait()[1], ts.to(view, "numpy", device="cpu").tolist(), flush=True)
view.close()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "True\n0 [0.0, 1.0, 2.0, 3.0]\nfreed\n", result.stderr
