"""The python bridge: DLPack, the buffer protocol and __array_interface__, well and badly formed."""

import array
import ctypes
import sys
import weakref

import numpy as np
import pytest
import tensorspan as ts
from producers import MISSING, HostArray, Managed, capsule_name, new_capsule


@pytest.mark.parametrize("legacy", [False, True])
def test_capsule_is_shared_and_deleted_once(legacy):
    managed = Managed(legacy=legacy, shape=(2, 2), strides=(4, 2), byte_offset=8)
    shared = ts.to(managed.capsule, "numpy")
    assert shared.tolist() == [[2, 4], [6, 8]]
    assert np.shares_memory(shared, managed.memory)
    assert managed.deletions == 0
    del shared
    assert managed.deletions == 1


@pytest.mark.parametrize("legacy", [False, True])
def test_capsule_imported_twice_is_an_error(legacy):
    managed = Managed(legacy=legacy)
    ts.view(managed.capsule).close()
    with pytest.raises(ValueError, match="used already"):
        ts.view(managed.capsule)
    assert managed.deletions == 1


def test_capsule_keeps_its_read_only_flag():
    managed = Managed(flags=1)
    assert not ts.to(managed.capsule, "numpy").flags.writeable


@pytest.mark.parametrize(
    ("fields", "error", "word"),
    [
        ({"shape": (-1,)}, ValueError, "shape"),
        ({"shape": (2**62, 2**62), "strides": (1, 1)}, ValueError, "shape"),
        ({"shape": None, "ndim": 1}, ValueError, "shape"),
        ({"strides": (2**62,)}, ValueError, "stride"),
        ({"shape": (1,) * 65, "strides": (1,) * 65}, ValueError, "ndim"),
        ({"ndim": -1}, ValueError, "ndim"),
        ({"data": None}, ValueError, "data"),
        ({"code": 99}, ValueError, "dtype"),
        ({"bits": 7}, ValueError, "dtype"),
        ({"device_type": 8}, BufferError, "device"),
        ({"major": 2}, BufferError, "version"),
    ],
)
def test_refused_capsule_stays_with_its_owner(fields, error, word):
    managed = Managed(**fields)
    with pytest.raises(error, match=word):
        ts.view(managed.capsule)
    assert capsule_name(managed.capsule) == b"dltensor_versioned"
    assert managed.deletions == 0


@pytest.mark.parametrize("name", [None, b"something else"])
def test_other_capsules_are_not_tensors(name):
    with pytest.raises(TypeError, match="dltensor"):
        ts.view(new_capsule(8, name, None))


def test_deleter_runs_while_an_exception_unwinds():
    managed = Managed()
    with pytest.raises(ZeroDivisionError):
        print(ts.to(managed.capsule, "numpy"), 1 / 0)
    assert managed.deletions == 1


class Producer:
    def __init__(self, result):
        self.result = result

    def __dlpack_device__(self):
        return (1, None)

    def __dlpack__(self, **keywords):
        self.keywords = keywords
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result


def test_producer_is_told_not_to_copy():
    managed = Managed()
    producer = Producer(managed.capsule)
    assert ts.to(producer, "numpy").tolist() == [0, 1, 2, 3]
    assert producer.keywords == {"stream": None, "max_version": (1, 3), "copy": False}


def test_producer_from_before_the_keywords():
    class Old(Producer):
        def __dlpack__(self, stream=None):
            return self.result

    managed = Managed(legacy=True)
    assert ts.to(Old(managed.capsule), "numpy").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [
        (BufferError("100% %s sparse"), BufferError, "100% %s sparse"),
        (MemoryError("none left"), MemoryError, "none left"),
        (KeyError("oops"), RuntimeError, "KeyError: 'oops'"),
        (OSError("\udcff" + "é" * 2000), RuntimeError, "OSError"),
        (5, ValueError, "did not return a DLPack capsule"),
    ],
    ids=["buffer", "memory", "other", "long", "no capsule"],
)
def test_producer_failures_are_reported(result, error, words):
    with pytest.raises(error, match=words):
        ts.view(Producer(result))


def test_exchange_table_alone_is_enough():
    """The table here is hand-made; its one working member gives a prepared struct."""
    managed = Managed()

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
    def from_object(_, out):
        out[0] = ctypes.addressof(managed.struct)
        return 0

    member = ctypes.cast(from_object, ctypes.c_void_p).value
    current = (ctypes.c_uint64 * 7)(1 | 3 << 32, 0, 0, member)
    future = (ctypes.c_uint64 * 2)(2, ctypes.addressof(current))
    name = b"dlpack_exchange_api"

    class Exchanging:
        __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(future), name, None)

    assert ts.to(Exchanging(), "numpy").tolist() == [0, 1, 2, 3]
    assert managed.deletions == 1


def test_export_speaks_dlpack():
    source = np.arange(6.0).reshape(2, 3).T
    lent = ts.to(source, "python")
    assert lent.__dlpack_device__() == (1, 0)
    assert np.shares_memory(np.from_dlpack(lent), source)
    assert np.array_equal(np.from_dlpack(lent, copy=True), source)
    assert not np.shares_memory(np.from_dlpack(lent, copy=True), source)
    with pytest.raises(ValueError, match="stream"):
        lent.__dlpack__(stream=0)


def test_export_of_read_only_data_needs_the_versioned_struct():
    lent = ts.to(b"abc", "python")
    assert not np.from_dlpack(lent).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        lent.__dlpack__()


def test_unused_capsule_releases_its_tensor():
    source = np.arange(3)
    before = sys.getrefcount(source)
    ts.to(source, "python").__dlpack__(max_version=(1, 0))
    ts.to(source, "python").__dlpack__()
    assert sys.getrefcount(source) == before


@pytest.mark.parametrize("code", "bBhHiIlLqQfd")
def test_buffer_formats(code):
    source = array.array(code, [1, 2, 3])
    shared = ts.to(source, "numpy")
    assert shared.dtype == np.dtype(code)
    shared[0] = 7
    assert source.tolist() == [7, 2, 3]


@pytest.mark.parametrize("dtype", ["?", "f2", "c8", "c16"])
def test_buffer_formats_of_numpy(dtype):
    assert ts.view(memoryview(np.zeros(2, dtype))).dtype == np.dtype(dtype).name


def test_buffer_layouts():
    assert ts.to(memoryview(b"abcd")[::-2], "numpy").tolist() == [100, 98]
    assert ts.view(((ctypes.c_double * 3) * 2)()).strides == (24, 8)
    assert ts.view(ctypes.c_int32(5)).shape == ()
    assert ts.view(b"").shape == (0,)
    assert ts.view(b"abc").readonly


def test_buffer_is_locked_only_while_it_is_lent():
    source = bytearray(4)
    with ts.view(source), pytest.raises(BufferError):
        source.append(1)
    source.append(1)


def test_big_endian_buffer_is_refused_or_swapped():
    source = (ctypes.c_double.__ctype_be__ * 1)(1.0)
    with pytest.raises(BufferError, match="byte order"):
        ts.to(source, "numpy")
    assert ts.to(source, "numpy", copy=None).tolist() == [1.0]


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int32), ("b", ctypes.c_int32))


class Either(ctypes.Union):
    _fields_ = (("a", ctypes.c_int64), ("b", ctypes.c_double))


@pytest.mark.parametrize("item", [Pair, Either, ctypes.c_longdouble, ctypes.py_object])
def test_buffer_of_anything_but_numbers_is_refused(item):
    source = (item * 2)()
    before = sys.getrefcount(source)
    with pytest.raises(BufferError, match="format"):
        ts.view(source)
    assert sys.getrefcount(source) == before


def test_array_interface_is_shared_and_held():
    source = HostArray(shape=(3,), strides=(8,))
    reference = weakref.ref(source)
    shared = ts.to(source, "numpy")
    del source
    assert shared.tolist() == [0, 2, 4]
    assert np.shares_memory(shared, reference().memory)
    del shared
    assert reference() is None


def test_array_interface_holds_data_that_only_its_dict_has():
    class Image:
        @property
        def __array_interface__(self):
            data = bytes(range(200)) * 10_000
            return {"shape": (2,), "typestr": "|u1", "data": data, "offset": 5, "version": 3}

    shared = ts.to(Image(), "numpy")
    assert (shared.tolist(), shared.flags.writeable) == ([5, 6], False)


@pytest.mark.parametrize(
    ("changes", "error", "word"),
    [
        ({"shape": MISSING}, ValueError, "shape"),
        ({"typestr": MISSING}, ValueError, "typestr"),
        ({"version": MISSING}, ValueError, "version"),
        ({"data": MISSING}, ValueError, "data"),
        ({"shape": 4}, ValueError, "shape"),
        ({"shape": (1.5,)}, ValueError, "shape"),
        ({"shape": (-1,)}, ValueError, "shape"),
        ({"shape": (2**70,)}, ValueError, "shape"),
        ({"shape": (1,) * 65}, ValueError, "shape"),
        ({"strides": (4, 4)}, ValueError, "strides"),
        ({"strides": "4"}, ValueError, "strides"),
        ({"typestr": b"<f4"}, ValueError, "typestr"),
        ({"typestr": "<f4\0"}, ValueError, "typestr"),
        ({"typestr": "<f4" * 20}, ValueError, "typestr"),
        ({"typestr": "|O"}, (ValueError, BufferError), "typestr"),
        ({"typestr": "<V2"}, BufferError, "typestr"),
        ({"version": "3"}, ValueError, "version"),
        ({"data": (0, False)}, ValueError, "data"),
        ({"data": (-8, False)}, ValueError, "data"),
        ({"data": (8,)}, ValueError, "data"),
        ({"data": 8}, ValueError, "data"),
        ({"data": bytes(15)}, ValueError, "outside"),
        ({"data": bytes(16), "offset": 1}, ValueError, "outside"),
        ({"data": bytes(16), "offset": -1}, ValueError, "offset"),
        ({"data": bytes(16), "strides": (-4,)}, ValueError, "outside"),
        ({"mask": np.ones(4, bool)}, BufferError, "mask"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_malformed_array_interface(changes, error, word):
    source = HostArray(**changes)
    before = sys.getrefcount(source)
    with pytest.raises(error, match=word):
        ts.view(source)
    assert sys.getrefcount(source) == before


@pytest.mark.parametrize("thing", [None, 5, "text", [1.0], np.ndarray], ids=repr)
def test_other_objects_are_not_tensors(thing):
    with pytest.raises(TypeError):
        ts.view(thing)


def test_a_property_that_raises_is_reported():
    class Guarded:
        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("needs gradients")

    with pytest.raises(RuntimeError, match="needs gradients"):
        ts.view(Guarded())


def test_an_import_holds_a_producer_whose_capsule_does_not():
    managed = Managed()

    class Borrowing:
        def __dlpack__(self, **_):
            return managed.capsule

    source = Borrowing()
    reference, view = weakref.ref(source), ts.view(source)
    del source
    assert reference() is not None
    view.close()
    assert (reference(), managed.deletions) == (None, 1)


class Convertible:
    def __init__(self, make):
        self.make = make

    def __array__(self, dtype=None, copy=None):
        return self.make()


def test_an_object_with_only_array_needs_leave_to_copy(pandas):
    frame = pandas.DataFrame({"a": [1, 3], "b": [2.0, 4.0]})
    swapped = Convertible(lambda: np.array([[1, 2], [3, 4]], ">i4"))
    for source in frame, frame["a"], frame.index, swapped:
        with pytest.raises(BufferError, match=r"__array__.*; .*copy"):
            ts.to(source, "numpy")
        expected = np.asarray(source).tolist()
        for copy in None, True:
            assert ts.to(source, "numpy", copy=copy).tolist() == expected
        assert np.asarray(ts.copy(source)).tolist() == expected


def test_array_is_not_called_for_a_view_or_a_destination():
    source = Convertible(pytest.fail)
    with pytest.raises(BufferError, match=r"copy\(\)"):
        ts.view(source)
    with pytest.raises(BufferError, match="`out`"):
        ts.copy(np.ones(2), out=source)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: [1, 2], ValueError, "did not return a NumPy array"),
        (lambda: np.array(["text"]), BufferError, "dtype"),
        (lambda: np.ma.array([1], mask=[True]), BufferError, "mask"),
        (lambda: 1 / 0, BufferError, "__array__: ZeroDivisionError"),
        (interrupt, KeyboardInterrupt, None),
    ],
)
def test_what_array_gives_is_checked(make, error, words):
    with pytest.raises(error, match=words):
        ts.copy(Convertible(make))
