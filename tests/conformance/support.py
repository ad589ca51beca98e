"""Makes docs/support.md from a run on the CPU and the record of a run on a card."""

import difflib
import json
import re
from pathlib import Path

from tensorspan.conformance import capi, cases

PAGE = Path(__file__).resolve().parents[2] / "docs" / "support.md"
GPU_RECORD = Path(__file__).with_name("gpu_results.json")

GPU_ONLY = ("cupy", "numba")
NOT_RUN = "**not run on hardware**"
WORDS = {"shared": "yes", "copied": "copy", "refused": "no", None: "?"}

INTRODUCTION = """\
# Support

The conformance suite writes this page. It takes every type, layout, flag and place that a framework
can make, and hands each such tensor to every framework. A cell passes if the memory is shared and
has the right values, or if it is refused for the declared reason and is then right with
`copy=None`. [Writing a bridge](writing-a-bridge.md#the-conformance-suite) shows how to run it.

| In the tables | `ts.to(x, framework)` |
| --- | --- |
| yes | shares the memory |
| copy | raises `BufferError`; with `copy=None` it copies |
| no | raises `BufferError`, whatever `copy` says |

A tensor that needs gradients also takes `detach=True`. Where read-only memory says "copy",
`ignore_readonly=True` shares it. Every JAX, TensorFlow and Arrow tensor is read-only. JAX runs in
x64 mode here; without it, 64-bit types are refused."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def versions_table(cpu, card):
    def on_gpu(name):
        if name in card["cells"].get("cuda", {}):
            return f"{card['versions'][name]}, {card['card']}"
        return NOT_RUN if capi.takes_place(name, "cuda") else "does not apply"

    versions = cpu["versions"] | dict.fromkeys(GPU_ONLY, "does not apply")
    rows = [(f"`{name}`", version, on_gpu(name)) for name, version in versions.items()]
    return table(("Bridge", "This suite on the CPU", "This suite on a GPU"), rows)


def outcomes_table(title, outcomes, traits):
    rows = [
        (trait, *(WORDS[column.get(trait)] for column in outcomes.values()))
        for trait in traits
        if any(trait in column for column in outcomes.values())
    ]
    return table((title, *outcomes), rows)


def pairs_table(cells):
    targets = list(next(iter(cells.values())))
    rows = [(source, *(counts[name] for name in targets)) for source, counts in cells.items()]
    return table(("From, to", *targets), rows)


def place_sections(results, place):
    outcomes = results["outcomes"][place]
    yield outcomes_table("Type", outcomes, cases.TYPES)
    yield outcomes_table("Layout", outcomes, cases.LAYOUTS)
    yield outcomes_table("Flag", outcomes, cases.FLAGS)
    yield "Cells that passed, for each ordered pair:"
    yield pairs_table(results["cells"][place])


def gpu_sections(card):
    yield "## From GPU memory"
    if not card["cells"]:
        yield "No run on a card is on record."
        return
    yield from place_sections(card, "cuda")
    names = ", ".join(dict.fromkeys(source for source, _ in card["busy_pairs"]))
    yield f"Pairs that also passed with a busy producer: {len(card['busy_pairs'])}, from {names}."
    yield "## From each kind of memory"
    outcomes = card["outcomes"]
    targets = list(outcomes["cuda"])
    rows = [
        (
            place,
            *(WORDS[outcomes[place][name]["plain"]] for name in targets),
            sum(sum(counts.values()) for counts in card["cells"][place].values()),
        )
        for place in cases.PLACES
        if place in outcomes
    ]
    yield table(("Place", *targets, "Cells that passed"), rows)


def render(cpu):
    card = json.loads(GPU_RECORD.read_text()) if GPU_RECORD.exists() else {"cells": {}}
    if card["cells"] and (card["failures"] or not card["card"]):
        raise SystemExit(f"{GPU_RECORD} records a run that failed, or had no card")
    sections = [INTRODUCTION, "## Versions", versions_table(cpu, card), "## From CPU memory"]
    return "\n\n".join([*sections, *place_sections(cpu, "cpu"), *gpu_sections(card)]) + "\n"


def without_cpu_versions(page):
    """A framework's new release does not make it untrue that an earlier one was tested."""
    return re.sub(r"(?m)^(\| `[\w-]+` \| )\d[^|]*", r"\1", page).splitlines()


def update(results, write):
    page = render(results)
    if write:
        PAGE.write_text(page)
        return 0
    old, new = map(without_cpu_versions, (PAGE.read_text(), page))
    if old != new:
        print(*difflib.unified_diff(old, new, str(PAGE), "this run", lineterm=""), sep="\n")
        print(f"{PAGE} is stale. Build the target support_page to write it again.")
    return int(old != new)
