"""Real models on either side of an update."""

import torch  # isort: skip (before Paddle, whose libstdc++ is older)
import numpy as np
import paddle
import pytest


def make_model():
    model = torch.nn.Sequential(
        torch.nn.Embedding(50, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 50)
    )
    model[2].weight = model[0].weight
    return model.to(torch.bfloat16)


def test_a_torch_model_with_tied_weights(update):
    trainer, server, tokens = make_model(), make_model().eval(), torch.arange(5)
    for _ in range(2):
        trainer.train()(tokens)  # moves the running statistics
        update(trainer.state_dict(), server.state_dict())
        assert torch.equal(trainer.eval()(tokens), server(tokens))


def test_parameters_need_detach_and_autograd_learns_of_the_write(ends, update):
    weight = torch.nn.Parameter(torch.ones(5000))
    loss = (weight * weight).sum()
    with pytest.raises(BufferError, match=r"(?s)(?=.*\['w'\])(?=.*detach)"):
        ends[1].pull({"w": weight})
    update({"w": 3 * weight}, {"w": weight}, detach=True, buffer_bytes=4096)
    assert (weight == 3).all()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_from_torch_to_paddle(update):
    trainer, server = torch.nn.Linear(40, 300), paddle.nn.Linear(40, 300)
    # Paddle keeps a Linear's weight transposed.
    weights = {"weight": trainer.weight.T, "bias": trainer.bias}
    update(weights, server.state_dict(), detach=True, buffer_bytes=4096)
    expected = trainer(torch.ones(40)).detach()
    np.testing.assert_allclose(server(paddle.ones([40])).numpy(), expected, atol=1e-5)
