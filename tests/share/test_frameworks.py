"""torch's tensors through channels. examples/workers and examples/mpi do the same with Paddle's."""

import numpy as np
import pytest
import tensorspan as ts
import torch
from processes import receive


def test_a_lazy_sign_or_conjugate_arrives_as_its_value(ends):
    conjugated = torch.tensor([1 + 2j]).conj()
    ends[0].send([conjugated, conjugated.imag])
    assert [np.asarray(tensor).item() for tensor in ends[1].recv()[0]] == [1 - 2j, -2]


def test_a_parameter_is_sent_only_when_detached(ends):
    parameter = torch.ones(3, requires_grad=True)
    with pytest.raises(BufferError, match="detach=True"):
        ends[0].send([parameter])
    ends[0].send([parameter], detach=True)
    assert ts.to(receive(ends[1]), "torch").tolist() == [1, 1, 1]


def test_a_slice_of_shared_memory_is_known_for_shared_after_passing_through_torch(ends):
    matrix = ts.to(ends[0].empty((4, 6), torch.bfloat16), "torch").zero_()
    ends[0].send([matrix.T[2:, 1]], copy=False)
    ts.to(receive(ends[1]), "torch").fill_(1)
    assert matrix.sum() == matrix[1, 2:].sum() == 4


def test_a_state_dict_arrives_with_its_tied_weights(ends):
    model = torch.nn.Sequential(torch.nn.Embedding(50, 4), torch.nn.Linear(4, 50))
    model[1].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.arange(3)).sum().backward()
    optimizer.step()
    ends[0].send({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    state, _ = ends[1].recv()
    assert state["model"]["0.weight"] is state["model"]["1.weight"]
    assert state["optimizer"]["param_groups"] == optimizer.state_dict()["param_groups"]
    torch.testing.assert_close(ts.to(state["model"], "torch"), model.state_dict())
