"""Bridges from outside the package: written in Python, loaded from a file, or installed."""

import functools
import os
import re
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _native
from ._native import Tensor

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_T = TypeVar("_T")

GROUP = "tensorspan.bridges"

_loaded: set[str] = set()


def register_bridge(
    name: str,
    cls: type[_T] | tuple[type[_T], ...],
    *,
    view: Callable[[_T], object],
    wrap: Callable[[Tensor], _T],
    dtypes: Iterable[object] | None = None,
    order: Literal["C", "F"] | None = None,
    alignment: int | None = None,
    always_copies: bool = False,
    devices: Iterable[str] = ("cpu",),
    accepts_readonly: bool = False,
) -> None:
    """Teach tensorspan a framework whose tensors are the instances of `cls`.

    `view(obj)` gives anything that `tensorspan.view` takes, over the object's memory.
    `wrap(tensor)` gives the framework's object over a Tensor, and must make it keep that Tensor.
    The other arguments say what `wrap` needs. It gets nothing else: any other tensor is refused,
    or copied if the caller allows that. No GPU work is pending on what it gets.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,63}", name):
        raise ValueError(f"name must be 1 to 63 letters, digits, '_' and '-', not {name!r}")
    classes = cls if isinstance(cls, tuple) else (cls,)
    if not classes or not all(isinstance(each, type) and each is not object for each in classes):
        raise TypeError(f"cls must be the framework's class, or a tuple of them, not {cls!r}")
    for what, function in (("view", view), ("wrap", wrap)):
        if not callable(function):
            raise TypeError(f"{what} must be a function, not {function!r}")
    if order not in (None, "C", "F"):
        raise ValueError(f"order must be 'C', 'F' or None, not {order!r}")
    if alignment not in (None, *(2**power for power in range(9))):
        raise ValueError(f"alignment must be a power of two up to 256, or None, not {alignment!r}")
    types = () if dtypes is None else _listed(dtypes, "dtypes")
    needs = (types, _listed(devices, "devices"), order, alignment or 0)
    _native.add_bridge(name, classes, view, wrap, *needs, always_copies, accepts_readonly)


def _listed(items: Iterable[_T], what: str) -> tuple[_T, ...]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{what} must be a list, such as [{items!r}]")
    if not (listed := tuple(items)):
        raise ValueError(f"{what} is empty, so the bridge could be given no tensor")
    return listed


def load_bridge(path: str | bytes | os.PathLike[Any]) -> str:
    """Load the compiled bridge in the file `path`, at any time, and return its name."""
    return _native.open_plugin(os.fsencode(os.path.abspath(path)))


def bridges() -> list[str]:
    """The sorted names of the bridges that can be found. Loads none of them."""
    return sorted({*_native.bridges(), *_entry_points()})


@functools.cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=GROUP)}


def _load(point: "EntryPoint") -> None:
    """Its object is a module that registers a bridge, a function that does, or a plugin's path."""
    try:
        found = point.load()
        result = found() if callable(found) else found
        if isinstance(result, str | os.PathLike):
            load_bridge(result)
    except Exception as error:
        error.add_note(f"in the entry point {point.name} = {point.value}")
        raise
    _loaded.add(point.name)


def load_named(name: str) -> None:
    """Called for a name that the core does not know."""
    if name not in _entry_points():
        _entry_points.cache_clear()  # its package may have been installed since
    if name in _entry_points() and name not in _loaded:
        _load(_entry_points()[name])


def load_for(cls: type) -> None:
    """Called for a class with no bridge of its own. Loads those named after its packages."""
    packages = {str(base.__module__).partition(".")[0] for base in cls.__mro__} - {"builtins"}
    for name, point in _entry_points().items() if packages else ():
        if name not in _loaded and packages & {name, point.module.partition(".")[0]}:
            try:
                _load(point)
            except Exception as error:  # the object may do without it
                warnings.warn(f"the bridge {point.value} failed to load: {error!r}", stacklevel=2)
