"""Makes the CPU build of Paddle pass for a CUDA build on the fake driver.

The fake driver's device memory is host memory. So it enters Paddle labelled as the CPU's, and
leaves labelled as the driver says. Paddle's table of deleters, its views, LoD and autograd stay
real. Streams, places and the GPU allocator are stand-ins, and prove nothing about Paddle's own.
"""

import contextlib
import ctypes
from ctypes import POINTER, PYFUNCTYPE, c_int, c_int32, c_int64, c_void_p, py_object

import numpy as np
import paddle
from paddle.base import core
from producers import DLTensor, Legacy, Versioned, int64s, new_capsule
from tensorspan.conformance import gpu

CPU, CUDA, PINNED = 1, 2, 3
MEMORY_TYPE, DEVICE_ORDINAL, HOST_MEMORY = 2, 9, 1  # from cuda.h

driver = ctypes.CDLL("libcuda.so.1")
driver.fake_cuda_alloc.restype = driver.fake_cuda_stream_create.restype = c_void_p
driver.fake_cuda_count.restype = c_int64
capsule_pointer = PYFUNCTYPE(c_void_p, py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# ---- Labels

labels = {}  # by address, the device that Paddle was last told


def label_as_cpu(tensor):
    labels[tensor.data] = tensor.device_type, tensor.device_id
    tensor.device_type, tensor.device_id = CPU, 0


def label_as_the_driver_says(tensor):
    kind, ordinal = c_int(), c_int()
    attributes = (c_int * 2)(MEMORY_TYPE, DEVICE_ORDINAL)
    answers = (c_void_p * 2)(ctypes.addressof(kind), ctypes.addressof(ordinal))
    gpu.call("cuPointerGetAttributes", 2, attributes, answers, c_void_p(tensor.data))
    if kind.value:
        is_pinned = kind.value == HOST_MEMORY
        tensor.device_type, tensor.device_id = (PINNED, 0) if is_pinned else (CUDA, ordinal.value)


def place_of(tensor):
    """What str(tensor.place) would be in a CUDA build, for a tensor that is no slice."""
    kind, ordinal = labels.get(tensor.data_ptr(), (CPU, 0))
    return {CPU: "Place(cpu)", CUDA: f"Place(gpu:{ordinal})", PINNED: "Place(gpu_pinned)"}[kind]


# ---- DLPack

EXPORT = PYFUNCTYPE(c_int, c_void_p, POINTER(POINTER(Versioned)))
IMPORT = PYFUNCTYPE(c_int, POINTER(Versioned), c_void_p)
STREAM = PYFUNCTYPE(c_int, c_int, c_int32, POINTER(c_void_p))


class ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("header", c_void_p * 2),
        ("allocate", c_void_p),
        ("from_object", EXPORT),
        ("to_object", IMPORT),
        ("describe", c_void_p),
        ("current_stream", STREAM),
    )


def relabel_exchange_table():
    name = b"dlpack_exchange_api"
    address = capsule_pointer(paddle.Tensor.__dlpack_c_exchange_api__, name)
    real = ExchangeTable.from_address(address)

    def from_object(source, result):
        status = real.from_object(source, result)
        label_as_the_driver_says(result[0][0].tensor)
        return status

    def to_object(managed, result):
        label_as_cpu(managed[0].tensor)
        return real.to_object(managed, result)

    def current_stream(_, ordinal, result):
        result[0] = current[ordinal].raw_stream
        return 0

    functions = EXPORT(from_object), IMPORT(to_object), real.describe, STREAM(current_stream)
    table = ExchangeTable(real.header, real.allocate, *functions)
    paddle.Tensor.__dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), name, None)
    kept.extend((table, name))


def relabel_capsules():
    def from_dlpack(capsule):
        label_as_cpu(Legacy.from_address(capsule_pointer(capsule, b"dltensor")).tensor)
        return real_from_dlpack(capsule)

    def to_dlpack(dense, **options):
        capsule = real_to_dlpack(dense, **options)
        label_as_the_driver_says(Legacy.from_address(capsule_pointer(capsule, b"dltensor")).tensor)
        return capsule

    core.from_dlpack, core.DenseTensor._to_dlpack = from_dlpack, to_dlpack


real_from_dlpack, real_to_dlpack = core.from_dlpack, core.DenseTensor._to_dlpack
kept = []  # what C code points to

# ---- Places and memory


def make_place(kind, ordinal=0):
    """A real Place, which the CPU build makes only for a tensor that claims to be there."""
    managed = Legacy()
    managed.tensor.device_type, managed.tensor.device_id = kind, ordinal
    managed.tensor.data, managed.tensor.bits, managed.tensor.lanes = 8, 8, 1
    return real_from_dlpack(new_capsule(ctypes.addressof(managed), b"dltensor", None))._place()


# By address. Never freed: a deleter in Python would run other code under Paddle's lock.
allocations = {}


def move(like, place):
    """A tensor like a dense one of the CPU's, in new memory of the stand-in allocator."""
    if str(place) == "Place(cpu)" or not all(like.shape):
        return like
    kind, ordinal = (CUDA, place.gpu_device_id()) if place.is_gpu_place() else (PINNED, 0)
    capsule = real_to_dlpack(like.get_tensor())
    managed = Legacy(Legacy.from_address(capsule_pointer(capsule, b"dltensor")).tensor)
    tensor = managed.tensor
    tensor.shape, tensor.strides = int64s(like.shape), None
    tensor.device_type, tensor.device_id = kind, ordinal
    size = int(np.prod(like.shape)) * like.element_size()
    tensor.data = driver.fake_cuda_alloc(ordinal, kind, c_int64(size))
    ctypes.memmove(tensor.data, like.data_ptr(), size)
    allocations[tensor.data] = managed
    dense = core.from_dlpack(new_capsule(ctypes.addressof(managed), b"dltensor", None))
    return paddle.Tensor(dense, place=dense._place())


def empty(shape, dtype, place, **options):
    return move(real_empty(shape, dtype, paddle.CPUPlace(), **options), place)


def to_tensor(data, dtype=None, place="Place(cpu)"):
    return move(real_to_tensor(data, dtype), place)


def numpy(tensor, *options):
    """Reads GPU memory in the order of the current stream."""
    device = DLTensor(data=tensor.data_ptr() if all(tensor.shape) else None)
    label_as_the_driver_says(device)
    if device.device_type == CUDA:
        Stream(current[device.device_id]).synchronize()
    return real_numpy(tensor, *options)


real_empty, real_to_tensor, real_numpy = paddle._C_ops.empty, paddle.to_tensor, paddle.Tensor.numpy

# ---- Streams


class NativeStream:
    """core.CUDAStream, which destroys its stream as it goes."""

    def __init__(self, ordinal):
        self.ordinal = ordinal
        self.raw_stream = self.cuda_stream = driver.fake_cuda_stream_create(ordinal)

    def __del__(self, destroy=driver.fake_cuda_stream_destroy, pointer=c_void_p):
        destroy(pointer(self.raw_stream))


class Stream:
    """paddle.device.Stream."""

    def __init__(self, stream_base=None):
        self.stream_base = stream_base or NativeStream(current_gpu())

    def synchronize(self):
        driver.fake_cuda_finish(self.stream_base.ordinal, c_void_p(self.stream_base.raw_stream))


current = [NativeStream(0), NativeStream(1)]  # one for each GPU, for the whole process
device = ["gpu:0"]


def current_gpu():
    return int(device[0].partition(":")[2] or 0)


@contextlib.contextmanager
def stream_guard(stream):
    ordinal = stream.stream_base.ordinal
    previous, current[ordinal] = current[ordinal], stream.stream_base
    try:
        yield
    finally:
        current[ordinal] = previous


def install():
    """Call it before tensorspan first meets Paddle."""
    gpu.driver()
    if hasattr(paddle.Tensor, "__dlpack_c_exchange_api__"):
        relabel_exchange_table()
    relabel_capsules()
    paddle.is_compiled_with_cuda = lambda: True
    paddle.get_device = lambda: device[0]
    paddle.set_device = lambda name: device.__setitem__(0, name)
    paddle.CUDAPlace = lambda ordinal: make_place(CUDA, ordinal)
    paddle.CUDAPinnedPlace = lambda: make_place(PINNED)
    paddle._C_ops.empty, paddle.to_tensor, paddle.Tensor.numpy = empty, to_tensor, numpy
    paddle.device.Stream, paddle.device.stream_guard = Stream, stream_guard
    paddle.device.current_stream = lambda: Stream(current[current_gpu()])
    paddle.device.cuda.device_count = lambda: len(current)
    core._get_current_stream = lambda ordinal: current[current_gpu() if ordinal < 0 else ordinal]
