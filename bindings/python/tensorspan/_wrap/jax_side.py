"""JAX as the callee, and as a caller, eager or traced."""

# mypy: disable-error-code="import-not-found,untyped-decorator"

import functools
import sys
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.tree_util import Partial

from .._native import Tensor, copy, to
from .._tracing import in_jax, is_jax_tracer
from . import call as base
from .call import NO_SECOND_DERIVATIVES, Call, Forward, Spec, Template
from .staged import STATE, Staged

_MOST_SIGNATURES = 64


def _narrow(dtype: str) -> str:
    """Without x64 mode, indices become 32 bits wide; one that does not fit is an error. Floats are
    not rounded without a word, so `to` refuses them."""
    return dtype.replace("64", "32") if "int" in dtype and not jax.config.jax_enable_x64 else dtype


def _to_jax(tensor: Any, must_copy: bool | None = None) -> Any:
    dtype = Spec.of(tensor).dtype
    narrow = _narrow(dtype)
    return to(tensor, "jax", copy=must_copy, dtype=None if narrow == dtype else narrow, detach=True)


def _as_array(value: Any) -> Any:
    """A rule may get a Python number or a NumPy array, such as the 1.0 of `grad(f)(1.0)`."""
    if isinstance(value, jax.Array):
        return value
    with jax.ensure_compile_time_eval():
        return jnp.asarray(value)


def _is_nonzero(cotangent: Any) -> bool:
    is_float0 = getattr(cotangent, "dtype", "float32") == jax.dtypes.float0
    return not (is_float0 or isinstance(cotangent, SymbolicZero))


def _conjugate(array: Any) -> Any:
    """JAX's complex gradients are the conjugates of torch's and Paddle's."""
    return array.conj() if array is not None and array.dtype.kind == "c" else array


def _merge(mask: Sequence[bool], chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The reverse of taking `compress(items, mask)` and the rest."""
    sources = iter(others), iter(chosen)
    return [next(sources[flag]) for flag in mask]


# ---- As the callee ------------------------------------------------------------------------------


def _apply_pullback(pullback: Any, cotangents: list[Any]) -> list[Any]:
    return [_conjugate(each) for each in pullback([_conjugate(each) for each in cotangents])]


_apply_pullback_jitted = jax.jit(_apply_pullback)


class Callee(base.Callee):
    name = "jax"
    has_state = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Tracing freezes what a function reads from outside, so only one that its author has jitted
        # is compiled with its vjp. A signature that has been seen only once has None.
        self._is_jitted = isinstance(function, jax.stages.Wrapped)
        self._compiled: dict[object, Any] = {}

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def take(self, tensor: Any, copy: bool | None = None) -> Any:
        return _to_jax(tensor, copy)

    def _vjp(self, arguments: Template, needs: list[bool], inputs: list[Any]) -> Any:
        """The outputs, their vjp, and as static data their template and which have gradients."""
        fixed = [x for x, need in zip(inputs, needs, strict=True) if not need]

        def run(*wanted: Any) -> Any:
            outputs, results = self.run(arguments, _merge(needs, wanted, fixed))
            flows = [Spec.of(y).has_gradient for y in outputs]
            rest = [y for y, flow in zip(outputs, flows, strict=True) if not flow]
            return list(compress(outputs, flows)), (rest, Partial(lambda: (results, flows)))

        chosen, pullback, (rest, static) = jax.vjp(run, *compress(inputs, needs), has_aux=True)
        return _merge(static()[1], chosen, rest), pullback, static

    def _find_compiled(self, arguments: Template, needs: list[bool]) -> Any:
        """Other leaves than arrays are constants of the compiled code. A number may change with
        every call, so a signature is compiled only once it has come twice. A container that only
        JAX can open may hold other arrays next time, so it cannot be a constant."""
        if not jax.tree_util.all_leaves(leaf for leaf in arguments.leaves if leaf is not None):
            return None
        constants = tuple((type(leaf), leaf) for leaf in arguments.leaves)
        signature = repr(arguments.skeleton), constants, tuple(needs)
        try:
            was_seen = signature in self._compiled
        except TypeError:
            return None
        if not was_seen and len(self._compiled) >= _MOST_SIGNATURES:
            self._compiled = {key: each for key, each in self._compiled.items() if each}
            if len(self._compiled) >= _MOST_SIGNATURES:
                return None
        compiled = self._compiled.setdefault(signature, None)
        if compiled is None and (was_seen or len(arguments.positions) == len(constants)):
            compiled = jax.jit(functools.partial(self._vjp, arguments, needs))
            self._compiled[signature] = compiled
        return compiled

    def forward(
        self, arguments: Template, inputs: list[Any], needs: list[bool] | None, are_copies: bool
    ) -> Forward:
        if needs is None:
            outputs, results = self.run(arguments, inputs)
            return Forward(outputs, results, [False] * len(outputs), lambda *_: [])
        own, arguments = arguments.take_out(self.is_tensor)
        mask = [*needs, *[False] * len(own)]
        compiled = self._find_compiled(arguments, mask) if self._is_jitted else None
        vjp = compiled or functools.partial(self._vjp, arguments, mask)
        outputs, vjp_function, static = vjp([*inputs, *own])
        results, flows = static()
        likes = [(y.shape, y.dtype) for y in compress(outputs, flows)]

        def pullback(cotangents: list[Any], _: bool) -> list[Any]:
            dense = [
                jnp.zeros(*like) if cotangent is None else cotangent
                for cotangent, like in zip(compress(cotangents, flows), likes, strict=True)
            ]
            apply = _apply_pullback_jitted if compiled else _apply_pullback
            return _merge(needs, apply(vjp_function, dense), [None] * len(needs))

        return Forward(outputs, results, flows, pullback)

    def zeros(self, spec: Spec, device: str) -> Any:
        return to(jnp.zeros(*spec), "jax", device=device)

    def infer(
        self, arguments: Template, specs: list[Spec], device: str
    ) -> tuple[list[Spec], Template]:
        def run(*inputs: Any) -> Any:
            outputs, results = self.run(arguments, inputs)
            return outputs, Partial(lambda: results)

        likes = [jax.ShapeDtypeStruct(spec.shape, _narrow(spec.dtype)) for spec in specs]
        outputs, static = jax.eval_shape(run, *likes)
        return [Spec.of(output) for output in outputs], static()

    def find_borrowed(self, outputs: list[Any]) -> list[bool]:
        """An array must never change, so only one that nothing else refers to may be written."""
        *counts, alone = map(sys.getrefcount, [*outputs, object()])
        return [count > alone + 1 for count in counts]


# ---- As the caller ------------------------------------------------------------------------------


def _step(run: Callable[[list[Tensor], list[Tensor]], None], inputs: Any, specs: Any) -> list[Any]:
    likes = [jax.ShapeDtypeStruct(spec.shape, _narrow(spec.dtype)) for spec in specs]
    for like in likes:
        if jax.dtypes.canonicalize_dtype(like.dtype) != like.dtype:
            raise BufferError(
                f"the wrapped function gives {like.dtype}, which JAX would narrow without x64 mode;"
                ' convert it in the function, or call jax.config.update("jax_enable_x64", True)'
            )

    @jax.custom_jvp
    def opaque(*values: Any) -> list[Any]:
        return in_jax.call(run, values, likes)

    @opaque.defjvp
    def _(*_: Any) -> Any:
        raise NotImplementedError(NO_SECOND_DERIVATIVES)

    return list(opaque(*inputs))


def _store(values: Sequence[Any], outputs: list[Tensor]) -> None:
    for value, output in zip(values, outputs, strict=True):
        copy(value, out=output, dtype=output.dtype, non_blocking=True, detach=True)


class _Pass(NamedTuple):
    """What a forward pass leaves for its backward pass, besides arrays."""

    needs: list[bool]
    eager: Forward | None  # None if it was staged


class _Caller:
    """The rules of one call's custom_vjp. Each runs at once on arrays, or stages a step.

    JAX may differentiate one traced call many times, for different arguments. So whatever belongs
    to one pass travels in its residuals.

    XLA owns its buffers and never expects them to change, so the callee works on copies.
    """

    def __init__(self, this: Call, tensors: list[Any]) -> None:
        self.this = this
        self.specs = [Spec.of(tensor) for tensor in tensors]
        self.results: Template
        self.staged: Staged | None = None

    def _forward(self, inputs: Sequence[Any], needs: list[bool] | None) -> tuple[list[Any], Any]:
        """The outputs, and the residuals."""
        if not any(map(is_jax_tracer, inputs)):
            forward = self.this.forward_isolated(list(map(_as_array, inputs)), needs)
            self.results = forward.results
            outputs = [_to_jax(output, True) for output in forward.outputs]
            return outputs, ([], Partial(lambda: _Pass(needs or [], forward)))
        device = "cpu" if jax.default_backend() == "cpu" else "cuda"
        staged = self.staged = self.staged or Staged(self.this, self.specs, device)
        self.results = staged.results

        def run(given: list[Tensor], outputs: list[Tensor]) -> None:
            with staged.call.callee.on_stream(given[0]):
                values, state = staged.forward(given, given[0].device)
                _store([*values, state] if needs else values, outputs)

        made = _step(run, inputs, [*staged.outputs, STATE] if needs else staged.outputs)
        if needs is None:
            return made, None
        return made[:-1], ([*inputs, made[-1]], Partial(lambda: _Pass(needs, None)))

    def primal(self, *inputs: Any) -> list[Any]:
        return self._forward(inputs, None)[0]

    def forward(self, *primals: Any) -> tuple[list[Any], Any]:
        needs = [x.perturbed and s.has_gradient for x, s in zip(primals, self.specs, strict=True)]
        return self._forward([primal.value for primal in primals], needs)

    def _pull(
        self, done: _Pass, saved: list[Tensor], cotangents: list[Any], device: str
    ) -> list[Any]:
        if done.eager is None:
            assert self.staged
            return self.staged.backward(saved[:-1], saved[-1], cotangents, done.needs, device)
        found = self.this.backward(done.eager, cotangents, accumulate=False)
        return [
            self.this.callee.zeros(spec, device) if gradient is None else gradient
            for gradient, spec in compress(zip(found, self.specs, strict=True), done.needs)
        ]

    def backward(self, residuals: tuple[list[Any], Any], given: list[Any]) -> tuple[Any, ...]:
        saved, get_pass = residuals
        needs, eager = done = get_pass()
        is_used = list(map(_is_nonzero, given))
        used = [_conjugate(_as_array(cotangent)) for cotangent in compress(given, is_used)]
        nothing = [None] * max(len(given), len(needs))
        if not used or not any(needs):
            return tuple(nothing[: len(needs)])
        if eager is not None and not any(map(is_jax_tracer, used)):
            found = self.this.backward(eager, _merge(is_used, used, nothing), accumulate=True)
            return tuple(None if x is None else _conjugate(_to_jax(x, True)) for x in found)
        count = len(used)

        def run(tensors: list[Tensor], outputs: list[Tensor]) -> None:
            with self.this.callee.on_stream(tensors[0]):
                cotangents = _merge(is_used, tensors[:count], nothing)
                _store(self._pull(done, tensors[count:], cotangents, tensors[0].device), outputs)

        made = _step(run, [*used, *saved], compress(self.specs, needs))
        return tuple(map(_conjugate, _merge(needs, made, nothing)))


def call(this: Call, tensors: list[Any]) -> Any:
    tensors = [x if isinstance(x, jax.Array) else _to_jax(x, True) for x in tensors]
    caller = _Caller(this, tensors)
    if any(map(is_jax_tracer, tensors)):
        step = jax.custom_vjp(caller.primal)
        step.defvjp(caller.forward, caller.backward, symbolic_zeros=True)
        outputs = step(*tensors)
    else:
        outputs = caller.primal(*tensors)
    return caller.results.fill(outputs)
