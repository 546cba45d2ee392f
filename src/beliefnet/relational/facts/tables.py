"""Linked tables: the objects, attributes and relations that a program talks about."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from beliefnet.core import checks, text
from beliefnet.core.errors import DataError, listing, unknown
from beliefnet.core.types import FilePath, Frame
from beliefnet.data.columns.frames import find_column, is_a, match_columns
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.writing import write_table
from beliefnet.data.source import Source
from beliefnet.data.tables import like
from beliefnet.relational.facts.files import find_tables
from beliefnet.relational.facts.keys import key_frame, picked, positions, respelled, spelled
from beliefnet.relational.facts.reading import (
    FactTable,
    check_distinct,
    check_exact,
    read_fact_table,
)


@checks.public
class Facts(Mapping[str, pl.DataFrame]):
    """Named tables. One with an `id` column lists objects, with their attributes; any other is a
    relation, with its columns in argument order.

    `tables` maps names to frames or table files. It may also be a folder, where each file's name
    is its table's; a Prolog-style fact file; or a list of files and folders. A table is read
    when it is first used.
    """

    def __init__(self, tables: Any) -> None:
        if isinstance(tables, Facts):
            vars(self).update(vars(tables))  # and so share what either of them reads
            return
        self._given = dict(tables) if isinstance(tables, Mapping) else find_tables(tables)
        self._tables: dict[str, FactTable] = {}
        self._keys: dict[str, pl.DataFrame] = {}
        if not self._given:
            raise DataError(f"there are no tables or facts in {getattr(tables, 'data', tables)}")

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self:
            raise unknown("table", name, self)
        if name not in self._tables:
            self._tables[name] = read_fact_table(name, self._given[name])
        return self._tables[name].keyed

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Facts) or self.keys() != other.keys():
            return False
        return all(table.equals(other[name]) for name, table in self.items())

    def __repr__(self) -> str:
        return f"<Facts: {', '.join(map(text.plain, self))}>"

    def __str__(self) -> str:
        return text.columns(
            [name, f"{it.height:,} rows", ", ".join(it.columns)] for name, it in self.items()
        )

    def save(self, folder: FilePath) -> None:
        """Write each table as a CSV file in a folder, which `Facts(folder)` reads."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, table in self.items():
            if Path(name).name != name:
                raise DataError(f"the table {name!r} cannot name a file")
            write_table(table, Path(folder, f"{name}.csv"))

    def with_table(self, name: str, table: pl.DataFrame) -> "Facts":
        """These facts and one more table, without reading any again."""
        more = Facts(self._given | {name: table})
        more._tables = self._tables | {name: FactTable(table, table)}
        more._keys = dict(self._keys)
        return more

    def like(self, table: str, result: pl.DataFrame) -> Frame:
        """A result as pandas, if that table (or, for a new type, the first) was given so."""
        given: Any = self._given.get(table, next(iter(self._given.values())))
        given = given.data if isinstance(given, Source) else given
        return like(given.iloc[:0], result) if is_a(given, "pandas", "DataFrame") else result

    def lists_objects(self, table: str) -> bool:
        return "id" in self[table].columns

    def is_relation(self, name: str) -> bool:
        return name in self and not self.lists_objects(name)

    def has_column(self, table: str, name: str) -> bool:
        return self.lists_objects(table) and bool(match_columns([name], self[table].columns))

    def is_flag(self, table: str, name: str) -> bool:
        """Whether an attribute is a one-column relation, true of the objects that it lists."""
        return not self.has_column(table, name) and self.rows(name).width == 1

    def owner(self, types: Sequence[str], name: str) -> str:
        """Which of a variable's types has an attribute, or else is the main one."""
        return max(types, key=lambda it: (self.has_column(it, name), self.lists_objects(it)))

    def objects(self, table: str) -> pl.Series:
        """The ids of a type, as its table has them, in the order of `rows`."""
        if self.lists_objects(table):
            return self[table]["id"]
        return self[table].to_series().unique(maintain_order=True)

    def rows(self, table: str, where: str = "") -> pl.DataFrame:
        """The distinct rows that an atom matches, as a `key_frame`."""
        if table not in self:
            raise unknown("table", table, self, where)
        if table not in self._keys:
            objects = self.lists_objects(table)
            keys = key_frame([self[table]["id"]] if objects else self[table])
            self._keys[table] = keys if objects else keys.unique(maintain_order=True)
        return self._keys[table]

    def key_for(self, constant: str, table: str, position: int) -> str:
        """A program's constant as a column spells it: among numbers, 2.0 is 2 and 2.5 is 2.50."""
        keys = self.rows(table).to_series(position)
        typed = self._tables[table].typed
        column = typed["id"] if self.lists_objects(table) else typed.to_series(position)
        if column.dtype == pl.String or (keys == constant).any():
            return constant
        return respelled(spelled(pl.Series([constant])), keys, identities=False)[0]

    def check_link(self, table: str, position: int, ids: pl.Series) -> None:
        """Refuse a relation's column that would not meet these ids as it should: it has lost
        digits, or its file's first row was taken for names but holds one of them.
        """
        if self.lists_objects(table):
            return
        keys = self[table].to_series(position)
        check_exact(keys, table)
        given = self._given[table]
        source = given if isinstance(given, Source) else Source(given)
        guessed = source.header is None and isinstance(source.data, str | PathLike)
        if guessed and (ids == keys.name).any():
            raise DataError(
                f"{source.data} seems to have no header row: it starts with "
                f"{listing(self[table].columns)}; say whether it has one with Source(header=...), "
                "--header or --no-header"
            )

    def rules(self, table: str, name: str) -> Rules:
        """How to read an attribute, once it has been read: by the options of its table."""
        return self._tables[table if self.has_column(table, name) else name].rules

    def attribute(self, table: str, name: str, where: str) -> pl.Series:
        """An attribute of each object of a type: a column of its table, or else a relation."""
        if self.has_column(table, name):
            return self[table].get_column(find_column(name, self[table].columns))
        if not self.is_relation(name) or self.rows(name).width > 2:
            known = self[table].columns
            if not self.lists_objects(table):
                read = filter(self.lists_objects, self._tables)
                known = [*(column for it in read for column in self[it].columns), *self]
            raise unknown("attribute", name, known, f"of {table!r} {where}")
        self.check_link(name, 0, self.rows(table).to_series())
        if self.is_flag(table, name):
            return pl.Series(positions(self.rows(table), self.rows(name)) >= 0)
        keyed, typed, _ = self._tables[name]
        pairs = pl.DataFrame({"owner": keyed.to_series(), "value": typed.to_series(1)})
        pairs = pairs.drop_nulls().unique(maintain_order=True)
        check_distinct(pairs["owner"], f"the attribute {name!r} has several values for")
        return picked(pairs["value"], positions(self.rows(table), key_frame([pairs["owner"]])))
