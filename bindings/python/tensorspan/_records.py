"""The containers that a channel sends as dicts."""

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
