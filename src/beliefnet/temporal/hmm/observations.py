"""From what a user passes to the batches of rows that emissions score."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError, listing, unknown, warn
from beliefnet.core.grouping import group_rows
from beliefnet.core.labels import is_gap
from beliefnet.core.types import MAX_STATES, MISSING, Array, Codes, Floats, Ints, Label, Names
from beliefnet.core.variable import Variable
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import as_numbers, stack
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.emissions import Categorical, Emission, Poisson
from beliefnet.temporal.hmm.recursions import Evidence, sum_by
from beliefnet.temporal.hmm.scaled import Index

if TYPE_CHECKING:
    import polars as pl

_LARGEST = 1e100  # its square must still be a float


class Labelled(NamedTuple):
    """A column of labels."""

    name: str
    labels: Sequence[Label]
    positions: Array
    """In `labels`, for each step; -1 for a gap."""

    @classmethod
    def of_array(cls, name: str, values: Array) -> Self:
        """Small whole numbers are their own positions, so `labels` may have more than occur."""
        if values.dtype.kind in "iu" and values.min(initial=0) >= 0:
            if (top := int(values.max(initial=0))) < MAX_STATES:
                return cls(name, range(top + 1), values)
        elif values.dtype.kind == "f":
            gaps = np.isnan(values)
            if (gaps | (values >= 0) & (values < MAX_STATES) & (values == np.rint(values))).all():
                positions = np.where(gaps, -1, values).astype(np.int16)
                return cls(name, range(positions.max(initial=-1) + 1), positions)
        found: dict[Any, int] = {}
        places = [-1 if is_gap(v) else found.setdefault(v, len(found)) for v in values.tolist()]
        return cls(name, [_plain(label) for label in found], np.array(places, np.int64))

    @classmethod
    def of_series(cls, column: "pl.Series") -> Self:
        labels = [_plain(label) for label in column.drop_nulls().unique().sort()]
        ranks = column.rank("dense").fill_null(0).to_numpy() if labels else np.zeros(len(column))
        return cls(column.name, labels, ranks.astype(np.int64) - 1)

    def seen(self) -> list[Label]:
        """The labels that some step has."""
        counts = np.bincount(np.add(self.positions, 1, dtype=np.int64))
        return [self.labels[position] for position in np.flatnonzero(counts[1:]).tolist()]

    def codes(self, variable: Variable) -> Codes:
        if isinstance(self.labels, range) and variable.states[: len(self.labels)] == (
            *self.labels,
        ):
            return self.positions.astype(np.int16)
        found = [variable.find(label) for label in self.labels]
        codes = np.array([MISSING if code is None else code for code in (*found, None)], np.int16)
        codes = codes[self.positions]
        strange = self.positions[(codes < 0) & (self.positions >= 0)] if None in found else ()
        if len(strange):
            labels = [self.labels[position] for position in np.unique(strange)]
            if not variable.learned:
                raise unknown("label", labels[0], variable.states, f"in {self.name!r}")
            warn(
                f"{len(strange):,} values of {self.name!r} were not seen in learning, and count as "
                f"not observed: {listing(labels)}"
            )
        return codes


def _plain(label: Any) -> Label:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float):
        if abs(label) == np.inf:
            raise DataError("an observation is infinite; a gap is NaN")
        return int(label) if label.is_integer() else label
    return label if isinstance(label, str | int) else str(label)


def merged_labels(found: Iterable[Sequence[Label]]) -> list[Label]:
    """All the labels of a column's pieces: numbers in order, then text."""
    labels = {label for piece in found for label in piece}
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


@dataclass(frozen=True)
class Observed:
    """Observations that do not yet belong to a model: either `numbers` or `symbols`."""

    layout: SequenceLayout
    columns: tuple[str, ...] | None
    numbers: Floats | None
    symbols: list[Labelled]
    labels: Labelled | None
    """The states, at the steps where they are known."""


@dataclass(frozen=True)
class Reading:
    """How to read observations."""

    symbolic: bool | None
    """Whether they are labels and not numbers; None leaves it to their type."""
    width: int | None = None
    columns: Names = None
    sequence: str | None = None
    time: str | None = None
    labels: Any = None
    """The known states: the name of a column, or values shaped like the observations."""

    def __call__(self, y: Any) -> Observed:
        named = isinstance(self.labels, str)
        if frames.is_frame(y):
            wanted = self.columns and [*checks.names(self.columns), *[self.labels] * named]
            table, layout = frames.arrange(y, self.sequence, self.time, wanted)
            keys = self.sequence, self.time, self.labels if named else None
            numeric = self.symbolic is False
            if self.symbolic is None:  # a measurement is no symbol, even beside text
                offered = frames.choose_columns(table, self.columns, keys, None, False)
                numeric = any(_has_fractions(table.get_column(name)) for name in offered)
            names = frames.choose_columns(table, self.columns, keys, self.width, numeric)
            series = [table.get_column(name) for name in names]
            symbolic = self.symbolic or not (numeric or all(map(frames.is_measured, series)))
            symbols = [Labelled.of_series(column) for column in series] if symbolic else []
            values = None if symbolic else frames.numbers_of(table, names)
            if named:
                (name,) = frames.choose_columns(table, self.labels, (), 1, False)
                labels = Labelled.of_series(table.get_column(name))
        else:
            frames.refuse_column_names(self.sequence, self.time, self.labels if named else None)
            (values, layout), names, symbols = stack(y, self.width), None, []
            if self.symbolic or (self.symbolic is None and any(_texts(values))):
                symbols = [Labelled.of_array("y", column) for column in values.T]
        numbers = None if values is None or symbols else as_numbers(values, layout)
        return Observed(layout, names, numbers, symbols, labels if named else self._listed(layout))

    def _listed(self, layout: SequenceLayout) -> Labelled | None:
        if self.labels is None:
            return None
        values, theirs = stack(self.labels, 1)
        if len(values) != layout.steps or (
            len(theirs) > 1 and (theirs.lengths != layout.lengths).any()
        ):
            raise DataError("labels must give a state, or None, for every step of every sequence")
        return Labelled.of_array(
            "labels", values[:, 0] if layout.order is None else values[layout.order, 0]
        )


def _has_fractions(column: "pl.Series") -> bool:
    return column.dtype.is_float() and bool((column != column.floor()).any())


def _texts(values: Array) -> Iterable[bool]:
    return (isinstance(value, str) for value in values.flat) if values.dtype.kind in "OU" else ()


@dataclass(frozen=True)
class Batch:
    """Whole sequences. Step t observes rows[index[t]], so equal steps are scored once."""

    rows: Floats
    index: Index
    starts: Ints
    shared: bool
    """False if step t simply has row t."""
    labels: Codes | None
    """For each row, its state if that is known."""
    keys: Ints
    """A number for each sequence that does not depend on how the data were cut into batches."""

    def evidence(self, emission: Emission) -> Evidence:
        def score(block: slice) -> Floats:
            logs = emission.log_likelihoods(self.rows[block])
            if self.labels is not None:
                known = self.labels[block, None]
                logs[(known >= 0) & (known != np.arange(emission.size))] = -np.inf
            return logs

        return Evidence(score, len(self.rows), emission.size, self.index, self.starts)

    def by_row(self, weights: Floats) -> Floats:
        return sum_by(self.index, weights, len(self.rows)) if self.shared else weights


def batcher(
    observed: Observed, kind: str, symbols: Sequence[Variable], states: Variable | None
) -> Callable[[slice, Ints, Ints], Batch]:
    """Check the observations, and return what makes a batch of some steps, starts and keys."""
    labels = observed.labels.codes(states) if observed.labels and states else None
    numbers, codes = observed.numbers, None
    if numbers is None:
        codes = [column.codes(variable) for column, variable in zip(observed.symbols, symbols)]
    else:
        top = np.fmax.reduce(numbers, None, initial=0.0)
        low = np.fmin.reduce(numbers, None, initial=0.0)
        if max(top, -low) > _LARGEST:
            _refuse(observed, np.abs(numbers) > _LARGEST, f"is past the limit of {_LARGEST:g}")
        if kind == Poisson.kind:
            if (odd := (numbers < 0) | (numbers > np.floor(numbers))).any():
                _refuse(observed, odd, "is not a count, as a Poisson emission needs")
            if top < MAX_STATES:
                codes = list(np.fmax(numbers.T, -1).astype(np.int16))

    def make(steps: slice, starts: Ints, keys: Ints) -> Batch:
        known = None if labels is None else labels[steps]
        if codes is None:
            assert numbers is not None
            index = np.arange(starts[-1], dtype=np.int32)
            return Batch(numbers[steps], index, starts, False, known, keys)
        distinct: Array
        columns = [column[steps] for column in codes] + ([] if known is None else [known])
        if len(columns) == 1 and (top := columns[0].max(initial=0)) < 64 + starts[-1]:
            distinct, index = (
                np.arange(-1, int(top) + 1)[None],
                np.add(columns[0], 1, dtype=np.int32),
            )
        else:
            firsts, groups = group_rows(stacked := np.stack(columns), by_gaps=False)
            distinct, index = stacked[:, firsts], groups.astype(np.int32)
        rows = np.ascontiguousarray(np.where(distinct < 0, np.nan, distinct)[: len(codes)].T)
        return Batch(rows, index, starts, True, None if known is None else distinct[-1], keys)

    return make


def symbols_of(emission: Emission) -> tuple[Variable, ...]:
    return emission.variables if isinstance(emission, Categorical) else ()


def _refuse(observed: Observed, wrong: Array, why: str) -> None:
    assert observed.numbers is not None
    step, column = np.argwhere(wrong)[0]
    where = f" of {observed.columns[column]!r}" if observed.columns else ""
    value = observed.numbers[step, column]
    raise DataError(f"the value {value:g}{where} at {observed.layout.locate(step)} {why}")
