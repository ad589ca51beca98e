"""The fake driver, on which queued work runs only when something waits for it."""

import ctypes
from ctypes import c_int32, c_int64, c_void_p

import pytest
import tensorspan as ts

BYTES = 16


class Driver:
    def __init__(self):
        self.library = library = ctypes.CDLL("libcuda.so.1")
        library.fake_cuda_count.restype = c_int64
        library.fake_cuda_stream_create.restype = c_void_p
        library.fake_cuda_fill.argtypes = (c_int32, c_void_p, c_void_p, c_int32, c_int64)

    def count(self, what):
        return self.library.fake_cuda_count(what.encode())

    def stream(self):
        """A framework's stream object, which destroys its stream as it goes."""
        return ForeignStream(self.library)

    def fill(self, tensor, byte, stream=None):
        """Queues a write of every byte."""
        handle = (stream or tensor.stream).__cuda_stream__()[1]
        gpu = int(tensor.device.partition(":")[2] or 0)
        self.library.fake_cuda_fill(gpu, handle, tensor.data_ptr, byte, tensor.nbytes)

    def busy(self, device="cuda"):
        """A Tensor of zeros, on a stream of its own that has yet to fill it with sevens."""
        tensor = ts.copy(bytes(BYTES), device)
        tensor.stream.synchronize()
        tensor = ts.view(tensor, stream=self.stream())
        self.fill(tensor, 7)
        return tensor

    @staticmethod
    def peek(tensor):
        """The first byte as it is now, with no wait."""
        return ctypes.string_at(tensor.data_ptr, 1)[0]


class ForeignStream:
    def __init__(self, library):
        self.library = library
        self.handle = library.fake_cuda_stream_create(0)

    def __cuda_stream__(self):
        return 0, self.handle

    def __del__(self):
        self.library.fake_cuda_stream_destroy(c_void_p(self.handle))


@pytest.fixture
def fake():
    driver = Driver()
    yield driver
    assert ts.collect(wait=True) == 0
    assert driver.count("misuses") == 0
