"""The bridge conformance suite: types x layouts x flags x places, for every ordered pair.

A cell passes if the memory is shared and has the right values, or if it is refused for a reason
that the bridge has declared, and is then right with copy=None. See docs/writing-a-bridge.md.
"""

import argparse
import collections
import faulthandler
import gc
import json
import os
import runpy
import sys
import warnings
from pathlib import Path

import cases
import gpu
import support
import tensorspan as ts
from frameworks import Arrow, Jax, NumPy, OnnxRuntimePython, Paddle, TensorFlow, Torch, Warp
from frameworks_gpu import CuPy, Numba
from frameworks_native import LibTorch, OnnxRuntime
from protocols import Protocols
from suite import Suite

BUILT_IN = (NumPy, Torch, Paddle, CuPy, Jax, Numba, TensorFlow, Warp, Arrow)
BUILT_IN += (OnnxRuntimePython, Protocols, LibTorch, OnnxRuntime)


def parse_arguments():
    names = [kind.name for kind in BUILT_IN]
    parser = argparse.ArgumentParser(prog="python tests/conformance", description=__doc__)
    add = parser.add_argument
    add("--adapter", action="append", default=[], help="a file that sets ADAPTER to a class")
    add("--frameworks", nargs="+", choices=names, help="these and no other built-in ones")
    add("--places", nargs="+", choices=cases.PLACES, default=cases.PLACES, help="of the sources")
    add("--results", type=Path, help="write the results to this JSON file")
    add("--page", choices=("check", "write"), help="what to do with docs/support.md")
    add("--verbose", action="store_true", help="name each cell before it runs, and each failure")
    return parser.parse_args()


def load_adapters(options):
    """A framework may be missing unless it was named, or the page or CI depends on it."""
    is_strict = options.frameworks or options.page or os.environ.get("CI") == "true"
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
    return adapters + [runpy.run_path(path)["ADAPTER"]() for path in options.adapter]


def print_failures(failures, limit):
    groups = collections.defaultdict(list)
    for group, what, message in failures:
        groups[group].append(f"    {what}\n        {message}")
    for group, lines in groups.items():
        print(f"FAILED {group}: {len(lines)}", *lines[:limit], sep="\n")


def main():
    options = parse_arguments()
    faulthandler.enable()
    warnings.simplefilter("ignore")  # frameworks call some of the types experimental
    suite = Suite(load_adapters(options), options.verbose)
    gc.freeze()  # or each collection would walk all that the frameworks have imported
    suite.run(options.places)
    print_failures(suite.failures, None if options.verbose else 3)
    names = ", ".join(adapter.name for adapter in suite.adapters)
    print(f"{suite.cells.total()} cells passed and {len(suite.failures)} failed, among {names}")

    is_on_card = gpu.driver() and not gpu.is_fake()
    results = {"card": gpu.card_name() if is_on_card else None, **suite.results()}
    if options.results:
        options.results.write_text(json.dumps(results, indent=1) + "\n")
    if suite.failures or not suite.cells:
        return 1
    return support.update(results, write=options.page == "write") if options.page else 0


if __name__ == "__main__":
    sys.exit(main())
