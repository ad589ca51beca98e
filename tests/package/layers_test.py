"""The check of which folder may include from which."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = ("core/base/error.h", "core/tensor/tensor.h", "core/share/wire.h", "bridges/b/b.h")


def findings(root):
    command = [sys.executable, ROOT / "tools/steps/check_layers.py", root]
    result = subprocess.run(command, capture_output=True, text=True)
    assert bool(result.returncode) == bool(result.stderr)
    return result.stderr.strip()


def test_the_project_keeps_to_its_layers():
    assert findings(ROOT) == ""


@pytest.mark.parametrize(
    ("source", "included"),
    [
        ("bridges/a/a.c", "base/error.h"),
        ("bindings/lua/a.c", "../../core/base/error.h"),
        ("bridges/a/a.c", "b/b.h"),
        ("core/base/a.c", "b/b.h"),
        ("core/base/a.c", "ffi.h"),
        ("abi/a.h", "cuda.h"),
        ("common/cpython/a.c", "b/b.h"),
        ("core/stream/a.c", "tensor/tensor.h"),
        ("core/handover/a.c", "share/wire.h"),
        ("core/bridge/a.c", "share/wire.h"),
    ],
)
def test_a_forbidden_include_is_found(tmp_path, source, included):
    for name in (*HEADERS, source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{included}"\n' if name == source else "")
    assert findings(tmp_path) == f"{source} may not include {included}"


@pytest.mark.parametrize(
    ("folder", "finding"),
    [
        ("tensor", "core/tensor/a.c may not use tspan_collect"),
        ("other", "core/other/a.c is in a folder that has no place in the core's order"),
        ("copy", ""),
    ],
)
def test_a_public_function_of_a_later_folder_is_found(tmp_path, folder, finding):
    for name, text in [
        ("core/memory/b.c", "int64_t tspan_collect(int32_t wait) {\n}\n"),
        (f"core/{folder}/a.c", "static void f(void) {\n    tspan_collect(0);\n}\n"),
    ]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert findings(tmp_path) == finding
