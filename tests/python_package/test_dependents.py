"""Wheels that depend on ours, each from an isolated build and then repaired by auditwheel."""

import shutil
import zipfile

from conftest import ROOT, run

LINKING_SETUP = """
import shlex, subprocess, sys
from setuptools import Extension, setup

def flags(option):
    command = [sys.executable, "-m", "tensorspan", option]
    return shlex.split(subprocess.check_output(command, text=True))

scale = Extension("scale", ["scale.c", "launch.c"])
scale.extra_compile_args, scale.extra_link_args = flags("--cflags"), flags("--libs")
setup(name="scale", ext_modules=[scale], py_modules=[], install_requires=["tensorspan"])
"""
USE_SCALE = """
import numpy as np, tensorspan, scale
try:
    print(scale.scale(np.ones(2, "float32"), 3))
except TypeError as error:
    print(error)
"""


def test_the_example_extension(fresh, wheelhouse):
    project = shutil.copytree(ROOT / "examples/extension", fresh.empty / "project")
    wheel = fresh.repair(fresh.build_wheel(project, wheelhouse))
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "tensorspan" in name]
    fresh.pip("install", "--no-index", "--find-links", wheelhouse, wheel)
    assert "tinymatrix.Matrix" in fresh.run(project / "use_array.py")


def test_an_extension_that_links_the_core(fresh, installed, wheelhouse):
    project = shutil.copytree(ROOT / "examples/kernel", fresh.empty / "project")
    (project / "setup.py").write_text(LINKING_SETUP)
    requirements = '[build-system]\nrequires = ["setuptools", "tensorspan"]\n'
    (project / "pyproject.toml").write_text(requirements)
    wheel = fresh.build_wheel(project, wheelhouse)

    zipfile.ZipFile(wheel).extractall(fresh.empty / "unpacked")
    headers = run("objdump", "-p", *fresh.empty.glob("unpacked/*.so"), cwd="/")
    assert "libtensorspan.so.1" in headers
    assert "build-env" not in headers

    as_documented = fresh.repair(wheel, "--exclude", "libtensorspan*")
    fresh.pip("install", "--no-index", "--find-links", wheelhouse, as_documented)
    assert fresh.run("-c", USE_SCALE) == "[3. 3.]\n"

    lib = installed.run("-m", "tensorspan", "--pkgconfigdir").strip().removesuffix("/pkgconfig")
    with_second_core = fresh.repair(wheel, "--ldpaths", lib, folder="bundled")
    fresh.pip("install", "--force-reinstall", "--no-deps", with_second_core)
    said = fresh.run("-c", USE_SCALE)
    assert "second copy of tensorspan" in said
    assert "--exclude 'libtensorspan*'" in said
