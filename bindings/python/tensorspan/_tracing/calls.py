"""A library's function under a tracer. Its checks stay in C: this only says which arguments are
written and what shapes come back, and calls it again once there are real tensors."""

# mypy: disable-error-code="import-not-found"

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._native import Tensor, copy, to
from . import OPERATIONS, is_jax_ref, is_jax_tracer, is_torch_tracer

if TYPE_CHECKING:
    from .._library import Function

# The dtype that carries a result of each type of number through a graph.
_CARRIERS = {"bool": "bool", "f32": "float64", "f64": "float64"}
_CARRIERS |= {f"{sign}{bits}": "int64" for sign in "iu" for bits in (8, 16, 32, 64)}

# A call's arguments, with each tensor and number moved to one of these lists. A slot, which is the
# list [kind, index], stands in its place, and every sequence of the caller's is a tuple.
INPUT, WRITTEN, NUMBER = range(3)
_Lists = Sequence[Sequence[Any]]
_Template = tuple[tuple[Any, ...], dict[str, Any]]


class Parameter(NamedTuple):
    name: str
    type: str  # an array's dtype
    is_array: bool
    is_written: bool
    extents: tuple[int | tuple[int, int], ...]  # each a size, or an argument and an axis of it


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return tuple([_map(function, item) for item in value])
    return function(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _fill(value: Any, lists: _Lists) -> Any:
    if isinstance(value, list):
        return lists[value[0]][value[1]]
    return tuple(_fill(item, lists) for item in value) if isinstance(value, tuple) else value


def _slot(kind: int, value: Any, lists: list[list[Any]]) -> list[int]:
    lists[kind].append(value)
    return [kind, len(lists[kind]) - 1]


def _spell(value: Any) -> str:
    """repr, in steps that torch.compile can follow."""
    if isinstance(value, tuple):
        return "(" + "".join([_spell(item) + "," for item in value]) + ")"
    return f"[{value[0]},{value[1]}]" if isinstance(value, list) else repr(value)


def _shape(result: Parameter, args: Sequence[Any]) -> list[Any]:
    """An argument of too low a rank gives 0 here, and its error when the function is called."""

    def size(extent: int | tuple[int, int]) -> Any:
        if isinstance(extent, int):
            return extent
        shape = getattr(args[extent[0]], "shape", ())
        return shape[extent[1]] if extent[1] < len(shape) else 0

    return [size(extent) for extent in result.extents]


def _pack(results: list[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


class TracedFunction:
    """A Function's way into graphs, and its torch operation."""

    def __init__(self, function: "Function", key: str) -> None:
        self.function = function
        self.name = function.name
        self.is_declared = function.signature is not None
        arguments, results = function._describe() if self.is_declared else ([], [])
        self.arguments = [
            Parameter(*each) for each in arguments[: -3 if function._is_kernel else None]
        ]
        self.results = [Parameter(*each) for each in results]
        self._templates: dict[str, _Template] = {}
        # One path can name new code, as that of a rebuilt kernel does.
        while not self._runs_same_code(OPERATIONS.setdefault(key, self)):
            key += "+"
        self.key = key

    def _runs_same_code(self, other: Any) -> bool:
        return bool(other.function._address == self.function._address)

    def try_call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self.is_declared and len(args) != len(self.arguments):
            return NotImplemented
        leaves = list(_leaves([args, list(keywords.values())]))
        if any(map(is_jax_tracer, leaves)):
            return self.call_in_jax(args, keywords)
        if any(map(is_torch_tracer, leaves)):
            return self.call_in_torch(args, keywords)
        return NotImplemented

    def _split(
        self, args: tuple[Any, ...], keywords: dict[str, Any], place: Callable[[Any, bool], Any]
    ) -> _Template:
        """`place(leaf, may_be_written)` gives each leaf's slot, or the leaf."""
        for result in self.results:
            if not result.is_array and result.type not in _CARRIERS:
                raise TypeError(f"{self.name} gives a {result.type}, which no graph can hold")
        if self.is_declared and len(args) != len(self.arguments):
            raise TypeError(f"{self.name} takes {len(self.arguments)} arguments, not {len(args)}")

        def read(leaf: Any) -> Any:
            return place(leaf, False)

        def write(leaf: Any) -> Any:
            return place(leaf, True)

        steps = [write if each.is_written else read for each in self.arguments] or [write] * len(
            args
        )
        return (
            tuple([_map(steps[i], args[i]) for i in range(len(args))]),
            {name: _map(write if name == "out" else read, keywords[name]) for name in keywords},
        )

    def _run(self, template: _Template, lists: _Lists, **more: Any) -> list[Any]:
        keywords = {name: _fill(value, lists) for name, value in template[1].items()}
        results = self.function(*_fill(template[0], lists), **keywords | more)
        if not self.is_declared and results is not None:
            raise TypeError(
                f"{self.name} gave a result, whose type and shape a graph has to know beforehand;"
                " give the function a signature, and its results as `out` arrays"
            )
        return list(results) if len(self.results) > 1 else [results][: len(self.results)]

    # ---- torch ------------------------------------------------------------------------------

    def call_in_torch(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        import torch

        from . import in_torch

        lists: list[list[Any]] = [[], [], []]

        def place(leaf: Any, may_be_written: bool) -> Any:
            if isinstance(leaf, torch.Tensor):
                if leaf.requires_grad and not keywords.get("detach"):
                    raise BufferError(
                        f"{self.name} got a tensor that needs gradients, and none would flow;"
                        " pass detach=True, or call it in a torch.autograd.Function"
                    )
                leaf = leaf.detach() if leaf.requires_grad else leaf
                return _slot(WRITTEN if may_be_written else INPUT, leaf, lists)
            if leaf is None or isinstance(leaf, (bool, str, bytes)):
                return leaf
            if isinstance(leaf, (int, float, torch.SymInt, torch.SymFloat)):
                return _slot(NUMBER, leaf, lists)
            raise TypeError(f"in a torch graph, {self.name} takes only torch's own tensors")

        positional, named = self._split(args, keywords, place)
        static = _spell((positional, tuple([(name, named[name]) for name in named])))
        made = in_torch.call(self.key, static, lists[INPUT], lists[WRITTEN], lists[NUMBER])
        out = keywords.get("out")
        given = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        results = []
        for result in self.results:
            value = given.pop(0) if result.is_array and given else made.pop(0)
            results.append(value if result.is_array else value.item())
        return _pack(results)

    def _parse(self, static: str) -> _Template:
        if static not in self._templates:
            positional, named = ast.literal_eval(static)
            self._templates[static] = positional, dict(named)
        return self._templates[static]

    def _is_new(self, result: Parameter, template: _Template) -> bool:
        return not result.is_array or template[1].get("out") is None

    def run(self, static: str, *lists: Sequence[Any]) -> list[Any]:
        import torch

        template = self._parse(static)
        return [
            torch.tensor(value, dtype=getattr(torch, _CARRIERS[result.type]), device="cpu")
            if not result.is_array
            else to(value, "torch")
            if isinstance(value, Tensor)
            else value
            for result, value in zip(self.results, self._run(template, lists), strict=True)
            if self._is_new(result, template)
        ]

    def infer(self, static: str, *lists: Sequence[Any]) -> list[Any]:
        import torch

        template = self._parse(static)
        args = _fill(template[0], lists)
        arrays = [arg for arg, each in zip(args, self.arguments, strict=False) if each.is_array]
        device = arrays[0].device if arrays else "cuda" if self.function._is_kernel else "cpu"
        return [
            torch.empty(_shape(result, args), dtype=getattr(torch, result.type), device=device)
            if result.is_array
            else torch.empty((), dtype=getattr(torch, _CARRIERS[result.type]), device="cpu")
            for result in self.results
            if self._is_new(result, template)
        ]

    # ---- JAX --------------------------------------------------------------------------------

    def _check_in_jax(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Raises now what the call would raise later, when it could only be XLA's error."""
        import numpy as np

        def stand_in(leaf: Any) -> Any:
            if not is_jax_tracer(leaf):
                return leaf
            return np.broadcast_to(np.ones((), leaf.dtype), leaf.shape)

        if keywords.get("out") is not None:
            raise TypeError(f"under a JAX transformation, {self.name} takes no `out`")
        named = {name: _map(stand_in, value) for name, value in keywords.items()}
        self.function._check(*_map(stand_in, args), **named)
        for arg, each in zip(args, self.arguments, strict=False):
            if each.is_written and not is_jax_ref(arg):
                raise BufferError(
                    f"{self.name} writes to `{each.name}`, and under a JAX transformation only a"
                    " jax.Ref is writable; pass jax.new_ref(array), or declare an `out` array"
                )
        if not self.is_declared and not any(map(is_jax_ref, _leaves(args))):
            raise TypeError(
                f"under a JAX transformation, {self.name} needs a jax.Ref to write to, or a"
                " signature with `out` arrays"
            )

    def call_in_jax(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        import jax
        import numpy as np

        from . import in_jax

        self._check_in_jax(args, keywords)
        lists: list[list[Any]] = [[], [], []]

        def place(leaf: Any, may_be_written: bool) -> Any:
            if is_jax_ref(leaf) and may_be_written:
                return _slot(WRITTEN, leaf, lists)
            if is_jax_tracer(leaf) or isinstance(leaf, jax.Array | np.ndarray):
                return _slot(INPUT, leaf[...] if is_jax_ref(leaf) else leaf, lists)
            return leaf

        template = self._split(args, keywords, place)
        inputs, refs = lists[INPUT], lists[WRITTEN]
        shapes = [
            jax.ShapeDtypeStruct(_shape(result, args), jax.numpy.dtype(result.type))
            if result.is_array
            else jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(_CARRIERS[result.type]))
            for result in self.results
        ]
        written = [ref[...] for ref in refs]
        count, ref_count = len(inputs), len(refs)  # the callback must hold no tracer

        def run(given: list[Tensor], outputs: list[Tensor]) -> None:
            self._run_in_jax(template, given[:count], outputs[:ref_count], outputs[ref_count:])

        aliases = {count + i: i for i in range(ref_count)}
        made = in_jax.call(run, inputs + written, written + shapes, aliases)
        for ref, value in zip(refs, made, strict=False):
            ref[...] = value
        return _pack(made[ref_count:])

    def _run_in_jax(
        self,
        template: _Template,
        inputs: list[Tensor],
        written: list[Tensor],
        outputs: list[Tensor],
    ) -> None:
        import numpy as np

        def number(slot: Any) -> Any:
            """A traced number is a tensor. On a GPU, reading it waits for the stream."""
            value = _fill(slot, [inputs, written])
            return _map(
                lambda x: to(x, "numpy", device="cpu").item() if isinstance(x, Tensor) else x, value
            )

        takes_tensor = [each.is_array or each.type == "tensor" for each in self.arguments]
        positional = tuple(
            slot if not self.is_declared or takes_tensor[i] else number(slot)
            for i, slot in enumerate(template[0])
        )
        named = {name: number(slot) for name, slot in template[1].items()}
        pairs = list(zip(self.results, outputs, strict=True))
        out = tuple(output for result, output in pairs if result.is_array)
        values = self._run((positional, named), [inputs, written], out=out)
        for (result, output), value in zip(pairs, values, strict=True):
            if not result.is_array:
                copy(np.array(value, output.dtype), out=output)
