"""The checks: one for each cell, and a few for each bridge and each pair on the GPU."""

# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import concurrent.futures
import gc
import re
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorspan as ts

from . import capi, declared
from .adapter import Adapter, Unsupported, Values, aligned, type_name
from .cases import Sample

COMPUTED_ITEMS = 4096
COMPUTED_TYPES = ("float32", "float64", "int32", "uint8")
COMPUTED_OFFSETS = (256, 128, 64, 32, 16, 8, 4, 1)


class Mismatch(Exception):
    pass


def require(condition: object, message: str) -> None:
    if not condition:
        raise Mismatch(message)


def require_values(adapter: Adapter, tensor: Any, expected: Values) -> None:
    seen = adapter.read(tensor)
    if (seen.shape, seen.dtype, seen.tobytes()) != (
        expected.shape,
        expected.dtype,
        expected.tobytes(),
    ):
        raise Mismatch(
            f"{adapter.name} reads {type_name(seen.dtype)} {seen.shape} {seen.ravel()[:6]}, "
            f"not {type_name(expected.dtype)} {expected.shape} {expected.ravel()[:6]}"
        )


def require_refusal(action: Callable[[], object], reasons: list[str]) -> None:
    try:
        action()
    except BufferError as error:
        is_named = any(re.search(reason, str(error), re.DOTALL) for reason in reasons)
        require(is_named, f"refused with {str(error)!r}, which matches none of {reasons}")
    else:
        raise Mismatch(f"not refused, in spite of {reasons}")


def require_result(target: Adapter, result: Any, sample: Sample, *, is_shared: bool) -> None:
    require_values(target, result, sample.expected)
    if sample.address:
        at_source = target.address(result) == sample.address
        require(at_source == is_shared, "a hidden copy" if is_shared else "shared, not copied")


def check_cell(source: Adapter, target: Adapter, sample: Sample) -> str:
    """Hands one tensor over in every way, and says "shared", "copied" or "refused"."""
    if declared.seen_at(target.name, sample.case.place) == "cuda" and "cuda" not in target.places:
        raise Unsupported  # this build of the framework has no CUDA
    detach = sample.case.flag == "needs gradients"

    def hand_over(detach: bool = detach, **options: Any) -> Any:
        return target.receive(source.offer(sample.tensor, detach), detach=detach, **options)

    if detach:
        require_refusal(lambda: hand_over(detach=False, copy=None), ["detach=True|TSPAN_DETACH"])
    if reasons := list(declared.final_reasons(target, sample)):
        require_refusal(hand_over, [*reasons, *declared.copy_reasons(target, sample)])
        require_refusal(lambda: hand_over(copy=None), reasons)
        return "refused"
    if reasons := list(declared.copy_reasons(target, sample)):
        require_refusal(hand_over, reasons)
        require_result(target, hand_over(copy=None), sample, is_shared=False)
        if not list(declared.copy_reasons(target, sample, ignore_readonly=True)):
            require_result(target, hand_over(ignore_readonly=True), sample, is_shared=True)
        return "copied"
    result = hand_over()
    require_result(target, result, sample, is_shared=True)
    if sample.readonly:
        require(ts.view(target.offer(result)).readonly, "the read-only flag was lost")
    if sample.case.dtype == "float32":
        require_result(target, hand_over(copy=None), sample, is_shared=True)
        require_result(target, hand_over(copy=True), sample, is_shared=False)
    return "shared"


def probe_values(adapter: Adapter) -> Values:
    """A few items of the first ordinary type that the bridge takes."""
    names = ("float32", "float64", "int32", "uint8")
    dtype = next(name for name in names if capi.takes_type(adapter.name, name))
    return aligned(np.arange(1, 7, dtype=dtype))


def is_released(reference: Callable[[], object]) -> bool:
    for _ in range(3):
        ts.collect(wait=True)
        if reference() is None:
            return True
        gc.collect()
    return False


class OnGpu:
    """Owns GPU memory, and can be watched with a weak reference."""

    def __init__(self, values: Values) -> None:
        self.memory = ts.copy(values, "cuda")
        self.__cuda_array_interface__ = self.memory.__cuda_array_interface__


def check_lifetime(adapter: Adapter) -> None:
    """An export keeps its owner, an import keeps the export, and then both let go."""
    if adapter.always_copies:
        raise Unsupported
    values = probe_values(adapter)
    owner = aligned(values) if capi.takes_place(adapter.name, "cpu") else OnGpu(values)
    reference = weakref.ref(owner)
    exported = adapter.receive(owner)
    del owner
    require(not is_released(reference), "the export does not keep its owner alive")
    require_values(adapter, exported, values)
    imported = ts.view(adapter.offer(exported))
    del exported
    require(not is_released(reference), "the import does not keep its memory alive")
    with concurrent.futures.ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(imported.close).result()
    require(is_released(reference), "the owner is never released")


def check_recognition(adapter: Adapter) -> None:
    """The bridge claims its own objects, and no others."""
    if capi.table(adapter.name).kind != b"PyObject":
        raise Unsupported
    tensor = adapter.make(probe_values(adapter), adapter.places[0])
    require(ts.framework_of(tensor) == adapter.name, f"taken for {ts.framework_of(tensor)}")
    for stranger in (object(), None, 7, "text", type(tensor)):
        try:
            capi.import_from(adapter.name, id(stranger))
        except TypeError:
            continue
        raise Mismatch(f"imported {stranger!r}")


def check_allocation(adapter: Adapter) -> None:
    """Memory from tspan_bridge_empty can be filled and given to the framework."""
    if adapter.always_copies:
        raise Unsupported
    values = probe_values(adapter)
    output = capi.as_python(capi.allocate(adapter.name, values.shape, values.dtype.name))
    ts.copy(values, out=output)
    result = adapter.receive(output)
    require_values(adapter, result, values)
    require(adapter.address(result) == output.data_ptr, "a hidden copy")


BRIDGE_CHECKS = (check_recognition, check_lifetime, check_allocation)


def check_computation(maker: Adapter, target: Adapter, place: str, dtype: str, offset: int) -> None:
    """The framework's kernels cope with whatever its bridge lets through.

    Reading a few items back proves little: a kernel loads whole vectors, and may assume that they
    are aligned. The first item is `offset` bytes past a multiple of 256.
    """
    if not capi.takes_type(target.name, dtype) or offset < np.dtype(dtype).itemsize:
        raise Unsupported
    base = aligned((np.arange(COMPUTED_ITEMS + 256) % 11).astype(dtype))
    values = base[offset // base.itemsize :][:COMPUTED_ITEMS]
    try:
        target.square(target.make(aligned(values), place))
    except Exception:  # it has no such kernel, even for a tensor of its own
        raise Unsupported from None
    source = maker.restride(maker.make(base, place), values.shape, values.strides, offset)
    result = target.square(target.receive(source, copy=None))
    require(np.array_equal(result, values * values), f"{target.name} computes {result[:6]}")


def check_busy_producer(source: Adapter, target: Adapter) -> None:
    """The consumer, on a stream of its own, sees what the producer has only queued."""
    for turn in range(5):
        values = np.arange(turn + 1, turn + 4097, dtype=np.float32)
        with target.side_stream(), source.busy(values) as tensor:
            result = target.receive(source.offer(tensor), ignore_readonly=True)
            require_values(target, result, values)
            require(target.address(result) == source.address(tensor), "a hidden copy")
