import pytest
import tensorspan as ts


@pytest.fixture
def no_release_is_left():
    torch = pytest.importorskip("torch")
    yield
    torch.cuda.synchronize()
    assert ts.collect(wait=True) == 0
