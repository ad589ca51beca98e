"""What the suite needs to know of a framework.

An adapter uses the framework's own API and never tensorspan, so that it is a witness and not a
party. Values travel as NumPy arrays.
"""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import contextlib
import ctypes
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

import tensorspan as ts

Values: TypeAlias = np.ndarray[Any, Any]
DType: TypeAlias = np.dtype[Any]
Axes = tuple[int, ...]


class Unsupported(Exception):
    """The framework cannot make such a tensor, so there is nothing to hand over."""


class Adapter:
    """Subclass this once for each bridge. The constructor imports the framework."""

    name = ""  # the bridge's
    version = ""  # the framework's
    places: tuple[str, ...] = ("cpu",)  # where make() works, of cases.PLACES
    immutable = False  # whether all its tensors are read-only
    always_copies = False  # as given to register_bridge

    def make(self, values: Values, place: str) -> Any:
        """A new row-major tensor with the shape, type and items of a NumPy array."""
        raise NotImplementedError

    def read(self, tensor: Any) -> Values:
        """The tensor's shape, type and items as the framework sees them, as a NumPy array."""
        raise NotImplementedError

    def address(self, tensor: Any) -> int:
        """The address of the first item of a tensor that has one."""
        raise NotImplementedError

    def square(self, tensor: Any) -> Values:
        """Each item times itself, by the framework's own kernels. Unsupported if it has none."""
        if not hasattr(tensor, "__mul__"):
            raise Unsupported
        try:
            return self.read(tensor * tensor)
        except TypeError:  # a sequence, which only an integer multiplies
            raise Unsupported from None

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        """A view of a tensor with one axis. Strides and offset are in bytes."""
        raise Unsupported

    def mark(self, tensor: Any, flag: str) -> Any:
        """The same memory with one of cases.FLAGS."""
        raise Unsupported

    def refusal(self, dtype: DType, shape: Axes) -> str | None:
        """A pattern for the message, if the bridge's `check` function refuses such a tensor."""
        return None

    def side_stream(self) -> AbstractContextManager[Any]:
        """A context in which the framework's current stream is a new one."""
        return contextlib.nullcontext()

    def busy(self, values: Values) -> AbstractContextManager[Any]:
        """A context that gives a GPU tensor which a slow kernel has yet to fill with `values`."""
        raise Unsupported

    # Only bridges whose objects are not Python's replace these two.

    def offer(self, tensor: Any, detach: bool = False) -> Any:
        """What tensorspan's Python functions take for this tensor."""
        return tensor

    def receive(self, source: Any, **options: Any) -> Any:
        return ts.to(source, self.name, **options)


def numpy_type(name: str) -> DType:
    """A type that NumPy lacks becomes a record whose one field has that name."""
    size = {"complex32": 4, "float4_e2m1fn_x2": 1}.get(name)
    return np.dtype([(name, f"u{size}")] if size else getattr(ml_dtypes, name, name))


def type_name(dtype: DType) -> str:
    return dtype.names[0] if dtype.names else dtype.name


def is_builtin(dtype: DType) -> bool:
    return dtype.type.__module__ == "numpy" and not dtype.names


def as_bytes(values: Values) -> Values:
    return values.reshape(-1).view(np.uint8)


def aligned(values: Values) -> Values:
    """A copy at a multiple of 256, so that no outcome depends on malloc's luck."""
    block = np.zeros(values.nbytes + 256, np.uint8)
    result = np.ndarray(values.shape, values.dtype, block, -block.ctypes.data % 256)
    result[...] = values
    return result


def in_items(strides: Sequence[int], item_size: int) -> list[int]:
    """Byte counts as item counts, for a framework that has no negative or partial strides."""
    if any(stride < 0 or stride % item_size for stride in strides):
        raise Unsupported
    return [stride // item_size for stride in strides]


def gather(
    address: int,
    shape: Axes,
    strides: Sequence[int],
    dtype: DType,
    fetch: Callable[[int, int], bytes] = ctypes.string_at,
) -> Values:
    """Reads items where a framework says they are. `fetch(address, size)` gives the bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + dtype.itemsize
    return np.ndarray(shape, dtype, fetch(address + low, size), -low, tuple(strides))
