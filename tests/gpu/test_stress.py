"""Random programs, written as users write them. `python3 stress.py SEED 1` repeats one."""

import os

from stress import run_programs

PROGRAMS = int(os.environ.get("TENSORSPAN_STRESS_PROGRAMS", "10000"))


def test_no_value_is_wrong_and_memory_is_flat():
    failures, memory = run_programs(0, PROGRAMS)
    assert {kind: seeds[:5] for kind, seeds in failures.items()} == {}
    early, late = memory[2:5], memory[-3:]
    for index, slack in enumerate([64, 64, 0]):
        assert min(each[index] for each in late) <= max(each[index] for each in early) + slack
