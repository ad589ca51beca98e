"""Send and acknowledge one tensor between two processes, against torch.multiprocessing.

Both rivals start from a torch tensor and end with one in the receiver, which drops it and answers.
torch.multiprocessing uses a Pipe and its file_descriptor strategy.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection

import tensorspan as ts
import torch
import torch.multiprocessing as mp
from timing import duration, race, table

SIZES = {"4 KiB": 4 << 10, "1 MiB": 1 << 20, "64 MiB": 64 << 20}

Send = Callable[[torch.Tensor], None]


def consume(tensor: torch.Tensor, reads: bool) -> None:
    if reads and tensor[-1].item() != 1:
        raise AssertionError("the tensor arrived with a wrong value")


def serve_channel(channel: ts.Channel, reads: bool) -> None:
    while True:
        consume(ts.to(channel.recv()[0][0], "torch"), reads)
        channel.send([])


def serve_pipe(pipe: Connection, reads: bool) -> None:
    while True:
        consume(pipe.recv(), reads)
        pipe.send_bytes(b"")


@contextmanager
def receivers(reads: bool) -> Iterator[dict[str, Send]]:
    """Each rival's way to send a tensor and wait for the answer."""
    context = mp.get_context("spawn")
    channel, far_channel = ts.Channel.pair()
    pipe, far_pipe = context.Pipe()
    processes = [
        context.Process(target=serve_channel, args=(far_channel, reads)),
        context.Process(target=serve_pipe, args=(far_pipe, reads)),
    ]
    for process in processes:
        process.start()
    far_channel.close()
    far_pipe.close()

    def by_channel(tensor: torch.Tensor) -> None:
        channel.send([tensor])
        channel.recv()

    def by_pipe(tensor: torch.Tensor) -> None:
        pipe.send(tensor)
        pipe.recv_bytes()

    try:
        yield {"tensorspan": by_channel, "torch": by_pipe}
    finally:
        for process in processes:
            process.kill()
            process.join()


def time_sends(
    sends: Mapping[str, Send], sources: Mapping[str, Callable[[], torch.Tensor]], calls: int
) -> dict[str, float]:
    """Seconds a send. The clock stands still while a tensor is made or freed."""
    elapsed = 0.0

    def rival(name: str) -> Callable[[], None]:
        def run() -> None:
            nonlocal elapsed
            tensor = sources[name]()
            start = time.perf_counter()
            sends[name](tensor)
            elapsed += time.perf_counter() - start

        return run

    return race({name: rival(name) for name in sends}, calls=calls, clock=lambda: elapsed)


def row(sends: Mapping[str, Send], device: str, size: str, shared: bool) -> list[str]:
    def ordinary() -> torch.Tensor:
        # A new one each time, since torch moves a CPU tensor into shared memory for good.
        tensor = torch.ones(SIZES[size] // 4, device=device)
        if tensor.is_cuda:
            torch.cuda.synchronize()
        return tensor

    sources = dict.fromkeys(sends, ordinary)
    if shared:
        ours = ts.to(ts.copy(ordinary(), shared=True), "torch")
        theirs = ordinary().share_memory_()
        sources = {"tensorspan": lambda: ours, "torch": lambda: theirs}
    slow = device == "cpu" and size == "64 MiB" and not shared
    times = time_sends(sends, sources, calls=2 if slow else 40)
    ratio = times["torch"] / times["tensorspan"]
    return [size, duration(times["tensorspan"]), duration(times["torch"]), f"{ratio:.1f}x"]


def report(device: str, reads: bool, note: str = "") -> None:
    header = ["Size", "tensorspan", "torch.multiprocessing", "Faster by"]
    with receivers(reads) as sends:
        for shared, kind in ((False, "An ordinary tensor"), (True, "A shared tensor")):
            rows = (row(sends, device, size, shared) for size in SIZES)
            table(f"{kind} on {device}, sent and acknowledged{note}", header, rows)


if __name__ == "__main__":
    torch.set_num_threads(1)  # or its idle workers spin through the next measurement
    report("cpu", reads=False)
