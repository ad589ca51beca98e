"""Tells the conformance suite how ctypes makes and reads its arrays, without tensorspan's help."""

import ctypes
import platform
from typing import Any

import numpy as np
from tensorspan.conformance import Adapter, Unsupported


class Ctypes(Adapter):
    name = "ctypes"
    version = platform.python_version()

    def make(self, values: Any, place: str) -> Any:
        if values.dtype.name not in ("float32", "float64", "int32", "uint8") or not values.ndim:
            raise Unsupported
        array_class: Any = np.ctypeslib.as_ctypes_type(values.dtype)
        for extent in reversed(values.shape):
            array_class *= extent
        return array_class.from_buffer_copy(values.tobytes())

    def read(self, tensor: Any) -> Any:
        return np.array(tensor)

    def address(self, tensor: Any) -> int:
        return ctypes.addressof(tensor)

    def refusal(self, dtype: Any, shape: tuple[int, ...]) -> str | None:
        return None if shape else "needs an axis"


ADAPTER = Ctypes
