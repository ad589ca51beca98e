"""A small JAX layer and its gradients from torch, against the glue that users write by hand."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import tensorspan as ts
import torch
from timing import duration, race, table


def layer(x, w, b):
    return jnp.tanh(x @ w + b)


def by_hand(function):
    class Step(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *tensors):
            arrays = [jax.dlpack.from_dlpack(tensor.detach()) for tensor in tensors]
            result, ctx.pullback = jax.vjp(function, *arrays)
            return torch.from_dlpack(result)

        @staticmethod
        def backward(ctx, cotangent):
            gradients = ctx.pullback(jax.dlpack.from_dlpack(cotangent.contiguous()))
            return tuple(map(torch.from_dlpack, gradients))

    return Step.apply


def training_step(function, device: str):
    shapes = (32, 64), (64, 64), (64,)
    inputs = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    return lambda: function(*inputs).square().sum().backward()


def rows(device: str) -> Iterator[list[str]]:
    for name, function in (("jitted", jax.jit(layer)), ("not jitted", layer)):
        rivals = {"wrap": ts.wrap(function, "jax"), "by hand": by_hand(function)}
        steps = {key: training_step(rival, device) for key, rival in rivals.items()}
        settle = torch.cuda.synchronize if device == "cuda" else None
        ours, theirs = race(steps, calls=20, settle=settle).values()
        yield [name, duration(ours), duration(theirs), f"{theirs / ours:.2f}x"]


def report(device: str) -> None:
    header = ["Layer", "ts.wrap", "autograd.Function over from_dlpack", "Speed-up"]
    table(f"A 64x64 layer on 32 rows, forward and backward, on {device}", header, rows(device))


if __name__ == "__main__":
    torch.set_num_threads(1)
    report("cpu")
