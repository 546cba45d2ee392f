"""From what a user passes to the batches of rows that emissions score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import DataError
from beliefnet.core.grouping import group_rows
from beliefnet.core.types import MAX_STATES, MISSING, Array, Codes, Floats, Ints, Names
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import as_numbers, stack
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.chain import BATCH, Evidence
from beliefnet.temporal.hmm.emissions import Emission

_LARGEST = 1e100  # its square must still be a float
_SPARE_ROWS = 64  # codes that need not occur, but are scored rather than sought out


@dataclass(frozen=True)
class Observed:
    """Observations that do not yet belong to a model: either `numbers` or columns of `symbols`."""

    layout: SequenceLayout
    columns: tuple[str, ...] | None
    numbers: Floats | None
    symbols: list[Any]
    labels: Any
    """A column with the states, at the steps where they are known; or None."""


@dataclass(frozen=True)
class Reading:
    """How to read observations."""

    symbolic: bool | None
    """Whether they are labels and not numbers; None leaves it to their type."""
    width: int | None = None
    columns: Names = None
    sequence: str | None = None
    time: frames.Key = None
    labels: Any = None
    """The known states: the name of a column, or values shaped like the observations."""
    domain: Sequence[Variable] = ()
    """The model's own symbols, if it has them already."""

    def __call__(self, y: Any) -> Observed:
        labelled = str(self.labels) if isinstance(self.labels, str | int) else None
        if frames.is_frame(y):
            return self._from_frame(y, labelled)
        values, layout = frames.arrange_arrays(y, self.width, self.time, self.sequence, labelled)
        labels = self._listed_labels(layout)
        if self._are_symbols(list(values.T)):
            return Observed(layout, None, None, list(values.T), labels)
        return Observed(layout, None, as_numbers(values, layout), [], labels)

    def _from_frame(self, y: Any, labelled: str | None) -> Observed:
        wanted = (
            None if self.columns is None else checks.names(self.columns) + checks.names(labelled)
        )
        table, layout = frames.arrange(y, self.sequence, self.time, wanted, self.domain)
        keys = self.sequence, self.time, labelled
        numeric = None if self.symbolic is None else not self.symbolic
        names = frames.choose_columns(table, self.columns, keys, self.width, numeric)
        columns = [table.get_column(name) for name in names]
        if labelled is None:
            labels: Any = self._listed_labels(layout)
        else:
            labels = table.get_column(frames.choose_columns(table, labelled, (), 1, False)[0])
        if self._are_symbols(columns):
            return Observed(layout, names, None, columns, labels)
        numbers = as_numbers(frames.numbers_of(table, names), layout)
        return Observed(layout, names, numbers, [], labels)

    def _are_symbols(self, columns: list[Any]) -> bool:
        if self.symbolic is not None:
            return self.symbolic
        if isinstance(columns[0], np.ndarray) and columns[0].dtype.kind not in "OU":
            return False
        from beliefnet.data.sequences.roles import are_labels

        return are_labels(dict(enumerate(columns)))

    def _listed_labels(self, layout: SequenceLayout) -> Array | None:
        if self.labels is None:
            return None
        values, theirs = stack(self.labels, 1)
        cut_alike = len(theirs) == 1 or np.array_equal(theirs.starts, layout.starts)
        if len(values) != layout.steps or not cut_alike:
            raise DataError("labels must give a state, or None, for every step of every sequence")
        return values[:, 0] if layout.order is None else values[layout.order, 0]


class Encoded:
    """Observations that have been checked, and coded, for a kind of emission."""

    def __init__(
        self,
        observed: Observed,
        family: type[Emission],
        symbols: Sequence[Variable],
        states: Variable | None,
    ) -> None:
        self.layout = observed.layout
        self._numbers: Any = observed.numbers
        self._labels: Codes | None = None
        if observed.labels is not None and states is not None:
            self._labels = codes_of(observed.labels, states)
        if observed.numbers is None:
            if observed.columns:  # for messages
                symbols = [replace(v, name=n or v.name) for v, n in zip(symbols, observed.columns)]
            self._codes = list(map(codes_of, observed.symbols, symbols))
            return
        top = check_numbers(observed.numbers, family, observed.layout.locate, observed.columns)
        self._codes = []
        if family.discrete and top < MAX_STATES and not (observed.numbers < 0).any():
            self._codes = list(np.fmax(observed.numbers.T, MISSING).astype(np.int16))

    def batch(self, steps: slice, starts: Ints, keys: Ints) -> Batch:
        known = None if self._labels is None else self._labels[steps]
        if not self._codes:
            index = np.arange(starts[-1], dtype=np.int32)
            return Batch(self._numbers[steps], index, starts, False, known, keys)
        columns = [column[steps] for column in self._codes]
        if known is None and len(columns) == 1:
            top = int(columns[0].max(initial=0))
            if top < _SPARE_ROWS + len(columns[0]):
                rows = np.arange(MISSING, top + 1.0)[:, None]
                rows[0] = np.nan
                return Batch(rows, np.add(columns[0], 1, dtype=np.int32), starts, True, None, keys)
        stacked = np.stack(columns if known is None else [*columns, known])
        firsts, groups = group_rows(stacked, by_gaps=False)
        distinct = stacked[: len(columns), firsts].T
        rows = np.ascontiguousarray(np.where(distinct < 0, np.nan, distinct))
        known = None if known is None else known[firsts]
        return Batch(rows, groups.astype(np.int32), starts, True, known, keys)

    def evidence(self, emission: Emission) -> Evidence:
        """Of all the sequences at once."""
        starts = self.layout.starts
        return evidence_of(self.batch(slice(None), starts, starts), emission)

    def run(self, method: Callable[..., Floats], emission: Emission, *out: Array) -> Floats:
        """A method of `Chain` on batches of sequences, shared among the threads."""
        if len(self.layout) == 1:
            return method(self.evidence(emission), *out)

        def run_batch(job: tuple[slice, Ints]) -> Floats:
            steps, starts = job
            evidence = evidence_of(self.batch(steps, starts, starts), emission)
            return method(evidence, *(array[steps] for array in out))

        jobs, logs = self.layout.batches(BATCH), [np.empty(0)]
        with progress.task("batches of sequences", len(jobs)) as advance:
            for found in threads.in_order(run_batch, jobs):
                logs.append(found)
                advance()
        return np.concatenate(logs)


def evidence_of(batch: Batch, emission: Emission) -> Evidence:
    def score(block: slice) -> Floats:
        logs = emission.log_likelihoods(batch.rows[block])
        if batch.labels is None:
            return logs
        known = batch.labels[block, None]
        return np.where((known < 0) | (known == np.arange(emission.size)), logs, -np.inf)

    return Evidence.scored(score, (len(batch.rows), emission.size), batch.index, batch.starts)


def check_numbers(
    rows: Floats, family: type[Emission], locate: Callable[[int], str], columns: Names
) -> float:
    """Refuse values that the emission cannot take. Returns the greatest magnitude."""
    top = max(np.fmax.reduce(rows, None, initial=0.0), -np.fmin.reduce(rows, None, initial=0.0))
    wrong, why = family.outside(rows), f"is not {family.support}, as {family.__name__} needs"
    if top > _LARGEST:
        wrong, why = np.abs(rows) > _LARGEST, f"is past the limit of {_LARGEST:g}"
    if wrong is None or not wrong.any():
        return top
    step, column = np.argwhere(wrong)[0]
    name = f" of {columns[column]!r}" if columns else ""
    raise DataError(f"the value {rows[step, column]:g}{name} at {locate(step)} {why}")
