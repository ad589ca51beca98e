"""How long a send of a GPU tensor holds the host, behind 20 ms of queued work."""

import statistics
import time
from collections.abc import Iterator

import tensorspan as ts
import torch
from timing import duration, table

SPIN_CYCLES = 40_000_000
ROUNDS = 30


def stalls(tree: object) -> dict[bool, float]:
    """The median for each value of non_blocking. The two take turns."""
    samples: dict[bool, list[float]] = {False: [], True: []}
    sender, receiver = ts.Channel.pair()
    with sender, receiver:
        for _ in range(ROUNDS):
            for non_blocking, times in samples.items():
                torch.cuda._sleep(SPIN_CYCLES)
                start = time.perf_counter()
                sender.send(tree, non_blocking=non_blocking)
                times.append(time.perf_counter() - start)
                receiver.recv()
    return {key: statistics.median(times) for key, times in samples.items()}


def rows() -> Iterator[tuple[str, str, str]]:
    for name, tree in {
        "16 MiB": [torch.ones(4 << 20, device="cuda")],
        "16 MiB, shared": [ts.to(ts.empty(4 << 20, "float32", "cuda", shared=True), "torch")],
        "8 tensors of 4 KiB": {index: torch.ones(1024, device="cuda") for index in range(8)},
    }.items():
        times = stalls(tree)
        yield name, duration(times[False]), duration(times[True])


if __name__ == "__main__":
    table(
        "Host stall of a send behind 20 ms of work", ["Message", "Blocking", "Non-blocking"], rows()
    )
