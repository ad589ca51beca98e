import gc

import pytest
import tensorspan as ts
from processes import mappings


@pytest.fixture(autouse=True)
def _nothing_stays_mapped():
    before = mappings()
    yield
    if mappings() > before:
        gc.collect()
        ts.collect(wait=True)
    assert mappings() <= before


@pytest.fixture
def ends():
    first, second = ts.Channel.pair()
    with first, second:
        yield first, second
