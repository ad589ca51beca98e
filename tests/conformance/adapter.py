"""What the suite needs to know of a framework.

An adapter uses the framework's own API and never tensorspan, so that it is a witness and not a
party. Values travel as NumPy arrays.
"""

import contextlib
import ctypes

import ml_dtypes
import numpy as np
import tensorspan as ts


class Unsupported(Exception):
    """The framework cannot make such a tensor, so there is nothing to hand over."""


class Adapter:
    """Subclass this once for each bridge. The constructor imports the framework."""

    name = ""  # the bridge's
    version = ""  # the framework's
    places = ("cpu",)  # where make() works: "cpu", "pinned", "managed", "cuda"
    immutable = False  # whether all its tensors are read-only

    def make(self, values, place):
        """A new row-major tensor with the shape, type and items of a NumPy array."""
        raise NotImplementedError

    def read(self, tensor):
        """The tensor's shape, type and items as the framework sees them, as a NumPy array."""
        raise NotImplementedError

    def address(self, tensor):
        """The address of the first item of a tensor that has one."""
        raise NotImplementedError

    def restride(self, flat, shape, strides, offset):
        """A view of a tensor with one axis. Strides and offset are in bytes."""
        raise Unsupported

    def mark(self, tensor, flag):
        """The same memory with one of cases.FLAGS."""
        raise Unsupported

    def refusal(self, dtype, shape):
        """A pattern for the message, if the bridge's `check` function refuses such a tensor."""
        return None

    def side_stream(self):
        """A context in which the framework's current stream is a new one."""
        return contextlib.nullcontext()

    def busy(self, values):
        """A context that gives a GPU tensor which a slow kernel has yet to fill with `values`."""
        raise Unsupported

    # Only bridges whose objects are not Python's replace these two.

    def offer(self, tensor, detach=False):
        """What tensorspan's Python functions take for this tensor."""
        return tensor

    def receive(self, source, **options):
        return ts.to(source, self.name, **options)


def numpy_type(name):
    """A type that NumPy lacks becomes a record whose one field has that name."""
    size = {"complex32": 4, "float4_e2m1fn_x2": 1}.get(name)
    return np.dtype([(name, f"u{size}")] if size else getattr(ml_dtypes, name, name))


def type_name(dtype):
    return dtype.names[0] if dtype.names else dtype.name


def is_builtin(dtype):
    return dtype.type.__module__ == "numpy" and not dtype.names


def as_bytes(values):
    return values.reshape(-1).view(np.uint8)


def aligned(values):
    """A copy at a multiple of 256, so that no outcome depends on malloc's luck."""
    block = np.zeros(values.nbytes + 256, np.uint8)
    result = np.ndarray(values.shape, values.dtype, block, -block.ctypes.data % 256)
    result[...] = values
    return result


def in_items(strides, item_size):
    """Byte counts as item counts, for a framework that has no negative or partial strides."""
    if any(stride < 0 or stride % item_size for stride in strides):
        raise Unsupported
    return [stride // item_size for stride in strides]


def gather(address, shape, strides, dtype, fetch=ctypes.string_at):
    """Reads items where a framework says they are. `fetch(address, size)` gives the bytes."""
    if 0 in shape:
        return np.empty(shape, dtype)
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + dtype.itemsize
    return np.ndarray(shape, dtype, fetch(address + low, size), -low, tuple(strides))
