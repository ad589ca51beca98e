"""Runs every check on a list of adapters, and keeps the tally."""

import collections
import itertools

import cases
import checks
from adapter import Unsupported

USUAL = {"dtype": "float32", "layout": "1 axis", "flag": "plain"}


class Suite:
    def __init__(self, adapters, verbose=False):
        self.adapters = adapters
        self.verbose = verbose
        self.failures = []  # (group, what, message)
        self.cells = collections.Counter()  # by (place, source, target)
        self.outcomes = {}  # by (place, target, a type, layout or flag)
        self.busy_pairs = []

    def attempt(self, group, what, check, *arguments):
        """The check's result, True if it has none, or None if it failed or does not apply."""
        if self.verbose:
            print(group, what, flush=True)
        try:
            return check(*arguments) or True
        except Unsupported:
            return None
        except Exception as error:
            self.failures.append((group, what, f"{type(error).__name__}: {error}"))
            return None

    def note_outcome(self, case, target, outcome):
        """The table shows cases that are unusual in one way at most, from the first source."""
        unusual = [getattr(case, axis) for axis in USUAL if getattr(case, axis) != USUAL[axis]]
        if (case.dtype, case.layout, case.flag) == ("complex64", "1 axis", "conjugated"):
            unusual = ["conjugated"]
        if len(unusual) <= 1:
            for trait in unusual or USUAL.values():
                self.outcomes.setdefault((case.place, target.name, trait), outcome)

    def run_source(self, source, place):
        for case in cases.cases_at(place):
            sample = self.attempt(source.name, case, make_sample, source, case)
            for target in self.adapters if sample else ():
                group = f"{source.name} to {target.name}"
                if outcome := self.attempt(group, case, checks.check_cell, source, target, sample):
                    self.cells[place, source.name, target.name] += 1
                    if not source.immutable:
                        self.note_outcome(case, target, outcome)

    def run(self, places):
        for adapter, check in itertools.product(self.adapters, checks.BRIDGE_CHECKS):
            self.attempt(adapter.name, check.__name__, check, adapter)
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

    def results(self):
        """What docs/support.md is made from, as plain data."""
        return {
            "versions": {adapter.name: adapter.version for adapter in self.adapters},
            "cells": nest(self.cells),
            "outcomes": nest(self.outcomes),
            "busy_pairs": self.busy_pairs,
            "failures": len(self.failures),
        }


def make_sample(source, case):
    """A sample that its own framework reads as expected, so the adapter is not at fault."""
    sample = cases.build(source, case)
    checks.require_values(source, sample.tensor, sample.expected)
    return sample


def nest(flat):
    nested = {}
    for (first, second, third), value in flat.items():
        nested.setdefault(first, {}).setdefault(second, {})[third] = value
    return nested
