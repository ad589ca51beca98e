"""Adapters for the frameworks that need a card."""

import contextlib
import importlib.metadata

import gpu
import numpy as np
from adapter import Adapter, Unsupported, as_bytes, gather, in_items, is_builtin
from frameworks import SPIN_CYCLES

SPIN_SOURCE = """
extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""


class CuPy(Adapter):
    name = "cupy"
    places = ("cuda", "managed")

    def __init__(self):
        import cupy

        self.cupy = cupy
        self.version = cupy.__version__
        self.spin = cupy.RawKernel(SPIN_SOURCE, "spin")
        self.managed_pool = cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)

    def make(self, values, place):
        has_bfloat16 = int(self.version.partition(".")[0]) >= 14
        if not (is_builtin(values.dtype) or (values.dtype.name == "bfloat16" and has_bfloat16)):
            raise Unsupported
        if not values.size:
            if place == "managed":
                raise Unsupported  # no memory, so nothing is managed
            return self.cupy.empty(values.shape, values.dtype)
        allocate = self.managed_pool.malloc if place == "managed" else self.cupy.cuda.alloc
        memory = allocate(values.nbytes)
        self.cupy.ndarray((values.nbytes,), np.uint8, memory).set(as_bytes(values))
        self.cupy.cuda.get_current_stream().synchronize()
        return self.cupy.ndarray(values.shape, values.dtype, memory)

    def read(self, tensor):
        fetch = gpu.fetch_on(self.cupy.cuda.get_current_stream().ptr)
        return gather(tensor.data.ptr, tensor.shape, tensor.strides, tensor.dtype, fetch)

    def address(self, tensor):
        return tensor.data.ptr

    def restride(self, flat, shape, strides, offset):
        if min(strides) >= 0:
            return self.cupy.ndarray(shape, flat.dtype, flat.data + offset, strides=strides)
        # The constructor may reject negative strides, which slicing makes.
        reaches = [(n - 1) * min(stride, 0) for n, stride in zip(shape, strides, strict=True)]
        forward = self.restride(flat, shape, tuple(map(abs, strides)), offset + sum(reaches))
        return forward[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    @contextlib.contextmanager
    def busy(self, values):
        filled = self.make(values, "cuda")
        tensor = self.make(np.zeros_like(values), "cuda")
        with self.side_stream() as stream:
            self.spin((1,), (1,), (np.int64(SPIN_CYCLES),))
            tensor.data.copy_from_device_async(filled.data, filled.nbytes, stream)
            yield tensor


class Numba(Adapter):
    name = "numba"
    places = ("cuda",)

    def __init__(self):
        from numba import cuda

        self.cuda = cuda
        self.version = importlib.metadata.version("numba-cuda")

        @cuda.jit
        def slow_copy(target, source):
            for _ in range(40):
                cuda.nanosleep(500_000)
            index = cuda.grid(1)
            if index < target.size:
                target[index] = source[index]

        self.slow_copy = slow_copy

    def make(self, values, place):
        if not is_builtin(values.dtype):
            raise Unsupported
        return self.cuda.to_device(values)

    def read(self, tensor):
        # Numba launches on the legacy stream unless it is told otherwise.
        address = self.address(tensor) if all(tensor.shape) else 0
        return gather(address, tensor.shape, tensor.strides, tensor.dtype, gpu.fetch_on(None))

    def address(self, tensor):
        return int(tensor.__cuda_array_interface__["data"][0])

    def restride(self, flat, shape, strides, offset):
        in_items([*strides, offset], flat.dtype.itemsize)
        interface = {
            "shape": shape,
            "strides": strides,
            "typestr": flat.dtype.str,
            "data": (self.address(flat) + offset, False),
            "version": 3,
        }
        return self.cuda.from_cuda_array_interface(interface, owner=flat)

    @contextlib.contextmanager
    def busy(self, values):
        stream = self.cuda.stream()
        filled = self.cuda.to_device(values, stream)
        tensor = self.cuda.to_device(np.zeros_like(values), stream)
        stream.synchronize()
        self.slow_copy[-(-values.size // 256), 256, stream](tensor, filled)
        yield tensor
