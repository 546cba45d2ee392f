"""Which column of a table is the time, and which columns are readings, if nobody says."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from beliefnet.core.types import Floats

# Whole numbers under these names are times, even where they go round, as days of the week do.
_CALENDAR = ("date", "year", "quarter", "month", "week", "weekday", "day", "hour", "minute")
# These may as well name a reading, such as a reaction time or the length of a step.
_CLOCKS = ("timestamp", "datetime", "time", "t", "seconds", "second", "step")
_ROW_NUMBERS = ("index", "row", "rownames", "unnamed")
_FEWEST = 3  # equal steps, before they are taken for more than chance
_EVEN = 0.7  # the share of a counter's steps that are equal; the others start it again, or skip


def words(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).casefold())


def find_time(
    table: pl.DataFrame,
    sequence: str | None = None,
    taken: Collection[str] = (),
    *,
    required: bool = False,
) -> str | None:
    """The column, other than those `taken`, that best puts the steps of each sequence in order.

    Dates count as they are. A name such as `year` counts only if the values bear it out, and other
    numbers only if they rise by equal steps. If a time is `required`, a name is enough where no
    better column is found, and equal steps are not.
    """
    ranks = {}
    for column in table.get_columns():
        if column.name == sequence or column.name in taken or not column.count():
            continue
        if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
            continue
        keys = None if sequence is None else table.get_column(sequence)
        if rank := _rank_as_time(column, keys, required):
            ranks[column.name] = rank
    return max(ranks, key=ranks.__getitem__, default=None)


def _rank_as_time(column: pl.Series, keys: pl.Series | None, required: bool) -> tuple[int, ...]:
    """Greater for a likelier time, and empty for a column that is none."""
    values = column.alias("").to_physical().cast(pl.Float64).to_numpy()
    groups = np.zeros(len(values)) if keys is None else keys.alias("").rank("dense").to_numpy()
    groups, values = groups[~np.isnan(values)], values[~np.isnan(values)]
    distinct = len(np.unique(values))
    if distinct == 1 < len(values) and not required:
        return ()

    def steps_in(order: np.ndarray) -> Floats:
        return np.diff(values[order])[np.diff(groups[order]) == 0]

    steps = steps_in(np.argsort(groups, kind="stable"))
    in_order = bool((steps >= 0).all() or (steps <= 0).all())
    dated = column.dtype in (pl.Date, pl.Datetime)
    first_word = "".join(words(column.name)[:1])
    named = first_word in _CALENDAR + _CLOCKS or column.dtype == pl.Time
    # One fall is a calendar that went round. More, among equal steps, are rows that were shuffled.
    shuffled = named and (steps < 0).sum() > 1 and _equal(steps_in(np.lexsort((values, groups))))
    if dated or (named and (in_order or shuffled)):
        return 3, in_order, distinct, dated, first_word != "step"
    if required:
        return (2, distinct) if named or column.dtype.is_temporal() else ()
    return (1, values.min() not in (0, 1)) if _equal(steps) else ()  # years before row numbers


def _equal(steps: Floats) -> bool:
    return len(steps) >= _FEWEST and steps[0] > 0 and np.allclose(steps, steps[0], 1e-6, 0)


def why_no_reading(column: pl.Series) -> str | None:
    """What a column is, if it is a time, a row number or an id. Rows are in order of time."""
    name = words(column.name)
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return "a time"
    if not column.count():
        return None
    if not column.dtype.is_numeric():
        return "an id" if name[-1:] == ["id"] else None
    values = column.drop_nulls().cast(pl.Float64).to_numpy()
    steps = np.diff(values)
    whole = bool((values == np.floor(values)).all())
    if whole and name[-1:] == ["id"]:
        return "an id"
    if whole and name and set(name) - {"of"} <= set(_CALENDAR):
        return "a time"
    if len(steps) < _FEWEST or not steps.any():
        return None
    usual = np.median(steps)
    counts = usual != 0 and np.isclose(steps, usual, 1e-6, 0).mean() > _EVEN
    rises = (steps >= 0).mean() > _EVEN and (steps > 0).sum() > 2 * (steps < 0).sum()
    if name[:1] and name[0] in _CALENDAR + _CLOCKS and (counts or rises):
        return "a time"
    if counts or (whole and rises and name[:1] and name[0] in _ROW_NUMBERS):
        return "a row number or a count of time"
    return None


def not_readings(table: pl.DataFrame, names: Sequence[str]) -> dict[str, str]:
    """Those of `names` that are times, row numbers or ids, with the reason. One always stays."""
    reasons = {name: why_no_reading(table.get_column(name)) for name in names}
    found = {name: reason for name, reason in reasons.items() if reason}
    if len(found) == len(names):
        spared = [name for name in names if not table.get_column(name).dtype.is_temporal()]
        for name in spared[-1:]:
            del found[name]
    return found
