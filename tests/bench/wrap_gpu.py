"""wrap.py on a GPU, and how long the host waits."""

import time

import jax
import tensorspan as ts
import torch
from timing import duration
from wrap import layer, report, training_step


def stall() -> float:
    """The host's time for one step, behind about 20 ms of queued work."""
    step = training_step(ts.wrap(jax.jit(layer), "jax"), "cuda")
    times = []
    for _ in range(9):
        torch.cuda._sleep(35_000_000)
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        torch.cuda.synchronize()
    return sorted(times)[4]


if __name__ == "__main__":
    report("cuda")
    print(f"\nBehind 20 ms of queued work, a step takes the host {duration(stall())}.")
