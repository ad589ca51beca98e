"""What the bridges do only with a card: their allocators' orders, and torch's older route."""

import subprocess
import sys

import numpy as np
import pytest
import tensorspan as ts
from handover_frameworks import cupy, torch

pytestmark = pytest.mark.usefixtures("no_release_is_left")

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("target", ["torch", "cupy", "numba"])
def test_a_copy_in_either_order_is_the_frameworks_own_memory(target, order):
    result = ts.to(VALUES, target, device="cuda", order=order)
    assert ts.view(result).strides == np.asarray(VALUES, order=order).strides
    np.testing.assert_array_equal(ts.to(result, "numpy", device="cpu"), VALUES)
    if target == "torch":
        assert result.untyped_storage().resizable()
    elif target == "cupy":
        assert isinstance(result.data.mem, cupy.cuda.memory.PooledMemory)


@pytest.mark.parametrize("target", ["torch", "cupy"])
def test_a_write_to_a_saved_tensor_fails_the_backward_pass(target):
    weight, saved = torch.ones(4, device="cuda", requires_grad=True), torch.ones(4, device="cuda")
    loss = (weight * saved).sum()
    ts.copy(VALUES[0, 0], out=saved if target == "torch" else ts.to(saved, target))
    assert saved.tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_shrunk_gpu_storage_is_refused():
    source = torch.ones(1024, device="cuda")
    source.untyped_storage().resize_(16)
    with pytest.raises(BufferError, match="storage"):
        ts.view(source)


WITHOUT_THE_TABLE = """
import cupy, torch, tensorspan as ts
torch.Tensor.__dlpack_c_exchange_api__ = None

source, stream = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(stream), cupy.cuda.Stream(non_blocking=True):
    assert ts.current_stream("torch").cuda_stream == stream.cuda_stream
    torch.cuda._sleep(50_000_000)
    shared = ts.to(source.fill_(7), "cupy")
    assert (shared.get() == 7).all()
    back = ts.to(shared[::2], "torch")
    assert (back.data_ptr(), back.stride(), back.device) == (source.data_ptr(), (2,), source.device)
assert ts.view(torch.ones(2).pin_memory()).device == "pinned"
assert ts.to(source.view(torch.float8_e5m2), "torch").dtype == torch.float8_e5m2
"""


def test_torch_without_an_exchange_table_orders_its_streams():
    """That is the route of torch 2.6 to 2.9."""
    subprocess.run([sys.executable, "-c", WITHOUT_THE_TABLE], check=True, timeout=120)
