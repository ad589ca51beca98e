"""Hand a tensor to any framework, language or process: no copy, no race, no leak."""

import os

from ._native import (
    Stream,
    Tensor,
    __version__,
    bridges,
    collect,
    copy,
    current_stream,
    empty,
    framework_of,
    get_option,
    set_option,
    to,
    view,
)

__all__ = [
    "Stream",
    "Tensor",
    "__version__",
    "bridges",
    "collect",
    "copy",
    "current_stream",
    "empty",
    "framework_of",
    "get_include",
    "get_option",
    "set_option",
    "to",
    "view",
]


def get_include() -> str:
    """The folder that holds tensorspan's C headers and dlpack/dlpack.h."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
