"""A second writer of the wire format, which follows docs/wire-format.md and checks nothing."""

import ctypes
import fcntl
import os
import struct

HAS_LEDGER, BODY_IN_FILE = 1, 2
READONLY, STRIDED, HAS_LOD = 1, 2, 4
INLINE = -1
UINT8 = 0x10801

# Pythons that were built against an old libc have no names for these.
MFD_ALLOW_SEALING, F_ADD_SEALS = 2, 1033
SEAL, SHRINK, GROW, WRITE = 1, 2, 4, 8
SEALS = SEAL | SHRINK | GROW


def memfd(data=b"", size=4096, seals=SEALS):
    file = os.fdopen(ctypes.CDLL(None).memfd_create(b"test", MFD_ALLOW_SEALING), "r+b", 0)
    file.write(data)
    file.truncate(size)
    fcntl.fcntl(file, F_ADD_SEALS, seals)
    return file


def padded(data):
    return data + bytes(-len(data) % 8)


def segment(size=4096, serial=0, slot=0, device_type=1, flags=0, fence=0, gpu=b""):
    return struct.pack(
        "=16s16sqQIiII", os.urandom(16), gpu, size, serial, slot, device_type, flags, fence
    )


def tensor(shape=(4,), strides=None, segment=0, dtype=UINT8, offset=0, flags=0, ndim=None):
    axes = [*shape, *(strides or ())]
    flags |= STRIDED if strides else 0
    ndim = len(shape) if ndim is None else ndim
    return struct.pack(f"=iIiIq{len(axes)}q", segment, dtype, ndim, flags, offset, *axes)


def lod(*levels, count=None):
    """What follows a tensor that has HAS_LOD."""
    offsets = [offset for level in levels for offset in level]
    words = [len(levels), len(offsets) if count is None else count, *map(len, levels), *offsets]
    return struct.pack(f"={len(words)}q", *words)


def node(kind, count, data=b""):
    return struct.pack("=BI", kind, count) + data


def packet(segments=(), tensors=(), meta=b"", items=b"", tree=b"", **changes):
    body = b"".join([*segments, *tensors, padded(tree), padded(meta), padded(items)])
    header = {
        "magic": b"TSPN",
        "version": 2 if tree else 1,
        "flags": 0,
        "segment_count": len(segments),
        "tensor_count": len(tensors),
        "body_size": len(body),
        "meta_size": len(meta),
        "cost": 0,
        "ledger": os.urandom(16),
        "tree_size": len(tree),
    }
    return struct.pack("=4sHHIIqqq16sQ", *(header | changes).values()) + body
