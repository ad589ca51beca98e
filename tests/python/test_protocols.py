"""What a Tensor in CPU memory offers: __dlpack__, the buffer protocol and __array__."""

import ctypes
import hashlib
import io
import weakref

import numpy as np
import pytest
import tensorspan as ts

VERSIONED = {"max_version": (1, 3)}
READ_ONLY, IS_COPIED = 1, 2

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def flags_of(capsule):
    return ctypes.c_uint64.from_address(capsule_pointer(capsule, b"dltensor_versioned") + 24).value


def between_items():
    """1, 2, 3 with a stride of five bytes, which DLPack cannot say."""
    return ts.view(np.array([(1, 0), (2, 0), (3, 0)], "f4,u1")["f0"])


@pytest.mark.parametrize(
    ("max_version", "name"),
    [
        (None, "dltensor"),
        ((0, 8), "dltensor"),
        ((1, 0), "dltensor_versioned"),
        ((2, 0), "dltensor_versioned"),
    ],
)
def test_dlpack_version(max_version, name):
    tensor = ts.empty(3, "int8")
    capsule = tensor.__dlpack__(max_version=max_version)
    assert f'"{name}"' in repr(capsule)
    assert ts.view(capsule).data_ptr == tensor.data_ptr
    assert tensor.__dlpack_device__() == (1, 0)


@pytest.mark.parametrize(
    "options", [{}, {"copy": False}, {"copy": None}, {"copy": True}, {"dl_device": (1, 0)}]
)
def test_dlpack_shares_unless_told_to_copy(options):
    tensor = ts.empty(3, "int8")
    capsule = tensor.__dlpack__(**VERSIONED, **options)
    copies = options.get("copy") is True
    assert flags_of(capsule) == (IS_COPIED if copies else 0)
    assert (ts.view(capsule).data_ptr != tensor.data_ptr) == copies


@pytest.mark.parametrize("options", [{}, {"copy": False}, {"dl_device": (1, 0)}])
def test_dlpack_copies_only_with_consent(options):
    with pytest.raises(BufferError, match="stride"):
        between_items().__dlpack__(**VERSIONED, **options)
    capsule = between_items().__dlpack__(**VERSIONED, **options | {"copy": None})
    assert flags_of(capsule) == IS_COPIED
    assert memoryview(ts.view(capsule)).tolist() == [1, 2, 3]


def test_read_only_needs_the_versioned_struct_or_a_copy():
    tensor = ts.view(b"abc")
    assert flags_of(tensor.__dlpack__(**VERSIONED)) == READ_ONLY
    assert flags_of(tensor.__dlpack__(**VERSIONED, copy=True)) == IS_COPIED
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    assert ts.view(tensor.__dlpack__(copy=None)).data_ptr != tensor.data_ptr


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"stream": 1}, ValueError, "None for CPU"),
        ({"stream": "1"}, TypeError, "an int or None"),
        ({"max_version": 1}, TypeError, "max_version"),
        ({"max_version": (1, 0, 0)}, TypeError, "max_version"),
        ({"dl_device": "cpu"}, TypeError, "dl_device"),
        ({"dl_device": (8, 0)}, BufferError, r"\(8, 0\)"),
        ({"dl_device": (0, 0)}, BufferError, r"\(0, 0\)"),
        ({"dl_device": (2, -1)}, BufferError, r"\(2, -1\)"),
        ({"dl_device": (2, 0), "copy": False}, BufferError, "device"),
        ({"copy": 1}, TypeError, "copy"),
    ],
)
def test_dlpack_bad_argument(options, kind, words):
    with pytest.raises(kind, match=words):
        ts.empty(3, "int8").__dlpack__(**options)


@pytest.mark.parametrize("options", [{}, VERSIONED, {"stream": -1}])
def test_an_unused_capsule_holds_and_then_releases(options):
    array = np.ones(3)
    owner = weakref.ref(array)
    capsule = ts.view(array).__dlpack__(**options)
    del array
    assert owner() is not None
    del capsule
    assert owner() is None


@pytest.mark.parametrize("dtype", "?bhilBHILefdFD")
@pytest.mark.parametrize("pick", [np.s_[...], np.s_[::-1, ::2], np.s_[1, 1, ...], np.s_[:0]])
def test_buffer_is_what_numpy_would_give(dtype, pick):
    array = np.arange(12).astype(dtype).reshape(3, 4)[pick]
    ours, theirs = memoryview(ts.view(array)), memoryview(array)
    for name in ("format", "itemsize", "shape", "nbytes", "readonly"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.tobytes() == theirs.tobytes()


def test_a_write_through_the_buffer_is_seen():
    array = np.zeros((2, 2), "int32")
    memoryview(ts.view(array.T))[0, 1] = 7
    assert array.tolist() == [[0, 0], [7, 0]]
    with pytest.raises(TypeError, match="read-only"):
        memoryview(ts.view(b"abc"))[0] = 0


def test_plain_bytes_go_by_way_of_memoryview():
    tensor = ts.copy(b"abc")
    with pytest.raises(BufferError, match=r"memoryview\(tensor\)"):
        hashlib.sha256(tensor)
    assert hashlib.sha256(memoryview(tensor)).digest() == hashlib.sha256(b"abc").digest()
    assert io.BytesIO(b"xyz").readinto(memoryview(tensor)) == 3
    assert bytes(tensor) == b"xyz"


@pytest.mark.skipif(not hasattr(ts.Tensor, "__buffer__"), reason="needs Python 3.12")
def test_buffer_requests_are_heeded():
    from inspect import BufferFlags as Flags

    columns = ts.view(np.zeros((2, 3)).T)
    for flags in (Flags.STRIDES, Flags.F_CONTIGUOUS, Flags.ANY_CONTIGUOUS):
        assert columns.__buffer__(flags | Flags.FORMAT).strides == (8, 24)
    for flags in (Flags.SIMPLE, Flags.ND, Flags.C_CONTIGUOUS):
        with pytest.raises(BufferError, match="contiguous"):
            columns.__buffer__(flags | Flags.FORMAT)
    with pytest.raises(BufferError, match="read-only"):
        ts.view(b"abc").__buffer__(Flags.FULL)


def test_a_type_without_a_buffer_format_reaches_numpy(require):
    tensor = ts.empty(3, "bfloat16")
    with pytest.raises(BufferError, match="no format"):
        memoryview(tensor)
    array = np.asarray(tensor)
    assert (array.dtype, array.ctypes.data) == (require("ml_dtypes").bfloat16, tensor.data_ptr)
    assert np.array(tensor).ctypes.data != tensor.data_ptr


def test_numpy_gets_an_error_and_not_an_array_of_one_object():
    with pytest.raises(BufferError, match="complex32"):
        np.asarray(ts.empty(3, "complex32"))


def test_host_memory_has_no_cuda_array_interface():
    assert not hasattr(ts.empty(3, "int8"), "__cuda_array_interface__")


def test_torch_asarray_never_misreads_the_type(require):
    """It would take any buffer as float32."""
    torch = require("torch")
    try:
        result = torch.asarray(ts.view(np.arange(4, dtype="int32")))
    except (BufferError, RuntimeError):
        return
    assert (result.dtype, result.tolist()) == (torch.int32, [0, 1, 2, 3])
