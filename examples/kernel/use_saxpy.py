"""use_saxpy.py SAXPY.so [SAXPY.ptx]: one plain C function, and one plain kernel, for any framework.

cc -shared -fPIC -O2 saxpy.c -o saxpy.so && nvcc -ptx saxpy.cu
python use_saxpy.py saxpy.so saxpy.ptx
"""

import importlib.util
import sys

import numpy as np
import tensorspan as ts

SIGNATURE = "void(dim n, f32 a, array<f32, n> x, mut array<f32, n> y)"


def show(saxpy: ts.Function, device: str, frameworks: list[str], **launch: int) -> None:
    """Each framework that is installed gives an x, and adds 2 * x to the y of the first."""
    names = [name for name in frameworks if importlib.util.find_spec(name)]
    y = ts.to(np.zeros(3, "float32"), names[0], device=device)
    for count, name in enumerate(names, 1):
        x = ts.to(np.arange(3, dtype="float32"), name, device=device, copy=True)
        saxpy(2, x, y, **launch)
        print(f"{device}: {names[0]}'s y += 2 * {name}'s x: {y.tolist()}")
        assert y.tolist() == [0, 2 * count, 4 * count]


saxpy = ts.load(sys.argv[1]).function("saxpy", SIGNATURE)
show(saxpy, "cpu", ["numpy", "torch", "jax", "paddle"])

if len(sys.argv) > 2:
    saxpy = ts.load(sys.argv[2]).kernel("saxpy", SIGNATURE)
    show(saxpy, "cuda", ["torch", "cupy", "jax"], grid=1, block=256)
