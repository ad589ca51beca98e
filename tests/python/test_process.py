"""What importing the package costs a process, and `python -m tensorspan`."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import tensorspan as ts

FAKE_DRIVER = {"LD_LIBRARY_PATH": os.environ.get("TENSORSPAN_BUILD_DIR", "build") + "/fake_cuda"}

SNAPSHOT = """
import json, os, sys
before = set(sys.modules)
import tensorspan as ts
{}
print(json.dumps([
    sorted({{name.partition(".")[0] for name in set(sys.modules) - before}}),
    open("/proc/self/maps").read(),
    len(os.listdir("/proc/self/task")),
]))
"""


def python(*arguments, status=0, **environment):
    command = [sys.executable, *arguments]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


def snapshot_after(code):
    """With a driver at hand: the packages imported, the files mapped and the threads running."""
    modules, maps, threads = json.loads(python("-c", SNAPSHOT.format(code), **FAKE_DRIVER))
    return set(modules) - sys.stdlib_module_names - {"__mp_main__"}, maps, threads


def test_import_loads_no_framework_bridge_or_driver_and_starts_no_thread():
    modules, maps, threads = snapshot_after("ts.bridges()")
    assert (modules, threads) == ({"tensorspan"}, 1)
    assert "libtensorspan" in maps
    assert "libcuda" not in maps
    assert "tspan_bridge_" not in maps


def test_work_on_the_cpu_loads_no_framework_or_driver():
    modules, maps, threads = snapshot_after("ts.copy(ts.view(b'abc')).close(); ts.collect(True)")
    assert (modules, threads) == ({"tensorspan"}, 1)
    assert "libcuda" not in maps


def test_work_on_a_gpu_does_load_the_driver():
    assert "libcuda" in snapshot_after("ts.empty(1, 'int8', 'cuda')")[1]


def test_gpu_work_without_a_gpu_says_what_is_missing():
    code = "import tensorspan as ts; ts.empty(1, 'int8', 'cuda')"
    assert re.search("RuntimeError: .*CUDA", python("-c", code, status=1, CUDA_VISIBLE_DEVICES=""))


def test_the_package_survives_a_second_import():
    code = """
import sys, tensorspan as first
tensor = first.empty(3, "int8")
for name in [name for name in sys.modules if name.startswith("tensorspan")]:
    del sys.modules[name]
import tensorspan as second
print(second.view(tensor).shape)
"""
    assert python("-c", code) == "(3,)\n"


def test_version_is_the_headers():
    header = Path(ts.get_include(), "tensorspan.h").read_text()
    assert ts.__version__ == ".".join(re.findall(r"#define TSPAN_VERSION_\w+ (\d+)", header))
    assert Path(ts.get_include(), "dlpack", "dlpack.h").is_file()


def test_report_as_text():
    text = python("-m", "tensorspan", **FAKE_DRIVER)
    assert text.startswith(f"tensorspan {ts.__version__}\ndriver: CUDA ")
    assert re.search(r"cuda:1 .*\nbridges:\n(.*\n)*  torch +/.*tspan_bridge_torch\.so\n", text)


def test_report_as_json_says_why_a_bridge_failed(tmp_path):
    (tmp_path / "tspan_bridge_broken.so").write_text("no library")
    text = python("-m", "tensorspan", "--json", TENSORSPAN_BRIDGE_PATH=str(tmp_path), **FAKE_DRIVER)
    report = json.loads(text)
    assert report["version"] == ts.__version__
    assert [gpu["device"] for gpu in report["gpus"]] == ["cuda:0", "cuda:1"]
    errors = {bridge["name"]: bridge["error"] for bridge in report["bridges"]}
    assert "tspan_bridge_broken.so" in errors.pop("broken")
    assert errors == dict.fromkeys(ts.bridges())


def test_flags_build_a_program(tmp_path):
    source, program = tmp_path / "main.c", tmp_path / "main"
    source.write_text(
        "#include <stdio.h>\n#include <dlpack/dlpack.h>\n#include <tensorspan.h>\n"
        "int main(void) { return puts(tspan_version()) < 0; }\n"
    )
    flags = shlex.split(python("-m", "tensorspan", "--cflags", "--libs"))
    subprocess.run(["cc", source, "-o", program, *flags], check=True, timeout=120)
    assert subprocess.check_output(program, text=True, timeout=120) == f"{ts.__version__}\n"


def test_options_that_do_not_go_together():
    assert "does not go with" in python("-m", "tensorspan", "--json", "--libs", status=2)
