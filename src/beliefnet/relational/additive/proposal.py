"""A prior program for one column, written by walking the links around its table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from string import ascii_lowercase

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.relational.additive.clocks import Clocks, Route
from beliefnet.relational.facts.discovery import is_row_number
from beliefnet.relational.facts.schema import Link, split_column
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.paths import Path
from beliefnet.relational.language.syntax import (
    ADDITIVE,
    LOGISTIC,
    MEAN,
    Atom,
    Comparison,
    Reference,
    RuleBlock,
    Statement,
)

_FARTHEST = 3  # links between the target's row and the rows that are read
_FEW_LABELS = 40  # get an offset each; more are told apart by the targets of rows that share one
_UNIQUE = 0.9  # text with more different values than this share of its rows is a name, not a label
_MOST_INFLUENTS = 200  # the nearest are kept

Tests = Sequence[Atom | Comparison]


class Proposer:
    """A route is a chain of foreign keys, and so leads from a row to one other.

    The target's row reads the ends of its own routes, and sums up the rows whose routes end at
    the same place.
    """

    def __init__(
        self, facts: Facts, target: str, time: Sequence[str], ignore: Sequence[str]
    ) -> None:
        self.facts = facts
        self.table, self.target = split_column(target, facts)
        if facts.schema.keys.get(self.table) == (self.target,):
            raise DataError(f"{target} is the key of its table, so nothing predicts it")
        self.barred = {
            split_column(name, facts, self.table) for name in ignore if name not in facts
        }
        self.unread = {name for name in ignore if name in facts}
        self.clocks = Clocks(facts, self.table, time)
        self.me = _variable(self.table, "")
        self.head = Reference(self.me, self.target)
        self.attributes = cache(self._attributes)
        self.path = cache(lambda table, name: Path(facts, "", table, (), name, ""))
        self.distinct = cache(lambda table, name: self.path(table, name).attribute().n_unique())

    def block(self) -> tuple[RuleBlock, list[str]]:
        """The program, and notes on how it was written."""
        numeric = self.path(self.table, self.target).is_quantity()
        numeric = numeric and self.distinct(self.table, self.target) > FEW_NUMBERS + 1
        found = [*self._own(), *self._alike(), *self._linked(), *self._nearby(), *self._sharing()]
        merged: dict[Tests, list[Reference]] = {(): []}
        room = _MOST_INFLUENTS
        for _, tests, references in sorted(found, key=lambda it: it[0]):
            if references[:room]:
                merged.setdefault(tuple(tests), []).extend(references[:room])
                room -= len(references[:room])
        own = Atom(self.table, (self.me,))
        statements = (
            Statement((own, *tests), (*dict.fromkeys(references),), MEAN, self.head, line=line)
            for line, (tests, references) in enumerate(merged.items(), 2)
        )
        notes = self.clocks.notes()
        if not room:
            notes.append(f"proposed only the nearest {_MOST_INFLUENTS} influents")
        return RuleBlock(ADDITIVE if numeric else LOGISTIC, tuple(statements)), notes

    def _routes(self, table: str, most: int) -> Iterator[Route]:
        """The routes of up to `most` links. None passes through the target's column."""
        yield ()
        for link in self.facts.schema.links_from(table) if most else ():
            closed = {(self.table, self.target), *self.barred}
            if link.parent not in self.unread and not closed & {*product([table], link.columns)}:
                onward = self._routes(link.parent, most - 1)
                yield from ((link, *rest) for rest in onward if link not in rest)

    def _attributes(self, table: str, arrival: Link | None) -> list[str]:
        """The columns that may say something: no own key, free text or constant."""
        key = self.facts.schema.keys.get(table, ())
        skipped = {*(arrival.parent_columns if arrival else ()), *(key if len(key) == 1 else ())}
        if self.clocks.now:  # a row's other dates may have been filled in later
            skipped.update({*self.facts.dates(table)} - {self.clocks.columns.get(table)})
        names = []
        for values in self.facts.typed(table):
            name = values.name
            if name in skipped or (table, name) in self.barred or is_row_number(name):
                continue
            if values.dtype.is_nested() or name == "id" or not name.isprintable():
                continue
            distinct = self.distinct(table, name)
            named = distinct - values.has_nulls() > max(_UNIQUE * values.count(), 1)
            if distinct > 1 and (not named or self.path(table, name).is_quantity()):
                names.append(name)
        return names

    def _ends(self, table: str, route: Route) -> Iterator[tuple[str, str]]:
        """The table at the end of a route, with each of its attributes."""
        end = route[-1].parent if route else table
        names = self.attributes(end, route[-1] if route else None)
        # An offset for each of a few rows says all that their attributes can, and is shorter.
        if any(self._fan(link) <= min(len(names), FEW_NUMBERS) for link in route):
            names = []
        return product([end], names)

    def _fan(self, link: Link) -> float:
        """How many different rows a link of one column names."""
        return self.distinct(link.table, link.columns[0]) if len(link.columns) == 1 else np.inf

    def _has_many_labels(self, table: str, name: str) -> bool:
        many = self.distinct(table, name) > _FEW_LABELS
        return many and not self.path(table, name).is_quantity()

    def _to(self, variable: str, route: Route, name: str, aggregate: str = "") -> Reference:
        return Reference(variable, name, self.clocks.steps(route), aggregate)

    def _object(self, variable: str, route: Route) -> Reference | str:
        """The row at the end of a route."""
        return self._to(variable, route[:-1], self.clocks.steps(route)[-1]) if route else variable

    def _own(self) -> Iterator[tuple[int, Tests, list[Reference]]]:
        """The row's own columns, and those of the rows that it names."""
        for route in self._routes(self.table, _FARTHEST):
            ends = [it for it in self._ends(self.table, route) if not self._has_many_labels(*it)]
            references = [self._to(self.me, route, name) for _, name in ends]
            references = [reference for reference in references if reference != self.head]
            yield len(route), self.clocks.not_later(self.me, route), references

    def _alike(self) -> Iterator[tuple[int, Tests, list[Reference]]]:
        """The targets of the rows that share a label, where labels are too many for offsets."""
        other = _variable(self.table, self.me)
        for route in self._routes(self.table, _FARTHEST - 1):
            if self.clocks.leads_later(route):
                continue
            for table, name in self._ends(self.table, route):
                is_target = (table, name) == (self.table, self.target)
                if is_target or not self._has_many_labels(table, name):
                    continue
                same = Comparison(self._to(other, route, name), "=", self._to(self.me, route, name))
                earlier = self.clocks.earlier(other, self.table, self.me)
                references = [Reference(other, self.target, (), "mean")]
                if self.facts.is_key(table, name):
                    references += self._summaries(other, self.table, (), near=False)
                yield len(route) + 1, (Atom(self.table, (other,)), same, *earlier), references

    def _linked(self) -> Iterator[tuple[int, Tests, list[Reference]]]:
        """The rows of any table that name this row, or a row that it names."""
        for table in self.facts:
            other = _variable(table, self.me)
            routes = product(self._routes(table, 2), self._routes(self.table, _FARTHEST - 1))
            for theirs, ours in () if table in self.unread else routes:
                meeting = ours[-1].parent if ours else self.table
                distance = len(theirs) + len(ours)
                if not theirs or theirs[-1].parent != meeting or distance > _FARTHEST:
                    continue
                if theirs[-1:] == ours[-1:] and (distance > 2 or len(ours[0].columns) == 1):
                    continue  # they meet one link sooner, or share a label
                if any(self._fan(link) <= FEW_NUMBERS for link in ours):
                    continue
                if self.clocks.leads_later(ours) or self.clocks.leads_later(theirs):
                    continue
                same = Comparison(self._object(other, theirs), "=", self._object(self.me, ours))
                earlier = self.clocks.earlier(other, table, self.me, () if ours else theirs)
                references = self._summaries(other, table, theirs, near=not ours)
                references = [it for it in references if it.via or it.name not in theirs[0].columns]
                yield distance, (Atom(table, (other,)), same, *earlier), references

    def _nearby(self) -> Iterator[tuple[int, Tests, list[Reference]]]:
        """The rows that differ only in the last column of a key: a day's other hours."""
        for route in self._routes(self.table, 1):
            for link in route if route and len(route[0].columns) > 1 else ():
                other = _variable(link.parent, self.me)
                pairs = zip(link.parent_columns[:-1], link.columns)
                same = [
                    Comparison(Reference(other, a), "=", Reference(self.me, b)) for a, b in pairs
                ]
                earlier = self.clocks.earlier(other, link.parent, self.me)
                references = self._summaries(other, link.parent, (), near=False)
                references = [it for it in references if it.name not in link.parent_columns]
                yield 2, (Atom(link.parent, (other,)), *same, *earlier), references

    def _sharing(self) -> Iterator[tuple[int, Tests, list[Reference]]]:
        """Through a table of pairs, the targets of the rows that are paired with the same row."""
        for table in self.facts:
            links = [route[0] for route in self._routes(table, 1) if route]
            for back, away in () if table in self.unread else product(links, links):
                if back.parent != self.table or back == away or self.clocks.leads_later((away,)):
                    continue
                mine = _variable(table, self.me)
                other = _variable(table, self.me + mine)
                paired: list[Atom | Comparison] = [
                    Atom(table, (mine,)),
                    Comparison(self._object(mine, (back,)), "=", self.me),
                    *self.clocks.earlier(mine, table, self.me, (back,)),
                ]
                if away.parent == self.table:
                    earlier = self.clocks.earlier(mine, self.table, self.me, before=(away,))
                    yield 1, (*paired, *earlier), [self._to(mine, (away,), self.target, "mean")]
                if not self.clocks.has_own(table):  # or the pair and its row would each need a test
                    same = Comparison(
                        self._object(other, (away,)), "=", self._object(mine, (away,))
                    )
                    earlier = self.clocks.earlier(other, self.table, self.me, before=(back,))
                    tests: Tests = [*paired, Atom(table, (other,)), same, *earlier]
                    yield 2, tests, [self._to(other, (back,), self.target, "mean")]

    def _summaries(self, other: str, table: str, back: Route, near: bool) -> list[Reference]:
        """Aggregates of a table's rows; more if they are `near`, and name the target's row."""
        found = [Reference(other, "id", (), "count")]
        timed = self.clocks.earlier(other, table, self.me, back if near else ())
        if timed and (then := self.clocks.of(other, table)):
            found.append(replace(then, aggregate="since"))
        for route in self._routes(table, int(near)):
            if (route and route == back[:1]) or self.clocks.leads_later(route):
                continue
            for end, name in self._ends(table, route):
                functions = ["mean", "latest"] if timed else ["mean"]
                if (end, name) == (self.table, self.target):
                    functions = [] if route else functions
                elif name in self.facts.dates(end) or self._has_many_labels(end, name):
                    functions = []
                elif not self.path(end, name).is_quantity():
                    functions = functions if near else []
                elif near:
                    functions += ["sum", "max"]
                found += [self._to(other, route, name, function) for function in functions]
        return found


def _variable(table: str, taken: str) -> str:
    """The first letter of a table's name that is free."""
    return next(
        it for it in table.lower() + ascii_lowercase if it in ascii_lowercase and it not in taken
    )
