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
