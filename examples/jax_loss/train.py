"""Trains a torch model through a loss that is written in JAX, and again through torch's own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import tensorspan as ts
import torch


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def train(loss_of: Callable[[Any, Any], Any]) -> list[float]:
    torch.manual_seed(0)
    points = torch.randn(256, 2)
    quadrants = 2 * (points[:, 0] > 0) + (points[:, 1] > 0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for _ in range(100):
        optimizer.zero_grad()
        loss = loss_of(model(points), quadrants)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


through_jax = train(ts.wrap(jax.jit(cross_entropy), "jax"))
all_torch = train(torch.nn.functional.cross_entropy)
for step in (0, 9, 99):
    print(f"step {step + 1:3}: {through_jax[step]:.5f} through JAX, {all_torch[step]:.5f} in torch")
torch.testing.assert_close(through_jax, all_torch, rtol=1e-4, atol=0)
assert through_jax[-1] < through_jax[0] / 4
