"""An error's advice works when followed.

Each row provokes one refusal. Its `ways` map the words of each piece of advice, which must be in
the message, to what a user would do on reading them. That must give the values 0, 1 and 2.
It runs on the fake driver, for the refusals of GPU memory.
"""

import decimal
import mmap
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorspan as ts
from producers import HostArray, Managed, aligned, require
from test_streams import fake  # noqa: F401 (skips this module without the fake driver)

torch, jax, tf, warp, pandas, pa, pc = map(
    require, ("torch", "jax", "tensorflow", "warp", "pandas", "pyarrow", "pyarrow.compute")
)
warp.init()

pytestmark = pytest.mark.filterwarnings("ignore")

VALUES = [0, 1, 2]


class Row(NamedTuple):
    make: Callable[[], Any]
    attempt: Callable[[Any], Any]
    ways: dict[str, Callable[[Any], Any]]
    error: type[Exception] = BufferError


def floats():
    return aligned(VALUES, np.float32)


def into(target, **options):
    return lambda source: ts.to(source, target, **options)


def after(change, target="numpy"):
    return lambda source: ts.to(change(source), target)


def by_copy(make, target):
    return Row(make, into(target), {"copy=None": into(target, copy=None)})


def by_change(make, words, change, target="numpy"):
    return Row(make, into(target, copy=None), {words: after(change, target)})


def read_only():
    return np.frombuffer(floats().tobytes(), np.float32)


def on_gpu():
    return ts.copy(floats(), "cuda")


def far_apart():
    memory = mmap.mmap(-1, 2**32 + 1, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    source = np.frombuffer(memory, np.uint8)[:: 2**31]
    source[:] = VALUES
    return source


def copy_into(make):
    def copy(source):
        return ts.copy(source, out=make())

    return copy


def sent(source, **options):
    sender, receiver = ts.Channel.pair()
    with sender, receiver:
        sender.send([source], **options)
        return receiver.recv()[0][0]


CORE = {
    "byte order": by_copy(lambda: floats().astype(">f4"), "torch"),
    "conjugate": by_copy(lambda: torch.tensor(VALUES, dtype=torch.cfloat).conj(), "numpy"),
    "lazy sign": by_copy(lambda: (torch.arange(3.0) * -1j).conj().imag, "numpy"),
    "negative stride": by_copy(lambda: np.array([2, 1, 0])[::-1], "torch"),
    "partial stride": by_copy(lambda: np.array([(i, 0) for i in VALUES], "f4, u1")["f0"], "torch"),
    "not row-major": by_copy(lambda: floats().repeat(2)[::2], "tensorflow"),
    "not dense": by_copy(lambda: floats().repeat(2)[::2], "jax"),
    "alignment": by_copy(lambda: aligned(VALUES, np.float32, 4), "jax"),
    "device": by_copy(on_gpu, "numpy"),
    "a framework's own limit": by_copy(far_apart, "warp"),
    "read-only": Row(
        read_only,
        into("torch"),
        {
            "copy=None": into("torch", copy=None),
            "ignore_readonly=True": into("torch", ignore_readonly=True),
        },
    ),
    "a view": Row(lambda: floats().astype(">f4"), ts.view, {"copy()": ts.copy}),
    "not shared": Row(
        floats,
        lambda x: sent(x, copy=False),
        {
            "shared=True": lambda x: sent(ts.copy(x, shared=True), copy=False),
            "copy=None": lambda x: sent(x, copy=None),
        },
    ),
    "a type that the framework lacks": Row(
        lambda: floats().astype(np.complex64),
        into("warp", copy=None),
        {
            "convert": after(np.real, "warp"),
            "view it as integers": lambda x: ts.to(x.view("i8"), "warp").numpy().view("c8"),
        },
    ),
    "too many axes": by_change(
        lambda: floats().reshape(3, 1, 1, 1, 1), "reshape", np.ravel, "warp"
    ),
    "a device that the framework lacks": Row(
        on_gpu, into("numpy", device="cuda"), {"another device": into("numpy", device="cpu")}
    ),
    "new managed memory": Row(
        floats,
        lambda x: ts.copy(x, "managed"),
        {f'"{name}"': lambda x, name=name: ts.copy(x, name) for name in ("cuda", "pinned", "cpu")},
    ),
    "shared pinned memory": Row(
        floats,
        lambda x: ts.copy(x, "pinned", shared=True),
        {
            f'"{name}"': lambda x, name=name: ts.copy(x, name, shared=True)
            for name in ("cpu", "cuda")
        },
    ),
    "a read-only destination": Row(
        floats,
        copy_into(read_only),
        {"a writable one": copy_into(lambda: np.ones(3, "f4")), "new memory": ts.copy},
    ),
    "a byte-swapped destination": Row(
        floats,
        copy_into(lambda: np.ones(3, ">f4")),
        {"another": copy_into(floats), "none": ts.copy},
    ),
    "a broadcast destination": Row(
        floats,
        copy_into(lambda: torch.ones(1).expand(3)),
        {"its own memory": copy_into(lambda: torch.ones(1).expand(3).clone())},
    ),
    "a newer DLPack": Row(
        lambda: Managed(major=2),
        lambda x: ts.view(x.capsule),
        {"ask the producer": lambda _: ts.view(floats().__dlpack__(max_version=(1, 0)))},
    ),
    "padded sub-byte items": Row(
        lambda: Managed(flags=4, code=17, bits=4),
        lambda x: ts.view(x.capsule),
        {"view it as uint8": lambda _: ts.view(floats().astype("u1").__dlpack__())},
    ),
}


def with_interface(**changes):
    source = HostArray()
    source.memory = np.array(VALUES, np.int16)
    source.__array_interface__ = source.memory.__array_interface__ | changes
    return source


PYTHON = {
    "a mask": Row(
        lambda: np.ma.array(VALUES, mask=False),
        ts.copy,
        {"filled()": after(np.ma.filled), "its data": after(lambda x: x.data)},
    ),
    "a NumPy type": Row(
        lambda: np.array(VALUES, "m8[s]"),
        ts.copy,
        {"astype": after(lambda x: x.astype(int)), "view": after(lambda x: x.view("i8"))},
    ),
    "a buffer's format": by_change(
        lambda: memoryview(np.array([(i,) for i in VALUES], [("field", "u1")])),
        "cast it",
        lambda x: np.frombuffer(x, np.uint8),
    ),
    "a typestr": by_change(
        lambda: with_interface(typestr="|V2"), "as integers", lambda _: with_interface()
    ),
    "an interface's mask": by_change(
        lambda: with_interface(mask=np.ones(3, bool)), "fill", lambda _: with_interface(mask=None)
    ),
    "only __array__": Row(
        lambda: pandas.Series(VALUES), into("torch"), {"copy": into("torch", copy=None)}
    ),
    "a view of only __array__": Row(lambda: pandas.Series(VALUES), ts.view, {"copy()": ts.copy}),
    "Warp's gradients": Row(
        lambda: warp.array(floats(), device="cpu", requires_grad=True),
        into("numpy"),
        {"detach=True": into("numpy", detach=True)},
    ),
    "no axes in Warp": Row(
        floats,
        lambda x: ts.to(x[0, ...], "warp"),
        {"reshape": lambda x: [ts.to(x[i, ...].reshape(1), "warp").numpy() for i in VALUES]},
    ),
    "int32 on TensorFlow's GPU": Row(
        lambda: ts.copy(np.array(VALUES, np.int32), "cuda"),
        into("tensorflow"),
        {'device="cpu"': into("tensorflow", device="cpu")},
    ),
    **{
        f"{target} without CUDA": Row(
            on_gpu, into(target), {'device="cpu"': into(target, device="cpu")}
        )
        for target in ("torch", "jax", "tensorflow", "warp", "onnxruntime")
    },
}


# ---- torch


@torch.library.custom_op("advice::through_numpy", mutates_args=())
def operator(x: torch.Tensor) -> torch.Tensor:
    return ts.to(ts.to(x, "numpy"), "torch", copy=True)


operator.register_fake(torch.empty_like)


class ThroughNumPy(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return ts.to(ts.to(x, "numpy", detach=True), "torch", copy=True)

    @staticmethod
    def setup_context(context, inputs, output):
        pass

    @staticmethod
    def backward(context, gradient):
        return gradient

    @staticmethod
    def jvp(context, tangent):
        return tangent

    @staticmethod
    def vmap(info, axes, x):
        return ThroughNumPy.apply(x), axes[0]


def through_numpy(x):
    return ts.to(ts.to(x, "numpy"), "torch")


def transformed(run, words, mended):
    """`run(function, x)` calls an identity function inside a transform, and gives x's values."""
    ways = {words: lambda x: run(mended, x)}
    return Row(lambda: torch.arange(3.0), lambda x: run(through_numpy, x), ways)


def traced(function, x):
    with warnings.catch_warnings(action="error", category=torch.jit.TracerWarning):
        return torch.jit.trace(lambda y: function(y), torch.ones(3))(x)


def exported(function, x):
    class Module(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return torch.export.export(Module(), (torch.ones(3),), strict=False).module()(x)


def dual(x, **options):
    with torch.autograd.forward_ad.dual_level():
        return ts.to(torch.autograd.forward_ad.make_dual(x, x + 1), "numpy", **options)


def shrunk(size):
    source = torch.arange(3.0)
    source.untyped_storage().resize_(size)
    return source


def refilled(source):
    source.untyped_storage().resize_(12)
    return source.copy_(torch.arange(3.0))


class Wrapper(torch.Tensor):
    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape)
        self.inner = inner
        return self

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(tensors, *_):
        return Wrapper(tensors["inner"])

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        raise NotImplementedError


FUNCTION = "forward of a torch.autograd.Function"
TORCH = {
    "gradients": Row(
        lambda: torch.arange(3.0, requires_grad=True),
        into("numpy"),
        {"detach=True": into("numpy", detach=True)},
    ),
    "a tangent": Row(
        lambda: torch.arange(3.0), dual, {"detach=True": lambda x: dual(x, detach=True)}
    ),
    "sparse": by_change(lambda: torch.arange(3.0).to_sparse(), "to_dense()", torch.Tensor.to_dense),
    "MKL-DNN": by_change(
        lambda: torch.arange(3.0).to_mkldnn(), "to_dense()", torch.Tensor.to_dense
    ),
    "quantized": by_change(
        lambda: torch.quantize_per_tensor(torch.arange(3.0), 1, 0, torch.qint8),
        "dequantize()",
        torch.dequantize,
    ),
    **{
        f"nested, {layout}": by_change(
            lambda layout=layout: torch.nested.nested_tensor([VALUES, [7]], layout=layout),
            "unbind()",
            lambda x: x.unbind()[0],
        )
        for layout in (torch.strided, torch.jagged)
    },
    "meta": by_change(
        lambda: torch.arange(3, device="meta"), "again on a real device", lambda _: torch.arange(3)
    ),
    "zeros": Row(
        lambda: torch._efficientzerotensor(3),
        ts.view,
        {"clone()": lambda x: ts.to(x.clone(), "numpy") + VALUES},
    ),
    "freed storage": by_change(lambda: shrunk(0), "resized and filled", refilled),
    "shrunk storage": by_change(lambda: shrunk(8), "resized and filled", refilled),
    "a wrapper": by_change(lambda: Wrapper(torch.arange(3)), "['inner']", lambda x: x.inner),
    "grad": transformed(
        lambda f, x: torch.func.grad(lambda y: (f(y) ** 2 / 2).sum())(x),
        FUNCTION,
        ThroughNumPy.apply,
    ),
    "jvp": transformed(lambda f, x: torch.func.jvp(f, (x,), (x,))[1], FUNCTION, ThroughNumPy.apply),
    "vmap": transformed(lambda f, x: torch.vmap(f)(x), FUNCTION, ThroughNumPy.apply),
    "functionalize": transformed(
        lambda f, x: torch.func.functionalize(f)(x), "custom_op", operator
    ),
    "export": transformed(exported, "custom_op", operator),
    "trace": transformed(traced, "custom_op", operator)._replace(error=RuntimeError),
}


# ---- JAX


def called_back(x):
    return jax.pure_callback(into("numpy"), x, x, vmap_method="sequential")


differentiable = jax.custom_vjp(called_back)
differentiable.defvjp(lambda x: (called_back(x), None), lambda _, gradient: (gradient,))


def jax_transformed(run, ways):
    ways = {words: lambda x, mended=mended: run(mended, x) for words, mended in ways.items()}
    return Row(lambda: jax.numpy.arange(3.0), lambda x: run(into("jax"), x), ways, TypeError)


def with_x64(source):
    jax.config.update("jax_enable_x64", True)
    try:
        return ts.to(source, "jax")
    finally:
        jax.config.update("jax_enable_x64", False)


def sharded():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "axis")
    return jax.device_put(floats(), jax.NamedSharding(mesh, jax.sharding.PartitionSpec("axis")))


jax.config.update("jax_num_cpu_devices", len(VALUES))
JAX = {
    "64 bits": Row(
        lambda: aligned(VALUES, np.int64),
        into("jax", copy=None),
        {"jax_enable_x64": with_x64, "dtype=": into("jax", dtype="int32")},
    ),
    "sharded": by_change(sharded, "device_put", lambda x: jax.device_put(x, jax.devices()[0])),
    "jit": jax_transformed(lambda f, x: jax.jit(f)(x), {"pure_callback": called_back}),
    "vmap": jax_transformed(lambda f, x: jax.vmap(f)(x), {"pure_callback": called_back}),
    "grad": jax_transformed(
        lambda f, x: jax.grad(lambda y: (f(y) ** 2 / 2).sum())(x), {"custom_vjp": differentiable}
    ),
}


# ---- Arrow


def from_arrow(array, words, change):
    return by_change(lambda: array, words, change)


ARROW = {
    "nulls": Row(
        lambda: pa.array([None, 1, 2]),
        ts.copy,
        {
            "fill": after(lambda x: x.fill_null(0)),
            "drop": lambda x: [0, *ts.to(x.drop_null(), "numpy")],
        },
    ),
    "null lists": Row(
        lambda: pa.array([VALUES, None]), ts.copy, {"drop": lambda x: ts.copy(x.drop_null())}
    ),
    "chunks": Row(
        lambda: pa.chunked_array([[0], [1, 2]]),
        into("numpy"),
        {
            "copy": into("numpy", copy=None),
            "combine_chunks()": after(lambda x: x.combine_chunks()),
        },
    ),
    "lists of one length": Row(
        lambda: pa.array([VALUES]),
        into("numpy"),
        {
            "copy": into("numpy", copy=None),
            "fixed-size list": after(lambda x: x.cast(pa.list_(pa.int64(), 3))),
        },
    ),
    "ragged lists": Row(
        lambda: pa.array([[], [0], [1, 2]]),
        ts.copy,
        {
            "flatten()": after(lambda x: x.flatten()),
            "value_lengths()": after(lambda x: x.value_lengths()),
        },
    ),
    "booleans": Row(
        lambda: pa.array([False, True, True]),
        ts.copy,
        {"cast it to uint8": lambda x: ts.to(x.cast(pa.uint8()), "numpy").cumsum()},
    ),
    "times": from_arrow(
        pa.array(VALUES, pa.duration("s")), "as integers", lambda x: x.view("int64")
    ),
    "strings": from_arrow(pa.array(map(str, VALUES)), "cast it", lambda x: x.cast("int8")),
    "decimals": from_arrow(
        pa.array(map(decimal.Decimal, VALUES)), "cast it", lambda x: x.cast("f8")
    ),
    "a struct": from_arrow(pa.array({"x": i} for i in VALUES), "columns", lambda x: x.field("x")),
    "a map": from_arrow(
        pa.array([[(i, 7) for i in VALUES]], pa.map_(pa.int8(), pa.int8())),
        "keys",
        lambda x: x.keys,
    ),
    "a union": from_arrow(
        pa.UnionArray.from_sparse(pa.array([0] * 3, "int8"), [pa.array(VALUES)]),
        "fields",
        lambda x: x.field(0),
    ),
    "runs": from_arrow(pc.run_end_encode(VALUES), "decode", pc.run_end_decode),
    "a dictionary": from_arrow(
        pa.array(VALUES).dictionary_encode(), "decode", lambda x: x.dictionary_decode()
    ),
    "an extension": from_arrow(
        pa.bool8().wrap_array(pa.array(VALUES, "int8")), "storage", lambda x: x.storage
    ),
    "no axes": Row(
        floats,
        lambda x: ts.to(x[0, ...], "arrow"),
        {"reshape": lambda x: [ts.to(x[i, ...].reshape(1), "arrow") for i in VALUES]},
    ),
}

TABLES = {"core": CORE, "python": PYTHON, "torch": TORCH, "jax": JAX, "arrow": ARROW}
ROWS = {f"{group}: {name}": row for group, rows in TABLES.items() for name, row in rows.items()}


def values_of(result):
    if not isinstance(result, list):
        result = ts.copy(result, "cpu")
    return np.ravel(result).tolist()


@pytest.mark.parametrize("name", ROWS)
def test_advice_works_when_followed(name):
    row = ROWS[name]
    with pytest.raises(row.error) as caught:
        row.attempt(row.make())
    for words, follow in row.ways.items():
        assert words in str(caught.value)
        assert values_of(follow(row.make())) == VALUES, words
