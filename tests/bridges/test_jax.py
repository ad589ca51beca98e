import contextlib
import gc

import numpy as np
import pytest
import tensorspan as ts
from producers import aligned, watched


def test_read_only_aligned_numpy_is_shared(jax):
    source = aligned([1, 2, 3], np.float32)
    source.flags.writeable = False
    shared = ts.to(source, "jax")
    assert shared.unsafe_buffer_pointer() == source.ctypes.data
    assert (shared + 1).tolist() == [2, 3, 4]


def test_misaligned_memory_is_refused_or_copied(jax):
    source = aligned([1, 2, 3], np.float32, remainder=16)
    with pytest.raises(BufferError, match="align"):
        ts.to(source, "jax")
    assert ts.to(source, "jax", copy=None).tolist() == [1, 2, 3]


def test_64_bit_data_is_never_narrowed(jax):
    source = aligned([2**40 + 1], np.int64)
    for copy in False, None:
        with pytest.raises(BufferError, match="x64"):
            ts.to(source, "jax", copy=copy)
    with jax.enable_x64(True):
        assert ts.to(source, "jax").tolist() == [2**40 + 1]


def test_any_dense_order_is_shared(jax):
    source = aligned(np.arange(24).reshape(2, 3, 4), np.float32).transpose(2, 0, 1)
    shared = ts.to(source, "jax")
    assert shared.unsafe_buffer_pointer() == source.ctypes.data
    np.testing.assert_array_equal(shared * 2, source * 2)
    np.testing.assert_array_equal(ts.to(shared, "numpy"), source)


def test_odd_strides_of_unit_axes_do_not_matter(jax):
    base = aligned(np.arange(6), np.float32)
    for strides in (12, 0, 4), (12, -8, 4), (4, 1000, 8), (4, 4, 8):
        source = np.lib.stride_tricks.as_strided(base, (2, 1, 3), strides)
        np.testing.assert_array_equal(ts.to(source, "jax"), source)


def test_gaps_and_broadcasts_are_refused_or_copied(jax):
    base = aligned(np.arange(10), np.int32)
    for source in base[::2], np.broadcast_to(base[:1], 10):
        with pytest.raises(BufferError):
            ts.to(source, "jax")
        assert ts.to(source, "jax", copy=None).tolist() == source.tolist()


@pytest.mark.parametrize("dtype", ["float32", "bool", "bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_round_trip_is_read_only_and_unchanged(jax, dtype, shape):
    source = jax.numpy.ones(shape, dtype)
    shared = ts.to(source, "numpy")
    assert not shared.flags.writeable
    np.testing.assert_array_equal(ts.to(shared, "jax"), source, strict=True)


def test_torch_needs_consent(jax, torch):
    with pytest.raises(BufferError, match="ignore_readonly"):
        ts.to(jax.numpy.ones(3), "torch")


def test_pending_work_is_waited_for(jax):
    matrix = jax.numpy.ones((800, 800))
    assert (ts.to(matrix @ matrix, "numpy") == 800).all()


def test_memory_outlasts_delete(jax):
    source = jax.numpy.ones(1 << 22)
    shared = ts.to(source, "numpy")
    source.delete()
    jax.numpy.zeros(1 << 22).block_until_ready()
    assert shared.all()
    with pytest.raises(BufferError, match="deleted"):
        ts.view(source)


def test_donation_overwrites_nothing_that_is_shared(jax):
    add_one = jax.jit(lambda array: array + 1, donate_argnums=0)
    theirs, ours = jax.numpy.zeros(1024), aligned(np.zeros(1024), np.float32)
    borrowed, lent = ts.to(theirs, "numpy"), ts.to(ours, "jax")
    for array in theirs, lent:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            add_one(array).block_until_ready()
    assert not borrowed.any()
    assert not ours.any()


@pytest.mark.parametrize("transform", ["jit", "grad", "vmap"])
def test_a_tracer_is_refused(jax, transform):
    with pytest.raises(TypeError, match=r"tracer.*pure_callback"):
        getattr(jax, transform)(ts.copy)(jax.numpy.ones(2))


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_in_the_quick_route_is_raised(jax, monkeypatch, stop):
    def interrupted(*_):
        raise stop

    array = jax.numpy.ones(2)
    monkeypatch.setattr(type(array), "__buffer__", interrupted)
    with pytest.raises(stop):
        ts.view(array)


def test_lent_memory_is_released(jax):
    source, is_held = watched()
    shared = ts.to(source, "jax")
    del source
    assert is_held()
    del shared
    gc.collect(0)
    assert not is_held()
