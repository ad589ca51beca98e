"""Views, LoD, `order`, and tensors over raw memory."""

import ctypes
import gc
import itertools
import mmap
import random
import weakref

import numpy as np
import pytest
import tensorspan as ts


def same(tensor, array):
    """Also at the same address, unless there are no items."""
    got = ts.to(tensor, "numpy")
    return (
        (got.shape, got.dtype) == (array.shape, array.dtype)
        and np.array_equal(got, array)
        and (array.size == 0 or got.ctypes.data == array.ctypes.data)
    )


def random_view(rng):
    shape = [rng.choice([1, 1, 2, 3, 4, 6]) for _ in range(rng.randint(0, 4))]
    array = np.arange(np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)
    steps = [slice(None, None, rng.choice([1, 1, 1, 2, -1])) for _ in shape]
    axes = list(range(len(shape)))
    if rng.random() < 0.4:
        rng.shuffle(axes)
    return array[(*steps, ...)].transpose(axes)


def random_shape(rng, count):
    shape = []
    while count > 1 or rng.random() < 0.3:
        shape.append(rng.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= shape[-1]
    return shape


def test_reshape_shares_exactly_when_numpy_does():
    rng, outcomes = random.Random(1), set()
    for _ in range(3000):
        array = random_view(rng)
        shape = random_shape(rng, array.size)
        expected = array.reshape(shape)
        outcomes.add(shares := np.shares_memory(expected, array))
        if shares:
            assert same(ts.view(array).reshape(shape), expected)
        else:
            with pytest.raises(BufferError, match="copy it first"):
                ts.view(array).reshape(shape)
            assert np.array_equal(ts.copy(array).reshape(shape), expected)
    assert outcomes == {True, False}


def test_slices_and_permutations_match_numpy():
    array = np.arange(60.0).reshape(3, 4, 5)[:, ::-1]
    tensor = ts.view(array)
    for axes in itertools.permutations(range(3)):
        assert same(tensor.permute(axes), array.transpose(axes))
    assert same(tensor.permute([-1, 0, 1]), array.transpose(2, 0, 1))
    bounds = [None, 0, 2, -1, 9, -9]
    for start, stop, step in itertools.product(bounds, bounds, [None, 2, -1, -3, 2**62]):
        assert same(tensor.slice(1, start, stop, step), array[:, start:stop:step])
    assert same(tensor.slice(-1, step=2), array[..., ::2])
    assert tensor.ndim == 3 and ts.copy(array).reshape((-1, 6)).shape == (10, 6)


def test_reinterpret_matches_numpy():
    array = np.arange(24, dtype=np.int32).reshape(4, 6)[::2]
    for dtype in ("float32", "uint8", "int64"):
        assert same(ts.view(array).reinterpret(dtype), array.view(dtype))
    assert same(ts.view(array.T).reinterpret("float32"), array.T.view("float32"))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: t.reshape((4, 2)), ValueError, "6 items, and `shape` has 8"),
        (lambda t: t.reshape((4, -1)), ValueError, "a multiple of 4"),
        (lambda t: t.reshape((-1, -1)), ValueError, r"`shape\[1\]` is -1"),
        (lambda t: t.permute([0]), ValueError, "`axes` has 1"),
        (lambda t: t.permute([1, 1]), ValueError, r"`axes\[1\]` is 1"),
        (lambda t: t.permute("ab"), TypeError, "axes must be"),
        (lambda t: t.slice(2), ValueError, "`axis` is 2"),
        (lambda t: t.slice(0, step=0), ValueError, "step"),
        (lambda t: t.reinterpret("int64"), ValueError, "whole number of int64"),
        (lambda t: t.permute([1, 0]).reinterpret("uint8"), BufferError, "dense last axis"),
    ],
)
def test_a_bad_view_names_the_argument(call, error, words):
    with pytest.raises(error, match=words):
        call(ts.view(np.zeros((2, 3), np.int32)))


def test_a_view_keeps_the_memory_and_the_flags():
    array = np.arange(6.0)
    array.flags.writeable = False
    alive = weakref.ref(array)
    with ts.view(array) as whole:
        part = whole.slice(0, 2).reshape((2, 2))
    del array
    assert alive() is not None and part.readonly and memoryview(part).tolist() == [[2, 3], [4, 5]]
    del part
    assert alive() is None


LOD = [[0, 1, 3], [0, 2, 2, 5]]


def test_lod_survives_what_keeps_axis_0():
    tensor = ts.view(np.zeros((5, 4), np.float32)).with_lod(LOD)
    kept = [
        ts.view(tensor),
        ts.copy(tensor),
        ts.copy(tensor, shared=True),
        ts.copy({"x": tensor}, dtype="float16", order="F")["x"],
        ts.to(tensor, "tensorspan", copy=True),
        tensor.reshape((5, 2, 2)).permute([0, 2, 1]).slice(1, 1).reinterpret("int32"),
    ]
    dropped = [tensor.slice(0, 1), tensor.permute([1, 0]), tensor.reshape(20), tensor.with_lod([])]
    del tensor
    assert [each.lod for each in kept] == [LOD] * len(kept)
    assert [each.lod for each in dropped] == [[]] * len(dropped)
    assert ts.to(kept[0], "numpy").shape == (5, 4)


@pytest.mark.parametrize(
    ("lod", "error", "words"),
    [
        ([[2, 3]], ValueError, r"`lod\[0\]\[0\]` is 2.*not lengths"),
        ([[0, 4, 3, 5]], ValueError, r"`lod\[0\]\[2\]` is 3, after 4"),
        ([[0, 4]], ValueError, r"`lod\[0\]` ends with 4, and must end with 5"),
        ([[0, 3], [0, 5]], ValueError, r"`lod\[0\]` ends with 3, and must end with 1"),
        ([[0, 1], [0]], ValueError, r"`lod\[1\]` has 1 offsets"),
        ([[0, 2**70]], ValueError, "lod has an offset"),
        ([0, 5], TypeError, "lod must be a list of lists"),
        ([[0, 5.0]], TypeError, "lod must be a list of lists"),
    ],
)
def test_a_malformed_lod_names_the_offset(lod, error, words):
    with pytest.raises(error, match=words):
        ts.empty((5, 2), "uint8").with_lod(lod)


@pytest.mark.parametrize("framework", ["numpy", "torch", "tensorspan"])
def test_order_is_a_need_like_any_other(framework):
    rows = np.arange(6.0).reshape(2, 3)
    for source, order, other in ((rows, "C", "F"), (rows.T, "F", "C")):
        assert ts.view(ts.to(source, framework, order=order)).data_ptr == rows.ctypes.data
        with pytest.raises(BufferError, match=r"-major.*copy=None"):
            ts.to(source, framework, order=other)
        copied = ts.to(ts.to(source, framework, order=other, copy=None), "numpy")
        assert copied.flags[f"{other}_CONTIGUOUS"] and np.array_equal(copied, source)


def test_new_memory_in_column_major_order():
    assert ts.empty((2, 3, 4), "uint8", order="F").strides == (1, 2, 6)
    assert ts.copy(np.zeros((2, 3)), order="F", shared=True).strides == (8, 16)
    with pytest.raises(ValueError, match="order must be 'C', 'F' or None"):
        ts.empty(1, "uint8", order="K")


def test_from_buffer_reads_any_layout_within_the_bytes():
    data = bytearray(np.arange(8, dtype=np.int16).tobytes())
    tensor = ts.from_buffer(data, (2, 2), "int16", strides=(-4, 2), offset=12)
    assert memoryview(tensor).tolist() == [[6, 7], [4, 5]] and not tensor.readonly
    with pytest.raises(BufferError):
        data.clear()
    assert ts.from_buffer(b"abcd", 2, "uint16").readonly
    assert ts.from_buffer(b"", (0, 3), "float32").shape == (0, 3)
    records = np.array([(1, 2.5), (3, 4.5)], "i4,f4")
    field = ts.from_buffer(records, 2, "float32", strides=8, offset=4)
    assert memoryview(field).tolist() == [2.5, 4.5]
    assert ts.from_buffer(ts.copy(records["f0"]), (), "int32", offset=4).tobytes() == b"\3\0\0\0"
    with mmap.mmap(-1, 64) as mapping, ts.from_buffer(mapping, 8, "bfloat16") as mapped:
        assert mapped.dtype == "bfloat16"


@pytest.mark.parametrize(
    ("size", "shape", "options", "words"),
    [
        (16, 5, {}, "`shape` and `strides` need 20 bytes from `offset` 0.*only 16"),
        (16, 4, {"offset": 4}, "need 16 bytes from `offset` 4.*only 12"),
        (16, 2, {"strides": 16}, "need 20 bytes"),
        (16, 2, {"strides": -4}, "`strides` reach 4 bytes back"),
        (16, 1, {"offset": -1}, "`offset` is -1"),
        (16, 0, {"offset": 17}, "`offset` is 17"),
        (16, 3, {"strides": 2**62}, r"`strides\[0\]`"),
        (16, (2, 2), {"strides": (4,)}, "`strides` has 1"),
        (0, 1, {}, "only 0"),
    ],
)
def test_from_buffer_checks_bounds(size, shape, options, words):
    data = bytearray(size)
    with pytest.raises(ValueError, match=words):
        ts.from_buffer(data, shape, "float32", **options)
    data.append(0)  # nothing holds it


def test_from_address_keeps_its_owner():
    owner = (ctypes.c_int32 * 4)(1, 2, 3, 4)
    alive = weakref.ref(owner)
    with pytest.raises(ValueError, match="NULL"):
        ts.from_address(0, 2, "int32", owner=owner)
    tensor = ts.from_address(
        ctypes.addressof(owner), 2, "int32", strides=8, owner=owner, readonly=True
    )
    del owner
    array = ts.to(tensor, "numpy")
    tensor.close()
    gc.collect()
    assert array.tolist() == [1, 3] and not array.flags.writeable and alive() is not None
    del array
    assert alive() is None


def test_pillow_reads_a_tensor():
    from PIL import Image

    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    for array in (pixels, pixels[:, ::-1], pixels[..., 0], pixels[..., 0].astype("float32")):
        assert np.array_equal(Image.fromarray(ts.view(array)), array)
    for dtype in ("bool", "int64", "uint16", "float16", "complex64"):
        assert ts.empty(1, dtype).__array_interface__["typestr"] == np.dtype(dtype).str
    assert not hasattr(ts.empty(1, "bfloat16"), "__array_interface__")


def test_from_buffer_refuses_the_addresses_of_python_objects():
    for dtype in (object, [("x", "u8"), ("y", object)]):
        with pytest.raises(BufferError, match="holds Python objects"):
            ts.from_buffer(np.zeros(2, dtype), 16, "uint8")
    assert ts.from_buffer(np.zeros(2, [("O", "u8")]), 16, "uint8").shape == (16,)
