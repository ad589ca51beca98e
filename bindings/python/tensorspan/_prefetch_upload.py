"""Converting a batch, and uploading it on a stream of its own.

Each upload first waits for the consumer's stream, and that stream later waits for the upload. So a
batch's memory, which the framework allocated on the upload stream, is never reused under the
consumer's work, and the upload of one batch overlaps with the work on the one before it.
"""

import contextlib
import functools
import importlib
import numbers
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ._native import Stream, Tensor, current_stream, empty, flatten, framework_of, to, view
from ._prefetch_transport import host_view

_HAVE_STREAMS = ("torch", "paddle", "cupy")  # that a program can choose
_PROTOCOLS = ("__dlpack__", "__cuda_array_interface__")
_Guard = Callable[[], contextlib.AbstractContextManager[object]]


class Staged:
    """A leaf from a worker, which stays a Tensor until it is where it is needed."""

    def __init__(self, tensor: Tensor, framework: str) -> None:
        self.tensor = tensor
        self.framework = framework

    def __reduce__(self) -> tuple[Any, ...]:
        return Staged, (self.tensor, self.framework)


def _framework_of(leaf: Any) -> str | None:
    """None for what is not a tensor. Arrays of text, records or objects are not, and neither is
    what merely has a buffer or an array interface, such as a NumPy scalar or an image."""
    if isinstance(leaf, Staged):
        return leaf.framework
    if leaf is None or isinstance(leaf, str | bytes | numbers.Number):
        return None
    try:
        framework = framework_of(leaf)
    except TypeError:
        return None
    if framework in ("numpy", "python") and not any(hasattr(leaf, name) for name in _PROTOCOLS):
        return None
    if framework == "numpy" and (leaf.dtype.kind in "OSUTMm" or leaf.dtype.names):
        return None
    return framework


def stage(batch: object) -> object:
    """In a worker: marks the leaves that the parent will upload."""
    leaves, rebuild = flatten(batch)
    staged = {}
    for leaf in leaves:
        framework = _framework_of(leaf)
        if framework and (tensor := host_view(leaf)) is not None:
            staged[id(leaf)] = Staged(tensor, framework)
    return rebuild(staged.get(id(leaf), leaf) for leaf in leaves)


@functools.lru_cache(maxsize=64)
def _torchs_own(current: Stream, device: str) -> Any:
    """torch's object for its current stream, which torch is slow to give."""
    del current
    return importlib.import_module("torch").cuda.current_stream(device)


class _OnTorchStream:
    """As torch.cuda.stream(), without asking which stream is current."""

    def __init__(self, cuda: Any, stream: Any, consumer: Any) -> None:
        self._cuda, self._stream, self._consumer = cuda, stream, consumer
        self._gpu = cuda.current_device()  # setting a stream selects its GPU too

    def __enter__(self) -> None:
        self._cuda.set_stream(self._stream)

    def __exit__(self, *_: object) -> None:
        self._cuda.set_stream(self._consumer)
        if self._gpu != self._consumer.device_index:
            self._cuda.set_device(self._gpu)


@functools.lru_cache(maxsize=64)
def _upload_stream(framework: str, gpu: int, consumer: Stream) -> _Guard:
    """What makes a second stream current. There is one for each consumer's stream, and it is kept,
    since frameworks cache memory by stream."""
    module = importlib.import_module(framework)
    if framework == "torch":
        streams = module.cuda.Stream(gpu), _torchs_own(consumer, f"cuda:{gpu}")
        return functools.partial(_OnTorchStream, module.cuda, *streams)
    if framework == "paddle":
        stream = module.device.Stream(device=f"gpu:{gpu}")
        return functools.partial(module.device.stream_guard, stream)
    with module.cuda.Device(gpu):
        stream = module.cuda.Stream(non_blocking=True)

    @contextlib.contextmanager
    def guard() -> Iterator[None]:
        with module.cuda.Device(gpu), stream:  # CuPy enters only a stream of the current GPU
            yield

    return guard


class _Queued(NamedTuple):
    framework: str
    device: str
    stream: Stream
    results: list[Any]


class Upload:
    """A batch that may still be on its way."""

    def __init__(self, source: object) -> None:
        self.source = source  # what the copies read
        self.batch = source
        self.queued: list[_Queued] = []
        self.is_to_gpu = False

    def synchronize(self) -> None:
        for queued in self.queued:
            queued.stream.synchronize()

    def finish(self) -> Any:
        """The batch, ready on the framework's current stream."""
        for framework, device, stream, results in self.queued:
            consumer = current_stream(framework, device)
            consumer.wait(stream)
            if framework == "torch":  # whose streams are shared, so others allocate too
                torchs_own = _torchs_own(consumer, device)
                for result in results:
                    result.record_stream(torchs_own)
            results.clear()
        batch, self.batch = self.batch, None
        return batch


class Uploader:
    def __init__(
        self, framework: str | None, device: Any, dtype: object, loaders_framework: str | None
    ) -> None:
        self._framework = framework
        self._device = device
        self._dtype = dtype
        self._loaders_framework = loaders_framework
        self._devices: dict[str, str] = {}
        self.converts = not (framework is None and device is None and dtype is None)
        if dtype is not None:
            empty(0, dtype)  # a mistake shows here, and not in the loop
        if framework is not None:
            to(empty(1, "uint8"), framework, copy=None)
        known = framework or loaders_framework
        name = self._device_for(known) if known else ""
        self.gpu = name if name.startswith("cuda") else None  # if it is known before any batch

    def _device_for(self, framework: str) -> str:
        """The device by its full name, as to() understands it for that framework; or ""."""
        if self._device is not None and framework not in self._devices:
            probe = to(empty(1, "uint8"), framework, device=self._device, copy=None)
            self._devices[framework] = view(probe).device
        return self._devices.get(framework, "")

    def _target_of(self, framework: str) -> str:
        if framework == "numpy" and self.gpu:
            return self._framework or self._loaders_framework or framework
        return self._framework or framework

    def _move(self, upload: Upload, tensors: list[Any], framework: str) -> list[Any]:
        device = self._device_for(framework)
        move: Callable[..., list[Any]] = functools.partial(
            to, tensors, framework, copy=None, device=device or None, dtype=self._dtype
        )
        if not device.startswith("cuda"):
            return move()
        upload.is_to_gpu = True
        if framework not in _HAVE_STREAMS:
            return move()
        consumer = current_stream(framework, device)
        with _upload_stream(framework, int(device.removeprefix("cuda:")), consumer)():
            stream = current_stream(framework, device)
            stream.wait(consumer)
            results = move(non_blocking=True)
        upload.queued.append(_Queued(framework, device, stream, list(results)))
        return results

    def _move_leaves(self, upload: Upload, leaves: list[Any]) -> list[Any]:
        groups: dict[str, list[int]] = {}
        for index, leaf in enumerate(leaves):
            if framework := _framework_of(leaf):
                groups.setdefault(self._target_of(framework), []).append(index)
        moved = list(leaves)
        for framework, indices in groups.items():
            tensors = [
                leaves[i].tensor if type(leaves[i]) is Staged else leaves[i] for i in indices
            ]
            for index, result in zip(indices, self._move(upload, tensors, framework), strict=True):
                moved[index] = result
        return moved

    def start(self, batch: object) -> Upload:
        upload = Upload(batch)
        leaves, rebuild = flatten(batch)
        upload.batch = rebuild(self._move_leaves(upload, leaves))
        if not upload.queued:
            upload.source = None
        return upload
