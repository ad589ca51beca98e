"""torch and Paddle with each other. It needs no JAX, so it also runs on their oldest versions."""

import collections
import dataclasses

import tensorspan as ts
import torch  # before Paddle, which brings an older libstdc++

# isort: split
import paddle


@dataclasses.dataclass
class Batch:
    x: object
    scale: int


Pair = collections.namedtuple("Pair", "x name")


def test_a_torch_module_called_from_paddle():
    module = torch.nn.Sequential(torch.nn.Linear(2, 1, bias=False), torch.nn.ReLU(inplace=True))
    torch.nn.init.constant_(module[0].weight, 3)
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    assert paddle.grad(ts.wrap(module, "torch")(x), x)[0].tolist() == [3, 3]
    assert module[0].weight.grad.tolist() == [[1, 2]]


def test_a_random_paddle_function_in_a_torch_graph():
    drop = ts.wrap(lambda batch: paddle.nn.functional.dropout(batch.x) * batch.scale, "paddle")
    step = torch.compile(lambda x, n: drop(Batch(x, n)), fullgraph=True, backend="aot_eager")
    for scale in (1, 2, 3):
        x = torch.ones(99, requires_grad=True)
        result = step(x, scale)
        result.sum().backward()
        assert set(result.tolist()) == {0, 2 * scale} and torch.equal(x.grad, result)


def test_records_pass_from_call_to_call_in_a_torch_graph():
    first = ts.wrap(lambda x: Pair(x * 2, "abc"), "paddle")
    second = ts.wrap(lambda pair: Batch(pair.x + 1, len(pair.name)), "paddle")
    third = ts.wrap(lambda batch: {"x": batch.x * batch.scale}, "paddle")

    @torch.compile(fullgraph=True, backend="aot_eager")
    def step(x):
        pair = first(x)
        batch = second(pair)
        return pair, batch, third(batch)

    for x in torch.arange(2.0):
        assert step(x) == (Pair(2 * x, "abc"), Batch(2 * x + 1, 3), {"x": 6 * x + 3})
