"""The containers of a tree that are not plain dicts, lists and tuples."""

import contextlib
import copy
import dataclasses
from collections.abc import Mapping
from typing import Any


def as_dict(obj: object) -> dict[Any, Any] | None:
    """A mapping's items, or the fields of a dataclass that are set. None for anything else."""
    if isinstance(obj, Mapping):
        return dict(obj)
    if dataclasses.is_dataclass(obj) and not isinstance(obj, type):
        names = (field.name for field in dataclasses.fields(obj))
        return {name: getattr(obj, name) for name in names if hasattr(obj, name)}
    return None


def like(model: Any, items: Any) -> Any:
    """A container like `model`, which is left as it is, with the items of a dict or a list.

    Copying keeps what is not an item, such as a state dict's metadata, and runs no constructor.
    """
    if isinstance(model, tuple):
        return _tuple_like(model, items)
    if not isinstance(model, Mapping | list):
        result = copy.copy(model)
        for name, item in items.items():
            object.__setattr__(result, name, item)
        return result
    # The default copy of any other mapping shares its storage, which may even be a file.
    if isinstance(model, dict | list) or hasattr(type(model), "__copy__"):
        with contextlib.suppress(TypeError):  # it is immutable
            return _assigned_copy(model, items)
    return _constructed(type(model), items)


def _tuple_like(model: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    try:
        result = tuple.__new__(type(model), items)
    except TypeError:  # it is written in C, as the result of torch.max is
        return type(model)(items)
    if hasattr(model, "__dict__"):
        vars(result).update(vars(model))
    return result


def _assigned_copy(model: Any, items: Any) -> Any:
    result = copy.copy(model)
    if getattr(model, "__dict__", None) is model:  # its items are its attributes
        object.__setattr__(result, "__dict__", result)
    for key, item in items.items() if isinstance(items, dict) else enumerate(items):
        result[key] = item
    return result


def _constructed(kind: Any, items: Any) -> Any:
    """`items` itself if the class cannot be made from them, as that of numpy.load cannot."""
    keys = items if isinstance(items, dict) else range(len(items))
    for by_keyword in (False, True):
        with contextlib.suppress(Exception):
            result = kind(**items) if by_keyword else kind(items)
            if len(result) == len(items) and all(result[key] is items[key] for key in keys):
                return result
    return items
