"""Turns a crash into a failure that names the check. A wrong bridge often ends its process."""

import mmap
import os
import signal
import sys

# The check that is running. Parent and child share it.
_current = mmap.mmap(-1, 512)


def note(text: str) -> None:
    _current[:] = text.encode()[: len(_current)].ljust(len(_current))


def supervise() -> None:
    """Returns in a child process, and exits when that has. Call it before a framework starts."""
    sys.stdout.flush()
    note("loading the frameworks")
    if not (child := os.fork()):
        return
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL):
        print(f"FAILED {_current[:].decode(errors='replace').strip()}")
        print(
            f"    {signal.Signals(-status).name}: the bridge may omit an alignment or another need"
        )
    sys.exit(status != 0)
