"""Adapters for the frameworks that need a card."""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import contextlib
import importlib.metadata
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from . import gpu
from .adapter import Adapter, Axes, Unsupported, Values, gather, in_items, is_builtin


class CuPy(Adapter):
    name = "cupy"
    places = ("cuda", "managed")

    def __init__(self) -> None:
        import cupy

        self.cupy = cupy
        self.version = cupy.__version__
        self.managed_pool = cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)

    def make(self, values: Values, place: str) -> Any:
        has_bfloat16 = int(self.version.partition(".")[0]) >= 14
        if not (is_builtin(values.dtype) or (values.dtype.name == "bfloat16" and has_bfloat16)):
            raise Unsupported
        if not values.size:
            if place == "managed":
                raise Unsupported  # no memory, so nothing is managed
            return self.cupy.empty(values.shape, values.dtype)
        allocate = self.managed_pool.malloc if place == "managed" else self.cupy.cuda.alloc
        memory = allocate(values.nbytes)
        gpu.copy(memory.ptr, values.ctypes.data, values.nbytes)
        return self.cupy.ndarray(values.shape, values.dtype, memory)

    def read(self, tensor: Any) -> Values:
        fetch = gpu.fetch_on(self.cupy.cuda.get_current_stream().ptr)
        return gather(tensor.data.ptr, tensor.shape, tensor.strides, tensor.dtype, fetch)

    def address(self, tensor: Any) -> int:
        return tensor.data.ptr

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        if min(strides) >= 0:
            return self.cupy.ndarray(shape, flat.dtype, flat.data + offset, strides=strides)
        # The constructor may reject negative strides, which slicing makes.
        reaches = [(n - 1) * min(stride, 0) for n, stride in zip(shape, strides, strict=True)]
        forward = self.restride(flat, shape, tuple(map(abs, strides)), offset + sum(reaches))
        return forward[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]

    def side_stream(self) -> AbstractContextManager[Any]:
        return self.cupy.cuda.Stream(non_blocking=True)

    @contextlib.contextmanager
    def busy(self, values: Values) -> Iterator[Any]:
        filled = self.make(values, "cuda")
        tensor = self.make(np.zeros_like(values), "cuda")
        with self.side_stream() as stream:
            gpu.copy_late(tensor.data.ptr, filled.data.ptr, values.nbytes, stream.ptr)
            yield tensor


class Numba(Adapter):
    name = "numba"
    places = ("cuda",)

    def __init__(self) -> None:
        from numba import cuda

        self.cuda = cuda
        self.version = importlib.metadata.version("numba-cuda")

    def make(self, values: Values, place: str) -> Any:
        if not is_builtin(values.dtype):
            raise Unsupported
        return self.cuda.to_device(values)

    def read(self, tensor: Any) -> Values:
        # Numba launches on the legacy stream unless it is told otherwise.
        address = self.address(tensor) if all(tensor.shape) else 0
        return gather(address, tensor.shape, tensor.strides, tensor.dtype, gpu.fetch_on(None))

    def address(self, tensor: Any) -> int:
        return int(tensor.__cuda_array_interface__["data"][0])

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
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
    def busy(self, values: Values) -> Iterator[Any]:
        handle = gpu.new_stream()
        stream = self.cuda.external_stream(handle)
        filled = self.cuda.to_device(values, stream)
        tensor = self.cuda.to_device(np.zeros_like(values), stream)
        stream.synchronize()
        gpu.copy_late(self.address(tensor), self.address(filled), values.nbytes, handle)
        yield tensor
