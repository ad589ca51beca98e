"""prefetch for paddle.io.DataLoader."""

import importlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._native import Tensor, reinterpret, view
from ._prefetch_source import Source, Workers, WorkerSource
from ._prefetch_transport import LEAST_SHARED_BYTES, Parcel, Sender
from ._prefetch_upload import Staged

np = importlib.import_module("numpy")
paddle = importlib.import_module("paddle")
collation = importlib.import_module("paddle.io.dataloader.collate")

_KINDS = {np.ndarray: "numpy", paddle.Tensor: "paddle", Tensor: "tensorspan"}


def _stack(samples: Sequence[Any], sender: Sender) -> Any:
    """Paddle's default collation, with large arrays stacked in shared memory."""
    first = samples[0]
    if type(first) is np.ndarray and len(samples) * first.nbytes >= LEAST_SHARED_BYTES:
        types = {getattr(sample, "dtype", None) for sample in samples}
        if len(types) == 1 and first.dtype.kind in "biufc" and first.dtype.isnative:
            memory = sender.empty(len(samples) * first.nbytes, "numpy")
            return np.stack(samples, out=memory.view(first.dtype).reshape(-1, *first.shape))
    elif isinstance(first, Mapping):
        return {key: _stack([sample[key] for sample in samples], sender) for key in first}
    elif isinstance(first, list | tuple) and len({len(sample) for sample in samples}) == 1:
        return [_stack(field, sender) for field in zip(*samples, strict=True)]
    return collation.default_collate_fn(samples)


def _as_delivered(field: Any) -> Any:
    """What Paddle's transport makes of a batch: lists, dicts, and its own tensors for arrays."""
    if isinstance(field, np.ndarray) and field.dtype == np.uint16:  # Paddle's name for bfloat16
        return Staged(reinterpret(np.array(field, order="C"), field.shape, "bfloat16"), "paddle")
    if isinstance(field, np.ndarray):
        return Staged(view(np.require(field, requirements="C")), "paddle")
    if isinstance(field, paddle.Tensor):
        return Staged(view(field, detach=True), "paddle")
    if isinstance(field, Mapping):
        return {key: _as_delivered(value) for key, value in field.items()}
    if isinstance(field, Sequence) and not isinstance(field, str | bytes):
        return [_as_delivered(item) for item in field]
    return field


class _Opaque:
    """Paddle looks into every sequence and mapping that arrives."""

    def __init__(self, batch: object) -> None:
        self.batch = batch


class _Collate(NamedTuple):
    """The workers' collate_fn, around the user's or Paddle's."""

    collate: Callable[[Any], Any]
    senders: list[Sender]

    def __call__(self, samples: Any) -> list[Any]:
        sender = self.senders[paddle.io.get_worker_info().id]
        is_default = self.collate is collation.default_collate_fn
        batch = _stack(samples, sender) if is_default else self.collate(samples)
        # Paddle takes a batch with no array for the end of the epoch.
        return [np.zeros(1, np.int32), Parcel(sender, _Opaque(_as_delivered(batch)), _KINDS)]


def _stop(iterator: Any) -> None:
    """An iterator's own thread keeps it alive, so Paddle never stops one that is dropped."""
    iterator._try_shutdown_all()


class _Workers(Workers):
    def redirect(self, senders: list[Sender], to_gpu: bool) -> None:
        loader = self.loader
        usual = "default_collate_fn" if loader.auto_collate_batch else "default_convert_fn"
        loader.collate_fn = _Collate(loader.collate_fn or getattr(collation, usual), senders)
        loader.use_shared_memory = loader.use_buffer_reader = False

    def start_epoch(self) -> None:
        # After an unfinished epoch, Paddle's reader would begin the next with a stale batch.
        self.is_reusable = False
        is_first = self.iterator is None
        super().start_epoch()
        if is_first:
            weakref.finalize(self, _stop, self.iterator)

    def next_batch(self) -> Any:
        try:
            return next(self.iterator)[1].batch
        except StopIteration:
            self.is_reusable = True
            raise


class _WithoutWorkers(Source):
    def open(self, gpu: str | None) -> Iterator[Any]:
        iterator = iter(self.loader)
        try:
            yield from iterator
        finally:
            iterator._exit_thread_expectedly()


def source_of(loader: Any) -> Source:
    is_plain = type(loader).__iter__ is paddle.io.DataLoader.__iter__
    if not is_plain or not paddle.in_dynamic_mode() or len(loader.places) > 1:
        source = Source(loader)
    elif loader.num_workers == 0:
        source = _WithoutWorkers(loader)
    else:
        source = WorkerSource(loader, _Workers, loader._persistent_workers)
        source.is_staged = True
        place = loader.places[0]
        if loader.use_buffer_reader and place.is_gpu_place():
            source.device = f"cuda:{place.gpu_device_id()}"
    source.framework = "paddle"
    return source
