"""Copies on one CPU core, beside NumPy and torch: common layouts, a sweep of kinds, random ones.

Each rival fills the same existing array. Times are the least of several turns, so that other
programs on the machine count for little. Every result is checked.
"""

import os

os.environ["TENSORSPAN_THREADS"] = "1"

import math
import random
import resource
import statistics
import sys
import time

import numpy as np
import tensorspan as ts
import torch
from timing import duration, table

KIB, MIB = 1 << 10, 1 << 20
DTYPES = ("uint8", "float16", "float32", "float64", "complex128")


def permute(*axes):
    return lambda x: x.transpose(*axes)


def transposed(x):
    return x.T


def as_it_is(x):
    return x


def byte_swapped(x):
    return x.view(x.dtype.newbyteorder())


# Each is copied to a row-major array: what it is, its type, the shape in memory, the view of that.
LAYOUTS = [
    ("transpose", "float32", (4096, 4096), transposed),
    ("transpose", "float32", (4097, 4099), transposed),
    ("HWC to CHW", "uint8", (1080, 1920, 3), permute(2, 0, 1)),
    ("CHW to HWC", "uint8", (3, 1080, 1920), permute(1, 2, 0)),
    ("NCHW to NHWC", "float32", (64, 64, 56, 56), permute(0, 2, 3, 1)),
    ("NHWC to NCHW", "float32", (64, 56, 56, 64), permute(0, 3, 1, 2)),
    ("swap of the middle axes", "float16", (4, 1024, 32, 128), permute(0, 2, 1, 3)),
    ("RGB to BGR", "uint8", (1080, 1920, 3), lambda x: x[..., ::-1]),
    ("column crop", "float32", (4096, 4096), lambda x: x[:, 256:-256]),
    ("big-endian", "float32", (1 << 22,), byte_swapped),
    ("dense", "float32", (4096, 4096), as_it_is),
]

# The same, for the sweep. Each None in a shape becomes the length that gives the wanted size.
KINDS = [
    ("transpose", (None, None), transposed),
    ("transpose, rows of 1024", (None, 1024), transposed),
    ("transpose to rows of 1024", (1024, None), transposed),
    ("HWC to CHW, 3 channels", (None, None, 3), permute(2, 0, 1)),
    ("CHW to HWC, 3 channels", (3, None, None), permute(1, 2, 0)),
    ("NHWC to NCHW, 24 channels", (None, 14, 14, 24), permute(0, 3, 1, 2)),
    ("NCHW to NHWC, 24 channels", (None, 24, 14, 14), permute(0, 2, 3, 1)),
    ("transpose of 4x4 matrices", (None, 4, 4), permute(0, 2, 1)),
    ("swap of the middle axes", (2, None, 12, 32), permute(0, 2, 1, 3)),
    ("rows and columns of pixels swapped", (None, None, 3), permute(1, 0, 2)),
    ("five axes reversed", (None,) * 5, transposed),
    ("six axes shuffled", (None,) * 6, permute(3, 0, 5, 1, 4, 2)),
    ("rotation by 90°", (None, None), lambda x: x[:, ::-1].T),
    ("columns reversed", (None, None), lambda x: x[:, ::-1]),
    ("every second column", (None, None), lambda x: x[:, ::2]),
    ("first 5 columns", (None, 8), lambda x: x[:, :5]),
    ("column crop", (None, None), lambda x: x[:, 1:-2]),
    ("column repeated", (None, None), lambda x: np.broadcast_to(x[:, :1], x.shape)),
    ("dense", (None,), as_it_is),
]
SIZES = {"128 KiB": 128 * KIB, "2 MiB": 2 * MIB, "16 MiB": 16 * MIB}

NOISE = np.random.default_rng(0).integers(1, 120, 66 * MIB, np.uint8)  # no NaN in any type
TARGET = np.ones_like(NOISE)


def array_in(memory, dtype, shape):
    return memory[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)


def fit(shape, dtype, nbytes):
    free = shape.count(None)
    items = nbytes / np.dtype(dtype).itemsize / math.prod(filter(None, shape))
    return tuple(extent or max(int(items ** (1 / free)), 2) for extent in shape)


def torch_copy(source, out):
    """torch has no negative strides, so there its way is to flip. It has no other byte order."""
    if not source.dtype.isnative:
        return None
    backwards = [axis for axis, stride in enumerate(source.strides) if stride < 0]
    forwards = source[tuple(slice(None, None, -1 if s < 0 else 1) for s in source.strides)]
    tensor, target = ts.to(forwards, "torch", ignore_readonly=True), torch.from_numpy(out)
    if backwards:
        return lambda: tensor.flip(backwards).contiguous()
    return lambda: target.copy_(tensor)


def time_turn(rival, calls):
    """Seconds a call. If another program took the core meanwhile, by the thread's own clock, which
    is otherwise avoided because virtual machines can make it run short."""
    switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
    busy, wall = time.thread_time(), time.perf_counter()
    for _ in range(calls):
        rival()
    wall, busy = time.perf_counter() - wall, time.thread_time() - busy
    disturbed = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw != switches
    return (busy if disturbed and busy > 1e-3 else wall) / calls


def least_times(rivals, calls, rounds):
    """A framework that is far behind the other sits out the later rounds."""
    least = dict.fromkeys(rivals, math.inf)
    for _ in range(rounds):
        for name, rival in rivals.items():
            behind = math.inf > least[name] > 3 * best_framework(least)
            if name == "ours" or not behind:
                least[name] = min(least[name], time_turn(rival, calls))
    return least


def measure(source, rounds, **others):
    out = array_in(TARGET, source.dtype.name, source.shape)
    out.reshape(-1).view(np.uint8).fill(0)
    ours = ts.view(source) if source.dtype.isnative else source
    target = ts.view(out)
    ts.copy(ours, out=target)
    result = out.tobytes()
    np.copyto(out, source)
    if result != out.tobytes():
        sys.exit(f"wrong result for {source.dtype} {source.shape}, strides {source.strides}")
    by_torch = torch_copy(source, out)
    rivals = {
        "ours": lambda: ts.copy(ours, out=target),
        "numpy": lambda: np.copyto(out, source),
        **({"torch": by_torch} if by_torch else {}),
        **others,
    }
    return least_times(rivals, max(MIB // out.nbytes, 1), rounds)


def best_framework(times):
    return min(times["numpy"], times.get("torch", math.inf))


def speed_up(times):
    return best_framework(times) / times["ours"]


def layout_row(name, dtype, shape, view):
    source = view(array_in(NOISE, dtype, shape))
    plain = slice(source.nbytes)
    times = measure(source, rounds=15, plain=lambda: np.copyto(TARGET[plain], NOISE[plain]))
    return (
        f"{name}, {dtype} {'x'.join(map(str, shape))}",
        *(duration(times[r]) if r in times else "" for r in ("ours", "torch", "numpy")),
        f"{times['plain'] / times['ours']:.0%}",
        f"{speed_up(times):.1f}x",
    )


def kind_row(nbytes, name, shape, view):
    sources = (view(array_in(NOISE, dtype, fit(shape, dtype, nbytes))) for dtype in DTYPES)
    rounds = 15 if nbytes < 4 * MIB else 5
    return name, *(f"{speed_up(measure(source, rounds)):.1f}x" for source in sources)


def random_source(seed):
    """Two to six axes, mostly permuted, and now and then cropped, stepped or reversed."""
    choice = random.Random(seed)
    dtype = choice.choice(DTYPES)
    shares = [choice.random() ** 2 + 0.05 for _ in range(choice.randint(2, 6))]
    items = 2 ** choice.uniform(16, 23) / np.dtype(dtype).itemsize
    shape = [max(int(items ** (share / sum(shares))), 2) for share in shares]
    cuts = [slice(None)] * 9 + [slice(1, None), slice(None, None, 2), slice(None, None, -1)]
    source = array_in(NOISE, dtype, shape)[tuple(choice.choice(cuts) for _ in shape)]
    return source.transpose(choice.sample(range(len(shape)), len(shape)))


def random_row(count):
    ratios = sorted(speed_up(measure(random_source(seed), rounds=9)) for seed in range(count))
    figures = ratios[0], ratios[count // 10], statistics.median(ratios), ratios[-1]
    return count, *(f"{ratio:.1f}x" for ratio in figures)


def processor():
    with open("/proc/cpuinfo") as lines:
        names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
        return next(names, os.uname().machine)


def main():
    torch.set_num_threads(1)
    table(
        f"Copies on one CPU core ({processor()})",
        ("Layout", "tensorspan", "torch", "NumPy", "Share of a plain copy", "Speed-up"),
        (layout_row(*layout) for layout in LAYOUTS),
    )
    for size, nbytes in SIZES.items():
        table(
            f"Speed-up over the faster of NumPy and torch, by kind of layout ({size})",
            ("Layout", *DTYPES),
            (kind_row(nbytes, *kind) for kind in KINDS),
        )
    table(
        "Speed-up over the faster of NumPy and torch, on random layouts",
        ("Layouts", "Least", "Tenth percentile", "Median", "Most"),
        [random_row(300)],
    )


if __name__ == "__main__":
    main()
