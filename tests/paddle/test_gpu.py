"""Hand-overs between Paddle and GPU or pinned memory."""

import numpy as np
import paddle
import pytest
import tensorspan as ts
from work import is_paddles_own, place_of, read, upload, write_late

VALUES = np.arange(1, 25, dtype=np.float32).reshape(6, 4)
ZEROS = np.zeros_like(VALUES)


def test_a_pending_copy_into_pinned_memory_is_waited_for():
    pinned = upload(ZEROS, paddle.CUDAPinnedPlace())
    write_late(pinned.data_ptr(), VALUES)  # as pin_memory(blocking=False) does
    shared = ts.to(pinned, "numpy")
    assert shared.ctypes.data == pinned.data_ptr()
    np.testing.assert_array_equal(shared, VALUES)


def test_a_refused_loan_is_copied_if_that_is_allowed():
    source = ts.copy(VALUES, "cuda:0")
    first = ts.to(source, "paddle")[1:]
    with pytest.raises(BufferError, match="copy="):
        ts.to(source, "paddle")
    copied = ts.to(source, "paddle", copy=None)
    assert copied.data_ptr() != source.data_ptr
    np.testing.assert_array_equal(read(copied), VALUES)
    np.testing.assert_array_equal(read(first), VALUES[1:])


def test_a_copy_is_paddles_own_memory():
    assert is_paddles_own(lambda: ts.to(VALUES, "paddle", device="cuda"))
    copied = ts.to(VALUES, "paddle", device="cuda")
    assert place_of(copied) == "Place(gpu:0)"
    np.testing.assert_array_equal(read(copied), VALUES)
    source = ts.copy(VALUES, "cuda:0")
    assert is_paddles_own(lambda: ts.to(source, "paddle", copy=True))
    assert not is_paddles_own(lambda: ts.to(source, "paddle"))
