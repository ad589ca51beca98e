"""abi.py BUILD: records a build's libraries as the baseline that later builds must keep.

The functions here are also the checks that tests/abi runs against that baseline.
"""

import re
import subprocess
import sys
from pathlib import Path

ABI = Path(__file__).resolve().parents[2] / "abi"
LIBRARIES = ("tensorspan", "tensorspan_ffi")


def declarations(folder: Path) -> str:
    """The text of a folder's headers, without comments."""
    text = "".join(path.read_text() for path in sorted(folder.glob("tensorspan*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def prototypes(folder: Path) -> dict[str, str]:
    found = re.findall(r"^TSPAN_API ([^;(]*?(\w+)\([^;]*;)", declarations(folder), re.MULTILINE)
    return {name: prototype for prototype, name in found}


def fields(folder: Path) -> dict[str, list[str]]:
    """Each struct's members, in order."""
    structs = re.findall(r"typedef struct (\w+) \{(.*?)\}", declarations(folder), re.DOTALL)
    member = re.compile(r"\(\*(\w+)\)|(\w+)(?:\[\w+\])?\s*$")
    return {
        name: ["".join(member.findall(line)[0]) for line in body.split(";")[:-1]]
        for name, body in structs
    }


def constants(folder: Path) -> list[str]:
    names = re.findall(r"^#define (TSPAN_\w+) +[-(\d]", declarations(folder), re.MULTILINE)
    return [name for name in names if name not in ("TSPAN_VERSION_MINOR", "TSPAN_VERSION_PATCH")]


def layout(headers: Path, frozen: Path, work: Path) -> list[str]:
    """What `headers` make of each field and constant that the `frozen` ones have.

    Repeating the frozen prototypes makes the compiler refuse a changed one.
    """
    lines = [f'#include "{path.name}"' for path in sorted(frozen.glob("tensorspan*.h"))]
    lines += ["#include <stddef.h>", "#include <stdio.h>"]
    for name, prototype in prototypes(frozen).items():
        lines += [f'_Static_assert(sizeof &{name}, "is declared");', prototype]
    lines.append("int main(void) {")
    for struct, members in fields(frozen).items():
        for name in members:
            facts = f"offsetof({struct}, {name}), sizeof((({struct} *)0)->{name})"
            lines.append(f'printf("{struct}.{name} at %zu, %zu bytes\\n", {facts});')
        if members[0] != "size":
            lines.append(f'printf("{struct} is %zu bytes\\n", sizeof({struct}));')
    lines += [f'printf("{name} = %lld\\n", (long long){name});' for name in constants(frozen)]
    (work / "layout.c").write_text("\n".join([*lines, "}"]))
    compiler = ["cc", "-std=c11", "-Werror", f"-I{headers}", "layout.c", "-o", "layout"]
    subprocess.run(compiler, cwd=work, check=True)
    return subprocess.check_output([work / "layout"], text=True).splitlines()


def describe(library: Path, output: Path) -> None:
    """Has abidw write down a library's exported functions and the public types behind them."""
    options = ["--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"]
    options += ["--drop-undefined-syms", "--drop-private-types", "--type-id-style", "hash"]
    subprocess.run(
        ["abidw", *options, "--headers-dir", ABI, "--out-file", output, library], check=True
    )


def breaks(baseline: Path, description: Path) -> str:
    """abidiff's account of what the second description has lost or changed; empty if nothing."""
    options = [
        "--no-added-syms",
        "--no-architecture",
        "--suppressions",
        str(ABI / "growth.abignore"),
    ]
    result = subprocess.run(
        ["abidiff", *options, baseline, description], capture_output=True, text=True
    )
    return result.stdout + result.stderr if result.returncode else ""


if __name__ == "__main__":
    for stem in LIBRARIES:
        describe(Path(sys.argv[1], f"lib/lib{stem}.so"), ABI / f"baseline/lib{stem}.abi")
