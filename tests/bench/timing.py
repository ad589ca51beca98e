"""Interleaved timing and Markdown tables, for every benchmark in this folder.

A machine's speed drifts by more than the differences that matter, so rivals take turns within one
run and only their ratio is worth quoting.
"""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path


def race(
    rivals: Mapping[str, Callable[[], object]],
    *,
    calls: int = 1,
    rounds: int = 15,
    settle: Callable[[], object] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Each rival's median seconds a call, over `rounds` turns of `calls` calls after a warm-up.

    `settle` runs before each turn and, on the clock, at its end: pass a device synchronisation to
    time asynchronous work.
    """
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    repeats = range(calls)
    for _ in range(rounds + 1):
        for name, rival in rivals.items():
            if settle:
                settle()
            start = clock()
            for _ in repeats:
                rival()
            if settle:
                settle()
            samples[name].append((clock() - start) / calls)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def reported_times(
    command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None
) -> dict[str, float]:
    """Seconds a call, from a program that prints lines of a name, a tab and nanoseconds."""
    output = subprocess.check_output(command, cwd=cwd, env=env, text=True)
    lines = (line.split("\t") for line in output.splitlines())
    return {name: float(nanoseconds) * 1e-9 for name, nanoseconds in lines}


def duration(seconds: float) -> str:
    """Three significant figures in a fitting unit."""
    for unit, scale in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, each row as soon as it has been measured."""
    print(f"\n### {title}\n")
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
