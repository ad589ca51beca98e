"""What a hand-over costs from Rust and from Julia, and a call through libffi beside a direct one.

Each language times itself, on a 4 x 4 float32 tensor, and each figure includes the release.
Python's own ts.to and ts.view are timed in the same run, as the peer.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorspan as ts
import torch
from timing import duration, race, reported_times, table

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["TENSORSPAN_BUILD_DIR"]).resolve()
ENVIRONMENT = os.environ | {
    "CARGO_TARGET_DIR": f"{BUILD}/cargo",
    "JULIA_DEPOT_PATH": f"{BUILD}/julia:",
    "LD_LIBRARY_PATH": f"{BUILD}/lib",
    "TENSORSPAN_LIB_DIR": f"{BUILD}/lib",
    "TENSORSPAN_PYTHON": sys.executable,
}


def measure(*command: str) -> dict[str, float]:
    return reported_times(command, env=ENVIRONMENT, cwd=ROOT)


def measure_python() -> dict[str, float]:
    in_numpy, in_torch = np.zeros((4, 4), np.float32), torch.zeros(4, 4)
    tensor = ts.view(in_numpy)
    rivals = {
        "to NumPy": lambda: ts.to(tensor, "numpy"),
        "from NumPy": lambda: ts.view(in_numpy),
        "to torch": lambda: ts.to(tensor, "torch"),
        "from torch": lambda: ts.view(in_torch),
    }
    return race(rivals, calls=5000)


def main() -> None:
    julia = shutil.which("julia", path=Path(sys.prefix).parent / "julia/bin") or "julia"
    hosts = {
        "Rust": measure("cargo", "run", "-q", "--release", "--bin", "rust_bench"),
        "Julia": measure(julia, "--project=bindings/julia", "tests/hosts/julia/bench.jl"),
    }
    python = measure_python()
    table(
        "A hand-over and its release",
        ["", *hosts, "Python"],
        (
            [
                case,
                *(
                    duration(times[case]) if case in times else ""
                    for times in (*hosts.values(), python)
                ),
            ]
            for case in hosts["Rust"]
            if not case.startswith("tspan_")
        ),
    )
    rows = []
    for function in ("tspan_stream_query", "tspan_tensor_copy_into"):
        for host, times in hosts.items():
            direct, by_name = times[f"{function}, direct"], times[f"{function}, libffi"]
            rows.append(
                [
                    f"`{function}`",
                    host,
                    duration(direct),
                    duration(by_name),
                    f"{by_name / direct:.1f}",
                ]
            )
    table("A call through libffi", ["Function", "Host", "Direct", "libffi", "Ratio"], rows)


if __name__ == "__main__":
    main()
