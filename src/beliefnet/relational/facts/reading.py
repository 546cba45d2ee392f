"""One table of facts, read so that its keys stay as they were written."""

from typing import NamedTuple

import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import Frame
from beliefnet.data.chunks.open_table import table_in_memory
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.frames import batch_of, stacked, to_polars
from beliefnet.data.columns.numerals import TO_ASCII
from beliefnet.data.columns.rules import DEFAULT_RULES, Rules
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_table
from beliefnet.relational.facts.keys import spelled
from beliefnet.relational.facts.sqlite import DatabaseTable


class FactTable(NamedTuple):
    """The same rows twice. Every column of a relation may be a key, and its second a value too."""

    keyed: pl.DataFrame
    """With the keys as they were written."""
    typed: pl.DataFrame
    """With every column typed, as in any other table."""
    rules: Rules = DEFAULT_RULES
    has_id: bool = False
    """Whether it lists objects by the column `id`, and so is no relation."""
    repeated_id: str = ""
    """Its column `id`, as it is spelled, if different rows share a value of that."""


def read_fact_table(
    name: str, given: Frame, key: tuple[str, ...], objects: bool = True
) -> FactTable:
    """`key` is the one that was declared, if any. Without `objects`, `id` is like any column."""
    if isinstance(given, DatabaseTable):
        given = given.read()
    index = str(getattr(getattr(given, "index", None), "name", None))
    id_in_index = _is_id(index) and not any(_is_id(str(column)) for column in given.columns)
    if id_in_index or (index in key and index not in given.columns):
        given = given.reset_index()
    table = open_table(given, steps=True)
    ids = ["id"] if "id" in table.names else list(filter(_is_id, table.names))[:1]
    if key not in ((), ("id",)) or not objects:
        ids = []
    if table.rules.untyped:
        text = _without_dashed_row(stacked(stream(table, table.names).each(to_polars)))
        typed = read_table(table_in_memory(batch_of(text), table.rules))
        keys = (_as_keys(text[it], typed[it], table.rules) for it in ids or table.names)
        keyed = typed.with_columns(keys)
    else:
        keyed = typed = read_table(table)
    if all(column.has_nulls() for column in keyed):  # a blank row states nothing
        filled = keyed.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        keyed, typed = keyed.filter(filled), typed.filter(filled)
    if not ids:
        return FactTable(keyed, typed, table.rules)
    if listed := _objects(name, keyed.rename({ids[0]: "id"}), table.rules):
        return listed
    return read_fact_table(name, given, key, objects=False)._replace(repeated_id=ids[0])


def _without_dashed_row(text: pl.DataFrame) -> pl.DataFrame:
    """Without a first row of dashes and blanks, which is a row of units that has none to give."""
    first = {str(cell or "").strip() for row in text.head(1).rows() for cell in row}
    return text[1:] if text.width > 1 and first <= {"", "-"} else text


def _is_id(column: str) -> bool:
    return column.strip().lower() == "id"


def _as_keys(text: pl.Series, typed: pl.Series, rules: Rules) -> pl.Series:
    """Read as numbers, the keys 3.1 and 3.10 would be one, and so would 2E3 and 2000.

    Only a whole number that is written as 7.0, 1,007, 1e+05 or in full width loses its spelling.
    """
    if text.dtype != pl.String or typed.dtype.is_temporal():
        return typed
    if typed.dtype.is_numeric() and typed.cast(pl.String).equals(text):
        return typed
    comma = rules.decimal == "," or (rules.decimal is None and rules.semicolons)
    point, group = (",", "[. \u00a0]") if comma else (r"\.", "[, \u00a0]")
    cell = pl.first().str.strip_chars()
    digits = rf"0|[1-9]\d*|[1-9]\d{{0,2}}({group}\d{{3}})+"
    whole = cell.str.replace_many(TO_ASCII).str.extract(rf"^(-?({digits}))({point}0+)?$")
    scientific = cell.str.extract(r"^(-?\d(\.\d+)?[eE]\+\d+)$").cast(pl.Float64)
    exact = pl.when(scientific == scientific.floor(), scientific.abs() < 2.0**53).then(scientific)
    key = pl.coalesce(whole.str.replace_all(group, ""), exact.cast(pl.Int64).cast(pl.String), cell)
    written = text.set(typed.is_null(), None) if typed.dtype.is_numeric() else typed
    keys = written.to_frame().select(key.alias(text.name)).to_series()
    if typed.dtype.is_numeric() and spelled(typed).cast(pl.String).equals(keys):
        return typed
    return keys


def _objects(name: str, objects: pl.DataFrame, rules: Rules) -> FactTable | None:
    """The table as a list of objects; None if different rows have one id."""
    if objects["id"].has_nulls():
        row = objects["id"].is_null().arg_true()[0] + 1
        raise DataError(
            f"row {row:,} of the table {name!r} has no id; if it is a word such as NA, name the "
            "words that mean a gap with Source(gaps=...) or --gap"
        )
    check_exact(objects["id"], name)
    if objects["id"].n_unique() < objects.height:
        objects = objects.unique(maintain_order=True)
        if objects["id"].n_unique() < objects.height:
            return None
    return FactTable(objects, objects, rules, has_id=True)


def check_exact(keys: pl.Series, table: str) -> None:
    """Refuse floats so large that each stands for several whole numbers."""
    most = 2.0**24 if keys.dtype == pl.Float32 else 2.0**53
    if keys.dtype.is_float() and (keys.is_finite() & (keys.abs() >= most)).any():
        raise DataError(
            f"the ids in column {keys.name!r} of {table!r} are floats, which have lost their last "
            "digits; give them as text or as integers (in pandas, a column with gaps needs Int64)"
        )


def first_repeat(ids: pl.Series) -> object:
    return ids.filter(ids.is_duplicated())[0]
