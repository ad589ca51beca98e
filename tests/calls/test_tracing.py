"""The same callables inside jax.jit and torch.compile."""

import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorspan as ts
import torch


def compiled(function):
    """Everything but code generation, which takes seconds and never looks into an operator."""
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def test_jit_runs_the_function_each_time(scale):
    step = jax.jit(lambda x: scale(2, x + 1) - 1)
    for value in range(3):
        assert step(jnp.full(3, value, "float32")).tolist() == [2 * value + 1] * 3


def test_jit_takes_traced_numbers_constants_and_several_results(scale, row_sums):
    constant = np.arange(3, dtype="float32")
    assert jax.jit(lambda factor: scale(factor, constant))(1.5).tolist() == [0, 1.5, 3]
    total, sums, lengths = jax.jit(lambda x: row_sums(x.T))(jnp.arange(6.0).reshape(2, 3))
    assert (total, sums.tolist(), lengths.tolist()) == (15, [3, 5, 7], [2, 2, 2])


def test_vmap_scan_and_custom_gradients(scale):
    assert jax.vmap(scale)(jnp.arange(2.0), jnp.ones((2, 1))).tolist() == [[0], [1]]
    last, _ = jax.lax.scan(lambda x, _: (scale(2, x), None), jnp.ones(1), length=5)
    assert last.tolist() == [32]
    with pytest.raises(ValueError, match="custom_jvp"):
        jax.grad(lambda x: scale(2, x).sum())(jnp.ones(2))
    double = jax.custom_vjp(lambda x: scale(2, x))
    double.defvjp(lambda x: (double(x), None), lambda _, gradient: (scale(2, gradient),))
    assert jax.jit(jax.grad(lambda x: double(x).sum()))(jnp.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("kind", ["plain", "tvm"])
def test_a_ref_is_what_jax_can_write(saxpy, tvm_module, kind):
    function = saxpy if kind == "plain" else tvm_module.function("saxpy")

    @jax.jit
    def step(x, y):
        ref = jax.new_ref(y)
        function(2.0, x, ref)
        function(1.0, x, ref)
        return ref[...], y

    x = jnp.arange(3.0)
    assert [each.tolist() for each in step(x, x)] == [[0, 4, 8], [0, 1, 2]]
    ref = jax.new_ref(x)
    function(1.0, x, ref)
    assert (ref[...].tolist(), x.tolist()) == ([0, 2, 4], [0, 1, 2])


def test_jit_reports_mistakes_while_it_traces(saxpy, scale, tvm_module):
    x = jnp.ones(3)
    for function, kind, message in [
        (lambda x: scale(2, x.astype("int32")), ValueError, "dtype float32, not int32"),
        (lambda x: scale(2, x[0]), ValueError, "rank 1, not 0"),
        (lambda x: scale(x, x), TypeError, r"\(factor\) must be a number"),
        (lambda x: scale(x), TypeError, "takes 2 arguments, not 1"),
        (lambda x: saxpy(2, x, jax.new_ref(x[1:])), ValueError, "extent 2 on axis 0, but n is 3"),
        (lambda x: saxpy(2, x, x), BufferError, "`y`.*jax.new_ref"),
        (lambda x: tvm_module.function("clone")(x), TypeError, "signature with `out` arrays"),
    ]:
        with pytest.raises(kind, match=message):
            jax.eval_shape(function, x)


def test_compile_makes_one_graph_for_every_size(scale, row_sums):
    @compiled
    def step(x, factor):
        total, sums, lengths = row_sums(x.T + 1)
        return scale(factor, sums) + lengths + total

    for rows, columns, factor in ((2, 3, 2), (4, 5, 3), (6, 7, 0.5), (3, 2, 1.5)):
        x = torch.rand(rows, columns)
        assert torch.allclose(step(x, factor), factor * (x + 1).sum(0) + rows + (x + 1).sum())


@pytest.mark.parametrize("kind", ["plain", "tvm"])
def test_compile_sees_writes(saxpy, tvm_module, kind):
    function = saxpy if kind == "plain" else tvm_module.function("saxpy")

    @compiled
    def step(x, y):
        before = y + 0
        function(2.0, x, y)
        temporary = y * 1
        function(1.0, x, temporary[:])
        return before, temporary

    x, y = torch.arange(3.0), torch.ones(3)
    step(x, y)
    assert [each.tolist() for each in (*step(x, y), y)] == [[1, 3, 5], [1, 6, 11], [1, 5, 9]]


def test_compile_gives_results_beside_writes(functions):
    signature = "f64(dim m, dim n, array<f32, m, n>, mut array<f32, m>, out array<i32, m>)"
    row_sums, sums = functions.function("row_sums", signature), torch.zeros(2)
    total, lengths = compiled(lambda x: row_sums(x, sums))(torch.ones(2, 3))
    assert (total, sums.tolist(), lengths.tolist()) == (6, [3, 3], [3, 3])


def test_compile_tells_functions_apart_and_takes_out(functions, scale):
    step = compiled(lambda function, x, out=None: function(2, x, out=out))
    other = functions.function(
        "scale", "void(dim<i32> n, f32, array<f32, n>, out array<f32, n, 1>)"
    )
    x, y = torch.ones(2), torch.zeros(2)
    assert (step(scale, x).tolist(), step(other, x).tolist()) == ([2, 2], [[2], [2]])
    assert step(scale, x, y).tolist() == y.tolist() == [2, 2]


def test_compile_keeps_the_checks(scale, tvm_module):
    with pytest.raises(ValueError, match="dtype float32, not float64"):
        compiled(lambda x: scale(2, x))(torch.ones(2, dtype=torch.float64))
    with pytest.raises(ValueError, match="rank 1, not 0"):
        compiled(lambda x: scale(3, x))(torch.tensor(1.0))
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(Exception, match="needs gradients"):
        compiled(lambda x: scale(4, x))(x)
    assert not compiled(lambda x: scale(5, x, detach=True))(x).requires_grad
    clone = tvm_module.function("clone")
    with pytest.raises(TypeError, match="give the function a signature"):
        compiled(lambda x: clone(x))(torch.ones(2))


def test_export_traces_with_fake_tensors(scale):
    class Model(torch.nn.Module):
        def forward(self, x):
            return scale(2, x) + 1

    program = torch.export.export(Model(), (torch.zeros(3),), strict=False)
    assert program.module()(torch.ones(3)).tolist() == [3] * 3


def test_the_glue_gives_jax_code_tensors():
    from tensorspan._tracing import in_jax

    def run(inputs, outputs):
        assert (inputs[0].readonly, outputs[0].readonly) == (True, False)
        ts.copy(inputs[0], out=outputs[0])

    x = jnp.arange(3, dtype="bfloat16")
    assert jax.jit(lambda x: in_jax.call(run, [x], [x])[0])(x).tolist() == [0, 1, 2]


def test_a_path_that_names_new_code_gets_its_own_operation(tmp_path):
    link = tmp_path / "current.so"
    for version in (1, 2):
        source = f"void get(const float *x, float *y) {{ *y = *x + {version}; }}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / f"{version}.so"]
        subprocess.run(command, input=source, text=True, check=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"{version}.so")
        get = ts.load(link).function("get", "void(array<f32> x, out array<f32> y)")
        assert compiled(lambda x, get=get: get(x))(torch.zeros(())) == version
