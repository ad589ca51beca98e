"""Paddle's GPU memory, and work on its current stream, on a card or on the fake driver."""

import numpy as np
import paddle
from tensorspan.conformance import gpu

sources = []  # queued copies read these


def current_stream():
    return paddle.device.current_stream().stream_base.cuda_stream


def upload(values, place=None):
    """A tensor in Paddle's own memory, on GPU 0 unless another place is given."""
    return paddle.to_tensor(values, place=place or paddle.CUDAPlace(0))


def write_late(address, values, stream=None):
    """Queues a write that will not run for a while, by default on Paddle's current stream."""
    sources.append(upload(values))
    gpu.copy_late(address, sources[-1].data_ptr(), values.nbytes, stream or current_stream())


def read_late(address, like):
    """Queues a read on Paddle's current stream, and gives the tensor that it will fill."""
    result = upload(np.zeros_like(like))
    gpu.copy_late(result.data_ptr(), address, like.nbytes, current_stream())
    return result


def place_of(tensor):
    if not gpu.is_fake():
        return str(tensor.place)
    import relabel

    return relabel.place_of(tensor)


def is_paddles_own(make):
    """Whether Paddle's allocator counts the memory of the tensor that make() gives."""
    if gpu.is_fake():
        import relabel

        tensor = make()
        return tensor.data_ptr() in relabel.allocations
    before = paddle.device.cuda.memory_allocated()
    tensor = make()
    return paddle.device.cuda.memory_allocated() - before >= tensor.size * tensor.element_size()
