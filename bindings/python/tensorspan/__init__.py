"""Hand a tensor to any framework, language or process: no copy, no race, no leak."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from . import _multiprocessing
from ._bridges import bridges, load_bridge, register_bridge
from ._native import (
    Channel,
    Listener,
    Stream,
    Tensor,
    __version__,
    collect,
    connect,
    copy,
    current_stream,
    empty,
    framework_of,
    from_address,
    from_buffer,
    from_fd,
    get_option,
    listen,
    set_option,
    to,
    to_fd,
    view,
)

if TYPE_CHECKING:
    from ._library import Function as Function
    from ._library import Library as Library
    from ._prefetch import Prefetcher
else:

    def __getattr__(name: str) -> Any:
        """The classes behind load(), for annotations. They are not in __all__: they need libffi."""
        if name not in ("Function", "Library"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _library

        return getattr(_library, name)


__all__ = [
    "Channel",
    "Listener",
    "Stream",
    "Tensor",
    "__version__",
    "bridges",
    "collect",
    "connect",
    "copy",
    "current_stream",
    "empty",
    "framework_of",
    "from_address",
    "from_buffer",
    "from_fd",
    "get_include",
    "get_option",
    "listen",
    "load",
    "load_bridge",
    "prefetch",
    "register_bridge",
    "set_option",
    "to",
    "to_fd",
    "view",
    "wrap",
]

_multiprocessing.register()


def load(path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> "Library":
    """Loads a shared library, PTX, a cubin or a fatbin, to call its `function`s or `kernel`s."""
    try:
        from ._library import Library
    except ImportError as error:
        raise ImportError(
            f"tensorspan.load needs libffi ({error}); install it (Debian: libffi-dev), and then"
            " install tensorspan again if it was built without"
        ) from error
    return Library(path)


def prefetch(
    loader: Iterable[Any],
    framework: str | None = None,
    *,
    device: object = None,
    dtype: object = None,
) -> "Prefetcher":
    """The batches of a torch or Paddle DataLoader, or of any other iterable of trees.

    A DataLoader's workers hand them over in recycled shared memory. `framework`, `device` and
    `dtype` apply to each batch as in to(), and the next batch goes to a GPU while this one is in
    use. The loader is not changed, and the result can be iterated as often as the loader can.
    """
    from ._prefetch import Prefetcher

    return Prefetcher(loader, framework, device, dtype)


def wrap(function: Callable[..., Any], framework: str) -> Callable[..., Any]:
    """Makes a function that is written in "torch", "jax" or "paddle" take another's tensors.

    The result is called with the tensors of any of the three, or NumPy's, and gives the caller's
    kind. Arguments and results are trees. First-order reverse-mode gradients flow through it.
    """
    from . import _wrap

    return _wrap.wrap(function, framework)


def get_include() -> str:
    """The folder that holds tensorspan's C headers and dlpack/dlpack.h."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
