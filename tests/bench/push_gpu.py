"""Refresh another process's weights on one GPU, against torch's CUDA IPC handle for each tensor.

With torch, the trainer sends its state dict through a torch.multiprocessing Pipe, and the server
copies each tensor. A refresh ends when the trainer has heard that the server is done.
"""

from multiprocessing.connection import Connection

import tensorspan as ts
import torch
import torch.multiprocessing as mp
from timing import duration, race, table

LAYER = [(4096, 4096)] * 4 + [(12288, 4096)] * 3 + [(4096,)] * 2
MODELS = {"288 tensors of 13 GiB": LAYER * 32, "5,000 tensors of 4.7 GiB": [(1024, 492)] * 5000}


def make_weights(model: str, value: float) -> dict[str, torch.Tensor]:
    return {
        f"model.layers.{index}.weight": torch.full(shape, value, dtype=torch.bfloat16, device=0)
        for index, shape in enumerate(MODELS[model])
    }


def serve(channel: ts.Channel, pipe: Connection) -> None:
    weights: dict[str, torch.Tensor] = {}
    while request := pipe.recv():
        answer = None
        if isinstance(request, dict):
            for name, tensor in request.items():
                weights[name].copy_(tensor)
            del tensor
        elif request == "pull":
            channel.pull(weights)
        elif request == "check":
            answer = all(bool((tensor == 1).all()) for tensor in weights.values())
        else:
            weights = make_weights(request, 0)
        torch.cuda.synchronize()
        del request
        pipe.send(answer)


def row(model: str, pipe: Connection, channel: ts.Channel) -> list[str]:
    def ask(request: object) -> object:
        pipe.send(request)
        return pipe.recv()

    def by_push() -> None:
        pipe.send("pull")
        channel.push(weights)
        pipe.recv()

    weights = make_weights(model, 1)
    ask(model)
    free = torch.cuda.mem_get_info()[0]
    for _ in range(5):
        by_push()
    extra = (free - torch.cuda.mem_get_info()[0]) >> 20
    if not ask("check"):
        raise AssertionError("the weights arrived with wrong values")
    ours, theirs = race({"ours": by_push, "torch": lambda: ask(weights)}, rounds=5).values()
    return [model, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", f"{extra} MiB"]


if __name__ == "__main__":
    context = mp.get_context("spawn")
    channel, far_channel = ts.Channel.pair()
    pipe, far_pipe = context.Pipe()
    server = context.Process(target=serve, args=(far_channel, far_pipe), daemon=True)
    server.start()
    far_channel.close()
    far_pipe.close()
    header = ["Model", "push", "torch's handles", "Faster by", "GPU memory that the pushes added"]
    table("A refresh of another process's weights", header, (row(m, pipe, channel) for m in MODELS))
    pipe.send(None)
    server.join()
