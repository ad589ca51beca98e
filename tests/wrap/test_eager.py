"""Values and gradients for every pair of frameworks, and what hand-written glue gets wrong."""

import gc
import weakref

import numpy as np
import pytest
import tensorspan as ts
import torch.utils.checkpoint
from sides import (
    SIDES,
    Jax,
    JittedJax,
    Paddle,
    Torch,
    assert_close,
    every_pair,
    jax,
    jnp,
    paddle,
    sample,
)

X, W = sample(4, 3), sample(3, 5, seed=1)


def layer(ops):
    def function(batch, weight, scale=1.0):
        hidden = ops.tanh(batch["x"] @ weight) * scale
        return {"hidden": hidden, "best": hidden.argmax(1), "more": (hidden.sum(), batch["name"])}

    return function


@every_pair
def test_values_and_gradients_match_the_native_function(caller, callee):
    def loss_with(function):
        def loss(x, w):
            result = function({"x": x, "name": "text"}, w, scale=2.0)
            assert isinstance(result["best"], caller.kind) and result["more"][1] == "text"
            return (result["hidden"] ** 2).mean() + 3 * result["more"][0]

        return loss

    wrapped = ts.wrap(layer(callee.ops), callee.name)
    expected = callee.gradients(loss_with_native(callee), X, W)
    for _ in range(2):
        assert_close(caller.gradients(loss_with(wrapped), X, W), expected)
    result = wrapped({"x": caller.array(X), "name": None}, caller.array(W))
    assert_close([caller.numpy(result["hidden"])], [np.tanh(X @ W)])
    assert caller.numpy(result["best"]).tolist() == (X @ W).argmax(1).tolist()


def loss_with_native(side):
    def loss(x, w):
        hidden = side.ops.tanh(x @ w) * 2
        return (hidden**2).mean() + 3 * hidden.sum()

    return loss


@pytest.mark.parametrize("callee", SIDES)
def test_numpy_and_the_functions_own_framework_can_call_it(callee):
    wrapped = ts.wrap(lambda x, w: callee.ops.tanh(x @ w), callee.name)
    result = wrapped(X[::-1], callee.array(W))
    assert type(result) is np.ndarray and isinstance(
        wrapped(*map(callee.array, (X, W))), callee.kind
    )
    assert_close([result], [np.tanh(X[::-1] @ W)])


@every_pair
def test_gradients_that_are_one_tensor_or_have_zero_strides(caller, callee):
    """`a + b` passes its cotangent on twice, and that of `sum` is one item, broadcast."""
    add = ts.wrap(lambda a, b: a + b, callee.name)
    got = caller.gradients(lambda a, b: add(a, b).sum() + (2 * a).sum() + add(b, b).sum(), X, X)
    assert_close(got, [np.full(X.shape, 3), np.full(X.shape, 3)])


@every_pair
def test_results_that_are_an_input_repeated_or_unused(caller, callee):
    def function(a, b, unused):
        square = a * a
        return a, square, square, b * 2

    wrapped = ts.wrap(function, callee.name)

    def loss(a, b, unused):
        same, first, second, _ = wrapped(a, b, unused)
        return (same + first + 2 * second).sum()

    assert_close(caller.gradients(loss, X, X, X), [1 + 6 * X, 0 * X, 0 * X])


@every_pair
def test_integer_arguments_have_no_gradient_and_fit_jax(caller, callee):
    pick = ts.wrap(lambda x, rows: x[rows], callee.name)
    (got,) = caller.gradients(lambda x: pick(x, caller.array(np.array([0, 2, 2]))).sum(), X)
    assert got[:, 0].tolist() == [1, 0, 2, 0]


@pytest.mark.parametrize(("caller", "callee"), [(Torch, Jax), (Jax, Torch)])
def test_complex_gradients_follow_the_callers_convention(caller, callee):
    z = (X + 1j * X[::-1]).astype(np.complex64)
    wrapped = ts.wrap(lambda z: z * z * (1 + 2j), callee.name)
    expected = caller.gradients(lambda z: abs(z * z * (1 + 2j) + 1j).sum(), z)
    assert_close(caller.gradients(lambda z: abs(wrapped(z) + 1j).sum(), z), expected)


@pytest.mark.parametrize("caller", [Jax, Paddle])
def test_a_torch_modules_parameters_get_gradients(caller):
    module = torch.nn.Linear(3, 2)
    wrapped = ts.wrap(module, "torch")
    for passes in (1, 2):
        caller.gradients(lambda x: wrapped(x).sum(), X)
        assert_close([module.weight.grad[0].numpy()], [passes * X.sum(0)])
    if caller is Paddle:
        wrapped(paddle.to_tensor(X)).sum().backward()  # although no argument needs a gradient
        assert module.bias.grad.tolist() == [12, 12]


@pytest.mark.parametrize("caller", [Jax, Torch])
def test_a_paddle_layers_parameters_get_gradients(caller):
    module = paddle.nn.Linear(3, 2)
    wrapped = ts.wrap(module, "paddle")
    caller.gradients(lambda x: wrapped(x).sum(), X)
    assert_close([module.weight.grad.numpy()[:, 0]], [X.sum(0)])
    if caller is Torch:
        wrapped(torch.tensor(X)).sum().backward()
        assert module.bias.grad.tolist() == [8, 8]
        with torch.no_grad():
            assert not wrapped(torch.tensor(X, requires_grad=True)).requires_grad


@pytest.mark.parametrize("caller", SIDES[1:] + SIDES[:1])
def test_dropouts_gradient_uses_the_forward_passes_mask(caller):
    callee = Paddle if caller is Torch else Torch
    drop = ts.wrap(callee.ops.nn.Dropout(0.5), callee.name)
    (got,) = caller.gradients(lambda x: (drop(x) ** 2).sum(), np.ones(200, np.float32))
    assert set(got.tolist()) == {0, 8}


@pytest.mark.parametrize("target", ["input", "result"])
@pytest.mark.parametrize(
    ("caller", "callee"), [(Torch, Jax), (Torch, Paddle), (Paddle, Jax), (Paddle, Torch)]
)
def test_a_write_before_backward_is_an_error(caller, callee, target):
    wrapped = ts.wrap(lambda x: callee.ops.exp(x) * x, callee.name)

    def loss(leaf):
        x = leaf * 1
        y = wrapped(x)
        total = y.sum()
        (x if target == "input" else y).add_(caller.array(X))
        return total

    with pytest.raises((RuntimeError, OSError), match="modified by an inplace operation"):
        caller.gradients(loss, X)


def test_a_write_to_a_numpy_argument_leaves_the_gradient_right():
    factor, x = ts.to(ts.copy(X), "numpy"), torch.ones(X.shape, requires_grad=True)
    result = ts.wrap(lambda x, factor: x * factor, "jax")(x, factor)
    factor[:] = 0
    result.sum().backward()
    assert_close([x.grad.numpy()], [X])


def test_no_write_reaches_a_jax_array():
    constant, x = jnp.ones(64), torch.zeros(64)
    for result in ts.wrap(lambda x: (constant, x), "jax")(x):
        result += 5
    doubled = ts.wrap(lambda x: x.mul_(2), "torch")(constant)
    assert (constant.sum(), x.sum(), doubled.sum()) == (64, 0, 128)


@pytest.mark.parametrize("callee", [Jax, Paddle])
def test_nothing_is_copied_that_can_be_shared(callee):
    addresses = []

    def function(x):
        y = x + 1
        addresses.extend(ts.view(each).data_ptr for each in (x, y))
        return y

    x = torch.zeros(64)
    result = ts.wrap(function, callee.name)(x)
    assert addresses == [x.data_ptr(), result.data_ptr()]


def test_a_jitted_function_is_traced_only_a_few_times():
    traces = []

    @jax.jit
    def scaled(parameters, x, scale):
        traces.append(scale)
        return (x @ parameters["w"]).sum() * scale

    wrapped = ts.wrap(scaled, "jax")
    for step in range(100):
        scale, w = (2.0, W) if step % 2 else (float(step), W + step)
        (got,) = Torch.gradients(lambda x: wrapped({"w": jnp.asarray(w)}, x, scale), X)  # noqa: B023
        np.testing.assert_allclose(got[0], w.sum(1) * scale, rtol=1e-4)
    assert len(traces) <= 2


def test_a_plain_jax_function_sees_changes_and_may_branch():
    state = {"factor": 1}
    wrapped = ts.wrap(lambda x: x * state["factor"] if x.sum() > 0 else x, "jax")
    for state["factor"] in (1, 2, 3):
        assert Torch.gradients(lambda x: wrapped(x).sum(), abs(X))[0][0, 0] == state["factor"]


@pytest.mark.parametrize("callee", [Jax, Paddle])
def test_backward_twice_and_then_nothing_is_held(callee):
    wrapped = ts.wrap(lambda x: x * x, callee.name)
    data = X.copy()
    leaf = torch.ones(X.shape, requires_grad=True)
    loss = (wrapped(leaf) + wrapped(ts.to(data, "torch"))).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert (leaf.grad == 4).all()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()
    alive = weakref.ref(data)
    del data
    for _ in range(3):
        gc.collect()
        ts.collect()
    assert alive() is None


def test_second_derivatives_and_forward_mode_are_errors():
    in_jax, in_torch = ts.wrap(jnp.sin, "jax"), ts.wrap(torch.sin, "torch")
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        torch.autograd.grad(in_jax(x).sum(), x, create_graph=True)
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(NotImplementedError, match="forward"),
    ):
        in_jax(torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)))
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: in_jax(x).sum())(x)
    p = paddle.to_tensor([1.0], stop_gradient=False)
    with pytest.raises((NotImplementedError, OSError), match="no second derivatives"):
        paddle.grad(in_torch(p), p, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivatives"):
        jax.grad(jax.grad(in_torch))(1.0)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(in_torch, (jnp.ones(2),), (jnp.ones(2),))


def test_bad_calls_name_the_way_out():
    with pytest.raises(ValueError, match="'torch', 'jax' or 'paddle'"):
        ts.wrap(abs, "numpy")
    with pytest.raises(TypeError, match="callable"):
        ts.wrap("jax", abs)
    add = ts.wrap(lambda a, b: a + b, "jax")
    with pytest.raises(TypeError, match="both paddle and torch"):
        add(torch.ones(1), paddle.ones([1]))
    with pytest.raises(BufferError, match="x64"):
        add(torch.ones(1, dtype=torch.float64), 1)
    with pytest.raises(ValueError, match="does not fit in int32"):
        add(torch.tensor([2**40]), 1)


@pytest.mark.parametrize(("caller", "callee"), [(Torch, Paddle), (Paddle, Torch)])
def test_a_write_by_the_function_tells_the_callers_autograd(caller, callee):
    relu = ts.wrap(callee.ops.nn.functional.relu_, callee.name)
    data = caller.array(X)

    def loss(w):
        product = w * data
        relu(data)
        return product.sum()

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        caller.gradients(loss, X)
    assert_close([caller.numpy(data)], [X.clip(0)])
    with pytest.raises((RuntimeError, ValueError), match=r"(?i)leaf var"):
        caller.gradients(lambda x: relu(x * 1).sum(), X)


@pytest.mark.parametrize("caller", [Jax, JittedJax])
@pytest.mark.parametrize("callee", [Torch, Paddle])
def test_a_function_may_write_to_its_copy_of_a_jax_array(caller, callee):
    relu = ts.wrap(callee.ops.nn.functional.relu_, callee.name)
    assert_close(caller.gradients(lambda x: (relu(x) + x * x).sum(), X), [(X > 0) + 2 * X])


def test_a_container_that_only_jax_can_open_is_read_at_every_call():
    class State:
        def __init__(self, scale):
            self.scale = scale

    jax.tree_util.register_pytree_node(State, lambda s: ([s.scale], None), lambda _, x: State(*x))
    wrapped, state = ts.wrap(jax.jit(lambda state, x: state.scale * x), "jax"), State(None)
    for step in range(4):
        state.scale = jnp.float32(step)
        assert wrapped(state, torch.ones((), requires_grad=True)) == step


def test_a_jitted_function_may_donate_its_argument():
    x = torch.zeros(64)
    assert ts.wrap(jax.jit(lambda x: x + 1, donate_argnums=0), "jax")(x).sum() == 64
    assert not x.any()


def test_each_frameworks_other_ways_to_ask_for_a_gradient():
    sine = ts.wrap(torch.sin, "torch")
    x = paddle.to_tensor(1.0, stop_gradient=False)
    scaled = ts.wrap(lambda x, factor: (x * factor).sum(), "jax")
    got = [
        jax.grad(sine)(1.0),
        jax.vjp(sine, np.float32(1))[1](1.0)[0],
        paddle.grad(sine(x), x)[0].item(),
        jax.grad(scaled)(1.0, np.cos(np.ones(1, np.float32))),
    ]
    assert_close(got, [np.cos(1)] * 4)
    with torch.inference_mode(), pytest.raises(RuntimeError, match="inference_mode"):
        jax.grad(sine)(1.0)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(("caller", "callee"), [(Torch, Paddle), (Paddle, Torch), (Jax, Torch)])
def test_a_checkpoint_takes_any_function_but_a_random_one(caller, callee, reentrant):
    checkpoint = {
        Torch: lambda f, x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=reentrant),
        Paddle: lambda f, x: paddle.distributed.fleet.utils.recompute(
            f, x, use_reentrant=reentrant
        ),
        Jax: lambda f, x: jax.checkpoint(f)(x),
    }[caller]

    def gradients(function):
        wrapped = ts.wrap(function, callee.name)
        return caller.gradients(lambda x: checkpoint(lambda x: wrapped(x) ** 2, x * 1).sum(), X)

    assert_close(gradients(callee.ops.sin), [np.sin(2 * X)])
    with pytest.raises(Exception, match="random numbers inside a checkpoint"):
        gradients(callee.ops.nn.functional.dropout)
