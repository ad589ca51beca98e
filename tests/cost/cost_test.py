"""The cost of a hand-over in instructions, which callgrind counts the same way on every run."""

import os
import re
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(os.environ["TENSORSPAN_BUILD_DIR"]) / "bin/round_trip"
BUDGET = 700


def instructions(folder, source, rows):
    def total(count):
        command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/out", PROGRAM]
        result = subprocess.run(
            [*command, source, str(count), str(rows)], capture_output=True, text=True, check=True
        )
        return int(re.search(r"Collected : (\d+)", result.stderr)[1])

    return round((total(3000) - total(1000)) / 2000)


@pytest.mark.parametrize("source", ["buffer", "dlpack"])
def test_import_export_and_release(tmp_path, source):
    small, large = (instructions(tmp_path, source, rows) for rows in (2, 2**40))
    print(f"{source} to DLPack: {small} instructions")
    assert small == large
    assert small <= BUDGET
