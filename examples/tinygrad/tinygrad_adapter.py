"""Tells the conformance suite how tinygrad itself makes and reads its tensors."""

import importlib.metadata
from typing import Any

import tinygrad_bridge
from tensorspan.conformance import Adapter, Unsupported
from tinygrad import Tensor


class Tinygrad(Adapter):
    name = "tinygrad"
    version = importlib.metadata.version("tinygrad")

    def make(self, values: Any, place: str) -> Any:
        if values.dtype.name not in tinygrad_bridge.TYPES:
            raise Unsupported
        tensor = Tensor.empty(values.shape, dtype=values.dtype.name, device="CPU")
        if values.size:
            memory = tensor.uop.buffer.allocate().as_memoryview(force_zero_copy=True)
            memory[:] = values.tobytes()
        return tensor

    def read(self, tensor: Any) -> Any:
        return tensor.numpy()

    def address(self, tensor: Any) -> int:
        return int(tensor.uop.buffer._buf.va_addr)


ADAPTER = Tinygrad
