"""Keys and links that nobody declared, where names and values prove them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import permutations

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.text import counted
from beliefnet.core.types import Bools
from beliefnet.data.sequences.roles import ROW_NUMBERS, words
from beliefnet.relational.facts.keys import key_frame, positions
from beliefnet.relational.facts.schema import Link, Schema

_KEY_WORDS = ("id", "key", "code", "no", "uuid")  # the last word of a key's name
_WIDEST_KEY = 6  # columns
_REPEATS = 0.001  # of the rows, in a key of several columns: clocks repeat an hour each year
_SAMPLE_ROWS = 20_000  # of a child, whose values are looked up
_MATCHED_BY_NAME = 0.5  # the share of rows that must find a parent, if the names agree
_MATCHED_BY_TEXT, _FEWEST_TEXTS = 0.9, 3  # the same, and how many values, if only they agree


def discovered(tables: Mapping[str, pl.DataFrame], declared: Schema) -> Schema:
    """The declared schema, and what can be added to it.

    Leading columns that happen to be distinct are a key only if another table names rows by them.
    """
    candidates = {
        name: declared.keys.get(name) or _named_key(name, table) or _leading_key(table)
        for name, table in tables.items()
    }
    declared = replace(declared, links=tuple(_completed(it, candidates) for it in declared.links))
    taken = {(link.table, column) for link in declared.links for column in link.columns}
    found = []
    for child, parent in [*permutations(tables, 2), *((name, name) for name in tables)]:
        for link, named in _proposals(child, parent, tables, candidates[parent]):
            free = any((child, column) not in taken for column in link.columns)
            if free and (share := _matched(link, tables, named)):
                found.append((named, share, link))
    best = {(link.table, link.columns): link for _, _, link in sorted(found)}
    links = [link for _, _, link in found if link in best.values()]
    links = [
        link for i, link in enumerate(links) if not any(_mirrors(link, it) for it in links[:i])
    ]

    parents = {link.parent for link in (*declared.links, *links)}
    keys = {}
    for name, table in tables.items():
        key = candidates[name] if name in parents else _named_key(name, table) or _any_id(table)
        if key and name not in declared.keys:
            keys[name] = key
    notes = [f"inferred the key {name}.{','.join(key)}" for name, key in keys.items()]
    notes += [f"inferred the link {link}" for link in links]
    for name, key in {**declared.keys, **keys}.items():
        if name in parents and name in tables and (repeats := _repeats(tables[name], key)):
            notes.append(f"{repeats:,} rows of {name} repeat a key; links lead to the first")
    for link in (*declared.links, *links):
        notes += _dangling(link, tables)
    return declared.updated(Schema(keys, tuple(links), tuple(notes)))


def _dangling(link: Link, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    """A note, if some rows name a parent that is not there."""
    if link.table not in tables or link.parent not in tables:
        return []
    rows, parent = tables[link.table], tables[link.parent]
    column, key = rows.get_column(link.columns[0]), parent.get_column(link.parent_columns[0])
    plain = column.dtype.is_integer() or column.dtype == pl.String
    if len(link.columns) == 1 and plain and column.dtype == key.dtype:
        # Spelling is what costs, and a value that the parent has as it stands needs none.
        rows = rows.filter(~column.alias("key").is_in(key.alias("key").implode()))
        if rows.is_empty():
            return []
    own, found = _looked_up(link, rows, parent)
    if found.all():
        return []
    first = ",".join(own.row(int(found.argmin())))
    return [
        f"the link {link} leads nowhere in {counted(int((~found).sum()), 'row')}, as for {first!r}"
    ]


def _looked_up(link: Link, rows: pl.DataFrame, parent: pl.DataFrame) -> tuple[pl.DataFrame, Bools]:
    """The keys that these rows name, and whether the parent has each."""
    own = key_frame(map(rows.get_column, link.columns)).drop_nulls()
    theirs = key_frame(map(parent.get_column, link.parent_columns)).unique()
    return own, positions(own, theirs) >= 0


def _completed(link: Link, keys: Mapping[str, tuple[str, ...]]) -> Link:
    """With the parent's key, if the link names only its table."""
    columns = link.parent_columns or keys.get(link.parent, ())
    if len(columns) != len(link.columns):
        raise DataError(
            f"the link {link} needs a key of {counted(len(link.columns), 'column')} in "
            f"{link.parent!r}; name it with keys= (--key)"
        )
    return link._replace(parent_columns=columns)


def owner_of_ids(ids: pl.Series, objects: Mapping[str, pl.Series]) -> str | None:
    """The one table that lists these ids, if most are repeated, as a patient's is in her visits."""
    if 2 * ids.is_duplicated().sum() <= len(ids):
        return None
    own = key_frame([ids.unique()])
    shares = {name: (positions(own, key_frame([it])) >= 0).mean() for name, it in objects.items()}
    owners = [name for name, share in shares.items() if share >= _MATCHED_BY_TEXT]
    return owners[0] if len(owners) == 1 else None


def is_key_name(name: str) -> bool:
    """Whether a column's name says that it holds identities, as `album_id` does."""
    return "".join(words(name)[-1:]) in _KEY_WORDS


def is_row_number(name: str) -> bool:
    return "".join(words(name)[:1]) in ("", *ROW_NUMBERS) and len(words(name)) < 3


def _stem(name: str) -> str:
    """What `order_items`, `OrderItemId` and `orderitem_id` have in common."""
    joined = "".join(words(name)[:-1] if is_key_name(name) else words(name))
    return joined.removesuffix("s").removesuffix("e").removesuffix("i").removesuffix("y")


def _named_key(name: str, table: pl.DataFrame) -> tuple[str, ...]:
    """A column of distinct values that is named after its table, or is `id`."""
    for column in table:
        stem = _stem(column.name.lower().removesuffix("id"))
        named = is_key_name(column.name) or column.name.lower().endswith("id")
        named = named and bool({stem, _stem(column.name)} & {"", _stem(name)})
        if named and not column.dtype.is_nested() and column.n_unique() == table.height:
            return (column.name,)
    return ()


def _any_id(table: pl.DataFrame) -> tuple[str, ...]:
    """The first column of distinct values whose name says that it holds identities."""
    for column in table:
        named = is_key_name(column.name) and not column.dtype.is_nested()
        if named and column.n_unique() == column.count() == table.height:
            return (column.name,)
    return ()


def _leading_key(table: pl.DataFrame) -> tuple[str, ...]:
    """The fewest first columns that tell the rows apart."""
    columns = [column for column in table if not is_row_number(column.name)][:_WIDEST_KEY]
    for width, column in enumerate(columns, 1):
        if column.dtype.is_float() or column.dtype.is_nested() or table.is_empty():
            break
        key = tuple(column.name for column in columns[:width])
        if _repeats(table, key) <= (0 if width == 1 else _REPEATS * table.height):
            return key
    return ()


def _repeats(table: pl.DataFrame, key: tuple[str, ...]) -> int:
    columns = {str(place): table.get_column(name) for place, name in enumerate(key)}
    return table.height - pl.DataFrame(columns).n_unique()


def _proposals(
    child: str, parent: str, tables: Mapping[str, pl.DataFrame], key: tuple[str, ...]
) -> Iterator[tuple[Link, bool]]:
    """The links whose values are worth comparing, and whether their names speak for them."""
    table = tables[child]
    if len(key) > 1 and child != parent and set(key) <= set(table.columns):
        yield Link(child, key, parent, key), True
    if len(key) != 1:
        return
    for column in table:
        if (child, column.name) == (parent, key[0]) or column.dtype.is_nested():
            continue
        stem, ours = _stem(column.name), _stem(parent)
        same = words(column.name) == words(key[0]) and bool(stem)
        after_table = stem == ours and not column.name.endswith("s")  # `orders` is a count
        after_table |= is_key_name(column.name) and stem.endswith(ours)
        named = same or (bool(ours) and after_table) or (child == parent and stem == "parent")
        if named or column.dtype == tables[parent][key[0]].dtype == pl.String:
            yield Link(child, (column.name,), parent, key), named


def _matched(link: Link, tables: Mapping[str, pl.DataFrame], named: bool) -> float:
    """The share of the rows that find a parent; 0 if that proves nothing."""
    sample = tables[link.table].gather_every(1 + tables[link.table].height // _SAMPLE_ROWS)
    own, found = _looked_up(link, sample, tables[link.parent])
    if own.is_empty() or not (named or own.n_unique() >= _FEWEST_TEXTS):
        return 0.0
    if link.table == link.parent and _is_alias(link, sample):
        return 0.0
    share = float(found.mean())
    return share if share >= (_MATCHED_BY_NAME if named else _MATCHED_BY_TEXT) else 0.0


def _is_alias(link: Link, rows: pl.DataFrame) -> bool:
    """Whether a table's column mostly repeats the key of its own row, as an older id may."""
    own, key = key_frame(map(rows.get_column, (*link.columns, *link.parent_columns)))
    return 2 * (own == key).sum() > own.count()


def _mirrors(link: Link, other: Link) -> bool:
    """Two tables with one key name each other, and one of the two links is enough."""
    return link[:2] == other[2:] and link[2:] == other[:2]
