"""pip installs from the wheel and from a git URL. Each then works from an empty folder."""

import os
import platform
import shlex
import shutil
import tarfile
import zipfile
from pathlib import Path

from conftest import DEPS, FAKE_DRIVER, ROOT, run

HERE = Path(__file__).resolve().parent

# A C compiler, what it runs, and git. The last two only spare this test a minute of compiling.
BARE_MACHINE = ("cc", "gcc", "as", "ld", "ar", "ranlib", "strip", "uname", "sh", "git")
BARE_MACHINE += ("bash", "ccache")

FFI_PROGRAM = """
#include <stdio.h>
#include <tensorspan_ffi.h>
int main(void) {
    tspan_bridge *bridge;
    const tspan_ffi_function *function;
    return tspan_bridge_open("onnxruntime", &bridge, NULL) ||
           tspan_ffi_find(bridge, "run_model", &function, NULL) || puts("found") < 0;
}
"""


def test_wheel_contents(dist):
    assert "-cp311-abi3-" in dist["wheel"].name
    assert "manylinux_2_17" in dist["wheel"].name
    names = zipfile.ZipFile(dist["wheel"]).namelist()
    package = ROOT / "bindings/python"
    sources = [*package.glob("tensorspan/**/*.py*"), package / "tensorspan/py.typed"]
    expected = {str(path.relative_to(package)) for path in sources if path.suffix != ".pyc"}
    for bridge in ROOT.glob("bridges/*/"):
        expected.add(f"tensorspan/lib/tensorspan/tspan_bridge_{bridge.name}.so")
    assert expected - set(names) == set()
    assert all(name.startswith("tensorspan") for name in names)
    assert not [name for name in names if "libcuda" in name or name.endswith(".a")]


def test_from_the_wheel(installed):
    installed.run(HERE / "hand_over.py")


def test_the_wheel_runs_on_glibc_2_17(dist, tmp_path):
    old = DEPS / "manylinux"
    libc = old / f"{platform.machine()}-conda-linux-gnu/sysroot/lib64"
    python = shutil.copy(old / "bin/python3.11", tmp_path)
    loader = ("--set-interpreter", libc / "ld-2.17.so")
    search = ("--force-rpath", "--set-rpath", f"{libc}:{old}/lib")
    run(DEPS / "sdk/bin/patchelf", *loader, *search, python, cwd=tmp_path)
    zipfile.ZipFile(dist["wheel"]).extractall(tmp_path / "site")
    variables = {"PYTHONHOME": old, "PYTHONPATH": tmp_path / "site", "LD_LIBRARY_PATH": libc}
    assert run(python, HERE / "old_glibc.py", cwd=tmp_path, **variables) == "glibc 2.17\n"


def test_the_conformance_suite_runs_from_the_package(installed):
    command = ("-m", "tensorspan.conformance", "--frameworks", "numpy", "--places", "cpu")
    assert "passed and 0 failed" in installed.run(*command)


def test_a_kernel_library_shares_the_package_s_core(installed, tmp_path):
    flags = shlex.split(installed.run("-m", "tensorspan", "--cflags", "--libs"))
    headers = installed.run("-c", "import sysconfig; print(end=sysconfig.get_path('include'))")
    sources = [ROOT / "examples" / "kernel" / name for name in ("scale.c", "launch.c")]
    run("cc", "-shared", "-fPIC", *sources, f"-I{headers}", *flags, "-oscale.so", cwd=tmp_path)
    code = """
import sys; sys.path.append(sys.argv[1])
import numpy as np, scale, tensorspan as ts
print(memoryview(scale.scale(ts.view(np.ones(2, "float32")), 3)).tolist())
"""
    assert installed.run("-c", code, tmp_path) == "[3.0, 3.0]\n"


def test_cmake_finds_the_package(installed, tmp_path):
    (tmp_path / "app.c").write_text(FFI_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(app C)\n"
        "find_package(tensorspan 1.1 REQUIRED)\n"
        "add_executable(app app.c)\ntarget_link_libraries(app PRIVATE tensorspan::ffi)\n"
    )
    folder = installed.run("-m", "tensorspan", "--cmakedir").strip()
    run("cmake", "-B", "build", "-G", "Ninja", f"-Dtensorspan_DIR={folder}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/app", cwd="/") == "found\n"


def test_pkg_config_finds_the_package(installed, tmp_path):
    (tmp_path / "app.c").write_text(FFI_PROGRAM)
    folder = installed.run("-m", "tensorspan", "--pkgconfigdir").strip()
    command = "cc app.c $(pkg-config --cflags --libs tensorspan-ffi)"
    run("sh", "-c", command, cwd=tmp_path, PKG_CONFIG_PATH=folder)
    path = f"{Path(folder).parent}:{FAKE_DRIVER}"
    assert run(tmp_path / "a.out", cwd="/", LD_LIBRARY_PATH=path) == "found\n"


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
    no_libffi = "-DTENSORSPAN_LIBFFI_LIBRARY=OFF"
    fresh.pip("install", f"git+{repository.as_uri()}", PATH=tools, CMAKE_ARGS=no_libffi)
    fresh.run(HERE / "hand_over.py")
    assert not list(tmp_path.glob("venv/**/libtensorspan_ffi*"))
