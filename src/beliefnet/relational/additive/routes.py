"""The routes and columns that a proposed program may read."""

from collections.abc import Iterator, Sequence
from functools import cache

from beliefnet.core.errors import DataError
from beliefnet.data.columns.cell_types import FEW_NUMBERS
from beliefnet.relational.additive.clocks import Clocks, Route
from beliefnet.relational.facts.discovery import is_row_number
from beliefnet.relational.facts.schema import Link, split_column
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.paths import Path

_FEW_LABELS = 40  # get an offset each; more are told apart by the targets of rows that share one
_UNIQUE = 0.9  # text with more different values than this share of its rows is a name, not a label


class Routes:
    """A route is a chain of foreign keys, and so leads from a row to one other."""

    def __init__(
        self, facts: Facts, target: str, time: Sequence[str], ignore: Sequence[str]
    ) -> None:
        self.facts = facts
        self.table, self.target = split_column(target, facts)
        if facts.schema.keys.get(self.table) == (self.target,):
            raise DataError(f"{target} is the key of its table, so nothing predicts it")
        if facts[self.table].width == 1:
            raise DataError(f"{target} is alone in its table, so nothing predicts it")
        self.tables = [table for table in facts if table not in ignore]
        self.ignored = {split_column(it, facts, self.table) for it in ignore if it not in facts}
        self.clocks = Clocks(facts, self.table, time)
        self.distinct = cache(self._distinct)
        self.is_quantity = cache(self._is_quantity)

    def _distinct(self, table: str, name: str) -> int:
        return Path.of_column(self.facts, table, name).attribute().n_unique()

    def _is_quantity(self, table: str, name: str) -> bool:
        return Path.of_column(self.facts, table, name).is_quantity()

    def is_target(self, table: str, name: str) -> bool:
        return (table, name) == (self.table, self.target)

    def is_list(self, table: str) -> bool:
        return self.facts.is_relation(table) and not self.facts.has_rows(table)

    def has_many_labels(self, table: str, name: str) -> bool:
        return self.distinct(table, name) > _FEW_LABELS and not self.is_quantity(table, name)

    def names_few(self, link: Link, most: int = FEW_NUMBERS) -> bool:
        """Whether a link of one column names at most so many different rows."""
        return len(link.columns) == 1 and self.distinct(link.table, link.columns[0]) <= most

    def links(self, table: str) -> Iterator[Link]:
        """Those that may be followed. One through the target's column would give it away."""
        for link in self.facts.schema.links_from(table):
            columns = [(table, name) for name in link.columns]
            closed = any(it in self.ignored or self.is_target(*it) for it in columns)
            if link.parent in self.tables and not closed:
                yield link

    def within(self, table: str, most: int) -> Iterator[Route]:
        """The routes from a table of up to `most` links, the empty one first."""
        yield ()
        if most == 0:
            return
        for link in self.links(table):
            for rest in self.within(link.parent, most - 1):
                if link not in rest and not (rest and self._is_detour(link, rest[0])):
                    yield (link, *rest)

    def _is_detour(self, first: Link, second: Link) -> bool:
        """Whether the second link starts from a part of the first one's key, and the first table
        has its own link from that part.
        """
        own = dict(zip(first.parent_columns, first.columns))
        columns = tuple(own.get(name, "") for name in second.columns)
        return second._replace(table=first.table, columns=columns) in self.links(first.table)

    def columns(self, table: str, route: Route) -> list[tuple[str, str]]:
        """The table at the end of a route, with each of its columns that may say something."""
        end = route[-1].parent if route else table
        arrival = route[-1].parent_columns if route else ()
        names = [it for it in self.facts[end].columns if it not in arrival and self._says(end, it)]
        # An offset for each of a few rows says all that their columns can, and is shorter.
        if any(self.names_few(link, min(len(names), FEW_NUMBERS)) for link in route):
            return []
        return [(end, name) for name in names]

    def _says(self, table: str, name: str) -> bool:
        """No row's own key, free text or constant does."""
        values = self.facts.typed(table).get_column(name)
        if (table, name) in self.ignored or values.dtype.is_nested() or not name.isprintable():
            return False
        if (
            name.lower() == "id"
            or is_row_number(name)
            or self.facts.schema.keys.get(table) == (name,)
        ):
            return False
        other_date = name in self.facts.dates(table) and name != self.clocks.columns.get(table)
        if self.clocks.now and other_date:  # it may have been filled in later
            return False
        distinct = self.distinct(table, name)
        is_name = distinct - values.has_nulls() > max(_UNIQUE * values.count(), 1)
        return distinct > 1 and (not is_name or self.is_quantity(table, name))
