"""prefetch.py's first table, with 8 workers and each batch on the GPU.

python prefetch_gpu.py [ROUNDS]
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import tensorspan as ts
import torch
from prefetch import JOBS, make_loader, rates
from timing import table
from torch.utils._pytree import tree_map

WORKERS = 8


def uploaded(loader: Iterable[Any]) -> Iterator[Any]:
    for batch in loader:
        yield tree_map(lambda tensor: tensor.to("cuda", non_blocking=True), batch)


def row(job: str, rounds: int) -> list[str]:
    loaders = {
        "ours": ts.prefetch(make_loader(job, WORKERS), device="cuda"),
        "unpinned": uploaded(make_loader(job, WORKERS)),
        "pinned": uploaded(make_loader(job, WORKERS, pin_memory=True)),
    }
    ours, *alone = rates(loaders, job, WORKERS, rounds, torch.cuda.synchronize).values()
    return [job, *(f"{rate:,.0f}" for rate in (ours, *alone)), f"{ours / max(alone):.1f}x"]


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    header = ["Batch", "ts.prefetch", "The loader alone", "With pin_memory", "Faster by"]
    title = f"Batches a second from {WORKERS} workers to the GPU"
    table(title, header, (row(job, rounds) for job in JOBS))
