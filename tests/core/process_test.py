"""What the core does with its environment at start-up, and the `tensorspan` command."""

import json
import os
import shutil
import subprocess
from pathlib import Path

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])
FAKE = {"LD_LIBRARY_PATH": str(BUILD / "fake_cuda")}
PLUGINS = BUILD / "tests/core/plugins"


def run(program, *arguments, **environment):
    command = [BUILD / "bin" / program, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def test_cpu_work_needs_no_driver_and_gpu_work_says_what_is_missing(tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # hides the real driver of a machine that has one
    result = run("core_probe", LD_LIBRARY_PATH=str(tmp_path))
    assert (result.returncode, result.stderr) == (0, "")
    assert "no CUDA driver" in result.stdout


def test_an_old_driver_is_named(tmp_path):
    shutil.copy(PLUGINS / "tspan_bridge_good.so", tmp_path / "libcuda.so.1")
    assert "driver lacks cuInit" in run("core_probe", LD_LIBRARY_PATH=str(tmp_path)).stdout


def test_options_start_from_the_environment():
    def options(threads, staging):
        result = run(
            "core_probe", **FAKE, TENSORSPAN_THREADS=threads, TENSORSPAN_STAGING_BYTES=staging
        )
        return result.stdout.splitlines()[0]

    assert options("3", "2097152") == "3 2097152"
    assert options("3x", "5") == "0 134217728"


def test_the_log_traces_only_what_is_asked_for():
    def topics(**environment):
        result = run("core_probe", **FAKE, **environment)
        assert result.stdout.endswith("ordered\n")
        return {line.split()[1] for line in result.stderr.splitlines()}

    assert topics() == set()
    assert topics(TENSORSPAN_LOG="copy,wait") == {"copy:", "wait:"}
    assert topics(TENSORSPAN_LOG="1") == {"bridge:", "copy:", "wait:"}


def test_info_as_text():
    text = run("tensorspan", "info", **FAKE, TENSORSPAN_BRIDGE_PATH=str(PLUGINS)).stdout
    assert "driver: CUDA 12.9" in text
    assert "cuda:1  Fake GPU 1" in text
    assert "major version 2" in text
    assert "once the process runs Python" in text


def test_info_as_json_survives_any_path(tmp_path):
    folder = tmp_path / os.fsdecode(b'quote" back\\ \n caf\xc3\xa9 \xff %s')
    folder.mkdir()
    shutil.copy(PLUGINS / "tspan_bridge_good.so", folder)
    result = run("tensorspan", "info", "--json", **FAKE, TENSORSPAN_BRIDGE_PATH=str(folder))
    report = json.loads(result.stdout)
    assert [gpu["device"] for gpu in report["gpus"]] == ["cuda:0", "cuda:1"]
    good = report["bridges"][0]
    assert (good["name"], good["kind"], good["error"]) == ("good", "string", None)
    assert 'quote" back\\ \n café \ufffd %s' in good["path"]


def test_usage():
    assert run("tensorspan", "--version").stdout.startswith("tensorspan 1.")
    assert run("tensorspan", "--help").returncode == 0
    wrong = run("tensorspan", "info", "--jsn")
    assert wrong.returncode == 2
    assert "usage" in wrong.stderr
