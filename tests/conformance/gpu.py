"""The little of the CUDA driver that the adapters need."""

import ctypes
import functools
from ctypes import byref, c_size_t, c_void_p


@functools.cache
def driver():
    """None unless there is a real card."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if hasattr(library, "fake_cuda_count") or library.cuInit(0) else library


def call(name, *arguments):
    if result := getattr(driver(), name)(*arguments):
        raise RuntimeError(f"{name} gave CUresult {result}")


def card_name():
    name = ctypes.create_string_buffer(128)
    call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()


@functools.cache
def context():
    result = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(result), 0)
    return result


def fetch_on(stream):
    """A `fetch` for gather, ordered on this stream alone. It spares compiling a kernel a type."""

    def fetch(address, size):
        data = ctypes.create_string_buffer(size)
        call("cuCtxPushCurrent_v2", context())
        try:
            call("cuMemcpyAsync", data, c_void_p(address), c_size_t(size), c_void_p(stream))
            call("cuStreamSynchronize", c_void_p(stream))
        finally:
            call("cuCtxPopCurrent_v2", byref(c_void_p()))
        return data.raw

    return fetch
