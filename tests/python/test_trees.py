"""to and copy on trees, and with `dtype`."""

import collections
import dataclasses
import io
import sys
import types

import numpy as np
import pytest
import tensorspan as ts
import torch

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Sample:
    image: object
    name: str = "cat"


def test_structure_types_and_other_leaves_are_kept():
    x, values = np.arange(3.0), [1, 2.5, "text", b"bytes", None, True, np.float32(2), torch.int8]
    tree = {
        "b": [x, (x[1:], Pair(x[2:], values))],
        "a": Sample(x[:1]),
        3: collections.defaultdict(list, k=x[:2]),
        "user": collections.UserDict(ids=x[::2]),
        "frozen": types.MappingProxyType({"m": x[1:2]}),
        "empty": [{}, ()],
    }
    for _ in range(2):
        got = ts.to(tree, "torch")
        assert list(got) == list(tree) and [*map(type, got.values())] == [*map(type, tree.values())]
        whole, (tail, pair) = got["b"]
        assert whole.data_ptr() == x.ctypes.data and tail.tolist() == [1, 2]
        assert type(pair) is Pair and all(a is b for a, b in zip(pair.right, values, strict=True))
        assert got["a"].name == "cat" and got[3].default_factory is list
        leaves = got["a"].image, got[3]["k"], got["user"]["ids"], got["frozen"]["m"]
        assert all(type(leaf) is torch.Tensor for leaf in leaves) and got["empty"] == [{}, ()]
    assert tree["a"].image.base is x and type(tree["user"]["ids"]) is np.ndarray
    assert type(ts.to(Sample(x), "torch").image) is torch.Tensor
    assert ts.to(torch.ones(2, 2).max(0), "numpy").indices.tolist() == [0, 0]


class Store(collections.abc.MutableMapping):
    def __init__(self, **items):
        self.storage = items

    def __getitem__(self, key):
        return self.storage[key]

    def __setitem__(self, key, value):
        self.storage[key] = value

    def __delitem__(self, key):
        del self.storage[key]

    def __iter__(self):
        return iter(self.storage)

    def __len__(self):
        return len(self.storage)


class OwnAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class AnyAttribute(dict):
    __getattr__ = dict.get


class Span(tuple):
    def __new__(cls, x, stop=1):
        return super().__new__(cls, (x, stop))


@dataclasses.dataclass
class Unfinished:
    x: object
    later: object = dataclasses.field(init=False)


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        (Store, lambda tree: tree["x"]),
        (OwnAttributes, lambda tree: tree.x),
        (AnyAttribute, lambda tree: tree.x),
        (Span, lambda tree: tree[0]),
        (Unfinished, lambda tree: tree.x),
    ],
)
def test_a_container_of_the_programs_own_is_rebuilt_and_left_alone(kind, read):
    x = np.arange(3.0)
    tree = kind(x=x)
    for got in (ts.to(tree, "torch"), ts.to([tree], "torch")[0]):
        assert type(got) is kind and read(got).data_ptr() == x.ctypes.data and read(tree) is x


def test_containers_that_cannot_be_made_anew():
    file = io.BytesIO()
    np.savez(file, x=np.arange(2))
    file.seek(0)
    loaded, version = ts.to([np.load(file), sys.version_info], "torch")
    assert type(loaded) is dict and torch.equal(loaded["x"], torch.arange(2))
    assert version is sys.version_info


def test_one_object_stays_one_though_it_is_empty_or_copied():
    class Converts:
        def __array__(self):
            return np.ones(2)

    for leaf in (torch.empty(0), Converts(), np.ones(2).__dlpack__()):
        first, second = ts.to([leaf, leaf], "numpy", copy=None)
        assert first is second


def tied_model():
    model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in "ab"), torch.nn.BatchNorm1d(4))
    model[1].weight = model[0].weight
    return model


def test_a_state_dict_converts_its_floating_leaves_and_keeps_its_ties():
    state = tied_model().state_dict()
    half = ts.to(state, "torch", dtype=torch.bfloat16)
    assert half["0.weight"] is half["1.weight"] and half._metadata == state._metadata
    assert half["2.num_batches_tracked"].data_ptr() == state["2.num_batches_tracked"].data_ptr()
    for name, tensor in state.items():
        assert torch.equal(half[name], tensor.bfloat16() if tensor.is_floating_point() else tensor)
    tied_model().load_state_dict(half)
    narrow = ts.copy(state, dtype="int32")
    assert (narrow["2.num_batches_tracked"].dtype, narrow["0.bias"].dtype) == ("int32", "float32")
    assert narrow["0.weight"] is narrow["1.weight"]


def test_an_int64_batch_reaches_jax():
    batch = {"ids": torch.arange(64), "x": torch.ones(64)}
    with pytest.raises(BufferError, match=r"obj\['ids'\]: .*64-bit"):
        ts.to(batch, "jax", copy=True)
    got = ts.to(batch, "jax", dtype="int32", copy=None)
    assert got["ids"].dtype == "int32" and got["ids"].sum() == 2016 and got["x"].dtype == "float32"


def test_naming_a_dtype_allows_the_copy_unless_that_is_forbidden():
    x = np.arange(3)
    assert ts.to(x, "torch", dtype="float32").tolist() == [0.0, 1.0, 2.0]
    assert ts.to(x, "torch", dtype=np.int64).data_ptr() == x.ctypes.data
    with pytest.raises(BufferError, match=r"needs float32, and the tensor is int64; .*copy=None"):
        ts.to(x, "torch", dtype="float32", copy=False)
    with pytest.raises(BufferError, match="negative stride"):
        ts.to(x[::-1], "torch", dtype="int64")
    with pytest.raises(ValueError, match=r"150.*int8"):
        ts.to(x * 150, "torch", dtype="int8")
    with pytest.raises(BufferError, match="complex64"):
        ts.to(x, "torch", dtype="complex64")


def test_an_error_names_the_leaf():
    good = np.zeros(2)
    with pytest.raises(BufferError, match=r"^obj\['a'\]\[1\]\.image: axis 0 has a negative"):
        ts.to({"z": good, "y": good, "a": [good, Sample(good[::-1])]}, "torch")
    with pytest.raises(BufferError, match=r"^obj\[1\]: .*detach=True"):
        ts.copy([good, torch.ones(1, requires_grad=True)])
    with pytest.raises(ValueError, match=r"^obj\[2\]: .*300"):
        ts.copy([good, good, np.array([300])], dtype="uint8")


@pytest.mark.parametrize("tree", [[], {"a": [1, "b"]}, Sample(None), 3, object()])
def test_a_tree_with_no_tensor_is_a_type_error(tree):
    for call in (lambda: ts.to(tree, "numpy"), lambda: ts.copy(tree)):
        with pytest.raises(TypeError, match="is not a tensor"):
            call()


def test_cycles_and_deep_or_exploding_trees_are_refused():
    cycle = {"x": np.zeros(1)}
    cycle["self"] = [cycle]
    with pytest.raises(ValueError, match=r"obj\['self'\]\[0\]: it contains itself"):
        ts.to(cycle, "torch")
    deep = wide = np.zeros(1)
    for _ in range(64):
        deep, wide = [deep], [wide, wide]
    ts.to(deep, "numpy")
    for tree in ([deep], wide):
        with pytest.raises(ValueError, match="nested 64 deep"):
            ts.to(tree, "numpy")


def test_a_hundred_thousand_leaves():
    rows = list(np.arange(200_000, dtype=np.int32).reshape(-1, 2))
    copies = ts.to(rows, "numpy", dtype="int64")
    ts.copy(copies[::-1], out=rows, dtype="int32")
    assert rows[0].tolist() == [199_998, 199_999] and copies[0].tolist() == [0, 1]


def test_out_is_matched_by_path_and_may_be_of_any_framework():
    source = {"a": np.ones(2), "b": [np.arange(2), "text"]}
    out = {"b": (torch.zeros(2, dtype=torch.int64),), "a": torch.zeros(2, dtype=torch.float16)}
    assert ts.copy(source, out=out, dtype="float16") is out
    assert (out["a"].tolist(), out["b"][0].tolist()) == ([1, 1], [0, 1])


def test_sources_are_read_before_out_is_written():
    a, b = np.zeros(4), np.ones(4)
    ts.copy([a, b], out=[b, a])
    assert (a.sum(), b.sum()) == (4, 0)


@pytest.mark.parametrize(
    ("second", "error", "words"),
    [
        ({}, ValueError, r"obj\['b'\]: `out` has no tensor"),
        (
            {"b": np.zeros(2, "i1"), "c": np.zeros(1)},
            ValueError,
            r"out\['c'\]: `obj` has no tensor",
        ),
        ({"b": np.zeros(3, "i1")}, ValueError, r"out\['b'\]: axis 0 has length 2"),
        ({"b": np.zeros(2, "f4")}, ValueError, r"out\['b'\]: .*pass dtype='float32'"),
        ({"b": np.zeros(2, "i1")}, ValueError, r"out\['b'\]: .*300"),
        ({"b": np.frombuffer(b"ab", "i1")}, BufferError, r"out\['b'\]: .*read-only"),
    ],
)
def test_a_failure_writes_nothing_to_out(second, error, words):
    first = np.zeros(2)
    with pytest.raises(error, match=words):
        ts.copy(
            {"a": np.ones(2), "b": np.array([1, 300])}, out={"a": first, **second}, dtype="int8"
        )
    assert not first.any()


def test_no_reference_is_kept():
    x = np.arange(4.0)
    tree = {"a": [x, x], "b": Sample(x[::-1]), "c": Pair(x, x)}
    before = [sys.getrefcount(each) for each in (x, tree, tree["a"], tree["b"])]
    for _ in range(3):
        ts.to(tree, "torch", copy=None)
        ts.copy(ts.copy(tree), out=tree)
        with pytest.raises(BufferError):
            ts.to(tree, "torch")
    assert [sys.getrefcount(each) for each in (x, tree, tree["a"], tree["b"])] == before
