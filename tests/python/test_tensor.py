"""view() and the Tensor: attributes, closing and lifetime."""

import contextlib
import sys
import threading
import weakref

import numpy as np
import pytest
import tensorspan as ts

ATTRIBUTES = ("shape", "strides", "dtype", "device", "data_ptr", "size", "nbytes")
ATTRIBUTES += ("readonly", "shared", "stream")


def watched():
    """A Tensor over 0, 1, 2, 3, and a weak reference to the array that only it holds."""
    array = np.arange(4.0)
    return ts.view(array), weakref.ref(array)


def test_attributes():
    array = np.arange(24, dtype="int16").reshape(4, 6)[::-1, 1::2]
    tensor = ts.view(array)
    assert (tensor.shape, tensor.strides) == ((4, 3), (-12, 4))
    assert (tensor.dtype, tensor.device, tensor.size, tensor.nbytes) == ("int16", "cpu", 12, 24)
    assert tensor.data_ptr == array.ctypes.data
    assert tensor.readonly is False
    assert tensor.shared is False


@pytest.mark.parametrize(("shape", "size"), [((), 1), ((0,), 0), ((2, 0, 3), 0)])
def test_scalars_and_empty_tensors_keep_their_shape(shape, size):
    tensor = ts.view(np.zeros(shape, "complex64"))
    assert (tensor.shape, tensor.size, tensor.nbytes) == (shape, size, 8 * size)
    assert bool(tensor.data_ptr) == bool(size)


def test_repr():
    tensor = ts.view(b"abc")
    assert repr(tensor) == (
        f"<tensorspan.Tensor uint8 shape=(3,) strides=(1,) on cpu at {tensor.data_ptr:#x} readonly>"
    )
    assert repr(ts.empty(1, "int8", shared=True)).endswith(" shared>")
    tensor.close()
    assert repr(tensor) == "<tensorspan.Tensor closed>"


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attributes_cannot_be_set(name):
    with pytest.raises(AttributeError):
        setattr(ts.view(b"abc"), name, 0)


@pytest.mark.parametrize("kind", [ts.Tensor, ts.Stream])
def test_types_cannot_be_called_or_subclassed(kind):
    with pytest.raises(TypeError):
        kind()
    with pytest.raises(TypeError):
        type("Derived", (kind,), {})


def test_a_view_never_copies():
    with pytest.raises(BufferError, match=r"byte order.*tensorspan\.copy\(\)"):
        ts.view(np.ones(2, np.dtype("f8").newbyteorder()))


def test_a_view_needs_detach_for_gradients(require):
    parameter = require("torch").ones(2, requires_grad=True)
    with pytest.raises(BufferError, match="detach=True"):
        ts.view(parameter)
    assert ts.view(parameter, detach=True).data_ptr == parameter.data_ptr()
    assert parameter.requires_grad


def test_the_last_reference_releases_the_owner():
    tensor, owner = watched()
    reference = weakref.ref(tensor)
    assert owner() is not None
    del tensor
    assert owner() is None
    assert reference() is None


def test_with_closes_even_on_an_exception():
    tensor, owner = watched()
    with pytest.raises(KeyError), tensor as entered:
        assert entered is tensor
        raise KeyError
    assert owner() is None
    tensor.close()


USES = {
    **{name: lambda tensor, name=name: getattr(tensor, name) for name in ATTRIBUTES},
    "view": ts.view,
    "copy": ts.copy,
    "out": lambda tensor: ts.copy(np.zeros(4), out=tensor),
    "to": lambda tensor: ts.to(tensor, "numpy"),
    "memoryview": memoryview,
    "asarray": np.asarray,
    "dlpack": ts.Tensor.__dlpack__,
    "dlpack_device": ts.Tensor.__dlpack_device__,
    "with": ts.Tensor.__enter__,
}


@pytest.mark.parametrize("use", USES)
def test_a_closed_tensor_says_so(use):
    tensor, _ = watched()
    tensor.close()
    with pytest.raises(ValueError, match="closed"):
        USES[use](tensor)


@pytest.mark.parametrize("derive", [ts.view, memoryview, np.from_dlpack, USES["to"]])
def test_close_drops_this_handle_only(derive):
    tensor, owner = watched()
    derived = derive(tensor)
    tensor.close()
    assert owner() is not None
    assert np.asarray(derived).tolist() == [0, 1, 2, 3]
    del derived
    assert owner() is None


def test_closing_while_another_thread_copies():
    for _ in range(20):
        tensor = ts.view(np.ones(1 << 18))
        sums = []

        def copy(tensor=tensor, sums=sums):
            try:
                sums.append(np.asarray(ts.copy(tensor)).sum())
            except ValueError as error:
                sums.append(str(error))

        thread = threading.Thread(target=copy)
        thread.start()
        tensor.close()
        thread.join()
        assert sums in ([1 << 18], ["the Tensor is closed"])


@pytest.mark.parametrize("use", USES)
def test_no_use_keeps_a_reference(use):
    array = np.zeros(4)
    before = sys.getrefcount(array), sys.getrefcount(ts.Tensor), sys.getrefcount(ts.Stream)
    for source in (array, array[::-1], array.view("S8")):
        with contextlib.suppress(BufferError):
            USES[use](ts.view(source))
    del source
    assert (
        sys.getrefcount(array),
        sys.getrefcount(ts.Tensor),
        sys.getrefcount(ts.Stream),
    ) == before


@pytest.mark.parametrize("framework", ["numpy", "torch", "python"])
def test_a_long_chain_of_hand_overs_is_released_without_recursion(require, framework):
    require("torch")
    tensor, owner = watched()
    for _ in range(100_000):
        tensor = ts.view(ts.to(tensor, framework))
    del tensor
    assert ts.collect() == 0
    assert owner() is None


def test_the_hosts_stream():
    stream = ts.view(b"abc").stream
    assert stream == ts.current_stream("numpy") == ts.current_stream("numpy", "cpu")
    assert hash(stream) == hash(ts.current_stream("numpy"))
    assert repr(stream) == "<tensorspan.Stream host>"
    assert stream.query() is True
    stream.synchronize()
    stream.wait(stream)
    with pytest.raises(AttributeError, match="cuda_stream"):
        _ = stream.cuda_stream
    with pytest.raises(AttributeError, match="cuda_stream"):
        stream.__cuda_stream__()
    with pytest.raises(BufferError, match="no current CUDA stream"):
        ts.current_stream("numpy", "cuda")
