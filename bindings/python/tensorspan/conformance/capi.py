"""The part of the C API that the suite uses, from the core that the Python package has loaded."""

import ctypes
import functools
import itertools
from ctypes import POINTER, byref, c_char, c_char_p, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

import tensorspan  # noqa: F401 (loads the core)

from .adapter import Axes

core = ctypes.PyDLL("libtensorspan.so.1")

REFUSED, NOT_A_TENSOR = 2, 3
DEVICES = {"cpu": 1, "cuda": 2, "pinned": 3, "managed": 13}
COPY = {False: 0, None: 1, True: 2}
NEED_WRITABLE, NEED_ROW_MAJOR, NEED_DENSE, NEED_FORWARD = 0x1, 0x2, 0x4, 0x8
NEED_ITEM_STRIDES, NEED_ITEM_ALIGNED, NEED_COLUMN_MAJOR = 0x10, 0x20, 0x80
IGNORE_READONLY, DETACH, KEEP_ENCODING = 0x100, 0x200, 0x400


class Error(ctypes.Structure):
    _fields_ = (("status", c_int32), ("code", c_int32), ("message", c_char * 1016))


class Request(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("flags", c_uint32), ("copy", c_int32), ("alignment", c_int32))


class Table(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("size", "version_major")),
        *((name, c_char_p) for name in ("name", "kind")),
        *((name, c_uint32) for name in ("flags", "streams", "devices", "needs")),
        *((name, c_int32) for name in ("host_alignment", "gpu_alignment", "max_ndim", "count")),
        ("dtypes", POINTER(c_uint32)),
    )


core.tspan_bridge_describe.restype = POINTER(Table)


def call(function: Any, *arguments: Any) -> None:
    """Calls a function that ends with an error buffer, and raises as the package would."""
    error = Error()
    status = function(*arguments, byref(error))
    if status:
        kind = {REFUSED: BufferError, NOT_A_TENSOR: TypeError}.get(status, RuntimeError)
        raise kind(error.message.decode(errors="replace"))


def pointer_from(function: Any, *arguments: Any) -> c_void_p:
    result = c_void_p()
    call(function, *arguments, byref(result))
    return result


def request(flags: int = 0, copy: bool | None = False) -> Any:
    return byref(Request(ctypes.sizeof(Request), flags, COPY[copy]))


@functools.cache
def bridge(name: str) -> c_void_p:
    return pointer_from(core.tspan_bridge_open, name.encode())


@functools.cache
def table(name: str) -> Any:
    return core.tspan_bridge_describe(bridge(name)).contents


@functools.cache
def type_code(name: str) -> int:
    code = c_uint32()
    call(core.tspan_dtype_parse, name.encode(), byref(code))
    return code.value


@functools.cache
def takes_type(name: str, dtype: str) -> bool:
    listed = table(name).dtypes
    return not listed or type_code(dtype) in itertools.takewhile(bool, listed)


def takes_place(name: str, place: str) -> bool:
    return bool(table(name).devices >> DEVICES[place] & 1)


def import_from(name: str, address: int | None, flags: int = 0) -> c_void_p:
    """A tspan_tensor, which export_to consumes."""
    return pointer_from(core.tspan_bridge_import, bridge(name), c_void_p(address), request(flags))


def allocate(name: str, shape: Axes, dtype: str) -> c_void_p:
    axes = (c_int64 * len(shape))(*shape)
    return pointer_from(
        core.tspan_bridge_empty, bridge(name), axes, len(shape), type_code(dtype), None
    )


def export_to(name: str, tensor: c_void_p, flags: int = 0, copy: bool | None = False) -> c_void_p:
    try:
        return pointer_from(core.tspan_bridge_export, bridge(name), tensor, request(flags, copy))
    finally:
        core.tspan_tensor_release(tensor)


def as_python(tensor: c_void_p) -> Any:
    """Consumes a tspan_tensor and gives a tensorspan.Tensor."""
    address = export_to("tensorspan", tensor)
    result = ctypes.cast(address, ctypes.py_object).value
    core.tspan_bridge_release(bridge("tensorspan"), address)
    return result
