"""wrap between torch and JAX, with busy streams."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorspan as ts
import torch

SPIN_CYCLES = 20_000_000
jax.config.update("jax_default_matmul_precision", "highest")
W = np.random.default_rng(0).standard_normal((64, 64)).astype(np.float32) / 8


def assert_close(got, expected):
    got, expected = (ts.to(each, "numpy", device="cpu", detach=True) for each in (got, expected))
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4)


def jax_layer(x, w):
    return jnp.tanh(x @ w)


@pytest.mark.parametrize("mode", ["plain", "jitted", "compiled"])
def test_torch_calls_jax_behind_queued_work(mode):
    wrapped = ts.wrap(jax_layer if mode == "plain" else jax.jit(jax_layer), "jax")
    if mode == "compiled":
        wrapped = torch.compile(wrapped, fullgraph=True, backend="aot_eager")
    weight = torch.tensor(W, device="cuda")

    def run(layer, value):
        x = torch.zeros(32, 64, device="cuda", requires_grad=True)
        torch.cuda._sleep(SPIN_CYCLES)
        y = layer(x + value, weight)
        torch.cuda._sleep(SPIN_CYCLES)
        (y * y).sum().backward()
        return y, x.grad, torch.cuda.current_stream().query()

    with torch.cuda.stream(torch.cuda.Stream()):
        for step in range(10):
            y, gradient, has_waited = run(wrapped, step / 10)
            expected = run(lambda x, w: torch.tanh(x @ w), step / 10)
            assert step < 2 or not has_waited
            assert_close(y, expected[0])
            assert_close(gradient, expected[1])


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_jax_calls_torch_whose_kernels_are_slow(transform):
    weight = torch.zeros(64, 64, device="cuda")

    def torch_layer(x):
        if type(x) is torch.Tensor:  # and not a fake one
            torch.cuda._sleep(SPIN_CYCLES)
        return torch.tanh(x @ weight)

    wrapped = ts.wrap(torch_layer, "torch")
    step = transform(jax.value_and_grad(lambda x: (jax.vmap(wrapped)(x * 2) ** 2).sum()))
    whole = transform(jax.value_and_grad(lambda x: (wrapped(x * 2) ** 2).sum()))
    native = jax.value_and_grad(lambda x, w: (jax_layer(x * 2, w) ** 2).sum())
    on_gpu = torch.tensor(W, device="cuda")
    for value in range(1, 7):
        x = jnp.full((2, 8, 64), value / 20)
        torch.cuda._sleep(SPIN_CYCLES)
        weight.copy_(on_gpu * value)  # as an optimizer would
        got = (step if value % 2 else whole)(x)
        for one, other in zip(got, native(x, W * value), strict=True):
            assert_close(one, other)


def test_under_jit_torch_runs_on_xlas_stream_and_repeats_its_mask():
    streams = set()

    def drop(x):
        if type(x) is torch.Tensor:
            streams.add(torch.cuda.current_stream().cuda_stream)
        return torch.nn.functional.dropout(x)

    @jax.jit
    def step(x):
        result, pullback = jax.vjp(ts.wrap(drop, "torch"), x)
        return result, pullback(x)[0]

    result, gradient = step(jnp.ones(999))
    assert (result == gradient).all() and 0 < (result == 0).sum() < 999
    assert streams and 0 not in streams
