"""Samples for both frameworks' loaders, and the comparison of what those give."""

import collections
import gc
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "share"))

from processes import descriptors, mappings

Pair = collections.namedtuple("Pair", ["left", "right"])
SAMPLES = 22


def sample(index):
    """Large and small arrays and plain values. Some depend on the worker's seed."""
    return {
        "image": np.random.default_rng(index).random((3, 32, 48), np.float32),
        "mask": np.full((64, 128), index, np.uint8).T,
        "pair": Pair(index, np.array([index, np.random.randint(1 << 30)])),
        "rest": (f"name {index}", index / 2),
    }


class Record:
    """What a custom collate_fn may return."""

    def __init__(self, **fields):
        vars(self).update(fields)


def describe(batch):
    """Equal for two batches just if their types, structure, order and values are."""
    if hasattr(batch, "shape"):
        plain = batch.astype("float32") if "bfloat16" in str(batch.dtype) else batch
        return type(batch), str(batch.dtype), tuple(batch.shape), plain.tolist()
    if isinstance(batch, Record):
        return Record, describe(vars(batch))
    if isinstance(batch, Mapping):
        return type(batch), [(key, describe(value)) for key, value in batch.items()]
    if isinstance(batch, list | tuple):
        return type(batch), [describe(item) for item in batch]
    return type(batch), batch


def holdings():
    gc.collect()
    children = multiprocessing.active_children()
    return len(children), threading.active_count(), descriptors(), mappings()


def assert_returns_to(before):
    """A queue's thread closes its pipe a moment after it is told to."""
    deadline = time.monotonic() + 15
    while any(map(int.__gt__, now := holdings(), before)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(int.__gt__, now, before)), (now, before)


def is_in_our_memory(address):
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if "memfd:tensorspan" in line]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


def fail_at_ten(index, how):
    if index == 10 and how == "raise":
        raise KeyError("sample ten is missing")
    if index == 10:
        os.kill(os.getpid(), 9)
