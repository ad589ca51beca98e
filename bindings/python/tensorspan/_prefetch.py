"""tensorspan.prefetch: the same batches by a quicker way, already where they are needed."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Self

from ._prefetch_source import Source
from ._prefetch_upload import Upload, Uploader

# The module of each framework's DataLoader, and ours for it.
_LOADERS = {"torch.utils.data": "._prefetch_torch", "paddle.io": "._prefetch_paddle"}


def _source_of(loader: Iterable[Any]) -> Source:
    for theirs, ours in _LOADERS.items():
        if theirs in sys.modules and isinstance(loader, sys.modules[theirs].DataLoader):
            source: Source = importlib.import_module(ours, __package__).source_of(loader)
            return source
    return Source(loader)


class _Epoch:
    """One pass. Like a loader's own iterator, it can go on after a batch has raised."""

    def __init__(self, source: Source, batches: Iterator[Any], uploader: Uploader) -> None:
        self._source = source
        self._batches = batches
        self._uploader = uploader
        self._latest: Upload | None = None
        self._ahead: Upload | Exception | None = None

    def _start_next(self) -> Upload:
        latest, self._latest = self._latest, None
        if latest and self._source.may_refill:
            latest.synchronize()
        batch = next(self._batches)
        if latest:  # or a loop that never waits for the GPU would hold any number of batches
            latest.synchronize()
        self._latest = self._uploader.start(batch)
        return self._latest

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._source)

    def __next__(self) -> Any:
        upload, self._ahead = self._ahead, None
        if isinstance(upload, Exception):
            try:
                raise upload
            finally:
                del upload  # or its traceback would hold it, and this object, in a cycle
        upload = upload or self._start_next()
        batch = upload.finish()
        if self._source.may_read_ahead and upload.is_to_gpu:
            try:
                self._ahead = self._start_next()
            except StopIteration:
                self._batches = iter(())
            except Exception as error:  # it belongs after this batch
                self._ahead = error
        return batch


class Prefetcher:
    """What prefetch() gives. It has the loader's length and attributes."""

    def __init__(
        self, loader: Iterable[Any], framework: str | None, device: object, dtype: object
    ) -> None:
        if not isinstance(loader, Iterable) and not hasattr(loader, "__getitem__"):
            raise TypeError(f"loader must be iterable, not {type(loader).__qualname__}")
        self._loader = loader
        self._source = _source_of(loader)
        if device is None:
            device = self._source.device
        self._uploader = Uploader(framework, device, dtype, self._source.framework)

    def __iter__(self) -> Iterator[Any]:
        batches = self._source.open(self._uploader.gpu)
        if not self._uploader.converts and not self._source.is_staged:
            return batches
        return _Epoch(self._source, batches, self._uploader)

    def __len__(self) -> int:
        return len(self._source)

    def __bool__(self) -> bool:
        return bool(self._loader)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._loader, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)
