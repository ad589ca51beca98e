"""The arrow bridge against pyarrow, which is the witness for the C Data Interface too."""

import gc
import itertools
import subprocess
import sys
import weakref

import numpy as np
import pyarrow as pa
import pytest
import tensorspan as ts

TYPES = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)] + ["f2", "f4", "f8"]


def lists(values, size):
    return pa.FixedSizeListArray.from_arrays(values, size)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_vector_is_shared_both_ways(dtype):
    values = np.arange(5, dtype=dtype)
    array = ts.to(values, "arrow")
    assert array.equals(pa.array(values))
    assert array.buffers()[1].address == values.ctypes.data
    assert ts.to(lists(array, 5), "numpy").dtype == values.dtype
    back = ts.to(array[2:], "numpy")
    assert back.dtype == values.dtype and back.tolist() == [2, 3, 4]
    assert back.ctypes.data == values[2:].ctypes.data and not back.flags.writeable


def test_more_axes_become_a_fixed_shape_tensor():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    array = ts.to(values, "arrow")
    array.validate(full=True)
    assert array.type == pa.fixed_shape_tensor(pa.float32(), (3, 4))
    seen = array.to_numpy_ndarray()
    assert np.array_equal(seen, values) and seen.ctypes.data == values.ctypes.data
    assert np.array_equal(ts.to(array[1:], "numpy"), values[1:])


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0), (2, 0, 3)])
def test_empty_shapes_are_kept(shape):
    array = ts.to(np.empty(shape, np.int16), "arrow")
    array.validate(full=True)
    assert (ts.view(array).shape, ts.view(array).dtype) == (shape, "int16")


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(3))))
def test_a_permutation_transposes_the_stored_axes(permutation):
    """The specification is the witness: pyarrow 27's own conversion scrambles a 3-cycle."""
    stored = np.arange(72).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), (2, 3, 4), ["c", 'h"', "w"], permutation)
    array = kind.wrap_array(lists(pa.array(stored.ravel()), 24))[1:]
    expected = stored[1:].transpose(0, *(axis + 1 for axis in permutation))
    seen = ts.to(array, "numpy")
    assert np.array_equal(seen, expected) and seen.ctypes.data == expected.ctypes.data


def test_nested_lists_that_were_sliced_at_every_level():
    array = lists(lists(pa.array(range(61))[1:], 2)[3:], 3)[2:5]
    assert ts.to(array, "numpy").tolist() == array.to_pylist()


def test_a_slice_without_nulls_is_shared():
    assert ts.to(pa.array([None, 1, 2])[1:], "numpy").tolist() == [1, 2]
    rows = pa.array([[1, None], [3, 4], None], pa.list_(pa.int8(), 2))
    assert ts.to(rows[1:2], "numpy").tolist() == [[3, 4]]


def test_a_column_with_one_chunk_is_shared():
    values = np.arange(6.0).reshape(3, 2)
    column = pa.table({"x": ts.to(values, "arrow")})["x"]
    assert ts.framework_of(column) == "arrow"
    assert np.shares_memory(ts.to(column, "numpy"), values)
    assert ts.view(pa.chunked_array([], pa.list_(pa.float32(), 3))).shape == (0, 3)


@pytest.mark.parametrize("copy", [False, None])
@pytest.mark.parametrize(
    ("array", "words"),
    [
        (pa.array([1, None]), "nulls"),
        (pa.array([[1, None]], pa.list_(pa.int8(), 2)), "nulls"),
        (pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), "nulls"),
        (pa.array([True]), "uint8"),
        (pa.array(["text"]), "not an integer or a float"),
        (pa.array([[1], [2, 3]]), "2 different lengths"),
        (pa.array([[[1], [2]], [[3], []]]), "2 different lengths"),
        (pa.array([[1], None]), "nulls"),
        (pa.array([[1], [None]]), "nulls"),
        (pa.array([["text"]]), "not an integer or a float"),
        (pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())), "keys"),
        (pa.array([{"x": 1}]), "columns"),
        (pa.array([1], pa.timestamp("s", "UTC")), "view it as integers"),
        (pa.array([7, 7]).dictionary_encode(), "dictionary"),
        (pa.bool8().wrap_array(pa.array([2], pa.int8())), "arrow.bool8.*storage"),
    ],
)
def test_what_a_tensor_cannot_represent_is_refused(array, words, copy):
    with pytest.raises(BufferError, match=words):
        ts.to(array, "numpy", copy=copy)


ROWS = [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    "array",
    [
        pa.chunked_array([[1], [], [2, 3]]),
        pa.chunked_array([ROWS[:1], ROWS[1:]]),
        pa.chunked_array([lists(pa.array([1, 2]), 2)] * 2),
        pa.chunked_array([ROWS]),
        *(pa.array(ROWS, kind(pa.int8())) for kind in (pa.list_, pa.large_list, pa.list_view)),
        pa.ListViewArray.from_arrays([2, 0], [2, 2], [1, 2, 3, 4]),
        pa.array([[0], None, *ROWS, [7]])[2:5],
        pa.array([ROWS, ROWS]),
        pa.array([ROWS], pa.list_(pa.list_(pa.float32(), 2))),
        pa.array([ROWS], pa.list_(pa.list_(pa.float32()), 3)),
        pa.array([[], []], pa.list_(pa.int8())),
        pa.array([], pa.list_(pa.int8())),
    ],
    ids=lambda array: f"{type(array).__name__} of {array.type}",
)
def test_chunks_and_lists_of_one_length_need_leave_to_copy(array):
    with pytest.raises(BufferError, match=r"; .*copy"):
        ts.to(array, "numpy")
    with pytest.raises(BufferError, match=r"copy\(\)"):
        ts.view(array)
    for result in ts.to(array, "numpy", copy=None), np.asarray(ts.copy(array)):
        assert result.tolist() == array.to_pylist()


def test_lists_and_chunks_of_tensors_keep_the_tensors_axes():
    values = np.arange(24).reshape(4, 2, 3)
    tensors = ts.to(values, "arrow")
    pairs = pa.ListArray.from_arrays([0, 2, 4], tensors)
    assert np.array_equal(ts.to(pairs, "numpy", copy=None), values.reshape(2, 2, 2, 3))
    chunks = pa.chunked_array([tensors[:1], tensors[1:]])
    assert np.array_equal(ts.to(chunks, "numpy", copy=None), values)


def test_a_copy_of_chunks_is_never_a_destination():
    with pytest.raises(BufferError, match="`out`"):
        ts.copy(np.arange(2), out=pa.chunked_array([[1], [2]]))


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_in_the_quick_route_is_raised(stop):
    class Interrupted(pa.DoubleArray):
        def __dlpack__(self, **_):
            raise stop

    class Kind(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return b""

        def __arrow_ext_class__(self):
            return Interrupted

    array = Kind(pa.float64(), "test.interrupted").wrap_array(pa.array([1.0]))
    with pytest.raises(stop):
        ts.view(array)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(3.0)[::-1],
        np.arange(10)[::2],
        np.broadcast_to(np.float32(1), 10),
        np.ndarray(3, "f4", bytearray(range(16)), strides=5),
        np.array([1.0], ">f8"),
        np.arange(6).reshape(2, 3).T,
    ],
)
def test_other_layouts_need_leave_to_copy(values):
    with pytest.raises(BufferError, match="copy=None"):
        ts.to(values, "arrow")
    array = ts.to(values, "arrow", copy=None)
    assert array.to_pylist() == values.tolist()


@pytest.mark.parametrize(
    ("values", "words"),
    [(np.array(1.0), "no axis"), (np.ones(2, bool), "bool"), (np.ones(2, "c8"), "complex64")],
)
def test_what_arrow_cannot_represent_is_refused(values, words):
    with pytest.raises(BufferError, match=words):
        ts.to(values, "arrow", copy=None)


def test_an_export_keeps_its_source_for_as_long_as_any_part_lives():
    values = np.ones((2, 3))
    source = weakref.ref(values)
    part = ts.to(values, "arrow").storage.values[1:]
    del values
    gc.collect()
    assert source() is not None
    del part
    assert source() is None


@pytest.mark.parametrize("shape", [lambda array: array, lambda array: lists(array, 10)])
def test_imports_keep_arrows_memory_and_give_it_back(shape):
    before = pa.total_allocated_bytes()
    view = ts.view(shape(pa.array(range(1000))))
    assert pa.total_allocated_bytes() >= before + 8000
    view.close()
    with pytest.raises(BufferError):
        ts.view(shape(pa.array([None, *range(999)])))
    assert pa.total_allocated_bytes() == before


def test_tensors_may_be_alive_at_exit():
    program = """
import numpy, pyarrow, tensorspan as ts
matrix = ts.to(numpy.ones((2, 2)), "arrow")
kept = ts.view(matrix), ts.view(pyarrow.array(numpy.ones(3)))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
