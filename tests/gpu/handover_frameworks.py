"""One way to drive each GPU framework: fill an array late, read one late, and find its address."""

import contextlib
import os

import numpy as np
import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU that torch can use", allow_module_level=True)
cupy = pytest.importorskip("cupy")
jax = pytest.importorskip("jax")
cuda = pytest.importorskip("numba.cuda")

# numba-cuda 0.30 cannot compile a kernel without this name, which NumPy 2.5 has dropped.
if not hasattr(np, "row_stack"):
    np.row_stack = lambda arrays: np.vstack(arrays)

COUNT = 1024
SPIN_CYCLES = 20_000_000  # about 10 ms

spin_kernel = cupy.RawKernel(
    """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }""",
    "spin",
)


def spin(handle, milliseconds=10):
    with cupy.cuda.Stream.from_external(RawStream(handle)):
        spin_kernel((1,), (1,), (np.int64(SPIN_CYCLES // 10 * milliseconds),))


class RawStream:
    def __init__(self, handle):
        self.handle = handle

    def __cuda_stream__(self):
        return (0, self.handle)


class Bare:
    """Offers nothing but a CUDA array interface, and so names no framework."""

    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class Torch:
    name = "torch"
    from_dlpack = staticmethod(torch.from_dlpack)

    def __init__(self):
        self.stream = torch.cuda.Stream()

    def on_stream(self):
        return torch.cuda.stream(self.stream)

    def full(self, value, late=False):
        array = torch.zeros(COUNT, device="cuda")
        if late:
            torch.cuda._sleep(SPIN_CYCLES)
        return array.fill_(value)

    def is_busy(self, _):
        return not self.stream.query()

    def clone(self, array, late=False):
        if late:
            torch.cuda._sleep(SPIN_CYCLES)
        return array.clone()

    def upload(self, values):
        return torch.tensor(values, device="cuda")

    def download(self, array):
        return array.cpu().numpy()

    def address(self, array):
        return array.data_ptr()


class CuPy:
    name = "cupy"
    from_dlpack = staticmethod(cupy.from_dlpack)

    def __init__(self):
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def on_stream(self):
        return self.stream

    def full(self, value, late=False):
        array = cupy.zeros(COUNT, "float32")
        if late:
            spin(self.stream.ptr)
        array.fill(value)
        return array

    def is_busy(self, _):
        return not self.stream.done

    def clone(self, array, late=False):
        if late:
            spin(self.stream.ptr)
        return array.copy()

    def upload(self, values):
        return cupy.array(values)

    def download(self, array):
        return array.get()

    def address(self, array):
        return array.data.ptr


@cuda.jit
def numba_fill(array, value):
    array[cuda.grid(1)] = value


@cuda.jit
def numba_copy(source, destination):
    destination[cuda.grid(1)] = source[cuda.grid(1)]


class Numba:
    """Produces on an array's own stream, and consumes as most code does, on the default one."""

    name = "numba"

    def __init__(self):
        self.side = cupy.cuda.Stream(non_blocking=True)
        self.stream = cuda.external_stream(self.side.ptr)
        self.stream.owner = self.side  # an external stream does not keep its handle alive

    def on_stream(self):
        return cuda.defer_cleanup()  # Numba's frees wait for the whole device

    def full(self, value, late=False):
        array = cuda.device_array(COUNT, "float32", stream=self.stream)
        numba_fill[COUNT // 256, 256, self.stream](array, 0.0)
        if late:
            spin(self.side.ptr)
        numba_fill[COUNT // 256, 256, self.stream](array, float(value))
        return array

    def is_busy(self, _):
        return not self.side.done

    def clone(self, array, late=False):
        result = cuda.device_array(COUNT, "float32")
        if late:
            spin(0)
        numba_copy[COUNT // 256, 256](array, result)
        return result

    def upload(self, values):
        return cuda.to_device(values)

    def download(self, array):
        return array.copy_to_host()

    def address(self, array):
        return array.device_ctypes_pointer.value


@jax.jit
def jax_slow_zero(matrix):
    for _ in range(8):
        matrix = jax.numpy.tanh(jax.numpy.matmul(matrix, matrix, precision="highest"))
    return matrix.sum()


class Jax:
    name = "jax"
    from_dlpack = staticmethod(jax.dlpack.from_dlpack)

    def __init__(self):
        self.zeros = jax.numpy.zeros((3072, 3072))

    def on_stream(self):
        return contextlib.nullcontext()

    def full(self, value, late=False):
        return self.clone(jax.numpy.full(COUNT, float(value), "float32"), late)

    def is_busy(self, array):
        return not array.is_ready()

    def clone(self, array, late=False):
        return array + (jax_slow_zero(self.zeros) if late else 0)

    def upload(self, values):
        return jax.numpy.array(values)

    def download(self, array):
        return np.asarray(array)

    def address(self, array):
        return array.unsafe_buffer_pointer()


FRAMEWORKS = {kind.name: kind for kind in (Torch, CuPy, Jax, Numba)}
