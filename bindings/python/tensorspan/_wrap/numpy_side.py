"""NumPy as a caller. It has no gradients."""

from typing import Any

from .._native import to
from .call import Call


def call(this: Call, tensors: list[Any]) -> Any:
    forward, _ = this.forward(tensors, None)
    arrays = [to(output, "numpy", copy=None, detach=True) for output in forward.outputs]
    return forward.results.fill(arrays)
