"""Where prefetch gets its batches: any iterable as it is, or the workers of a copy of a loader."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Self

from ._prefetch_transport import Receiver, Sender


class Source:
    framework: str | None = None  # for the arrays of a framework that cannot go to the device
    device: str | None = None  # where the loader alone would put its batches, unless on the host
    may_read_ahead = True
    may_refill = True  # the memory of one batch with the next, while an upload still reads it
    is_staged = False  # its batches have Staged leaves even if nothing is to be converted

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __len__(self) -> int:
        return len(self.loader)

    def open(self, gpu: str | None) -> Iterator[Any]:
        """One epoch's batches, which will be uploaded to that GPU if there is one."""
        batches: Iterable[Any] = self.loader
        return iter(batches)


class Workers:
    """One set of worker processes, and their channels. Both end when this object does."""

    is_reusable = True  # for another epoch, if the loader's workers are persistent

    def __init__(self, loader: Any, gpu: str | None) -> None:
        self.iterator: Any = None
        self.loader = copy.copy(loader)
        self.loader._iterator = None  # the original's persistent workers
        self.receiver = Receiver(loader.num_workers, gpu or self.pins_for())
        self.redirect(self.receiver.senders, gpu is not None)

    def pins_for(self) -> str | None:
        """The GPU for which the loader alone would pin its batches."""
        return None

    def redirect(self, senders: list[Sender], to_gpu: bool) -> None:
        """Makes the copy of the loader send its batches through the channels."""
        raise NotImplementedError

    def start_epoch(self) -> None:
        self.iterator = iter(self.loader)
        self.receiver.close_senders()

    def next_batch(self) -> Any:
        return next(self.iterator)


class _WorkerEpoch:
    """It lets go of the workers at the end, even if the user keeps the iterator."""

    def __init__(self, workers: Workers, source: Source) -> None:
        workers.start_epoch()
        self._source = source
        self._workers: Workers | None = workers

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        if self._workers is None:
            raise StopIteration
        try:
            return self._workers.next_batch()
        except StopIteration:
            self._workers = None
        raise StopIteration


class WorkerSource(Source):
    may_refill = False  # a channel recycles only what every copy is done with

    def __init__(self, loader: Any, workers: type[Workers], persistent: bool) -> None:
        super().__init__(loader)
        self._make_workers = workers
        self._persistent = persistent
        self._kept: Workers | None = None

    def __len__(self) -> int:
        return len(copy.copy(self.loader))  # torch notes on a loader that it was asked

    def open(self, gpu: str | None) -> Iterator[Any]:
        if self._kept and not self._kept.is_reusable:
            self._kept = None
        workers = self._kept or self._make_workers(self.loader, gpu)
        epoch = _WorkerEpoch(workers, self)
        self._kept = workers if self._persistent else None
        return epoch
