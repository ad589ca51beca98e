"""A call as two steps of a compiled graph, which keep nothing between them but tensors.

A graph reuses its buffers, and may run the backward step late, often or never. So that step repeats
the forward pass, from the same inputs and the same random state.
"""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from .._native import from_buffer
from .call import FIXED_SHAPES, NO_RANDOM_CHECKPOINTS, Call, Spec

# A callee's random state, after 4 bytes that give its length.
STATE = Spec((16384,), "uint8")

# Steps on several threads take turns at the global generators. The holder may itself be waiting for
# a nested step on one of XLA's threads, so no turn is awaited for longer than this.
_generators = threading.RLock()
_LONGEST_WAIT = 30.0


@contextlib.contextmanager
def _turn(is_needed: bool) -> Iterator[None]:
    is_held = is_needed and _generators.acquire(timeout=_LONGEST_WAIT)
    try:
        yield
    finally:
        if is_held:
            _generators.release()


class Staged:
    def __init__(self, call: Call, inputs: list[Spec], device: str) -> None:
        self.call = call
        self.inputs = inputs
        with _turn(call.callee.has_state):
            self.outputs, self.results = call.callee.infer(call.arguments, inputs, device)
        # Reading a state back from a GPU waits for its stream, which most functions are spared.
        self.is_random = False
        self._has_run = False

    def forward(self, tensors: Sequence[Any], device: str) -> tuple[list[Any], Any]:
        """The callee's outputs, and a host Tensor like STATE."""
        callee = self.call.callee
        with _turn(callee.has_state and (self.is_random or not self._has_run)):
            state = callee.get_random_state(device)
            outputs = self.call.forward_isolated(tensors, None).outputs
            self.is_random |= callee.get_random_state(device) != state
            self._has_run = True
        specs = [Spec.of(output) for output in outputs]
        if specs != self.outputs:
            raise ValueError(
                f"the wrapped function gave {specs}, and when it was traced {self.outputs};"
                f" {FIXED_SHAPES}, and types cannot change"
            )
        padded = (len(state).to_bytes(4) + state).ljust(STATE.shape[0])
        return outputs, from_buffer(padded, *STATE)

    def _replaying(self, state: Any, device: str) -> contextlib.AbstractContextManager[None]:
        if not self.is_random:
            return contextlib.nullcontext()
        if self.call.is_checkpointed:
            raise NotImplementedError(NO_RANDOM_CHECKPOINTS)
        padded = state.tobytes()
        return self.call.callee.random_state(padded[4 : 4 + int.from_bytes(padded[:4])], device)

    def backward(
        self,
        tensors: Sequence[Any],
        state: Any,
        cotangents: Sequence[Any],
        needs: list[bool],
        device: str,
    ) -> list[Any]:
        """The callee's gradient for each input that needs one. `state` is a Tensor."""
        callee = self.call.callee
        with _turn(self.is_random), callee.keeping_buffers(), self._replaying(state, device):
            forward = self.call.forward_isolated(tensors, needs)
            gradients = self.call.backward(forward, cotangents, accumulate=False)
        return [
            callee.zeros(spec, device) if gradient is None else gradient
            for gradient, spec, is_needed in zip(gradients, self.inputs, needs, strict=True)
            if is_needed
        ]
