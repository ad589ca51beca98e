from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorspan as ts


@pytest.fixture
def ends():
    first, second = ts.Channel.pair()
    with first, second:
        yield first, second


@pytest.fixture
def update(ends):
    """Pushes on another thread while this one pulls."""

    def run(tree, out, detach=False, **options):
        with ThreadPoolExecutor(1) as pool:
            pushed = pool.submit(ends[0].push, tree, timeout=60, detach=detach, **options)
            ends[1].pull(out, timeout=60, detach=detach)
            pushed.result()

    return run
