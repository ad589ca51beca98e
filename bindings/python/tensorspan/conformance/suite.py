"""Runs every check on a list of adapters, and keeps the tally."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from . import cases, checks, supervisor
from .adapter import Adapter, Unsupported
from .cases import Case, Sample
from .protocols import Protocols

USUAL = {"dtype": "float32", "layout": "1 axis", "flag": "plain"}


class Suite:
    def __init__(self, adapters: list[Adapter], verbose: bool = False) -> None:
        self.adapters = adapters
        self.verbose = verbose
        self.failures: list[tuple[str, object, str]] = []  # (group, what, message)
        self.cells = collections.Counter[tuple[str, str, str]]()  # by (place, source, target)
        self.outcomes: dict[tuple[str, str, str], str] = {}  # by (place, target, trait)
        self.busy_pairs: list[tuple[str, str]] = []
        self.computed: set[str] = set()

    def attempt(self, group: str, what: object, check: Callable[..., Any], *arguments: Any) -> Any:
        """The check's result, True if it has none, or None if it failed or does not apply."""
        supervisor.note(f"{group} {what}")
        if self.verbose:
            print(group, what, flush=True)
        try:
            return check(*arguments) or True
        except Unsupported:
            return None
        except Exception as error:
            self.failures.append((group, what, f"{type(error).__name__}: {error}"))
            return None

    def note_outcome(self, case: Case, target: Adapter, outcome: str) -> None:
        """The table shows cases that are unusual in one way at most, from the first source."""
        unusual = [getattr(case, axis) for axis in USUAL if getattr(case, axis) != USUAL[axis]]
        if (case.dtype, case.layout, case.flag) == ("complex64", "1 axis", "conjugated"):
            unusual = ["conjugated"]
        if len(unusual) <= 1:
            for trait in unusual or USUAL.values():
                self.outcomes.setdefault((case.place, target.name, trait), outcome)

    def run_source(self, source: Adapter, place: str) -> None:
        for case in cases.cases_at(place):
            sample = self.attempt(source.name, case, make_sample, source, case)
            for target in self.adapters if sample else ():
                group = f"{source.name} to {target.name}"
                if outcome := self.attempt(group, case, checks.check_cell, source, target, sample):
                    self.cells[place, source.name, target.name] += 1
                    if not source.immutable:
                        self.note_outcome(case, target, outcome)

    def run_computations(self, places: Sequence[str]) -> None:
        maker = Protocols()
        places = [place for place in ("cpu", "cuda") if place in places and place in maker.places]
        trials = itertools.product(places, checks.COMPUTED_TYPES, checks.COMPUTED_OFFSETS)
        for target, trial in itertools.product(self.adapters, trials):
            what = "computing on {} {} at {} bytes past a multiple of 256".format(*trial)
            if trial[0] in target.places and self.attempt(
                target.name, what, checks.check_computation, maker, target, *trial
            ):
                self.computed.add(target.name)

    def run(self, places: Sequence[str]) -> None:
        for adapter, check in itertools.product(self.adapters, checks.BRIDGE_CHECKS):
            self.attempt(adapter.name, check.__name__, check, adapter)
        self.run_computations(places)
        on_gpu = [a for a in self.adapters if "cuda" in a.places and "cuda" in places]
        for source, target in itertools.product(on_gpu, repeat=2):
            group = f"{source.name} to {target.name}"
            if self.attempt(group, "busy", checks.check_busy_producer, source, target):
                self.busy_pairs.append((source.name, target.name))
        for source, place in itertools.product(self.adapters, places):
            if place in source.places:
                self.run_source(source, place)
                if not any(key[:2] == (place, source.name) for key in self.cells):
                    self.failures.append((source.name, place, "not one cell passed"))

    def results(self) -> dict[str, Any]:
        """What docs/support.md is made from, as plain data."""
        return {
            "versions": {adapter.name: adapter.version for adapter in self.adapters},
            "cells": nest(self.cells),
            "outcomes": nest(self.outcomes),
            "busy_pairs": self.busy_pairs,
            "failures": len(self.failures),
        }


def make_sample(source: Adapter, case: Case) -> Sample:
    """A sample that its own framework reads as expected, so the adapter is not at fault."""
    sample = cases.build(source, case)
    checks.require_values(source, sample.tensor, sample.expected)
    return sample


def nest(flat: Any) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (first, second, third), value in flat.items():
        nested.setdefault(first, {}).setdefault(second, {})[third] = value
    return nested
