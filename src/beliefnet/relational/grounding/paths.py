"""Attributes that are reached through links, such as `t.album.artist.name`, and their values."""

from typing import NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import ModelError, unknown
from beliefnet.core.types import Floats, Ints
from beliefnet.data.columns.cell_types import measure
from beliefnet.data.columns.frames import match_columns
from beliefnet.data.columns.numbers import among_words
from beliefnet.data.sequences.roles import words
from beliefnet.relational.facts.discovery import is_key_name
from beliefnet.relational.facts.keys import key_frame, picked, positions, whole_as_integers
from beliefnet.relational.facts.schema import Link
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.language.syntax import Reference, Statement


def column(variable: str) -> str:
    """A variable's column in a frame of bindings. The prefix keeps it from being a pattern."""
    return f"?{variable}"


class Path(NamedTuple):
    """A reference, looked up in the facts."""

    facts: Facts
    variable: str
    start: str
    """The variable's table."""
    links: tuple[Link, ...]
    name: str | None
    """An attribute of the table that the links end at; None for its rows' identity."""
    where: str

    @classmethod
    def of(cls, reference: Reference, statement: Statement, facts: Facts) -> "Path":
        first = (*reference.via, reference.name)[0]
        types = statement.types(reference.variable)
        start = table = facts.owner(types, first) if types else ""
        name = None if reference.name == "id" else reference.name
        links = []
        for step in reference.via:
            links.append(_link(facts, table, step, statement.where))
            table = links[-1].parent
        absent = name and not facts.has_attribute(table, name)
        if absent and match_columns([reference.name], link_names(facts, table)):
            links.append(_link(facts, table, reference.name, statement.where))
            name = None
        return cls(facts, reference.variable, start, tuple(links), name, statement.where)

    @classmethod
    def of_column(cls, facts: Facts, table: str, name: str) -> "Path":
        return cls(facts, "", table, (), name, "")

    @property
    def table(self) -> str:
        return self.links[-1].parent if self.links else self.start

    def rows(self, found: pl.DataFrame) -> Ints:
        """For each binding, the row that the links lead to, or -1."""
        rows = positions(key_frame([found[column(self.variable)]]), self.facts.ids(self.start))
        for link in self.links:
            rows = np.append(self.facts.parent_rows(link), -1)[rows]
        return rows

    def attribute(self) -> pl.Series:
        """The value in each row of the last table."""
        if self.name is None:
            return self.facts.ids(self.table).to_series()
        values = self.facts.attribute(self.table, self.name, self.where)
        return values.alias(f"{self.table}.{self.name}")

    def values(self, found: pl.DataFrame) -> pl.Series:
        """The value in each binding; null where a link leads nowhere."""
        if self.name is None and not self.links:
            return found[column(self.variable)]
        return picked(self.attribute(), self.rows(found))

    def numbers(self, values: pl.Series) -> Floats:
        """Some of its values as `numbers`, with text read by the options of its table."""
        if self.name is not None and values.dtype == pl.String:
            values = pl.Series(self.facts.numbers_in(values, self.table, self.name, self.where))
        return numbers(values)

    def _is_measured(self) -> bool:
        return self.name is not None and self.facts.is_measured(self.table, self.name, self.where)

    def is_quantity(self) -> bool:
        """Numbers and dates are, unless they are keys."""
        values = self.attribute()
        if values.dtype == pl.Boolean or not (values.dtype.is_temporal() or self._is_measured()):
            return False
        return not self.is_key()

    def is_time(self) -> bool:
        """Whether it holds dates, years or a named time, which new rows will go beyond."""
        name = self.name or ""
        dated = self.attribute().dtype.is_temporal() or words(name)[-1:] == ["year"]
        return dated or self.facts.is_time(self.table, name)

    def is_key(self) -> bool:
        """By its name; or by the schema, if it holds whole numbers or numbers as text."""
        if self.name is None or is_key_name(self.name):
            return True
        values = whole_as_integers(self.attribute())
        numbered = values.dtype.is_integer() or (values.dtype == pl.String and self._is_measured())
        return numbered and self.facts.is_key(self.table, self.name)


def numbers(values: pl.Series) -> Floats:
    """Dates are seconds. A gap, a word or an infinite number is NaN."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        found = measure(values).to_numpy()
    else:
        found = among_words(values.cast(pl.String))
    return np.where(np.isfinite(found), found, np.nan)


def link_names(facts: Facts, table: str) -> dict[str, Link]:
    """What a path calls each link of a table: `album` for `album_id`, or else its parent."""
    links = facts.schema.links_from(table)
    names = {}
    for link in links:
        name = "_".join(link.columns)
        if len(link.columns) > 1:
            is_only = sum(other.parent == link.parent for other in links) == 1
            short = link.parent if is_only else name
        elif is_key_name(name) and name.lower().endswith("id"):
            short = name[:-2].rstrip("_ ") or link.parent
        else:
            short = name
        free = short not in names and not facts.has_column(table, short)
        names[short if free else name] = link
    return names


def _link(facts: Facts, table: str, step: str, where: str) -> Link:
    """The link that a step means, by its name, its column or the one table that it leads to."""
    named = link_names(facts, table)
    parents = [link.parent for link in named.values()]
    by_column = {link.columns[0]: link for link in named.values() if len(link.columns) == 1}
    by_parent = {link.parent: link for link in named.values() if parents.count(link.parent) == 1}
    for choices in (named, by_column, by_parent):
        if found := match_columns([step], choices):
            return choices[found[step]]
    if not named:
        raise ModelError(
            f"{table!r} has no link for {step!r} {where} to follow; name its table with "
            f'links={{"{table}.{step}": ...}} (--link)'
        )
    raise unknown("link", step, named, f"of {table!r} {where}")
