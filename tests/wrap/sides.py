"""One way to say the same thing in each framework, with its own idioms."""

import itertools

import torch  # before Paddle, which brings an older libstdc++

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest


class Torch:
    name, ops, kind = "torch", torch, torch.Tensor
    array = staticmethod(torch.tensor)

    @staticmethod
    def numpy(tensor):
        return tensor.detach().resolve_conj().numpy()

    @classmethod
    def gradients(cls, loss, *arrays):
        inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
        loss(*inputs).backward()
        return [np.zeros(x.shape) if x.grad is None else cls.numpy(x.grad) for x in inputs]


class Paddle:
    name, ops, kind = "paddle", paddle, paddle.Tensor
    array = staticmethod(paddle.to_tensor)

    @staticmethod
    def numpy(tensor):
        return tensor.numpy()

    @staticmethod
    def gradients(loss, *arrays):
        inputs = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
        loss(*inputs).backward()
        return [np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in inputs]


class Jax:
    name, ops, kind = "jax", jnp, jax.Array
    array = staticmethod(jnp.asarray)
    numpy = staticmethod(np.asarray)
    transform = staticmethod(lambda function: function)

    @classmethod
    def gradients(cls, loss, *arrays):
        grad = cls.transform(jax.grad(loss, range(len(arrays))))
        return [np.asarray(each).conj() for each in grad(*map(jnp.asarray, arrays))]


class JittedJax(Jax):
    transform = staticmethod(jax.jit)


SIDES = Torch, Jax, Paddle
every_pair = pytest.mark.parametrize(
    ("caller", "callee"),
    [*itertools.permutations(SIDES, 2), (JittedJax, Torch), (JittedJax, Paddle)],
    ids=lambda side: side.__name__,
)


def sample(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)
