"""Memory outlives its sender, stays intact while anyone holds it, and then returns."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import tensorspan as ts
from processes import (
    LARGE,
    PATIENCE,
    Obituaries,
    child,
    descriptors,
    die,
    filled,
    holds,
    limit_descriptors,
    mappings,
    peer,
    receive,
    resident_bytes,
    run,
)

KILLED = -signal.SIGKILL

SOURCES = {
    "inline": lambda value: np.full(8, value),
    "snapshot": lambda value: np.full(2100, value),
    "shared": lambda value: ts.copy(np.full(8, value), shared=True),
}


@pytest.mark.parametrize(("end", "exitcode"), [(sys.exit, 0), (die, KILLED)])
def test_data_arrives_after_its_sender_has_gone(ends, end, exitcode):
    def main():
        for value, source in enumerate(SOURCES.values()):
            ends[0].send([source(value)])
        end()

    run(main, exitcode=exitcode)
    ends[0].close()
    assert all(holds(receive(ends[1]), value) for value in range(len(SOURCES)))
    with pytest.raises(EOFError):
        ends[1].recv()


@pytest.mark.parametrize("kind", SOURCES)
def test_5000_tensors_are_kept_with_256_descriptors(kind):
    def send(channel):
        for value in range(5000):
            channel.send([SOURCES[kind](value)], timeout=PATIENCE)

    def keep():
        limit_descriptors(256)
        with peer(send) as channel:
            kept = [receive(channel) for _ in range(5000)]
            assert all(map(holds, kept, range(5000)))
            assert descriptors() < 140  # half are left to the application
            channel.close()
        sender, receiver = ts.Channel.pair()
        sender.send([kept[-1]])  # its descriptor was not kept, so this takes a snapshot
        assert holds(receive(receiver), 4999)

    run(keep)


LARGER_THAN_SHM = """
import os, numpy as np, tensorspan as ts
sender, receiver = ts.Channel.pair()
if os.fork() == 0:
    sender.send([np.broadcast_to(np.uint8(7), 128 << 20)])
    os._exit(0)
os.wait()
(tensor,), _ = receiver.recv(0)
assert np.asarray(tensor).min() == 7
assert os.fstat(ts.to_fd(tensor)[0]).st_dev != os.stat("/dev/shm").st_dev
"""


def test_128_mib_cross_with_a_64_mib_dev_shm():
    """Where namespaces are forbidden, the last line above still shows that it is not used."""
    mount = 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    allowed = subprocess.run([*confined, "true"], capture_output=True).returncode == 0
    command = [*confined * allowed, sys.executable, "-W", "ignore", "-c", LARGER_THAN_SHM]
    subprocess.run(command, check=True, timeout=PATIENCE)


def test_killing_both_sides_leaves_no_file_and_frees_the_memory(tmp_path, monkeypatch):
    def send(channel):
        while True:
            channel.send([filled(1), SOURCES["shared"](2)])

    def hoard(channel, progress):
        _kept = [channel.recv() for _ in range(3)]
        progress.send([])
        while True:
            channel.recv()

    monkeypatch.chdir(tmp_path)
    for _ in range(20):
        sender, receiver = ts.Channel.pair(max_bytes=4 * LARGE)
        report, progress = ts.Channel.pair()
        with (
            Obituaries() as obituaries,
            child(send, sender, exitcode=KILLED) as sending,
            child(hoard, receiver, report, exitcode=KILLED) as receiving,
        ):
            sender.close()
            receiver.close()
            progress.recv(PATIENCE)
            report.close()
            progress.close()
            for process in (sending, receiving):
                os.kill(process.pid, signal.SIGSTOP)
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)
                obituaries.watch(process.pid)
                with open(f"/proc/{process.pid}/maps") as maps:
                    assert "/dev/shm" not in maps.read()
            assert not obituaries.all_freed(timeout=0)
            sending.kill()
            receiving.kill()
            assert obituaries.all_freed()
    assert not os.listdir()


def test_a_forwarded_tensor_is_not_changed_by_later_sends():
    def a(to_b):
        for value in range(1, 20):
            to_b.send([filled(value)])
            to_b.recv(PATIENCE)

    def c(from_b):
        tensor = receive(from_b)
        from_b.recv(PATIENCE)
        assert holds(tensor, 1)

    with peer(c) as to_c, peer(a) as from_a:
        to_c.send([receive(from_a)], copy=False)
        for value in range(2, 20):
            from_a.send([])
            assert holds(receive(from_a), value)
        from_a.send([])
        to_c.send([])


@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_a_tensor_held_across_a_fork_is_not_recycled(ends, side):
    def check(parent):
        parent.recv(PATIENCE)
        assert holds(held[side], 1)

    sender, receiver = ends
    held = {"sender": sender.empty(LARGE, "uint8")}
    np.asarray(held["sender"])[:] = 1
    sender.send([held["sender"]])
    held = {side: (held | {"receiver": receive(receiver)})[side]}
    with peer(check) as to_child:
        held.clear()
        for value in range(2, 6):
            sender.send([filled(value)])
            assert holds(receive(receiver), value)
        to_child.send([])


def test_forked_senders_share_an_end_and_not_its_segments():
    def send(value):
        for _ in range(50):
            sender.send([filled(value)], meta=bytes([value]), timeout=PATIENCE)

    sender, receiver = ts.Channel.pair(max_bytes=2 * LARGE)
    sender.send([filled(0)])
    receiver.recv()
    with child(send, 1), child(send, 2), child(send, 3):
        for _ in range(150):
            (tensor,), (value,) = receiver.recv(PATIENCE)
            assert holds(tensor, value)


def test_a_sender_keeps_its_credit_while_many_others_share_its_end(ends):
    def another_sender():
        return ts.Channel.adopt(os.dup(ends[0].fileno()), max_bytes=1)

    with another_sender() as steady:
        for _ in range(4):
            steady.send([filled(1, 8)], timeout=0)
            ends[1].recv()
            for _ in range(200):
                with another_sender() as passing:
                    passing.send([])
                ends[1].recv()


def test_a_sender_goes_on_when_another_process_takes_the_receiving_end_over():
    sender, receiver = ts.Channel.pair(max_bytes=1)
    sender.send([filled(1, 8)])
    run(receiver.recv)
    for value in range(2, 6):
        sender.send([filled(value, 8)], timeout=PATIENCE)
        assert holds(receive(receiver), value)


def test_memory_and_descriptors_stay_flat_over_a_million_messages():
    small, large, shared = filled(1, 64), filled(2, 1 << 16), SOURCES["shared"](3)
    cycle = [[small]] * 96 + [[large], [small, large], [shared], []]
    warm_up, measured = 200, 10_000

    def is_flat(step):
        def usage(cycles):
            for _ in range(cycles):
                for message in cycle:
                    step(message)
            return np.array([resident_bytes(), descriptors(), mappings()])

        before = usage(warm_up)
        growth = usage(measured) - before
        # The pool may find a deeper queue later on. A leak of one byte a message would show.
        assert (growth <= [1_000_000, 6, 6]).all(), growth

    def drain(channel):
        is_flat(lambda message: channel.recv(PATIENCE))

    with peer(drain, max_bytes=LARGE) as channel:
        is_flat(lambda message: channel.send(message, meta=b"meta", timeout=PATIENCE))
