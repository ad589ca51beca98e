"""ts.to beside each pair's direct route, and ts.view beside its peers, for a small CPU tensor."""

import contextlib
import functools
import importlib
import itertools
import math
import os
import sys
import timeit
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorspan as ts
from timing import duration, race, table

MODULES = {
    "numpy": "numpy",
    "torch": "torch",
    "paddle": "paddle",
    "jax": "jax",
    "warp": "warp",
    "tensorflow": "tensorflow",
    "arrow": "pyarrow",
}

# What a user would write without tensorspan, with `x` for the source.
DIRECT = {
    "numpy": "numpy.from_dlpack(x)",
    "torch": "torch.from_dlpack(x)",
    "paddle": "paddle.from_dlpack(x)",
    "jax": "jax.dlpack.from_dlpack(x)",
    "warp": "warp.from_dlpack(x)",
    "tensorflow": "tensorflow.experimental.dlpack.from_dlpack(x.__dlpack__())",
    "arrow": "pyarrow.array(numpy.from_dlpack(x))",
}

OTHER_ROUTES = {"arrow": ["pyarrow.Array.from_dlpack(x)"]}

READ_ONLY = {"jax", "tensorflow", "arrow"}

# Short enough that few turns lose the processor, or the median would punish the slower rival.
TURN_SECONDS = 200e-6


def load(names: Iterable[str]) -> dict[str, Any]:
    """Those of the modules that are installed."""
    modules = {}
    for name in names:
        with contextlib.suppress(ImportError):
            modules[name] = importlib.import_module(name)
    return modules


def time_statements(statements: Iterable[str], names: Mapping[str, Any]) -> dict[str, float]:
    """Seconds a run of each statement that works. No function call of ours is on the clock."""
    rivals, calls = {}, {}
    for statement in statements:
        timer = timeit.Timer(statement, globals={"ts": ts, **names})
        with contextlib.suppress(Exception):
            calls[statement] = math.ceil(TURN_SECONDS / min(timer.repeat(5, 10)) * 10)
            rivals[statement] = functools.partial(timer.timeit, calls[statement])
    turns = race(rivals, rounds=201)
    return {statement: seconds / calls[statement] for statement, seconds in turns.items()}


def compare(label: str, ours: str, others: list[str], names: Mapping[str, Any]) -> list[str]:
    """A table's row: our statement beside the quickest of the others."""
    times = time_statements([ours, *others], names)
    mine = times.pop(ours)
    if not times:
        return [label, duration(mine), "none works", "", ""]
    best = min(times, key=times.__getitem__)
    return [label, duration(mine), f"`{best}`", duration(times[best]), f"{times[best] / mine:.2f}x"]


def hand_over(source: str, target: str) -> str:
    consent = ", ignore_readonly=True" if source in READ_ONLY and target not in READ_ONLY else ""
    return f"ts.to(x, {target!r}{consent})"


def sample(framework: str, shape: tuple[int, ...], modules: Mapping[str, Any]) -> Any:
    """A tensor that the framework has made itself, aligned so that JAX can share it."""
    values = np.ones(shape, np.float32)
    if framework in ("numpy", "arrow"):
        block = np.ones(values.size + 16, np.float32)
        values = block[-block.ctypes.data % 64 // 4 :][: values.size].reshape(shape)
    makers = {
        "numpy": lambda _: values,
        "torch": lambda torch: torch.tensor(values),
        "paddle": lambda paddle: paddle.to_tensor(values, place="cpu"),
        "jax": lambda jax: jax.numpy.array(values),
        "warp": lambda warp: warp.array(values, device="cpu"),
        "tensorflow": lambda tensorflow: tensorflow.constant(values),
        "arrow": lambda pyarrow: pyarrow.array(values),
    }
    return makers[framework](modules[MODULES[framework]])


def pairs(frameworks: list[str], modules: Mapping[str, Any]) -> Iterator[list[str]]:
    for source, target in itertools.permutations(frameworks, 2):
        x = sample(source, (16,) if "arrow" in (source, target) else (4, 4), modules)
        ours = hand_over(source, target)
        direct = [DIRECT[target], *OTHER_ROUTES.get(target, [])]
        yield compare(f"{source} to {target}", ours, direct, {"x": x, **modules})


def views(frameworks: list[str], modules: Mapping[str, Any]) -> Iterator[list[str]]:
    peers = {"tvm_ffi": "tvm_ffi.from_dlpack(x)", "cuda.core.utils": "View.from_dlpack(x, -1)"}
    for name, module in load(peers).items():
        names = {"tvm_ffi": module, "View": getattr(module, "StridedMemoryView", None)}
        for source in frameworks:
            x = sample(source, (16,), modules)
            yield compare(source, "ts.view(x)", [peers[name]], {"x": x, **names})


def trees(frameworks: list[str], modules: Mapping[str, Any]) -> Iterator[list[str]]:
    for source, target in itertools.permutations(sorted({"numpy", "torch"} & {*frameworks}), 2):
        tree = {f"layer{index}": sample(source, (4, 4), modules) for index in range(200)}
        loop = f"{{key: {DIRECT[target]} for key, x in tree.items()}}"
        ours = f"ts.to(tree, {target!r})"
        yield compare(f"{source} to {target}", ours, [loop], {"tree": tree, **modules})


def main() -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    wanted = [name for name in sys.argv[1:] or MODULES if name in ts.bridges()]
    with contextlib.redirect_stdout(sys.stderr):
        modules = load({MODULES[name] for name in wanted} | {"numpy"})
        if "warp" in modules:
            modules["warp"].init()
    frameworks = [name for name in wanted if MODULES[name] in modules]
    header = ["Pair", "ts.to", "Direct route", "Its time", "Speed-up"]
    table("Hand-over of 16 float32 items on the CPU", header, pairs(frameworks, modules))
    table("Hand-over of a dict of 200 tensors on the CPU", header, trees(frameworks, modules))
    header = ["Source", "ts.view", "Peer", "Its time", "Speed-up"]
    table("View of 16 float32 items on the CPU", header, views(frameworks, modules))


if __name__ == "__main__":
    main()
