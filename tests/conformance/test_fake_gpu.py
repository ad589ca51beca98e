"""The suite's GPU paths on the fake driver, and proof that its checks can fail."""

import json

import numpy as np
import pytest
import support
import tensorspan as ts
from tensorspan.conformance import gpu
from tensorspan.conformance.adapter import aligned
from tensorspan.conformance.cases import PLACES, Case, build
from tensorspan.conformance.checks import Mismatch, check_busy_producer, check_cell, check_lifetime
from tensorspan.conformance.frameworks import NumPy
from tensorspan.conformance.protocols import Protocols
from tensorspan.conformance.suite import Suite

PLAIN = Case("cpu", "float32", "2 axes", "plain")


@pytest.fixture(scope="module")
def suite():
    suite = Suite([NumPy(), Protocols()])
    suite.run(PLACES)
    return suite


def test_every_place_passes(suite):
    assert suite.failures == []
    assert set(suite.results()["cells"]) == set(PLACES)
    assert suite.busy_pairs == [("python", "python")]
    assert gpu.driver().fake_cuda_count(b"misuses") == 0


def test_the_page_goes_stale_with_a_new_record(suite, tmp_path, monkeypatch):
    page, record = tmp_path / "support.md", tmp_path / "record.json"
    monkeypatch.setattr(support, "PAGE", page)
    monkeypatch.setattr(support, "GPU_RECORD", record)
    results = suite.results()
    support.update(results, write=True)
    assert support.update(results, write=False) == 0
    assert "CAI 3 | **not run on hardware**" in page.read_text()

    record.write_text(json.dumps(results | {"card": "Some card"}))
    assert support.update(results, write=False) == 1
    support.update(results, write=True)
    assert "CAI 3, Some card" in page.read_text()
    assert "| cuda | copy | yes |" in page.read_text()

    record.write_text(json.dumps(results | {"card": None}))
    with pytest.raises(SystemExit, match="no card"):
        support.update(results, write=True)


def test_a_missing_wait_is_caught():
    adapter = Protocols()
    gpu.driver().fake_cuda_drop_waits(1)
    try:
        with pytest.raises(Mismatch, match="reads"):
            check_busy_producer(adapter, adapter)
    finally:
        gpu.driver().fake_cuda_drop_waits(0)


def receiving_by(function):
    adapter = NumPy()
    adapter.receive = lambda source, **options: function(ts.to(source, "numpy", **options))
    return adapter


@pytest.mark.parametrize(
    ("fault", "words"),
    [(np.copy, "hidden copy"), (np.transpose, "reads"), (lambda x: x.view("int32"), "reads")],
)
def test_a_wrong_result_is_caught(fault, words):
    with pytest.raises(Mismatch, match=words):
        check_cell(NumPy(), receiving_by(fault), build(NumPy(), PLAIN))


def test_a_missing_refusal_is_caught():
    careless = NumPy()
    careless.receive = lambda source, **options: source
    with pytest.raises(Mismatch, match="not refused"):
        check_cell(NumPy(), careless, build(NumPy(), PLAIN._replace(flag="byte-swapped")))


def test_an_owner_that_is_dropped_or_leaked_is_caught():
    with pytest.raises(Mismatch, match="does not keep its owner"):
        check_lifetime(receiving_by(aligned))
    leaked = []
    with pytest.raises(Mismatch, match="never released"):
        check_lifetime(receiving_by(lambda array: leaked.append(array) or array))
