"""The Julia package, installed from an empty folder and used."""

import os
import shutil
import sys
import uuid
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "docs"))
from manual import ROOT, run, samples


def first_sample(language):
    return samples(ROOT / f"docs/{language}.md", language)[0]


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", os.environ["TENSORSPAN_BUILD_DIR"], "--prefix", prefix, cwd=prefix)
    return next(prefix.glob("**/libtensorspan.so")).parent


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *author, "commit", "-q", "--no-gpg-sign", "-m", "Test", cwd=folder)
    return folder


def test_julia_pkg_develop(tmp_path, lib, repository):
    # With no registry at all, Pkg would download the general one.
    registry = tmp_path / "depot/registries/Empty"
    registry.mkdir(parents=True)
    (registry / "Registry.toml").write_text(
        f'name = "Empty"\nuuid = "{uuid.uuid4()}"\n[packages]\n'
    )

    def julia(*arguments):
        variables = {"JULIA_DEPOT_PATH": f"{tmp_path}/depot:", "TENSORSPAN_LIB_DIR": lib}
        variables |= {"JULIA_PKG_OFFLINE": "true", "JULIA_PKG_PRECOMPILE_AUTO": "0"}
        options = ["--project=.", "--compiled-modules=existing", "-O0"]
        run(os.environ["JULIA"], *options, *arguments, cwd=tmp_path, **variables)

    julia("-e", "import Pkg; Pkg.develop(path=only(ARGS))", repository / "bindings/julia")
    julia("-e", first_sample("julia"))
