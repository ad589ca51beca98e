"""Unpickles an extension's type. Stored pickles name this module and `load`: neither can move."""

from typing import Any

from ._native import Tensor


def load(cls: Any, tensor: Tensor) -> Any:
    return cls.from_any(tensor, copy=None)
