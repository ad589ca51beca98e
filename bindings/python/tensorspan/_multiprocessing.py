"""Channels and shared Tensors through multiprocessing, by descriptor."""

import contextlib
import os
import weakref
from multiprocessing import context, reduction, util
from typing import Any, Protocol

from ._courier import PATIENCE, courier
from ._native import Channel, Tensor, from_fd, to_fd


class _Passed(Protocol):
    def detach(self) -> int: ...


def _pass(fd: int) -> _Passed:
    """A process that is being started inherits the descriptor. Any other has to fetch it."""
    return reduction.DupFd(fd) if context.get_spawning_popen() else courier.keep(fd)


def _close_once_inherited(fd: int, tensor: Tensor, launch: Any) -> None:
    """A starting process inherits `fd` only after pickling, and nothing announces that moment."""
    close = weakref.finalize(launch, os.close, fd)
    launching = weakref.ref(launch)
    # A finished Process is often kept for long, and must not keep the memory.
    weakref.finalize(tensor, lambda: hasattr(launching(), "pid") and close())


def _reduce_tensor(tensor: Tensor) -> str | tuple[Any, ...]:
    if not tensor.shared:
        return tensor.__reduce_ex__(4)
    fd, description = to_fd(tensor)
    try:
        return _load_tensor, (_pass(fd), description)
    finally:
        if launch := context.get_spawning_popen():
            _close_once_inherited(fd, tensor, launch)
        else:
            os.close(fd)


def _load_tensor(passed: _Passed, description: bytes) -> Tensor:
    fd = passed.detach()
    try:
        return from_fd(fd, description)
    finally:
        os.close(fd)


def _reduce_channel(channel: Channel) -> tuple[Any, ...]:
    return _load_channel, (_pass(channel.fileno()), channel._max_bytes or None)


def _load_channel(passed: _Passed, max_bytes: int | None) -> Channel:
    fd = passed.detach()
    try:
        return Channel.adopt(fd, max_bytes=max_bytes)
    except BaseException:
        os.close(fd)
        raise


def _flush(reference: "weakref.ref[Channel]") -> None:
    channel = reference()
    if channel is not None and not channel.closed:
        with contextlib.suppress(BrokenPipeError):
            channel.flush(PATIENCE)


def flush_at_exit(channel: Channel) -> None:
    """Unlike atexit, this also runs in a worker that was forked."""
    util.Finalize(channel, _flush, (weakref.ref(channel),), exitpriority=0)


def register() -> None:
    reduction.ForkingPickler.register(Tensor, _reduce_tensor)
    reduction.ForkingPickler.register(Channel, _reduce_channel)
