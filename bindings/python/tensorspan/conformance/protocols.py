"""The adapter of the bridge "python", whose framework is any object that speaks a protocol.

Its tensors go out by an array interface and come back by DLPack. They need only the driver, so
this adapter has every place, and takes the suite's GPU paths on the fake driver too.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p, py_object
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import capi, cases, gpu
from .adapter import Adapter, Axes, DType, Unsupported, Values, gather, is_builtin, numpy_type

capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("head", c_uint64 * 4),
        ("data", c_uint64),
        *((name, c_int32) for name in ("device_type", "device_id", "ndim")),
        ("dtype", c_uint32),
        *((name, POINTER(c_int64)) for name in ("shape", "strides")),
        ("byte_offset", c_uint64),
    )


@dataclass
class Array:
    address: int
    shape: Axes
    strides: Axes
    dtype: np.dtype
    on_gpu: bool
    owner: object
    readonly: bool = False
    stream: int | None = None

    def __post_init__(self) -> None:
        interface = {
            "version": 3,
            "data": (self.address, self.readonly),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
        }
        if self.on_gpu:
            self.__cuda_array_interface__ = interface | {"stream": self.stream}
        else:
            self.__array_interface__ = interface


@functools.cache
def numpy_type_of(code: int) -> DType:
    return numpy_type(next(name for name in cases.TYPES if capi.type_code(name) == code))


class Protocols(Adapter):
    name = "python"
    version = "DLPack 1, CAI 3"

    def __init__(self) -> None:
        self.stream = None
        if gpu.driver():
            self.places = cases.PLACES
            self.arenas = {place: gpu.Arena(place) for place in self.places if place != "cpu"}

    def make(self, values: Values, place: str) -> Any:
        if not is_builtin(values.dtype) or (place in ("pinned", "managed") and not values.size):
            raise Unsupported
        address = values.ctypes.data if values.size else 0
        if address and place != "cpu":
            address = self.arenas[place].take(values.nbytes)
            gpu.copy(address, values.ctypes.data, values.nbytes)
        return Array(address, values.shape, values.strides, values.dtype, place != "cpu", values)

    def unpack(self, tensor: Any) -> Array:
        """An Array as it is; anything else as its DLPack capsule describes it."""
        if isinstance(tensor, Array):
            return tensor
        on_gpu = tensor.__dlpack_device__()[0] == capi.DEVICES["cuda"]
        capsule = tensor.__dlpack__(stream=self.stream if on_gpu else None, max_version=(1, 3))
        seen = ManagedTensorVersioned.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
        dtype = numpy_type_of(seen.dtype)
        strides = tuple(stride * dtype.itemsize for stride in seen.strides[: seen.ndim])
        shape = tuple(seen.shape[: seen.ndim])
        return Array(seen.data + seen.byte_offset, shape, strides, dtype, on_gpu, capsule)

    def read(self, tensor: Any) -> Values:
        array = self.unpack(tensor)
        fetch = gpu.fetch_on(self.stream) if array.on_gpu else ctypes.string_at
        values = gather(array.address, array.shape, array.strides, array.dtype, fetch)
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())

    def address(self, tensor: Any) -> int:
        return self.unpack(tensor).address

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        return replace(flat, address=flat.address + offset, shape=shape, strides=strides)

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag == "byte-swapped":
            return replace(tensor, dtype=tensor.dtype.newbyteorder())
        if flag != "read-only":
            raise Unsupported
        return replace(tensor, readonly=True)

    @contextlib.contextmanager
    def side_stream(self) -> Iterator[None]:
        self.stream = gpu.new_stream()
        try:
            yield
        finally:
            self.stream = None

    @contextlib.contextmanager
    def busy(self, values: Values) -> Iterator[Any]:
        filled, tensor = self.make(values, "cuda"), self.make(np.zeros_like(values), "cuda")
        stream = gpu.new_stream()
        gpu.copy_late(tensor.address, filled.address, values.nbytes, stream)
        yield replace(tensor, stream=stream)
