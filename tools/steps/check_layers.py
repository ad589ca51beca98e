"""check_layers.py [ROOT]: fails if a folder uses one that docs/architecture.md does not allow."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each may include from, beside its own subfolder.
ALLOWED = {
    "abi": ("abi",),
    "core": ("abi", "core"),
    "common": ("abi", "common/support"),
    "bridges": ("abi", "common"),
    "bindings": ("abi", "common"),
}
# A folder of the core uses only itself and those before it.
CORE_ORDER = (
    *("base", "cuda", "stream", "tensor", "memory", "copy", "handover"),
    *("formats", "bridge", "share", "call", "report"),
)
# The headers from elsewhere that these layers must do without.
FOREIGN = {
    "abi": re.compile(r"(?!std\w+\.h$|dlpack/)"),
    "core": re.compile(r"Python\.h|ffi\.h|lua"),
    "common": re.compile(r"cuda\.h"),
    "bridges": re.compile(r"cuda\.h"),
    "bindings": re.compile(r"cuda\.h"),
}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
DEFINITION = re.compile(r"^(?!static)\w[\w *]*?\b((?:tspan|tsi)_\w+)\([^;{]*\{", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
SUFFIXES = {".c", ".h", ".cu", ".cuh"}


def resolve(root: Path, source: Path, name: str, ours: list[Path]) -> list[Path]:
    """The files of the project that an #include could mean."""
    beside = (source.parent / name).resolve()
    if beside.is_file():
        return [beside]
    return [path for path in ours if f"/{path.relative_to(root)}".endswith(f"/{name}")]


def core_may_use(user: str, used: str) -> bool:
    return user not in CORE_ORDER or used in CORE_ORDER[: CORE_ORDER.index(user) + 1]


def may_include(source: Path, header: Path) -> bool:
    """Both are relative to the root."""
    if source.parts[0] == header.parts[0] == "core":
        return core_may_use(source.parts[1], header.parts[1])
    folders = (*ALLOWED[source.parts[0]], "/".join(source.parts[:2]))
    return any(header.is_relative_to(folder) for folder in folders)


def bad_includes(root: Path, ours: list[Path]) -> Iterator[str]:
    for source in ours:
        relative = source.relative_to(root)
        if relative.parts[0] not in ALLOWED:
            continue
        for name in INCLUDE.findall(source.read_text()):
            if meant := resolve(root, source, name, ours):
                is_fine = any(may_include(relative, path.relative_to(root)) for path in meant)
            else:
                is_fine = not FOREIGN[relative.parts[0]].match(name)
            if not is_fine:
                yield f"{relative} may not include {name}"


def bad_calls(root: Path, ours: list[Path]) -> Iterator[str]:
    """The public headers declare the functions of every folder, so includes do not tell all."""
    code = {
        path.relative_to(root): COMMENT_OR_STRING.sub("", path.read_text())
        for path in ours
        if path.is_relative_to(root / "core")
    }
    homes = {name: path.parts[1] for path in code for name in DEFINITION.findall(code[path])}
    for path, text in code.items():
        if path.parts[1] not in CORE_ORDER:
            yield f"{path} is in a folder that has no place in the core's order"
        else:
            for name in sorted(homes.keys() & re.findall(r"\w+", text)):
                if not core_may_use(path.parts[1], homes[name]):
                    yield f"{path} may not use {name}"


def violations(root: Path) -> list[str]:
    folders = [*ALLOWED, "tests", "examples", "tools"]
    ours = [path for top in folders for path in (root / top).rglob("*") if path.suffix in SUFFIXES]
    return [*bad_includes(root, ours), *bad_calls(root, ours)]


if __name__ == "__main__":
    project = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[2]
    sys.exit("\n".join(violations(project.resolve())) or None)
