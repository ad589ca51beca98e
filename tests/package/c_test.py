"""C projects in an empty folder, built as docs/c-api.md says, each running a real hand-over."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "docs"))
from manual import ROOT, run, samples
from quick_start import make_repository

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])


def sample(language, containing):
    return next(text for text in samples(ROOT / "docs/c-api.md", language) if containing in text)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved, and whose sources and build are gone."""
    folder = tmp_path_factory.mktemp("installed")
    source = make_repository(tmp_path_factory.mktemp("source"))
    run(source / "tools/dev", "install", "first", cwd=folder)
    shutil.rmtree(source)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.glob("**/libtensorspan.so")).parent


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "examples/convert/convert.c", tmp_path / "app.c")
    return tmp_path


def build_with_cmake(project, text, *options):
    (project / "CMakeLists.txt").write_text(text)
    run("cmake", "-B", "build", "-G", "Ninja", *options, cwd=project)
    run("cmake", "--build", "build", cwd=project)
    return project / "build/app"


def assert_hands_over(program, *libraries):
    path = ":".join(map(str, [BUILD / "fake_cuda", *libraries]))
    assert re.search("CAI v2.*unchanged", run(program, cwd="/", LD_LIBRARY_PATH=path), re.DOTALL)


def test_pkg_config(project, lib):
    run("sh", "-ec", sample("sh", "pkg-config"), cwd=project, PKG_CONFIG_PATH=lib / "pkgconfig")
    assert_hands_over(project / "app", lib)


@pytest.mark.parametrize("target", ["tensorspan", "static", "ffi"])
def test_find_package(project, prefix, target):
    text = sample("cmake", "find_package").replace("::tensorspan", f"::{target}")
    assert_hands_over(build_with_cmake(project, text, f"-DCMAKE_PREFIX_PATH={prefix}"))


def test_add_subdirectory_with_clang_and_no_cuda(project):
    (project / "tensorspan").symlink_to(ROOT)
    text = re.sub(
        r"find_package.*", "add_subdirectory(tensorspan)", sample("cmake", "find_package")
    )
    program = build_with_cmake(
        project,
        text,
        "-DCMAKE_C_COMPILER=clang",
        "-DTENSORSPAN_CUDA=OFF",
        "-DTENSORSPAN_WERROR=ON",
        "-DTENSORSPAN_BRIDGES=OFF",
        "-DCMAKE_BUILD_TYPE=Debug",
        f"-DTENSORSPAN_DLPACK_INCLUDE_DIR={ROOT}/abi/fallback",
    )
    assert re.search("built without CUDA.*unchanged", run(program, cwd="/"), re.DOTALL)


def test_the_headers_are_strict_c_and_cpp(prefix, tmp_path):
    headers = sorted({*prefix.glob("include/*.h")} - {prefix / "include/tensorspan_python.h"})
    assert len(headers) == len(list(ROOT.glob("abi/*.h")))
    for compiler in (["gcc", "-std=c99", "-xc"], ["g++", "-std=c++11", "-xc++"]):
        strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
        run(*compiler, *strict, *headers, cwd=tmp_path)


def test_the_command_finds_the_bridges_beside_it(prefix):
    report = run(prefix / "bin/tensorspan", "info", "--json", cwd="/")
    assert {"torch", "onnxruntime"} <= {bridge["name"] for bridge in json.loads(report)["bridges"]}
    assert str(prefix) in report
    assert str(BUILD) not in report


def test_the_core_is_small_and_links_libc_alone(lib):
    core = lib / "libtensorspan.so"
    assert core.stat().st_size < 2**20
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", core, cwd="/"))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_nothing_of_the_tests_is_installed(prefix):
    assert [path for path in prefix.rglob("*") if re.search("cuda|test", path.name)] == []
