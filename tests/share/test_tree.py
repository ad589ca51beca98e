"""Nested containers on a channel."""

import collections
import dataclasses
import enum
import math
import re
import types

import numpy as np
import pytest
import tensorspan as ts
from processes import LARGE, PATIENCE, filled, holds, peer

MAX_LEAVES = 100_000
MAX_DEPTH = 64

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(slots=True)
class Batch:
    images: object
    step: int = 3


class Color(enum.IntEnum):
    RED = 1


def through(ends, tree, **options):
    ends[0].send(tree, **options)
    return ends[1].recv(0)[0]


def nested(depth):
    tree = [filled(1, 1)]
    for _ in range(depth - 1):
        tree = [tree]
    return tree


def echo(channel):
    tree, meta = channel.recv(PATIENCE)
    channel.send(tree, meta=meta)


def test_structure_types_order_and_values_come_back_from_another_process():
    values = {
        "z": [None, True, False, 0, -(1 << 63), (1 << 63) - 1, 1 << 63, -(10**300)],
        "floats": (-0.0, math.inf, math.nan, 5e-324, 1 - 2j),
        "text": ["", "naïve\0\U0001f600", b"", b"\xff\0"],
        "empty": [[], (), {}],
        7: {None: 1, 2.5: 2, b"k": 3, True: 4, ("a", (1,)): 5, 1 << 70: 6},
    }
    with peer(echo) as channel:
        channel.send({"values": values, "x": (filled(1), [filled(2, 3)])}, meta=b"odd")
        tree, meta = channel.recv(PATIENCE)
    assert repr(tree["values"]) == repr(values) and meta == b"odd"
    assert holds(tree["x"][0], 1) and holds(tree["x"][1][0], 2)


def test_record_types_arrive_as_plain_ones(ends):
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    sent = [Point(1, 2), ordered, types.MappingProxyType({np.int64(4): Color.RED}), np.float64(2)]
    tree = through(ends, Batch([sent, filled(5)]))
    assert repr(tree["images"][0]) == "[(1, 2), {'b': 2, 'a': 1}, {4: 1}, 2.0]"
    assert list(tree) == ["images", "step"] and holds(tree["images"][1], 5)


def test_numpys_numbers_arrive_as_pythons(ends):
    numbers = [np.float32(0.5), np.uint64(1 << 63), np.True_, np.complex64(1j), np.float16(2)]
    assert repr(through(ends, {"n": numbers})["n"]) == f"[0.5, {1 << 63}, True, 1j, 2.0]"
    assert [tensor.dtype for tensor in through(ends, numbers)] == [n.dtype.name for n in numbers]


def test_a_flat_list_or_tuple_arrives_as_a_list_of_tensors_even_with_bytes(ends):
    for kind in (list, tuple, Point._make):
        tree = through(ends, kind([b"\1\1", np.float64(2)]))
        assert type(tree) is list and holds(tree[0], 1) and holds(tree[1], 2)
    ends[0].send(tensors=())
    assert ends[1].recv(0) == ([], b"")
    assert through(ends, (b"\1", None)) == (b"\1", None)
    assert through(ends, [b"\1", []]) == [b"\1", []]


@pytest.mark.parametrize("nbytes", [8, 20000, LARGE])
def test_one_weight_listed_twice_stays_one(ends, nbytes):
    weight = filled(1, nbytes)
    tree = through(ends, {"a": weight, "other": filled(1, nbytes), "b": [weight[:]]})
    assert tree["a"] is tree["b"][0] and tree["a"].data_ptr != tree["other"].data_ptr
    first, half, second = through(ends, [weight, weight[::2], weight[:]])
    assert first.data_ptr == second.data_ptr != half.data_ptr
    assert holds(second, 1) and half.size == nbytes // 2


def test_shared_leaves_go_as_they_are(ends):
    weight = np.asarray(ts.copy(np.zeros(4), shared=True))
    tree = through(ends, {"all": weight, "half": weight[2:], "again": weight}, copy=False)
    weight[:] = 3
    assert holds(tree["half"], 3) and tree["all"] is tree["again"]


@pytest.mark.parametrize("shared", [False, True])
def test_the_most_leaves_arrive(ends, shared):
    rows = np.arange(2 * MAX_LEAVES).reshape(-1, 2)
    rows = np.asarray(ts.copy(rows, shared=True)) if shared else rows
    tree = through(ends, {f"row {index}": row for index, row in enumerate(rows)})
    assert list(tree)[-1] == f"row {MAX_LEAVES - 1}"
    assert b"".join(map(memoryview, tree.values())) == rows.tobytes()


def test_the_deepest_tree_arrives(ends):
    tree = through(ends, nested(MAX_DEPTH))
    for _ in range(MAX_DEPTH):
        (tree,) = tree
    assert holds(tree, 1)


def cycle():
    tree = {}
    tree["self"] = [tree, tree]
    return tree


def explosion():
    tree = []
    for _ in range(60):
        tree = [tree, tree]
    return tree


def closed():
    with ts.view(filled(1)) as tensor:
        return tensor


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: [filled(1, 1)] * 37 + [object()], TypeError, "tree[37]: an object of type"),
        (lambda: {"a": [1, Batch({3})]}, TypeError, "tree['a'][1]['images']: an object of"),
        (lambda: {5: np.array(["text"])}, BufferError, "tree[5]: "),
        (lambda: {"t": closed()}, ValueError, "tree['t']: the Tensor is closed"),
        (lambda: {"a": {frozenset(): 1}}, TypeError, "tree['a']: a key must be"),
        (lambda: {"name": "\udc80"}, ValueError, "tree['name']: the string has a lone"),
        (lambda: {"n": 10**4000}, ValueError, "tree['n']: the integer is not"),
        (lambda: {"x": [filled(1)]}, BufferError, "tree['x'][0] is not in shared memory"),
        (lambda: nested(MAX_DEPTH + 1), ValueError, "more than 64 deep"),
        (cycle, ValueError, "contains itself"),
        (explosion, ValueError, "1,000,000 nodes"),
        (lambda: [0] * (MAX_LEAVES + 1), ValueError, "tree[100000]: a tree holds at most"),
        (lambda: {"long": bytes(256 << 20)}, ValueError, "at most 256 MiB"),
        (lambda: 3, TypeError, "send([x])"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_path_and_sends_nothing(ends, make, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        ends[0].send(make(), copy=False)
    with pytest.raises(TimeoutError):
        ends[1].recv(0)


def test_an_import_that_empties_the_tree_does_no_harm(ends):
    class Meddler:
        @property
        def __array_interface__(self):
            tree.clear()
            return array.__array_interface__

    array = filled(4)
    tree = {"".join("first"): "x" * 1000, "m": Meddler(), "".join("last"): [bytes(1000)]}
    arrived = through(ends, tree)
    assert holds(arrived.pop("m"), 4) and arrived == {"first": "x" * 1000, "last": [bytes(1000)]}
