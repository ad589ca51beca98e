import os
from pathlib import Path

import pytest
import tensorspan as ts

SAMPLES = Path(os.environ["TENSORSPAN_BUILD_DIR"], "lib", "samples")
SIGNATURES = {
    "saxpy": "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)",
    "scale": "void(dim<i32> n, f32 factor, array<f32, n> x, out array<f32, n> y)",
    "row_sums": "f64(dim m, dim n, array<f32, m, n> x, out array<f32, m>, out array<i32, m>)",
}


@pytest.fixture(scope="session")
def samples():
    return SAMPLES


@pytest.fixture(scope="session")
def signatures():
    return SIGNATURES


@pytest.fixture(scope="session")
def functions():
    return ts.load(SAMPLES / "functions.so")


@pytest.fixture(scope="session")
def tvm_module():
    return ts.load(SAMPLES / "tvm_module.so")


@pytest.fixture(scope="session")
def saxpy():
    return ts.load(SAMPLES / "saxpy.so").function("saxpy", SIGNATURES["saxpy"])


@pytest.fixture(scope="session")
def scale(functions):
    return functions.function("scale", SIGNATURES["scale"])


@pytest.fixture(scope="session")
def row_sums(functions):
    return functions.function("row_sums", SIGNATURES["row_sums"])
