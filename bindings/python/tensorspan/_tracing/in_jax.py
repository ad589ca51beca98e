"""Python code as one opaque step of a JAX computation, on XLA's own buffers and stream."""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable, Sequence
from typing import Any

from jax.experimental.buffer_callback import buffer_callback

from .._native import Tensor, copy, view

_DLPACK_CPU = 1


def _view(context: Any, buffer: Any) -> Tensor:
    capsule = buffer.__dlpack__(max_version=(1, 0))
    if buffer.__dlpack_device__()[0] == _DLPACK_CPU:
        return view(capsule)
    return view(capsule, producer_stream=context.stream)


def call(
    run: Callable[[list[Tensor], list[Tensor]], object],
    inputs: Sequence[Any],
    results: Sequence[Any],
    aliases: dict[int, int] | None = None,
) -> list[Any]:
    """Arrays like `results`, each with a shape and a dtype, which `run(inputs, outputs)` fills.

    `run` gets row-major Tensors, which on a GPU are bound to XLA's stream. Their memory is XLA's
    again once it returns, so it must keep nothing that refers to them, and must leave its work
    ordered on that stream. Inputs are read-only. `aliases` maps an input to the output that starts
    with its values. The step has no gradient of its own, is repeated for each item under `vmap`,
    and is dropped if no result is used.
    """

    def callback(context: Any, outputs: list[Any], *buffers: Any) -> None:
        given, made = ([_view(context, each) for each in side] for side in (buffers, outputs))
        # On a GPU, XLA does not always give an aliased output its input's values.
        for source, target in (aliases or {}).items():
            if given[source].data_ptr != made[target].data_ptr:
                copy(given[source], out=made[target])
        run(given, made)

    step = buffer_callback(
        callback, list(results), vmap_method="sequential", input_output_aliases=aliases
    )
    return list(step(*inputs))
