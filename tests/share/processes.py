"""Child processes, and what a process holds of the system."""

import contextlib
import ctypes
import multiprocessing
import os
import resource
import select
import signal

import numpy as np
import tensorspan as ts

PATIENCE = 60  # seconds; only a failing test waits this long
NOBODY = 65534  # a user with no privileges
LARGE = 1 << 17  # bytes that get a segment of their own


@contextlib.contextmanager
def child(function, *args, method="fork", exitcode=0):
    """Runs `function` in another process, which must have ended as stated when the block has."""
    process = multiprocessing.get_context(method).Process(target=function, args=args)
    process.start()
    try:
        yield process
        process.join(PATIENCE)
        assert process.exitcode == exitcode
    finally:
        process.kill()
        process.join()
        process.close()


@contextlib.contextmanager
def peer(function, *args, exitcode=0, **options):
    """A channel to a forked process that runs `function(its_end, *args)`."""
    near, far = ts.Channel.pair(**options)

    def main():
        near.close()
        function(far, *args)

    with child(main, exitcode=exitcode), near:
        far.close()
        yield near


def run(function, *args, **options):
    with child(function, *args, **options):
        pass


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def filled(value, nbytes=LARGE):
    return np.full(nbytes, value, np.uint8)


def holds(tensor, value):
    return tensor.size > 0 and bool((np.asarray(tensor) == value).all())


def receive(channel):
    """The only tensor of the next message."""
    (tensor,), _ = channel.recv(PATIENCE)
    return tensor


def limit_descriptors(limit):
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def mappings():
    with open("/proc/self/maps") as maps:
        return sum("memfd:tensorspan" in line for line in maps)


def mapped_bytes():
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if "memfd:tensorspan" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def resident_bytes():
    """Without the pages of code, which a forked child goes on faulting in."""
    with open("/proc/self/status") as status:
        lines = [line for line in status if line.startswith(("RssAnon", "RssShmem"))]
    assert len(lines) == 2
    return sum(int(line.split()[1]) * 1024 for line in lines)


class Obituaries:
    """Hears from the kernel when a segment's memory is freed, whoever held it last."""

    IN_DELETE_SELF = 0x400
    EVENT_SIZE = 16

    def __init__(self):
        self.libc = ctypes.CDLL(None)
        self.fd = self.libc.inotify_init1(os.O_CLOEXEC)
        assert self.fd >= 0
        self.awaited = set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        os.close(self.fd)

    def watch(self, pid):
        """Awaits every segment that a process has a descriptor of now."""
        for entry in list(os.scandir(f"/proc/{pid}/fd")):
            with contextlib.suppress(FileNotFoundError):
                if "memfd:tensorspan" in os.readlink(entry):
                    path = os.fsencode(entry)
                    self.awaited.add(
                        self.libc.inotify_add_watch(self.fd, path, self.IN_DELETE_SELF)
                    )
        assert self.awaited and -1 not in self.awaited

    def all_freed(self, timeout=PATIENCE):
        while self.awaited and select.select([self.fd], [], [], timeout)[0]:
            event = os.read(self.fd, self.EVENT_SIZE)
            self.awaited.discard(int.from_bytes(event[:4], "little"))
        return not self.awaited
