"""A SQLite file, opened read-only: its tables, and the keys that it declares."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.data.source import Source
from beliefnet.relational.facts.schema import Link, Schema

_SIGNATURE = b"SQLite format 3\0"
_BATCH_ROWS = 50_000  # held as Python objects at a time
_TABLES = r"""SELECT name FROM sqlite_master
    WHERE type = 'table' AND rootpage > 0 AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"""
_COLUMNS = "SELECT name FROM pragma_table_info(?)"
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk"
_LINKS = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'


class DatabaseTable(NamedTuple):
    """A table that is still to be read. The source names the file, and lends its options."""

    source: Source
    name: str

    def read(self) -> Source:
        quoted = '"' + self.name.replace('"', '""') + '"'
        with _connected(Path(self.source.data)) as connection:
            cursor = connection.execute(f"SELECT * FROM {quoted}")
            names = [column[0] for column in cursor.description]
            places = list(map(str, range(len(names))))  # Polars takes some names for patterns
            batches = [pl.DataFrame({place: [] for place in places})]
            while rows := cursor.fetchmany(_BATCH_ROWS):
                batches.append(pl.DataFrame(dict(zip(places, map(_column, zip(*rows))))))
        table = pl.concat(batches, how="vertical_relaxed", rechunk=True)
        table.columns = names
        return replace(self.source, data=table)


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def open_database(source: Source) -> tuple[dict[str, DatabaseTable], Schema]:
    """The ordinary tables, without views and virtual tables, and their keys."""
    keys, links = {}, []
    with _connected(Path(source.data)) as connection:
        tables = {name.lower(): name for (name,) in connection.execute(_TABLES)}
        for table in tables.values():
            if key := _names(connection, _KEY, table):
                keys[table] = key
            for _, parts in groupby(connection.execute(_LINKS, [table]), lambda row: row[0]):
                _, (parent, *_), columns, others = zip(*parts)
                others = tuple(filter(None, others)) or _names(connection, _KEY, parent)
                present = {name.lower() for name in _names(connection, _COLUMNS, parent)}
                whole = len(others) == len(columns) and {*map(str.lower, others)} <= present
                if whole and parent.lower() in tables:  # SQLite lets a key name what is gone
                    links.append(Link(table, columns, tables[parent.lower()], others))
    found = {name: DatabaseTable(source, name) for name in tables.values()}
    return found, Schema(keys, tuple(links))


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise DataError(f"cannot read {path}: {error}") from None


def _names(connection: sqlite3.Connection, query: str, table: str) -> tuple[str, ...]:
    return tuple(name for (name,) in connection.execute(query, [table]))


def _column(cells: tuple[Any, ...]) -> pl.Series:
    """SQLite types each cell by itself. Bytes, as in a UUID, are spelled in hexadecimal."""
    types = set(map(type, cells)) - {type(None)}
    if bytes in types:
        cells = tuple(cell.hex() if isinstance(cell, bytes) else cell for cell in cells)
    return pl.Series(cells, dtype=pl.Float64 if types == {int, float} else None, strict=False)
