"""Which column of a table is the time, and which columns are readings, if nobody says."""

import re
from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import listing, warn
from beliefnet.core.types import Floats, Ints
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.date_text import periods
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.rules import Rules
from beliefnet.data.tables import read_table

TIMES = (pl.Date, pl.Datetime, pl.Time)
COUNTER = "a row number or a count of time"
# Whole numbers under these names are times, even where they go round, as days of the week do.
_CALENDAR = ("date", "year", "quarter", "month", "week", "weekday", "day", "hour", "minute")
# These may as well name a reading, such as a reaction time or the length of a step.
_CLOCKS = ("timestamp", "datetime", "time", "t", "seconds", "second", "step", "ts", "epoch")
_ENDINGS = ("at", "date", "timestamp")  # of names such as created_at
_SUBJECTS = ("subject", "participant", "patient", "user", "customer", "session", "series")
ROW_NUMBERS = ("index", "row", "rownames", "rowid", "unnamed")
_MOST_LABELS = 20  # whole numbers of more values than this are measurements, even beside text
_FEWEST = 3  # equal steps, before they are taken for more than chance
_EVEN = 0.7  # the share of a counter's steps that are equal; the others start it again, or skip
_MONTHLY = 0.15  # steps between dates are equal if they differ by no more than months do


class RowOrder(IntEnum):
    """How a column runs within each sequence. A likelier time is greater."""

    NONE = 0
    """It never changes, or holds numbers that are no times."""
    DOUBTFUL = 1
    """Dates in no order: a shuffled log, or a trait of each row."""
    STACKED = 2
    """Dates of several series, one after another, or a trait of each of them."""
    SHUFFLED = 3
    FALLING = 4
    RISING = 5


class TimeRank(NamedTuple):
    """Greater for a likelier time."""

    trust: int
    distinct: int
    dated: bool
    order: RowOrder


def words(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).casefold())


def names_a_time(name: str) -> bool:
    """Whether a name can mean nothing else. A capital T is a temperature."""
    parts = words(name)
    if not parts or name == "T":
        return False
    return set(parts) <= {*_CALENDAR, *_CLOCKS} or parts[-1] in _ENDINGS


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
    groups = np.zeros(len(table), np.int64)
    if sequence is not None:
        groups = table.get_column(sequence).alias("").rank("dense").fill_null(0).to_numpy()
    ranks: dict[str, tuple[Any, ...]] = {}
    for column in map(periods, table.get_columns()):
        if column.name == sequence or column.name in taken or not column.count():
            continue
        if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
            continue
        first_word = "".join(words(column.name)[:1])
        named = first_word in _CALENDAR + _CLOCKS or column.dtype in TIMES
        rank = rank_as_time(column, groups)
        sorts = rank.order not in (RowOrder.NONE, RowOrder.STACKED)
        if named and (sorts or (required and rank.dated)):
            ranks[column.name] = 3, *rank[:-1], first_word != "step"
        elif required and (named or column.dtype.is_temporal()):
            ranks[column.name] = 2, rank.distinct
        elif not required and rank.order is RowOrder.RISING:
            values, within = _by_sequence(column, groups)
            if _equal(np.diff(values)[within[1:] == within[:-1]]):
                ranks[column.name] = 1, values.min() not in (0, 1)  # years before row numbers
    return max(ranks, key=ranks.__getitem__, default=None)


def rank_as_time(column: pl.Series, groups: Ints) -> TimeRank:
    """`groups` has the sequence of each row."""
    dated = column.dtype in (pl.Date, pl.Datetime)
    order = RowOrder.NONE
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        order = _order_of(*_by_sequence(column, groups), dated)
    trust = min(order, RowOrder.FALLING)  # either way round is as good
    return TimeRank(trust, column.n_unique(), dated, order)


def _by_sequence(column: pl.Series, groups: Ints) -> tuple[Floats, Ints]:
    """The values that are not gaps, one sequence after another, and the sequence of each."""
    values = column.alias("").to_physical().cast(pl.Float64).to_numpy()
    rows = np.argsort(groups, kind="stable")
    rows = rows[~np.isnan(values[rows])]
    return values[rows], groups[rows]


def _order_of(values: Floats, groups: Ints, dated: bool) -> RowOrder:
    within = groups[1:] == groups[:-1]
    steps = np.diff(values)[within]
    if (steps >= 0).all():
        return RowOrder.RISING if steps.any() or len(values) == 1 else RowOrder.NONE
    falls = (steps < 0).sum() / len(np.unique(groups))  # in a sequence
    if not dated and falls <= 1:  # a calendar that went round
        return RowOrder.NONE
    if (steps <= 0).all():  # the traits of a few series may fall by chance
        return RowOrder.FALLING if steps.all() or falls > 2 or not dated else RowOrder.STACKED
    by_time = np.lexsort((values, groups))
    intervals = np.diff(values[by_time])[within]
    if not dated:
        return RowOrder.SHUFFLED if _equal(intervals) else RowOrder.NONE
    stay_neighbours = np.abs(np.diff(by_time))[within] == 1
    if intervals.all() and stay_neighbours.mean() > _EVEN:  # late rows, or files joined wrongly
        return RowOrder.SHUFFLED
    if (steps >= 0).mean() > _EVEN:
        return RowOrder.STACKED
    even = np.isclose(intervals, np.median(intervals), _MONTHLY, 0).mean() > _EVEN
    return RowOrder.SHUFFLED if even and intervals.all() else RowOrder.DOUBTFUL


def _equal(steps: Floats) -> bool:
    return len(steps) >= _FEWEST and steps[0] > 0 and np.allclose(steps, steps[0], 1e-6, 0)


def why_no_reading(column: pl.Series) -> str | None:
    """What a column is, if it is a time, a row number or an id. Rows are in order of time."""
    name, surely = words(column.name), names_a_time(column.name)
    column = column.alias("")  # Polars reads "*" as a pattern
    if column.dtype in TIMES:
        return "a time"
    whole = not column.dtype.is_float() or (column == column.floor()).all()
    if whole and name[-1:] == ["id"]:
        return "an id"
    if whole and name and set(name) - {"of"} <= set(_CALENDAR):
        return "a time"
    if whole and " ".join(name) in _SUBJECTS and column.rle().len() == column.n_unique():
        return "an id"
    if not (column.dtype.is_numeric() or column.dtype == pl.Duration):
        never_repeats = column.n_unique() == len(column) > _MOST_LABELS
        return "an id or a time" if never_repeats and not is_measured(column) else None
    steps = np.diff(column.drop_nulls().to_physical().cast(pl.Float64).to_numpy())
    if len(steps) < _FEWEST or not steps.any():
        return None
    usual = np.median(steps)
    counts = usual != 0 and np.isclose(steps, usual, 1e-6, 0).mean() > _EVEN
    rises = (steps >= 0).mean() > _EVEN and (steps > 0).sum() > 2 * (steps < 0).sum()
    named = surely or "".join(name[:1]) in _CALENDAR + _CLOCKS or name[-1:] == ["time"]
    if (named and (counts or rises)) or (surely and (steps <= 0).all()):
        return "a time"
    if counts or (whole and rises and name[:1] and name[0] in ROW_NUMBERS):
        return COUNTER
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
    return mostly_numbers(_by_either_mark(column), column.count())


def _by_either_mark(text: pl.Series) -> Floats:
    """NaN for a word. Which cells are numbers can be told without knowing the decimal mark."""
    variable = binned(text.name or "y", [], dates=False)
    point, comma = (measurements(text, variable, Rules(decimal=mark))[0] for mark in ".,")
    return np.where(np.isnan(point), comma, point)


def mostly_numbers(numbers: Floats, cells: int) -> bool:
    """Whether this many cells of text, whose words are NaN among `numbers`, are measurements."""
    found = pl.Series(numbers).drop_nans()
    return found.n_unique() > 2 and 2 * len(found) > cells


def _is_measurement(column: pl.Series) -> bool:
    """Whether numbers cannot be labels: they have fractions, or many different values."""
    if not column.dtype.is_numeric():
        return False
    values = column.cast(pl.Float64).drop_nulls().to_numpy()
    return bool((values % 1).any()) or len(np.unique(values)) > _MOST_LABELS


def are_labels(columns: Mapping[Any, Any]) -> bool:
    """Whether any of these columns, read as a table's are, holds text."""
    return not all(map(is_measured, read_table(columns)))
