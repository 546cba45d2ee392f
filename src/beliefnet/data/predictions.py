"""A model's answers beside the rows that they are for, a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from beliefnet.core.types import Frame
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.frames import (
    ColumnBatch,
    batch_of,
    find_column,
    height,
    match_columns,
    stacked,
    to_polars,
)
from beliefnet.data.rowwise import piecewise
from beliefnet.data.source import open_table
from beliefnet.data.tables import text_forms, with_types


@dataclass(frozen=True)
class Request:
    targets: Sequence[str] | None = None
    predict: bool = False
    impute: bool = False
    log_likelihood: bool = False
    keep: Sequence[str] | None = None
    """The columns of the input to copy; None for all."""
    interval: float | None = None
    anomalies: bool = False


def predictions(
    model: Any, frame: Frame, request: Request, as_text: bool
) -> Iterator[pl.DataFrame]:
    """A table in pieces. With `as_text`, the cells of a text file are copied as they stand."""
    table = open_table(frame, every_row=True)
    if request.keep:
        request = replace(request, keep=[find_column(name, table.names) for name in request.keep])
    variables = getattr(model, "domain", ())
    if request.targets:
        found = match_columns(request.targets, (variable.name for variable in variables))
        request = replace(request, targets=[found.get(name, name) for name in request.targets])
    forms = {} if as_text else text_forms(table)
    labels = [
        v.name for v in variables if v.words or (v.edges is None and str in map(type, v.states))
    ]
    for name in match_columns(labels, table.names).values():
        forms.pop(name, None)  # "2" and "4" are text where "more" may be filled in beside them
    answers = sum(len(v.states) for v in variables if v.name in (request.targets or [v.name]))
    # Chunks shrink to leave room for the answers, which may be much wider than the rows.
    table = replace(table, memory=table.memory * len(table.names) // (len(table.names) + answers))
    return piecewise(table, partial(_answer, model, request, forms), variables)


def imputations(
    model: Any, frame: Frame, draws: int, seed: int, keep: Sequence[str] | None
) -> Iterator[pl.DataFrame]:
    """Completed tables, one after another, with a first column "draw" that counts from 1."""
    for draw, table in enumerate(model.impute(frame, draws=draws, seed=seed), 1):
        columns = _kept(table, keep and [find_column(name, table.columns) for name in keep])
        number = pl.repeat(draw, len(table), eager=True)
        yield pl.DataFrame(_apart({"draw": number}, columns) | columns)


def strangest(pieces: Iterable[pl.DataFrame], count: int) -> pl.DataFrame:
    """The rows of the highest anomaly scores, after a column "row" with their places from 1."""
    best: list[pl.DataFrame] = []
    start = 1
    for piece in pieces:
        columns = batch_of(piece)
        places = pl.int_range(start, start + len(piece), eager=True)
        start += len(piece)
        both = stacked([*best, pl.DataFrame(_apart({"row": places}, columns) | columns)])
        best = [both.sort(pl.nth(-3), descending=True, maintain_order=True).head(count)]
    return best[0]


def _answer(model: Any, request: Request, forms: dict[str, str], rows: OpenTable) -> pl.DataFrame:
    typed = to_polars(rows.batch())
    if forms:
        typed = with_types(typed, forms, rows.rules)
    if request.impute:
        typed = model.impute(table_in_memory(batch_of(typed), rows.rules))
    columns = _kept(typed, request.keep)
    if request.predict:
        columns |= _predicted(model, rows, request.targets, request.interval)
    if request.anomalies:
        columns |= _apart(batch_of(model.anomalies(rows)), columns)
    if request.log_likelihood:
        columns["log_likelihood"] = pl.Series(model.log_likelihood(rows))
    return pl.DataFrame(columns)


def _predicted(
    model: Any, rows: OpenTable, targets: Sequence[str] | None, interval: float | None
) -> ColumnBatch:
    """Probabilities for the targets that have states, and a value for those that are numbers."""
    asked = [v for v in model.domain if targets is None or v.name in targets]
    numbers = [v.name for v in asked if v.numeric]
    if not numbers and interval is None:
        return batch_of(model.predict_proba(rows, targets))
    # No target is evidence for another, whichever question is asked.
    pure = {v.name for v in asked if v.numeric and not v.words}
    with_states = [name for name in targets or [v.name for v in asked] if name not in pure]
    blanks = match_columns(targets or (), rows.names).values()
    batch = rows.batch()
    blank = pl.repeat(None, height(batch), eager=True)
    rows = table_in_memory(batch | dict.fromkeys(blanks, blank), rows.rules)
    columns = {}
    if with_states:  # beside a number, the interval is that number's range
        level = {} if numbers or interval is None else {"interval": interval}
        columns = batch_of(model.predict_proba(rows, targets and with_states, **level))
    if not numbers:
        return columns
    if interval is None:
        means, ends = batch_of(model.predict(rows, targets and numbers)), {}
    elif targets is None:  # each number's own column is then evidence for its mean
        means = batch_of(model.predict(rows, None))
        ends = batch_of(model.predict_interval(rows, numbers, interval))
    else:
        ends = batch_of(model.predict_interval(rows, numbers, interval, mean=True))
        means = {name: ends.pop(name) for name in numbers}
    return columns | {f"{name}_predicted": means[name] for name in numbers} | ends


def _kept(table: pl.DataFrame, keep: Sequence[str] | None) -> ColumnBatch:
    columns = batch_of(table)
    return {name: columns[name] for name in keep} if keep else columns


def _apart(added: ColumnBatch, columns: ColumnBatch) -> ColumnBatch:
    """Columns with everyday names, renamed so that they replace none of the user's."""
    while not columns.keys().isdisjoint(added):
        added = {f"{name}_": column for name, column in added.items()}
    return added
