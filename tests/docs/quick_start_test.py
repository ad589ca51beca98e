"""The quick starts of C, C++ and Python run as written. Other languages' tests run their own."""

import json
import re

import pytest
from manual import PAGES, ROOT, quick_start_of, run
from quick_start import make_repository, run_quick_start


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("source"))


def test_c(tmp_path, source):
    prefix = run_quick_start(ROOT / "docs/c-api.md", tmp_path, source) / "tensorspan"
    built = {path.stem.removeprefix("tspan_bridge_") for path in prefix.glob("lib/tensorspan/*")}
    assert {path.name for path in ROOT.glob("bridges/*/")} - built <= {"tvm_ffi"}
    assert ("tvm_ffi" in built) != ("tvm-ffi" in (prefix / "missing.txt").read_text())
    assert run("git", "status", "--short", "--ignored", cwd=source) == ""


def test_python(tmp_path, source):
    run_quick_start(ROOT / "docs/python.md", tmp_path, source)


def test_cpp_and_what_fetch_content_builds(tmp_path, source):
    page = ROOT / "docs/cpp.md"
    project = run_quick_start(page, tmp_path, source, CMAKE_EXPORT_COMPILE_COMMANDS="ON")
    commands = json.loads((project / "build/compile_commands.json").read_text())
    optimised = {
        entry["file"].endswith(".c"): " -O" in entry["command"] for entry in reversed(commands)
    }
    assert optimised == {True: True, False: False}, "ours is optimised, and the user's untouched"

    built = {path.name for path in (project / "build").rglob("*")}
    assert {"libtensorspan.so", "tspan_bridge_onnxruntime.so"} <= built
    assert not {"_native.abi3.so", "libtensorspan.a", "libtensorspan_ffi.so"} & built
    run("cmake", "--install", "build", "--prefix", "installed", cwd=project)
    assert not (project / "installed").exists()


def test_every_quick_start_is_run():
    tests = [path.read_text() for path in ROOT.glob("tests/**/*.py")]
    callers = "".join(text for text in tests if "run_quick_start(" in text)
    assert [page for page in PAGES if quick_start_of(page) and page.name not in callers] == []


@pytest.mark.parametrize(
    ("commands", "output", "words"),
    [("false | cat\necho 1", "1", "assert|^$"), ("echo 21", "1", "should end with")],
)
def test_a_quick_start_that_goes_wrong_fails(commands, output, words, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"## Quick start\n\n```sh\n{commands}\n```\n\n```text\n{output}\n```\n")
    with pytest.raises(AssertionError, match=words):
        run_quick_start(page, tmp_path, ROOT)


def index_of(name):
    return set(re.findall(r"\w+", (ROOT / "docs" / name).read_text().partition("\n## Index")[2]))


def test_the_c_index_is_whole():
    headers = "".join(path.read_text() for path in ROOT.glob("abi/*.h"))
    assert (
        set(re.findall(r"TSPAN_API [\w *]*?(tspan_\w+)\(", headers)) - index_of("c-api.md") == set()
    )


def test_the_python_index_is_whole():
    import tensorspan as ts

    names = set(ts.__all__)
    for kind in (ts.Tensor, ts.Channel, ts.Listener, ts.Stream):
        names |= {name for name in vars(kind) if not name.startswith("_")}
    assert names - index_of("python.md") == set()
