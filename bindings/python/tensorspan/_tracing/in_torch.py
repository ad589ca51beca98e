"""An operation as one opaque node of a torch graph.

Three operators serve every operation. They are defined by `torch.library.Library`, which costs a
third of what `custom_op` does, and on import, which torch.compile carries out even as it traces.
"""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import OPERATIONS

_library = torch.library.Library("tensorspan", "FRAGMENT")


def _define(name: str, schema: str, real: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _library.define(f"{name}(str key, str static, Tensor[] inputs, {schema}")
    _library.impl(name, real, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tensorspan::{name}", fake, lib=_library)
    return getattr(torch.ops.tensorspan, name).default


def _run(key: str, *arguments: Any) -> list[Any]:
    return OPERATIONS[key].run(*arguments)


def _infer(key: str, *arguments: Any) -> list[Any]:
    return OPERATIONS[key].infer(*arguments)


def _run_into(*arguments: Any) -> None:
    for output, result in zip(arguments[-1], _run(*arguments[:-1]), strict=True):
        output.copy_(result)


_PURE = "Tensor[] written, Scalar[] numbers) -> Tensor[]"
_WRITING = "Tensor(a!)[] written, Scalar[] numbers, Tensor(b!)[] outputs) -> ()"
_call = _define("call", _PURE, _run, _infer)
# torch cannot compile an operator that both writes and gives a list, so that takes two.
_allocate = _define("allocate", _PURE, _infer, _infer)
_call_into = _define("call_into", _WRITING, _run_into, lambda *_: None)


def call(
    key: str,
    static: str,
    inputs: Sequence[Any],
    written: Sequence[Any] = (),
    numbers: Sequence[Any] = (),
) -> list[Any]:
    """Runs OPERATIONS[key], now or when the graph does. It has no gradient of its own, and is
    dropped from a graph that uses neither its results nor what it has written."""
    arguments = (key, static, list(inputs), list(written), list(numbers))
    if not written:
        return list(_call(*arguments))
    outputs = list(_allocate(*arguments))
    _call_into(*arguments, outputs)
    return outputs
