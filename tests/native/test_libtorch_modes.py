"""The libtorch bridge on tensors and in modes that torch's C shim cannot make."""

import contextlib

import pytest
import tensorspan as ts
import torch
from tensorspan.conformance.frameworks_native import LibTorch

libtorch = LibTorch()
MODES = [contextlib.nullcontext, torch.no_grad, torch.inference_mode]


def view(tensor, detach=False):
    return libtorch.offer(libtorch.wrap(tensor), detach)


@pytest.mark.parametrize("made_in", MODES)
@pytest.mark.parametrize("imported_in", MODES)
def test_lazy_bits_are_seen_in_every_mode(made_in, imported_in):
    with made_in():
        plain = torch.tensor([1 + 2j])
        lazy = {"conjugate": plain.conj(), "negative": plain.conj().imag}
    with imported_in():
        assert ts.to(view(plain), "numpy").tolist() == [1 + 2j]
        for words, tensor in lazy.items():
            with pytest.raises(BufferError, match=words):
                view(tensor)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad])
def test_gradients_are_seen_outside_inference_mode(mode):
    leaf = torch.ones(2, requires_grad=True)
    for tensor in (leaf, leaf * 2):
        with mode():
            assert view(tensor, detach=True).data_ptr == tensor.data_ptr()
            with pytest.raises(BufferError, match="TSPAN_DETACH"):
                view(tensor)


def slice_of_freed_storage():
    tensor = torch.ones(8)[4:]
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]),
        lambda: torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8),
        lambda: torch._efficientzerotensor(2),
        lambda: torch._efficientzerotensor(8)[4:],
        slice_of_freed_storage,
        lambda: torch.ones(2).to_sparse(),
    ],
)
def test_tensors_without_plain_memory_are_errors(make):
    tensor = make()
    with pytest.raises((BufferError, RuntimeError), match=r"libtorch cannot|first|no memory"):
        view(tensor)
