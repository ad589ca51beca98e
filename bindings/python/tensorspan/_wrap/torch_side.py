"""torch as the callee, and as an eager caller."""

# mypy: disable-error-code="import-not-found,misc"

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from .._native import Tensor
from .._tracing import is_torch_tracer
from . import call as base
from .call import NO_SECOND_DERIVATIVES, Call, Forward, Spec, Template


def _writable(leaf: Any) -> Any:
    """The same memory as neither a leaf nor a view of one, since autograd forbids writing those."""
    return torch.ops.aten._unsafe_view(leaf, leaf.shape) if leaf.requires_grad else leaf


class Callee(base.Callee):
    name = "torch"

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def forward(
        self, arguments: Template, inputs: list[Any], needs: list[bool] | None, are_copies: bool
    ) -> Forward:
        wanted = [x.requires_grad_() for x, need in zip(inputs, needs or (), strict=False) if need]
        if wanted and torch.is_inference_mode_enabled():
            raise RuntimeError(
                "an argument of a wrapped function needs a gradient, but torch records none in"
                " torch.inference_mode(); call it outside that mode"
            )
        with torch.set_grad_enabled(needs is not None):
            given = list(map(_writable, inputs)) if are_copies and wanted else inputs
            outputs, results = self.run(arguments, given)

        def pullback(cotangents: list[Any], accumulate: bool) -> list[Any]:
            used = [i for i, cotangent in enumerate(cotangents) if cotangent is not None]
            ends = [outputs[i] for i in used], [cotangents[i] for i in used]
            if accumulate:
                torch.autograd.backward(*ends, retain_graph=True)
            elif used and wanted:
                found = torch.autograd.grad(
                    ends[0], wanted, ends[1], retain_graph=True, allow_unused=True
                )
                for x, gradient in zip(wanted, found, strict=True):
                    x.grad = gradient
            gradients = [x.grad for x in inputs]
            for x in wanted:
                x.grad = None
            return gradients

        return Forward(outputs, results, [y.requires_grad for y in outputs], pullback)

    def get_version(self, tensor: Any) -> int:
        return 0 if tensor.is_inference() else int(tensor._version)

    def find_buffers(self, value: object) -> list[tuple[dict[str, Any], str]]:
        modules = value.modules() if isinstance(value, torch.nn.Module) else ()
        tables = [module._buffers for module in modules if module.training]
        return [(table, key) for table in tables for key, _ in table.items()]

    def zeros(self, spec: Spec, device: str) -> Any:
        return torch.zeros(spec.shape, dtype=getattr(torch, spec.dtype), device=device)

    def infer(
        self, arguments: Template, specs: list[Spec], device: str
    ) -> tuple[list[Spec], Template]:
        """Fake tensors cost nothing and leave most state alone, but have no values to read."""
        from torch._subclasses.fake_tensor import FakeTensorMode

        with (
            self.keeping_buffers(),
            contextlib.suppress(RuntimeError),
            FakeTensorMode(allow_non_fake_inputs=True),
        ):
            inputs = [self.zeros(spec, device) for spec in specs]
            outputs, results, _, _ = self.forward(arguments, inputs, None, True)
            return [Spec.of(output) for output in outputs], results
        return super().infer(arguments, specs, device)

    def get_random_state(self, device: str) -> bytes:
        """The length of the GPU's state, that state, and the CPU's."""
        on_gpu = b"" if device == "cpu" else torch.cuda.get_rng_state(device).numpy().tobytes()
        return bytes([len(on_gpu)]) + on_gpu + bytes(torch.get_rng_state().numpy())

    def set_random_state(self, state: bytes, device: str) -> None:
        both = torch.frombuffer(bytearray(state), dtype=torch.uint8)
        torch.set_rng_state(both[1 + state[0] :].clone())
        if device != "cpu":
            torch.cuda.set_rng_state(both[1 : 1 + state[0]].clone(), device)

    @contextlib.contextmanager
    def on_stream(self, tensor: Tensor) -> Iterator[None]:
        """The function's own parameters are in use on torch's stream, before and afterwards."""
        if tensor.device == "cpu":
            yield
            return
        outer = torch.cuda.current_stream(tensor.device)
        inner = torch.cuda.ExternalStream(tensor.stream.cuda_stream, tensor.device)
        inner.wait_stream(outer)
        with torch.cuda.stream(inner):
            yield
        outer.wait_stream(inner)


def needs_gradient(tensor: object) -> bool:
    return isinstance(tensor, torch.Tensor) and tensor.requires_grad


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, this: Call, results: list[Template], _: Any, *tensors: Any) -> Any:
        """`results` is an output. The next argument needs a gradient if there will be a backward
        pass, so that there is one for the callee's parameters."""
        needs = [needs_gradient(x) for x in tensors] if ctx.needs_input_grad[2] else None
        forward = this.forward(tensors, needs)
        outputs = this.hand_back(forward.outputs, tensors, "torch")
        results.append(forward.results)
        ctx.this, ctx.forward = this, forward
        ctx.set_materialize_grads(False)
        # The callee's graph is over this memory, so a write to it has to make backward fail.
        ctx.save_for_backward(*[x for x in tensors if isinstance(x, torch.Tensor)], *outputs)
        ctx.mark_non_differentiable(
            *[y for y, flows in zip(outputs, forward.is_differentiable, strict=True) if not flows]
        )
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError(f"create_graph=True: {NO_SECOND_DERIVATIVES}")
        _ = ctx.saved_tensors  # which checks their versions
        gradients = ctx.this.backward(ctx.forward, cotangents, accumulate=True)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.forward = None
        return None, None, None, *ctx.this.hand_back(gradients, cotangents, "torch")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(NO_SECOND_DERIVATIVES)


def call(this: Call, tensors: list[Any]) -> Any:
    if any(map(is_torch_tracer, tensors)):
        from . import compiled

        return compiled.stage(this, tensors)
    if torch._C._are_functorch_transforms_active():
        raise NotImplementedError(
            "a wrapped function does not work under torch.func; use torch.autograd, or apply the"
            " transform inside the function, in its own framework"
        )
    is_tracked = torch.is_grad_enabled() and (
        this.callee.has_state or any(map(needs_gradient, tensors))
    )
    results: list[Template] = []
    anchor = torch.empty(0, device="cpu", requires_grad=True) if is_tracked else None
    outputs = _Step.apply(this, results, anchor, *tensors)
    return results[0].fill(outputs)
