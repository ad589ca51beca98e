"""NumPy as a caller. It has no gradients."""

from typing import Any

from .._native import to
from .._tracing import is_jax_tracer
from .call import Call


def call(this: Call, tensors: list[Any]) -> Any:
    if this.callee.name == "jax" and any(map(is_jax_tracer, this.arguments.leaves)):
        outputs, results = this.callee.run(this.arguments, tensors)  # JAX is calling itself
        return results.fill(outputs)
    forward = this.forward(tensors, None)
    arrays = [to(output, "numpy", copy=None, detach=True) for output in forward.outputs]
    return forward.results.fill(arrays)
