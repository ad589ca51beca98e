"""The rock, installed as docs/lua.md says, and used outside the checkout."""

import os
import re
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "docs"))
from manual import ROOT, run
from quick_start import make_repository, run_quick_start

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])
PAGE = ROOT / "docs/lua.md"

HAND_OVER = """
local ts = require "tensorspan"
ts.python.start(...)
local x = ts.tensor { 1, 2, 3 }
assert(ts.view(ts.to(x, "numpy")).data_ptr == x.data_ptr)
assert(ts.view(ts.py.numpy.cumsum(x))[3] == 6)
for line in io.lines("/proc/self/maps") do
  print(line:match("/.*/libtensorspan%.so.*") or "")
end
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("source"))


def make(source, version, tree, *variables):
    # With the compiler under its usual name, the objects of the other package tests serve.
    command = ["luarocks", "--lua-version", version, "--tree", tree, "make", *variables]
    run(*command, cwd=source, CC="cc")


def core_used_by(interpreter, version, tree):
    """Runs a hand-over, and gives the file of the one core that was loaded."""
    program, scripts = tree.parent / "hand_over.lua", tree / "share/lua" / version
    program.write_text(HAND_OVER)
    paths = {"LUA_PATH": f"{scripts}/?.lua;{scripts}/?/init.lua"}
    paths["LUA_CPATH"] = f"{tree}/lib/lua/{version}/?.so"
    (core,) = set(run(interpreter, program, sys.executable, cwd="/", **paths).split())
    return Path(core)


def test_the_quick_start(tmp_path, source):
    run_quick_start(PAGE, tmp_path, source, CC="cc")
    assert run("git", "status", "--short", "--ignored", cwd=source) == ""


def test_luajit_with_its_own_core_in_a_tree_that_is_moved(tmp_path, source):
    make(source, "5.1", tmp_path / "first")
    tree = (tmp_path / "first").rename(tmp_path / "moved")
    assert core_used_by("luajit", "5.1", tree).is_relative_to(tree)


def test_an_installed_core(tmp_path, source):
    prefix, tree = tmp_path / "prefix", tmp_path / "rocks"
    with pytest.raises(AssertionError, match="There is no tensorspan"):
        make(source, "5.4", tree, f"TENSORSPAN_DIR={prefix}")
    for component in ("runtime", "development"):
        run("cmake", "--install", BUILD, "--prefix", prefix, "--component", component, cwd=tmp_path)
    make(source, "5.4", tree, f"TENSORSPAN_DIR={prefix}")
    assert core_used_by("lua5.4", "5.4", tree).is_relative_to(prefix)


def test_the_index_is_whole():
    program = """
    local ts = require "tensorspan"
    for _, names in ipairs { ts, ts.python, ts.onnx } do
      for name in pairs(names) do print(name) end
    end
    """
    names = set(run(BUILD / "lua", "-e", program, cwd="/").split())
    for path in ROOT.glob("bindings/lua/tensorspan/*.lua"):
        members = r"^(?:function )?(?:Tensor|Channel|Listener|Stream|methods)[:.]([a-z]\w*)"
        names |= set(re.findall(members, path.read_text(), re.MULTILINE))
    assert {"load", "tolua", "reshape", "pull", "kernel"} <= names
    assert names - set(re.findall(r"\w+", PAGE.read_text().partition("\n## Index")[2])) == set()
