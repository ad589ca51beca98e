"""Bridges that are written in Python, loaded from a file, or found through an entry point."""

import ctypes
import gc
import itertools
import os
import subprocess
import sys
import sysconfig
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorspan as ts

ROOT = Path(__file__).resolve().parents[2]
NUMBERS = itertools.count()


def framework(**declared):
    """A new class that boxes a NumPy array, and the name of its bridge."""

    class Box:
        def __init__(self, items):
            self.items = items

    name = f"box{next(NUMBERS)}"
    functions = {"view": lambda box: box.items, "wrap": lambda tensor: Box(np.asarray(tensor))}
    ts.register_bridge(name, Box, **functions | declared)
    return Box, name


def test_both_directions_share_the_memory():
    box, name = framework()
    a = np.arange(6.0).reshape(2, 3)[:, ::-1]
    boxed = ts.to(a, name)
    assert type(boxed) is box
    assert (ts.framework_of(boxed), name in ts.bridges()) == (name, True)
    ts.to(boxed, "numpy")[0, 0] = 9
    assert a[0, 0] == 9
    assert type(ts.to({"x": [a]}, name)["x"][0]) is box
    with ThreadPoolExecutor(1) as other:
        assert other.submit(ts.view, boxed).result().data_ptr == a.ctypes.data


ALIGNED = np.asarray(ts.copy(np.arange(64.0)))


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        ({"order": "C"}, ALIGNED.reshape(8, 8).T, "row-major"),
        ({"order": "F"}, ALIGNED.reshape(8, 8), "column-major"),
        ({"alignment": 64}, ALIGNED[1:], "aligned"),
        ({"always_copies": True}, ALIGNED, "copies whatever"),
        ({}, np.broadcast_to(ALIGNED, 64), "read-only"),
    ],
)
def test_a_need_is_refused_or_met_by_a_copy(declared, given, words):
    _, name = framework(**declared)
    with pytest.raises(BufferError, match=words):
        ts.to(given, name)
    result = ts.to(given, name, copy=None).items
    assert np.array_equal(result, given)
    assert not np.shares_memory(result, given)
    assert result.flags[declared.get("order", "C")]
    assert result.ctypes.data % declared.get("alignment", 1) == 0


def test_types_devices_and_read_only_memory():
    _, name = framework(dtypes=["float32", np.int8], accepts_readonly=True)
    assert not ts.to(np.frombuffer(b"ab", "int8"), name).items.flags.writeable
    with pytest.raises(BufferError, match="no dtype float64"):
        ts.to(ALIGNED, name, copy=None)
    on_gpu = ts.copy(np.ones(2, "float32"), "cuda")
    with pytest.raises(BufferError, match="cuda:0"):
        ts.to(on_gpu, name)
    assert ts.to(on_gpu, name, copy=None).items.tolist() == [1, 1]

    box, name = framework(devices=["cuda"], wrap=lambda tensor: box(tensor))
    boxed = ts.to(on_gpu, name)
    assert ts.view(boxed).data_ptr == on_gpu.data_ptr
    assert ts.to(boxed, "numpy", device="cpu").tolist() == [1, 1]


def test_an_import_holds_the_object_and_passes_writes_on():
    import torch

    box, _ = framework(view=lambda x: ts.from_address(x.items.ctypes.data, 3, "float64"))
    boxed = box(np.ones(3))
    reference, imported = weakref.ref(boxed), ts.view(boxed)
    del boxed
    gc.collect()
    assert reference() is not None
    imported.close()
    assert reference() is None

    box, _ = framework()
    saved = torch.ones(3)
    ts.copy(torch.zeros(3), out=box(saved))
    assert saved._version == 1
    with pytest.raises(BufferError, match="detach"):
        ts.view(box(saved.requires_grad_()))
    assert ts.view(box(saved), detach=True).data_ptr == saved.data_ptr()


def test_a_class_that_speaks_a_protocol_or_derives_from_a_known_one():
    class Bytes(bytearray):
        pass

    class Sub(np.ndarray):
        pass

    ts.register_bridge("own-bytes", Bytes, view=lambda x: x, wrap=Bytes, always_copies=True)
    ts.register_bridge("sub", Sub, view=np.asarray, wrap=lambda x: np.asarray(x).view(Sub))
    assert ts.to(Bytes(b"ab"), "numpy").tolist() == [97, 98]
    assert ts.framework_of(ts.to(ALIGNED, "sub")) == "sub"


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda _: throw(KeyError("%s")), RuntimeError, r"box\d+: KeyError: '%s'"),
        (lambda _: throw(BufferError("too odd")), BufferError, "too odd"),
        (lambda _: throw(KeyboardInterrupt), KeyboardInterrupt, None),
        (lambda _: None, RuntimeError, "`(view|wrap)` gave"),
    ],
)
def test_a_function_that_fails_leaks_nothing(function, kind, words):
    box, name = framework(view=function, wrap=function)
    a = np.ones(2)
    references = sys.getrefcount(a)
    with pytest.raises(kind, match=words):
        ts.to(a, name)
    with pytest.raises(kind, match=words):
        ts.view(box(a))
    gc.collect()
    assert sys.getrefcount(a) == references


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ({"name": "a/b"}, ValueError, "name must be"),
        ({"name": "jax"}, ValueError, "already a bridge"),
        ({"cls": 3}, TypeError, "cls must be"),
        ({"wrap": None}, TypeError, "wrap must be"),
        ({"order": "K"}, ValueError, "order must be"),
        ({"alignment": 24}, ValueError, "power of two"),
        ({"dtypes": "float32"}, TypeError, "must be a list"),
        ({"dtypes": []}, ValueError, "empty"),
        ({"dtypes": ["float33"]}, ValueError, "float33"),
        ({"devices": ["tpu"]}, ValueError, "tpu"),
    ],
)
def test_bad_arguments_register_nothing(given, kind, words):
    with pytest.raises(kind, match=words):
        ts.register_bridge(**{"name": "bad", "cls": range, "view": id, "wrap": id} | given)
    assert "bad" not in ts.bridges()


def test_registering_again_replaces_the_class_but_not_the_needs():
    old, name = framework()
    ts.view(old(ALIGNED))
    new = type("New", (), {})
    ts.register_bridge(name, new, view=lambda _: b"new", wrap=lambda _: new())
    assert type(ts.to(ALIGNED, name)) is new
    assert ts.view(new()).size == 3
    with pytest.raises(TypeError):
        ts.view(old(ALIGNED))
    with pytest.raises(ValueError, match="other needs"):
        ts.register_bridge(name, new, view=id, wrap=id, order="C")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "tspan_bridge_ctypes.so"
    includes = (f"-I{ts.get_include()}", f"-I{sysconfig.get_path('include')}")
    source = ROOT / "examples/bridge/bridge.c"
    subprocess.run(["cc", "-shared", "-fPIC", *includes, source, "-o", path], check=True)
    return path


def test_load_bridge_after_the_first_hand_over(plugin, monkeypatch):
    items = (ctypes.c_float * 2)(1, 2)
    ts.view(items)
    assert ts.framework_of(items) == "python"
    monkeypatch.chdir(plugin.parent)
    assert ts.load_bridge(plugin.name) == ts.load_bridge(plugin) == "ctypes"
    assert ts.framework_of(items) == "ctypes"
    assert isinstance(ts.to(np.ones(2, "float32"), "ctypes"), ctypes.Array)
    with pytest.raises(ValueError, match=r"missing\.so"):
        ts.load_bridge("missing.so")


PACKAGES = {
    "boxes.py": "class Box(bytearray): pass\nclass Crate: pass",
    "glue.py": """
import boxes, tensorspan as ts
def register():
    classes = (boxes.Box, boxes.Crate)
    ts.register_bridge("boxes", classes, view=lambda _: b"abc", wrap=lambda _: boxes.Crate())
""",
    "plugins.py": "import os\nPATH = os.environ['PLUGIN']",
    "glue-1.dist-info/METADATA": "Name: glue\nVersion: 1",
    "glue-1.dist-info/entry_points.txt": """[tensorspan.bridges]
boxes = glue:register
ctypes = plugins:PATH
broken = no_such_module
""",
}


@pytest.mark.parametrize(
    "code",
    [
        "assert 'boxes' in ts.bridges() and 'glue' not in sys.modules\n"
        "assert type(ts.to(bytearray(1), 'boxes')).__name__ == 'Crate'\n"
        "assert ts.to(bytearray(b'a'), 'ctypes')[0] == 97",
        "import boxes; assert ts.view(boxes.Crate()).size == 3",
        "import boxes; assert ts.framework_of(boxes.Box()) == 'boxes'",
        "try: ts.to(b'', 'broken')\n"
        "except RuntimeError as error: assert 'no_such_module' in str(error.__cause__)\n"
        "else: sys.exit(1)",
    ],
    ids=["by name", "by object", "before a protocol", "broken"],
)
def test_entry_points(code, plugin, tmp_path):
    for name, text in PACKAGES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-c", f"import sys, tensorspan as ts\n{code}"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PLUGIN": str(plugin)}, check=True)
