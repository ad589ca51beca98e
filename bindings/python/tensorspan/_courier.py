"""Descriptors for multiprocessing's queues, whose pipes carry only bytes.

The queue carries a ticket, with which the receiver fetches the descriptor from a thread of the
sender. multiprocessing has such a thread too, but gives up the moment that its process ends, which
loses whatever a worker put last. This one stays for the receiver, and makes no file.
"""

import contextlib
import os
import resource
import socket
import struct
import threading
import time
from multiprocessing import process, util
from typing import NamedTuple

PATIENCE = 10.0  # seconds that an ending worker waits for the next fetch
TOKEN_SIZE = 16

# Nothing tells of a pipe that was closed unread, so the oldest tickets lapse beyond this many.
MOST_WAITING = 4096


def _most_waiting() -> int:
    return min(MOST_WAITING, resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4)


def _is_this_user(peer: socket.socket) -> bool:
    _, uid, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(uid == os.geteuid())


class Ticket(NamedTuple):
    address: bytes
    token: bytes

    def detach(self) -> int:
        """The descriptor, once. Named as in multiprocessing's own wrappers."""
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as sender,
            contextlib.suppress(ConnectionError),
        ):
            sender.settimeout(None)
            sender.connect(self.address)
            if _is_this_user(sender):
                sender.send(self.token, socket.MSG_NOSIGNAL)
                reply, fds, _, _ = socket.recv_fds(sender, 1, 1)
                if fds:
                    return fds[0]
                if reply:
                    raise OSError("no descriptor is free for shared memory; raise `ulimit -n`")
        raise ConnectionError(
            "a descriptor in a multiprocessing queue is fetched from its sender, which has ended, "
            "has given it out already, or had too many unread; get it sooner, and before joining "
            "the sender, or use a Channel"
        )


class _Courier:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.waiting: dict[bytes, int] = {}
        self.listener: socket.socket | None = None

    def keep(self, fd: int) -> Ticket:
        """A ticket for a copy of `fd`."""
        with self.changed:
            if self.listener is None:
                listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                listener.settimeout(None)
                listener.bind(b"\0tensorspan-" + os.urandom(16).hex().encode())
                listener.listen()
                threading.Thread(None, self.serve, "tensorspan", (listener,), daemon=True).start()
                self.listener = listener
            while len(self.waiting) >= _most_waiting():
                os.close(self.waiting.pop(next(iter(self.waiting))))
            token = os.urandom(TOKEN_SIZE)
            self.waiting[token] = os.dup(fd)
            return Ticket(self.listener.getsockname(), token)

    def serve(self, listener: socket.socket) -> None:
        while True:
            try:
                with listener.accept()[0] as receiver:
                    if _is_this_user(receiver):
                        receiver.settimeout(PATIENCE)
                        self.hand_over(receiver, receiver.recv(TOKEN_SIZE))
            except OSError:  # the receiver has died, or this process has no descriptor free
                time.sleep(0.01)

    def hand_over(self, receiver: socket.socket, token: bytes) -> None:
        with self.changed:
            if token in self.waiting:
                try:
                    socket.send_fds(receiver, [b"\0"], [self.waiting[token]])
                finally:
                    os.close(self.waiting.pop(token))
                    self.changed.notify_all()

    def linger(self) -> None:
        """The main process does not: it has joined everyone who could come."""
        with self.changed:
            while self.waiting and process.parent_process() and self.changed.wait(PATIENCE):
                pass

    def linger_at_exit(self) -> None:
        # After the queues' own finalizers, at -5, have pickled what was put.
        util.Finalize(None, self.linger, exitpriority=-10)

    def forget_parent(self) -> None:
        for fd in self.waiting.values():
            os.close(fd)
        if self.listener is not None:
            self.listener.close()
        self.changed, self.waiting, self.listener = threading.Condition(), {}, None


courier = _Courier()
courier.linger_at_exit()
util.register_after_fork(courier, _Courier.linger_at_exit)
os.register_at_fork(
    before=lambda: courier.changed.acquire(),
    after_in_parent=lambda: courier.changed.release(),
    after_in_child=courier.forget_parent,
)
