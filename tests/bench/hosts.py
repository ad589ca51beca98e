"""What a hand-over costs from C, Lua and LuaJIT, and a call through libffi beside a direct one.

Each host times itself on a 4 x 4 float32 tensor, with its cases taking turns, and gives the best of
its rounds. A hand-over includes its release and, for NumPy and torch, taking the GIL twice.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import duration, reported_times, table

SCRIPT = Path(__file__).resolve().parents[1] / "lua" / "bench.lua"
BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"]).resolve()


def measure(*command: Path) -> dict[str, float]:
    return reported_times(command, env=os.environ | {"TENSORSPAN_PYTHON": sys.executable})


def calls(hosts: dict[str, dict[str, float]]) -> Iterator[list[str]]:
    for function in ("tspan_stream_query", "tspan_tensor_copy_into"):
        for host, times in hosts.items():
            direct, by_name = times.get(f"{function}, direct"), times[f"{function}, libffi"]
            yield [
                f"`{function}`",
                host,
                duration(direct) if direct else "none",
                duration(by_name),
                f"{by_name / direct:.1f}" if direct else "",
            ]


def main() -> None:
    hosts = {
        "C": measure(BUILD / "bin" / "ffi_bench"),
        "Lua 5.4": measure(BUILD / "lua", SCRIPT),
        "LuaJIT": measure(BUILD / "luajit", SCRIPT),
    }
    cases = [case for case in hosts["C"] if not case.startswith("tspan_")]
    rows = ([case, *(duration(times[case]) for times in hosts.values())] for case in cases)
    table("A hand-over and its release", ["", *hosts], rows)
    table("A call through libffi", ["Function", "Host", "Direct", "libffi", "Ratio"], calls(hosts))


if __name__ == "__main__":
    main()
