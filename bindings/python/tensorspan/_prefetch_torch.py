"""prefetch for torch.utils.data.DataLoader."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from ._native import Tensor
from ._prefetch_source import Source, Workers, WorkerSource
from ._prefetch_transport import LEAST_SHARED_BYTES, Parcel, Sender
from ._prefetch_upload import stage

torch = importlib.import_module("torch")
collation = importlib.import_module("torch.utils.data._utils.collate")


class _Collate:
    """The workers' collate_fn, around the user's or torch's."""

    def __init__(self, collate: Callable[[Any], Any], senders: list[Sender], to_gpu: bool) -> None:
        self._collate = collate
        self._senders = senders
        self._to_gpu = to_gpu

    def _sender(self) -> Sender:
        worker: int = torch.utils.data.get_worker_info().id
        return self._senders[worker]

    def _stack(self, samples: Sequence[Any], **options: object) -> Any:
        """torch's own stacking in a worker, with other memory for the result."""
        first = samples[0]
        is_dense = first.layout is torch.strided and not (first.is_nested or first.is_quantized)
        if type(first) is not torch.Tensor or not first.is_cpu or not is_dense:
            return collation.collate_tensor_fn(samples, **options)
        shape, nbytes = (len(samples), *first.shape), len(samples) * first.nbytes
        if nbytes < LEAST_SHARED_BYTES:
            return torch.stack(samples, out=first.new_empty(shape))
        memory = self._sender().empty(nbytes, "torch")
        return torch.stack(samples, out=memory.view(first.dtype).view(shape))

    def __call__(self, samples: Any) -> Parcel:
        # This is the worker's own copy of the map, which torch documents as the way to change the
        # default collation. So a custom collate_fn that calls default_collate gains too.
        if collation.default_collate_fn_map[torch.Tensor] is collation.collate_tensor_fn:
            collation.default_collate_fn_map[torch.Tensor] = self._stack
        batch = self._collate(samples)
        kinds: dict[type, str] = {torch.Tensor: "torch", Tensor: "tensorspan"}
        if "numpy" in sys.modules:
            kinds[sys.modules["numpy"].ndarray] = "numpy"
        return Parcel(self._sender(), stage(batch) if self._to_gpu else batch, kinds)


class _Workers(Workers):
    """torch stops them when its iterator goes."""

    def pins_for(self) -> str | None:
        pins = self.loader.pin_memory and torch.cuda.is_available()
        return f"cuda:{torch.cuda.current_device()}" if pins else None

    def redirect(self, senders: list[Sender], to_gpu: bool) -> None:
        self.loader.collate_fn = _Collate(self.loader.collate_fn, senders, to_gpu)
        if to_gpu:
            self.loader.pin_memory = False


def source_of(loader: Any) -> Source:
    # A subclass with its own way to iterate may keep state, which a copy would not update.
    is_plain = all(
        getattr(type(loader), method) is getattr(torch.utils.data.DataLoader, method)
        for method in ("__iter__", "_get_iterator")
    )
    if is_plain and loader.num_workers > 0:
        source: Source = WorkerSource(loader, _Workers, loader.persistent_workers)
    else:
        source = Source(loader)
    source.framework = "torch"
    # With no workers, the dataset and the loop draw from one random generator, in turns.
    source.may_read_ahead = loader.num_workers > 0
    return source
