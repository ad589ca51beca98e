"""Peers that are not this library: one that follows the specification, and ones that do not."""

import errno
import mmap
import os
import socket
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts
from processes import descriptors, holds, receive
from wire import (
    BODY_IN_FILE,
    HAS_LEDGER,
    HAS_LOD,
    INLINE,
    READONLY,
    SEALS,
    SHRINK,
    WRITE,
    lod,
    memfd,
    node,
    packet,
    segment,
    tensor,
)

SAMPLES = Path(__file__).parent / "samples"


class Stranger:
    """A bare socket at the other end of a channel."""

    def __init__(self):
        self.socket, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.channel = ts.Channel.adopt(other.detach())

    def send(self, data, files=()):
        socket.send_fds(self.socket, [data], [file.fileno() for file in files])


@pytest.fixture
def stranger():
    created = Stranger()
    with created.socket, created.channel:
        yield created


def one(**changes):
    return packet([segment()], [tensor(**changes)])


def in_segment(**changes):
    return packet([segment(**changes)], [tensor()])


def plain_file():
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(4096)
    return file


def read_only_memfd():
    with memfd() as file:
        return open(f"/proc/self/fd/{file.fileno()}", "rb")


def lent(**changes):
    return packet([segment(**changes)], [tensor()], flags=HAS_LEDGER)


def with_lod(words, shape=(4,), version=2):
    return packet([segment()], [tensor(shape, flags=HAS_LOD) + words], version=version)


def with_tree(tree, tensors=0):
    return packet([], [tensor((0,), segment=INLINE)] * tensors, tree=tree)


# The packet, what makes each of its descriptors, and words of the error.
NONSENSE = {
    "nothing": (b"", [], "too short"),
    "half a header": (packet()[:32], [], "too short"),
    "too long": (packet(meta=bytes(70000)), [], "too long"),
    "cut short": (one()[:-8], [memfd], "length"),
    "trailing bytes": (one() + bytes(8), [memfd], "length"),
    "magic": (packet(magic=b"HTTP"), [], "magic"),
    "version": (packet(version=3), [], "version 3"),
    "needless version": (packet(version=2), [], "version 2"),
    "header flag": (packet(flags=4), [], "unknown flag"),
    "tree in version 1": (packet(tree=b"\1", version=1), [], "unknown flag or field"),
    "tensor count": (packet(tensor_count=4097), [], "out of range"),
    "meta size": (packet(meta_size=-1), [], "out of range"),
    "cost": (packet(cost=-1), [], "out of range"),
    "missing tensor": (packet(tensor_count=1), [], "ends within"),
    "missing segment": (packet(tensor_count=1, segment_count=1), [], "ends within"),
    "missing meta": (packet(meta_size=8), [], "add up"),
    "missing items": (packet([], [tensor(segment=INLINE)]), [], "add up"),
    "misplaced items": (packet([], [tensor(segment=INLINE, offset=8)]), [], "out of place"),
    "missing axes": (one(ndim=2), [memfd], "ends within"),
    "65 axes": (one(shape=(1,) * 65), [memfd], "65 axes"),
    "negative extent": (one(shape=(-1,)), [memfd], "shape"),
    "overflowing shape": (one(shape=(1 << 40, 1 << 40)), [memfd], "shape"),
    "type": (one(dtype=0xFFFF), [memfd], "type"),
    "tensor flag": (one(flags=8), [memfd], "unknown flag"),
    "segment index": (one(segment=1), [memfd], "segment 1"),
    "past the end": (one(offset=4093), [memfd], "extent"),
    "before the start": (one(strides=(-1,), offset=2), [memfd], "extent"),
    "overflowing stride": (one(strides=(1 << 62,)), [memfd], "extent"),
    "device": (in_segment(device_type=7), [memfd], "device"),
    "fence": (in_segment(fence=1), [memfd], "fence"),
    "segment size": (in_segment(size=1 << 60), [memfd], "size"),
    "loan with no ledger": (in_segment(serial=1), [memfd], "ledger"),
    "slot": (lent(serial=1, slot=256), [memfd, memfd], "ledger"),
    "small ledger": (lent(), [lambda: memfd(size=8), memfd], "holds 8 bytes"),
    "missing ledger": (packet(flags=HAS_LEDGER), [], "missing"),
    "small body file": (packet(flags=BODY_IN_FILE, body_size=8192), [memfd], "holds 4096"),
    "missing descriptor": (one(), [], "needs 1 descriptors and has 0"),
    "extra descriptors": (one(), [memfd] * 9, "has 9"),
    "unsealed": (one(), [lambda: memfd(seals=0)], "sealed"),
    "can shrink": (one(), [lambda: memfd(seals=SEALS & ~SHRINK)], "sealed"),
    "sealed for writing": (one(), [lambda: memfd(seals=SEALS | WRITE)], "writing"),
    "opened for reading": (one(), [read_only_memfd], "writing"),
    "smaller than it says": (in_segment(size=8192), [memfd], "holds 4096"),
    "a plain file": (one(), [plain_file], "memfd"),
    "lod in version 1": (with_lod(lod([0, 4]), version=1), [memfd], "unknown flag"),
    "missing lod": (with_lod(b""), [memfd], "`lod` has no level, or runs past"),
    "no level": (with_lod(lod()), [memfd], "`lod` has no level"),
    "lod count": (with_lod(lod([0, 4], count=1 << 61)), [memfd], "runs past"),
    "short level": (with_lod(lod([0], [0, 4])), [memfd], r"lod\[0\]` has 1 offsets"),
    "lod start": (with_lod(lod([1, 4])), [memfd], r"lod\[0\]\[0\]"),
    "falling lod": (with_lod(lod([0, 9, 4])), [memfd], r"lod\[0\]\[2\]"),
    "lod end": (with_lod(lod([0, 5])), [memfd], "the length of axis 0"),
    "upper level": (with_lod(lod([0, 2], [0, 4])), [memfd], "next level"),
    "lod of a scalar": (with_lod(lod([0, 1]), shape=()), [memfd], "no axes"),
    "tree size": (packet(version=2, tree_size=8), [], "out of range"),
    "node kind": (with_tree(node(13, 0)), [], "unknown kind"),
    "cut node": (with_tree(node(8, 9, b"short")), [], "ends within a node"),
    "cut tree": (with_tree(node(10, 2, b"\1")), [], "incomplete"),
    "two roots": (with_tree(b"\1\1"), [], "follow the end"),
    "deep tree": (with_tree(node(10, 1) * 65 + b"\1"), [], "64 deep"),
    "bad string": (with_tree(node(7, 1, b"\xff")), [], "UTF-8"),
    "list as key": (with_tree(node(12, 1) + node(10, 0) + b"\1"), [], "a key holds"),
    "absent tensor": (with_tree(node(9, 0)), [], "just its tensors"),
    "unnamed tensor": (with_tree(b"\1", 1), [], "just its tensors"),
    "tensor order": (with_tree(node(10, 2) + node(9, 1) + node(9, 0), 2), [], "out of order"),
    "no carriers": (packet([segment()] * 65, [tensor()] * 65), [memfd] * 2, "carrier"),
}


@pytest.mark.parametrize("name", NONSENSE)
def test_nonsense_is_an_error_that_ends_the_channel_and_leaks_nothing(stranger, name):
    data, makers, words = NONSENSE[name]
    before = descriptors()
    files = [make() for make in makers]
    stranger.send(data, files)
    for file in files:
        file.close()
    stranger.send(packet())
    for expected in (words, "nothing more is read"):
        with pytest.raises(OSError, match=expected) as raised:
            stranger.channel.recv(0)
        assert raised.value.errno == errno.EPROTO
    assert descriptors() <= before


@pytest.mark.parametrize(
    ("description", "make"),
    [
        (b"", memfd),
        (one(offset=4093), memfd),
        (one(), lambda: memfd(seals=0)),
        (one(), plain_file),
        (packet(), memfd),
        (with_lod(lod([0, 5])), memfd),
        (lent(serial=1), memfd),
    ],
    ids=range(7),
)
def test_from_fd_checks_as_much(description, make):
    with make() as file, pytest.raises(OSError) as raised:
        ts.from_fd(file.fileno(), description)
    assert raised.value.errno == errno.EPROTO


def test_a_message_written_from_the_specification_is_read(stranger):
    tensors = [tensor((3,), (-2,), offset=5, flags=READONLY), tensor((2,), segment=INLINE)]
    with memfd(b"abcdef") as file:
        stranger.send(packet([segment()], tensors, b"meta", b"xy"), [file])
    (strided, inline), meta = stranger.channel.recv(0)
    assert (bytes(memoryview(strided)), bytes(memoryview(inline)), meta) == (b"fdb", b"xy", b"meta")
    assert strided.readonly


def test_a_tree_and_a_lod_written_from_the_specification_are_read(stranger):
    record = tensor((2,), segment=INLINE, flags=HAS_LOD) + lod([0, 1, 2])
    tree = node(12, 1) + node(7, 1, b"k") + node(11, 2) + node(9, 0) + b"\2\1"
    stranger.send(packet([], [record], b"meta", b"xy", tree))
    arrived, meta = stranger.channel.recv(0)
    rows, truth = arrived["k"]
    assert (bytes(memoryview(rows)), rows.lod, truth, meta) == (b"xy", [[0, 1, 2]], True, b"meta")


@pytest.mark.parametrize(("forward", "answer"), [(False, 2), (True, 3)])
def test_a_loan_is_answered_in_the_ledger_as_specified(stranger, ends, forward, answer):
    with memfd() as ledger, memfd() as file:
        words = np.frombuffer(mmap.mmap(ledger.fileno(), 4096), np.uint64)
        words[8 + 5] = 9 << 2 | 1
        data = packet([segment(serial=9, slot=5)], [tensor()], flags=HAS_LEDGER, cost=4)
        stranger.send(data, [ledger, file])
    with receive(stranger.channel) as arrived:
        assert (words[0], words[8 + 5]) == (4, 9 << 2 | 1)
        if forward:
            ends[0].send([arrived])
    assert words[8 + 5] == 9 << 2 | answer


def test_a_receiver_that_scribbles_in_the_ledger_cannot_harm_the_sender(stranger):
    array = np.ones(1 << 16, np.uint8)
    for _ in range(10):
        stranger.channel.send([array], timeout=5)
        _, (ledger, items), _, _ = socket.recv_fds(stranger.socket, 65536, 2)
        assert holds(np.frombuffer(os.pread(items, array.size, 0), np.uint8), 1)
        with pytest.raises(PermissionError):
            os.ftruncate(items, 0)
        os.pwrite(ledger, os.urandom(4096), 0)
        os.close(ledger)
        os.close(items)


def test_the_message_of_release_1_0_still_opens(stranger):
    """A lent snapshot, a read-only view of shared memory, and two inline tensors."""
    snapshot = np.arange(20000, dtype=np.int32)
    matrix = np.arange(12.0).reshape(3, 4)
    with memfd() as ledger, memfd(snapshot, 81920) as first, memfd(matrix) as second:
        stranger.send((SAMPLES / "version1.message").read_bytes(), [ledger, first, second])
    tensors, meta = stranger.channel.recv(0)
    expected = [snapshot, matrix[::-1, 1::2], np.array([True, False]), np.empty((0, 2), np.float16)]
    for arrived, array in zip(tensors, expected, strict=True):
        np.testing.assert_array_equal(arrived, array, strict=True)
    assert meta == b"sample" and tensors[1].readonly


def test_the_description_of_release_1_0_still_opens():
    matrix = np.arange(12.0).reshape(3, 4)
    with memfd(matrix) as file:
        opened = ts.from_fd(file.fileno(), (SAMPLES / "version1.description").read_bytes())
    np.testing.assert_array_equal(opened, matrix[::-1, 1::2], strict=True)
