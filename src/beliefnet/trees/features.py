"""A table's columns as a tree takes them: states as codes, and numbers and dates as they are."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.factorise import over_columns
from beliefnet.data.columns.frames import find_column, is_a
from beliefnet.data.counted import as_cases
from beliefnet.data.encoding import discover
from beliefnet.data.source import open_table
from beliefnet.trees.growing import TreeColumn
from beliefnet.trees.nodes import ABSENCE, VALUE, WORD


class Examples(NamedTuple):
    domain: list[Variable]
    """The features, then the target. Numbers and dates have a single bin."""
    columns: dict[int, TreeColumn]
    """By their numbers in `Nodes.column`."""
    target: TreeColumn
    weights: Floats
    dataset: Dataset


class _Feature(NamedTuple):
    variable: Variable
    value: TreeColumn
    words: TreeColumn | None = None
    """For numbers with words among them: 0 for a number, or else the word's state."""


def read_examples(frame: Frame, target: str, numeric: Iterable[str], **options: Any) -> Examples:
    """The whole table in memory. The options are `discover`'s, as for a network."""
    table = open_table(frame)
    target = find_column(target, table.names)
    numeric = [find_column(name, table.names) for name in checks.names(numeric)]
    if target in numeric:
        raise DataError(f"a tree predicts classes, so its target {target!r} cannot be numeric")
    dataset = discover(table, target=target, numeric=numeric, **options)
    if dataset.row_numbers and len(dataset.variables) == 1 and not dataset.numeric:
        # With nothing else to test, these must be meant.
        dataset = discover(table, target=target, numeric=dataset.row_numbers, **options)
    cases = as_cases(dataset)
    rows = cases.collect()
    codes, numbers, weights = rows.codes, rows.numbers, rows.weights
    coded = {v.name: (v, own) for v, own in zip(dataset.variables, codes)}
    classes, truth = coded.pop(target)
    typed = table.batch() if table.resident else {}
    found = {name: _coded(*pair, typed.get(name)) for name, pair in coded.items()}
    ranked = over_columns(partial(_ranked, dataset, numbers), len(dataset.numeric), len(truth))
    for variable, column in zip(dataset.numeric, ranked):
        words = found[variable.name].value if variable.words else None
        found[variable.name] = _Feature(variable, column, words)
    features = [found[name] for name in table.names if name in found]
    return Examples(
        [*(feature.variable for feature in features), classes],
        _questions(features),
        TreeColumn(truth, len(classes.states)),
        np.ones(len(truth)) if weights is None else weights,
        replace(dataset, notes=cases.notes),
    )


def _questions(features: list[_Feature]) -> dict[int, TreeColumn]:
    """What may be asked of each feature. A gap comes before a word, and that before a number."""
    columns = {VALUE * len(features) + f: feature.value for f, feature in enumerate(features)}
    for f, (_, value, words) in enumerate(features):
        last = f
        gaps = (words or value).codes < 0
        absence = TreeColumn(gaps.view(np.int8), 2, absence=True) if gaps.any() else None
        for question, column in ((WORD, words), (ABSENCE, absence)):
            if column is not None:
                columns[last] = columns[last]._replace(before=len(columns))
                last = question * len(features) + f
                columns[last] = column
    return columns


def _coded(variable: Variable, codes: Codes, array: Any) -> _Feature:
    """States; or numbers, if those are all that the table had, and floats tell them apart."""
    column = TreeColumn(codes, len(variable.states))
    found = variable.learned and not is_a(array, "pandas", "Categorical")
    if found and all(type(state) in (int, float) for state in variable.states):
        values = np.array(variable.states, np.float64)
        if len(set(values)) == len(values):
            between = partial(_thresholds, values, False)
            return _Feature(binned(variable.name, [], False), column._replace(between=between))
    return _Feature(variable, column)


def _ranked(dataset: Dataset, numbers: Any, v: int) -> TreeColumn:
    codes = np.full(len(numbers[v]), MISSING, np.int32)
    known = ~np.isnan(numbers[v])
    values, codes[known] = np.unique(numbers[v][known], return_inverse=True)
    dates = dataset.numeric[v].unit == "date"
    return TreeColumn(codes, len(values), partial(_thresholds, values, dates))


def _thresholds(values: Floats, dates: bool, below: Ints, above: Ints) -> Floats:
    """For each pair, a finite t with low < t <= high: a short number near the middle, or a date."""
    low, high = values[below], values[above]
    with np.errstate(all="ignore"):
        edge = np.where(np.isfinite(high), high, np.nextafter(low, high))
        if dates:
            return edge
        digits = -np.floor(np.log10((high - low) / 10))
        middle, power = low / 2 + high / 2, 10.0 ** np.abs(digits)
        coarse, fine = np.round(middle / power) * power, np.round(middle * power) / power
        short = np.where(digits > 0, fine, coarse) + 0.0  # and no -0.0
        return np.where((low < short) & (short < high), short, edge)
