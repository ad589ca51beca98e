import gc
import itertools
import os
import pickle
import sys
import threading

import numpy as np
import pytest
import tensorspan as ts
from producers import Managed, watched


def is_recent(paddle):
    return hasattr(paddle.Tensor, "__dlpack_c_exchange_api__")


def count_blocks():
    gc.collect(0)
    ts.collect()
    return sys.getallocatedblocks()


# ---- One address, many loans


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_one_address_lent_three_times(paddle, order):
    """Paddle's own import would lose two of these deleters, and run the third too early."""
    source, is_held = watched()
    lent = dict(enumerate(ts.to(part, "paddle") for part in (source[:8], source[:4], source)))
    del source
    for index in order:
        assert is_held()
        assert all(tensor.tolist() == list(range(len(tensor))) for tensor in lent.values())
        del lent[index]
        gc.collect(0)
    assert not is_held()


@pytest.mark.parametrize("first_survives_as_a_view", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64", "complex128"])
def test_a_second_loan_keeps_layout_and_type(paddle, dtype, first_survives_as_a_view):
    source = (np.arange(24) % 5).astype(dtype).reshape(4, 6)
    first = ts.to(source, "paddle")
    if first_survives_as_a_view:
        first = first[1:]
    repeated = np.lib.stride_tricks.as_strided(source, (50,), (0,))
    for part in source, source.T, source[::2, ::3], source[0, 0, ...], repeated:
        again = ts.to(part, "paddle")
        assert again.data_ptr() == source.ctypes.data
        assert again.stop_gradient
        np.testing.assert_array_equal(again.numpy(), part, strict=True)


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_a_second_loan_of_a_type_that_paddle_takes_no_views_of(paddle, dtype):
    source = ~np.arange(24, dtype=dtype).reshape(4, 6)
    if not is_recent(paddle):
        with pytest.raises(BufferError, match=f"{dtype} only from release 3.3.*convert"):
            ts.to(source, "paddle", copy=None)
        source = source.view(dtype[1:])
    parts = source, source, source.T, source[::2, ::3], source[0, 0, ...]
    for part, lent in [(part, ts.to(part, "paddle")) for part in parts]:
        assert lent.data_ptr() == source.ctypes.data
        np.testing.assert_array_equal(ts.to(lent, "numpy"), part, strict=True)


def test_second_loans_are_separate_tensors(paddle):
    source = np.zeros((2, 3), np.float32)
    first = ts.to(source, "paddle")
    first.stop_gradient = False
    second = ts.to(source, "paddle")
    assert second.stop_gradient
    second.reshape_([6])
    assert first.shape == [2, 3]


def test_lending_in_a_loop_holds_nothing_back(paddle):
    source, is_held = watched()
    for _ in range(100):
        lent = ts.to(source, "paddle")
    del source, lent
    gc.collect(0)
    assert not is_held()


@pytest.mark.timeout(120, method="thread")
def test_a_loan_of_a_loan_is_released_without_deadlock(paddle):
    source, is_held = watched()
    outer = ts.to(ts.to(source, "paddle")[1:], "paddle")
    del source, outer
    for _ in range(3):
        gc.collect(0)
    assert not is_held()


def test_release_from_another_thread(paddle):
    source, is_held = watched()
    box = [ts.to(source, "paddle")]
    del source
    thread = threading.Thread(target=box.clear)
    thread.start()
    thread.join()
    ts.collect()
    assert not is_held()


def test_a_second_loan_is_a_whole_allocation(paddle):
    """as_strided counts from the allocation's start, and view() miscounts an offset."""
    source = np.arange(8, dtype=np.float32)
    for lent in [ts.to(source, "paddle") for _ in range(3)]:
        assert lent.as_strided([2], [3]).tolist() == [0, 3]
        assert lent.view("uint8").data_ptr() == source.ctypes.data


def test_each_loan_holds_its_own_owner(paddle):
    memory = np.arange(4, dtype=np.float32)
    owners = [Managed(data=memory.ctypes.data) for _ in range(3)]
    lent = [ts.to(owner.capsule, "paddle") for owner in owners]
    for expected in [0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]:
        ts.collect()
        assert [owner.deletions for owner in owners] == expected
        del lent[-1:]


def test_loans_that_end_together_are_all_noticed(paddle):
    source, is_held = watched(64)
    lent = [ts.to(source[:size], "paddle")[:] for size in range(1, 65)]
    last = lent.pop()
    del source, lent
    ts.collect()
    assert is_held()
    assert last.tolist() == list(range(64))
    del last
    ts.collect()
    assert not is_held()


def test_threads_lend_one_address(paddle):
    source, is_held = watched(64)
    box, sums = [source], []

    def lend(size):
        for _ in range(300):
            views = [ts.to(box[0][:part], "paddle")[1:] for part in (size, 8, 64)]
            sums.append(views[1].numpy().sum())

    threads = [threading.Thread(target=lend, args=(size,)) for size in (4, 16, 32)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == [28] * 900
    del source, box[0]
    ts.collect()
    assert not is_held()


def test_static_mode_lends_and_copies(paddle):
    source = np.ones((2, 3), np.float32)
    paddle.enable_static()
    try:
        lent = [ts.to(source.T, "paddle") for _ in range(2)]
        copied = ts.to(lent[1], "paddle", copy=True)
        assert not paddle.in_dynamic_mode()
    finally:
        paddle.disable_static()
    assert [(x.data_ptr(), x.dtype) for x in lent] == [(source.ctypes.data, paddle.float32)] * 2
    assert copied.tolist() == source.T.tolist()


LOOPS = {
    "there and back": lambda a: ts.to(ts.to(ts.to(a, "paddle"), "numpy"), "paddle") is None or a,
    "by NumPy's DLPack": lambda a: (
        ts.to(np.from_dlpack(ts.to(a, "paddle")), "paddle", ignore_readonly=True) is None or a
    ),
    "each from the last": lambda a: ts.to(ts.to(a, "paddle"), "numpy"),
    "with LoD": lambda a: ts.to(ts.to(ts.view(a).with_lod([[0, 16]]), "paddle"), "numpy"),
}


@pytest.mark.parametrize("loop", LOOPS)
def test_numpy_to_paddle_and_back_is_flat(paddle, loop):
    array, is_held = watched()
    counts = []
    for _ in range(2):
        for _ in range(1000):
            array = LOOPS[loop](array)
        counts.append(count_blocks())
    assert counts[1] - counts[0] < 200
    del array
    ts.collect()
    assert not is_held()


# ---- DenseTensor and LoD

LODS = [[[0, 1, 3]], [[0, 0, 2], [0, 1, 3]], [[0, 1], [0, 2], [0, 1, 3], [0, 1, 1, 3]]]


def with_lod(paddle, lod):
    tensor = paddle.arange(6, dtype="float32").reshape([3, 2])
    tensor.get_tensor().set_lod(lod)
    return tensor


def by_channel(tensor):
    sender, receiver = ts.Channel.pair()
    with sender, receiver:
        sender.send([tensor])
        return receiver.recv()[0][0]


def by_descriptor(tensor):
    descriptor, description = ts.to_fd(ts.copy(tensor, shared=True))
    try:
        return ts.from_fd(descriptor, description)
    finally:
        os.close(descriptor)


ROUTES = {
    "itself": lambda tensor: tensor,
    "view": ts.view,
    "copy": ts.copy,
    "a loan": lambda tensor: ts.to(tensor, "paddle"),
    "Paddle's copy": lambda tensor: ts.to(tensor, "paddle", copy=True),
    "column-major": lambda tensor: ts.to(tensor, "paddle", order="F", copy=None),
    "another type": lambda tensor: ts.to(tensor, "paddle", dtype="float64"),
    "channel": by_channel,
    "descriptor": by_descriptor,
    "pickle": lambda tensor: pickle.loads(pickle.dumps(ts.view(tensor))),
}


@pytest.mark.parametrize("lod", LODS, ids=len)
@pytest.mark.parametrize("route", ROUTES)
def test_lod_survives(paddle, route, lod):
    source = with_lod(paddle, lod)
    for kind in source, source.get_tensor():
        result = ts.to(ROUTES[route](kind), "paddle")
        assert (result.get_tensor().lod(), result.tolist()) == (lod, source.tolist())


def test_loans_of_one_address_have_their_own_lod(paddle):
    view = ts.view(np.zeros(3))
    lent = [ts.to(view.with_lod(lod), "paddle") for lod in LODS] + [ts.to(view, "paddle")]
    assert [tensor.get_tensor().lod() for tensor in lent] == [*LODS, []]


def test_lod_without_rows(paddle):
    lent = ts.to(ts.view(np.zeros((0, 2))).with_lod([[0, 0, 0]]), "paddle")
    assert ts.view(lent).lod == [[0, 0, 0]]


def test_other_frameworks_get_the_values(paddle):
    source = with_lod(paddle, LODS[1])
    assert ts.to(source, "numpy").ctypes.data == source.data_ptr()


def test_lod_that_an_operator_has_left_stale_is_dropped(paddle):
    flat = with_lod(paddle, LODS[0]).reshape_([6])
    assert flat.get_tensor().lod() == LODS[0]
    assert not ts.view(flat).lod


def test_a_dense_tensor_is_shared_and_outlived(paddle):
    dense = paddle.base.create_lod_tensor(np.ones((3, 1 << 18)), [[1, 2]], paddle.CPUPlace())
    assert ts.framework_of(dense) == "paddle"
    view = ts.view(dense)
    assert (view.data_ptr, view.lod) == (dense._ptr(), [[0, 1, 3]])
    dense._clear()
    with pytest.raises(BufferError, match="holds no memory"):
        ts.view(dense)
    assert np.asarray(view).all()


def test_an_executor_is_fed_and_fetched_from(paddle):
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program()):
            doubled = paddle.static.data("x", [3], "float64") * 2
            fed = ts.to(np.arange(3.0), "paddle")
            (fetched,) = paddle.static.Executor(paddle.CPUPlace()).run(
                feed={"x": fed.get_tensor()}, fetch_list=[doubled], return_numpy=False
            )
        result = ts.to(fetched, "numpy")
    finally:
        paddle.disable_static()
    assert (result.ctypes.data, result.tolist()) == (fetched._ptr(), [0, 2, 4])


# ---- Writes, places and layouts


@pytest.mark.parametrize(
    "part", [lambda x: x, lambda x: x[1:], ts.view], ids=["all", "slice", "view"]
)
def test_a_write_of_ours_is_seen_by_autograd(paddle, part):
    weight, saved = paddle.ones([3]), paddle.ones([3])
    weight.stop_gradient = False
    loss = (weight * saved).sum()
    ts.copy(saved)
    assert saved.inplace_version == 0
    out = part(saved)
    ts.copy(np.full(out.shape, 9, np.float32), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_places_are_devices(paddle):
    for place in paddle.CPUPlace(), paddle.ones([1]).place:
        assert ts.copy(b"ab", place).device == "cpu"
        assert ts.to(np.ones(2), "paddle", device=place).place.is_cpu_place()


def test_order_c_is_the_way_out_for_set_value(paddle):
    source, values = np.zeros((2, 3), np.float32), np.arange(6, dtype=np.float32).reshape(3, 2)
    with pytest.raises(BufferError, match="copy=None"):
        ts.to(source.T, "paddle", order="C")
    tensor = ts.to(source.T, "paddle", order="C", copy=None)
    tensor.set_value(values)
    assert tensor.tolist() == values.tolist()


def test_order_c_is_the_way_out_for_a_predictor(paddle, tmp_path):
    layer, source = paddle.nn.PReLU(), np.arange(6, dtype=np.float32).reshape(2, 3)
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec([3, 2])])
    config = paddle.inference.Config(
        str(tmp_path / "model.json"), str(tmp_path / "model.pdiparams")
    )
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    (result,) = predictor.run([ts.to(source.T, "paddle", order="C", copy=None)])
    assert ts.to(result, "numpy").tolist() == source.T.tolist()


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_leaves_every_release_under_its_name(paddle, dtype):
    source = paddle.zeros([1], "int32").view(getattr(paddle, dtype))
    assert [ts.view(kind).dtype for kind in (source, source.get_tensor())] == [dtype] * 2


def test_byte_offset_is_not_lost(paddle):
    managed = Managed(byte_offset=8)
    assert ts.to(managed.capsule, "paddle").tolist() == [2, 3, 4, 5]
    ts.collect()
    assert managed.deletions == 1


def test_negative_strides_leave_paddle_but_do_not_enter(paddle):
    backwards = paddle.arange(3.0)[::-1]
    assert ts.to(backwards, "numpy").tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="axis 0"):
        ts.to(np.arange(3.0)[::-1], "paddle")
    assert ts.to(np.arange(3.0)[::-1], "paddle", copy=None).tolist() == [2, 1, 0]


def test_bfloat16_is_never_mistaken(paddle, ml_dtypes):
    source = paddle.to_tensor([1.5, -2.0], "bfloat16")
    shared = ts.to(source, "numpy")
    assert (shared.dtype, shared.tolist()) == (ml_dtypes.bfloat16, [1.5, -2.0])
    assert ts.to(shared, "paddle").dtype == paddle.bfloat16
    with pytest.raises(BufferError, match="uint16"):
        ts.to(np.ones(2, np.uint16), "paddle")
    assert ts.to(np.ones(2, np.uint16).astype(np.int32), "paddle").tolist() == [1, 1]


def test_gradients_need_detach(paddle):
    weight = paddle.nn.Linear(2, 2).weight
    with pytest.raises(BufferError, match="detach=True"):
        ts.to(weight, "numpy")
    assert ts.to(weight, "numpy", detach=True).ctypes.data == weight.data_ptr()
    assert not weight.stop_gradient


def test_a_view_outlasts_the_tensors_data(paddle):
    source = paddle.ones([1 << 22])
    shared = ts.to(source, "numpy")
    source._clear_data()
    paddle.zeros([1 << 22])
    assert shared.all()


def test_what_paddle_cannot_hold_is_refused(paddle):
    sparse = paddle.eye(2).to_sparse_coo(2)
    with pytest.raises(BufferError, match=r"to_dense\(\) if it is sparse"):
        ts.view(sparse)
    assert ts.to(sparse.to_dense(), "numpy").tolist() == [[1, 0], [0, 1]]
    with pytest.raises(BufferError, match=r"9 axes.*reshape"):
        ts.to(np.zeros((1,) * 10), "paddle")
    assert ts.to(np.zeros((1,) * 10).reshape((1,) * 9), "paddle").ndim == 9


def test_a_tensor_without_memory_is_refused(paddle):
    cleared = paddle.ones([2])
    cleared._clear_data()
    for source in cleared, paddle.base.core.DenseTensor():
        with pytest.raises(BufferError, match="holds no memory"):
            ts.view(source)


def test_current_stream_without_a_gpu(paddle):
    if paddle.is_compiled_with_cuda():
        pytest.skip("this Paddle was built for CUDA")
    assert ts.current_stream("paddle").query()
    with pytest.raises(BufferError, match="CUDA"):
        ts.current_stream("paddle", "cuda")
