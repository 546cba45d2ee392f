"""Aggregates over the instances of a statement, in time that is linear in the linked rows.

Rows that share a value, such as the flights of one carrier, have a number of pairs that is the
square of their own. So the last variable is not joined: its rows are sorted by the shared value,
and each case reads a range of them from running totals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.dates import DAY
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.relational.facts.keys import key_frame, picked, positions
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.joins import bindings, numbers_of, operand, ordered
from beliefnet.relational.grounding.paths import Path, numbers
from beliefnet.relational.grounding.targets import GroundTarget
from beliefnet.relational.language.syntax import Atom, Comparison, Reference, Statement


@dataclass(frozen=True, eq=False)
class Cases:
    """Some cases of a target, and what they may see of the others' values."""

    facts: Facts
    target: GroundTarget
    chosen: Ints
    values: pl.Series
    """The target of every case; null where it is unknown."""
    turns: Floats
    """A case sees the targets of those with an earlier turn, so never its own."""


class Ranges(NamedTuple):
    """Range i is the rows `order[starts[i]:stops[i]]`, and belongs to the case `owners[i]`."""

    order: Ints
    keys: Ints
    """Of the rows, in that order. A range starts at the first row of its key."""
    starts: Ints
    stops: Ints
    owners: Ints
    cases: int

    def total(self, values: Array) -> Floats:
        """For each case, the sum of its rows' values."""
        if values.dtype == np.bool_:
            running = np.append(0, values[self.order].cumsum())
            sums = running[self.stops] - running[self.starts]
        else:  # within each key, so that one huge value spoils no other's sum
            rows = pl.DataFrame({"key": self.keys, "value": np.nan_to_num(values)[self.order]})
            rows = rows.set_sorted("key")
            running = rows.select(pl.col("value").cum_sum().over("key")).to_series().to_numpy()
            sums = running[self.stops - 1]
        return np.bincount(self.owners, sums, self.cases).astype(np.float64)

    def best(self, scores: Floats) -> Ints:
        """For each case, its row of the highest score that is not NaN; or -1."""
        ranked = np.flatnonzero(~np.isnan(scores))
        ranked = ranked[np.argsort(scores[ranked], kind="stable")]
        ranks = np.zeros(len(scores), np.int64)
        ranks[ranked] = np.arange(1, len(ranked) + 1)
        floors = self.keys * (len(scores) + 1)  # each key starts above all before it
        running = np.maximum.accumulate(floors + ranks[self.order]) - floors
        highest = np.zeros(self.cases, np.int64)
        np.maximum.at(highest, self.owners, running[self.stops - 1])
        return np.append(-1, ranked)[highest]


class LinkedRows:
    """The instances of a statement: `rows` meet the cases in `owners` where their keys agree."""

    def __init__(self, statement: Statement, cases: Cases) -> None:
        self.statement, self.cases, self.facts = statement, cases, cases.facts
        self.earlier = [it.rising() for it in statement.comparisons if it.operator[0] in "<>"]
        """The inequalities, each with its lesser side on the left."""
        self.bound: Comparison | None = None
        """The one that the ranges must keep, since no join has."""
        self.is_shared = False
        """Whether cases may have rows in common, since those do not name the case itself."""
        self._ranges: dict[object, Ranges] = {}
        self._ends: dict[object, Ints] = {}
        self._times: dict[str, Floats] = {}
        parts = self._split()
        outer = bindings(parts[0] if parts else statement, self.facts)
        slots = np.full(cases.target.objects.height, -1)
        slots[cases.chosen] = np.arange(len(cases.chosen))
        owners = slots[cases.target.cases_in(outer, statement, self.facts)]
        self.outer, self.outer_owners = outer.filter(owners >= 0), owners[owners >= 0]
        if parts is None:
            self.rows, self.row_keys = self.outer, self.outer_owners
            self.owners = self.keys = np.arange(len(cases.chosen))
        else:
            self._link(*parts[1:])

    def _link(self, last: Statement, joins: list[Comparison]) -> None:
        """Number the values that the joins compare, and keep the rows that meet some case."""
        statement, facts = self.statement, self.facts
        equal = [test for test in joins if test.operator == "="]
        self.bound = next((test for test in joins if test.operator != "="), None)
        self.is_shared = any(it.right not in statement.head.variables for it in equal)
        rows = bindings(last, facts)
        theirs = key_frame(operand(it.left, rows, statement, facts) for it in equal)
        ours = key_frame(operand(it.right, self.outer, statement, facts) for it in equal)
        distinct = ours.drop_nulls().unique(maintain_order=True)
        self.owners, self.keys = self.outer_owners, positions(ours, distinct)
        keys = positions(theirs, distinct)
        self.rows, self.row_keys = rows.filter(keys >= 0), keys[keys >= 0]

    def _split(self) -> tuple[Statement, Statement, list[Comparison]] | None:
        """The condition without the influents' variable, that variable's part, and the tests
        between the two. None if they are tied by more than equalities and one `<` or `<=`.
        """
        statement = self.statement
        variables = {reference.variable for reference in statement.references}
        if len(variables) != 1 or variables & {*statement.head.variables}:
            return None
        (variable,) = variables
        rest = [test for test in statement.condition if variable not in test.variables]
        own = [test for test in statement.condition if test.variables == (variable,)]
        joins = []
        for test in statement.condition:
            if test not in rest + own:
                if isinstance(test, Atom):
                    return None
                joins.append(test if test.variables[0] == variable else test.mirrored())
        others = [test.operator for test in joins if test.operator != "="]
        if len(others) == len(joins) or others not in ([], ["<"], ["<="]):
            return None
        if others and any(map(self._takes_turns, statement.references)):
            return None
        return replace(statement, condition=(*rest,)), replace(statement, condition=(*own,)), joins

    def reads_target(self, reference: Reference) -> bool:
        return self.cases.target.is_read_by(Path.of(reference, self.statement, self.facts))

    def _takes_turns(self, reference: Reference) -> bool:
        """Whether an influent is the target of a row that no test shows to be strictly earlier."""
        for test in self.earlier:
            now = test.right
            if isinstance(now, Reference) and now.variables == self.statement.head.variables:
                then = Reference(reference.variable, now.name, reference.via + now.via)
                if test == Comparison(then, "<", now):
                    return False
        return self.reads_target(reference)

    def read(self, reference: Reference) -> tuple[pl.Series, Ranges]:
        """An influent's value in each row, and the rows whose values each case may see."""
        path, cases = Path.of(reference, self.statement, self.facts), self.cases
        if path.name is None:
            return path.values(self.rows), self.ranges()
        if not cases.target.is_read_by(path):
            route = path.variable, path.start, path.links
            if route not in self._ends:
                self._ends[route] = path.rows(self.rows)
            return picked(path.attribute(), self._ends[route]), self.ranges()
        read = cases.target.cases_read(path, self.rows)
        if not self._takes_turns(reference):
            return picked(cases.values, read), self.ranges()
        whose = reference.variable, reference.via
        if whose not in self._ranges:
            then, now = np.append(cases.turns, np.nan)[read], cases.turns[cases.chosen[self.owners]]
            self._ranges[whose] = self._before(then, now, strictly=True)
        return picked(cases.values, read), self._ranges[whose]

    def ranges(self) -> Ranges:
        """All the instances of each case."""
        if None not in self._ranges:
            then, now = np.zeros(len(self.rows)), np.ones(len(self.owners))
            if self.bound:
                then = ordered(self.bound.left, self.rows, self.statement, self.facts)
                now = ordered(self.bound.right, self.outer, self.statement, self.facts)
            strictly = not self.bound or self.bound.operator == "<"
            self._ranges[None] = self._before(then, now, strictly)
        return self._ranges[None]

    def _before(self, then: Floats, now: Floats, strictly: bool) -> Ranges:
        """The rows of each owner's key whose `then` comes before its `now`."""
        rows = np.flatnonzero(~np.isnan(then))
        times, ranks = np.unique(then[rows], return_inverse=True)
        span = len(times) + 1
        places = self.row_keys[rows] * span + ranks
        by_place = np.argsort(places, kind="stable")
        order, places = rows[by_place], places[by_place]
        limits = np.searchsorted(times, now, "left" if strictly else "right")
        starts = np.searchsorted(places, self.keys * span)
        stops = np.searchsorted(places, self.keys * span + limits)
        some = (stops > starts) & ~np.isnan(now)
        kept = starts[some], stops[some], self.owners[some]
        return Ranges(order, self.row_keys[order], *kept, len(self.cases.chosen))

    def summary(self, reference: Reference, function: str) -> pl.Series:
        """An aggregate for each case. It skips gaps; with no value, only a count or sum is 0."""
        values, ranges = self.read(reference)
        known = values.is_not_null().to_numpy()
        if function == "count":
            return pl.Series(ranges.total(known))
        if function == "latest":
            if reference.variable not in self._times:
                self._times[reference.variable] = self._times_of(reference.variable)
            times = self._times[reference.variable]
            return picked(values, ranges.best(np.where(known, times, np.nan)))
        amounts = numbers_of(reference, values, self.statement, self.facts)
        if amounts is None:
            raise ModelError(f"{reference} {self.statement.where} needs numbers or dates")
        if function in ("min", "max"):
            return picked(values, ranges.best(amounts if function == "max" else -amounts))
        if function == "since":
            lapse = self._now(reference) - np.append(amounts, np.nan)[ranges.best(amounts)]
            return pl.Series(lapse / (DAY if values.dtype.is_temporal() else 1), nan_to_null=True)
        totals = pl.Series(ranges.total(amounts))
        if function == "sum":
            return totals
        return (totals / pl.Series(ranges.total(~np.isnan(amounts)))).fill_nan(None)

    def _times_of(self, variable: str) -> Floats:
        """What orders the rows: an inequality, or else the table's first date, or else itself."""
        path = Path.of(Reference(variable, "id"), self.statement, self.facts)
        if variable in self.statement.head.variables or not path.start:
            return np.zeros(len(self.rows))
        for test in self.earlier:
            if isinstance(test.left, Reference) and test.left.variable == variable:
                return ordered(test.left, self.rows, self.statement, self.facts)
        if dates := self.facts.dates(path.start):
            times = numbers(path._replace(name=dates[0]).values(self.rows))
            return np.nan_to_num(times, nan=-np.inf)
        return path.rows(self.rows).astype(np.float64)

    def _now(self, reference: Reference) -> Floats:
        """For each case, the time that `since` counts up to."""
        then = replace(reference, aggregate="")
        bounds = [test.right for test in self.earlier if test.left == then]
        if not bounds:
            raise ModelError(f"{reference} {self.statement.where} needs a test {then} < ...")
        now = np.full(len(self.cases.chosen), np.nan)
        now[self.outer_owners] = ordered(bounds[0], self.outer, self.statement, self.facts)
        return now
