"""torch as a caller under torch.compile.

Dynamo does not read the wrapped function. It runs `_run` on fake tensors, where `stage` puts two
opaque operators in the graph.
"""

# mypy: disable-error-code="import-not-found,misc,untyped-decorator"

import threading
import uuid
from collections.abc import Sequence
from typing import Any

import torch

from .._native import to, view
from .._records import like
from .._tracing import OPERATIONS, in_torch
from . import WRAPPED
from .call import Call, Spec, Template, split
from .staged import STATE, Staged
from .torch_side import needs_gradient


class _Operation:
    """`static` is empty for the forward step. The backward step's has a digit for each input, which
    says whether it needs a gradient; that step takes the inputs, the state and the cotangents."""

    def __init__(self, staged: Staged, device: Any) -> None:
        self.staged = staged
        self.device = device

    def run(self, static: str, tensors: Sequence[Any], *_: Any) -> list[Any]:
        staged, count = self.staged, len(self.staged.inputs)
        if static:
            needs = [digit == "1" for digit in static]
            state, *cotangents = tensors[count:]
            found = staged.backward(
                tensors[:count], view(state), cotangents, needs, str(self.device)
            )
            return staged.call.hand_back(found, tensors, "torch", "C")
        outputs, state = staged.forward(tensors, str(self.device))
        return [
            *staged.call.hand_back(outputs, tensors, "torch", "C"),
            to(state, "torch", copy=True),
        ]

    def infer(self, static: str, *_: Any) -> list[Any]:
        def empty(spec: Spec, device: Any = self.device) -> Any:
            return torch.empty(spec.shape, dtype=getattr(torch, spec.dtype), device=device)

        if static:
            return [
                empty(x)
                for x, digit in zip(self.staged.inputs, static, strict=True)
                if digit == "1"
            ]
        return [*map(empty, self.staged.outputs), empty(STATE, "cpu")]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, key: str, *tensors: Any) -> Any:
        *outputs, state = in_torch.call(key, "", tensors)
        ctx.key = key
        ctx.save_for_backward(*tensors, state)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        needs = ctx.needs_input_grad[1:]
        static = "".join("01"[need] for need in needs)
        found = iter(in_torch.call(ctx.key, static, [*ctx.saved_tensors, *cotangents]))
        return None, *[next(found) if need else None for need in needs]


def stage(this: Call, tensors: list[Any]) -> Any:
    """The graph is for these very sizes. Its key is new, so no cached graph can be meant."""
    tensors = [torch.as_tensor(tensor) for tensor in tensors]
    device = tensors[0].device
    staged = Staged(this, [Spec.of(tensor) for tensor in tensors], str(device))
    key = uuid.uuid4().hex
    OPERATIONS[key] = _Operation(staged, device)
    if any(map(needs_gradient, tensors)):
        return staged.results.fill(_Step.apply(key, *tensors))
    return staged.results.fill(in_torch.call(key, "", tensors)[:-1])


# Dynamo takes only tensors from `_run`, and then asks for their tree as a constant.
_last = threading.local()


def _thaw(tree: Any) -> Any:
    """A graph has its own, immutable kinds of dict and list, which JAX would take for leaves."""
    if isinstance(tree, dict):
        return {key: _thaw(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_thaw(item) for item in tree]
    return like(tree, [_thaw(item) for item in tree]) if isinstance(tree, tuple) else tree


@torch.compiler.allow_in_graph
def _run(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    tensors, _last.results = split(WRAPPED[key](*_thaw(args), **_thaw(kwargs)), torch.is_tensor)
    return tensors


def _describe(tree: Any) -> Any:
    """Nested tuples of constants. A tensor is a slice, whose `stop` is its index."""
    if isinstance(tree, dict):
        return "dict", tuple(tree), tuple(map(_describe, tree.values()))
    if isinstance(tree, list | tuple):
        kind = "list" if isinstance(tree, list) else "tuple"
        return kind, (), tuple(map(_describe, tree))
    return ("tensor", tree.stop, ()) if isinstance(tree, slice) else ("value", tree, ())


@torch.compiler.assume_constant_result
def _describe_results() -> Any:
    results: Template = _last.results
    return _describe(results.fill([slice(i) for i in range(len(results.positions))]))


def _build(description: Any, tensors: Sequence[Any]) -> Any:
    kind, detail, children = description
    items = [_build(child, tensors) for child in children]
    if kind == "dict":
        return {detail[i]: items[i] for i in range(len(items))}
    if kind in ("list", "tuple"):
        return items if kind == "list" else tuple(items)
    return tensors[detail] if kind == "tensor" else detail


def call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo reads this."""
    tensors = _run(key, args, kwargs)
    return _build(_describe_results(), tensors)
