"""The stored messages in samples/, and how they were made.

Run this with a release on the path. `write NAME...` stores those messages as that release sends
them. `read` stores what it makes of every one, in a file named after the release.
"""

import contextlib
import json
import os
import socket
import struct
import sys
from pathlib import Path

import numpy as np
import tensorspan as ts
from wire import BODY_IN_FILE, HAS_LEDGER, memfd

SAMPLES = Path(__file__).parent / "samples"
LOD = [[0, 2, 3], [0, 1, 1, 3]]


def shared_view():
    view = np.asarray(ts.copy(np.arange(12.0).reshape(3, 4), shared=True))[::-1, 1::2]
    view.flags.writeable = False
    return view


def rows():
    return ts.view(np.arange(6, dtype=np.int16).reshape(3, 2)).with_lod(LOD)


def tree():
    weight = np.arange(3, dtype=np.uint8)
    return {"w": weight, "tied": (weight,), 7: [None, True, -2, 1 << 64, 0.5, 1j, "é", b"\xff"]}


# Release 1.0 wrote the first four, and release 1.1 the rest.
MESSAGES = {
    "nothing": lambda: [],
    "inline": lambda: (np.arange(3), b"bytes", np.float64(2), np.empty((2, 0), np.float16)),
    "segments": lambda: [np.ones(1 << 17, bool), shared_view(), np.ones(2500), np.zeros(2500)],
    "many": lambda: [np.ones((1, index), np.uint8) for index in range(20)],
    "tied": lambda: [np.arange(3)] * 2,
    "lod": lambda: [rows()],
    "tree": tree,
}


def path_of(name):
    return SAMPLES / f"{name}.message"


@contextlib.contextmanager
def bare_pair():
    bare, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with bare, ts.Channel.adopt(other.detach()) as channel:
        yield bare, channel


def segment_offsets(packet):
    return range(64, 64 + 64 * struct.unpack_from("=I", packet, 8)[0], 64)


def write(name):
    """The packet, without what differs between runs: random ids, and a cost that `ulimit` moves."""
    with bare_pair() as (bare, channel):
        channel.send(MESSAGES[name](), meta=b"meta")
        data, fds, _, _ = socket.recv_fds(bare, 65536, 64)
    for fd in fds:
        os.close(fd)
    packet = bytearray(data)
    packet[32:56] = bytes(24)
    for offset in segment_offsets(packet):
        packet[offset : offset + 16] = offset.to_bytes(16, "little")
    return bytes(packet)


def read(name):
    """What recv() gives for a stored packet, with zeros in its segments."""
    packet = path_of(name).read_bytes()
    assert packet[6] & (HAS_LEDGER | BODY_IN_FILE) == HAS_LEDGER
    sizes = [struct.unpack_from("=q", packet, at + 32)[0] for at in segment_offsets(packet)]
    with bare_pair() as (bare, channel), contextlib.ExitStack() as stack:
        files = [stack.enter_context(memfd(size=size)) for size in (4096, *sizes)]
        socket.send_fds(bare, [packet], [file.fileno() for file in files])
        return channel.recv(0)


def summary(name):
    """Of each tensor: its layout, its first bytes, and the first tensor at its address."""
    try:
        tensors, meta = read(name)
    except OSError as error:
        return str(error)
    addresses = [tensor.data_ptr for tensor in tensors]
    return f"{meta} " + ", ".join(
        f"{t.dtype}{t.shape}{t.strides} {t.readonly} {np.asarray(t).tobytes()[:24].hex()} "
        f"@{addresses.index(t.data_ptr)}"
        for t in tensors
    )


if __name__ == "__main__":
    if sys.argv[1] == "write":
        for each in sys.argv[2:]:
            path_of(each).write_bytes(write(each))
    else:
        text = json.dumps({each: summary(each) for each in MESSAGES}, indent=2)
        (SAMPLES / f"read_by_{ts.__version__}.json").write_text(text + "\n")
