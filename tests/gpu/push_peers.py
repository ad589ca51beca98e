"""The other process of test_push.py. As root, it first gives up its privileges."""

import contextlib
import itertools
import os

import numpy as np
import tensorspan as ts

PATIENCE = 60  # seconds; only a failing test waits this long
NOBODY = 65534
SHAPES = {"large": (40, 1 << 20), "small": (1000,)}
BUFFER_BYTES = 16 << 20


def make_weights(value):
    return {
        name: ts.copy(np.full(shape, value, np.uint8), "cuda") for name, shape in SHAPES.items()
    }


def drop_privileges():
    if os.getuid() == 0:
        os.setuid(NOBODY)


def push_forever(channel):
    versions = [make_weights(1), make_weights(2)]
    drop_privileges()
    with contextlib.suppress(BrokenPipeError):
        for weights in itertools.cycle(versions):
            channel.push(weights, buffer_bytes=BUFFER_BYTES)


def pull_forever(channel):
    weights = make_weights(0)
    drop_privileges()
    while True:
        channel.pull(weights)
