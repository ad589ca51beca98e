"""The little of the CUDA driver that the adapters need. The fake driver serves too."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p
from typing import Any

ARENA_BYTES = 8 << 20
NON_BLOCKING = ATTACH_GLOBAL = PORTABLE = 1

SPIN_CYCLES = 40_000_000  # some 20 ms
SPIN_PTX = f"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry spin() {{
    .reg .u64 end, now;
    .reg .pred early;
    mov.u64 now, %clock64;
    add.u64 end, now, {SPIN_CYCLES};
again:
    mov.u64 now, %clock64;
    setp.lt.u64 early, now, end;
    @early bra again;
    ret;
}}
"""


@functools.cache
def driver() -> Any:
    """None if there is no GPU."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if library.cuInit(0) else library


def is_fake() -> bool:
    return hasattr(driver(), "fake_cuda_count")


def call(name: str, *arguments: Any) -> None:
    if result := getattr(driver(), name)(*arguments):
        raise RuntimeError(f"{name} gave CUresult {result}")


def card_name() -> str:
    name = ctypes.create_string_buffer(128)
    call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


@functools.cache
def primary_context() -> c_void_p:
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    return context


@contextlib.contextmanager
def in_context() -> Iterator[None]:
    call("cuCtxPushCurrent_v2", primary_context())
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))


@in_context()
def create(function: str, *arguments: Any) -> Any:
    result = c_void_p()
    call(function, byref(result), *arguments)
    return result.value


def new_stream() -> Any:
    return create("cuStreamCreate", NON_BLOCKING)


class Arena:
    """Hands out pieces of one block, for good: the driver's allocators would take most of a run."""

    def __init__(self, place: str) -> None:
        functions: dict[str, tuple[Any, ...]] = {
            "cuda": ("cuMemAlloc_v2",),
            "pinned": ("cuMemHostAlloc", PORTABLE),
            "managed": ("cuMemAllocManaged", ATTACH_GLOBAL),
        }
        function, *flags = functions[place]
        self.start: int = create(function, c_size_t(ARENA_BYTES), *flags)
        self.used = 0

    def take(self, size: int) -> int:
        address = self.start + self.used
        self.used += -(-size // 256) * 256
        assert self.used <= ARENA_BYTES
        return address


@in_context()
def copy(to: int, source: int, size: int, stream: int | None = None, *, wait: bool = True) -> None:
    call("cuMemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), c_void_p(stream))
    if wait:
        call("cuStreamSynchronize", c_void_p(stream))


@functools.cache
def spin_kernel() -> c_void_p:
    module = create("cuModuleLoadData", SPIN_PTX.encode())
    return c_void_p(create("cuModuleGetFunction", c_void_p(module), b"spin"))


@in_context()
def copy_late(to: int, source: int, size: int, stream: int | None) -> None:
    """Queues a copy that will not run for a while. On the fake driver, no copy does."""
    if not is_fake():
        call("cuLaunchKernel", spin_kernel(), *[1] * 6, 0, c_void_p(stream), None, None)
    copy(to, source, size, stream, wait=False)


def fetch_on(stream: int | None) -> Callable[[int, int], bytes]:
    """A `fetch` for gather, ordered on this stream alone. It spares compiling a kernel a type."""

    def fetch(address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        copy(ctypes.addressof(data), address, size, stream)
        return data.raw

    return fetch
