"""Channels under load: many senders, full queues, and peers that end without a word."""

import ctypes
import errno
import fcntl
import itertools
import multiprocessing
import os
import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import tensorspan as ts
from processes import (
    LARGE,
    NOBODY,
    PATIENCE,
    child,
    descriptors,
    die,
    filled,
    holds,
    limit_descriptors,
    mapped_bytes,
    receive,
    run,
)

MIB = 1 << 20


def fill(channel, tree):
    """Sends until the channel is full, and gives the number of messages."""
    with pytest.raises(TimeoutError):
        for sent in itertools.count():  # noqa: B007
            channel.send(tree, timeout=0)
    return sent


# ---- Memory


@pytest.mark.parametrize("killed", [False, True])
def test_the_segments_of_workers_that_have_ended_are_returned(ends, killed):
    def work():
        ends[0].send([np.broadcast_to(np.uint8(1), 4 * MIB)])
        if killed:
            die()

    for _ in range(24):
        run(work, exitcode=-signal.SIGKILL if killed else 0)
        assert holds(receive(ends[1]), 1)
        assert mapped_bytes() == 0


@pytest.mark.parametrize("nbytes", [LARGE, 4 * MIB])
def test_idle_segments_are_returned_once_their_sender_is_killed(ends, nbytes):
    def work():
        ends[0].send([filled(1, nbytes)])
        signal.pause()

    with child(work, exitcode=-signal.SIGKILL) as worker:
        assert holds(receive(ends[1]), 1)
        assert mapped_bytes() >= nbytes
        worker.kill()
    time.sleep(0.1)
    with pytest.raises(TimeoutError):
        ends[1].recv(0)
    assert mapped_bytes() == 0


@pytest.mark.parametrize(
    ("others", "other_bytes", "kept_bytes", "most"),
    [(64, 602112, 20000, 20480), (64, 602112, 70000, 73728), (800, 20000, 20000, 9 * MIB // 8)],
)
def test_a_small_tensor_that_is_kept_holds_little(others, other_bytes, kept_bytes, most):
    sender, receiver = ts.Channel.pair()
    memory = filled(1, other_bytes + others)
    images = [memory[index:][:other_bytes] for index in range(others)]
    labels = []
    with sender, receiver:
        for value in range(3):
            sender.send([*images, filled(value, kept_bytes)])
            labels.append(receiver.recv()[0][-1])
    assert all(map(holds, labels, range(3)))
    assert mapped_bytes() <= 3 * (most + 4096) + 4096


def test_descriptors_left_in_closed_pipes_are_bounded(monkeypatch):
    def main():
        limit_descriptors(256)
        before = descriptors()
        oldest = ForkingPickler.dumps(ts.empty(8, "uint8", shared=True))
        for _ in range(300):
            reader, writer = multiprocessing.Pipe()
            with reader, writer:
                writer.send(ts.empty(8, "uint8", shared=True))
        assert descriptors() <= before + 192 + 1
        assert ForkingPickler.loads(ForkingPickler.dumps(ts.empty(8, "uint8", shared=True))).shared
        with pytest.raises(ConnectionError, match="too many unread"):
            ForkingPickler.loads(oldest)
        monkeypatch.setattr("tensorspan._courier.PATIENCE", 0)  # or it would wait for a fetch

    run(main)


# ---- Descriptors in flight


def become_ordinary_user():
    if os.geteuid() == 0:
        os.setuid(NOBODY)


def drop_capabilities():
    """As root has none in a container."""
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, sets) == 0


@pytest.mark.parametrize("restrict", [become_ordinary_user, drop_capabilities])
def test_a_send_waits_while_the_user_has_too_many_descriptors_in_flight(restrict):
    def main():
        limit_descriptors(1024)
        restrict()
        tree = [ts.empty(8, "uint8", shared=True)]
        pairs = [ts.Channel.pair() for _ in range(48)]
        sent = [fill(sender, tree) for sender, _ in pairs]
        assert sent[0] == 16 and sent[-1] == 0
        with ThreadPoolExecutor() as pool:
            blocked = pool.submit(pairs[-1][0].send, tree, timeout=PATIENCE)
            time.sleep(0.05)
            assert not blocked.done()
            for _ in range(sent[0]):
                pairs[0][1].recv()
            blocked.result()

    run(main)


def test_a_message_that_can_never_go_is_an_error():
    def main():
        sender, _receiver = ts.Channel.pair()
        sender.send([])
        low = [os.dup(0) for _ in range(8)]  # numbers for the carriers, under the new limit
        tensors = [ts.empty(8, "uint8", shared=True) for _ in range(200)]
        for fd in low:
            os.close(fd)
        limit_descriptors(128)
        drop_capabilities()
        _receiver.recv()
        with pytest.raises(OSError, match="send several messages") as raised:
            sender.send(tensors, timeout=PATIENCE)
        assert raised.value.errno == errno.ETOOMANYREFS

    run(main)


# ---- Turns


def test_a_large_message_is_not_passed_over_by_small_ones():
    sender, receiver = ts.Channel.pair(max_bytes=8 * LARGE)
    done = threading.Event()

    def send_small():
        while not done.is_set():
            sender.send([filled(1)], timeout=PATIENCE)

    with ThreadPoolExecutor() as pool:
        small = pool.submit(send_small)
        receive(receiver)
        pool.submit(sender.send, [filled(2, 32 * LARGE)], timeout=PATIENCE)
        sizes = []
        while len(sizes) < 60 and 32 * LARGE not in sizes:
            time.sleep(0.03)  # so that the large one waits for several of the binding's slices
            sizes.append(receive(receiver).nbytes)
        done.set()
        receiver.close()
        small.exception()
    assert sizes[-1] == 32 * LARGE


def test_a_sender_that_gave_up_does_not_hold_the_others():
    sender, _receiver = ts.Channel.pair(max_bytes=2 * LARGE)
    sender.send([filled(1)])
    with ThreadPoolExecutor() as pool:
        large = pool.submit(sender.send, [filled(2, 2 * LARGE)], timeout=0.01)
        assert isinstance(large.exception(), TimeoutError)
    sender.send([filled(3)], timeout=PATIENCE)


def test_max_bytes_holds_each_process_that_sends_on_an_end():
    sender, receiver = ts.Channel.pair(max_bytes=2 * LARGE)

    def work():
        assert fill(sender, [filled(1)]) == 2

    for _ in range(8):
        run(work)
    sender.close()
    assert all(holds(receive(receiver), 1) for _ in range(16))
    with pytest.raises(EOFError):
        receiver.recv()


def race_to_listen(tmp_path):
    paths = [tmp_path / str(index) for index in range(150)]
    for path in paths:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(os.fspath(path))
    context = multiprocessing.get_context("fork")
    barrier, wins = context.Barrier(2), context.Array("i", len(paths))

    def compete():
        listeners = []
        for index, path in enumerate(paths):
            barrier.wait(PATIENCE)
            try:
                listeners.append(ts.listen(path))
            except OSError as error:
                assert error.errno == errno.EADDRINUSE
            else:
                with wins.get_lock():
                    wins[index] += 1
        barrier.wait(PATIENCE)

    with child(compete), child(compete):
        pass
    assert list(wins) == [1] * len(paths)


def test_one_of_those_who_listen_on_a_stale_path_at_once_succeeds(tmp_path):
    run(race_to_listen, tmp_path)  # apart, since a barrier stays mapped from /dev/shm


def test_a_listener_waits_for_one_that_is_replacing_the_same_stale_file(tmp_path):
    """The race above, step by step: this test plays the process that came first."""
    path, folder = os.fspath(tmp_path / "s"), os.open(tmp_path, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(path)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with (
        ThreadPoolExecutor() as pool,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as first,
    ):
        second = pool.submit(ts.listen, path)
        time.sleep(0.05)
        os.unlink(path)
        first.bind(path)
        os.close(folder)
        assert second.exception().errno == errno.EADDRINUSE


# ---- Room


def has_room(channel, timeout=0):
    return bool(select.select([], [channel.room_fileno()], [], timeout)[1])


@pytest.mark.parametrize(
    ("max_bytes", "nbytes"), [(1, 8), (5 * LARGE // 2, LARGE), (None, 8), (None, 16000)]
)
def test_the_descriptor_for_room_is_ready_only_when_send_would_not_block(max_bytes, nbytes):
    sender, receiver = ts.Channel.pair(max_bytes=max_bytes)
    for _ in range(3):
        assert has_room(sender, PATIENCE)
        sent = 0
        while has_room(sender):
            sender.send([filled(1, nbytes)], timeout=0)
            sent += 1
        assert not has_room(sender, 0.02)
        for _ in range(sent):
            receiver.recv(0)


def test_room_is_for_the_message_that_was_refused():
    sender, receiver = ts.Channel.pair(max_bytes=3 * LARGE)
    for _ in range(2):
        sender.send([filled(1)])
    with pytest.raises(TimeoutError):
        sender.send([filled(2, 3 * LARGE)], timeout=0)
    receiver.recv()
    assert not has_room(sender, 0.03)
    receiver.recv()
    assert has_room(sender, PATIENCE)


def test_room_comes_when_the_peer_goes_and_a_forked_child_has_its_own():
    before = descriptors()
    sender, receiver = ts.Channel.pair(max_bytes=1)
    sender.send([filled(1)])
    assert not has_room(sender)

    def work():
        assert has_room(sender)
        sender.close()

    run(work)
    assert not has_room(sender)
    receiver.close()
    assert has_room(sender, PATIENCE)
    sender.close()
    assert descriptors() == before
