"""Channels in an event loop.

Each coroutine tries its call with no timeout, and otherwise waits for a descriptor. A message moves
only inside such a try, with no await between it and the return, so a cancellation loses nothing.
"""

import asyncio
import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from ._native import Channel, Listener

_Result = TypeVar("_Result")

# A wait ends this often, to notice a close, and so that finished releases return their segments.
SLICE = 0.1

# By the ids of a channel and a loop. A lock lives while a send uses it, and that holds both.
_turns: weakref.WeakValueDictionary[tuple[int, int], asyncio.Lock] = weakref.WeakValueDictionary()


async def _ready(fd: int, *, to_write: bool) -> None:
    loop = asyncio.get_running_loop()
    add, remove = (
        (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)
    )
    event = asyncio.Event()
    # A loop has one callback for each descriptor, and must not watch one that close() may free.
    own = os.dup(fd)
    timer = loop.call_later(SLICE, event.set)
    try:
        add(own, event.set)
        await event.wait()
    finally:
        timer.cancel()
        remove(own)
        os.close(own)


async def _retry(
    attempt: Callable[[], _Result], fileno: Callable[[], int], *, to_write: bool = False
) -> _Result:
    while True:
        try:
            return attempt()
        except TimeoutError:
            pass
        await _ready(fileno(), to_write=to_write)


async def send(channel: Channel, tree: object, **options: Any) -> None:
    """Tasks take turns, so their messages keep their order and a large one is not passed over."""
    async with _turns.setdefault((id(channel), id(asyncio.get_running_loop())), asyncio.Lock()):
        await _retry(
            lambda: channel.send(tree, timeout=0, **options), channel.room_fileno, to_write=True
        )


async def recv(channel: Channel, **options: Any) -> tuple[Any, bytes]:
    return await _retry(lambda: channel.recv(timeout=0, **options), channel.fileno)


async def accept(listener: Listener) -> Channel:
    return await _retry(lambda: listener.accept(timeout=0), listener.fileno)
