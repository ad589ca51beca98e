"""One framework's function, called with another's tensors, with gradients.

Each framework has a module here, which is imported on first use and plays two parts. As the callee
it runs the function and gives a pullback. As the caller it makes that a step of its own autograd.
"""

import functools
import importlib
import sys
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from .._tracing import dynamo_is_tracing
from .call import Call, Callee, split

_FRAMEWORKS = {"torch": "Tensor", "jax": "Array", "paddle": "Tensor"}

# A compiled graph can name a function only by a string.
WRAPPED: weakref.WeakValueDictionary[str, Callable[..., Any]] = weakref.WeakValueDictionary()


@functools.cache
def _side(framework: str) -> Any:
    return importlib.import_module(f"{__name__}.{framework}_side")


def _framework_of(value: object) -> str | None:
    """Unlike tensorspan.framework_of, this knows tracers, and no other frameworks."""
    for framework, name in (*_FRAMEWORKS.items(), ("numpy", "ndarray")):
        if isinstance(value, getattr(sys.modules.get(framework), name, ())):
            return framework
    return None


def wrap(function: Callable[..., Any], framework: str) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    if framework not in _FRAMEWORKS:
        raise ValueError(
            f"framework is the one that the function is written in: 'torch', 'jax' or 'paddle',"
            f" not {framework!r}"
        )
    callee: Callee = _side(framework).Callee(function)
    key = uuid.uuid4().hex

    @functools.wraps(function, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if dynamo_is_tracing():
            if framework == "torch":
                return function(*args, **kwargs)
            from . import compiled

            return compiled.call(key, args, kwargs)
        tensors, arguments = split(
            (args, kwargs), lambda leaf: _framework_of(leaf) not in (None, framework)
        )
        if not tensors:
            return function(*args, **kwargs)
        callers = {_framework_of(tensor) for tensor in tensors} - {"numpy"}
        if len(callers) > 1:
            raise TypeError(
                f"the arguments have tensors of both {' and '.join(sorted(map(str, callers)))}, and"
                " gradients can flow to only one; hand the others over with tensorspan.to"
            )
        return _side(callers.pop() if callers else "numpy").call(Call(callee, arguments), tensors)

    WRAPPED[key] = wrapped
    return wrapped
