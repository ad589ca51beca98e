"""Hand a tensor to any framework, language or process: no copy, no race, no leak."""

import os

from . import _multiprocessing
from ._native import (
    Channel,
    Listener,
    Stream,
    Tensor,
    __version__,
    bridges,
    collect,
    connect,
    copy,
    current_stream,
    empty,
    framework_of,
    from_fd,
    get_option,
    listen,
    set_option,
    to,
    to_fd,
    view,
)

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
    "from_fd",
    "get_include",
    "get_option",
    "listen",
    "set_option",
    "to",
    "to_fd",
    "view",
]

_multiprocessing.register()


def get_include() -> str:
    """The folder that holds tensorspan's C headers and dlpack/dlpack.h."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
