"""Paddle as the callee, and as an eager caller."""

# mypy: disable-error-code="import-not-found,misc"

import pickle
from collections.abc import Iterator
from itertools import compress
from typing import Any

import paddle

from .._native import to, view
from . import call as base
from .call import NO_SECOND_DERIVATIVES, Call, Forward, Spec, Template


class Callee(base.Callee):
    name = "paddle"

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, paddle.Tensor)

    def take(self, tensor: Any, copy: bool | None = None) -> Any:
        """Some of Paddle's kernels ignore strides."""
        return to(tensor, "paddle", copy=copy, order="C", detach=True)

    def forward(
        self, arguments: Template, inputs: list[Any], needs: list[bool] | None, are_copies: bool
    ) -> Forward:
        wanted = [i for i, need in enumerate(needs or ()) if need]
        for i in wanted:
            inputs[i].stop_gradient = False
        with paddle.set_grad_enabled(needs is not None):
            given = [x.clone() if are_copies and _needs_gradient(x) else x for x in inputs]
            outputs, results = self.run(arguments, given)
            # Paddle's backward refuses a tensor that is listed twice, or is itself an input.
            seen, ends = set(map(id, inputs)), []
            for y in outputs:
                ends.append(y.clone() if id(y) in seen and not y.stop_gradient else y)
                seen.add(id(y))

        def pullback(cotangents: list[Any], accumulate: bool) -> list[Any]:
            used = [i for i, cotangent in enumerate(cotangents) if cotangent is not None]
            starts, seeds = [ends[i] for i in used], [cotangents[i] for i in used]
            gradients: list[Any] = [None] * len(inputs)
            if used and accumulate:
                paddle.autograd.backward(starts, seeds, retain_graph=True)
                for i in wanted:
                    found = inputs[i].grad
                    gradients[i] = None if found is None else view(found, detach=True)
                    inputs[i].clear_gradient(False)
            elif used and wanted:
                sources = [inputs[i] for i in wanted]
                found = paddle.grad(starts, sources, seeds, retain_graph=True, allow_unused=True)
                for i, gradient in zip(wanted, found, strict=True):
                    gradients[i] = gradient
            return gradients

        flows = [
            needs is not None and not y.stop_gradient and Spec.of(y).has_gradient for y in outputs
        ]
        return Forward(outputs, results, flows, pullback)

    def get_version(self, tensor: Any) -> int:
        return int(tensor.inplace_version)

    def find_buffers(self, value: object) -> list[tuple[dict[str, Any], str]]:
        """A batch norm keeps its statistics as parameters."""
        found: list[tuple[dict[str, Any], str]] = []
        for layer in value.sublayers(True) if isinstance(value, paddle.nn.Layer) else ():
            if layer.training:
                found += [(layer._buffers, key) for key in layer._buffers]
                found += [(layer._parameters, key) for key in ("_mean", "_variance")]
        return found

    def zeros(self, spec: Spec, device: str) -> Any:
        return to(paddle.zeros(spec.shape, spec.dtype), "paddle", device=device)

    def get_random_state(self, device: str) -> bytes:
        return pickle.dumps(_generator(device).get_state())

    def set_random_state(self, state: bytes, device: str) -> None:
        _generator(device).set_state(pickle.loads(state))


def _generator(device: str) -> Any:
    """Paddle 3.0's get_rng_state fails when it is given a device."""
    core = paddle.framework.core
    if device == "cpu":
        return core.default_cpu_generator()
    return core.default_cuda_generator(int(device.partition(":")[2] or 0))


def _needs_gradient(tensor: object) -> bool:
    return isinstance(tensor, paddle.Tensor) and not tensor.stop_gradient


class _Pass:
    """A finished forward pass, which the caller's graph keeps. It holds no tensor of that graph."""

    def __init__(
        self, this: Call, forward: Forward, tensors: list[Any], outputs: list[Any]
    ) -> None:
        self.this = this
        self.forward = forward
        self.wanted = [
            (i, Spec.of(x), x.place) for i, x in enumerate(tensors) if _needs_gradient(x)
        ]
        # The callee's graph is over this memory, and a PyLayer checks no versions by itself.
        self.versions = [
            (x.detach(), x.inplace_version)
            for x in (*tensors, *outputs)
            if isinstance(x, paddle.Tensor)
        ]

    def backward(self, given: tuple[Any, ...]) -> list[Any]:
        if paddle.is_grad_enabled():
            raise NotImplementedError(f"create_graph=True: {NO_SECOND_DERIVATIVES}")
        if any(tensor.inplace_version != version for tensor, version in self.versions):
            raise RuntimeError(
                "an argument or result of a wrapped function was modified by an inplace operation"
                " before the backward pass, which needs its values; write to a clone"
            )
        each = iter(given)
        cotangents = [next(each) if flows else None for flows in self.forward.is_differentiable]
        gradients = self.this.backward(self.forward, cotangents, accumulate=True)
        found = self.this.hand_back(gradients, given, "paddle", "C")
        return [
            to(paddle.zeros(*spec), "paddle", device=place) if found[i] is None else found[i]
            for i, spec, place in self.wanted
        ]


class _Step(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, done: _Pass, outputs: Iterator[Any], *_: Any) -> Any:
        ctx.done = done
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        return tuple(ctx.done.backward(cotangents)) or paddle.zeros([1])


def call(this: Call, tensors: list[Any]) -> Any:
    needs = [_needs_gradient(tensor) for tensor in tensors]
    is_tracked = paddle.is_grad_enabled() and (this.callee.has_state or any(needs))
    forward = this.forward(tensors, needs if is_tracked else None)
    outputs = this.hand_back(forward.outputs, tensors, "paddle", "C")
    flows = forward.is_differentiable
    if is_tracked and any(flows):
        # With no other source, there would be no backward pass for the callee's parameters.
        sources = list(compress(tensors, needs)) or [paddle.to_tensor([0.0], stop_gradient=False)]
        done = _Pass(this, forward, tensors, outputs)
        made = _Step.apply(done, compress(outputs, flows), *sources)
        linked = iter(made if isinstance(made, tuple | list) else [made])
        outputs = [next(linked) if flows[i] else y for i, y in enumerate(outputs)]
    return forward.results.fill(outputs)
