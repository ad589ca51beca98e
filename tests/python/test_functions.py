"""to(), copy(), empty() and the questions about frameworks, on the CPU."""

import array

import numpy as np
import pytest
import tensorspan as ts

SWAPPED = np.dtype("f8").newbyteorder()


def is_shared(first, second):
    return ts.view(first).data_ptr == ts.view(second).data_ptr


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, True),
        ({"copy": False}, True),
        ({"copy": None}, True),
        ({"copy": True}, False),
        ({"device": "cpu"}, True),
        ({"device": None}, True),
        ({"device": "cpu", "copy": True}, False),
    ],
)
def test_to_shares_what_it_can(options, shares):
    source = np.arange(3.0)
    result = ts.to(source, "numpy", **options)
    assert result.tolist() == [0, 1, 2]
    assert is_shared(source, result) == shares


@pytest.mark.parametrize("options", [{}, {"copy": False}, {"device": "cpu"}, {"device": None}])
def test_to_copies_only_with_consent(options):
    """Naming the device that the tensor is on already is no consent."""
    source = np.arange(3, dtype=SWAPPED)
    with pytest.raises(BufferError, match="copy=None"):
        ts.to(source, "numpy", **options)
    assert ts.to(source, "numpy", **options | {"copy": None}).tolist() == [0, 1, 2]


def test_read_only_memory(require):
    require("torch")
    source = b"abc"
    assert not ts.to(source, "numpy").flags.writeable
    assert ts.to(source, "numpy", copy=True).flags.writeable
    with pytest.raises(BufferError, match=r"copy=None.*ignore_readonly=True"):
        ts.to(source, "torch")
    assert is_shared(source, ts.to(source, "torch", ignore_readonly=True))
    assert not is_shared(source, ts.to(source, "torch", copy=None))


def test_a_tensor_is_a_framework_too():
    source = np.arange(3, dtype=SWAPPED)
    result = ts.to(source, "tensorspan", copy=None)
    assert isinstance(result, ts.Tensor)
    assert memoryview(result).tolist() == [0, 1, 2]


def test_many_names_and_types_do_not_confuse_the_caches():
    for turn in range(100):
        kind = type("Derived", (np.ndarray if turn % 2 else bytearray,), {})
        name = "".join(["num", "py"] if turn % 3 else ["tensor", "span"])
        result = ts.to(kind(4), name)
        assert type(result) is (np.ndarray if turn % 3 else ts.Tensor)
        assert ts.view(result).dtype == ("float64" if turn % 2 else "uint8")


def test_framework_of():
    assert ts.framework_of(np.ones(1)) == "numpy"
    assert ts.framework_of(array.array("f", [1])) == "python"
    assert ts.framework_of(ts.empty(1, "int8")) == "tensorspan"


def test_bridges():
    names = ts.bridges()
    assert names == sorted(set(names))
    assert {"numpy", "torch", "paddle", "cupy", "jax", "numba", "warp", "tensorflow"} < set(names)


def test_copy_is_row_major_writable_and_plain():
    source = np.arange(6, dtype=SWAPPED).reshape(2, 3).T[::-1]
    source.flags.writeable = False
    result = ts.copy(source)
    assert (result.shape, result.strides, result.dtype) == ((3, 2), (16, 8), "float64")
    assert not result.readonly
    assert memoryview(result).tolist() == source.tolist()


def test_copy_to_shared_memory():
    result = ts.copy(np.arange(3), shared=True)
    assert result.shared
    assert memoryview(result).tolist() == [0, 1, 2]


@pytest.mark.parametrize("columns", [3, 20_000], ids=["with the GIL", "without"])
def test_copy_into_any_layout(columns):
    source = np.arange(2.0 * columns).reshape(2, columns)
    out = np.zeros((columns, 2)).T
    result = ts.copy(source, out=out)
    assert (result.data_ptr, result.strides) == (out.ctypes.data, out.strides)
    np.testing.assert_array_equal(out, source)
    assert ts.copy(source, out=result) is result


def test_copy_onto_itself_reversed():
    values = np.arange(5)
    ts.copy(values[::-1], out=values)
    assert values.tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("out", "options", "words"),
    [
        (np.zeros(4), {}, "shape"),
        (np.zeros(3, "float32"), {}, "float32"),
        (np.frombuffer(bytes(24)), {}, "read-only"),
        (np.zeros(3, SWAPPED), {}, "byte order"),
        (np.zeros(3), {"shared": True}, "shared"),
        (np.zeros(3), {"device": "pinned"}, "pinned"),
    ],
)
def test_a_copy_that_fails_leaves_out_untouched(out, options, words):
    with pytest.raises((ValueError, BufferError), match=words) as caught:
        ts.copy(np.ones(3), out=out, **options)
    assert "copy=None" not in str(caught.value)
    assert not out.any()


def test_copy_needs_detach_for_gradients(require):
    parameter = require("torch").ones(2, requires_grad=True)
    with pytest.raises(BufferError, match="detach=True"):
        ts.copy(parameter)
    assert memoryview(ts.copy(parameter, detach=True)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [(5, (5,)), (np.int8(5), (5,)), ((), ()), ([2, 3], (2, 3)), (np.array([2, 0]), (2, 0))],
)
def test_empty_takes_any_spelling_of_a_shape(shape, expected):
    tensor = ts.empty(shape, "int32")
    assert (tensor.shape, tensor.device, tensor.readonly) == (expected, "cpu", False)
    assert tensor.data_ptr % 256 == 0


def test_empty_takes_any_spelling_of_a_type(require):
    spellings = ("float16", np.float16, np.dtype("f2"), require("torch").float16)
    assert {ts.empty(1, dtype).dtype for dtype in spellings} == {"float16"}
    assert ts.empty(3, "float32_x4").nbytes == 48


@pytest.mark.parametrize("name", ["threads", "staging_bytes"])
def test_options(name):
    before = ts.get_option(name)
    wanted = {"threads": 3, "staging_bytes": 32 << 20}[name]
    ts.set_option(name, wanted)
    try:
        with pytest.raises(ValueError):
            ts.set_option(name, -1)
        assert ts.get_option(name) == wanted
    finally:
        ts.set_option(name, before)
