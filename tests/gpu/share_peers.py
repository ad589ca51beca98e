"""The other processes of test_share.py. They import no framework, so that they start quickly."""

import contextlib
import ctypes
import os
import signal

import numpy as np
import tensorspan as ts
from processes import PATIENCE, child

COUNT = 1 << 18


@contextlib.contextmanager
def peer(function, *args, exitcode=0):
    """A channel to a new process that runs `function(its_end, *args)`, and the process."""
    near, far = ts.Channel.pair()
    with child(function, far, *args, method="spawn", exitcode=exitcode) as process, near:
        far.close()
        yield near, process


def on_gpu(value, **options):
    return ts.copy(np.full(COUNT, value, np.float32), "cuda", **options)


def values(tensor):
    return np.asarray(ts.copy(tensor, "cpu"))


def holds(tensor, value):
    return tensor.device == "cuda:0" and bool((values(tensor) == value).all())


def receive(channel, **options):
    (tensor,), _ = channel.recv(PATIENCE, **options)
    return tensor


def send_and_end(channel, killed):
    channel.send([on_gpu(1), on_gpu(2, shared=True)])
    if killed:
        os.kill(os.getpid(), signal.SIGKILL)


def send_on_request(channel):
    with contextlib.suppress(EOFError):
        while True:
            channel.send([on_gpu(channel.recv(PATIENCE)[1][0])])


def return_on_the_cpu(channel):
    with contextlib.suppress(EOFError):
        while True:
            channel.send([values(tensor) for tensor in channel.recv(PATIENCE)[0]])


def keep_until_told(channel, value):
    tensor = receive(channel)
    channel.recv(PATIENCE)
    assert holds(tensor, value)


class Bytes:
    def __init__(self, address, count):
        self.__cuda_array_interface__ = {
            "version": 2,
            "data": (address, True),
            "shape": (count,),
            "typestr": "|u1",
        }


def return_the_whole_segment(channel):
    tensor = receive(channel)
    channel.send([values(Bytes(tensor.data_ptr, 2 << 20))])


def fill(channel, argument):
    for tensor in (receive(channel), argument):
        ts.copy(np.full(tensor.shape, 9, np.float32), out=tensor).stream.synchronize()


def see_no_gpu(channel):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        channel.recv(PATIENCE)
    except (BufferError, RuntimeError) as error:
        channel.send([receive(channel)], meta=str(error).encode())


def send_behind_work(channel, killed):
    """A host function that sleeps holds the stream, since these processes have no kernels."""
    tensor = on_gpu(1)
    channel.send([tensor])
    second = on_gpu(2)
    channel.empty(COUNT, "float32", "cuda")  # so that the next send need not allocate
    sleep = ctypes.CDLL(None).usleep
    microseconds = ctypes.c_void_p(10_000_000 if killed else 200_000)
    stream = ctypes.c_void_p(second.stream.cuda_stream)
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuLaunchHostFunc(stream, sleep, microseconds) == 0
    channel.send([second], non_blocking=True)
    assert not second.stream.query()
    if killed:
        os.kill(os.getpid(), signal.SIGKILL)
