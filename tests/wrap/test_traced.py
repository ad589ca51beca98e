"""Under jax.jit, grad and vmap, and torch.compile."""

import collections
import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorspan as ts
from sides import Paddle, Torch, assert_close, jax, jnp, paddle, sample, torch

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


def test_one_traced_call_is_differentiated_for_each_argument_in_turn():
    function, x = jax.jit(ts.wrap(lambda a, b: 2 * a + 3 * b, "torch")), jnp.ones(())
    assert [jax.grad(function, argument)(x, x) for argument in (0, 1, 0, 1)] == [2, 3, 2, 3]


def test_threads_each_draw_their_own_mask_again():
    def drop(x):
        time.sleep(0.001)
        return torch.nn.functional.dropout(x)

    @jax.jit
    def agrees(x):
        result, pullback = jax.vjp(ts.wrap(drop, "torch"), x)
        return (result == pullback(x)[0]).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: bool(agrees(jnp.ones(99))), range(40)))


@pytest.mark.filterwarnings("ignore:When training")
@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("callee", [Torch, Paddle])
def test_running_statistics_are_updated_once_a_step(callee, is_named):
    kind = torch.nn.BatchNorm1d if callee is Torch else paddle.nn.BatchNorm1D
    norm, native = kind(3), kind(3)
    wrapped = ts.wrap((lambda x: norm(x)) if is_named else norm, callee.name)
    step = jax.jit(jax.value_and_grad(lambda x: wrapped(x)[0].sum()))
    for _ in range(2):
        (expected,) = callee.gradients(lambda x: native(x)[0].sum(), X)
        assert_close([step(X)[1]], [expected])
    assert_close(*[map(callee.numpy, each.state_dict().values()) for each in (norm, native)])


def full_graph(function, **options):
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def test_numbers_that_change_in_a_torch_graph():
    wrapped = ts.wrap(lambda x, scale, count: x.sum() * scale / count, "jax")
    mean = full_graph(lambda x, scale: wrapped(x, scale, x.shape[0]), dynamic=True)
    for size, scale in [(2, 2.0), (2, 3.0), (3, 3.0), (3, 4), (3, np.float32(5)), (2, 2.0)]:
        assert mean(torch.ones(size), scale) == scale


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Box:
    pair: Pair
    label: object = None


def test_named_tuples_and_dataclasses_in_a_torch_graph():
    wrapped = ts.wrap(lambda box: Box(Pair(box.pair.second * 2, slice(1)), box.label), "jax")
    x = torch.ones(1, requires_grad=True)
    result = full_graph(lambda x: wrapped(Box(Pair(None, x + 1), "text")))(x)
    assert result == Box(Pair(torch.tensor([4.0]), slice(1)), "text")
    assert type(result.pair) is Pair and torch.autograd.grad(result.pair.first, x)[0] == 2


def test_a_torch_graph_shares_no_memory_with_a_paddle_function():
    weight = paddle.ones([1])
    wrapped = ts.wrap(lambda x: (x.scale_(2.0), weight), "paddle")
    x = torch.ones(1, requires_grad=True)
    doubled, copied = full_graph(lambda x: wrapped(x))(x)
    doubled.backward()
    assert (x, doubled, x.grad) == (1, 2, 2) and copied.data_ptr() != weight.data_ptr()


def test_an_argument_that_no_graph_can_hold_breaks_the_graph():
    wrapped = ts.wrap(lambda x, scale: (x * scale, int(scale)), "jax")
    step = torch.compile(lambda x, scale: wrapped(x + 1, scale), backend="aot_eager")
    for scale in (2, 3):
        x = torch.ones((), requires_grad=True)
        result, number = step(x, jnp.float32(scale))
        assert (result, number, *torch.autograd.grad(result, x)) == (2 * scale, scale, scale)
