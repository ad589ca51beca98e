"""The conformance suite, with Paddle's tensors on the CPU, the GPU and in pinned memory."""

from tensorspan.conformance.cases import PLACES
from tensorspan.conformance.frameworks import NumPy, Paddle
from tensorspan.conformance.protocols import Protocols
from tensorspan.conformance.suite import Suite


def test_every_place_passes():
    suite = Suite([NumPy(), Paddle(), Protocols()])
    suite.run(PLACES)
    assert suite.failures == []
    assert all(suite.cells[place, "paddle", "paddle"] for place in ("cpu", "pinned", "cuda"))
    assert {("paddle", "python"), ("python", "paddle")} <= set(suite.busy_pairs)
