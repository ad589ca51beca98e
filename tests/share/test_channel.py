"""What goes through a channel, and how its calls wait and fail."""

import errno
import os
import pickle
import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import tensorspan as ts
from processes import (
    LARGE,
    NOBODY,
    PATIENCE,
    descriptors,
    filled,
    holds,
    limit_descriptors,
    mappings,
    peer,
    receive,
    run,
)

MAX_TENSORS = 4096
MAX_META = 16 << 20


def echo(channel):
    with pytest.raises(EOFError):
        while True:
            tensors, meta = channel.recv(PATIENCE)
            channel.send(tensors, meta=meta)


def shared(array):
    return np.asarray(ts.copy(array, shared=True))


# ---- Contents


def test_every_layout_and_type_comes_back_from_another_process():
    cube = np.arange(24 * 900, dtype=np.float32).reshape(24, 30, 30)
    arrays = [cube, cube.T, cube[::-2, 3, 1::4], np.broadcast_to(cube[0, 0], (7, 30))]
    arrays += [np.array(2.5), np.empty((2, 0, 3), np.int16), np.ones((1,) * 64, np.int8)]
    arrays += [np.arange(3).astype(t) for t in (bool, np.complex128, ml_dtypes.bfloat16)]
    with peer(echo) as channel:
        channel.send(arrays, meta=b"\0lod\xff")
        tensors, meta = channel.recv(PATIENCE)
    assert meta == b"\0lod\xff"
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_array_equal(ts.to(tensor, "numpy"), array, strict=True)
        assert not tensor.readonly and tensor.data_ptr % 256 == 0


@pytest.mark.parametrize("nbytes", [1, 16384, 16385, 65535, 65536, 3 << 20])
def test_a_snapshot_is_taken_before_send_returns(ends, nbytes):
    array = filled(1, nbytes)
    ends[0].send([array])
    array[:] = 2
    tensor = receive(ends[1])
    assert holds(tensor, 1) and tensor.nbytes == nbytes


def test_the_other_byte_order_arrives_as_plain_values(ends):
    swapped = shared(np.zeros(2)).view(">f8")
    swapped[:] = [1, 2]
    ends[0].send([swapped])
    assert np.asarray(receive(ends[1])).tolist() == [1, 2]
    with pytest.raises(BufferError, match="byte-swapped"):
        ends[0].send([swapped], copy=False)


def test_a_view_of_shared_memory_keeps_its_strides_and_both_sides_see_writes():
    def negate(channel):
        tensor = receive(channel)
        assert tensor.shared and tensor.strides == (-64, 16)
        np.asarray(tensor)[:] *= -1
        channel.send([])

    array = shared(np.arange(16).reshape(4, 4))
    expected = array.copy()
    expected[::-2, 1::2] *= -1
    with peer(negate) as channel:
        channel.send([array[::-2, 1::2]], copy=False)
        channel.recv(PATIENCE)
    np.testing.assert_array_equal(array, expected)


def test_copy_true_takes_a_snapshot_and_copy_false_refuses_to(ends):
    array = shared(filled(1))
    ends[0].send([array], copy=True)
    array[:] = 2
    assert holds(receive(ends[1]), 1)
    with pytest.raises(BufferError, match=r"tensor 1 .*shared=True"):
        ends[0].send([array, filled(3)], copy=False)
    with pytest.raises(TimeoutError):
        ends[1].recv(0)


def test_only_shared_read_only_memory_arrives_read_only(ends):
    arrays = [shared(filled(1)), filled(1)]
    for array in arrays:
        array.flags.writeable = False
    ends[0].send(arrays)
    assert [tensor.readonly for tensor in ends[1].recv()[0]] == [True, False]


# ---- Recycling


def test_a_segment_is_used_again_only_when_its_receiver_is_done(ends):
    sender, receiver = ends
    sender.send([filled(1)])
    kept = receive(receiver)
    addresses = set()
    for value in range(2, 50):
        sender.send([filled(value)])
        with receive(receiver) as tensor:
            assert holds(tensor, value)
            addresses.add(tensor.data_ptr)
    assert holds(kept, 1)
    assert len(addresses) == 1 and mappings() == 6  # the ledger and two segments, at both ends


def test_empty_is_filled_in_place_and_recycled_once_both_sides_drop_it(ends):
    sender, receiver = ends
    first = sender.empty((2, LARGE), "uint8")
    address = first.data_ptr
    sender.send([first], copy=False)
    arrived = receive(receiver)
    np.asarray(first)[:] = 7
    assert holds(arrived, 7)
    del first
    other = sender.empty((2, LARGE), "uint8")
    assert other.data_ptr != address
    del arrived
    assert sender.empty((2, LARGE), "uint8").data_ptr == address


def test_a_recycled_segment_shows_nothing_of_an_older_message(ends):
    ends[0].send([filled(9, LARGE + 5000)])
    address = receive(ends[1]).data_ptr
    ends[0].send([filled(1)])
    tensor = receive(ends[1])
    assert tensor.data_ptr == address
    fd, _ = ts.to_fd(tensor)
    with open(fd, "rb") as segment:
        assert set(segment.read()[LARGE:]) == {0}


def test_segments_that_are_no_longer_used_are_given_back(ends):
    ends[0].send([filled(1) for _ in range(8)])
    ends[1].recv()
    assert mappings() == 18
    for _ in range(1100):
        ends[0].send([])
        ends[1].recv()
    assert mappings() == 2


# ---- Limits


def test_the_largest_message_arrives():
    arrays = [np.full(100, index) for index in range(MAX_TENSORS)]
    meta = os.urandom(MAX_META)
    with peer(echo) as channel:
        channel.send(arrays, meta=meta)
        tensors, returned = channel.recv(PATIENCE)
    assert returned == meta
    assert len(tensors) == MAX_TENSORS and all(map(holds, tensors, range(MAX_TENSORS)))


def test_more_is_refused_at_once_even_by_a_full_channel():
    sender, _receiver = ts.Channel.pair(max_bytes=1)
    sender.send([filled(1)])
    with pytest.raises(ValueError, match="100,000 leaves"):
        sender.send([np.ones(1)] * 100_001)
    with pytest.raises(ValueError, match="16777216 bytes of metadata"):
        sender.send([], meta=bytes(MAX_META + 1))


def test_a_message_holds_more_segments_than_its_receiver_has_descriptors():
    def check(channel):
        limit_descriptors(256)
        tensors, _ = channel.recv(PATIENCE)
        assert len(tensors) == 600 and all(map(holds, tensors, range(600)))

    with peer(check) as channel:
        channel.send([shared(np.full(4, index)) for index in range(600)], copy=False)


def test_a_receiver_with_no_free_descriptor_loses_nothing():
    def main():
        sender, receiver = ts.Channel.pair()
        sender.send([filled(5)])
        limit_descriptors(64)
        taken = []
        with pytest.raises(OSError):
            while True:
                taken.append(os.dup(0))
        with pytest.raises(OSError, match="ulimit -n") as raised:
            receiver.recv()
        assert raised.value.errno == errno.EMFILE
        for fd in taken:
            os.close(fd)
        assert holds(receive(receiver), 5)

    run(main)


def test_senders_that_run_ahead_leave_descriptors_for_the_users_other_sockets():
    def main():
        limit_descriptors(1024)
        if os.geteuid() == 0:
            os.setuid(NOBODY)  # the kernel does not count root's
        pairs = [ts.Channel.pair() for _ in range(16)]
        for sender, _ in pairs:
            for _ in range(16):
                sender.send([filled(1, 20000)], timeout=0)
            with pytest.raises(TimeoutError, match="ulimit -n"):
                sender.send([filled(1, 20000)], timeout=0)
        for sender, receiver in pairs:
            receiver.recv()
            sender.send([filled(1, 20000)], timeout=0)

    run(main)


def test_more_memory_than_the_machine_has_is_an_error(ends):
    with pytest.raises(MemoryError):
        ends[0].send([np.broadcast_to(np.uint8(1), 1 << 46)])
    for nbytes in (1 << 60, (1 << 63) - 1):
        with pytest.raises(MemoryError):
            ends[0].empty(nbytes, "uint8")


# ---- Waiting


def test_max_bytes_holds_a_sender_but_always_admits_one_message():
    sender, receiver = ts.Channel.pair(max_bytes=2 * LARGE)
    sender.send([filled(1, 5 * LARGE)], timeout=0)
    with pytest.raises(TimeoutError, match="max_bytes"):
        sender.send([filled(2)], timeout=0.02)
    kept = receive(receiver)  # what has been received no longer counts
    sender.send([filled(3)], timeout=0)
    sender.send([filled(4)], timeout=0)
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(sender.send, [filled(5)])
        time.sleep(0.15)
        assert not blocked.done()
        assert all(holds(receive(receiver), value) for value in (3, 4, 5))
    assert holds(kept, 1)


def test_a_full_socket_holds_a_sender_and_loses_nothing(ends):
    sent = 0
    with pytest.raises(TimeoutError):
        while True:
            ends[0].send([np.array(sent)], timeout=0)
            sent += 1
    assert all(holds(receive(ends[1]), index) for index in range(sent))
    ends[0].send([np.array(-1)], timeout=0)
    assert holds(receive(ends[1]), -1)


def test_a_timeout_lasts_as_long_as_it_says(ends):
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        ends[0].recv(0.25)
    assert time.monotonic() - start >= 0.25


def test_the_descriptor_is_readable_only_for_a_message_or_the_end(ends):
    def readable():
        return select.select(ends, [], [], 0)[0]

    ends[0].send([filled(1)])
    assert readable() == [ends[1]]
    ends[1].recv()
    assert readable() == []


def test_all_that_was_sent_is_read_before_the_end(ends):
    ends[1].send([])  # left unread, so the kernel reports a reset first
    ends[0].send([filled(1)])
    ends[0].close()
    with pytest.raises(BrokenPipeError):
        ends[1].send([filled(2)])
    assert holds(receive(ends[1]), 1)
    for _ in range(2):
        with pytest.raises(EOFError):
            ends[1].recv()


@pytest.mark.parametrize("call", ["recv", "send", "accept"])
def test_ctrl_c_ends_a_blocked_call(call, tmp_path):
    def main():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        channel, _other = ts.Channel.pair(max_bytes=1)
        channel.send([filled(1)])
        calls = {
            "recv": channel.recv,
            "send": lambda: channel.send([filled(2)]),
            "accept": ts.listen(tmp_path / "s").accept,
        }
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            calls[call]()

    run(main)


def test_a_call_goes_on_after_a_signal_whose_handler_returns():
    def main():
        sender, receiver = ts.Channel.pair()
        signal.signal(signal.SIGALRM, lambda *_: sender.send([filled(6)]))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        assert holds(receive(receiver), 6)

    run(main)


def test_closing_ends_a_call_on_another_thread(ends):
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(ends[0].recv)
        time.sleep(0.05)
        ends[0].close()
        assert blocked.exception(PATIENCE).errno == errno.EBADF
    with pytest.raises(EOFError):
        ends[1].recv(0)


def test_many_threads_use_both_ends_at_once():
    sender, receiver = ts.Channel.pair(max_bytes=3 * LARGE)

    def send(value):
        sender.send([filled(value), filled(value, 9)], meta=bytes([value]), timeout=PATIENCE)

    def check(_):
        tensors, (value,) = receiver.recv(PATIENCE)
        assert all(holds(tensor, value) for tensor in tensors)
        return value

    with ThreadPoolExecutor(4) as senders, ThreadPoolExecutor(4) as receivers:
        sends = senders.map(send, range(250))
        assert sorted(receivers.map(check, range(250))) == list(range(250))
        list(sends)


# ---- Arguments and objects


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda c: c.send(np.ones((2, 2))), TypeError, r"send\(\[x\]\)"),
        (lambda c: c.send([np.ones(2), {1}]), TypeError, "set"),
        (lambda c: c.send([], meta="text"), TypeError, "meta must be bytes"),
        (lambda c: c.send([], copy="never"), TypeError, "copy must be"),
        (lambda c: c.send([], timeout="1"), TypeError, "timeout must be"),
        (lambda c: c.recv(-1), ValueError, "at least 0"),
        (lambda c: c.recv(float("nan")), ValueError, "at least 0"),
        (lambda c: c.recv(stream="s"), TypeError, "stream must be"),
        (lambda c: c.empty(-1, "uint8"), ValueError, "-1"),
        (lambda c: c.empty(1, "uint8", "pinned"), BufferError, "pinned memory cannot be shared"),
        (lambda c: c.pin_memory("cpu"), ValueError, "must be a GPU"),
        (lambda c: c.pair(max_bytes=0), ValueError, "max_bytes must be"),
        (lambda c: c.pair(max_bytes=1e6), TypeError, "max_bytes must be"),
        (lambda c: c.adopt(-1), ValueError, "fd must be"),
        (pickle.dumps, TypeError, "pickle"),
    ],
)
def test_bad_arguments_are_refused_and_send_nothing(ends, call, kind, words):
    with pytest.raises(kind, match=words):
        call(ends[0])
    with pytest.raises(TimeoutError):
        ends[1].recv(0)


def test_a_closed_end_says_so_and_its_tensors_live_on(ends):
    ends[0].send([filled(1)])
    tensor = receive(ends[1])
    for end in ends * 2:
        end.close()
    assert ends[0].closed and repr(ends[0]) == "<tensorspan.Channel closed>"
    for call in (ends[0].recv, ends[0].fileno, lambda: ends[0].send([])):
        with pytest.raises(OSError, match="closed"):
            call()
    assert holds(tensor, 1)


def test_a_dropped_channel_closes_its_descriptors():
    before = descriptors()
    sender, receiver = ts.Channel.pair()
    sender.send([filled(1)])
    sender.send([filled(2)])
    receiver.recv()
    del sender, receiver
    assert descriptors() == before


def test_adopt_takes_only_a_connected_packet_socket():
    pair = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    sender, receiver = (ts.Channel.adopt(end.detach()) for end in pair)
    sender.send([filled(1)])
    assert holds(receive(receiver), 1)
    for end in socket.socketpair():
        with end:  # it stays the caller's
            with pytest.raises(ValueError, match="SOCK_SEQPACKET"):
                ts.Channel.adopt(end.fileno())
            os.fstat(end.fileno())


def test_a_descriptor_and_a_description_cross_a_socket_of_the_callers():
    def fill(end):
        description, (fd,), _, _ = socket.recv_fds(end, 2048, 1)
        tensor = ts.from_fd(fd, description)
        os.close(fd)
        np.asarray(tensor)[:] = 1

    near, far = socket.socketpair()
    with near, far:
        array = shared(np.zeros(6))
        fd, description = ts.to_fd(array[::2])
        socket.send_fds(near, [description], [fd])
        os.close(fd)
        run(fill, far)
    assert array.tolist() == [1, 0, 1, 0, 1, 0]
    with pytest.raises(BufferError, match="shared=True"):
        ts.to_fd(np.zeros(6))
