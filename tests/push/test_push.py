"""Channel.push and Channel.pull. The C suite has the layouts, devices and random kills."""

import collections
import dataclasses
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

sys.path.append(str(Path(__file__).parents[1] / "share"))

from processes import (
    NOBODY,
    PATIENCE,
    child,
    descriptors,
    mappings,
    peer,
    resident_bytes,
)


def test_containers_only_give_names(update):
    @dataclasses.dataclass
    class Model:
        encoder: list
        heads: dict
        steps: int

    layer = collections.namedtuple("Layer", ["weight", "bias"])
    tree = Model([layer(np.full(2, 1), None), (np.full(2, 2),)], {7: np.full(2, 3), "é": b""}, 5)
    out = {name: np.zeros(2, int) for name in ("heads.7", "encoder.1.0", "encoder.0.weight")}
    update(tree, out)
    assert [array[0] for array in out.values()] == [3, 2, 1]

    lone = np.zeros(2)
    update({"": np.ones(2)}, lone)
    assert lone.all()


def test_more_tensors_than_a_message_holds_and_one_larger_than_the_buffers(update):
    tree = [np.full(3, index) for index in range(5000)]
    tree.append(np.arange(300_000, dtype=">i8").reshape(3, 1000, 100)[:, ::-1])
    out = [np.zeros(array.shape, np.int64, order="F") for array in tree]
    update(tree, out, buffer_bytes=50_000)
    assert all(map(np.array_equal, out, tree))


def test_both_sides_hear_of_a_mismatch(ends):
    out = {"a": np.zeros(2), "b": np.zeros(3)}
    words = r'"b" is float64 of shape \(2\) in the push .* Nothing was written'
    with ThreadPoolExecutor(1) as pool:
        pushed = pool.submit(ends[0].push, {"a": np.ones(2), "b": np.ones(2)})
        for call in (lambda: ends[1].pull(out), pushed.result):
            with pytest.raises(ValueError, match=words):
                call()
    assert not out["a"].any()


@pytest.mark.parametrize(
    ("tree", "options", "kind", "words"),
    [
        (
            {"a.b": np.ones(1), "a": {"b": np.ones(1)}},
            {},
            ValueError,
            'two tensors are named "a.b"',
        ),
        ({"a": {(1, 2): np.ones(1)}}, {}, TypeError, r"key \(1, 2\)"),
        ({"a\0b": np.ones(1)}, {}, ValueError, "NUL"),
        ({"a": [np.array(["text"])]}, {}, BufferError, r"\['a'\]\[0\]"),
        ({"a": 1}, {}, TypeError, "holds none"),
        (np.ones(1), {"timeout": -1}, ValueError, "timeout"),
    ],
)
@pytest.mark.parametrize("method", ["push", "pull"])
def test_bad_arguments_fail_at_once(ends, method, tree, options, kind, words):
    with pytest.raises(kind, match=words):
        getattr(ends[0], method)(tree, **options)
    with pytest.raises(TimeoutError):
        ends[1].recv(0)


def test_arguments_of_one_side(ends):
    with pytest.raises(ValueError, match="buffer_bytes"):
        ends[0].push(np.ones(1), buffer_bytes=0)
    with pytest.raises(BufferError, match=r'"a".*read-only'):
        ends[1].pull({"a": np.frombuffer(bytes(8))})


def test_a_timeout_before_the_peer_begins_changes_nothing(ends, update):
    out = np.zeros(2)
    with pytest.raises(TimeoutError, match="did not pull"):
        ends[0].push(np.full(2, 1.0), timeout=0.01)
    with pytest.raises(TimeoutError, match="did not push"):
        ends[1].pull(out, timeout=0.01)
    assert not out.any()
    update(np.full(2, 2.0), out)
    assert (out == 2).all()


def test_polling_never_cuts_an_update_short():
    out = np.zeros(1 << 18)
    with peer(lambda channel: channel.push(np.ones(1 << 18), buffer_bytes=4096)) as channel:
        while not out[-1]:
            try:
                channel.pull(out, timeout=0)
            except TimeoutError:
                assert not out[0]
    assert out.all()


def test_another_thread_can_close_a_blocked_end(ends):
    threading.Timer(0.05, ends[1].close).start()
    with pytest.raises(OSError, match="closed"):
        ends[1].pull(np.zeros(1))


class Sender:
    """Pushes slowly enough for another thread to act once `out` has begun to fill."""

    def __init__(self):
        self.out = np.zeros(1 << 23)
        self.near, self.far = ts.Channel.pair()

    def run(self):
        self.near.close()
        with pytest.raises(BrokenPipeError, match="the receiver gave up"):
            self.far.push(np.ones(self.out.shape), buffer_bytes=4096)

    def pull_until(self, action):
        def watch():
            while not self.out[0]:
                time.sleep(0)
            action()

        self.far.close()
        threading.Thread(target=watch, daemon=True).start()
        self.near.pull(self.out)


def test_a_dead_senders_error_says_that_out_is_partly_written():
    sender, before = Sender(), mappings()
    with child(sender.run, exitcode=-signal.SIGKILL) as process, sender.near:
        with pytest.raises(EOFError, match="`out` is partly written"):
            sender.pull_until(process.kill)
        assert sender.out[0] == 1 and sender.out[-1] == 0
        assert mappings() <= before + 1  # the sender's ledger


def test_ctrl_c_cancels_both_sides():
    sender = Sender()

    def interrupt():
        os.kill(process.pid, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGINT)

    with child(sender.run) as process, sender.near:
        with pytest.raises(KeyboardInterrupt, match="`out` is partly written"):
            sender.pull_until(interrupt)
        os.kill(process.pid, signal.SIGCONT)


def test_memory_is_flat_and_no_privilege_is_needed():
    def train(channel):
        if os.getuid() == 0:
            os.setuid(NOBODY)
        for step in range(1100):
            channel.push({"w": np.full(50_000, step)}, buffer_bytes=1 << 17)

    def serve(steps):
        for step in steps:
            channel.pull(out, timeout=PATIENCE)
            assert out["w"][0] == out["w"][-1] == step
        return np.array([resident_bytes() >> 20, mappings(), descriptors()])

    out = {"w": np.zeros(50_000, int)}
    with peer(train) as channel:
        before = serve(range(100))
        assert (serve(range(100, 1100)) <= before + 2).all()
