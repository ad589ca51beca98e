"""pip installs from the wheel, the sdist and a git URL. Each then works from an empty folder."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FAKE_DRIVER = Path(os.environ["TENSORSPAN_BUILD_DIR"], "fake_cuda")

# It has `build` and scikit-build-core. A wheel made with it must serve this Python too.
BUILD_PYTHON = os.environ["TENSORSPAN_BUILD_PYTHON"]

# A C compiler, what it runs, and git.
BARE_MACHINE = ("cc", "gcc", "as", "ld", "ar", "ranlib", "strip", "uname", "sh", "git")


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and the wheel that was built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(BUILD_PYTHON, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


@pytest.fixture(scope="module")
def numpy_folder(tmp_path_factory):
    """NumPy, and nothing else of this environment."""
    import numpy

    folder = tmp_path_factory.mktemp("numpy")
    for source in Path(numpy.__file__).parents[1].glob("numpy*"):
        (folder / source.name).symlink_to(source)
    return folder


class Installation:
    def __init__(self, folder, numpy_folder):
        self.python = folder / "venv" / "bin" / "python"
        self.empty = folder / "empty"
        self.empty.mkdir()
        self.numpy_folder = numpy_folder
        run(sys.executable, "-m", "venv", "--without-pip", folder / "venv", cwd=self.empty)

    def install(self, requirement, **environment):
        pip = (sys.executable, "-m", "pip", "--python", self.python)
        run(*pip, "install", requirement, cwd=self.empty, **environment)

    def run(self, *arguments):
        environment = {"PYTHONPATH": self.numpy_folder, "LD_LIBRARY_PATH": FAKE_DRIVER}
        return run(self.python, "-P", *arguments, cwd=self.empty, **environment)


@pytest.fixture
def fresh(tmp_path, numpy_folder):
    return Installation(tmp_path, numpy_folder)


def test_wheel_contents(dist):
    assert "-cp311-abi3-" in dist["wheel"].name
    names = zipfile.ZipFile(dist["wheel"]).namelist()
    assert {"tensorspan/py.typed", "tensorspan/_native.pyi"} <= set(names)
    assert all(name.startswith("tensorspan") for name in names)
    assert not [name for name in names if "libcuda" in name or name.endswith(".a")]


def test_from_the_wheel(dist, fresh):
    fresh.install(dist["wheel"])
    fresh.run(HERE / "hand_over.py")

    # A kernel library builds against the installation, and shares its core with the package.
    flags = shlex.split(fresh.run("-m", "tensorspan", "--cflags", "--libs"))
    headers = fresh.run("-c", "import sysconfig; print(end=sysconfig.get_path('include'))")
    sources = [ROOT / "examples" / "kernel" / name for name in ("scale.c", "launch.c")]
    run("cc", "-shared", "-fPIC", *sources, f"-I{headers}", *flags, "-oscale.so", cwd=fresh.empty)
    code = """
import sys; sys.path.append(".")
import numpy as np, scale, tensorspan as ts
print(memoryview(scale.scale(ts.view(np.ones(2, "float32")), 3)).tolist())
"""
    assert fresh.run("-c", code) == "[3.0, 3.0]\n"


def test_from_the_sdist(dist, fresh):
    fresh.install(dist["sdist"])
    fresh.run(HERE / "hand_over.py")


def test_from_git_with_nothing_but_a_c_compiler(dist, fresh, tmp_path):
    """The repository is made here, so that changes which are not committed yet count too."""
    with tarfile.open(dist["sdist"]) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    repository = next((tmp_path / "source").iterdir())
    (repository / "PKG-INFO").unlink()
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        run(*git, *command, cwd=repository)

    tools = tmp_path / "bin"
    tools.mkdir()
    for name in BARE_MACHINE:
        (tools / name).symlink_to(shutil.which(name, path=os.defpath))
    fresh.install(f"git+{repository.as_uri()}", PATH=tools)
    fresh.run(HERE / "hand_over.py")
