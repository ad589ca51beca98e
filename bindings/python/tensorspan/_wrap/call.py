"""What all the frameworks share: a call's structure, and the way of its tensors there and back."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._native import Tensor, copy, flatten, to

NO_SECOND_DERIVATIVES = (
    "a wrapped function has first-order reverse-mode gradients only, and no second derivatives or"
    " forward mode; take that derivative inside the function, in its own framework"
)
FIXED_SHAPES = "in a compiled graph, shapes cannot depend on the values"
NO_RANDOM_CHECKPOINTS = (
    "a wrapped function drew random numbers inside a checkpoint, which would draw others for the"
    " backward pass; checkpoint inside the function instead, or pass the mask as an argument"
)

# The modules that run a function again, with only their own framework's random state restored.
_CHECKPOINTERS = {
    "jax._src.ad_checkpoint": "jax",
    "paddle.distributed.fleet.recompute.recompute": "paddle",
    "torch.utils.checkpoint": "torch",
}


class Template:
    """A tree without its tensors. It holds none of them, so it can be kept."""

    def __init__(self, skeleton: object, positions: list[int]) -> None:
        self.skeleton = skeleton
        self.positions = positions
        self.leaves, self.rebuild = flatten(skeleton)

    def fill(self, tensors: Sequence[Any]) -> Any:
        leaves = self.leaves.copy()
        for position, tensor in zip(self.positions, tensors, strict=True):
            leaves[position] = tensor
        return self.rebuild(leaves)

    def take_out(self, is_tensor: Callable[[Any], bool]) -> tuple[list[Any], "Template"]:
        """Further tensors among the leaves, and a template that takes them after its own."""
        if not any(map(is_tensor, self.leaves)):
            return [], self
        tensors, rest = split(self.skeleton, is_tensor)
        return tensors, Template(rest.skeleton, self.positions + rest.positions)


def split(tree: object, is_tensor: Callable[[Any], bool]) -> tuple[list[Any], Template]:
    leaves, rebuild = flatten(tree)
    positions = [i for i, leaf in enumerate(leaves) if is_tensor(leaf)]
    tensors = [leaves[i] for i in positions]
    for position in positions:
        leaves[position] = None
    return tensors, Template(rebuild(leaves), positions)


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, tensor: Any) -> "Spec":
        return cls(tuple(map(int, tensor.shape)), str(tensor.dtype).rpartition(".")[2])

    @property
    def has_gradient(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


class Forward(NamedTuple):
    """A forward pass, in the callee's tensors.

    `pullback(cotangents, accumulate)` takes one for each output and gives a gradient for each
    input, with None for "zero" or "not needed". Complex ones follow torch's convention. With
    `accumulate`, the function's own parameters get their gradients too. It may be called again.
    """

    outputs: list[Any]
    results: Template
    is_differentiable: list[bool]
    pullback: Callable[[list[Any], bool], list[Any]]


class Callee:
    """A function, and how its framework runs it."""

    name: str
    # It can write to its arguments, draw from a global generator, and have parameters that need
    # gradients although no argument does.
    has_state = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def is_tensor(self, value: object) -> bool:
        raise NotImplementedError

    def take(self, tensor: Any, copy: bool | None = None) -> Any:
        """Any framework's tensor as one of the callee's, with no gradient history."""
        return to(tensor, self.name, copy=copy, detach=True)

    def forward(
        self, arguments: Template, inputs: list[Any], needs: list[bool] | None, are_copies: bool
    ) -> Forward:
        """`needs` says which inputs need gradients. None: no pullback will be called. Unless the
        inputs `are_copies`, a write to one that does is an error, as it is to any graph's leaf."""
        raise NotImplementedError

    def get_version(self, tensor: Any) -> int:
        """It changes with each write."""
        return 0

    def zeros(self, spec: Spec, device: str) -> Any:
        raise NotImplementedError

    def infer(
        self, arguments: Template, specs: list[Spec], device: str
    ) -> tuple[list[Spec], Template]:
        """The results for inputs whose values are not known yet."""
        inputs = [self.zeros(spec, device) for spec in specs]
        with self.random_state(self.get_random_state(device), device), self.keeping_buffers():
            outputs, results, _, _ = self.forward(arguments, inputs, None, True)
        # A graph drops a step that gives no items, so Staged could not check these.
        if any(0 in y.shape for y in outputs) and not any(0 in spec.shape for spec in specs):
            raise ValueError(f"for zeros, the wrapped function gave no items; {FIXED_SHAPES}")
        return [Spec.of(output) for output in outputs], results

    def find_borrowed(self, outputs: list[Any]) -> list[bool]:
        """Which of these the caller may not write to, although the list seems to be their owner."""
        return [False] * len(outputs)

    def get_random_state(self, device: str) -> bytes:
        return b""

    def set_random_state(self, state: bytes, device: str) -> None:
        pass

    @contextlib.contextmanager
    def random_state(self, state: bytes, device: str) -> Iterator[None]:
        outer = self.get_random_state(device)
        self.set_random_state(state, device)
        try:
            yield
        finally:
            self.set_random_state(outer, device)

    def find_buffers(self, value: object) -> list[tuple[dict[str, Any], str]]:
        """If this is a module: where it keeps what a forward pass may update, such as running
        statistics. Each is a table and a key."""
        return []

    @contextlib.contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """A pass that the user did not ask for works on clones, so that it leaves no trace."""
        with contextlib.ExitStack() as undo:
            for value in _find_named(self.function) if self.has_state else ():
                for table, key in self.find_buffers(value):
                    if key in table and table[key] is not None:
                        undo.callback(table.__setitem__, key, table[key])
                        table[key] = table[key].clone()
            yield

    def on_stream(self, tensor: Tensor) -> contextlib.AbstractContextManager[object]:
        """Makes the tensor's stream the callee's, where it can be told."""
        return contextlib.nullcontext()

    def run(self, arguments: Template, inputs: Sequence[Any]) -> tuple[list[Any], Template]:
        args, kwargs = arguments.fill(inputs)
        return split(self.function(*args, **kwargs), self.is_tensor)


def _find_named(function: Callable[..., Any]) -> list[object]:
    """The function itself, what it is bound to, and the outer variables that its code names."""
    if isinstance(function, functools.partial):
        return [*_find_named(function.func), *function.args, *function.keywords.values()]
    if inspect.ismethod(function):
        return [function.__self__]
    if not inspect.isfunction(function):
        return [function]
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the variable has no value yet
            named.append(cell.cell_contents)
    return named


def _is_checkpointed(callee: Callee) -> bool:
    """No framework says whether it is in a checkpoint, so this looks at the stack."""
    frame: Any = sys._getframe()
    while frame and _CHECKPOINTERS.get(frame.f_globals.get("__name__")) in (None, callee.name):
        frame = frame.f_back
    return frame is not None


def _span(tensor: Tensor) -> range:
    reach = sum(abs(s) * (n - 1) for s, n in zip(tensor.strides, tensor.shape, strict=True))
    return range(tensor.data_ptr, tensor.data_ptr + (reach + 1 if tensor.size else 0))


class Call:
    """One call of a wrapped function."""

    def __init__(self, callee: Callee, arguments: Template) -> None:
        self.callee = callee
        self.arguments = arguments
        self.is_checkpointed = callee.has_state and _is_checkpointed(callee)

    def forward(self, tensors: Sequence[Any], needs: list[bool] | None) -> Forward:
        """On the caller's own memory. NumPy has no version counter that would tell of a write
        before the backward pass, so its arrays are copied if there will be one."""
        callee = self.callee
        inputs = [callee.take(x, True if needs and _is_numpy(x) else None) for x in tensors]
        if not callee.has_state:
            return callee.forward(self.arguments, inputs, needs, False)
        versions = list(map(callee.get_version, inputs))
        try:
            if self.is_checkpointed and needs is not None:
                return self._forward_without_drawing(inputs, needs)
            return callee.forward(self.arguments, inputs, needs, False)
        finally:
            for x, tensor, version in zip(inputs, tensors, versions, strict=True):
                if callee.get_version(x) != version and not _is_numpy(tensor):
                    copy(x, out=tensor, detach=True)  # which tells the caller's autograd

    def _forward_without_drawing(self, inputs: list[Any], needs: list[bool]) -> Forward:
        device = _view(inputs[0]).device.replace("pinned", "cpu")
        state = self.callee.get_random_state(device)
        forward = self.callee.forward(self.arguments, inputs, needs, False)
        if self.callee.get_random_state(device) != state:
            raise NotImplementedError(NO_RANDOM_CHECKPOINTS)
        return forward

    def forward_isolated(self, tensors: Sequence[Any], needs: list[bool] | None) -> Forward:
        """For a caller whose tensors must not change: JAX, or a compiled graph."""
        inputs = [self.callee.take(tensor, self.callee.has_state or None) for tensor in tensors]
        return self.callee.forward(self.arguments, inputs, needs, True)

    def backward(self, forward: Forward, cotangents: Sequence[Any], accumulate: bool) -> list[Any]:
        taken = [
            self.callee.take(cotangent) if is_used and cotangent is not None else None
            for cotangent, is_used in zip(cotangents, forward.is_differentiable, strict=True)
        ]
        return forward.pullback(taken, accumulate)

    def hand_back(
        self, values: list[Any], given: Sequence[Any], framework: str, order: Any = None
    ) -> list[Any]:
        """The callee's outputs or gradients as tensors that the caller may write to.

        Its autograd cannot know that one is a view of another, or of a tensor that it has `given`,
        so those are copied: the two gradients of `a + b`, for instance.
        """
        is_borrowed = self.callee.find_borrowed(values)
        spans = [_span(_view(tensor)) for tensor in given if tensor is not None]
        results: list[Any] = []
        for value, must_copy in zip(values, is_borrowed, strict=True):
            if value is None:
                results.append(None)
                continue
            tensor = _view(value)
            span = _span(tensor)
            overlaps = any(span.start < each.stop and each.start < span.stop for each in spans)
            mode = must_copy or overlaps or None
            results.append(to(tensor, framework, copy=mode, order=order, ignore_readonly=True))
            spans.append(span)
        return results


def _view(tensor: object) -> Any:
    """A Tensor. It is a copy if there is a lazy sign or conjugate to apply."""
    return to(tensor, "tensorspan", copy=None, detach=True)


def _is_numpy(tensor: object) -> bool:
    return hasattr(type(tensor), "__array_finalize__")
