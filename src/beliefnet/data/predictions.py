"""A model's answers beside the rows that they are for, streamed to a file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from beliefnet.core.types import FilePath, Frame
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.columns.frames import batch_of, find_column, match_columns, to_polars
from beliefnet.data.files.writing import is_text, write_table
from beliefnet.data.rowwise import piecewise
from beliefnet.data.source import open_table
from beliefnet.data.tables import text_forms, with_types


@dataclass(frozen=True)
class Request:
    targets: Sequence[str] | None
    probabilities: bool
    impute: bool
    log_likelihood: bool
    keep: Sequence[str] | None
    """The columns of the input to copy; None for all."""


def write_predictions(model: Any, frame: Frame, request: Request, path: FilePath | None) -> None:
    as_text = is_text(path)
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
    write_table(piecewise(table, partial(_answer, model, request, forms), variables), path)


def _answer(model: Any, request: Request, forms: dict[str, str], rows: OpenTable) -> pl.DataFrame:
    typed = to_polars(rows.batch())
    if forms:
        typed = with_types(typed, forms, rows.rules)
    if request.impute:
        typed = model.impute(table_in_memory(batch_of(typed), rows.rules))
    columns = batch_of(typed)
    if request.keep:
        columns = {name: columns[name] for name in request.keep}
    if request.probabilities:
        columns |= batch_of(model.predict_proba(rows, request.targets))
    if request.log_likelihood:
        columns["log_likelihood"] = pl.Series(model.log_likelihood(rows))
    return pl.DataFrame(columns)
