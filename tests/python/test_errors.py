"""Bad arguments get the documented exception, with a message that names the cause."""

import concurrent.futures
import signal
import sys

import numpy as np
import pytest
import tensorspan as ts

X = np.ones(3)


class Ambiguous:
    def __bool__(self):
        raise ZeroDivisionError("no truth")


class ForeignStream:
    def __init__(self, answer):
        self.__cuda_stream__ = lambda: answer


def call(function, *arguments, **keywords):
    return function, arguments, keywords


CASES = [
    (call(ts.to, X), TypeError, "missing required argument 'framework'"),
    (call(ts.to, X, "numpy", True), TypeError, "at most 2 positional"),
    (call(ts.to, X, "numpy", obj=X), TypeError, "multiple values for argument 'obj'"),
    (call(ts.to, X, "numpy", stream=1), TypeError, "unexpected keyword argument 'stream'"),
    (call(ts.to, X, np), TypeError, "framework must be a str, not module"),
    (call(ts.to, X, "mxnet"), ValueError, 'no bridge named "mxnet".*TENSORSPAN_BRIDGE_PATH'),
    (call(ts.to, X, "%s%n"), ValueError, "%s%n"),
    (call(ts.to, X, ""), ValueError, "name"),
    (call(ts.to, X, "numpy\0"), ValueError, "NUL"),
    (call(ts.to, X, "\udc80"), UnicodeEncodeError, "surrogate"),
    (call(ts.to, X, "libtorch"), ValueError, "not for Python objects"),
    (call(ts.to, X, "numpy", copy="never"), TypeError, "False, None or True, not str"),
    (call(ts.to, X, "numpy", copy=0), TypeError, "False, None or True, not int"),
    (call(ts.to, X, "numpy", device=0), TypeError, "device must be a str"),
    (call(ts.to, X, "numpy", device="tpu"), ValueError, "tpu.*cuda"),
    (call(ts.to, X, "numpy", device="cuda:-1"), ValueError, "cuda:-1"),
    (call(ts.to, X, "numpy", device="cuda"), BufferError, "numpy cannot hold"),
    (call(ts.to, X, "numpy", detach=Ambiguous()), ZeroDivisionError, "no truth"),
    (call(ts.to, X, "cupy"), BufferError, "device cpu.*copy=None"),
    (call(ts.to, [1.0], "numpy"), TypeError, "'list' is not a tensor"),
    (call(ts.view, None), TypeError, "'NoneType' is not a tensor"),
    (call(ts.view, np.ndarray), TypeError, "not a tensor"),
    (call(ts.view, np.array(["text"])), BufferError, "U4"),
    (call(ts.view, X, cai_version=1), ValueError, "2 or 3"),
    (call(ts.view, X, cai_version=1 << 70), ValueError, "2 or 3"),
    (call(ts.view, X, cai_version="3"), TypeError, "str"),
    (call(ts.view, X, stream="default"), TypeError, "stream must be"),
    (call(ts.view, X, stream=True), TypeError, "not bool"),
    (call(ts.view, X, stream=-2), ValueError, "-2"),
    (call(ts.view, X, stream=1 << 64), ValueError, "handle"),
    (call(ts.view, X, producer_stream=1.0), TypeError, "stream must be"),
    (call(ts.view, X, stream=ForeignStream((1, 5))), ValueError, r"\(0, handle\)"),
    (call(ts.view, X, stream=ForeignStream(5)), ValueError, r"\(0, handle\)"),
    (call(ts.view, X, stream=ForeignStream((0, "5"))), TypeError, "an int"),
    (call(ts.copy, 5), TypeError, "not a tensor"),
    (call(ts.copy, X, out=[0, 0, 0]), TypeError, "not a tensor"),
    (call(ts.copy, X, out=np.ones(3, X.dtype.newbyteorder())), BufferError, "order.*`out`"),
    (call(ts.copy, X, out=np.ones(3), shared=True), BufferError, "shared memory.*`out`"),
    (call(ts.empty, (2, -1), "int8"), ValueError, "shape"),
    (call(ts.empty, (1 << 40, 1 << 40), "int8"), ValueError, "shape"),
    (call(ts.empty, 1 << 64, "int8"), ValueError, "64 bits"),
    (call(ts.empty, (1,) * 65, "int8"), ValueError, "65 axes"),
    (call(ts.empty, (2.0,), "int8"), TypeError, "shape must be"),
    (call(ts.empty, None, "int8"), TypeError, "shape must be"),
    (call(ts.empty, 1 << 60, "int8"), MemoryError, "bytes"),
    (call(ts.empty, 1, "f4"), ValueError, "f4.*float32"),
    (call(ts.empty, 1, float), TypeError, "a name such as 'float32'"),
    (call(ts.empty, 1, np.dtype("f4").newbyteorder()), TypeError, "a name such as"),
    (call(ts.framework_of, "text"), TypeError, "'str' is not a tensor"),
    (call(ts.current_stream, "mxnet"), ValueError, "no bridge named"),
    (call(ts.current_stream("numpy").wait, None), TypeError, "other must be a stream"),
    (call(ts.get_option, "thread"), ValueError, "'threads' and 'staging_bytes'"),
    (call(ts.set_option, "threads", 1.5), TypeError, "float"),
]


@pytest.mark.parametrize(("case", "kind", "words"), CASES, ids=[case[2] for case in CASES])
def test_bad_argument(case, kind, words):
    function, arguments, keywords = case
    held = [X, *(value for value in keywords.values() if isinstance(value, ForeignStream))]
    before = list(map(sys.getrefcount, held))
    with pytest.raises(kind, match=words):
        function(*arguments, **keywords)
    assert list(map(sys.getrefcount, held)) == before


def test_keywords_need_not_be_interned():
    keywords = {"".join(["o", "bj"]): X, "".join(["frame", "work"]): "numpy"}
    assert ts.to(**keywords).ctypes.data == X.ctypes.data


class Proxy:
    """Runs `action` when it is asked what it is."""

    def __init__(self, action):
        self.action = action

    def __getattr__(self, name):
        self.action()
        raise AttributeError(name)


class Producer:
    """Runs `action` when it is asked for its memory."""

    def __init__(self, action):
        self.action = action

    @property
    def __array_interface__(self):
        self.action()


@pytest.mark.parametrize("kind", [Proxy, Producer])
@pytest.mark.parametrize("stop", [KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_a_signal_handler_can_stop_the_program_inside_a_producer(kind, stop):
    signals = [signal.SIGUSR1]
    calls = []

    def handler(*_):
        calls.append(stop)
        raise stop

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(type(stop)) as caught:
            ts.view(kind(lambda: signals and signal.raise_signal(signals.pop())))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert [caught.value] == calls


def test_another_threads_exit_does_not_stop_the_main_one():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        error = pool.submit(ts.view, Producer(sys.exit)).exception()
    assert "SystemExit" in str(error)
    with pytest.raises(TypeError):
        ts.view(None)


def test_a_failed_look_up_is_not_printed(monkeypatch):
    class Record(dict):
        __getattr__ = dict.__getitem__

    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    with pytest.raises(TypeError, match="not a tensor"):
        ts.view(Record())
    assert not ignored
