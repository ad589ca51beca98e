"""A Tensor by value. Stored pickles name this module and `load`, so neither can ever move."""

import pickle
import sys
from typing import Any

from ._native import Tensor, copy, reinterpret

# How many fields each format has. The second adds a LoD, and is written only for that.
_FIELDS = {1: 5, 2: 6}

# Where memory of a kind that cannot be allocated everywhere comes back.
_HOMES = {"pinned": "cpu", "managed": "cuda"}


def reduce(tensor: Tensor, protocol: int) -> tuple[Any, ...]:
    """Tensor.__reduce_ex__. From protocol 5 on, row-major host memory is lent, not copied."""
    # Files and sockets ask for plain bytes, which a memoryview gives and a Tensor refuses to.
    items = memoryview(reinterpret(tensor, tensor.nbytes, "uint8"))
    data = pickle.PickleBuffer(items) if protocol >= 5 else bytes(items)
    device = _HOMES.get(tensor.device, tensor.device)
    fields = data, tensor.shape, tensor.dtype, device, sys.byteorder
    return load, (2, *fields, tensor.lod) if tensor.lod else (1, *fields)


def load(version: int, *fields: Any) -> Tensor:
    if _FIELDS.get(version) != len(fields):
        raise pickle.UnpicklingError(
            f"the Tensor was pickled in format {version!r} with {len(fields)} fields, which this "
            "tensorspan does not know; upgrade it"
        )
    data, shape, dtype, device, byteorder = fields[:5]
    if byteorder != sys.byteorder:
        raise pickle.UnpicklingError(
            f"the Tensor was pickled on a {byteorder}-endian machine; pass it as a NumPy array"
        )
    tensor = reinterpret(data, shape, dtype)
    if version == 2:
        tensor = tensor.with_lod(fields[5])
    # A bytes object is the pickle's own, and would make the Tensor read-only for no reason.
    return copy(tensor, device) if device != "cpu" or isinstance(data, bytes) else tensor
