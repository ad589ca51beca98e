"""Conversions beside real torch and NumPy, and the bools that a framework gets."""

import itertools

import numpy as np
import pytest
import tensorspan as ts
import torch

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex32", "complex64", "complex128")

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")


def samples(dtype):
    """Every value of a short type. Of others, noise of every magnitude, ties and what is near."""
    kind = getattr(torch, dtype)
    if dtype == "bool":
        return torch.arange(256) % 3 == 0
    if kind.is_complex:
        return samples(f"float{4 * kind.itemsize}").view(kind)
    word = np.dtype(f"i{kind.itemsize}")
    if kind.itemsize <= 2:
        return torch.from_numpy(np.arange(1 << 16).astype(word)).view(kind)
    random = np.random.default_rng(0)
    count, width = 1 << 16, 8 * kind.itemsize
    noise = np.frombuffer(random.bytes(count * kind.itemsize), word)
    if kind.is_floating_point:
        moderate = (random.normal(size=count) * 2.0 ** random.integers(-30, 64, count)).astype(
            dtype
        )
        moderate[:4] = np.inf, -np.inf, np.nan, -0.0
        moderate = moderate.view(word)
    else:
        moderate = noise >> random.integers(0, width, count).astype(word)
    cut = random.integers(0, width - 8, count).astype(word)
    ties = moderate >> cut << cut
    return torch.from_numpy(np.concatenate([noise, moderate, ties - 1, ties, ties + 1])).view(kind)


def within(values, dtype):
    """torch's result is undefined for the others."""
    if dtype not in INTEGERS or values.dtype == torch.bool:
        return values
    limits = np.iinfo(dtype)
    exact = (
        (values.double() if values.is_floating_point() else values).numpy().astype(np.longdouble)
    )
    kept = (exact > np.longdouble(limits.min) - 1) & (exact < np.longdouble(limits.max) + 1)
    signed = values.view(getattr(torch, f"int{8 * values.itemsize}"))
    return signed[torch.from_numpy(kept)].view(values.dtype)


def assert_same_bits(ours, theirs):
    """Which NaN torch gives depends on the layout and the processor."""
    assert ours.dtype == theirs.dtype
    if ours.is_complex():
        ours, theirs = torch.view_as_real(ours), torch.view_as_real(theirs)
    word = getattr(torch, f"int{8 * ours.itemsize}")
    assert ((ours.view(word) == theirs.view(word)) | (ours.isnan() & theirs.isnan())).all()


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        *itertools.product(("bool", *INTEGERS, *FLOATS), repeat=2),
        *itertools.product(COMPLEXES, repeat=2),
    ],
)
def test_every_pair_gives_torchs_bits(source, dtype):
    values = within(samples(source), dtype)
    assert len(values) >= 128
    turned = values[: len(values) // 50 * 50].reshape(50, -1).T
    for tensor in (values, turned):
        ours = ts.to(tensor, "torch", dtype=dtype, copy=True)
        assert_same_bits(ours, tensor.to(getattr(torch, dtype)))


def test_byte_order_and_lazy_signs_are_undone_on_the_way():
    big = np.arange(-600, 600, dtype=">i8").reshape(30, 40).T
    assert np.array_equal(ts.to(big, "numpy", dtype="int16"), big)
    lazy = torch.randn(30, 40, dtype=torch.complex128).conj()
    assert torch.equal(ts.to(lazy, "torch", dtype="complex64"), lazy.to(torch.complex64))
    assert lazy.imag.is_neg()
    assert torch.equal(ts.to(lazy.imag, "torch", dtype="bfloat16"), lazy.imag.bfloat16())


def test_an_integer_that_does_not_fit_leaves_out_untouched():
    labels = np.arange(1 << 20)
    labels[-1] = 1 << 31
    out = np.full(labels.shape, 7, np.int32)
    with pytest.raises(ValueError, match="2147483648 does not fit in int32"):
        ts.copy(labels, out=out, dtype="int32")
    assert (out == 7).all()


def test_subnormals_survive_when_torch_flushes_them():
    tiny = torch.full((1 << 20,), 1e-40, dtype=torch.float64)
    expected = tiny.float()
    assert torch.set_flush_denormal(True)
    try:
        ours = ts.to(tiny, "torch", dtype="float32")
        assert tiny[:1].float().view(torch.int32).item() == 0
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(ours, expected)


@pytest.mark.parametrize("side", [8, 300])
def test_a_copy_of_bools_that_store_true_as_255_sums_right_in_jax(side):
    mask = np.full((side, side), 255, np.uint8).view(bool)
    for view in (mask, mask.T, mask[::2, ::-1]):
        copied = ts.to(view, "jax", copy=True)
        assert int(copied.sum()) == view.size
        assert (np.asarray(copied).view(np.uint8) == 1).all()
