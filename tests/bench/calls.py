"""A checked call of a C saxpy on four items, beside tvm-ffi's call of its own."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorspan as ts
from timing import duration, race, table

SAMPLES = Path(os.environ["TENSORSPAN_BUILD_DIR"], "lib", "samples")
SAXPY = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"


def rows(name: str, x: Any, y: Any) -> Iterator[list[str]]:
    import tvm_ffi

    plain = ts.load(SAMPLES / "saxpy.so").function("saxpy", SAXPY)
    module = ts.load(SAMPLES / "tvm_module.so").function("saxpy")
    peer = tvm_ffi.load_module(str(SAMPLES / "tvm_module.so")).saxpy
    rivals = {
        "a plain C function": lambda: plain(2.0, x, y),
        "a tvm-ffi function": lambda: module(2.0, x, y),
        "peer": lambda: peer(2.0, x, y),
    }
    times = race(rivals, calls=2000, rounds=41, clock=time.thread_time)
    theirs = times.pop("peer")
    for kind, ours in times.items():
        yield [f"{kind} on {name}", duration(ours), duration(theirs), f"{theirs / ours:.2f}x"]


if __name__ == "__main__":
    import torch

    table(
        "Calls on the CPU",
        ["Call", "tensorspan", "tvm-ffi", "Speed"],
        [
            *rows("NumPy arrays", np.ones(4, "float32"), np.ones(4, "float32")),
            *rows("torch tensors", torch.ones(4), torch.ones(4)),
        ],
    )
