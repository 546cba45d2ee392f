"""When the rows of each table came to be, and the tests that keep later rows out of a program."""

from collections.abc import Sequence

import numpy as np

from beliefnet.core.errors import DataError, listing
from beliefnet.core.text import counted
from beliefnet.core.types import Floats
from beliefnet.data.sequences.roles import names_a_time, words
from beliefnet.relational.facts.schema import Link, split_column
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.paths import Path, link_names
from beliefnet.relational.language.syntax import Comparison, Reference

Route = tuple[Link, ...]
# Dates that are older than their row, or newer.
_NO_CLOCKS = {"birth", "birthday", "birthdate", "born", "dob"}
_NO_CLOCKS |= {"last", "update", "updated", "modified"}


class Clocks:
    """A table's time is a column of its own, or else that of the latest row that it names."""

    def __init__(self, facts: Facts, table: str, given: Sequence[str]) -> None:
        self.facts, self.table = facts, table
        self.columns = dict(split_column(name, facts, table) for name in given)
        if given:
            first, name = next(iter(self.columns.items()))
            dated = name in facts.dates(first)
            for other in facts.schema.reachable(table) - self.columns.keys():
                if found := self._column(other, name, dated):
                    self.columns[other] = found
        for other, name in self.columns.items():
            if facts[other].height and np.isnan(self._times(other, ())).all():
                raise DataError(f"{other}.{name} holds no dates or numbers, so it is no time")
        self.now = self.of("", table)
        if given and not self.now:
            raise DataError(f"{table!r} needs a time of its own, or a link to a table with one")

    def _column(self, table: str, like: str, dated: bool) -> str | None:
        """The namesake of the given time, or else the earliest column of its kind."""
        names = self._dates(table)
        if not dated:
            numeric = (it.name for it in self.facts.typed(table) if it.dtype.is_numeric())
            names = [it for it in numeric if names_a_time(it) or words(it)[-1:] == words(like)[-1:]]
        if like in names:
            return like
        return min(names, key=lambda name: _middle(self._numbers(table, name)), default=None)

    def _numbers(self, table: str, name: str) -> Floats:
        values = self.facts.typed(table).get_column(name)
        return Path.of_column(self.facts, table, name).numbers(values)

    def _dates(self, table: str) -> list[str]:
        return [name for name in self.facts.dates(table) if not _NO_CLOCKS & {*words(name)}]

    def has_own(self, table: str) -> bool:
        return table in self.columns

    def is_among(self, table: str, names: Sequence[str]) -> bool:
        """Whether a table's time is one of these columns."""
        return self.columns.get(table) in names

    def _route(self, table: str) -> Route | None:
        """The way to a table's time."""
        if table in self.columns:
            return ()
        routes = [(it,) for it in self.facts.schema.links_from(table) if it.parent in self.columns]
        return max(
            routes,
            key=lambda it: (it[0].parent == self.table, _middle(self._times(table, it))),
            default=None,
        )

    def _times(self, table: str, route: Route) -> Floats:
        """For each row of a table, the time in the column at the end of a route."""
        end = route[-1].parent if route else table
        times = self._numbers(end, self.columns[end])
        for link in reversed(route):
            times = np.append(times, np.nan)[self.facts.parent_rows(link)]
        return times

    def steps(self, route: Route) -> tuple[str, ...]:
        """A route as a path spells it."""
        names = ({it: n for n, it in link_names(self.facts, link.table).items()} for link in route)
        return tuple(named[link] for named, link in zip(names, route))

    def of(self, variable: str, table: str, before: Route = ()) -> Reference | None:
        """The time of a row of `table`, which the variable reaches by the route `before`."""
        route = self._route(table)
        if route is None:
            return None
        name = self.columns[route[-1].parent if route else table]
        return Reference(variable, name, self.steps(before + route))

    def earlier(
        self, other: str, table: str, me: str, belongs: Route = (), before: Route = ()
    ) -> list[Comparison]:
        """That a row is older than the target's, unless it takes its time by `belongs`."""
        then, now = self.of(other, table, before), self.of(me, self.table)
        if not (then and now) or (belongs and self._route(table) == belongs):
            return []
        return [Comparison(then, "<", now)]

    def not_later(self, me: str, route: Route) -> list[Comparison]:
        """That no row on a route from the target's row is newer than it is."""
        now = self.of(me, self.table)
        tests = []
        for length, link in enumerate(route, 1):
            if now and link.parent in self.columns:
                then = self.of(me, link.parent, route[:length])
                if then and then != now:
                    tests.append(Comparison(then, "<" if link.parent == self.table else "<=", now))
        return tests

    def leads_later(self, route: Route) -> bool:
        """Whether some row reaches a newer one by this route, as an order does its shipment."""
        own = self._route(route[0].table) if route else None
        if own is None:
            return False
        start = self._times(route[0].table, own)
        parts = (route[:length] for length in range(1, len(route) + 1))
        timed = (part for part in parts if part[-1].parent in self.columns)
        return any((self._times(route[0].table, part) > start).any() for part in timed)

    def notes(self) -> list[str]:
        if not self.now:
            dates = self._dates(self.table)
            advice = "if later rows must not inform earlier ones, name a time (time=, --time)"
            return [f"{self.table}.{dates[0]} holds dates; {advice}"] if dates else []
        timed = ", ".join(f"{table}.{name}" for table, name in sorted(self.columns.items()))
        untimed = [it for it in self.facts.schema.reachable(self.table) if self._route(it) is None]
        notes = [f"took the time of a row from {timed}"]
        for table, name in sorted(self.columns.items()):
            if gaps := int(np.isnan(self._numbers(table, name)).sum()):
                notes.append(
                    f"{table}.{name} has no time in {counted(gaps, 'row')}, and such a row is "
                    "neither earlier nor later than any other"
                )
        if untimed:
            notes.append(f"found no time in {listing(sorted(untimed))}, so all those rows count")
        return notes


def _middle(times: Floats) -> float:
    known = times[~np.isnan(times)]
    return float(np.median(known)) if len(known) else np.inf
