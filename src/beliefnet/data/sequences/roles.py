"""Which column of a table is the time, and which columns are readings, if nobody says."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core.errors import listing, warn
from beliefnet.core.types import Floats
from beliefnet.data.tables import read_table

# Whole numbers under these names are times, even where they go round, as days of the week do.
_CALENDAR = ("date", "year", "quarter", "month", "week", "weekday", "day", "hour", "minute")
# These may as well name a reading, such as a reaction time or the length of a step.
_CLOCKS = ("timestamp", "datetime", "time", "t", "seconds", "second", "step")
_ROW_NUMBERS = ("index", "row", "rownames", "unnamed")
_MOST_LABELS = 20  # whole numbers of more values than this are measurements, even beside text
_FEWEST = 3  # equal steps, before they are taken for more than chance
_EVEN = 0.7  # the share of a counter's steps that are equal; the others start it again, or skip


def words(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).casefold())


def find_time(
    table: pl.DataFrame,
    sequence: str | None = None,
    taken: Collection[str | None] = (),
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
    counts: Any = in_order
    if (dated or named) and not in_order:
        when_sorted = steps_in(np.lexsort((values, groups)))
        if dated:  # unless they run up several times over, as those of several series do
            counts = required or when_sorted.all() or (steps >= 0).mean() < _EVEN
        else:  # one fall is a calendar that went round; more are rows that were shuffled
            counts = (steps < 0).sum() > 1 and _equal(when_sorted)
    if (dated or named) and counts:
        return 3, in_order, distinct, dated, first_word != "step"
    if required:
        return (2, distinct) if named or column.dtype.is_temporal() else ()
    return (1, values.min() not in (0, 1)) if _equal(steps) else ()  # years before row numbers


def _equal(steps: Floats) -> bool:
    return len(steps) >= _FEWEST and steps[0] > 0 and np.allclose(steps, steps[0], 1e-6, 0)


def why_no_reading(column: pl.Series) -> str | None:
    """What a column is, if it is a time, a row number or an id. Rows are in order of time."""
    name, column = words(column.name), column.alias("")  # Polars reads "*" as a pattern
    if column.dtype in (pl.Date, pl.Datetime, pl.Time):
        return "a time"
    whole = not column.dtype.is_float() or (column == column.floor()).all()
    if whole and name[-1:] == ["id"]:
        return "an id"
    if whole and name and set(name) - {"of"} <= set(_CALENDAR):
        return "a time"
    if not column.dtype.is_numeric():
        return None
    steps = np.diff(column.drop_nulls().cast(pl.Float64).to_numpy())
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


def not_readings(columns: list[pl.Series]) -> dict[str, str]:
    """The columns that are times, row numbers or ids, with the reason. One always stays."""
    reasons = {column.name: why_no_reading(column) for column in columns}
    if all(reasons.values()):
        for column in [column for column in columns if not column.dtype.is_temporal()][-1:]:
            reasons[column.name] = None
    return {name: reason for name, reason in reasons.items() if reason}


def readings(columns: list[pl.Series], width: int | None, numeric: bool | None) -> list[pl.Series]:
    """The columns that a model observes by default, with a warning for any that are left out.

    If `numeric` is None, text is left out only beside measurements. If there are as many columns
    as a model's `width`, none is taken for a time.
    """
    if numeric:
        columns = _keep(columns, is_measured, "do not hold numbers")
    if len(columns) == width:
        return columns
    columns = _keep(columns, pl.Series.count, "have no values")
    if reasons := not_readings(columns):
        said = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
        warn(f"left out {said}; name any that matter with columns=, sequence= or time=")
        columns = [column for column in columns if column.name not in reasons]
    if numeric is None and any(map(_is_measurement, columns)):
        columns = _keep(columns, is_measured, "do not hold numbers")
    return columns


def _keep(columns: list[pl.Series], test: Callable[..., Any], fault: str) -> list[pl.Series]:
    """Those that pass the test; or all, if none does."""
    failed = [column.name for column in columns if not test(column)]
    if not 0 < len(failed) < len(columns):
        return columns
    warn(f"left out columns that {fault}: {listing(failed)}")
    return [column for column in columns if column.name not in failed]


def holds_numbers(column: pl.Series) -> bool:
    return not column.count() or column.dtype.is_numeric() or column.dtype == pl.Boolean


def is_measured(column: pl.Series) -> bool:
    """Whether a column holds numbers, or would but for a few cells that must then be mistakes."""
    if column.dtype != pl.String or not column.count():
        return holds_numbers(column)
    numbers = column.cast(float, strict=False).drop_nulls()
    return numbers.n_unique() > 2 and 2 * len(numbers) > column.count()


def _is_measurement(column: pl.Series) -> bool:
    """Whether numbers cannot be labels: they have fractions, or many different values."""
    if not column.dtype.is_numeric():
        return False
    values = column.cast(pl.Float64).drop_nulls().to_numpy()
    return bool((values % 1).any()) or len(np.unique(values)) > _MOST_LABELS


def are_labels(columns: Mapping[Any, Any]) -> bool:
    """Whether any of these columns, read as a table's are, holds text."""
    return not all(map(is_measured, read_table(columns)))
