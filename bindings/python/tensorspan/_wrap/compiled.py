"""torch as a caller under torch.compile.

Dynamo does not read the wrapped function. It runs `_run` on fake tensors, where `stage` puts two
opaque operators in the graph.
"""

# mypy: disable-error-code="import-not-found,misc,untyped-decorator"

import dataclasses
import threading
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._native import to, view
from .._records import as_dict, like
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
        if staged.call.callee.has_state:  # a graph reuses its buffers, and one may be a parameter
            results = [to(y, "torch", copy=True, order="C", detach=True) for y in outputs]
        else:
            results = staged.call.hand_back(outputs, tensors, "torch", "C")
        return [*results, to(state, "torch", copy=True)]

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


class _Types:
    """The types of records, as attributes. Dynamo reads and guards those one at a time, whereas it
    would not see a list grow during a trace."""


# A graph cannot hold a dataclass, so it holds (_RECORD, its type's name in _Types, the fields).
_RECORD = "tensorspan record"


@torch.compiler.assume_constant_result
def _name_of(kind: Any) -> str:
    name = f"type_{id(kind)}"
    setattr(_Types, name, kind)
    return name


@torch.compiler.assume_constant_result
def _fields_of(kind: Any) -> tuple[str, ...]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple(field.name for field in fields)


def _freeze(tree: Any) -> Any:
    if tree is None or isinstance(tree, (torch.Tensor, np.ndarray, int, float, str, bytes)):
        return tree
    if isinstance(tree, dict):
        return {key: _freeze(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_freeze(item) for item in tree]
    if isinstance(tree, tuple) and not isinstance(tree, torch.Size):
        items = [_freeze(item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)
    fields = {name: _freeze(getattr(tree, name)) for name in _fields_of(type(tree))}
    return (_RECORD, _name_of(type(tree)), fields) if fields else tree


def _thaw(tree: Any) -> Any:
    """A graph has its own, immutable kinds of dict and list, which JAX would take for leaves.

    Reading a symbolic number makes torch compile again when it changes.
    """
    if isinstance(tree, dict):
        return {key: _thaw(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_thaw(item) for item in tree]
    if isinstance(tree, tuple) and tree and isinstance(tree[0], str) and tree[0] == _RECORD:
        return like(object.__new__(getattr(_Types, tree[1])), _thaw(tree[2]))
    if isinstance(tree, tuple):
        return like(tree, [_thaw(item) for item in tree])
    number = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(tree))
    return number(tree) if number else tree


@torch.compiler.allow_in_graph
def _run(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    tensors, _last.results = split(WRAPPED[key](*_thaw(args), **_thaw(kwargs)), torch.is_tensor)
    return tensors


class _Slot(int):
    """The index of a tensor."""


def _describe(tree: Any) -> Any:
    """Nested tuples of constants: a kind, its detail, and the children."""
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return "record", (_name_of(type(tree)), tree._fields), tuple(map(_describe, tree))
    if isinstance(tree, list | tuple):
        return "list" if isinstance(tree, list) else "tuple", (), tuple(map(_describe, tree))
    fields = as_dict(tree)
    if fields is None:
        return ("tensor", int(tree), ()) if isinstance(tree, _Slot) else ("value", tree, ())
    children = tuple(map(_describe, fields.values()))
    if hasattr(tree, "__dataclass_fields__"):
        return "record", (_name_of(type(tree)), tuple(fields)), children
    return "dict", tuple(fields), children


@torch.compiler.assume_constant_result
def _describe_results() -> Any:
    results: Template = _last.results
    return _describe(results.fill([_Slot(i) for i in range(len(results.positions))]))


def _build(description: Any, tensors: Sequence[Any]) -> Any:
    kind, detail, children = description
    items = [_build(child, tensors) for child in children]
    if kind == "record":
        return _build_record(getattr(_Types, detail[0]), detail[1], items)
    if kind == "dict":
        return {detail[i]: items[i] for i in range(len(items))}
    if kind in ("list", "tuple"):
        return items if kind == "list" else tuple(items)
    return tensors[detail] if kind == "tensor" else detail


def _build_record(kind: Any, names: tuple[str, ...], items: list[Any]) -> Any:
    """As in any other tree, a dataclass's constructor does not run again."""
    if issubclass(kind, tuple):
        return kind(*items)
    record = object.__new__(kind)
    for i in range(len(names)):
        object.__setattr__(record, names[i], items[i])
    return record


def call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Dynamo reads this. It is really called only after a graph break, which an argument that no
    graph can hold causes."""
    if not torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(WRAPPED[key])(*args, **kwargs)
    tensors = _run(key, _freeze(args), _freeze(kwargs))
    return _build(_describe_results(), tensors)


# Dynamo may inline it, but not compile it in pieces, or one call's results would describe the next.
torch._dynamo.eval_frame.skip_code(call.__code__)
