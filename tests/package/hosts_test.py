"""Programs that host the core: they load and unload it, fork, and bring their own libstdc++."""

import os
import re
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "docs"))
from manual import run

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])
HERE = BUILD / "tests/package"


def unload(function):
    command = (HERE / "unload", HERE / "static_plugin.so", function)
    output = run(*command, cwd="/", TENSORSPAN_BRIDGE_PATH=BUILD / "lib/tensorspan")
    return tuple(map(int, output.split()))


def test_a_plugin_with_thread_local_data_loads_and_leaves_no_thread():
    most, left, is_loaded = unload("plugin_copy")
    assert most > 1 or len(os.sched_getaffinity(0)) == 1
    assert (left, is_loaded) == (1, False)


def test_a_plugin_stays_once_a_bridge_holds_its_functions():
    assert unload("plugin_use_bridge") == (1, 1, True)


def test_a_second_core_says_what_is_wrong():
    code = "import ctypes, sys, tensorspan; ctypes.CDLL(sys.argv[1]).plugin_use_bridge()"
    said = run(sys.executable, "-c", code, HERE / "static_plugin.so", cwd="/")
    assert re.search(r"static_plugin.so has a second copy.*link it to /.*libtensorspan.so", said)


def test_fork_while_another_thread_makes_closures():
    run(HERE / "fork_closures", cwd="/")


@pytest.mark.parametrize("bridge", ["torch", "libtorch"])
def test_a_cpp_host_reaches_torch_or_is_told_how(bridge):
    """Which of the two depends on whether the system's libstdc++ is as new as conda's."""
    said = run(HERE / "cpp_host", bridge, cwd="/")
    if advice := re.search("GLIBCXX.*LD_PRELOAD=(/.*)", said):
        said = run(HERE / "cpp_host", bridge, cwd="/", LD_PRELOAD=advice[1])
    assert said == "handed over\n"


def test_info_has_one_calm_line_for_the_python_bridges():
    report = run(BUILD / "bin/tensorspan", "info", cwd="/")
    (line,) = (line for line in report.splitlines() if "numpy" in line)
    assert line.startswith("  for use once the process runs Python: ")
    assert "paddle" in line
    assert "unavailable" not in report
    assert "undefined symbol" not in run(BUILD / "bin/tensorspan", "info", "--json", cwd="/")
