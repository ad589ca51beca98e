import numpy as np
import pytest
import tensorspan as ts
from producers import aligned, watched


@pytest.mark.parametrize("dtype", ["bool", "uint16", "int32", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_round_trip_is_read_only_and_unchanged(tensorflow, dtype, shape):
    source = tensorflow.ones(shape, dtype)
    shared = ts.to(source, "numpy")
    assert not shared.flags.writeable
    back = ts.to(shared, "tensorflow")
    np.testing.assert_array_equal(back.numpy(), source.numpy(), strict=True)
    assert ts.view(back).data_ptr == ts.view(source).data_ptr


def test_only_aligned_row_major_memory_is_shared(tensorflow):
    values = np.arange(6).reshape(2, 3)
    for source in aligned(values, np.float32, remainder=16), aligned(values, np.float32).T:
        with pytest.raises(BufferError):
            ts.to(source, "tensorflow")
        np.testing.assert_array_equal(ts.to(source, "tensorflow", copy=None) + 1, source + 1)


def test_odd_strides_of_unit_axes_do_not_matter(tensorflow):
    base = aligned(np.arange(6), np.float32)
    source = np.lib.stride_tricks.as_strided(base, (2, 1, 3), (12, 1000, 4))
    np.testing.assert_array_equal(ts.to(source, "tensorflow"), source)


def test_lent_memory_is_never_reused_for_a_result(tensorflow):
    source = aligned([1, 2, 3], np.float32)
    source.flags.writeable = False
    assert tensorflow.negative(ts.to(source, "tensorflow")).numpy().tolist() == [-1, -2, -3]
    variable = tensorflow.Variable(ts.to(source, "tensorflow"))
    variable.assign_add([1, 1, 1])
    assert source.tolist() == [1, 2, 3]


def test_what_holds_no_numbers_is_refused(tensorflow):
    """TensorFlow's own export aborts the process on the first three."""
    for source in (
        tensorflow.constant(["text"]),
        tensorflow.Variable(1.0).handle,
        tensorflow.raw_ops.OptionalNone(),
        tensorflow.constant([1], tensorflow.qint8),
    ):
        with pytest.raises(BufferError):
            ts.view(source)


def test_lent_memory_is_released(tensorflow):
    source, is_held = watched()
    shared = ts.to(source, "tensorflow")
    del source
    assert is_held()
    del shared
    assert not is_held()


def test_its_dtype_objects_name_a_type(tensorflow):
    source = np.arange(3)
    assert ts.to(source, "tensorflow", dtype=tensorflow.bfloat16).dtype == tensorflow.bfloat16
    with pytest.raises(TypeError, match=r"tf\.string"):
        ts.copy(source, dtype=tensorflow.string)
