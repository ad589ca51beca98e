"""The crate as a git dependency, from an empty folder. All tests share one vendored build."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2] / "docs"))
from manual import ROOT, run
from quick_start import HIDDEN, make_repository, run_quick_start

BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"])
PAGE = ROOT / "docs/rust.md"

# Prints each core that is mapped once the Python package has shared a tensor with Rust.
WITH_THE_PYTHON_PACKAGE = """
use tensorspan::{py, Python, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ts = Python::start_at(".venv/bin/python")?.import("tensorspan")?;
    let shared: Tensor = py!(ts.empty([3], "float32", shared = true))?.extract()?;
    assert!(shared.is_shared());
    print!("{}", std::fs::read_to_string("/proc/self/maps")?);
    Ok(())
}
"""


@pytest.fixture(scope="module", autouse=True)
def no_build_at_hand(tmp_path_factory):
    # Cargo keeps each git source in its home, so this one shares only the registry and settings.
    usual_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    home = tmp_path_factory.mktemp("home")
    for name in ("registry", "config.toml"):
        if (usual_home / name).exists():
            (home / name).symlink_to(usual_home / name)
    with pytest.MonkeyPatch.context() as patch:
        for name in [*filter(HIDDEN.fullmatch, os.environ), "RUSTFLAGS", "CARGO_TARGET_DIR"]:
            patch.delenv(name, raising=False)
        patch.setenv("CARGO_HOME", str(home))
        patch.setenv("PATH", str(Path(os.environ["CARGO"]).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    source = make_repository(tmp_path_factory.mktemp("source"))
    app = run_quick_start(PAGE, tmp_path_factory.mktemp("start"), source) / "app"
    shutil.copy(app / "target/debug/app", app / "quick_start")
    (app / "src/main.rs").write_text(WITH_THE_PYTHON_PACKAGE)
    return app


def cores(project, **variables):
    run("cargo", "build", cwd=project, **variables)
    maps = run("target/debug/app", cwd=project, PYTHONPATH=BUILD / "python")
    return {Path(path).parent for path in re.findall(r"/.*/libtensorspan\.so.*", maps)}


def test_the_quick_start_runs_without_cargo(project):
    assert run("./quick_start", cwd=project) == "[1.0, 3.0, 6.0]\n"


def test_the_python_package_uses_the_vendored_core(project):
    (core,) = cores(project)
    assert core.is_relative_to(project / "target")


def test_the_vendored_core_can_be_put_outside_target(project, tmp_path):
    prefix = tmp_path / "kept, for good"
    assert cores(project, TENSORSPAN_VENDOR_DIR=prefix) == {prefix / "lib"}


def test_an_installed_core_is_used_when_told_to(project, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path, cwd=tmp_path)
    lib = next(tmp_path.glob("**/pkgconfig/tensorspan.pc")).parents[1]
    rpath = f"-C link-arg=-Wl,-rpath,{lib}"
    assert cores(project, TENSORSPAN_LIB_DIR=lib, RUSTFLAGS=rpath) == {lib}

    manifest = project / "Cargo.toml"
    vendored = manifest.read_text()
    manifest.write_text(vendored.replace('"vendored"', ""))
    assert cores(project, PKG_CONFIG_PATH=lib / "pkgconfig", RUSTFLAGS=rpath) == {lib}
    manifest.write_text(vendored)


def test_the_index_is_whole():
    source = "".join(path.read_text() for path in ROOT.glob("bindings/rust/tensorspan/src/*.rs"))
    names = set(re.findall(r"pub (?:const |unsafe )*(?:fn|struct|enum|trait) (\w+)", source))
    private = {"boxed", "outcome", "blame", "blame_node", "rebuild", "Sealed"}
    assert (
        names - private - set(re.findall(r"\w+", PAGE.read_text().partition("## Index")[2]))
        == set()
    )
