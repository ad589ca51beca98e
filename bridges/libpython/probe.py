"""Says how to embed the Python that runs this, or exits with the reason why that cannot be done."""

import sys

# Under -c the path starts with the working folder, from which nothing may be imported.
sys.path[:] = [folder for folder in sys.path if folder]

import os  # noqa: E402
import sysconfig  # noqa: E402


def check_interpreter() -> None:
    if sys.implementation.name != "cpython" or sys.hexversion < 0x030B0000:
        found = f"{sys.implementation.name} {sys.version.split()[0]}"
        sys.exit(f"it is {found}, and tensorspan needs CPython 3.11 or later")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("it is a free-threaded build, which lacks the stable ABI; use a standard one")


def find_libpython() -> str:
    # sysconfig's own answer can be a static library (conda) or the build machine's folder (uv).
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    configured = sysconfig.get_config_var("LIBDIR") or "/usr/lib"
    multiarch = os.path.join(configured, sysconfig.get_config_var("MULTIARCH") or "")
    for folder in (os.path.join(sys.base_prefix, "lib"), configured, multiarch):
        for path in (os.path.join(folder, name + ".1.0"), os.path.join(folder, name)):
            if os.path.isfile(path):
                return path
    sys.exit(
        f"it has no {name}; install the package libpython (conda, Debian), "
        "or build Python with --enable-shared"
    )


def find_conda_library(name: str) -> str:
    """conda's python finds these through its own RPATH, which the host does not have."""
    path = os.path.join(sys.base_prefix, "lib", name)
    is_conda = os.path.isdir(os.path.join(sys.base_prefix, "conda-meta"))
    return path if is_conda and os.path.isfile(path) else ""


def find_conda_torch() -> str:
    """Only if conda's torch is the one to be imported: a venv on top of conda may have its own."""
    from importlib.util import find_spec

    library = find_conda_library("libtorch_global_deps.so")
    spec = find_spec("torch") if library else None
    if spec is None or spec.origin is None:
        return ""
    link = os.path.join(os.path.dirname(spec.origin), "lib", "libtorch_global_deps.so")
    return library if os.path.realpath(link) == os.path.realpath(library) else ""


def main() -> None:
    check_interpreter()
    program = os.fsencode(sys.executable).decode("utf-8", "surrogateescape")
    fields = [
        "tensorspan-probe",
        sys.executable,
        " ".join(str(ord(character)) for character in program),
        find_libpython(),
        find_conda_library("libstdc++.so.6"),
        find_conda_torch(),
    ]
    os.write(1, b"".join(os.fsencode(field) + b"\0" for field in fields))
    os._exit(0)


main()
