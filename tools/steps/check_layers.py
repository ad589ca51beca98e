"""check_layers.py [ROOT]: fails if a folder uses one that docs/architecture.md does not allow."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Beside itself. A bridge or binding may use only its own subfolder and the shared ones named here.
ALLOWED = {
    "abi": ("abi",),
    "core": ("abi", "core"),
    "bridges": ("abi", "bridges/support", "bridges/cpython"),
    "bindings": ("abi", "bridges/support", "bridges/cpython"),
}
# The headers from elsewhere that these layers must do without.
FOREIGN = {
    "abi": re.compile(r"(?!std\w+\.h$|dlpack/)"),
    "core": re.compile(r"Python\.h|ffi\.h|lua"),
    "bridges": re.compile(r"cuda\.h"),
    "bindings": re.compile(r"cuda\.h"),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
SUFFIXES = {".c", ".h", ".cu", ".cuh"}


def resolve(root: Path, source: Path, name: str, ours: list[Path]) -> list[Path]:
    """The files of the project that an #include could mean."""
    beside = (source.parent / name).resolve()
    if beside.is_file():
        return [beside]
    return [path for path in ours if f"/{path.relative_to(root)}".endswith(f"/{name}")]


def violations(root: Path) -> Iterator[str]:
    folders = [*ALLOWED, "tests", "examples", "tools"]
    ours = [path for top in folders for path in (root / top).rglob("*") if path.suffix in SUFFIXES]
    for source in ours:
        parts = source.relative_to(root).parts
        if parts[0] not in ALLOWED:
            continue
        allowed = [root / folder for folder in (*ALLOWED[parts[0]], "/".join(parts[:2]))]
        for name in INCLUDE.findall(source.read_text()):
            if meant := resolve(root, source, name, ours):
                is_fine = any(path.is_relative_to(folder) for path in meant for folder in allowed)
            else:
                is_fine = not FOREIGN[parts[0]].match(name)
            if not is_fine:
                yield f"{source.relative_to(root)} may not include {name}"


if __name__ == "__main__":
    project = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2]
    sys.exit("\n".join(violations(project.resolve())) or None)
