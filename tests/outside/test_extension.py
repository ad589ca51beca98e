"""tensorspan_python.h, through the example's types and a static one in C++."""

import copy
import gc
import importlib
import os
import pickle
import re
import subprocess
import sys
import sysconfig
import weakref
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parents[1] / "examples/extension"

sys.path.append(f"{os.environ['TENSORSPAN_BUILD_DIR']}/examples/extension")
from tinyarray import Array  # noqa: E402
from tinymatrix import Matrix, doubled  # noqa: E402

both_types = pytest.mark.parametrize("kind", [Array, Matrix])


class Named(Array):
    pass


@pytest.fixture
def a():
    return np.arange(6, dtype="float32").reshape(2, 3)


def test_the_example_has_at_most_25_lines_of_its_own():
    def lines(text):
        return len(re.findall(r"(?m)^.*\S", re.sub(r"(?s)/\*.*?\*/", "", text)))

    assert lines((EXAMPLE / "array.c").read_text()) <= 25
    assert lines((EXAMPLE / "matrix.c").read_text().split("/* ----")[1].partition("*/")[2]) <= 25


@both_types
def test_dlpack_and_buffers_share_the_memory(kind, a):
    import torch

    x = kind.from_any(torch.from_numpy(a))
    assert type(x) is kind
    assert x.__dlpack_device__() == (1, 0)
    assert torch.from_dlpack(x).data_ptr() == np.asarray(x).ctypes.data == a.ctypes.data
    assert not hasattr(x, "__cuda_array_interface__")
    memoryview(x)[1, 2] = 9
    assert a[1, 2] == 9


def test_gpu_memory(a):
    on_gpu = ts.copy(a, "cuda")
    x = Array.from_any(on_gpu)
    assert x.__cuda_array_interface__["data"][0] == on_gpu.data_ptr
    assert x.__dlpack_device__() == (2, 0)
    for consumer in (memoryview, np.asarray, Matrix.from_any):
        with pytest.raises(BufferError):
            consumer(x)
    assert ts.to(pickle.loads(pickle.dumps(x)), "numpy", device="cpu").tolist() == a.tolist()


@both_types
@pytest.mark.parametrize("consumer", [memoryview, np.from_dlpack, ts.view])
def test_a_consumer_holds_the_memory_and_then_lets_go(kind, consumer):
    source = np.ones((2, 2), "float32")
    consumer(kind.from_any(source))  # caches take their references to the type
    reference, references = weakref.ref(source), sys.getrefcount(kind)
    taken = consumer(kind.from_any(source))
    del source
    gc.collect()
    assert reference() is not None
    del taken
    assert reference() is None
    assert sys.getrefcount(kind) == references


@both_types
def test_pickling_is_by_value_or_by_descriptor(kind, a):
    x = kind.from_any(ts.copy(a, shared=True))
    by_value = [pickle.loads(pickle.dumps(x, protocol)) for protocol in (2, 5)]
    by_value.append(copy.deepcopy(x))
    by_descriptor = pickle.loads(ForkingPickler.dumps(x))
    np.asarray(x)[0, 0] = 9
    assert [(type(y), np.asarray(y)[0, 0]) for y in by_value] == [(kind, 0)] * 3
    assert (type(by_descriptor), np.asarray(by_descriptor)[0, 0]) == (kind, 9)


def test_a_subclass_keeps_its_class_and_attributes(a):
    x = Named.from_any(a)
    x.name = "weights"
    y = pickle.loads(pickle.dumps(x))
    assert (type(y), y.name, np.asarray(y).tolist()) == (Named, "weights", a.tolist())


def test_what_the_type_cannot_hold_is_refused(a):
    for given, words in ((a.T, "row-major"), (a[0], "2 axes"), (a.astype("int8"), "int8")):
        with pytest.raises(BufferError, match=words):
            Matrix.from_any(given)
    assert np.asarray(Matrix.from_any(a.T, copy=None)).tolist() == a.T.tolist()
    for given in (None, [a]):
        with pytest.raises(TypeError):
            Array.from_any(given)
    with pytest.raises(ValueError, match="holds no tensor"):
        memoryview(Array())


def test_a_function_answers_in_the_caller_s_framework(a):
    import torch

    for given in (a.T, torch.from_numpy(a), Matrix.from_any(a)):
        assert type(doubled(given)) is type(given)
        assert np.asarray(doubled(given)).tolist() == (2 * np.asarray(given)).tolist()
    assert type(doubled(memoryview(a))) is ts.Tensor
    with pytest.raises(TypeError, match="not a tensor"):
        doubled("text")
    with pytest.raises(BufferError, match="float64"):
        doubled(np.ones(2))


def test_a_static_type_in_cpp(tmp_path, monkeypatch):
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    flags += [f"-I{ts.get_include()}", f"-isystem{sysconfig.get_path('include')}"]
    subprocess.run(["g++", *flags, HERE / "pair.cpp", "-o", tmp_path / "pair.so"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    pair = importlib.import_module("pair")
    items = np.from_dlpack(pair.Pair.from_any(np.array([3, 4], "int32"), copy=True))
    assert (items.tolist(), items.flags.writeable) == ([3, 4], False)
    with pytest.raises(ValueError, match="`describe` and `wrap`"):
        pair.declare_nothing()
    with pytest.raises(BufferError, match="100%s"):
        pair.refuse()
