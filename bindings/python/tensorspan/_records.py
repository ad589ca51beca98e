"""The containers of a tree that are not plain dicts, lists and tuples."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any


def as_dict(obj: object) -> dict[Any, Any] | None:
    """A dataclass's fields or a mapping's items. None for anything else."""
    if isinstance(obj, Mapping):
        return dict(obj)
    if dataclasses.is_dataclass(obj) and not isinstance(obj, type):
        return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    return None


def like(model: Any, items: Any) -> Any:
    """A container like `model` with other items, which come as a dict or a list.

    Copying keeps what is not an item, such as a state dict's metadata, and runs no constructor.
    """
    if isinstance(model, tuple):
        return getattr(model, "_make", type(model))(items)
    if isinstance(model, Mapping | list):
        try:
            return _assign(copy.copy(model), items)
        except TypeError:  # it is immutable
            make: Any = type(model)
            return make(items)
    result = copy.copy(model)
    for name, item in items.items():
        object.__setattr__(result, name, item)
    return result


def _assign(container: Any, items: Any) -> Any:
    for key, item in items.items() if isinstance(items, dict) else enumerate(items):
        container[key] = item
    return container
