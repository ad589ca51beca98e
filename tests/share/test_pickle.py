"""Plain pickle, which goes by value."""

import copy
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorspan as ts

SAMPLES = Path(__file__).parent / "samples"

MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)

ARRAYS = {
    "row-major": MATRIX,
    "strided": MATRIX.T[::-1, ::2],
    "read-only": np.broadcast_to(MATRIX, (3, 4)),
    "scalar": np.array(1 + 2j),
    "empty": np.empty((2, 0, 3), np.int16),
    "bfloat16": MATRIX.astype(ml_dtypes.bfloat16),
}


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("name", ARRAYS)
def test_a_pickle_gives_a_writable_copy(name, protocol):
    array = ARRAYS[name]
    loaded = ts.to(pickle.loads(pickle.dumps(ts.view(array), protocol)), "numpy")
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable and not np.shares_memory(loaded, array)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_shared_tensor_goes_by_value_too(clone):
    tensor = ts.copy(MATRIX, shared=True)
    cloned = clone(tensor)
    assert not cloned.shared and cloned.data_ptr != tensor.data_ptr
    np.testing.assert_array_equal(cloned, MATRIX)


def out_of_band(array):
    buffers = []
    return pickle.dumps(ts.view(array), 5, buffer_callback=buffers.append), buffers


@pytest.mark.parametrize("name", ["row-major", "read-only", "bfloat16"])
def test_out_of_band_nothing_is_copied(name):
    array = ARRAYS[name]
    pickled, buffers = out_of_band(array)
    loaded = pickle.loads(pickled, buffers=buffers)
    assert (loaded.data_ptr, loaded.dtype) == (array.ctypes.data, array.dtype.name)
    assert loaded.readonly == (not array.flags.writeable)


def test_a_file_takes_the_buffer_in_band_or_out(tmp_path):
    array = np.arange(100_000)  # so large that pickle hands it to the file directly
    with open(tmp_path / "file", "w+b") as file:
        pickle.dump(ts.view(array), file, 5)
        file.write(out_of_band(array)[1][0])
        file.seek(0)
        np.testing.assert_array_equal(pickle.load(file), array)
        assert file.read() == array.tobytes()


def test_a_misaligned_buffer_is_copied():
    pickled, _ = out_of_band(MATRIX)
    loaded = pickle.loads(pickled, buffers=[memoryview(bytearray(b"\0" + MATRIX.tobytes()))[1:]])
    assert loaded.data_ptr % 4 == 0
    np.testing.assert_array_equal(loaded, MATRIX)


@pytest.mark.parametrize("size", [4, 44, 52])
def test_a_buffer_of_the_wrong_size_is_refused(size):
    with pytest.raises(ValueError, match=f"need 48 bytes, and there are {size}"):
        pickle.loads(out_of_band(MATRIX)[0], buffers=[bytearray(size)])


@pytest.mark.parametrize(("field", "value", "words"), [(0, 2, "format 2"), (5, "big", "endian")])
def test_a_pickle_that_cannot_be_read_says_why(field, value, words):
    load, (*fields,) = ts.view(MATRIX).__reduce_ex__(4)
    fields[field] = value
    with pytest.raises(pickle.UnpicklingError, match=words):
        load(*fields)


def test_a_closed_tensor_is_refused():
    with ts.view(MATRIX) as tensor:
        pass
    with pytest.raises(ValueError, match="closed"):
        pickle.dumps(tensor)


@pytest.mark.parametrize("protocol", [2, 5])
def test_the_pickles_of_release_1_0_still_open(protocol):
    tensors = pickle.loads((SAMPLES / f"format1_protocol{protocol}.pickle").read_bytes())
    assert tensors.keys() == {"strided", "scalar", "empty", "bfloat16"}
    for name, tensor in tensors.items():
        np.testing.assert_array_equal(ts.to(tensor, "numpy"), ARRAYS[name], strict=True)


def test_the_out_of_band_pickle_of_release_1_0_still_opens():
    pickled = (SAMPLES / "format1_out_of_band.pickle").read_bytes()
    np.testing.assert_array_equal(pickle.loads(pickled, buffers=[MATRIX.data]), MATRIX)
