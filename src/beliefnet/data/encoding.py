"""A table as the codes of a model's variables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from beliefnet.core.errors import DataError, listing
from beliefnet.core.types import MISSING, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.chunks.spill import stream
from beliefnet.data.columns.codes import recode
from beliefnet.data.columns.decoding import decode
from beliefnet.data.columns.factorise import factorise, over_columns
from beliefnet.data.columns.frames import ColumnBatch, height, match_columns
from beliefnet.data.columns.numbers import measurements
from beliefnet.data.columns.remarks import Remarks, Unseen
from beliefnet.data.discovery import discover, extend
from beliefnet.data.source import open_table
from beliefnet.data.weights import Weights, weights_of, with_weights

__all__ = ["Encoder", "decode", "discover", "encode", "extend"]


@dataclass(frozen=True, eq=False)
class _Encoded(Rows):
    remarks: Remarks = field(default_factory=Remarks)


class Encoder:
    """Turns the batches of one table into codes. It can be sent to another process."""

    def __init__(
        self,
        table: OpenTable,
        variables: Sequence[Variable],
        skip: Iterable[str] = (),
        indicators: Mapping[str, str] | None = None,
        weight: str | None = None,
        numeric: Sequence[Variable] = (),
    ) -> None:
        names = [variable.name for variable in variables]
        wanted = list(dict.fromkeys([*names, *(variable.name for variable in numeric)]))
        self.found = match_columns(wanted, (name for name in table.names if name != weight))
        if wanted and not self.found:
            raise DataError(
                f"the table has none of the model's variables: its columns are "
                f"{listing(table.names, 6)}, and the model has {listing(wanted, 6)}"
            )
        self.variables, self.rules, self.weight = variables, table.rules, weight
        skipped = set(skip)
        self._used = [
            (v, self.found[name])
            for v, name in enumerate(names)
            if name in self.found and name not in skipped
        ]
        self._absent = sorted(set(range(len(names))).difference(v for v, _ in self._used))
        # Whether a skipped or absent column was observed is itself unknown.
        self._indicators = [
            (names.index(watched), names.index(indicator))
            for watched, indicator in (indicators or {}).items()
            if watched in self.found
            and indicator not in self.found
            and skipped.isdisjoint((watched, indicator))
        ]
        self.numeric = numeric
        self._read = {n: self.found[n] for n in wanted if n in self.found and n not in skipped}
        self.columns = list(self._read.values()) or [table.names[0]]
        """The columns to read: at least one, which counts the rows."""
        if weight is not None and weight not in self.columns:
            self.columns.append(weight)

    def __call__(self, batch: ColumnBatch) -> _Encoded:
        codes = np.empty((len(self.variables), height(batch)), np.int16)
        if self._absent:
            codes[self._absent] = MISSING

        def work(job: int) -> Unseen:
            v, name = self._used[job]
            row = codes[v]
            return recode(
                factorise(batch[name], row), row, self.variables[v], self.rules, None, row
            )

        odd = over_columns(work, len(self._used), codes.shape[1])
        for watched, indicator in self._indicators:
            codes[indicator] = codes[watched] != MISSING
        unseen = {self.variables[v].name: found for (v, _), found in zip(self._used, odd) if found}
        numbers = np.full((len(self.numeric), codes.shape[1]), np.nan) if self.numeric else None
        for v, variable in enumerate(self.numeric):
            if variable.name in self._read:
                array = batch[self._read[variable.name]]
                numbers[v], unseen[variable.name] = measurements(array, variable, self.rules)
        weights = weights_of(batch, self.weight, self.rules)
        return _Encoded(codes, weights, numbers=numbers, remarks=Remarks(unseen))


def encode(
    frame: Frame,
    variables: Sequence[Variable],
    *,
    weights: Weights = None,
    skip: Iterable[str] = (),
    indicators: Mapping[str, str] | None = None,
    numeric: Sequence[Variable] = (),
) -> Dataset:
    """A table as codes of these variables. Those skipped, or with no column, are all missing.

    `indicators` maps variables to those that record whether they were observed, which are filled.
    """
    table, weight = with_weights(open_table(frame), weights)
    encoder = Encoder(table, variables, skip, indicators, weight, numeric)
    chunks = stream(table, encoder.columns).map(encoder)
    lengths, remarks = zip(*chunks.each(_account))
    sum(remarks, Remarks()).tell([*variables, *numeric])
    return Dataset.placed(variables, chunks, list(lengths), numeric=tuple(numeric))


def _account(rows: _Encoded) -> tuple[int, Remarks]:
    return len(rows), rows.remarks
