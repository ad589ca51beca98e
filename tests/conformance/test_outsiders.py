"""The suite as someone outside the project runs it, on bridges that are right and wrong."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

TINYGRAD = Path(__file__).resolve().parents[2] / "examples/tinygrad"

# It imports as an adapter written for 1.0 does.
BOXES = """
import numpy as np, tensorspan as ts
from adapter import Adapter, Unsupported

class Box:
    def __init__(self, items):
        self.items = items

    def __mul__(self, other):
        return Box({product})

ts.register_bridge("box", Box, view=lambda box: box.items, dtypes=["float32"],
                   wrap=lambda tensor: Box(np.asarray(tensor)), **{needs})

class ADAPTER(Adapter):
    name, always_copies = "box", "always_copies" in {needs}

    def make(self, values, place):
        if values.dtype != "float32":
            raise Unsupported
        return Box(values)

    def read(self, box):
        return box.items

    def address(self, box):
        return box.items.ctypes.data
"""


def run_suite(adapter):
    command = [sys.executable, "-B", "-m", "tensorspan.conformance", "--adapter", adapter]
    command += ["--frameworks", "numpy", "--places", "cpu"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout + result.stderr


def test_the_tinygrad_bridge_has_at_most_15_lines():
    assert len(re.findall(r"(?m)^.*\S", (TINYGRAD / "tinygrad_bridge.py").read_text())) <= 15


def test_the_tinygrad_bridge_fails_without_its_alignment(tmp_path):
    for path in TINYGRAD.glob("*.py"):
        (tmp_path / path.name).write_text(path.read_text().replace("alignment=32", "alignment=8"))
    status, output = run_suite(tmp_path / "tinygrad_adapter.py")
    assert status == 1
    assert re.search(r"FAILED tinygrad computing on .*\n.*omit an alignment", output), output


RIGHT = "self.items * other.items"
WRONG_UNLESS_ALIGNED = f"{RIGHT} + self.items.ctypes.data % 64"


@pytest.mark.parametrize(
    ("product", "needs", "passes"),
    [
        (WRONG_UNLESS_ALIGNED, {"alignment": 64, "order": "F"}, True),
        (WRONG_UNLESS_ALIGNED, {"alignment": 32}, False),
        (RIGHT, {"always_copies": True}, True),
    ],
)
def test_a_wrong_product_fails(product, needs, passes, tmp_path):
    (tmp_path / "boxes.py").write_text(BOXES.format(product=product, needs=needs))
    status, output = run_suite(tmp_path / "boxes.py")
    assert (status == 0, "box computes" not in output) == (passes, passes), output
