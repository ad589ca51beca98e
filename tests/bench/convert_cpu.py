"""Conversions on one CPU core, beside torch's `copy_`: common jobs, every pair, kinds of layout.

Both fill the same existing tensor, and every result is compared with torch's. Times are the least
of several turns. Only tensorspan checks that integers fit, in a pass of its own over the source.
"""

import os

os.environ["TENSORSPAN_THREADS"] = "1"

import math
import sys

import numpy as np
import tensorspan as ts
import torch
from copy_cpu import KINDS, MIB, NOISE, as_it_is, fit, permute, processor, time_turn, transposed
from timing import duration, table

# What it is, the two types, the shape in memory, and the view of that.
JOBS = [
    ("HWC to CHW", "uint8", "float32", (1080, 1920, 3), permute(2, 0, 1)),
    ("HWC to CHW", "uint8", "float16", (1080, 1920, 3), permute(2, 0, 1)),
    ("CHW to HWC", "float32", "uint8", (3, 1080, 1920), permute(1, 2, 0)),
    ("transpose", "float64", "float32", (4096, 4096), transposed),
    ("transpose", "float64", "float32", (2001, 2003), transposed),
    ("transpose", "float32", "bfloat16", (4096, 4096), transposed),
    ("NCHW to NHWC", "float32", "float16", (32, 64, 56, 56), permute(0, 2, 3, 1)),
    ("dense", "float32", "bfloat16", (4096, 4096), as_it_is),
    ("dense", "float32", "bfloat16", (512, 512), as_it_is),
    ("dense", "bfloat16", "float32", (4096, 4096), as_it_is),
    ("dense", "int64", "int32", (2048, 2048), as_it_is),
]
TYPES = ("bool", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
PAIRS = [
    ("uint8", "float32"),
    ("float32", "uint8"),
    ("float32", "bfloat16"),
    ("float16", "float32"),
    ("float64", "float32"),
    ("int64", "int32"),
]


def tensor_of(dtype, shape, view):
    """The view is NumPy's, of items as wide. None if it runs backwards, which torch cannot."""
    values = torch.from_numpy(NOISE[: math.prod(shape)]).to(getattr(torch, dtype))
    items = values.view(torch.uint8).numpy().view(f"u{values.itemsize}").reshape(shape)
    viewed = view(items)
    if min(viewed.strides) < 0:
        return None
    strides = [stride // items.itemsize for stride in viewed.strides]
    offset = (viewed.ctypes.data - items.ctypes.data) // items.itemsize
    return values.as_strided(viewed.shape, strides, offset)


def measure(source, dtype, rounds):
    out = torch.zeros(source.shape, dtype=getattr(torch, dtype))
    ours, target = ts.view(source), ts.view(out)
    rivals = {
        "ours": lambda: ts.copy(ours, out=target, dtype=dtype),
        "torch": lambda: out.copy_(source),
    }
    rivals["ours"]()
    if not torch.equal(out, source.to(out.dtype)):
        sys.exit(f"wrong result for {source.dtype} to {dtype}, strides {source.stride()}")
    calls = max(MIB // out.numel(), 1)
    turns = [[time_turn(rival, calls) for rival in rivals.values()] for _ in range(rounds)]
    return dict(zip(rivals, map(min, zip(*turns, strict=True)), strict=True))


def speed_up(times):
    return f"{times['torch'] / times['ours']:.1f}x"


def job_row(name, source_type, dtype, shape, view):
    times = measure(tensor_of(source_type, shape, view), dtype, rounds=11)
    return (
        f"{name}, {source_type} to {dtype}, {'x'.join(map(str, shape))}",
        duration(times["ours"]),
        duration(times["torch"]),
        speed_up(times),
    )


def pair_row(source_type, count):
    source = tensor_of(source_type, (count,), as_it_is)
    return source_type, *(speed_up(measure(source, dtype, rounds=5)) for dtype in TYPES)


def kind_rows(count):
    for name, shape, view in KINDS:
        sources = [tensor_of(pair[0], fit(shape, np.uint8, count), view) for pair in PAIRS]
        if sources[0] is not None:
            cases = zip(sources, PAIRS, strict=True)
            yield name, *(speed_up(measure(source, pair[1], rounds=5)) for source, pair in cases)


def main():
    torch.set_num_threads(1)
    table(
        f"Conversions on one CPU core ({processor()})",
        ("Job", "tensorspan", "torch", "Speed-up"),
        (job_row(*job) for job in JOBS),
    )
    for count in (1 << 17, 1 << 23):
        table(
            f"Speed-up over torch, by pair of types ({count:,} dense items)",
            ("From", *(f"to {dtype}" for dtype in TYPES)),
            (pair_row(dtype, count) for dtype in TYPES),
        )
        table(
            f"Speed-up over torch, by kind of layout (about {count:,} items)",
            ("Layout", *(" to ".join(pair) for pair in PAIRS)),
            kind_rows(count),
        )


if __name__ == "__main__":
    main()
