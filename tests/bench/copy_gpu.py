"""Copies on a GPU and across its link, beside torch and CuPy."""

import math
import sys

import numpy as np
import tensorspan as ts
from timing import duration, race, table

RIVALS = ("ours", "torch", "cupy")

SQUARE = (16384, 16384)
ODD = (16381, 16387)
FRAMES = (64, 1080, 1920, 3)
PLANES = (64, 3, 1080, 1920)


def permute(*axes):
    return lambda x: x.transpose(*axes)


def transposed(x):
    return x.T


# Each is copied to a row-major array: what it is, its type, the shape in memory, the view of that.
LAYOUTS = [
    ("transpose", "float32", SQUARE, transposed),
    ("transpose", "float16", SQUARE, transposed),
    ("swap of the middle axes", "float16", (32, 4096, 32, 128), permute(0, 2, 1, 3)),
    ("column crop", "float32", SQUARE, lambda x: x[:, 1024:-1024]),
    ("column crop, unaligned", "float32", SQUARE, lambda x: x[:, 1:-2]),
    ("transpose", "float32", ODD, transposed),
    ("transpose", "float16", ODD, transposed),
    ("NCHW to NHWC", "float16", (256, 256, 56, 56), permute(0, 2, 3, 1)),
    ("NHWC to NCHW", "uint8", FRAMES, permute(0, 3, 1, 2)),
    ("NHWC to NCHW", "float16", (256, 56, 56, 256), permute(0, 3, 1, 2)),
    ("NCHW to NHWC", "uint8", PLANES, permute(0, 2, 3, 1)),
    ("NCHW to NHWC", "float32", (512, 3, 224, 224), permute(0, 2, 3, 1)),
    ("NCHW to NHWC", "float16", (2048, 2048, 7, 7), permute(0, 2, 3, 1)),
    ("NHWC to NCHW", "uint8", (256, 719, 721, 3), permute(0, 3, 1, 2)),
    ("NHWC to NCHW", "float32", (256, 112, 112, 24), permute(0, 3, 1, 2)),
    ("transpose", "uint8", SQUARE, transposed),
    ("transpose", "uint8", ODD, transposed),
    ("transpose", "float64", (8192, 8192), transposed),
    ("transpose", "complex128", (8192, 4096), transposed),
    ("transpose of each matrix", "float32", (1 << 21, 8, 8), permute(0, 2, 1)),
    ("transpose of each matrix", "float32", (1 << 16, 40, 40), permute(0, 2, 1)),
    ("axes reversed", "float32", (24, 20, 28, 18, 22, 26), transposed),
    ("axes reversed", "complex64", (2,) * 25, transposed),
    ("rows and columns of pixels swapped", "uint8", FRAMES, permute(0, 2, 1, 3)),
    ("swap of the middle axes", "float16", (32, 4096, 128, 16), permute(0, 2, 1, 3)),
    ("rotation by 90°", "float32", SQUARE, lambda x: x[:, ::-1].T),
    ("column crop, unaligned", "uint8", FRAMES, lambda x: x[:, 7:-8, 5:-6]),
    ("first 25 columns", "float32", (1 << 22, 32), lambda x: x[:, :25]),
    ("every second column", "float32", SQUARE, lambda x: x[:, ::2]),
    ("every second column, transposed", "float32", SQUARE, lambda x: x[:, ::2].T),
    ("one channel", "uint8", FRAMES, lambda x: x[..., 1]),
    ("RGB to BGR", "uint8", FRAMES, lambda x: x[..., ::-1]),
    ("columns reversed", "float32", SQUARE, lambda x: x[:, ::-1]),
    ("columns reversed", "uint8", SQUARE, lambda x: x[:, ::-1]),
    ("dense, unaligned", "uint8", (1 << 29,), lambda x: x[1:]),
    ("dense", "float32", SQUARE, lambda x: x),
]


def noise(torch, cupy, dtype, shape):
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    values = torch.randint(1, 120, (nbytes,), dtype=torch.uint8, device="cuda")
    return cupy.asarray(values).view(dtype).reshape(shape)


def torch_copy(torch, source, out):
    """torch has no negative strides, so there its way is to flip."""
    backwards = [axis for axis, stride in enumerate(source.strides) if stride < 0]
    forwards = source[tuple(slice(None, None, -1 if s < 0 else 1) for s in source.strides)]
    tensor, target = torch.from_dlpack(forwards), torch.from_dlpack(out)
    if backwards:
        return lambda: tensor.flip(backwards).contiguous()
    return lambda: target.copy_(tensor)


def layout_row(torch, cupy, name, dtype, shape, view):
    source = view(noise(torch, cupy, dtype, shape))
    out, dense = cupy.empty(source.shape, dtype), source.copy()
    ours, target = ts.view(source), ts.view(out)
    ts.copy(ours, out=target)
    flat = [torch.from_dlpack(array.reshape(-1).view("uint8")) for array in (out, dense)]
    if not torch.equal(*flat):
        sys.exit(f"{name} is wrong")
    times = race(
        {
            "ours": lambda: ts.copy(ours, out=target),
            "plain": lambda: flat[0].copy_(flat[1]),
            "torch": torch_copy(torch, source, out),
            "cupy": lambda: cupy.copyto(out, source),
        },
        calls=5,
        rounds=5,
        settle=torch.cuda.synchronize,
    )
    size = "x".join(map(str, shape)) if len(shape) < 8 else f"2^{len(shape)}"
    return (
        f"{name}, {dtype} {size}",
        *(duration(times[rival]) for rival in RIVALS),
        f"{times['plain'] / times['ours']:.0%}",
        speed_up(times),
    )


def speed_up(times):
    """Over the faster of the two others."""
    return f"{min(times['torch'], times['cupy']) / times['ours']:.1f}x"


def link_rows(torch, cupy, mebibytes):
    host = np.random.default_rng(0).random((mebibytes * 32, 8192), np.float32)
    array = cupy.asarray(host)
    host_tensor, tensor = torch.from_numpy(host), torch.from_dlpack(array)
    pinned = host_tensor.pin_memory()
    cases = {
        "pageable to the GPU": (
            lambda: ts.copy(host, "cuda"),
            lambda: host_tensor.cuda(),
            lambda: cupy.asarray(host),
        ),
        "GPU to new pageable memory": (
            lambda: ts.copy(tensor, "cpu"),
            lambda: tensor.cpu(),
            lambda: array.get(),
        ),
        "GPU to existing pageable memory": (
            lambda: ts.copy(tensor, out=host),
            lambda: host_tensor.copy_(tensor),
            lambda: array.get(out=host),
        ),
    }
    if mebibytes > 100:
        cases["pageable, transposed, to the GPU"] = (
            lambda: ts.copy(host.T, "cuda"),
            lambda: host_tensor.T.cuda().contiguous(),
            lambda: cupy.ascontiguousarray(cupy.asarray(host.T)),
        )
        cases["pinned to the GPU"] = (
            lambda: ts.copy(pinned, "cuda"),
            lambda: pinned.cuda(),
            lambda: array.set(pinned.numpy()),
        )
    for name, rivals in cases.items():
        times = race(
            dict(zip(RIVALS, rivals, strict=True)),
            rounds=3 if mebibytes > 100 else 15,
            settle=torch.cuda.synchronize,
        )
        rates = (f"{host.nbytes / seconds / 1e9:.1f} GB/s" for seconds in times.values())
        yield f"{name}, {mebibytes} MiB", *rates, speed_up(times)


def call_rows(torch, cupy):
    array = noise(torch, cupy, "float32", (64, 64))
    tensor, host = torch.from_dlpack(array), array.get()
    turned, turned_array, host_tensor = tensor.T, array.T, torch.from_numpy(host)
    cases = {
        "allocate and free": (
            lambda: ts.empty((64, 64), "float32", "cuda"),
            lambda: torch.empty((64, 64), device="cuda"),
            lambda: cupy.empty((64, 64), "float32"),
        ),
        "transpose": (lambda: ts.copy(turned), turned.contiguous, lambda: turned_array.copy("C")),
        "upload": (lambda: ts.copy(host, "cuda"), host_tensor.cuda, lambda: cupy.asarray(host)),
        "download": (lambda: ts.copy(tensor, "cpu"), tensor.cpu, array.get),
    }
    for name, rivals in cases.items():
        times = race(
            dict(zip(RIVALS, rivals, strict=True)), calls=200, settle=torch.cuda.synchronize
        )
        yield name, *map(duration, times.values()), speed_up(times)


def main():
    try:
        import cupy
        import torch
    except ImportError as error:
        print(f"Skipped: this benchmark needs torch and CuPy ({error})")
        return
    if not torch.cuda.is_available():
        print("Skipped: this benchmark needs a GPU")
        return
    card = torch.cuda.get_device_name()
    table(
        f"Copies within a GPU ({card})",
        ("Layout", "tensorspan", "torch", "CuPy", "Share of a plain copy", "Speed-up"),
        (layout_row(torch, cupy, *layout) for layout in LAYOUTS),
    )
    table(
        f"Copies between the host and a GPU ({card})",
        ("Route", "tensorspan", "torch", "CuPy", "Speed-up"),
        (row for size in (512, 16, 2) for row in link_rows(torch, cupy, size)),
    )
    table(
        f"Calls on 16 KiB ({card})",
        ("Call", "tensorspan", "torch", "CuPy", "Speed-up"),
        call_rows(torch, cupy),
    )


if __name__ == "__main__":
    main()
