"""NumPy, torch and Paddle share memory in every direction, at every rank, dense and strided."""

import itertools

import numpy as np
import pytest
import tensorspan as ts

FRAMEWORKS = ["numpy", "torch", "paddle"]
DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64"]


def address(tensor):
    return tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.data_ptr()


def values(tensor):
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("source", "target"), list(itertools.product(FRAMEWORKS, repeat=2)))
def test_pair_shares_memory(torch, paddle, source, target, dtype):
    make = {"numpy": np.array, "torch": torch.tensor, "paddle": paddle.to_tensor}
    classes = {"numpy": np.ndarray, "torch": torch.Tensor, "paddle": paddle.Tensor}
    for rank, step in itertools.product(range(5), (1, 2)):
        shape = (3, 4, 5, 6)[:rank]
        whole = (np.arange(np.prod(shape, dtype=int)) % 7).astype(dtype).reshape(shape)
        index = (slice(step - 1, None, step),) * rank
        original = make[source](whole)[index] if rank else make[source](whole)

        shared = ts.to(original, target)

        assert isinstance(shared, classes[target])
        assert address(shared) == address(original)
        np.testing.assert_array_equal(values(shared), np.asarray(whole[index]), strict=True)
        shared.fill(1) if target == "numpy" else shared.fill_(1)
        assert (values(original) == 1).all()


@pytest.mark.parametrize("shape", [(0,), (2, 0, 3), ()])
@pytest.mark.parametrize(("source", "target"), list(itertools.product(FRAMEWORKS, repeat=2)))
def test_empty_and_scalar_keep_shape_and_type(torch, paddle, source, target, shape):
    make = {"numpy": np.array, "torch": torch.tensor, "paddle": paddle.to_tensor}
    original = np.zeros(shape, np.int16)
    np.testing.assert_array_equal(
        values(ts.to(make[source](original), target)), original, strict=True
    )
