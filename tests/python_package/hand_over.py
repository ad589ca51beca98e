"""Runs where tensorspan has just been installed, with the fake driver on the loader's path."""

import importlib.metadata
import sys

import numpy as np
import tensorspan as ts

assert ts.__file__.startswith(sys.prefix), ts.__file__
assert importlib.metadata.version("tensorspan") == ts.__version__
assert not importlib.metadata.requires("tensorspan")

memory = bytearray(6)
ts.to(memory, "numpy")[:] = range(6)
assert memory == bytes(range(6))

# A transpose on the GPU needs the kernels, which the build leaves out if it finds no NVRTC.
on_gpu = ts.copy(memory, "cuda")
interface = on_gpu.__cuda_array_interface__ | {"shape": (3, 2), "strides": (1, 3)}
transposed = ts.copy(type("Array", (), {"__cuda_array_interface__": interface})())
assert np.asarray(ts.copy(transposed, "cpu")).tolist() == [[0, 3], [1, 4], [2, 5]]
