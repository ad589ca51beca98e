"""Adapters for the bridges whose objects are C handles, driven through ctypes."""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

import tensorspan as ts

from . import capi
from .adapter import Adapter, Axes, Unsupported, Values, numpy_type, type_name
from .frameworks import Torch


class Handle:
    """Owns one of a bridge's objects."""

    def __init__(self, name: str, pointer: c_void_p) -> None:
        self.pointer = pointer
        self.release: Callable[[], None] = lambda: capi.core.tspan_bridge_release(
            capi.bridge(name), pointer
        )

    def __del__(self) -> None:
        self.release()


class Native(Adapter):
    def offer(self, tensor: Any, detach: bool = False) -> Any:
        flags = capi.DETACH if detach else 0
        return capi.as_python(capi.import_from(self.name, tensor.pointer.value, flags))

    def receive(self, source: Any, **options: Any) -> Any:
        flags = capi.KEEP_ENCODING | (capi.DETACH if options.get("detach") else 0)
        tensor = capi.import_from(ts.framework_of(source), id(source), flags)
        flags = capi.IGNORE_READONLY if options.get("ignore_readonly") else 0
        copy = options.get("copy", False)
        return Handle(self.name, capi.export_to(self.name, tensor, flags, copy))


class LibTorch(Native):
    """Makes and reads handles by way of Python's tensors, in ways that torch 2.11 has too."""

    name = "libtorch"

    def __init__(self) -> None:
        self.python = Torch()
        self.version = self.python.version
        folder = Path(self.python.torch.__file__).with_name("lib")
        self.shim = ctypes.PyDLL(str((folder / "libtorch_cpu.so").resolve()))

    def share(self, handle: Any) -> c_void_p:
        pointer = c_void_p()
        assert self.shim.aoti_torch_new_tensor_handle(handle, byref(pointer)) == 0
        return pointer

    def handle_of(self, tensor: Any) -> c_void_p:
        # A handle points to an at::Tensor, which is one pointer: the one that Python calls _cdata.
        return self.share(byref(c_void_p(tensor._cdata)))

    def wrap(self, tensor: Any) -> Handle:
        return Handle(self.name, self.handle_of(tensor))

    def unwrap(self, handle: Any) -> Any:
        tensor = self.python.torch.empty(0)
        stack = (c_void_p * 2)(self.handle_of(tensor), self.share(handle.pointer))
        assert self.shim.aoti_torch_call_dispatcher(b"aten::set_data", b"", stack) == 0
        return tensor

    def make(self, values: Values, place: str) -> Any:
        return self.wrap(self.python.make(values, place))

    def read(self, tensor: Any) -> Values:
        return self.python.read(self.unwrap(tensor))

    def square(self, tensor: Any) -> Values:
        return self.python.square(self.unwrap(tensor))

    def address(self, tensor: Any) -> int:
        return self.unwrap(tensor).data_ptr()

    def restride(self, flat: Any, shape: Axes, strides: Axes, offset: int) -> Any:
        return self.wrap(self.python.restride(self.unwrap(flat), shape, strides, offset))

    def mark(self, tensor: Any, flag: str) -> Any:
        if flag != "needs gradients":
            raise Unsupported  # offer() cannot carry an encoding; tests/native has those cases
        return self.wrap(self.python.mark(self.unwrap(tensor), flag))


class OnnxRuntime(Native):
    name = "onnxruntime"

    # Positions in OrtApi, and values of ONNXTensorElementDataType. Neither ever changes.
    SLOTS = (
        *(("CreateTensorAsOrtValue", 48), ("GetTensorMutableData", 51)),
        *(("GetTensorElementType", 60), ("GetDimensionsCount", 61), ("GetDimensions", 62)),
        *(("GetTensorTypeAndShape", 65), ("GetAllocatorWithDefaultOptions", 78)),
        ("ReleaseTensorTypeAndShapeInfo", 99),
    )
    TYPES: tuple[Any, ...] = (
        *(None, "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", None, "bool"),
        *("float16", "float64", "uint32", "uint64", None, None, "bfloat16"),
        *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    )

    def __init__(self) -> None:
        try:
            library = ctypes.CDLL(os.environ.get("TENSORSPAN_ONNXRUNTIME", "libonnxruntime.so.1"))
        except OSError as error:
            raise ImportError(error) from None
        library.OrtGetApiBase.restype = ctypes.POINTER(c_void_p)
        get_api, get_version = library.OrtGetApiBase()[:2]
        self.version = ctypes.CFUNCTYPE(c_char_p)(get_version)().decode()
        api = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_int32)(get_api)(22)
        self.api = {name: ctypes.CFUNCTYPE(c_void_p)(api[slot]) for name, slot in self.SLOTS}

    def get(self, kind: Any, function: Any, *arguments: Any) -> Any:
        result = kind()
        assert self.api[function](*arguments, byref(result)) is None, function
        return result

    def make(self, values: Values, place: str) -> Any:
        if type_name(values.dtype) not in self.TYPES:
            raise Unsupported
        allocator = self.get(c_void_p, "GetAllocatorWithDefaultOptions")
        shape = (c_int64 * values.ndim)(*values.shape), c_size_t(values.ndim)
        code = self.TYPES.index(values.dtype.name)
        tensor = Handle(
            self.name, self.get(c_void_p, "CreateTensorAsOrtValue", allocator, *shape, code)
        )
        if values.size:
            ctypes.memmove(self.address(tensor), values.ctypes.data, values.nbytes)
        return tensor

    def read(self, tensor: Any) -> Values:
        info = self.get(c_void_p, "GetTensorTypeAndShape", tensor.pointer)
        dtype = numpy_type(self.TYPES[self.get(c_int32, "GetTensorElementType", info).value])
        ndim = self.get(c_size_t, "GetDimensionsCount", info)
        shape = (c_int64 * ndim.value)()
        assert self.api["GetDimensions"](info, shape, ndim) is None
        self.api["ReleaseTensorTypeAndShapeInfo"](info)
        values = np.empty(tuple(shape), dtype)
        if values.size:
            ctypes.memmove(values.ctypes.data, self.address(tensor), values.nbytes)
        return values

    def address(self, tensor: Any) -> int:
        return self.get(c_void_p, "GetTensorMutableData", tensor.pointer).value
