"""A table's columns as a tree takes them: states as codes, and numbers and dates as they are."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.binning import binned
from beliefnet.data.columns.factorise import over_columns
from beliefnet.data.columns.frames import ColumnBatch, find_column, is_a, match_columns
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.remarks import Remarks
from beliefnet.data.encoding import Encoder, discover
from beliefnet.data.source import open_table
from beliefnet.trees.growing import TreeColumn
from beliefnet.trees.nodes import Nodes


class Examples(NamedTuple):
    domain: list[Variable]
    """The features, then the target. Numbers and dates have a single bin."""
    columns: list[TreeColumn]
    target: TreeColumn
    weights: Floats
    notes: tuple[str, ...]
    row_numbers: tuple[str, ...]
    """The columns that were left out as such."""


def read_examples(frame: Frame, target: str, numeric: Names, **options: Any) -> Examples:
    """The whole table in memory. The options are `discover`'s, as for a network."""
    table = open_table(frame)
    target = find_column(target, table.names)
    numeric = [find_column(name, table.names) for name in checks.names(numeric)]
    if target in numeric:
        raise DataError(f"a tree predicts classes, so its target {target!r} cannot be numeric")
    dataset = discover(table, target=target, numeric=numeric, **options)
    if dataset.row_numbers and len(dataset.variables) + len(dataset.numeric) == 1:
        # With nothing else to test, these must be meant.
        dataset = discover(table, target=target, numeric=dataset.row_numbers, **options)
    rows = dataset.collect()
    found = {
        variable.name: (variable, TreeColumn(codes, len(variable.states)))
        for variable, codes in zip(dataset.variables, rows.codes)
    }
    classes, truth = found.pop(target)
    typed = table.batch() if table.resident else {}
    for name, (variable, column) in found.items():
        if _is_few_numbers(variable) and not is_a(typed.get(name), "pandas", "Categorical"):
            between = partial(_thresholds, np.array(variable.states, np.float64), False)
            found[name] = binned(name, [], False), column._replace(between=between)
    ranked = over_columns(
        partial(_ranked, dataset.numeric, rows.numbers), len(dataset.numeric), len(rows)
    )
    found |= {
        variable.name: (variable, column) for variable, column in zip(dataset.numeric, ranked)
    }
    features = [found[name] for name in table.names if name in found]
    return Examples(
        [*(variable for variable, _ in features), classes],
        [column for _, column in features],
        truth,
        np.ones(len(rows)) if rows.weights is None else rows.weights,
        dataset.notes,
        dataset.row_numbers,
    )


def _is_few_numbers(variable: Variable) -> bool:
    """Whether its states were found in the table, and are numbers that floats tell apart."""
    if not variable.learned or any(type(state) not in (int, float) for state in variable.states):
        return False
    return len(set(np.array(variable.states, np.float64))) == len(variable.states)


def _ranked(variables: Sequence[Variable], numbers: Any, v: int) -> TreeColumn:
    codes = np.full(len(numbers[v]), MISSING, np.int32)
    known = ~np.isnan(numbers[v])
    values, codes[known] = np.unique(numbers[v][known], return_inverse=True)
    return TreeColumn(codes, len(values), partial(_thresholds, values, variables[v].unit == "date"))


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


def answer(
    domain: Sequence[Variable], nodes: Nodes, frame: Frame, labelled: bool = False
) -> tuple[Floats, Codes]:
    """A tree's probabilities, of shape (classes, rows); and if `labelled` the rows' own classes."""
    table, tested = open_table(frame), [domain[index] for index in nodes.tested]
    found = match_columns([variable.name for variable in domain], table.names)
    if labelled:
        find_column(domain[-1].name, table.names)
    present = [variable for variable in tested if variable.name in found]
    if len(present) < len(tested):
        absent = [variable.name for variable in tested if variable.name not in found]
        if not present:
            raise DataError(
                f"the table has none of the columns that the tree tests, {listing(absent, 6)}; "
                f"its own are {listing(table.names, 6)}"
            )
        warn(f"the table lacks {listing(absent)}, which the tree tests; read as gaps")
    coded = [variable for variable in present if variable.edges is None]
    encoder = Encoder(table, [*coded, domain[-1]] if labelled else coded)
    columns = dict.fromkeys([*(found[variable.name] for variable in present), *encoder.columns])
    answers = stream(table, list(columns)).each(_answer_batch, tested, nodes, encoder, found)
    probabilities, truth, remarks = zip(*answers)
    sum(remarks[1:], remarks[0]).tell(domain)
    if len(truth) == 1:
        return probabilities[0], truth[0]
    return np.concatenate(probabilities, axis=1), np.concatenate(truth)


def _answer_batch(
    batch: ColumnBatch,
    tested: list[Variable],
    nodes: Nodes,
    encoder: Encoder,
    found: dict[str, str],
) -> tuple[Floats, Codes, Remarks]:
    """Numbers are taken a column at a time, so that those of a frame are not copied."""
    rows, unread = encoder(batch), {}
    coded = iter(rows.codes)
    columns: list[Any] = []
    for variable in tested:
        if variable.name not in found:
            gap = MISSING if variable.edges is None else np.nan
            columns.append(np.broadcast_to(gap, len(rows)))
        elif variable.edges is None:
            columns.append(next(coded))
        else:
            array = batch[found[variable.name]]
            numbers, unread[variable.name] = measurements(array, variable, encoder.rules)
            columns.append(numbers)
    truth = np.array(next(coded, ()), np.int16)
    return nodes.predict(columns, len(rows)), truth, rows.remarks + Remarks(unread)
