"""A bridge for tinygrad's CPU tensors. A lazy one is computed when it is handed over."""

import tensorspan as ts
from tinygrad import Tensor, dtypes

TYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
NAMES = {getattr(dtypes, name): name for name in TYPES}


def view(x: Tensor) -> ts.Tensor:
    buffer = x._buffer() if x.numel() else None
    address = ts.view(buffer.as_memoryview(force_zero_copy=True)).data_ptr if buffer else 0
    return ts.from_address(address, x.shape, NAMES[(buffer or x).dtype], owner=buffer)


def wrap(tensor: ts.Tensor) -> Tensor:
    x = Tensor.empty(tensor.shape, dtype=tensor.dtype, device="CPU")
    if tensor.size:
        x.uop.buffer.allocate(external_ptr=tensor.data_ptr).owner = tensor
    return x


ts.register_bridge("tinygrad", Tensor, view=view, wrap=wrap, dtypes=TYPES, order="C", alignment=32)
