"""push and pull on a card."""

import multiprocessing
import os
import random
import threading
import time

import pytest
import tensorspan as ts
from push_peers import BUFFER_BYTES, PATIENCE, SHAPES, pull_forever, push_forever

torch = pytest.importorskip("torch", reason="needs torch for CUDA")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU"),
    pytest.mark.usefixtures("no_release_is_left"),
]

SLACK = 8 << 20


def free_memory():
    torch.cuda.synchronize()
    return torch.cuda.mem_get_info()[0]


def start(function):
    """A peer that imports no framework, so that it starts quickly."""
    near, far = ts.Channel.pair()
    process = multiprocessing.get_context("spawn").Process(
        target=function, args=(far,), daemon=True
    )
    with far:
        process.start()
    return near, process


def make_weights():
    return {name: torch.zeros(shape, dtype=torch.uint8, device=0) for name, shape in SHAPES.items()}


@pytest.mark.parametrize("devices", [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")], ids=str)
def test_layouts_ties_and_busy_streams(devices):
    sender, receiver = ts.Channel.pair()
    values = torch.randn(700, 1000, device=devices[0])
    large = torch.zeros_like(values)
    small = [torch.randn(index, device=devices[0]) for index in range(300)]
    tree = {"large": large.T, "tied": large.T, "small": small}
    out = {
        "large": torch.zeros(1000, 700, device=devices[1]),
        "tied": torch.zeros(700, 2000, device=devices[1])[:, ::2].T,
        "small": [torch.zeros(index, device=devices[1]) for index in range(300)],
    }
    torch.cuda.synchronize()

    def train():
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(40_000_000)
            large.copy_(values)
            sender.push(tree, buffer_bytes=1 << 20, timeout=PATIENCE)

    with sender, receiver:
        thread = threading.Thread(target=train)
        thread.start()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(80_000_000)
            before = out["large"].abs().sum()
            receiver.pull(out, timeout=PATIENCE)
        thread.join()
    assert before == 0
    assert all(torch.equal(out[name].cpu(), values.T.cpu()) for name in ("large", "tied"))
    assert torch.equal(torch.cat(out["small"]).cpu(), torch.cat(small).cpu())


def test_memory_is_flat_over_a_thousand_refreshes():
    weights = make_weights()
    channel, process = start(push_forever)
    with channel:
        free = []
        for step in range(1010):
            channel.pull(weights, timeout=PATIENCE)
            if step in (9, 1009):
                assert all((tensor == 1 + step % 2).all() for tensor in weights.values())
                free.append(free_memory())
    process.join(PATIENCE)
    assert free[0] - free[1] < SLACK


@pytest.mark.parametrize("victim", [push_forever, pull_forever])
def test_memory_returns_when_a_side_is_killed(victim):
    weights = make_weights()
    ts.copy(weights["large"].T, out=weights["large"].T.clone())  # loads the kernels
    before = free_memory()
    for _ in range(2):
        channel, process = start(victim)
        killer = threading.Timer(random.uniform(0, 0.05), os.kill, (process.pid, 9))
        with channel:
            with pytest.raises((EOFError, BrokenPipeError), match="written"):
                while True:
                    if victim is push_forever:
                        channel.pull(weights, timeout=PATIENCE)
                    else:
                        channel.push(weights, buffer_bytes=BUFFER_BYTES, timeout=PATIENCE)
                    if not killer.ident:
                        killer.start()
            process.join(PATIENCE)
            deadline = time.monotonic() + 5  # the driver takes a moment
            while free_memory() < before - SLACK and time.monotonic() < deadline:
                time.sleep(0.01)
            assert free_memory() >= before - SLACK
