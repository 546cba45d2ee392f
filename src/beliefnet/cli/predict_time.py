"""The part of `beliefnet predict` that serves a model of time."""

from collections.abc import Collection
from typing import Any

import polars as pl

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.data.columns.frames import batch_of, find_column, match_columns, stacked, to_polars
from beliefnet.data.predictions import Request
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_table

_ENDS = "_low", "_high"


def predict_steps(
    model: Any, data: Any, request: Request, keys: dict[str, str], as_text: bool
) -> pl.DataFrame:
    """The rows, with each column given the earlier steps, and what is hidden given all steps."""
    if request.impute or request.log_likelihood:
        raise BeliefnetError("a model of time takes neither --impute nor --log-likelihood")
    level = 0.95 if request.interval is None else request.interval
    table = read_table(data)
    if not len(table):
        raise DataError("the table has no rows")
    answers = _by_variable(model.predict(data, **keys).to_frame(level), table.columns)
    observed = match_columns(list(answers), table.columns)
    spelled = match_columns(request.targets or (), list(answers))
    targets = [spelled.get(name, name) for name in request.targets or ()]
    wants_hidden = not targets or not observed.keys() >= set(targets)
    if wants_hidden and _hides_something(model, observed):
        smoothed = model.smooth(data, **keys)
        frame = smoothed.to_frame() if model.kind == "hmm" else smoothed.to_frame(level)
        hidden = _by_variable(frame, observed)
        answers |= {name: hidden[name] for name in hidden if name not in observed}

    names = [checks.one_of(name, "variable", answers) for name in targets or answers]
    rows = _as_written(data) if as_text else table
    if len(table) > len(answers[names[0]][0]):  # a blank row has no place among the steps
        rows = rows.filter(table.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
    columns = batch_of(rows)
    if request.keep:
        kept = [find_column(name, table.columns) for name in request.keep]
        columns = {name: columns[name] for name in kept}
    for name in names:
        for answer in answers[name]:
            head = f"{name}_predicted" if answer.name == name else answer.name
            if request.interval is not None or head not in [name + end for end in _ENDS]:
                while head in columns:
                    head += "_"
                columns[head] = answer
    return pl.DataFrame(columns)


def _as_written(data: Any) -> pl.DataFrame:
    """The rows of `read_table`, with the cells of a text file as they stand."""
    table = open_table(data, steps=True)
    return stacked([to_polars(reader()) for reader in table.readers(table.names)])


def _hides_something(model: Any, observed: Collection[str]) -> bool:
    """An event log's waits have no column, but are not hidden: they follow from its times."""
    if model.kind != "dynamic-network":
        return True
    has_waits = model.history is not None and model.history.step is None
    return not has_waits and len(observed) < len(model.variables)


def _by_variable(frame: pl.DataFrame, known: Collection[str]) -> dict[str, list[pl.Series]]:
    """A result's columns NAME, NAME_low, NAME_high and NAME=STATE, under each NAME."""
    numbers = [name for name in frame.columns if f"{name}_low" in frame.columns]
    owners = {name + end: name for name in numbers for end in ("", *_ENDS)}
    found: dict[str, list[pl.Series]] = {}
    for column in frame:
        labels = (name for name in known if column.name.startswith(f"{name}="))
        owner = owners.get(column.name) or max(labels, key=len, default=column.name.split("=")[0])
        found.setdefault(owner, []).append(column)
    return found
