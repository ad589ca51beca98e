"""The Julia package, added to an empty project with and without an installed core."""

import os
import shlex
import sys
import tomllib
import uuid
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "docs"))
from manual import ROOT, run
from quick_start import make_repository, run_quick_start

HAND_OVER = """
import Tensorspan as ts
@assert ts.copy([1 2; 3 4]; dtype=Float32) == [1 2; 3 4]
print(Base.Libc.Libdl.dlpath(ts.LIBCORE))
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("source"))


@pytest.fixture
def variables(tmp_path):
    """An environment with an empty depot, and a `julia` that spends no time on precompiling."""
    # With no registry at all, Pkg would download the general one.
    registry = tmp_path / "depot/registries/Empty"
    registry.mkdir(parents=True)
    (registry / "Registry.toml").write_text(
        f'name = "Empty"\nuuid = "{uuid.uuid4()}"\n[packages]\n'
    )
    julia = tmp_path / "bin/julia"
    julia.parent.mkdir()
    options = "--startup-file=no --compiled-modules=existing -O0"
    julia.write_text(f'#!/bin/sh\nexec {shlex.quote(os.environ["JULIA"])} {options} "$@"\n')
    julia.chmod(0o755)
    return {
        "PATH": f"{julia.parent}:{os.environ['PATH']}",
        "JULIA_DEPOT_PATH": f"{tmp_path}/depot:",
        "JULIA_PKG_OFFLINE": "true",
        "JULIA_PKG_PRECOMPILE_AUTO": "0",
    }


def test_the_quick_start_builds_the_core(tmp_path, source, variables):
    variables |= {"TENSORSPAN_PYTHON": sys.executable}
    run_quick_start(ROOT / "docs/julia.md", tmp_path, source.as_uri(), **variables)
    (lib,) = tmp_path.glob("depot/packages/Tensorspan/*/bindings/julia/deps/usr/lib")
    assert (lib / "tensorspan/tspan_bridge_torch.so").exists()


@pytest.mark.parametrize(
    "install",
    ["Pkg.add(url=only(ARGS))", 'Pkg.develop(path=joinpath(only(ARGS), "bindings/julia"))'],
)
def test_an_installed_core_is_used_when_named(install, tmp_path, source, variables):
    lib = Path(os.environ["TENSORSPAN_BUILD_DIR"], "lib")
    command = ["julia", "--project=.", "-e", f"import Pkg; {install}\n{HAND_OVER}", source]
    loaded = run(*command, cwd=tmp_path, TENSORSPAN_LIB_DIR=lib, **variables)
    assert Path(loaded).parent.samefile(lib)
    assert not list(tmp_path.glob("depot/**/deps/usr"))


def test_the_two_project_files_agree():
    whole, alone = (
        tomllib.loads((ROOT / name).read_text())
        for name in ("JuliaProject.toml", "bindings/julia/Project.toml")
    )
    assert (ROOT / whole.pop("entryfile")).exists()
    assert whole == {key: alone[key] for key in alone.keys() - {"extras", "targets"}}
