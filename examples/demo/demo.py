"""One C buffer goes through every framework present. Each sees its address and the others' writes.

python examples/demo/demo.py [FRAMEWORK ...]
"""

import ctypes
import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorspan as ts


class Framework(NamedTuple):
    """How to ask a framework itself, so that the demo need not take tensorspan's word."""

    address: Callable[[Any], int]
    read: Callable[[Any], Any]
    is_immutable: bool = False


FRAMEWORKS = {
    "numpy": Framework(lambda x: x.ctypes.data, lambda x: x),
    "paddle": Framework(lambda x: x.data_ptr(), lambda x: x),
    "torch": Framework(lambda x: x.data_ptr(), lambda x: x),
    "cupy": Framework(lambda x: x.data.ptr, lambda x: x),
    "jax": Framework(lambda x: x.unsafe_buffer_pointer(), lambda x: x + 0, is_immutable=True),
    "tensorflow": Framework(
        lambda x: x._numpy().ctypes.data, lambda x: x.numpy(), is_immutable=True
    ),
}
ON_GPU = ("paddle", "torch", "cupy", "jax")
COUNT = 6


def hand_around(source: object, address: int, names: list[str]) -> dict[str, Any]:
    """Gives each framework the last writer's tensor. One that can write fills the next item."""
    tensors: dict[str, Any] = {}
    writes = 0
    for name in names:
        try:
            tensor = tensors[name] = ts.to(source, name)
        except BufferError as error:
            print(f"  {name:<11} is left out: {error}")
            continue
        seen = FRAMEWORKS[name].address(tensor)
        print(f"  {name:<11} {seen:#x}", end="")
        if seen != address:
            sys.exit(f"\n{name} has a copy")
        if FRAMEWORKS[name].is_immutable:
            print("  only reads")
            continue
        writes += 1
        tensor[writes - 1] = 10 * writes
        source = tensor
        print(f"  writes {10 * writes}")
    return tensors


def compare(tensors: dict[str, Any], expected: list[Any]) -> None:
    print(f"  {'C':<11} reads {expected}")
    for name, tensor in tensors.items():
        seen = FRAMEWORKS[name].read(tensor).tolist()
        print(f"  {name:<11} reads {seen}")
        if seen != expected:
            sys.exit(f"{name} has missed a write")


def on_the_cpu(names: list[str]) -> None:
    libc = ctypes.CDLL(None)
    libc.aligned_alloc.restype = ctypes.c_void_p
    address = libc.aligned_alloc(64, 64)
    buffer = (ctypes.c_float * COUNT).from_address(address)
    buffer[:] = [0.0] * COUNT
    print(f"\nOn the CPU, from aligned_alloc:\n  {'C':<11} {address:#x}")
    tensors = hand_around(buffer, address, [name for name in names if name != "cupy"])
    buffer[-1] = 99
    print(f"  {'C':<11} {address:#x}  writes 99\n")
    compare(tensors, list(buffer))


def on_the_gpu(names: list[str]) -> None:
    try:
        buffer = ts.copy((ctypes.c_float * COUNT)(*range(1, COUNT + 1)), "cuda")
    except RuntimeError as error:
        print(f"\nNo GPU route here: {error}")
        return
    print(f"\nOn {buffer.device}, from ts.copy:\n  {'C':<11} {buffer.data_ptr:#x}")
    tensors = hand_around(buffer, buffer.data_ptr, [name for name in names if name in ON_GPU])
    # The last writer's stream comes after all the others, so this copy waits for every write.
    writers = [tensor for name, tensor in tensors.items() if not FRAMEWORKS[name].is_immutable]
    print()
    compare(tensors, memoryview(ts.copy([buffer, *writers][-1], "cpu")).tolist())


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    logging.disable(logging.INFO)  # what the frameworks have to say as they load
    warnings.simplefilter("ignore")
    if unknown := set(sys.argv[1:]) - set(FRAMEWORKS):
        sys.exit(f"the demo knows {', '.join(FRAMEWORKS)}, not {', '.join(unknown)}")
    present = [name for name in FRAMEWORKS if importlib.util.find_spec(name)]
    names = sorted(sys.argv[1:], key=list(FRAMEWORKS).index) or present
    if not names:
        sys.exit("no framework is installed; try `pip install numpy paddlepaddle`")
    for name in names:
        importlib.import_module(name)
    print(f"tensorspan {ts.__version__} with {', '.join(names)}")
    on_the_cpu(names)
    on_the_gpu(names)
    print("\nOne address, no copy, and every write seen by all.")


if __name__ == "__main__":
    main()
