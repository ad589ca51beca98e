"""These tests run on a card with a CUDA build of Paddle, or else on the fake driver."""

import gc
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
import tensorspan as ts

sys.path.append(str(Path(__file__).parents[1] / "bridges"))

from tensorspan.conformance import gpu

if not gpu.driver():
    raise pytest.UsageError("these tests need a GPU, or the fake driver in LD_LIBRARY_PATH")
if gpu.is_fake():
    import relabel

    relabel.install()
elif not paddle.is_compiled_with_cuda():
    raise pytest.UsageError("on a card these tests need a CUDA build of Paddle")

# conda's NumPy and Paddle each bring an OpenMP runtime. If Paddle's starts first, exit hangs.
np.ones((99, 99)) @ np.ones((99, 99))
gc.freeze()  # or each collection would walk all that Paddle has imported


def pytest_report_header():
    where = "relabelled on the fake driver" if gpu.is_fake() else f"on {gpu.card_name()}"
    return f"tensorspan {ts.__version__} with Paddle {paddle.__version__} {where}"


@pytest.fixture(autouse=True)
def nothing_is_left_or_misused():
    yield
    gc.collect()
    assert ts.collect(wait=True) == 0
    assert not gpu.is_fake() or relabel.driver.fake_cuda_count(b"misuses") == 0
