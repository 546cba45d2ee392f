"""Splitting a series into labelled stretches."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import DataError, listing, warn
from beliefnet.core.types import Array, Document, Floats, Ints, Label, Names
from beliefnet.data.sequences import frames
from beliefnet.temporal.hmm.model import HMM
from beliefnet.temporal.hmm.observations import Observed, Reading
from beliefnet.temporal.hmm.results import Beliefs

if TYPE_CHECKING:
    import polars as pl

_CLOCKS = {"year", "day", "date", "time", "timestamp", "t", "step", "second", "seconds", "index"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmentation(Beliefs):
    """A series, the HMM that was learned from it, and its most probable states."""

    model: HMM
    path: Array
    values: Floats = field(repr=False)
    """Shape (steps, columns): the observations, or the positions of symbols; NaN for a gap."""
    stamps: Array = field(repr=False)
    """Each step's time or, with no time column, its number in its sequence."""

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.model.columns

    @property
    def segments(self) -> "pl.DataFrame":
        """A row for each stretch: its first and last step, length, state and mean probability."""
        import polars as pl

        layout = self.layout
        rows = np.arange(layout.steps) if layout.order is None else layout.order
        codes = self._codes()[rows]
        firsts = np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, layout.starts)
        firsts, lengths = firsts[:-1], np.diff(firsts)
        return pl.DataFrame(
            self._sequence_of(firsts)
            | {
                "first": self.stamps[rows[firsts]],
                "last": self.stamps[rows[firsts + lengths - 1]],
                "steps": lengths,
                "state": self.path[rows[firsts]].tolist(),
                "probability": np.add.reduceat(self.probabilities[rows, codes], firsts) / lengths,
            }
        )

    def to_frame(self) -> "pl.DataFrame":
        """A row for each step, in the order of the input: its state, and "state=..." columns."""
        import polars as pl

        head = self._sequence_of(self.layout.restore(np.arange(self.layout.steps)))
        head |= {"time" if self.model.time else "step": self.stamps, "state": self.path.tolist()}
        return pl.DataFrame(
            head | {f"state={s}": p for s, p in zip(self.states, self.probabilities.T)}
        )

    def _codes(self) -> Ints:
        return (self.path[:, None] == np.array(self.states, self.path.dtype)).argmax(axis=1)

    def _sequence_of(self, steps: Ints) -> dict[str, Any]:
        layout = self.layout
        if layout.names is None and len(layout) == 1:
            return {}
        names = layout.names or range(len(layout))
        return {"sequence": [names[i] for i in np.searchsorted(layout.starts, steps, "right") - 1]}

    def to_dict(self) -> Document:
        assert self.model.report is not None
        return {
            "segments": json.loads(self.segments.write_json()),
            "log_likelihood": self.log_likelihood,
            "model": self.model.to_dict(),
            "report": self.model.report.to_dict(),
        }

    def __str__(self) -> str:
        report, time = self.model.report, self.model.time
        assert report is not None
        order = f", in order of {text.plain(time)}" if time else ""
        lines = [f"stretches: {len(self.segments):,}, over {self.layout.steps:,} steps{order}"]
        if selection := report.details.get("selection"):
            scores = [f"{c['name']}: {c['score']:,.1f}" for c in selection["candidates"]]
            lines.append(f"BIC by number of states, higher is better: {'; '.join(scores)}")
        return "\n".join([*lines, str(self.model), str(report)])


def segment(
    y: Any,
    states: int | Sequence[Label] | None = None,
    emission: str = "auto",
    *,
    columns: Names = None,
    sequence: str | None = None,
    time: str | None = None,
    **options: Any,
) -> Segmentation:
    """Split a series into stretches with an HMM, choosing the number of states by BIC.

    In a frame, the first column of dates or of steady times orders the steps, and the other
    numeric columns are the series; a lone row is read as one. "auto" takes counts that scatter as
    counts do for Poisson, other numbers for Gaussian, and text or two values for categorical.
    Other options are those of `HMM.learn`.
    """
    stamps = None
    if frames.is_frame(y):
        y, columns, time, stamps = _series(y, columns, sequence, time)
    observed = Reading(None, None, columns, sequence, time)(y)
    kind = _likely_emission(observed) if emission == "auto" else emission
    model = HMM.learn(y, states, kind, columns=columns, sequence=sequence, time=time, **options)
    beliefs, layout = model.smooth(y), observed.layout
    values = observed.numbers
    if values is None:
        values = np.stack([column.positions for column in observed.symbols], axis=1).astype(float)
        values[values < 0] = np.nan
    if stamps is None:
        stamps = layout.restore(np.arange(layout.steps) - layout.starts[:-1].repeat(layout.lengths))
    return Segmentation(
        layout=layout, log_likelihoods=beliefs.log_likelihoods, probabilities=beliefs.probabilities,
        states=model.states, model=model, path=model.decode(y).path, values=layout.restore(values),
        stamps=stamps,
    )  # fmt: skip


def _series(
    y: Any, columns: Names, sequence: str | None, time: str | None
) -> tuple[Any, Names, str | None, Array | None]:
    """The table, read once; its observed columns; its time column; and that column's values."""
    from beliefnet.data.columns.frames import find_column

    if isinstance(y, list | tuple) and len(y) > 1 and not isinstance(y[0], dict | None):
        return y, columns, time, None
    table = frames.arrange(y)[0]
    if not len(table):
        raise DataError("the table has no rows")
    if len(table) == 1 and columns is None and all(map(frames.holds_numbers, table)):
        return frames.numbers_of(table, table.columns)[0], None, time, None
    taken = [find_column(c, table.columns) for c in (*checks.names(columns or ()), sequence) if c]
    others = [column for column in table if column.name not in taken]
    if time is None and len(others) > (columns is None):
        time = next((column.name for column in others if _is_clock(column)), None)
    if time or sequence:
        table = frames.without_blank_rows(table)
    time = time and find_column(time, table.columns)
    numeric = any(frames.is_measured(column) for column in others if column.name != time)
    names = frames.choose_columns(table, columns, (sequence, time), None, numeric)
    if columns is None:
        empty = [name for name in names if not table.get_column(name).count()]
        if 0 < len(empty) < len(names):
            warn(f"left out columns that have no values: {listing(empty)}")
            names = tuple(name for name in names if name not in empty)
    return table, names, time, None if time is None else _stamps(table.get_column(time))


def _stamps(column: "pl.Series") -> Array:
    """The times; as dates, if none has a time of day."""
    stamps = column.to_numpy()
    days = stamps.astype("M8[D]") if stamps.dtype.kind == "M" else stamps
    return days if (days == stamps).all() else stamps


def _is_clock(column: "pl.Series") -> bool:
    """Dates; or numbers that are named as times are, or that rise by equal steps."""
    if column.dtype.is_temporal() or not column.dtype.is_numeric():
        return column.dtype.is_temporal()
    steps = np.diff(column.drop_nulls().to_numpy().astype(np.float64))
    steady = len(steps) > 2 and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)
    return steady or column.name.strip().lower() in _CLOCKS


def _likely_emission(observed: Observed) -> str:
    numbers = observed.numbers
    if numbers is None or all(len(np.unique(c[c == c])) == 2 for c in numbers.T):
        return "categorical"
    if ((numbers < 0) | (numbers > np.floor(numbers))).any():
        return "gaussian"
    for column in numbers.T:
        # Between two counts of the same rate, this ratio is about chi-squared with mean 1.
        counts = column[~np.isnan(column)]
        sums = counts[1:] + counts[:-1]
        ratios = np.diff(counts)[sums > 0] ** 2 / sums[sums > 0]
        if not (len(ratios) and 0.5 < np.quantile(ratios, 0.75) < 4):
            return "gaussian"
    return "poisson"
