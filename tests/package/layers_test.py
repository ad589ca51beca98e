"""The check of which folder may include from which."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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
    ],
)
def test_a_forbidden_include_is_found(tmp_path, source, included):
    for name in ("core/base/error.h", "bridges/b/b.h", source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f'#include "{included}"\n' if name == source else "")
    assert findings(tmp_path) == f"{source} may not include {included}"
