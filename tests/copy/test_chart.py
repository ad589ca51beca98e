"""The chart of the copy benchmarks."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CHART = Path(__file__).parents[1] / "bench" / "chart.py"
TABLES = """
### A <card> & more

| Layout | torch | Speed-up |
| --- | --- | --- |
| rotation by 90° | 1 ms | 4.0x |
| crop | 1 ms | 2.0x |
| dense | 1 ms | 0.5x |

### Not drawn

| Layout | uint8 |
| --- | --- |
| transpose | 3.0x |
"""


def chart(tables, *options):
    command = [sys.executable, CHART, *options]
    return subprocess.run(command, input=tables, capture_output=True, encoding="utf-8", check=False)


def bars(picture):
    found = ElementTree.fromstring(picture).findall("{*}rect[@x]")
    return [(float(bar.get("x")), float(bar.get("width"))) for bar in found]


def test_bars_start_at_parity_on_a_logarithmic_scale():
    picture = chart(TABLES).stdout
    four, two, half = bars(picture)
    assert four == pytest.approx((two[0], 2 * two[1]), abs=0.2)
    assert half == pytest.approx((two[0] - two[1], two[1]), abs=0.2)
    words = set(ElementTree.fromstring(picture).itertext())
    assert {"A <card> & more", "rotation by 90°", "4.0x"} <= words
    assert "Not drawn" not in words


def test_rows_can_be_limited():
    assert len(bars(chart(TABLES, "--rows", "2").stdout)) == 2


@pytest.mark.parametrize(
    ("tables", "words"),
    [("Skipped: no GPU", "no table"), (TABLES.replace("2.0x", "fast"), '"crop" is "fast"')],
)
def test_input_that_cannot_be_drawn(tables, words):
    result = chart(tables)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr
