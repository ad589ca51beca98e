"""These tests run on a card with a CUDA build of Paddle, or else on the fake driver."""

import gc
import sys
from pathlib import Path

import pytest
import tensorspan as ts

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("conformance", "bridges")]

import gpu

if not gpu.driver():
    raise pytest.UsageError("these tests need a GPU, or the fake driver in LD_LIBRARY_PATH")
if gpu.is_fake():
    import relabel

    relabel.install()
gc.freeze()  # or each collection would walk all that Paddle has imported


@pytest.fixture(autouse=True)
def nothing_is_left_or_misused():
    yield
    gc.collect()
    assert ts.collect(wait=True) == 0
    assert not gpu.is_fake() or relabel.driver.fake_cuda_count(b"misuses") == 0
