"""A trainer's weights reach a server on each machine: MPI between machines, push within each.

    mpiexec -n 3 python broadcast.py

Rank 0 trains with torch. Each other rank stands for a machine, and runs a server that knows only
NumPy and nothing of MPI.
"""

import multiprocessing
from typing import Any

import numpy as np
import tensorspan as ts

SHAPES = {"0.weight": (256, 64), "0.bias": (256,), "2.weight": (8, 256), "2.bias": (8,)}
STEPS = 3


def serve(channel: ts.Channel) -> None:
    weights = {name: np.zeros(shape, np.float32) for name, shape in SHAPES.items()}
    for _ in range(STEPS):
        channel.pull(weights)
        (inputs,), _ = channel.recv()
        hidden = np.asarray(inputs) @ weights["0.weight"].T + weights["0.bias"]
        channel.send([np.maximum(hidden, 0) @ weights["2.weight"].T + weights["2.bias"]])


def relay(world: Any) -> None:
    channel, theirs = ts.Channel.pair()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(theirs,))
    with theirs:
        server.start()
    with channel:
        for _ in range(STEPS):
            weights, inputs = world.bcast(None)
            channel.push(weights)
            channel.send([inputs])
            world.gather(channel.recv()[0][0])
    server.join()


def train(world: Any) -> None:
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(STEPS):
        inputs = torch.randn(16, 64)
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

        # A Tensor's items go beside its pickle, straight from the model's memory.
        weights = {name: ts.view(tensor) for name, tensor in model.state_dict().items()}
        world.bcast((weights, ts.view(inputs)))
        answers = world.gather(None)[1:]
        for answer in answers:
            torch.testing.assert_close(ts.to(answer, "torch"), model(inputs))
        print(f"step {step}: {len(answers)} servers agree with the trainer")


def main() -> None:
    from mpi4py import MPI  # here, since importing it starts MPI, which a server must not
    from mpi4py.util import pkl5

    world = pkl5.Intracomm(MPI.COMM_WORLD)
    if world.size < 2:
        raise SystemExit("run this with mpiexec -n 2, or more")
    if world.rank == 0:
        train(world)
    else:
        relay(world)


if __name__ == "__main__":
    main()
