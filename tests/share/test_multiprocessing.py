"""Channels and Tensors as arguments of a Process, and through queues and pools."""

import multiprocessing
import os
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import tensorspan as ts
from processes import PATIENCE, Obituaries, child, filled, holds, peer, receive, run

every_method = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])


def work(channel, shared, ordinary):
    assert shared.shared and not ordinary.shared and holds(ordinary, 2)
    np.asarray(shared)[:] = 5
    np.asarray(ordinary)[:] = 5
    channel.send([filled(6)])
    with pytest.raises(TimeoutError):  # max_bytes came along
        channel.send([filled(7)], timeout=0)


@every_method
def test_a_process_takes_a_channel_and_tensors(method):
    near, far = ts.Channel.pair(max_bytes=1)
    shared, ordinary = ts.copy(filled(1), shared=True), ts.copy(filled(2))
    run(work, far, shared, ordinary, method=method)
    assert holds(shared, 5) and holds(ordinary, 2) and holds(receive(near), 6)


def double(tensor, channel):
    np.asarray(tensor)[:] *= 2
    channel.send([tensor])
    return tensor


@every_method
def test_a_pool_passes_descriptors_both_ways(method, ends):
    with multiprocessing.get_context(method).Pool(1) as pool:
        array = np.asarray(ts.copy(np.ones(6), shared=True))
        returned = pool.apply_async(double, (ts.view(array[::2]), ends[0])).get(PATIENCE)
    assert array.tolist() == [2, 1, 2, 1, 2, 1]
    assert returned.data_ptr == receive(ends[1]).data_ptr == array.ctypes.data


def test_a_shared_tensor_is_pickled_without_its_items():
    tensor = ts.copy(filled(1, 1 << 20), shared=True)
    pickled = ForkingPickler.dumps(tensor)
    assert len(pickled) < 1000
    assert ForkingPickler.loads(pickled).data_ptr == tensor.data_ptr


def put_and_end(queue):
    for value in range(4):
        queue.put(ts.copy(filled(value), shared=value < 3))


@every_method
def test_a_worker_stays_until_what_it_put_last_has_been_fetched(method):
    queue = multiprocessing.get_context(method).Queue()
    with child(put_and_end, queue, method=method) as process:
        assert holds(queue.get(timeout=PATIENCE), 0)
        process.join(0.1)
        assert process.is_alive()
        assert all(holds(queue.get(timeout=PATIENCE), value) for value in (1, 2, 3))


@pytest.mark.parametrize("shared", [False, True])
def test_a_worker_does_not_stay_for_ever_and_only_a_descriptor_is_lost(shared, monkeypatch):
    monkeypatch.setattr("tensorspan._courier.PATIENCE", 0.01)
    queue = multiprocessing.get_context("fork").SimpleQueue()
    run(lambda: queue.put(ts.copy(filled(3, 100), shared=shared)))
    if shared:
        with pytest.raises(ConnectionError, match="Channel"):
            queue.get()
    else:
        assert holds(queue.get(), 3)


def test_a_forked_child_does_not_hold_what_its_parent_has_put():
    pickled = bytes(ForkingPickler.dumps(ts.empty(8, "uint8", shared=True)))
    with Obituaries() as obituaries, peer(lambda parent: parent.recv(PATIENCE)) as to_child:
        obituaries.watch(os.getpid())
        ForkingPickler.loads(pickled)
        assert obituaries.all_freed(timeout=10)
        to_child.send([])
    with pytest.raises(ConnectionError, match="given it out"):
        ForkingPickler.loads(pickled)


def test_a_finished_process_does_not_keep_its_arguments_memory():
    tensor = ts.empty(8, "uint8", shared=True)
    process = multiprocessing.get_context("spawn").Process(target=repr, args=(tensor,))
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == 0
    with Obituaries() as obituaries:
        obituaries.watch(os.getpid())
        del tensor
        assert obituaries.all_freed(timeout=1)
