"""A table's columns as a tree takes them: states as codes, and numbers and dates as they are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Floats, Frame, Label
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns import cell_types
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.factorise import over_columns
from beliefnet.data.columns.frames import ColumnArray as Array
from beliefnet.data.columns.frames import ColumnBatch, find_column, is_a, series_of
from beliefnet.data.columns.remarks import Unseen
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.data.weights import Weights
from beliefnet.trees.growing import Column

_ROW_NUMBER = "left out column {!r}: it looks like a row number"


class Feature(NamedTuple):
    variable: Variable
    """For numbers and dates, a variable with one bin."""
    column: Column
    values: Floats | None = None
    """The distinct numbers, rising."""


class Examples(NamedTuple):
    features: list[Feature]
    target: Feature
    weights: Floats | None
    notes: tuple[str, ...]
    counters: list[str]
    """The columns that were left out as row numbers."""


def numbers_of(array: Array, variable: Variable, rules: cell_types.Rules) -> tuple[Floats, Unseen]:
    """A column as numbers with NaN for a gap, and the values in it that are not of that kind."""
    unread: Unseen = {}
    dates = variable.unit == "date"
    if isinstance(array, np.ndarray) and array.dtype.kind in "biuf" and not dates:
        numbers = array
    else:
        values = series_of(array)
        if not (values.dtype.is_temporal() if dates else values.dtype.is_numeric()):
            if values.dtype == pl.Duration:
                values = values.dt.total_microseconds() / 1e6
            text = cell_types.tidy(values.cast(pl.String), rules)
            values = cell_types.read(text, variable.name, rules, dates)
            odd = text.filter(values.is_null()).drop_nulls().alias("value")
            unread = dict(odd.value_counts().sort("value").iter_rows())
        numbers = cell_types.measure(values).to_numpy()
    if rules.numeric_gaps:
        numbers = np.where(np.isin(numbers, list(rules.numeric_gaps)), np.nan, numbers)
    return numbers, unread


def read_examples(
    frame: Frame,
    target: str,
    ignore: Iterable[str],
    numeric: Iterable[str],
    states: Mapping[str, Sequence[Label]] | None,
    weights: Weights,
) -> Examples:
    """The whole table in memory. Columns are found, named and left out as for a network."""
    opened = open_table(frame)
    target, ignore, numeric = (
        find_column(target, opened.names),
        _named(ignore, opened),
        _named(numeric, opened),
    )
    if target in numeric:
        raise DataError(f"a tree predicts classes, so its target {target!r} cannot be numeric")
    typed = next(iter(opened.readers(opened.names)))() if opened.resident else {}
    declared = _named(states or (), opened)
    spoken_for = {
        target,
        *ignore,
        *declared,
        *_named([weights] if isinstance(weights, str) else [], opened),
    }
    reals = [name for name in typed if name not in spoken_for and _is_real(typed[name])]
    bins = {name: 2 for name in numeric if name not in reals}
    dataset = discover(
        opened, target=target, ignore=[*ignore, *reals], states=states, bins=bins, weights=weights
    )
    rows = dataset.collect()
    found = {
        variable.name: Feature(variable, Column(codes, len(variable.states), False))
        for variable, codes in zip(dataset.variables, rows.codes)
    }
    classes = found.pop(target)
    counters = [name for name in opened.names if _ROW_NUMBER.format(name) in dataset.notes]
    if counters and not found and not reals:  # with nothing else to test, these must be meant
        return read_examples(opened, target, ignore, counters, states, weights)
    raw = [binned(name, [], False) for name in reals]
    for name, (variable, column, _) in found.items():
        if variable.edges is not None:
            raw.append(binned(name, [], variable.unit == "date"))
        elif (
            all(type(state) in (int, float) for state in variable.states)
            and name not in declared
            and not is_a(typed.get(name), "pandas", "Categorical")
            and len(set(np.array(variable.states, np.float64))) == len(variable.states)
        ):  # few numbers, which are states in rising order
            values = np.array(variable.states, np.float64)
            found[name] = Feature(binned(name, [], False), column._replace(ordered=True), values)
    if raw:
        pieces = list(stream(opened, [variable.name for variable in raw]).each(_as_they_are))
        ranked = over_columns(lambda j: _ranked(pieces, raw[j], opened.rules), len(raw), len(rows))
        found |= {feature.variable.name: feature for feature in ranked}
    notes = [note for note in dataset.notes if not note.startswith("binned ")]
    if classes.variable.edges is not None:
        notes.append(f"binned the target {target!r}; states= makes each number a class")
    features = [found[name] for name in opened.names if name in found]
    return Examples(features, classes, rows.weights, tuple(notes), counters)


def _named(names: Iterable[str], opened: OpenTable) -> list[str]:
    return [
        find_column(name, opened.names) for name in ([names] if isinstance(names, str) else names)
    ]


def _is_real(array: Array) -> bool:
    """Whether a column plainly holds measurements, so that there are no states to look for."""
    if isinstance(array, pl.Series) and array.dtype.is_float():
        array = array.head(64).to_numpy()
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f":
        return False
    return bool((np.floor(array[:64]) < array[:64]).any())


def _as_they_are(piece: ColumnBatch) -> ColumnBatch:
    return piece


def _ranked(pieces: list[ColumnBatch], variable: Variable, rules: cell_types.Rules) -> Feature:
    parts = [piece[variable.name] for piece in pieces]
    if len(parts) > 1 and all(
        isinstance(part, pl.Series) and part.dtype == pl.String for part in parts
    ):
        parts = [pl.concat(parts)]  # the form of numbers and dates is settled by the whole column
    numbers = np.concatenate(
        [numbers_of(part, variable, rules)[0] for part in parts], dtype=np.float64
    )
    codes = np.full(len(numbers), MISSING, np.int32)
    known = ~np.isnan(numbers)
    values, codes[known] = np.unique(numbers[known], return_inverse=True)
    return Feature(variable, Column(codes, len(values), True), values)


def thresholds(low: Floats, high: Floats, dates: bool) -> Floats:
    """For each pair, a finite t with low < t <= high: a short number near the middle, or a date."""
    with np.errstate(all="ignore"):
        digits = -np.floor(np.log10((high - low) / 10))
        middle, power = low / 2 + high / 2, 10.0 ** np.abs(digits)
        short = np.where(
            digits > 0, np.round(middle * power) / power, np.round(middle / power) * power
        )
        edge = np.where(np.isfinite(high), high, np.nextafter(low, high))
        return np.where((low < short) & (short < high) & (not dates), short + 0.0, edge)
