"""python -m tensorspan: what this installation can do, and how to build against it."""

import argparse
import shlex
from pathlib import Path

from . import _native, get_include


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tensorspan",
        description="Show tensorspan's version, the driver, the GPUs and the bridges.",
    )
    parser.add_argument("--json", action="store_true", help="show them as JSON")
    parser.add_argument("--cflags", action="store_true", help="print the C compiler's flags")
    parser.add_argument("--libs", action="store_true", help="print the linker's flags")
    options = parser.parse_args()
    if options.json and (options.cflags or options.libs):
        parser.error("--json does not go with --cflags or --libs")

    flags = []
    if options.cflags:
        flags += [f"-I{get_include()}"]
    if options.libs:
        folder = Path(get_include()).with_name("lib").resolve()
        flags += [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltensorspan"]
    print(shlex.join(flags) if flags else _native.report(options.json).rstrip("\n"))


if __name__ == "__main__":
    main()
