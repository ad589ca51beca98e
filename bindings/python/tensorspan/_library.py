"""Libraries and their functions. Importing this loads libffi, so `load` does it on first use."""

import ctypes
import hashlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any, TypeVar

from . import _calls, _tracing
from ._tracing.calls import TracedFunction

_T = TypeVar("_T")


def _load_tvm_ffi() -> bool:
    """Loads the library in tvm-ffi's Python package, which is on no loader's path. Importing the
    package would do that too, but it imports torch."""
    spec = importlib.util.find_spec("tvm_ffi")
    if spec is None or spec.origin is None or os.environ.get("TENSORSPAN_TVM_FFI"):
        return False
    ctypes.CDLL(os.path.join(os.path.dirname(spec.origin), "lib", "libtvm_ffi.so"))
    return True


def _with_tvm_ffi(step: Callable[[], _T]) -> _T:
    try:
        return step()
    except RuntimeError as error:
        if "TENSORSPAN_TVM_FFI" not in str(error) or not _load_tvm_ffi():
            raise
    return step()


class Function(_calls.Callable):
    """A C function or a CUDA kernel, to call with any framework's tensors.

    It takes its signature's arguments by position, but for each `dim`, `stream` and `out`. A kernel
    also takes `grid=`, `block=` and `shared_bytes=0`. `out=` gives the `out` arrays, and
    `detach=True` accepts tensors that need gradients. It gives None, its one result, or a tuple.
    """

    def __init__(
        self, library: object, path: str, name: str, signature: str | None, is_kernel: bool, /
    ) -> None:
        self.path = path
        self.name = self.__name__ = name
        self.signature = signature
        self._is_kernel = is_kernel
        identity = ascii((path, name, signature)).encode()
        self._traced = TracedFunction(self, f"{name}-{hashlib.sha256(identity).hexdigest()[:16]}")

    def __repr__(self) -> str:
        kind = "kernel" if self._is_kernel else "function"
        return f"<tensorspan {kind} {self.name}: {self.signature or 'tvm-ffi'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        library = Library(self.path)
        return library.kernel if self._is_kernel else library.function, (self.name, self.signature)

    def _trace(self, values: tuple[Any, ...], names: tuple[str, ...] | None) -> Any:
        """After a call has failed: its result if tracers were the cause, else NotImplemented."""
        count = len(values) - len(names or ())
        keywords = dict(zip(names or (), values[count:], strict=True))
        return self._traced.try_call(values[:count], keywords)


def _call(self: Function, *args: Any, **keywords: Any) -> Any:
    if _tracing.dynamo_is_tracing():
        return self._traced.call_in_torch(args, keywords)
    return _calls.Callable.__call__(self, *args, **keywords)


_calls.set_traced_call(Function, _call)


class Library:
    """A shared library, or a module of GPU code. It stays loaded as long as the process lives."""

    def __init__(self, path: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> None:
        self._handle = _with_tvm_ffi(lambda: _calls.open_library(path))
        name = os.fsdecode(path)
        self.path = os.path.abspath(name) if os.path.exists(name) else name

    def __repr__(self) -> str:
        return f"<tensorspan library {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.path,)

    def function(self, name: str, signature: str | None = None) -> Function:
        """A shared library's function. One that is built for tvm-ffi needs no signature.

        Nothing can check a signature against the function: a wrong one is as unsafe as in ctypes.
        """
        return _with_tvm_ffi(lambda: Function(self._handle, self.path, name, signature, False))

    def kernel(self, name: str, signature: str) -> Function:
        """A kernel of PTX, a cubin or a fatbin."""
        return Function(self._handle, self.path, name, signature, True)
