import pickle
import re
import sys

import numpy as np
import pytest
import tensorspan as ts
from producers import run_script


def test_any_strides_are_shared():
    source = np.arange(10.0)
    odd = np.zeros(3, [("value", "f4"), ("pad", "u1")])["value"]
    for view in source[::-1], source[::2], np.broadcast_to(source[:1], 10), odd:
        shared = ts.to(view, "numpy")
        assert shared.__array_interface__ == view.__array_interface__


def test_read_only_cannot_be_undone():
    source = np.arange(3)
    source.flags.writeable = False
    shared = ts.to(source, "numpy")
    with pytest.raises(ValueError, match="WRITEABLE"):
        shared.flags.writeable = True


def test_broadcast_arrays_count_as_read_only():
    assert ts.view(np.broadcast_arrays(np.zeros(1), np.zeros(3))[0]).readonly


def test_big_endian_is_refused_or_swapped():
    source = np.array([1.0], ">f8")
    with pytest.raises(BufferError, match="byte order"):
        ts.to(source, "numpy")
    swapped = ts.to(source, "numpy", copy=None)
    assert (swapped.tolist(), swapped.dtype.isnative) == ([1.0], True)


@pytest.mark.parametrize("dtype", ["O", "U3", "S3", "V2", "M8[s]", "m8[s]", "g", "G", "i4,i4", "T"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(BufferError, match=re.escape(str(np.dtype(dtype))) + ".*astype"):
        ts.view(np.zeros(2, dtype))


def test_dtype_objects_come_and_go():
    """Unpickling makes a new dtype object each time, often at a dead one's address."""
    for name in ["int8", "float64", "uint16"] * 30:
        assert ts.view(pickle.loads(pickle.dumps(np.zeros(2, name)))).dtype == name


def test_subclasses_come_and_go():
    for base in [np.ndarray, bytearray] * 100:
        instance = type("Derived", (base,), {})(3)
        assert ts.framework_of(instance) == ("numpy" if base is np.ndarray else "python")


def test_a_mask_is_not_dropped():
    with pytest.raises(BufferError, match="mask"):
        ts.view(np.ma.array([1, 2], mask=[True, False]))


def test_a_lent_array_cannot_be_resized():
    source = np.arange(3)
    with ts.view(source), pytest.raises(ValueError, match="resize"):
        source.resize(1000)


def test_no_reference_is_lost_or_left():
    source = np.arange(3.0)
    ts.to(source, "numpy")
    before = sys.getrefcount(source), sys.getrefcount(source.dtype)
    for _ in range(100):
        ts.to(source, "numpy")
    assert (sys.getrefcount(source), sys.getrefcount(source.dtype)) == before


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"])
def test_ml_dtypes_are_shared_with_torch(torch, ml_dtypes, name):
    source = torch.tensor([0.5, 2.0]).to(getattr(torch, name))
    shared = ts.to(source, "numpy")
    assert (shared.dtype, shared.tolist()) == (getattr(ml_dtypes, name), [0.5, 2.0])
    back = ts.to(shared, "torch")
    assert (back.dtype, back.data_ptr()) == (source.dtype, source.data_ptr())


@pytest.mark.parametrize("name", ["int4", "float4_e2m1fn", "float6_e2m3fn"])
def test_padded_ml_dtypes_are_refused(ml_dtypes, name):
    with pytest.raises(BufferError, match=name):
        ts.view(np.zeros(2, getattr(ml_dtypes, name)))


def test_missing_packages_are_named():
    printed = run_script("""
        import sys
        import tensorspan as ts
        sys.modules["ml_dtypes"] = sys.modules["torch"] = None
        for framework in "numpy", "torch":
            try:
                ts.to(ts.empty((2,), "bfloat16"), framework)
            except Exception as error:
                print(type(error).__name__, error)
    """)
    for_numpy, for_torch = printed.splitlines()
    assert for_numpy.startswith("BufferError") and "ml_dtypes" in for_numpy
    assert "ModuleNotFoundError" in for_torch and "torch" in for_torch
