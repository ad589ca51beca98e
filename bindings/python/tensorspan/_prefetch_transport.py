"""Batches from a loader's workers to its parent, with their tensors on a channel.

A worker's collate function returns a Parcel, which the loader puts on its own queue. Pickling the
Parcel sends the tensors, and unpickling it receives them and gives the batch. So each channel is
read in the order in which it was written, even for batches that the loader discards, and a full
channel holds up only the queue's feeder thread, never the worker's exit.
"""

import io
import itertools
import os
import pickle
import weakref
from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, NoReturn

from ._native import Channel, Tensor, to, view

# A smaller batch of tensors travels inside the message, so it gains nothing from shared memory.
LEAST_SHARED_BYTES = 16384
_MOST_TENSORS = 4096  # in a message; any more are pickled
_PROTOCOL = 4

_Reduction = str | tuple[Any, ...]


def host_view(obj: object) -> Tensor | None:
    """A Tensor over the object, if it is one that a channel carries without loss."""
    if getattr(obj, "__dict__", None):  # attributes that the user has set
        return None
    try:
        tensor = view(obj)
    except (BufferError, TypeError):
        return None
    return tensor if tensor.device in ("cpu", "pinned") else None


# ---- In a worker


class Sender(NamedTuple):
    """One worker's end."""

    receiver: int
    worker: int
    channel: Channel

    def empty(self, nbytes: int, framework: str) -> Any:
        """Bytes of recycled shared memory, which will be sent with no copy."""
        return to(self.channel.empty(nbytes, "uint8"), framework)


def _sent_tensor(index: int, axes: list[int] | None, framework: str) -> NoReturn:
    """Stands in a pickle for a tensor of the message. _Unpickler replaces it."""
    raise pickle.UnpicklingError("only tensorspan.prefetch can open this pickle")


class Parcel:
    """A pickled batch of any type, and the tensors that were taken out of it."""

    def __init__(self, sender: Sender, batch: object, kinds: Mapping[type, str]) -> None:
        """`kinds` gives the framework of each type of tensor."""
        self._sender = sender
        self._kinds = kinds
        self._tensors: list[Tensor] = []
        file = io.BytesIO()
        pickler = ForkingPickler(file, _PROTOCOL)
        # A pickler reads its table when it is made, so the entries are changed in place.
        table: Any = pickler.dispatch_table
        self._usual = {kind: table[kind] for kind in kinds if kind in table}
        table.update(dict.fromkeys(kinds, self._reduce_tensor))
        pickler.dump(batch)
        self._pickled = file.getvalue()

    def _reduce_tensor(self, obj: Any) -> _Reduction:
        tensor = host_view(obj) if len(self._tensors) < _MOST_TENSORS else None
        if tensor is None:
            usual = self._usual.get(type(obj))
            reduced: _Reduction = usual(obj) if usual else obj.__reduce_ex__(_PROTOCOL)
            return reduced
        # A snapshot is row-major, so a layout such as channels-last is kept by sorting the axes.
        strides, axes = tensor.strides, None
        if list(strides) != sorted(strides, reverse=True) and min(strides) > 0:
            order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
            tensor, axes = tensor.permute(order), sorted(order, key=order.__getitem__)
        self._tensors.append(tensor)
        return _sent_tensor, (len(self._tensors) - 1, axes, self._kinds[type(obj)])

    def __reduce__(self) -> _Reduction:
        receiver, worker, channel = self._sender
        try:
            channel.send(self._tensors)
        except Exception as error:  # a queue would drop the batch, and the loop would wait for it
            return _fail, (f"worker {worker} could not send a batch: {error!r}",)
        finally:
            self._tensors.clear()
        return _receive, (receiver, worker, self._pickled)


# ---- In the parent


class Receiver:
    """The parent's ends, one for each worker."""

    def __init__(self, workers: int, pin_for: str | None) -> None:
        """`pin_for` is the GPU that registers the tensors as pinned memory, if any."""
        key = next(_keys)
        # The loader bounds how far a worker runs ahead.
        pairs = [Channel.pair(max_bytes=1 << 60) for _ in range(workers)]
        self.channels = [ours for ours, _ in pairs]
        self.senders = [Sender(key, worker, pairs[worker][1]) for worker in range(workers)]
        _receivers[key] = self
        for channel in self.channels if pin_for else ():
            channel.pin_memory(pin_for)

    def close_senders(self) -> None:
        """For when the workers have started, and have their own copies."""
        for sender in self.senders:
            sender.channel.close()

    def close(self) -> None:
        for channel in self.channels:
            channel.close()


_keys = itertools.count()
_receivers: weakref.WeakValueDictionary[int, Receiver] = weakref.WeakValueDictionary()


def _close_inherited_receivers() -> None:
    """A child's copy of an end would keep unread batches alive, for as long as the child lives."""
    for receiver in list(_receivers.values()):
        receiver.close()


os.register_at_fork(after_in_child=_close_inherited_receivers)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, tensors: list[Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._tensors = tensors

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != (__name__, _sent_tensor.__name__):
            return super().find_class(module, name)
        tensors = self._tensors  # a bound method would make a cycle through the memo

        def open_tensor(index: int, axes: list[int] | None, framework: str) -> Any:
            tensor = tensors[index] if axes is None else tensors[index].permute(axes)
            return tensor if framework == "tensorspan" else to(tensor, framework, copy=None)

        return open_tensor


def _fail(message: str) -> NoReturn:
    raise RuntimeError(message)


def _receive(key: int, worker: int, pickled: bytes) -> Any:
    try:
        tensors, _ = _receivers[key].channels[worker].recv()
    except (OSError, EOFError) as error:  # Paddle would take an OSError for an empty queue
        raise RuntimeError(f"a batch from worker {worker} could not be received") from error
    return _Unpickler(pickled, tensors).load()
