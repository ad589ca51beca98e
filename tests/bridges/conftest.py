"""One fixture a framework. A missing one is skipped, but fails in CI."""

import pytest
from producers import require


@pytest.fixture(scope="session")
def torch():
    return require("torch")


@pytest.fixture(scope="session")
def paddle():
    return require("paddle")


@pytest.fixture(scope="session")
def jax():
    return require("jax")


@pytest.fixture(scope="session")
def warp():
    module = require("warp")
    module.init()
    return module


@pytest.fixture(scope="session")
def tensorflow():
    return require("tensorflow")


@pytest.fixture(scope="session")
def onnxruntime():
    return require("onnxruntime")


@pytest.fixture(scope="session")
def pandas():
    return require("pandas")


@pytest.fixture(scope="session")
def ml_dtypes():
    return require("ml_dtypes")


@pytest.fixture(scope="session")
def tvm_ffi():
    return require("tvm_ffi")
