"""The Lua binding's stream and channel tests, on whichever driver the loader finds."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"]).resolve()
TESTS = Path(__file__).resolve().parents[1]
SCRIPTS = TESTS / "lua"
CASES = re.findall(r"^function cases\.(\w+)", (SCRIPTS / "stream_cases.lua").read_text(), re.M)


def has_driver() -> bool:
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


pytestmark = [
    pytest.mark.skipif(not has_driver(), reason="needs a CUDA driver and a GPU"),
    pytest.mark.parametrize("lua", ["lua", "luajit"]),
]


def run(lua: str, *command: str | Path) -> str:
    module, carried = BUILD / "lib" / lua, BUILD / "lib" / "lua_tests"
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(carried)])
    environment = os.environ | {
        "LUA_PATH": f"{module}/?.lua;{module}/?/init.lua;{SCRIPTS}/?.lua",
        "LUA_CPATH": f"{module}/?.so",
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
        "TENSORSPAN_BRIDGE_PATH": str(carried),
    }
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=240, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_streams(lua):
    """One process runs them all, since each start of the driver costs about a second."""
    printed = run(lua, BUILD / "bin" / f"{lua}_runner", SCRIPTS / "run_stream_cases.lua")
    assert printed.splitlines() == [f"{case} passed" for case in sorted(CASES)]


def test_python_sends_gpu_tensors(lua):
    receiver = [BUILD / "bin" / f"{lua}_runner", SCRIPTS / "receiver.lua"]
    run(lua, sys.executable, TESTS / "hosts" / "feed.py", "cuda:0", *receiver)
