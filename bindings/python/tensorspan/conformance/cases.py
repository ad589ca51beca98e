"""The suite's axes: types, layouts and flags."""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .adapter import (
    Adapter,
    Axes,
    DType,
    Unsupported,
    Values,
    aligned,
    as_bytes,
    is_builtin,
    numpy_type,
)

PLACES = ("cpu", "pinned", "managed", "cuda")

TYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "complex32", "complex64", "complex128"),
    *("float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn", "float8_e4m3fnuz"),
    *("float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"),
)

FLAGS = ("plain", "read-only", "byte-swapped", "conjugated", "negated", "needs gradients")

BASE_ITEMS = 256


class Layout(NamedTuple):
    """Strides and offset count items, and `skew` adds bytes to each. No strides: as made."""

    shape: Axes
    strides: Axes | None = None
    offset: int = 0
    stride_skew: int = 0
    offset_skew: int = 0


LAYOUTS = {
    "no axes": Layout(()),
    "1 axis": Layout((5,)),
    "2 axes": Layout((2, 3)),
    "3 axes": Layout((2, 3, 4)),
    "4 axes": Layout((2, 3, 4, 5)),
    "6 axes": Layout((2, 1, 2, 3, 1, 2)),
    "empty": Layout((0,)),
    "empty, 3 axes": Layout((2, 0, 3)),
    "starts one item in": Layout((5,), (1,), offset=1),
    "transposed": Layout((3, 4), (1, 3)),
    "permuted": Layout((4, 2, 3), (1, 12, 4)),
    "every other item": Layout((5,), (2,)),
    "cropped": Layout((3, 2), (5, 1)),
    "cropped, 3 axes": Layout((2, 3, 2), (24, 6, 2)),
    "cropped, 4 axes": Layout((2, 3, 2, 2), (3, 48, 12, 1)),
    "broadcast": Layout((4, 3), (0, 1)),
    "overlapping windows": Layout((4, 3), (1, 1)),
    "odd stride on a unit axis": Layout((1, 4), (7, 1)),
    "reversed": Layout((3, 5), (5, -1), offset=64),
    "stride between items": Layout((3,), (1,), stride_skew=1),
    "address between items": Layout((3,), (1,), offset_skew=1),
}


class Case(NamedTuple):
    place: str
    dtype: str
    layout: str
    flag: str


class Sample(NamedTuple):
    """A framework's tensor, and the truth about it."""

    case: Case
    tensor: object
    expected: np.ndarray
    strides: Axes
    address: int  # 0 if empty
    readonly: bool


@functools.cache
def base_values(name: str) -> Values:
    """Integers use all their bits, so that narrowing shows. No float is a NaN."""
    random = np.random.default_rng(TYPES.index(name))
    dtype = numpy_type(name)
    if name == "bool":
        return random.random(BASE_ITEMS) < 0.5
    if dtype.names or dtype.kind in "iu":
        return random.integers(0, 256, BASE_ITEMS * dtype.itemsize, np.uint8).view(dtype)
    real, imaginary = random.uniform(0.25, 12, (2, BASE_ITEMS))
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def lay_out(adapter: Adapter, case: Case) -> tuple[Any, Values]:
    """The tensor, and a NumPy twin with the same strides."""
    layout = LAYOUTS[case.layout]
    base = base_values(case.dtype)
    if layout.strides is None:
        twin = base[: math.prod(layout.shape)].reshape(layout.shape)
        return adapter.make(aligned(twin), case.place), twin
    if base.itemsize == 1 and (layout.stride_skew or layout.offset_skew):
        raise Unsupported
    strides = tuple(stride * base.itemsize + layout.stride_skew for stride in layout.strides)
    offset = layout.offset * base.itemsize + layout.offset_skew
    tensor = adapter.restride(
        adapter.make(aligned(base), case.place), layout.shape, strides, offset
    )
    return tensor, np.ndarray(layout.shape, base.dtype, as_bytes(base), offset, strides)


def has_meaning(flag: str, dtype: DType) -> bool:
    kinds = {"byte-swapped": "iufc", "conjugated": "c", "negated": "ifc", "needs gradients": "fc"}
    if flag not in kinds:
        return True
    is_wide_enough = dtype.itemsize > 1 or flag != "byte-swapped"
    return is_builtin(dtype) and dtype.kind in kinds[flag] and is_wide_enough


def build(adapter: Adapter, case: Case) -> Sample:
    if not has_meaning(case.flag, numpy_type(case.dtype)):
        raise Unsupported
    if case.flag in ("conjugated", "negated") and "between items" in case.layout:
        raise Unsupported  # such items may be NaNs, whose sign is anyone's guess
    tensor, twin = lay_out(adapter, case)
    if case.flag != "plain":
        tensor = adapter.mark(tensor, case.flag)
    decode = {"byte-swapped": np.ndarray.byteswap, "conjugated": np.conj, "negated": np.negative}
    expected = np.asarray(decode.get(case.flag, np.asarray)(twin))
    address = adapter.address(tensor) if twin.size else 0
    readonly = adapter.immutable or case.flag == "read-only"
    return Sample(case, tensor, expected, twin.strides, address, readonly)


def cases_at(place: str) -> Iterator[Case]:
    return (Case(place, *rest) for rest in itertools.product(TYPES, LAYOUTS, FLAGS))
