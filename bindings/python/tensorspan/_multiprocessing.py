"""Channels and shared Tensors through multiprocessing, which passes their descriptors."""

import os
import weakref
from multiprocessing import context, reduction
from typing import Any, Protocol

from ._native import Channel, Tensor, from_fd, to_fd


class _Passed(Protocol):
    """What multiprocessing makes of a descriptor."""

    def detach(self) -> int: ...


def _fetch(passed: _Passed) -> int:
    try:
        return passed.detach()
    except (FileNotFoundError, ConnectionError, EOFError) as error:
        raise ConnectionError(
            "multiprocessing fetches a descriptor from its sender, which has exited or has given "
            "it out already; keep the sender alive until then, or use a tensorspan.Channel"
        ) from error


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
    launch = context.get_spawning_popen()
    try:
        return _load_tensor, (reduction.DupFd(fd), description)
    finally:
        if launch is None:
            os.close(fd)
        else:
            _close_once_inherited(fd, tensor, launch)


def _load_tensor(passed: _Passed, description: bytes) -> Tensor:
    fd = _fetch(passed)
    try:
        return from_fd(fd, description)
    finally:
        os.close(fd)


def _reduce_channel(channel: Channel) -> tuple[Any, ...]:
    return _load_channel, (reduction.DupFd(channel.fileno()), channel._max_bytes or None)


def _load_channel(passed: _Passed, max_bytes: int | None) -> Channel:
    fd = _fetch(passed)
    try:
        return Channel.adopt(fd, max_bytes=max_bytes)
    except BaseException:
        os.close(fd)
        raise


def register() -> None:
    reduction.ForkingPickler.register(Tensor, _reduce_tensor)
    reduction.ForkingPickler.register(Channel, _reduce_channel)
