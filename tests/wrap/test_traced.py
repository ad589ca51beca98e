"""Under jax.jit, grad and vmap, and torch.compile."""

import numpy as np
import pytest
import tensorspan as ts
from sides import Paddle, Torch, assert_close, jax, jnp, sample, torch

X, W = sample(4, 3), sample(3, 5, seed=1)


@pytest.mark.parametrize(
    "transform",
    [
        jax.jit,
        lambda f: lambda x: jax.vmap(f)(jnp.stack([x, 2 * x])),
        lambda f: lambda x: jax.jit(jax.vmap(jax.grad(f)))(jnp.stack([x, 2 * x])),
        lambda f: jax.grad(jax.jit(f)),
        lambda f: jax.grad(lambda x: jax.vmap(f)(jnp.stack([x, -x])).sum()),
        lambda f: jax.jacrev(lambda x: f(x) * jnp.arange(3.0)),
        lambda f: jax.jit(jax.grad(jax.checkpoint(f))),
        # XLA reuses one buffer for every step's argument.
        lambda f: jax.grad(lambda x: jax.lax.fori_loop(0, 4, lambda _, y: y * f(y) / 9, x).sum()),
    ],
)
def test_a_torch_function_under_jax_transformations(transform):
    wrapped = ts.wrap(lambda x: torch.tanh(x @ torch.tensor(W)).square().sum(), "torch")
    expected = transform(lambda x: jnp.square(jnp.tanh(x @ W)).sum())(jnp.asarray(X))
    for _ in range(2):
        assert_close([transform(wrapped)(jnp.asarray(X))], [expected])


@pytest.mark.parametrize("callee", [Torch, Paddle])
def test_under_jit_the_backward_pass_draws_the_same_mask(callee):
    drop = ts.wrap(callee.ops.nn.Dropout(0.5), callee.name)

    @jax.jit
    def step(x):
        result, pullback = jax.vjp(jax.vmap(drop), x)
        return result, pullback(x)[0]

    (first, gradient), (second, _) = step(jnp.ones((2, 99))), step(jnp.ones((2, 99)))
    assert (first == gradient).all() and (first != second).any() and (first[0] != first[1]).any()


def test_a_modules_parameters_are_passed_under_jit():
    module = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2).eval())
    apply = ts.wrap(lambda weights, x: torch.func.functional_call(module, weights, x), "torch")
    weights = ts.to(dict(module.named_parameters()), "jax", copy=True, detach=True)
    got = jax.jit(jax.grad(lambda weights: apply(weights, jnp.asarray(X)).sum()))(weights)
    module(torch.tensor(X)).sum().backward()
    assert_close([got[name] for name in weights], [p.grad for p in module.parameters()])


def test_tracing_leaves_a_module_alone_and_may_read_values():
    norm = torch.nn.BatchNorm1d(3)
    jax.make_jaxpr(ts.wrap(norm, "torch"))(X)
    assert norm.running_var.tolist() == [1, 1, 1]
    shifted = ts.wrap(lambda x: x - x.max().item(), "torch")
    assert_close([jax.jit(shifted)(X)], [X - X.max()])


def test_what_a_graph_cannot_hold_is_an_error():
    with pytest.raises(BufferError, match="x64"):
        jax.jit(ts.wrap(lambda x: x.double(), "torch"))(X)
    for select in (lambda x: x[x > 0], lambda x: x[x >= 0]):
        with pytest.raises(Exception, match="cannot depend on the values"):
            jax.jit(ts.wrap(select, "torch"))(X).block_until_ready()


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_jax_function_in_a_full_torch_graph(backend):
    def layer(batch, w, power):
        hidden = jnp.tanh(batch["x"] @ w) ** power
        return {"hidden": hidden, "rest": [hidden.argmax(1), batch["name"]]}

    wrapped = ts.wrap(layer, "jax")

    @torch.compile(fullgraph=True, backend=backend)
    def loss(x, w):
        result = wrapped({"x": x * 2, "name": "text"}, w, power=2)
        assert result["rest"][1] == "text"
        return result["hidden"].sum() + result["rest"][0].sum()

    def native(x, w):
        hidden = torch.tanh(x * 2 @ w) ** 2
        return hidden.sum() + hidden.argmax(1).sum()

    for x in (X, X + 1, np.vstack([X, X]), X[:3]):
        assert_close(Torch.gradients(loss, x, W), Torch.gradients(native, x, W))
    with torch.no_grad():
        assert_close([loss(torch.tensor(X), torch.tensor(W))], [native(*map(torch.tensor, (X, W)))])
