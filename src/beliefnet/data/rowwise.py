"""An answer for every row of a table, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from beliefnet.core import progress
from beliefnet.core.types import MISSING, Codes, Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dask import as_task
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.decoding import Steps, numbers_by_variable, values_of
from beliefnet.data.columns.filling import filled, filled_numbers, filled_pandas
from beliefnet.data.columns.frames import (
    ColumnBatch,
    batch_of,
    height,
    is_a,
    series_of,
    stacked,
    to_polars,
)
from beliefnet.data.columns.remarks import Remarks, collecting
from beliefnet.data.columns.rules import Rules
from beliefnet.data.encoding import Encoder
from beliefnet.data.source import Source, open_table
from beliefnet.data.tables import like, text_forms, with_types

R = TypeVar("R")


class Completed(NamedTuple):
    """A chunk with its gaps filled, laid out as `Rows`. An impossible row keeps its gaps."""

    codes: Codes
    numbers: Floats
    steps: Steps
    shown: list[int]
    """The variables that belong in the table."""


def apply(
    frame: Frame,
    variables: Sequence[Variable],
    function: Callable[..., Any],
    *arguments: Any,
    skip: Iterable[str] = (),
    indicators: Mapping[str, str] | None = None,
    fill: bool = False,
    unread: bool = False,
) -> Any:
    """`function(rows, *arguments)` over a table's chunks, as one frame like it or one array.

    The function is picklable, and gives a Polars frame or an array with a row for each of its
    rows; a null in a frame's first column is reported as impossible evidence. With `fill`, it
    gives a `Completed` instead, and the result is the table with its gaps filled. With `unread`,
    its second argument is `Encoder.unread`, and there is no warning about those values.
    """
    table = open_table(frame)
    encoder = Encoder(table, variables, skip, indicators)
    data = frame.data if isinstance(frame, Source) else frame
    on_dask = is_a(data, "dask.dataframe", "DataFrame")
    pandas = on_dask or is_a(data, "pandas", "DataFrame")
    job = partial(_answer_with_unread if unread else _answer, encoder, function, arguments)
    if fill:
        job = partial(_fill, encoder, function, arguments, not pandas)
    if on_dask:
        meta = _on_pandas(job, variables, data._meta)
        if not isinstance(meta, np.ndarray):
            return data.map_partitions(partial(_on_pandas, job, variables), meta=meta)
    if fill and pandas:
        return _on_pandas(job, variables, data)
    results = list(_run(table, table.names if fill else encoder.columns, job, variables))
    joined = _joined(results)
    if isinstance(joined, np.ndarray):
        return joined
    if fill and table.rules.untyped and frame is not table:
        forms = text_forms(table_in_memory(batch_of(joined), table.rules))
        return with_types(joined, forms, table.rules)
    return like(data, joined)


def _joined(results: list[Any]) -> Any:
    if len(results) == 1:
        return results[0]
    if isinstance(results[0], np.ndarray):
        return np.concatenate(results)
    return stacked(results)


def piecewise(
    table: OpenTable, function: Callable[[OpenTable], R], variables: Sequence[Variable]
) -> Iterator[R]:
    """`function` of each batch as a table of its own, in order, with one warning for them all."""
    return _run(table, table.names, partial(_collecting, function, table.rules), variables)


def _run(
    table: OpenTable,
    columns: Sequence[str],
    job: Callable[[ColumnBatch], tuple[R, Remarks]],
    variables: Sequence[Variable],
) -> Iterator[R]:
    remarks, sized = Remarks(), partial(_with_height, job)
    if table.client is not None:
        done = stream(table, columns).each(sized)
    else:  # one batch at a time: answers are large, and the engines use the threads themselves
        done = (sized(reader()) for reader in table.readers(columns))
    with progress.task("rows", table.rows) as advance:
        for result, more, rows in done:
            remarks += more
            advance(rows)
            yield result
    remarks.tell(variables)


def _with_height(
    job: Callable[[ColumnBatch], tuple[R, Remarks]], batch: ColumnBatch
) -> tuple[R, Remarks, int]:
    return *job(batch), height(batch)


def _collecting(
    function: Callable[[OpenTable], R], rules: Rules, batch: ColumnBatch
) -> tuple[R, Remarks]:
    with collecting() as remarks:
        result = function(table_in_memory(batch, rules))
    return result, reduce(or_, remarks, Remarks())


@as_task()
def _on_pandas(
    job: Callable[[ColumnBatch], tuple[Any, Remarks]],
    variables: Sequence[Variable],
    partition: Frame,
) -> Frame:
    result, remarks = job(batch_of(partition))
    remarks.tell(variables)
    if isinstance(result, dict):
        return filled_pandas(partition, result)
    return result if isinstance(result, np.ndarray) else like(partition, result)


def _answer(
    encoder: Encoder, function: Callable[..., Any], arguments: tuple[Any, ...], batch: ColumnBatch
) -> tuple[Any, Remarks]:
    rows = encoder(batch)
    result = function(rows, *arguments)
    if isinstance(result, pl.DataFrame) and result.width:
        rows.remarks.impossible = result.to_series().null_count()
    return result, rows.remarks


def _answer_with_unread(
    encoder: Encoder, function: Callable[..., Any], arguments: tuple[Any, ...], batch: ColumnBatch
) -> tuple[Any, Remarks]:
    rows = encoder(batch)
    return function(rows, encoder.unread(batch, rows), *arguments), Remarks()


def _fill(
    encoder: Encoder,
    function: Callable[..., Completed],
    arguments: tuple[Any, ...],
    every_column: bool,
    batch: ColumnBatch,
) -> tuple[Any, Remarks]:
    """The batch with its gaps filled, as a frame; or else a dict of only the model's columns."""
    rows = encoder(batch)
    codes, numbers, steps, shown = function(rows, *arguments)
    rows.remarks.impossible = int((codes[shown] == MISSING).any(axis=0).sum())
    own_numbers = numbers_by_variable(encoder.variables, numbers)
    columns = {}
    for v in shown:
        variable, before, after, own = encoder.variables[v], rows.codes[v], codes[v], own_numbers[v]
        name, step = encoder.found.get(variable.name), steps.get(variable.name, 0.0)
        if name is None:
            columns[variable.name] = values_of(variable, after, own, step)
            continue
        column = series_of(batch[name])
        if variable.numeric:
            column = filled_numbers(column, variable, before, after, own, step, encoder.rules)
        else:
            column = filled(column, variable, before, after, encoder.rules)
        columns[name] = column
    return to_polars(batch | columns) if every_column else columns, rows.remarks
