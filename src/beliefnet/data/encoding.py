"""A table as the codes of a model's variables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import MISSING, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.codes import recode, split_numbers
from beliefnet.data.columns.decoding import decode
from beliefnet.data.columns.factorise import factorise, over_columns
from beliefnet.data.columns.filling import are_gaps
from beliefnet.data.columns.frames import (
    ColumnBatch,
    height,
    match_columns,
    refuse_misspellings,
    series_of,
)
from beliefnet.data.columns.remarks import Remarks, Unseen, notes_on_gaps
from beliefnet.data.columns.summary import count_markers
from beliefnet.data.discovery import discover, extend
from beliefnet.data.source import open_table
from beliefnet.data.weights import Weights, weights_of, with_weights

__all__ = ["Encoder", "decode", "discover", "encode", "extend"]


@dataclass(frozen=True, eq=False)
class EncodedRows(Rows):
    remarks: Remarks = field(default_factory=Remarks)
    markers: dict[str, Counter[str]] = field(default_factory=dict)
    """For each variable, the text that may mark its gaps, if that was to be counted."""


class Encoder:
    """Turns the batches of one table into `Rows`. It can be sent to another process."""

    def __init__(
        self,
        table: OpenTable,
        variables: Sequence[Variable],
        skip: Iterable[str] = (),
        indicators: Mapping[str, str] | None = None,
        weight: str | None = None,
    ) -> None:
        self.variables = variables
        self.numeric = tuple(variable for variable in variables if variable.numeric)
        self._number_rows = {variable.name: row for row, variable in enumerate(self.numeric)}
        self.rules, self.weight = table.rules, weight
        names = [variable.name for variable in variables]
        skipped = set(skip)
        self.found = _find_columns(names, [n for n in table.names if n != weight], skipped)
        """The column of each variable that has one."""
        self._read = {name: column for name, column in self.found.items() if name not in skipped}
        self._coded = [v for v, name in enumerate(names) if name in self._read]
        self._absent = [v for v, name in enumerate(names) if name not in self._read]
        # Whether a skipped or absent column was observed is itself unknown.
        self._indicators = [
            (names.index(watched), names.index(indicator))
            for watched, indicator in (indicators or {}).items()
            if watched in self._read and indicator not in self.found and indicator not in skipped
        ]
        self.columns = list(self._read.values()) or [table.names[0]]
        """The columns to read: at least one, which counts the rows."""
        if weight is not None and weight not in self.columns:
            self.columns.append(weight)

    def unread(self, batch: ColumnBatch, rows: EncodedRows) -> dict[int, Ints]:
        """For the variables that met values which they do not know, the rows of those values."""
        found = {}
        for v, variable in enumerate(self.variables):
            if variable.name in rows.remarks.unseen:
                missing = np.flatnonzero(rows.codes[v] == MISSING)
                cells = series_of(batch[self._read[variable.name]]).gather(missing)
                found[v] = missing[~are_gaps(cells, self.rules)]
        return found

    def __call__(self, batch: ColumnBatch, count_gaps: bool = False) -> EncodedRows:
        rows = height(batch)
        codes = np.empty((len(self.variables), rows), np.int16)
        numbers = np.empty((len(self.numeric), rows))
        if self._absent:
            codes[self._absent] = MISSING
            numbers[[variable.name not in self._read for variable in self.numeric]] = np.nan
        unseen: dict[str, Unseen] = {}
        markers = {}

        def write_codes(job: int) -> Unseen:
            v = self._coded[job]
            variable, row = self.variables[v], codes[v]
            array = batch[self._read[variable.name]]
            if variable.numeric:
                values = numbers[self._number_rows[variable.name]]
                return split_numbers(array, variable, self.rules, None, row, values)
            column = factorise(array, row)
            if count_gaps:
                markers[variable.name] = count_markers(column, row, self.rules)
            return recode(column, row, variable, self.rules, None, row)

        for v, found in zip(self._coded, over_columns(write_codes, len(self._coded), rows)):
            if found:
                unseen[self.variables[v].name] = found
        for watched, indicator in self._indicators:
            codes[indicator] = codes[watched] != MISSING
        weights = weights_of(batch, self.weight, self.rules)
        kept = numbers if self.numeric else None
        return EncodedRows(codes, weights, numbers=kept, remarks=Remarks(unseen), markers=markers)


def _find_columns(wanted: list[str], names: list[str], skipped: set[str]) -> dict[str, str]:
    found = match_columns(wanted, names)
    if len(found) == min(len(wanted), len(names)) and found:
        return found
    if wanted and not found:
        raise DataError(
            f"the table has none of the model's variables: its columns are "
            f"{listing(names, 6)}, and the model has {listing(wanted, 6)}"
        )
    used = set(found.values())
    absent = (name for name in wanted if name not in found and name not in skipped)
    refuse_misspellings(absent, (name for name in names if name not in used))
    return found


def encode(
    frame: Frame,
    variables: Sequence[Variable],
    *,
    weights: Weights = None,
    skip: Iterable[str] = (),
    indicators: Mapping[str, str] | None = None,
) -> Dataset:
    """A table as `Rows` of these variables. Those skipped, or with no column, are all missing.

    `indicators` maps variables to those that record whether they were observed, which are filled.
    """
    table, weight = with_weights(open_table(frame), weights)
    encoder = Encoder(table, variables, skip, indicators, weight)
    chunks = stream(table, encoder.columns).map(encoder, True)
    lengths, remarks, markers = zip(*chunks.each(_account))
    sum(remarks, Remarks()).tell(variables)
    notes = notes_on_gaps(
        (v, found[v.name]) for v in variables for found in markers if found.get(v.name)
    )
    survey = table.rules.survey_scale is not None
    return Dataset.placed(variables, chunks, list(lengths), notes=notes, survey=survey)


def _account(rows: EncodedRows) -> tuple[int, Remarks, dict[str, Counter[str]]]:
    return len(rows), rows.remarks, rows.markers
