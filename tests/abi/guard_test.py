"""Nothing that a release declared has gone or moved, and the guard notices when something has."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tools/steps"))

import abi  # noqa: E402

LIB = Path(os.environ["TENSORSPAN_BUILD_DIR"]) / "lib"
RELEASES = sorted(HERE.glob("v*_*"))


def output(*command):
    return subprocess.check_output(command, text=True)


def exports(library):
    listing = output("nm", "--dynamic", "--defined-only", "-j", library).split()
    return {name for name in listing if not re.fullmatch(r"TENSORSPAN\w*\.\d+", name)}


def test_the_libraries_export_what_the_headers_declare_under_a_version():
    symbols = set().union(*(exports(LIB / f"lib{stem}.so") for stem in abi.LIBRARIES))
    assert all("@@TENSORSPAN_" in symbol for symbol in symbols)
    declared = set(abi.prototypes(abi.ABI)) - {"tspan_bridge_entry"}
    assert {symbol.partition("@")[0] for symbol in symbols} == declared


def test_a_bridge_exports_one_symbol_and_links_no_framework():
    plugins = list(LIB.glob("tensorspan/tspan_bridge_*.so"))
    assert len(plugins) >= 12
    for plugin in plugins:
        assert exports(plugin) == {"tspan_bridge_entry"}, plugin
        needed = re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", plugin))
        assert all(re.match(r"libc\.|ld-linux", name) for name in needed), plugin


@pytest.mark.parametrize("stem", abi.LIBRARIES)
def test_abidiff_finds_no_break(stem, tmp_path):
    assert f"SONAME lib{stem}.so.1 " in " ".join(
        output("objdump", "-p", LIB / f"lib{stem}.so").split()
    )
    abi.describe(LIB / f"lib{stem}.so", tmp_path / "now.abi")
    assert "function-decl name='tspan_" in (tmp_path / "now.abi").read_text(), (
        "no debug information"
    )
    assert abi.breaks(abi.ABI / f"baseline/lib{stem}.abi", tmp_path / "now.abi") == ""


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_field_constant_and_prototype_is_as_released(release, tmp_path):
    released = abi.layout(release, release, tmp_path)
    assert "tspan_request.relock at 72, 8 bytes" in released
    assert abi.layout(abi.ABI, release, tmp_path) == released


def edited(tmp_path, old, new):
    folder = shutil.copytree(RELEASES[0], tmp_path / "edited")
    text = (folder / "tensorspan.h").read_text()
    assert old in text
    (folder / "tensorspan.h").write_text(text.replace(old, new, 1))
    return folder


@pytest.mark.parametrize(
    ("old", "new", "is_allowed"),
    [
        ("int32_t ndim;\n    tspan_dtype dtype;", "tspan_dtype dtype;\n    int32_t ndim;", False),
        ("#define TSPAN_PINNED 3", "#define TSPAN_PINNED 4", False),
        ("} tspan_error;", "int64_t more; } tspan_error;", False),
        ("} tspan_request;", "int64_t more; } tspan_request;", True),
    ],
)
def test_the_layout_check_tells_growth_from_change(tmp_path, old, new, is_allowed):
    now = abi.layout(edited(tmp_path, old, new), RELEASES[0], tmp_path)
    assert (now == abi.layout(RELEASES[0], RELEASES[0], tmp_path)) == is_allowed


@pytest.mark.parametrize("new", ["", "TSPAN_API int64_t tspan_collect(int64_t wait);"])
def test_a_removed_or_changed_function_does_not_compile(tmp_path, new):
    headers = edited(tmp_path, "TSPAN_API int64_t tspan_collect(int32_t wait);", new)
    with pytest.raises(subprocess.CalledProcessError):
        abi.layout(headers, RELEASES[0], tmp_path)
