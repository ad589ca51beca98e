"""The bridge conformance suite: types x layouts x flags x places, for every ordered pair.

A cell passes if the memory is shared and has the right values, or if it is refused for a reason
that the bridge has declared, and is then right with copy=None. See docs/writing-a-bridge.md.
"""

import argparse
import collections
import faulthandler
import gc
import importlib.machinery
import json
import os
import runpy
import sys
import warnings
from pathlib import Path
from typing import Any

import tensorspan as ts

from . import cases, gpu, supervisor
from .adapter import Adapter
from .frameworks import Arrow, Jax, NumPy, OnnxRuntimePython, Paddle, TensorFlow, Torch, Warp
from .frameworks_gpu import CuPy, Numba
from .frameworks_native import LibTorch, OnnxRuntime
from .protocols import Protocols
from .suite import Suite

BUILT_IN: tuple[type[Adapter], ...]
BUILT_IN = (NumPy, Torch, Paddle, CuPy, Jax, Numba, TensorFlow, Warp, Arrow)
BUILT_IN += (OnnxRuntimePython, Protocols, LibTorch, OnnxRuntime)


def make_parser() -> argparse.ArgumentParser:
    names = [kind.name for kind in BUILT_IN]
    parser = argparse.ArgumentParser(prog="python -m tensorspan.conformance", description=__doc__)
    add = parser.add_argument
    add("--adapter", action="append", default=[], help="a file that sets ADAPTER to a class")
    add("--frameworks", nargs="+", choices=names, help="these and no other built-in ones")
    add("--places", nargs="+", choices=cases.PLACES, default=cases.PLACES, help="of the sources")
    add("--results", type=Path, help="write the results to this JSON file")
    add("--verbose", action="store_true", help="name each cell before it runs, and each failure")
    return parser


def load_adapter(path: str) -> Adapter:
    """The file can import what lies beside it and, as in 1.0, `adapter` and its neighbours."""
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    for name, module in list(sys.modules.items()):
        package, _, short = name.rpartition(".")
        if package == __package__ and not importlib.machinery.PathFinder.find_spec(short):
            sys.modules.setdefault(short, module)
    kind: type[Adapter] = runpy.run_path(path)["ADAPTER"]
    return kind()


def load_adapters(options: argparse.Namespace, is_strict: bool) -> list[Adapter]:
    """A framework may be missing unless it was named, or the run is strict."""
    is_strict = is_strict or bool(options.frameworks)
    uses_gpu = "cuda" in options.places and gpu.driver()
    adapters = []
    for kind in BUILT_IN:
        if options.frameworks and kind.name not in options.frameworks:
            continue
        if kind.name not in ts.bridges() and not options.frameworks:
            print(f"skipped {kind.name}: this build of tensorspan has no such bridge")
            continue
        if "cpu" not in kind.places and not options.frameworks and not uses_gpu:
            print(f"skipped {kind.name}: it needs a GPU")
            continue
        try:
            adapters.append(kind())
        except ImportError as error:
            if is_strict:
                raise
            print(f"skipped {kind.name}: {error}")
    return adapters + [load_adapter(path) for path in options.adapter]


def print_failures(failures: list[tuple[str, object, str]], limit: int | None) -> None:
    groups = collections.defaultdict(list)
    for group, what, message in failures:
        groups[group].append(f"    {what}\n        {message}")
    for group, lines in groups.items():
        print(f"FAILED {group}: {len(lines)}", *lines[:limit], sep="\n")


def run(options: argparse.Namespace, *, is_strict: bool = False) -> dict[str, Any] | None:
    """The results, or None if anything failed."""
    faulthandler.enable()
    warnings.simplefilter("ignore")  # frameworks call some of the types experimental
    supervisor.supervise()
    suite = Suite(load_adapters(options, is_strict), options.verbose)
    gc.freeze()  # or each collection would walk all that the frameworks have imported
    suite.run(options.places)
    print_failures(suite.failures, None if options.verbose else 3)
    outsiders = [adapter.name for adapter in suite.adapters if type(adapter) not in BUILT_IN]
    if idle := [name for name in outsiders if name not in suite.computed]:
        print(f"no kernel ran for {', '.join(idle)}; an adapter can define square()")
    names = ", ".join(adapter.name for adapter in suite.adapters)
    print(f"{suite.cells.total()} cells passed and {len(suite.failures)} failed, among {names}")

    is_on_card = gpu.driver() and not gpu.is_fake()
    results = {"card": gpu.card_name() if is_on_card else None, **suite.results()}
    if options.results:
        options.results.write_text(json.dumps(results, indent=1) + "\n")
    return results if suite.cells and not suite.failures else None
