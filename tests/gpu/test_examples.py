"""The GPU routes of the demo and of the kernel library."""

import importlib
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import tensorspan as ts
from handover_frameworks import FRAMEWORKS

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_demo():
    command = [sys.executable, EXAMPLES / "demo" / "demo.py", "numpy", "torch", "cupy", "jax"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    on_gpu = result.stdout.partition("On cuda:0")[2]
    assert on_gpu.count("reads [10.0, 20.0, 3.0, 4.0, 5.0, 6.0]") == 4, result.stdout


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("kernel")
    sources = [EXAMPLES / "kernel" / name for name in ("scale.c", "launch.cu")]
    flags = ["-shared", "-Xcompiler=-fPIC", "-arch=native", "-o", folder / "scale.abi3.so"]
    flags += ["-I", ts.get_include(), "-I", sysconfig.get_path("include")]
    flags += ["-L", Path(ts.get_include()).with_name("lib"), "-ltensorspan"]
    subprocess.run(["nvcc", *sources, *flags], timeout=120, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module("scale").scale


@pytest.mark.parametrize("name", ["torch", "cupy", "jax"])
def test_kernel_follows_a_busy_caller(scale, name):
    framework = FRAMEWORKS[name]()
    for value in range(1, 6):
        with framework.on_stream():
            x = framework.full(value, late=True)
            y = scale(x, 3)
            assert ts.framework_of(y) == name
            assert (framework.download(y) == 3 * value).all()
            assert (framework.download(scale(y[::2], 2)) == 6 * value).all()
