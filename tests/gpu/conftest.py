import os
import time

import pytest
import tensorspan as ts


def pytest_collection_finish():
    """`run` starts every file at once, and then says when each may use the GPU."""
    turn = os.environ.pop("TENSORSPAN_TURN", None)
    while turn and not os.path.exists(turn) and os.path.isdir(os.path.dirname(turn)):
        time.sleep(0.05)


@pytest.fixture
def no_release_is_left():
    torch = pytest.importorskip("torch")
    yield
    torch.cuda.synchronize()
    assert ts.collect(wait=True) == 0
