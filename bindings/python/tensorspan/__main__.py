"""python -m tensorspan: what this installation can do, and how to build against it."""

import argparse
import re
import shlex
from pathlib import Path

from . import _native, get_include

# The folders in which pip, build, PDM and uv keep an isolated build's requirements.
_TEMPORARY = re.compile(r"/((pip-|pdm-)?build-env-[^/]+|builds-v\d+)/")

_FOLDERS = {"cmakedir": "cmake/tensorspan", "pkgconfigdir": "pkgconfig"}


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tensorspan",
        description="Show tensorspan's version, the driver, the GPUs and the bridges.",
    )
    alone = parser.add_mutually_exclusive_group()
    alone.add_argument("--json", action="store_true", help="show them as JSON")
    alone.add_argument("--cmakedir", action="store_true", help="print CMake's tensorspan_DIR")
    alone.add_argument("--pkgconfigdir", action="store_true", help="print the .pc files' folder")
    parser.add_argument("--cflags", action="store_true", help="print the C compiler's flags")
    parser.add_argument("--libs", action="store_true", help="print the linker's flags")
    options = parser.parse_args()
    for name in ("json", *_FOLDERS):
        if getattr(options, name) and (options.cflags or options.libs):
            parser.error(f"--{name} does not go with --cflags or --libs")
    return options


def _linker_flags(lib: Path) -> list[str]:
    """What an isolated build ships must not search its temporary folder."""
    rpath = [] if _TEMPORARY.search(str(lib)) else [f"-Wl,-rpath,{lib}"]
    return [f"-L{lib}", *rpath, "-ltensorspan"]


def main() -> None:
    options = _parse_arguments()
    lib = Path(get_include()).with_name("lib").resolve()
    for name, folder in _FOLDERS.items():
        if getattr(options, name):
            print(lib / folder)
            return
    flags = [f"-I{get_include()}"] if options.cflags else []
    flags += _linker_flags(lib) if options.libs else []
    print(shlex.join(flags) if flags else _native.report(options.json).rstrip("\n"))


if __name__ == "__main__":
    main()
