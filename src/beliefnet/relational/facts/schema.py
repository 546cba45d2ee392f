"""The keys of some tables, and the links between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beliefnet.core import checks
from beliefnet.core.errors import DataError, listing, unknown
from beliefnet.core.types import Document
from beliefnet.data.columns.frames import find_column, match_columns


class Link(NamedTuple):
    """A foreign key: these columns of `table` name one row of `parent`."""

    table: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...] = ()
    """Empty for the parent's key."""

    def __str__(self) -> str:
        end = f".{','.join(self.parent_columns)}" if self.parent_columns else ""
        return f"{self.table}.{','.join(self.columns)} -> {self.parent}{end}"


@dataclass(frozen=True)
class Schema:
    """The columns that identify the rows of each table, and the foreign keys."""

    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    links: tuple[Link, ...] = ()
    notes: tuple[str, ...] = ()
    """What was inferred, or could not be used."""

    @classmethod
    def given(cls, keys: Any, links: Any, tables: list[str]) -> "Schema":
        """From the options of `Facts`."""
        if not (isinstance(keys, Mapping) and isinstance(links, Mapping)):
            raise DataError(
                'keys and links are mappings, as in keys={"orders": "order_id"} and '
                'links={"orders.buyer": "customers"}'
            )
        for table in keys:
            if table not in tables:
                raise unknown("table", table, tables, "in keys")
        found = [Link(*_end(start, tables), *_end(end, tables)) for start, end in links.items()]
        for link in found:
            if not link.columns:
                raise DataError(f"a link starts at a column, as in '{link.table}.COLUMN'")
        return cls({table: checks.names(key) for table, key in keys.items()}, tuple(found))

    def updated(self, other: "Schema") -> "Schema":
        """With the other's keys and links, which win where both speak of the same columns."""
        links = {(link.table, link.columns): link for link in (*self.links, *other.links)}
        keys = {**self.keys, **other.keys}
        return Schema(keys, tuple(links.values()), (*self.notes, *other.notes))

    def links_from(self, table: str) -> list[Link]:
        return [link for link in self.links if link.table == table]

    def reachable(self, table: str) -> set[str]:
        """A table, and those that links join to it in either direction."""
        found = {table}
        for _ in self.links:
            found.update(
                *((it.table, it.parent) for it in self.links if found & {it.table, it.parent})
            )
        return found

    def to_dict(self) -> Document:
        links = [[a, list(columns), b, list(others)] for a, columns, b, others in self.links]
        return {"keys": {table: list(key) for table, key in self.keys.items()}, "links": links}

    @classmethod
    def from_dict(cls, document: Document) -> "Schema":
        links = (Link(a, tuple(own), b, tuple(others)) for a, own, b, others in document["links"])
        return cls({table: tuple(key) for table, key in document["keys"].items()}, tuple(links))


def split_column(name: str, tables: Mapping[str, Any], default: str = "") -> tuple[str, str]:
    """The table and the column that "table.column" means.

    A lone "column" is in the default table, or else in the one table that has it.
    """
    if default and match_columns([name], tables[default].columns):
        name = f"{default}.{name}"
    if not default and "." not in name:
        owners = [table for table in tables if match_columns([name], tables[table].columns)]
        if len(owners) != 1:
            among = listing(owners or tables)
            raise DataError(f'name the column as "table.column", with one of the tables {among}')
        name = f"{owners[0]}.{name}"
    if "." not in name:
        raise unknown("column", name, tables[default].columns, f"of {default!r}")
    table, column = _split(name, [*tables])
    return table, find_column(column, tables[table].columns)


def _split(name: str, tables: list[str]) -> tuple[str, str]:
    """The two parts of "table.column", either of which may hold dots. The second may be empty."""
    owners = [table for table in tables if f"{name}.".startswith(f"{table}.")]
    owners = owners or [it for it in tables if f"{name}.".lower().startswith(f"{it}.".lower())]
    if not owners:
        raise unknown("table", name.partition(".")[0], tables, f"in {name!r}")
    table = max(owners, key=len)
    return table, name[len(table) + 1 :]


def _end(given: Any, tables: list[str]) -> tuple[str, tuple[str, ...]]:
    """One end of a link: "table", "table.column", "table.a,b" or ("table.a", "table.b")."""
    first, *others = checks.names(given)
    table, rest = _split(first, tables)
    columns = [rest, *(name.removeprefix(f"{table}.") for name in others)]
    if not others:
        columns = [name.strip() for name in rest.split(",")]
    return table, tuple(filter(None, columns))
