"""A call as two steps of a compiled graph, which keep nothing between them but tensors.

A graph reuses its buffers, and may run the backward step late, often or never. So that step repeats
the forward pass, from the same inputs and the same random state.
"""

from collections.abc import Sequence
from typing import Any

from .._native import from_buffer
from .call import FIXED_SHAPES, Call, Spec

# A callee's random state, after 4 bytes that give its length.
STATE = Spec((16384,), "uint8")


class Staged:
    def __init__(self, call: Call, inputs: list[Spec], device: str) -> None:
        self.call = call
        self.inputs = inputs
        self.outputs, self.results = call.callee.infer(call.arguments, inputs, device)
        # Reading a state back from a GPU waits for its stream, which most functions are spared.
        self.is_random = False

    def forward(self, tensors: Sequence[Any], device: str) -> tuple[list[Any], Any]:
        """The callee's outputs, and a host Tensor like STATE."""
        callee = self.call.callee
        state = callee.get_random_state(device)
        outputs = self.call.forward(tensors, None)[0].outputs
        self.is_random |= callee.get_random_state(device) != state
        shapes = [tuple(output.shape) for output in outputs]
        if shapes != [spec.shape for spec in self.outputs]:
            raise ValueError(
                f"the wrapped function gave the shapes {shapes}, and when it was traced"
                f" {[spec.shape for spec in self.outputs]}; {FIXED_SHAPES}"
            )
        padded = (len(state).to_bytes(4) + state).ljust(STATE.shape[0])
        return outputs, from_buffer(padded, *STATE)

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
        if self.is_random:
            padded = state.tobytes()
            with callee.random_state(padded[4 : 4 + int.from_bytes(padded[:4])], device):
                forward, _ = self.call.forward(tensors, needs)
        else:
            forward, _ = self.call.forward(tensors, needs)
        gradients = self.call.backward(forward, cotangents, accumulate=False)
        return [
            callee.zeros(spec, device) if gradient is None else gradient
            for gradient, spec, is_needed in zip(gradients, self.inputs, needs, strict=True)
            if is_needed
        ]
