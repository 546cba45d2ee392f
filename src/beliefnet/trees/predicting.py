"""A tree's probabilities for the rows of a table, which is read a chunk at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.types import MISSING, Codes, Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.filling import are_gaps
from beliefnet.data.columns.frames import (
    ColumnBatch,
    find_column,
    match_columns,
    refuse_misspellings,
    series_of,
)
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.remarks import Remarks
from beliefnet.data.encoding import Encoder
from beliefnet.data.source import open_table
from beliefnet.trees.nodes import ABSENCE, VALUE, Nodes


def answer(
    domain: Sequence[Variable], nodes: Nodes, frame: Frame, labelled: bool = False
) -> tuple[Floats, Codes]:
    """A tree's probabilities, of shape (classes, rows); and if `labelled` the rows' own classes."""
    table, features = open_table(frame), len(domain) - 1
    asked = [(column // features, domain[column % features]) for column in nodes.tested]
    tested = {variable.name: variable for _, variable in asked}
    found = match_columns([variable.name for variable in domain], table.names)
    if labelled:
        find_column(domain[-1].name, table.names)
    present = [variable for name, variable in tested.items() if name in found]
    if len(present) < len(tested):
        absent = [name for name in tested if name not in found]
        refuse_misspellings(absent, sorted({*table.names} - {*found.values()}))
        if not present:
            raise DataError(
                f"the table has none of the columns that the tree tests, {listing(absent, 6)}; "
                f"its own are {listing(table.names, 6)}"
            )
        warn(f"the table lacks {listing(absent)}, which the tree tests; read as gaps")
    coded = [variable for variable in present if variable.edges is None or variable.words]
    encoder = Encoder(table, [*coded, domain[-1]] if labelled else coded)
    columns = dict.fromkeys([*(found[variable.name] for variable in present), *encoder.columns])
    answers = stream(table, list(columns)).each(_answer_batch, asked, nodes, encoder, found)
    probabilities, truth, remarks = zip(*answers)
    sum(remarks[1:], remarks[0]).tell(domain)
    if len(truth) == 1:
        return probabilities[0], truth[0]
    return np.concatenate(probabilities, axis=1), np.concatenate(truth)


def _answer_batch(
    batch: ColumnBatch,
    asked: list[tuple[int, Variable]],
    nodes: Nodes,
    encoder: Encoder,
    found: dict[str, str],
) -> tuple[Floats, Codes, Remarks]:
    """Numbers are taken a column at a time, so that those of a frame are not copied."""
    rows, unread = encoder(batch), {}
    codes = {variable.name: row for variable, row in zip(encoder.variables, rows.codes)}
    columns: list[Any] = []
    for question, variable in asked:
        name, numeric = variable.name, question == VALUE and variable.edges is not None
        if name not in found:  # not even whether it would have a gap is known
            columns.append(np.broadcast_to(np.nan if numeric else MISSING, len(rows)))
            continue
        if name in codes and not numeric:
            column = codes[name]
        else:
            column, unread[name] = measurements(batch[found[name]], variable, encoder.rules)
        if question == ABSENCE:
            column = column < 0 if name in codes else np.isnan(column)
            if unread.get(name) or name in rows.remarks.unseen:  # those are there, though not read
                column &= are_gaps(series_of(batch[found[name]]), encoder.rules)
        columns.append(column)
    truth = rows.codes[-1:].ravel()  # the target is last, if it was read
    return nodes.predict(columns, len(rows)), truth, rows.remarks | Remarks(unread)
