"""Batches, conversions and non-blocking copies on a GPU, beside torch."""

import statistics
import sys
import time

import tensorspan as ts
from timing import duration, race, table

BUSY_CYCLES = 35_000_000  # about 20 ms
FRAMES = (64, 1080, 1920, 3)
SQUARE = (16384, 16384)

# Each is converted to a row-major array: what it is, the types, the shape in memory, the view.
CONVERSIONS = [
    ("NHWC to NCHW", "uint8", "float16", FRAMES, lambda x: x.permute(0, 3, 1, 2)),
    ("NHWC to NCHW", "uint8", "float32", (2048, 224, 224, 3), lambda x: x.permute(0, 3, 1, 2)),
    ("NHWC to NCHW", "uint8", "bfloat16", (256, 719, 721, 3), lambda x: x.permute(0, 3, 1, 2)),
    ("NCHW to NHWC", "float32", "uint8", (32, 3, 1080, 1920), lambda x: x.permute(0, 2, 3, 1)),
    ("NCHW to NHWC", "float32", "float16", (256, 256, 56, 56), lambda x: x.permute(0, 2, 3, 1)),
    ("dense", "float32", "bfloat16", SQUARE, lambda x: x),
    ("dense", "float16", "float32", SQUARE, lambda x: x),
    ("dense", "uint8", "float16", SQUARE, lambda x: x),
    ("dense", "bool", "bool", SQUARE, lambda x: x),
    ("dense", "float32", "int32", SQUARE, lambda x: x),
    ("dense, with the check of the range", "int64", "int32", (8192, 16384), lambda x: x),
    ("transpose", "float32", "float16", SQUARE, lambda x: x.T),
    ("transpose", "bfloat16", "float32", SQUARE, lambda x: x.T),
    ("transpose", "float64", "float32", (8192, 8192), lambda x: x.T),
    ("transpose", "bool", "bool", SQUARE, lambda x: x.T),
    ("column crop, unaligned", "float32", "float16", SQUARE, lambda x: x[:, 1:-2]),
]


def bert_shapes():
    """Of the 199 weights of BERT-base."""
    width, norm = 768, [(768,)] * 2

    def linear(outputs, inputs):
        return [(outputs, inputs), (outputs,)]

    layer = linear(width, width) * 4 + norm + linear(3072, width) + linear(width, 3072) + norm
    return [(30522, width), (512, width), (2, width), *norm, *layer * 12, *linear(width, width)]


def row(torch, name, ours, theirs, **options):
    times = race({"ours": ours, "torch": theirs}, settle=torch.cuda.synchronize, **options)
    return name, *map(duration, times.values()), f"{times['torch'] / times['ours']:.1f}x"


def batch_rows(torch, name, shapes, **options):
    host = {str(index): torch.rand(shape) for index, shape in enumerate(shapes)}
    gpu = ts.to(host, "torch", device="cuda")
    if not all(map(torch.equal, ts.to(gpu, "torch", device="cpu").values(), host.values())):
        sys.exit(f"{name} is wrong")
    other = {key: torch.empty_like(value) for key, value in gpu.items()}
    cases = {
        "up": (
            lambda: ts.to(host, "torch", device="cuda"),
            lambda: {key: value.cuda() for key, value in host.items()},
        ),
        "up, non-blocking": (
            lambda: ts.to(host, "torch", device="cuda", non_blocking=True),
            lambda: {key: value.to("cuda", non_blocking=True) for key, value in host.items()},
        ),
        "down": (
            lambda: ts.to(gpu, "torch", device="cpu"),
            lambda: {key: value.cpu() for key, value in gpu.items()},
        ),
        "down, into existing tensors": (
            lambda: ts.copy(gpu, out=host),
            lambda: [host[key].copy_(value) for key, value in gpu.items()],
        ),
        "within the GPU, into existing tensors": (
            lambda: ts.copy(gpu, out=other),
            lambda: [other[key].copy_(value) for key, value in gpu.items()],
        ),
    }
    for route, rivals in cases.items():
        yield row(torch, f"{name}, {route}", *rivals, **options)


def link_rows(torch):
    yield from batch_rows(torch, "64 tensors of 4 KiB", [(1024,)] * 64, calls=20)
    yield from batch_rows(torch, "BERT's 199 weights", bert_shapes(), rounds=3)
    host = torch.ones(128 << 20)
    yield row(
        torch,
        "512 MiB of pageable float32, up as bfloat16",
        lambda: ts.to(host, "torch", device="cuda", dtype="bfloat16"),
        lambda: host.to("cuda", torch.bfloat16),
        rounds=3,
    )


def conversion_row(torch, name, source_type, out_type, shape, view):
    noise = torch.randint(0, 120, shape, dtype=torch.uint8, device="cuda")
    source = view(noise.to(getattr(torch, source_type)))
    out = torch.empty(source.shape, dtype=getattr(torch, out_type), device="cuda")
    ts.copy(source, out=out, dtype=out_type)
    if not torch.equal(out, source.to(out.dtype)):
        sys.exit(f"{name} is wrong")
    moved = source.numel() * (source.element_size() + out.element_size())
    plain = torch.empty(2, moved // 512 * 256, dtype=torch.uint8, device="cuda")
    times = race(
        {
            "ours": lambda: ts.copy(source, out=out, dtype=out_type),
            "torch": lambda: out.copy_(source),
            "plain": lambda: plain[0].copy_(plain[1]),
        },
        calls=5,
        rounds=5,
        settle=torch.cuda.synchronize,
    )
    return (
        f"{name}, {source_type} to {out_type}, {'x'.join(map(str, shape))}",
        duration(times["ours"]),
        duration(times["torch"]),
        f"{times['plain'] / times['ours']:.0%}",
        f"{times['torch'] / times['ours']:.1f}x",
    )


def stall_row(torch, name, **rivals):
    """How long each call keeps the host while the GPU is busy."""
    samples = {rival: [] for rival in rivals}
    for _ in range(8):
        for rival, call in rivals.items():
            torch.cuda._sleep(BUSY_CYCLES)
            start = time.perf_counter()
            result = call()
            samples[rival].append(time.perf_counter() - start)
            torch.cuda.synchronize()
            del result
    return name, *(duration(statistics.median(times[1:])) for times in samples.values())


def stall_rows(torch):
    pageable = torch.ones(4 << 20)
    gpu = pageable.cuda()
    for name, host in {"pinned": pageable.pin_memory(), "pageable": pageable}.items():
        yield stall_row(
            torch,
            f"16 MiB up from {name} memory",
            ours=lambda host=host: ts.to(host, "torch", device="cuda", non_blocking=True),
            theirs=lambda host=host: host.to("cuda", non_blocking=True),
        )
    yield stall_row(
        torch,
        "16 MiB down to pinned memory",
        ours=lambda: ts.to(gpu, "torch", device="pinned", non_blocking=True),
        theirs=lambda: gpu.to("cpu", non_blocking=True),
    )


def main():
    try:
        import torch
    except ImportError as error:
        print(f"Skipped: this benchmark needs torch ({error})")
        return
    if not torch.cuda.is_available():
        print("Skipped: this benchmark needs a GPU")
        return
    card = torch.cuda.get_device_name()
    table(f"Batches ({card})", ("Job", "tensorspan", "torch", "Speed-up"), link_rows(torch))
    table(
        f"Conversions within a GPU ({card})",
        ("Layout", "tensorspan", "torch", "Share of a plain copy", "Speed-up"),
        (conversion_row(torch, *conversion) for conversion in CONVERSIONS),
    )
    table(
        f"The host's stall behind 20 ms of queued work ({card})",
        ("Non-blocking copy", "tensorspan", "torch"),
        stall_rows(torch),
    )


if __name__ == "__main__":
    main()
