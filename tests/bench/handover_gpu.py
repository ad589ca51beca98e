"""ts.to beside the quicker of each pair's DLPack and CAI routes, for a small tensor on the GPU."""

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from handover import compare, hand_over, load
from timing import table

DIRECT = {
    "torch": ["torch.from_dlpack(x)", "torch.as_tensor(x, device='cuda')", "torch.as_tensor(x)"],
    "cupy": ["cupy.from_dlpack(x)", "cupy.asarray(x)"],
    "jax": ["jax.dlpack.from_dlpack(x)", "jax.numpy.asarray(x, copy=False)"],
    "numba": ["cuda.as_cuda_array(x)"],
}


def pairs(samples: Mapping[str, Any], names: Mapping[str, Any]) -> Iterator[list[str]]:
    for source, target in itertools.permutations(samples, 2):
        scope = {"x": samples[source], **names}
        yield compare(f"{source} to {target}", hand_over(source, target), DIRECT[target], scope)


def across_streams(samples: Mapping[str, Any], names: Mapping[str, Any]) -> Iterator[list[str]]:
    torch, cupy = names["torch"], names["cupy"]
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        yield from pairs({name: samples[name] for name in ("torch", "cupy")}, names)


def queries(samples: Mapping[str, Any], names: Mapping[str, Any]) -> Iterator[list[str]]:
    ours = "ts.current_stream('torch').cuda_stream"
    yield compare("torch's stream", ours, ["torch.cuda.current_stream().cuda_stream"], names)
    peers = {
        "tvm_ffi": "tvm_ffi.from_dlpack(x)",
        "cuda.core.utils": "View.from_any_interface(x, 1)",
    }
    for name, module in load(peers).items():
        scope = {"tvm_ffi": module, "View": getattr(module, "StridedMemoryView", None)}
        for source, x in samples.items():
            yield compare(f"view of {source}", "ts.view(x)", [peers[name]], {"x": x, **scope})


def main() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    modules = load(["torch", "cupy", "jax", "numba.cuda"])
    if len(modules) < 4 or not modules["torch"].cuda.is_available():
        print("Skipped: the GPU hand-over benchmark needs a GPU, torch, CuPy, JAX and numba-cuda.")
        return
    torch, cupy, jax, cuda = modules.values()
    names = {"torch": torch, "cupy": cupy, "jax": jax, "cuda": cuda}
    samples = {
        "torch": torch.ones(4, 4, device="cuda"),
        "cupy": cupy.ones((4, 4), "float32"),
        "jax": jax.numpy.ones((4, 4)),
        "numba": cuda.device_array((4, 4), "float32"),
    }
    header = ["Case", "tensorspan", "Quickest other way", "Its time", "Speed-up"]
    card = torch.cuda.get_device_name()
    table(f"Hand-over of 16 float32 items, {card}", header, pairs(samples, names))
    table("The same, each side on a stream of its own", header, across_streams(samples, names))
    table("Stream queries and views", header, queries(samples, names))


if __name__ == "__main__":
    main()
