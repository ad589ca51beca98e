"""The wheel, built once, and new environments to install it in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEPS = Path(os.environ["TENSORSPAN_DEPS"])
FAKE_DRIVER = Path(os.environ["TENSORSPAN_BUILD_DIR"], "fake_cuda")


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The sdist, and the manylinux wheel that was built from it, as `tools/dev wheel` does."""
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "tools/steps/wheel.sh", DEPS, folder, cwd=folder)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


@pytest.fixture(scope="session")
def wheelhouse(dist, tmp_path_factory):
    """Our wheel and setuptools, so that pip never asks an index for the name tensorspan."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    shutil.copy(dist["wheel"], folder)
    run(sys.executable, "-m", "pip", "download", "setuptools", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def numpy_folder(tmp_path_factory):
    """NumPy and ml_dtypes, and nothing else of this environment."""
    import numpy

    folder = tmp_path_factory.mktemp("numpy")
    for pattern in ("numpy*", "ml_dtypes*"):
        for source in Path(numpy.__file__).parents[1].glob(pattern):
            (folder / source.name).symlink_to(source)
    return folder


class Installation:
    def __init__(self, folder, numpy_folder):
        self.python = folder / "venv" / "bin" / "python"
        self.empty = folder / "empty"
        self.empty.mkdir()
        self.numpy_folder = numpy_folder
        run(sys.executable, "-m", "venv", "--without-pip", folder / "venv", cwd=self.empty)

    def pip(self, *arguments, **environment):
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        run(*pip, *arguments, cwd=self.empty, **environment)

    def run(self, *arguments):
        environment = {"PYTHONPATH": self.numpy_folder, "LD_LIBRARY_PATH": FAKE_DRIVER}
        return run(self.python, "-P", *arguments, cwd=self.empty, **environment)

    def build_wheel(self, project, wheelhouse):
        self.pip("wheel", "--no-deps", "--no-index", "--find-links", wheelhouse, project)
        return next(self.empty.glob("*.whl"))

    def repair(self, wheel, *options, folder="repaired"):
        path = f"{DEPS}/sdk/bin:{os.environ['PATH']}"
        command = (DEPS / "sdk/bin/auditwheel", "repair", *options, "--wheel-dir", folder, wheel)
        run(*command, cwd=self.empty, PATH=path)
        return next((self.empty / folder).glob("*manylinux*.whl"))


@pytest.fixture
def fresh(tmp_path, numpy_folder):
    return Installation(tmp_path, numpy_folder)


@pytest.fixture(scope="session")
def installed(dist, tmp_path_factory, numpy_folder):
    """An environment with the wheel, for tests that install nothing more."""
    installation = Installation(tmp_path_factory.mktemp("installed"), numpy_folder)
    installation.pip("install", dist["wheel"])
    return installation
