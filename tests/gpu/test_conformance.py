"""The conformance suite on a card: every pair of the frameworks there, from every place.

With TENSORSPAN_RECORD set to a file's path, the run is recorded there. docs/support.md is made from
such a record, kept as tests/conformance/gpu_results.json.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).resolve().parents[1] / "conformance"
ON_GPU = ("torch", "cupy", "jax", "numba", "python")


def test_every_pair_from_every_place(tmp_path):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU that torch can use")
    record = Path(os.environ.get("TENSORSPAN_RECORD", tmp_path / "results.json"))
    command = [sys.executable, "-B", SUITE, "--results", record, "--frameworks", "numpy", *ON_GPU]
    assert subprocess.run(command, timeout=240, check=False).returncode == 0

    results = json.loads(record.read_text())
    assert set(results["cells"]) == {"cpu", "pinned", "managed", "cuda"}
    assert set(results["cells"]["cuda"]) == set(ON_GPU)
    assert set(map(tuple, results["busy_pairs"])) == set(itertools.product(ON_GPU, repeat=2))
