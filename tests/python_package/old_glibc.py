"""Runs on the oldest glibc that the wheel names: loads every library, and uses the newest calls."""

import ctypes
import os
from pathlib import Path

import tensorspan as ts

libraries = [path for path in Path(ts.__file__).parent.rglob("*.so*") if path.stat().st_size > 100]
assert len(libraries) > 10
for path in libraries:
    ctypes.CDLL(path, os.RTLD_NOW)

items = os.urandom(8 << 20)
assert memoryview(ts.copy(items)) == items
sender, receiver = ts.Channel.pair()
sender.send([items])
(received,), _ = receiver.recv()
assert received.shared
assert memoryview(received) == items
print(os.confstr("CS_GNU_LIBC_VERSION"))
