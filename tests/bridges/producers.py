"""Hand-made producers of each protocol, which can describe anything and count their releases."""

import ctypes
import importlib
import os
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorspan  # noqa: F401 (loads the core)

DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", DELETER),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", ctypes.c_void_p), ("deleter", DELETER))


new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def legacy_struct(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(Legacy), ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor").contents


def int64s(values):
    return None if values is None else (ctypes.c_int64 * len(values))(*values)


class Managed:
    """A DLPack struct over float32 0 to 15, with any field overridden, in a capsule."""

    def __init__(self, *, legacy=False, major=1, flags=0, shape=(4,), strides=(1,), **fields):
        self.memory = np.arange(16, dtype=np.float32)
        self.deletions = 0
        defaults = {
            "data": self.memory.ctypes.data,
            "device_type": 1,
            "ndim": len(shape or ()),
            "code": 2,
            "bits": 32,
            "lanes": 1,
        }
        tensor = DLTensor(shape=int64s(shape), strides=int64s(strides), **(defaults | fields))
        deleter = DELETER(self.count_deletion)
        if legacy:
            self.struct = Legacy(tensor, None, deleter)
        else:
            self.struct = Versioned(major, 0, None, deleter, flags, tensor)
        self.name = b"dltensor" if legacy else b"dltensor_versioned"
        self.capsule = new_capsule(ctypes.addressof(self.struct), self.name, None)

    def count_deletion(self, _):
        self.deletions += 1


MISSING = object()


def interface(address, **changes):
    fields = {"shape": (4,), "typestr": "<f4", "data": (address, False), "version": 3} | changes
    return {key: value for key, value in fields.items() if value is not MISSING}


class CudaArray:
    def __init__(self, address, **changes):
        self.__cuda_array_interface__ = interface(address, **changes)


class HostArray:
    def __init__(self, **changes):
        self.memory = np.arange(16, dtype=np.float32)
        self.__array_interface__ = interface(self.memory.ctypes.data, **changes)


def aligned(values, dtype, remainder=0):
    """A row-major array whose address leaves `remainder` modulo 256."""
    values = np.asarray(values, dtype)
    block = np.zeros(values.nbytes + 512, np.uint8)
    start = (remainder - block.ctypes.data) % 256
    array = block[start : start + values.nbytes].view(dtype).reshape(values.shape)
    array[...] = values
    return array


def watched(count=16, dtype=np.float32):
    """An aligned array 0, 1, 2..., and a function that tells whether its memory is still held."""
    array = aligned(np.arange(count), dtype)
    reference = weakref.ref(array.base)
    return array, lambda: reference() is not None


def require(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(f"{name} is not installed")


def run_script(source):
    """Runs source in a new process in this folder. It must end cleanly. Gives what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    result = subprocess.run(
        command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def queue_release(source):
    """Imports `source` and only queues the release, as a finalizer in another language would."""
    core = ctypes.PyDLL("libtensorspan.so.1")
    bridge, tensor = ctypes.c_void_p(), ctypes.c_void_p()
    assert core.tspan_bridge_open(b"python", ctypes.byref(bridge), None) == 0
    handle = ctypes.py_object(source)
    assert core.tspan_bridge_import(bridge, handle, None, ctypes.byref(tensor), None) == 0
    core.tspan_tensor_release_later(tensor)
