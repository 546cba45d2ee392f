"""Linked tables: the objects, attributes and relations that a program talks about."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import checks, text
from beliefnet.core.errors import DataError, listing, unknown
from beliefnet.core.types import FilePath, Floats, Frame, Ints
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.frames import find_column, is_a, match_columns
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules
from beliefnet.data.files.writing import write_table
from beliefnet.data.sequences.roles import holds_numbers, mostly_numbers
from beliefnet.data.source import Source
from beliefnet.data.tables import like
from beliefnet.relational.facts.discovery import discovered, owner_of_ids
from beliefnet.relational.facts.files import find_tables
from beliefnet.relational.facts.keys import key_frame, picked, positions, respelled, spelled
from beliefnet.relational.facts.reading import (
    FactTable,
    check_exact,
    first_repeat,
    read_fact_table,
)
from beliefnet.relational.facts.schema import Link, Schema


@checks.public
class Facts(Mapping[str, pl.DataFrame]):
    """Linked tables, by their names. Each is read when it is first used.

    One with an `id` column lists objects, with their attributes. Any other is a relation, with its
    columns in argument order. Keys and links that are not given are inferred; `schema` has all.

    - `tables`: maps names to frames or table files. It may also be a SQLite file; a folder, where
      each file's name is its table's; a Prolog-style fact file; or a list of files and folders.
    - `keys`: the key of some tables, as in `{"orders": "order_id"}`.
    - `links`: the table that a column refers to, as in `{"orders.buyer": "customers"}`.
    """

    _given: dict[str, Frame]
    _declared: Schema
    _times: frozenset[tuple[str, str]] = frozenset()

    def __init__(self, tables: Any, *, keys: Any = None, links: Any = None) -> None:
        if isinstance(tables, Facts):
            vars(self).update(vars(tables))  # and so share what either of them reads
            if keys is None and links is None:
                return
        elif isinstance(tables, Mapping):
            self._given, self._declared = dict(tables), Schema()
        else:
            self._given, self._declared = find_tables(tables)
        if not self._given:
            raise DataError(f"there are no tables or facts in {getattr(tables, 'data', tables)}")
        self._declared = self._declared.updated(Schema.given(keys or {}, links or {}, [*self]))
        self._tables: dict[str, FactTable] = {}
        self._found: dict[Any, Any] = {}  # the schema, keys of tables and links, and typed text

    @property
    def schema(self) -> Schema:
        """The keys and links, declared and inferred. Finding them reads every table."""
        if Schema not in self._found:
            self._found[Schema] = self._discovered()
        return self._found[Schema]

    def _discovered(self) -> Schema:
        tables, notes = {}, []
        for name in self:
            try:
                floats = [it for it in self.typed(name) if it.dtype.is_float()]
                tables[name] = self[name].with_columns(floats)
            except DataError as error:  # which is raised if the table is used
                if any(it.parent == name and not it.parent_columns for it in self._declared.links):
                    raise
                notes.append(f"looked for no links in {name}, since {error}")
        keys: dict[str, tuple[str, ...]]
        keys = {name: ("id",) for name in tables if self.lists_objects(name)}
        keys |= {name: self._columns(name, key) for name, key in self._declared.keys.items()}
        links = [self._checked(link) for link in self._declared.links]
        for name in tables:
            if self._tables[name].repeated_id and (link := self._link_of_id(name)) not in links:
                links.append(link)
                notes.append(f"inferred the link {link}")
        return discovered(tables, Schema(keys, tuple(links), tuple(notes)))

    @property
    def used_schema(self) -> Schema | None:
        """The schema, if anything has asked for it."""
        return self._found.get(Schema)

    def with_schema(self, schema: Schema) -> "Facts":
        """These tables under the keys and links that a program was learned with."""
        own = self.used_schema
        if own and own.to_dict() == schema.to_dict():
            return self
        facts = Facts(self, keys={name: key for name, key in schema.keys.items() if name in self})
        for name, table in self._tables.items():
            if not table.has_id or schema.keys.get(name) == ("id",):
                facts._tables[name] = table
        facts._found[Schema] = schema
        return facts

    def _checked(self, link: Link) -> Link:
        own = self._columns(link.table, link.columns)
        return Link(link.table, own, link.parent, self._columns(link.parent, link.parent_columns))

    def _columns(self, table: str, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(find_column(name, self[table].columns) for name in names)

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self._table(name).keyed

    def _table(self, name: str) -> FactTable:
        if name not in self:
            raise unknown("table", name, self)
        table = self._read(name)
        if table.repeated_id and ("id link", name) not in self._found:
            self._found["id link", name] = self._link_of_id(name)
        return table

    def _read(self, name: str) -> FactTable:
        if name not in self._tables:
            key = self._declared.keys.get(name, ())
            self._tables[name] = read_fact_table(name, self._given[name], key)
        return self._tables[name]

    def _link_of_id(self, name: str) -> Link:
        """An `id` that different rows share must name the objects of another table."""
        table = self._read(name)
        ids = table.keyed.get_column(table.repeated_id)
        for link in (self.used_schema or self._declared).links_from(name):
            if len(link.columns) == 1 and match_columns(link.columns, [ids.name]):
                return link._replace(columns=(ids.name,))
        objects = {}
        for other in self:
            with suppress(DataError):
                if self._read(other).has_id:
                    objects[other] = self._read(other).keyed["id"]
        if owner := owner_of_ids(ids, objects):
            return Link(name, (ids.name,), owner, ("id",))
        repeat = first_repeat(table.keyed.unique(maintain_order=True).get_column(ids.name))
        raise DataError(
            f"the table {name!r} has different rows with the id {repeat!r}; if that names a row of "
            f'another table, say which with links={{"{name}.{ids.name}": ...}} (--link)'
        )

    def typed(self, name: str) -> pl.DataFrame:
        """A table with every column read as a value, where `facts[name]` keeps keys as written."""
        return self._table(name).typed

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
        rows = ([name, f"{it.height:,} rows", ", ".join(it.columns)] for name, it in self.items())
        links = (f"link {link}" for link in self._declared.links)
        return "\n".join([text.columns(rows), *map(text.plain, (*links, *self.schema.notes))])

    def save(self, folder: FilePath) -> None:
        """Write each table as a CSV file in `folder`, which `Facts(folder)` reads."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, table in self.items():
            if Path(name).name != name:
                raise DataError(f"the table {name!r} cannot name a file")
            write_table(table, Path(folder, f"{name}.csv"))

    def with_table(self, name: str, table: pl.DataFrame) -> "Facts":
        """These facts and one more table, without reading any again."""
        more = Facts(self)
        more._given = self._given | {name: table}
        more._tables = self._tables | {name: FactTable(table, table)}
        more._found = dict(self._found)
        return more

    def with_times(self, columns: Mapping[str, str]) -> "Facts":
        """These facts, with the column that says when each of some tables' rows came to be."""
        timed = Facts(self)
        timed._times = frozenset(columns.items())
        return timed

    def is_time(self, table: str, name: str) -> bool:
        """Whether `with_times` has named this column."""
        return (table, name) in self._times

    def like(self, table: str, result: pl.DataFrame) -> Frame:
        """A result as pandas, if that table (or, for a new type, the first) was given so."""
        given: Any = self._given.get(table, next(iter(self._given.values())))
        given = given.data if isinstance(given, Source) else given
        return like(given.iloc[:0], result) if is_a(given, "pandas", "DataFrame") else result

    def lists_objects(self, table: str) -> bool:
        """Whether a table has a row for each value of its column `id`."""
        return self._table(table).has_id

    def is_relation(self, name: str) -> bool:
        """Whether there is such a table, and it does not list objects."""
        return name in self and not self.lists_objects(name)

    def has_column(self, table: str, name: str) -> bool:
        """Whether a column is an attribute of a table's rows. A table of one column has none."""
        attributes = self.lists_objects(table) or self[table].width > 1
        return attributes and bool(match_columns([name], self[table].columns))

    def has_attribute(self, table: str, name: str) -> bool:
        """As a column or, for an object that has no other table, as a relation."""
        if self.has_column(table, name):
            return True
        if self.has_rows(table) or self.has_column(table, f"{name}_id"):
            return False
        return self.is_relation(name) and self[name].width <= 2

    def has_rows(self, table: str) -> bool:
        """Whether a variable of this type stands for a row of several columns, with no `id`."""
        return not self.lists_objects(table) and self[table].width > 1

    def dates(self, table: str) -> list[str]:
        """The columns that hold dates or moments."""
        return [it.name for it in self.typed(table) if it.dtype in (pl.Date, pl.Datetime)]

    def is_key(self, table: str, name: str) -> bool:
        """Whether a column alone is a primary or a foreign key. A part of one may be an hour."""
        keys = [self.schema.keys.get(table), *(it.columns for it in self.schema.links_from(table))]
        return self.has_column(table, name) and self._columns(table, [name]) in keys

    def is_flag(self, table: str, name: str) -> bool:
        """Whether an attribute is a one-column relation, true of the objects that it lists."""
        return not self.has_column(table, name) and self.rows(name).width == 1

    def owner(self, types: Sequence[str], name: str) -> str:
        """Which of a variable's types has an attribute, or else is the main one."""
        return max(types, key=lambda it: (self.has_column(it, name), self.lists_objects(it)))

    def objects(self, table: str) -> pl.DataFrame:
        """The key of each object of a type, as its table has it; or else its "row", from 0."""
        if self.lists_objects(table):
            return self[table]["id"].to_frame()
        if not self.has_rows(table):
            return self[table].to_series().unique(maintain_order=True).to_frame("id")
        if key := self.schema.keys.get(table):
            return pl.DataFrame(list(map(self[table].get_column, self._columns(table, key))))
        return pl.DataFrame({"row": np.arange(self[table].height)})

    def ids(self, table: str) -> pl.DataFrame:
        """What a variable of a type ranges over, as a `key_frame`: keys, or else row numbers."""
        if not self.has_rows(table):
            return self.rows(table)
        if ("ids", table) not in self._found:
            key, *others = self.objects(table)
            if others or key.has_nulls() or key.n_unique() < len(key):
                key = "row " + pl.Series(np.arange(len(key))).cast(pl.String)
            self._found["ids", table] = key_frame([key])
        return self._found["ids", table]

    def parent_rows(self, link: Link) -> Ints:
        """For each row of a link's table, the row of the parent that it names, or -1."""
        if link not in self._found:
            own, theirs = self._link_keys(*link[:2]), self._link_keys(*link[2:])
            rows = theirs.with_row_index("row").drop_nulls()
            firsts = rows.unique(theirs.columns, keep="first", maintain_order=True)
            places = positions(own, firsts.drop("row"))
            self._found[link] = np.append(firsts["row"].to_numpy().astype(np.int64), -1)[places]
        return self._found[link]

    def _link_keys(self, table: str, names: Sequence[str]) -> pl.DataFrame:
        columns = list(map(self[table].get_column, self._columns(table, names)))
        for column in columns:
            check_exact(column, table)
        return key_frame(columns)

    def rows(self, table: str, where: str = "") -> pl.DataFrame:
        """The distinct rows that an atom matches, as a `key_frame`."""
        if table not in self:
            raise unknown("table", table, self, where)
        if ("rows", table) not in self._found:
            objects = self.lists_objects(table)
            keys = key_frame([self[table]["id"]] if objects else self[table])
            self._found["rows", table] = keys if objects else keys.unique(maintain_order=True)
        return self._found["rows", table]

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

    def is_measured(self, table: str, name: str, where: str) -> bool:
        """Whether an attribute holds numbers, or text that is mostly numbers."""
        values = self.attribute(table, name, where)
        if values.dtype != pl.String or not values.count():
            return holds_numbers(values)
        if ("measured", table, name) not in self._found:
            amounts = self.numbers_in(values, table, name, where)
            self._found["measured", table, name] = mostly_numbers(amounts, values.count())
        return self._found["measured", table, name]

    def numbers_in(self, cells: pl.Series, table: str, name: str, where: str) -> Floats:
        """Some cells of an attribute that is text, typed as its whole column is. A word is NaN."""
        if ("numbers", table, name) not in self._found:
            column = self.attribute(table, name, where).alias("cell")  # a name may be a pattern
            spellings = column.drop_nulls().unique(maintain_order=True)
            number = binned(name, [], dates=False)
            amounts, _ = measurements(spellings, number, self.rules(table, name))
            self._found["numbers", table, name] = spellings, pl.Series(amounts)
        spellings, amounts = self._found["numbers", table, name]
        return cells.alias("cell").replace_strict(spellings, amounts, default=np.nan).to_numpy()

    def attribute(self, table: str, name: str, where: str) -> pl.Series:
        """An attribute of each object of a type: a column of its table, or else a relation."""
        if self.has_column(table, name):
            name = find_column(name, self[table].columns)
            as_written = self.has_rows(table) and self.is_key(table, name)
            return (self[table] if as_written else self.typed(table)).get_column(name)
        if not self.has_attribute(table, name):
            known = self[table].columns
            if self[table].width == 1 and not self.lists_objects(table):
                read = filter(self.lists_objects, self._tables)
                known = [*(column for it in read for column in self[it].columns), *self]
            raise unknown("attribute", name, known, f"of {table!r} {where}")
        self.check_link(name, 0, self.rows(table).to_series())
        if self.is_flag(table, name):
            return pl.Series(positions(self.rows(table), self.rows(name)) >= 0)
        keyed, typed, *_ = self._tables[name]
        pairs = pl.DataFrame({"owner": keyed.to_series(), "value": typed.to_series(1)})
        pairs = pairs.drop_nulls().unique(maintain_order=True)
        if pairs["owner"].n_unique() < pairs.height:
            owner = first_repeat(pairs["owner"])
            raise DataError(f"the attribute {name!r} has several values for {owner!r}")
        return picked(pairs["value"], positions(self.rows(table), key_frame([pairs["owner"]])))
