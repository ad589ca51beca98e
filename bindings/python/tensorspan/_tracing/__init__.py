"""Running Python code on real tensors from inside `jax.jit` and `torch.compile`.

`in_jax` and `in_torch` each import their framework, so import them only once it is in use. This
module imports none.
"""

import sys
from collections.abc import Sequence
from typing import Any, Protocol


class Operation(Protocol):
    """What `in_torch.call` puts in a graph. `static` is the caller's text, as it was given."""

    def run(
        self, static: str, inputs: Sequence[Any], written: Sequence[Any], numbers: Sequence[Any]
    ) -> list[Any]:
        """Does the work on torch tensors. The results are new, and share no memory with these."""

    def infer(
        self, static: str, inputs: Sequence[Any], written: Sequence[Any], numbers: Sequence[Any]
    ) -> list[Any]:
        """Empty tensors like the results of `run`, from fake ones, whose sizes may be symbols."""


# By key. Add an operation before tracing starts, since the tracer defers such a write. torch keeps
# compiled graphs on disk, so in every process a key and `static` must imply the same `infer`.
OPERATIONS: dict[str, Operation] = {}


def dynamo_is_tracing() -> bool:
    """True in code that torch.compile is reading rather than running."""
    return "torch" in sys.modules and bool(sys.modules["torch"].compiler.is_dynamo_compiling())


def is_torch_tracer(value: object) -> bool:
    """True for the fake tensors with which torch.export and make_fx run a function."""
    fakes = sys.modules.get("torch._subclasses.fake_tensor")
    if fakes is None or not isinstance(value, fakes.Tensor):
        return False
    # torch 2.6's is_fake does not look inside the wrapper with which a backend traces.
    is_wrapper = type(value).__name__ == "FunctionalTensor"
    return bool(fakes.is_fake(value.elem if is_wrapper else value))


def is_jax_ref(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax"), "Ref", ()))


def is_jax_tracer(value: object) -> bool:
    """True for a value under a JAX transformation, and for a jax.Ref."""
    core = sys.modules.get("jax.core")
    return core is not None and (isinstance(value, core.Tracer) or is_jax_ref(value))
