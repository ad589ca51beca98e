"""What a bridge's declarations say must happen to a tensor, worked out without the core.

Each reason is a pattern that the refusal's message has to match.
"""

from collections.abc import Iterable, Iterator

from . import capi
from .adapter import Adapter, numpy_type
from .cases import Sample

ENCODINGS = {"byte-swapped": "byte order", "conjugated": "conjugate", "negated": "negative bit"}


def final_reasons(target: Adapter, sample: Sample) -> Iterator[str]:
    """Why not even a copy would do."""
    dtype, shape = sample.case.dtype, sample.expected.shape
    if not capi.takes_type(target.name, dtype):
        yield rf"\b{dtype}\b"
    if 0 < capi.table(target.name).max_ndim < len(shape):
        yield "axes"
    if pattern := target.refusal(numpy_type(dtype), shape):
        yield pattern


def seen_at(name: str, place: str) -> str | None:
    """Where the framework uses memory of this kind without a copy; None if it cannot."""
    stand_ins = {"pinned": ("cpu",), "managed": ("cuda", "cpu")}.get(place, ())
    return next((seen for seen in (place, *stand_ins) if capi.takes_place(name, seen)), None)


def fills(axes: Iterable[tuple[int, int]], item_size: int) -> bool:
    """Whether (stride, extent) pairs, the fastest first, leave no gap and repeat nothing."""
    step = item_size
    for stride, extent in axes:
        if stride != step:
            return False
        step *= extent
    return True


def layout_reasons(needs: int, sample: Sample) -> Iterator[str]:
    item_size = sample.expected.itemsize
    axes = [axis for axis in zip(sample.strides, sample.expected.shape, strict=True) if axis[1] > 1]
    if needs & capi.NEED_ROW_MAJOR and not fills(reversed(axes), item_size):
        yield "row-major|stride"
    if needs & capi.NEED_COLUMN_MAJOR and not fills(axes, item_size):
        yield "column-major|stride"
    if needs & capi.NEED_DENSE and not fills(sorted(axes), item_size):
        yield "dense|stride"
    for axis, stride in enumerate(sample.strides):
        if sample.expected.shape[axis] == 1:
            continue
        if needs & capi.NEED_FORWARD and stride < 0:
            yield f"axis {axis} has a negative stride"
        if needs & (capi.NEED_ITEM_STRIDES | capi.NEED_ITEM_ALIGNED) and stride % item_size:
            yield "multiple of the item size"
    if needs & capi.NEED_ITEM_ALIGNED and sample.address % item_size:
        yield "aligned"


def copy_reasons(target: Adapter, sample: Sample, ignore_readonly: bool = False) -> Iterator[str]:
    """Why the memory cannot be shared, though a copy would do."""
    table = capi.table(target.name)
    seen = seen_at(target.name, sample.case.place)
    if target.always_copies:
        yield "copies whatever"
    if seen is None:
        yield "device"
    if sample.case.flag in ENCODINGS:
        yield ENCODINGS[sample.case.flag]
    if sample.readonly and table.needs & capi.NEED_WRITABLE and not ignore_readonly:
        yield r"read-only.*copy.*(ignore_readonly=True|TSPAN_IGNORE_READONLY)"
    if sample.expected.size:
        yield from layout_reasons(table.needs, sample)
        on_gpu = seen in ("cuda", "managed") or not capi.takes_place(target.name, "cpu")
        alignment = table.gpu_alignment if on_gpu else table.host_alignment
        if alignment and sample.address % alignment:
            yield "aligned"
