"""Splitting a series into labelled stretches."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import DataError
from beliefnet.core.types import Array, Document, Floats, Frame, Ints, Label, Names
from beliefnet.data.column import codes_of
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.frames import Key
from beliefnet.temporal.hmm.emissions import Categorical, Emission, Gaussian, Poisson
from beliefnet.temporal.hmm.model import HMM
from beliefnet.temporal.hmm.observations import Reading
from beliefnet.temporal.hmm.results import Beliefs

if TYPE_CHECKING:
    import polars as pl

# For two counts of the same rate, their squared difference over their sum is about chi-squared,
# whose upper quartile is 1.3.
_POISSON_QUARTILE = 0.5, 4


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
    def segments(self) -> Frame:
        """A row for each stretch: its first and last step, length, state and mean probability."""
        return self.layout.frame(self._segments(), per_step=False)

    def to_frame(self) -> Frame:
        """A row for each step, in the order of the input: its state, and "state=..." columns."""
        import polars as pl

        columns = self._sequence_of(self.layout.restore(np.arange(self.layout.steps)))
        columns["time" if self.model.time else "step"] = self.stamps
        columns["state"] = self.path.tolist()
        columns |= {f"state={s}": p for s, p in zip(self.states, self.probabilities.T)}
        return self.layout.frame(pl.DataFrame(columns))

    def _segments(self) -> "pl.DataFrame":
        import polars as pl

        layout = self.layout
        rows = np.arange(layout.steps) if layout.order is None else layout.order
        codes = (self.path[rows, None] == np.array(self.states, self.path.dtype)).argmax(axis=1)
        cuts = np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, layout.starts)
        firsts, lengths = cuts[:-1], np.diff(cuts)
        columns = {
            "first": self.stamps[rows[firsts]],
            "last": self.stamps[rows[cuts[1:] - 1]],
            "steps": lengths,
            "state": self.path[rows[firsts]].tolist(),
            "probability": np.add.reduceat(self.probabilities[rows, codes], firsts) / lengths,
        }
        return pl.DataFrame(self._sequence_of(firsts) | columns)

    def _sequence_of(self, steps: Ints) -> dict[str, Any]:
        layout = self.layout
        if layout.names is None and len(layout) == 1:
            return {}
        names = layout.names or range(len(layout))
        return {"sequence": [names[i] for i in np.searchsorted(layout.starts, steps, "right") - 1]}

    def to_dict(self) -> Document:
        assert self.model.report is not None
        return {
            "segments": json.loads(self._segments().write_json()),
            "log_likelihood": self.log_likelihood,
            "model": self.model.to_dict(),
            "report": self.model.report.to_dict(),
        }

    def __str__(self) -> str:
        report, time = self.model.report, self.model.time
        assert report is not None
        order = f", in order of {text.plain(time)}" if time else ""
        lines = [f"stretches: {len(self._segments()):,}, over {self.layout.steps:,} steps{order}"]
        if "selection" in report.details:
            candidates = report.details["selection"]["candidates"]
            scores = [f"{c['name']}: {c['score']:,.1f}" for c in candidates]
            lines.append(f"BIC by number of states, higher is better: {'; '.join(scores)}")
        return "\n".join([*lines, str(self.model), str(report)])


@checks.public
def segment(
    y: Any,
    states: int | Sequence[Label] | None = None,
    emission: str | type[Emission] = "auto",
    *,
    columns: Names = None,
    sequence: Key = None,
    time: Key = None,
    labels: Any = None,
    **options: Any,
) -> Segmentation:
    """Split a series into stretches with an HMM, choosing the number of states by BIC.

    In a frame, a column of dates or of steady times orders the steps, and the other numeric
    readings are the series; a lone row is read as one. "auto" takes counts that scatter as counts
    do for Poisson, other numbers for Gaussian, and text or two values for categorical.
    Other options are those of `HMM.learn`.
    """
    checks.keywords(options, inspect.signature(HMM.learn).parameters, "segment")
    stamps = None
    sequence, time = frames.key_columns(y, (sequence, time))
    if frames.is_frame(y):
        keys = sequence, time, str(labels) if isinstance(labels, str | int) else None
        y, columns, time, stamps = _series(y, columns, keys)
    observed = Reading(None, None, columns, sequence, time)(y)
    layout, values = observed.layout, observed.numbers
    family = _likely_emission(values) if emission == "auto" else emission
    reading = {"columns": columns, "sequence": sequence, "time": time, "labels": labels}
    model = HMM.learn(y, states, family, **reading, **options)
    beliefs = model.smooth(y, labels=labels)
    if values is None:
        codes = np.column_stack([*map(codes_of, observed.symbols, model.emission.variables)])
        values = np.where(codes < 0, np.nan, codes)
    if stamps is None:
        stamps = np.arange(layout.steps) - layout.starts[:-1].repeat(layout.lengths)
    return Segmentation(
        layout=layout,
        log_likelihoods=beliefs.log_likelihoods,
        probabilities=beliefs.probabilities,
        states=model.states,
        model=model,
        path=model.decode(y, labels=labels).path,
        values=layout.restore(values),
        stamps=layout.restore(stamps),
    )


def _series(y: Any, columns: Names, keys: Sequence[Any]) -> tuple[Any, Names, Key, Array | None]:
    """The frame, its observed columns, its time column, and the times in order."""
    from beliefnet.data.columns.frames import find_column
    from beliefnet.data.sequences.roles import find_time, holds_numbers

    table, layout = frames.arrange(y)
    if not len(table):
        raise DataError("the table has no rows")
    if len(table) == 1 and columns is None and all(map(holds_numbers, table)):
        return frames.numbers_of(table, table.columns)[0], None, None, None
    if len(layout) == 1 and layout.index is None:
        y = table  # so that a file is read once
    sequence, time, labels = (key and find_column(key, table.columns) for key in keys)
    taken = {sequence, labels, *(find_column(c, table.columns) for c in checks.names(columns))}
    if time is None and (columns is not None or len(set(table.columns) - taken) > 1):
        time = find_time(table[: layout.starts[1]], sequence, taken)
    timed = isinstance(time, str)
    table, _ = frames.arrange(y, sequence, time if timed else False)
    if columns is None:
        readings = frames.choose_columns(table, None, (sequence, time, labels), None, False)
        columns = frames.choose_columns(table, None, {*table.columns} - {*readings}, None, True)
    return y, columns, time, _stamps(table.get_column(time)) if timed else None


def _stamps(column: "pl.Series") -> Array:
    """The times; as dates, if none has a time of day."""
    stamps = column.to_numpy()
    days = stamps.astype("M8[D]") if stamps.dtype.kind == "M" else stamps
    return days if (days == stamps).all() else stamps


def _likely_emission(numbers: Floats | None) -> type[Emission]:
    if numbers is None:
        return Categorical
    columns = [column[~np.isnan(column)] for column in numbers.T]
    if all(len(np.unique(column)) == 2 for column in columns):
        return Categorical
    if not Poisson.outside(numbers).any() and all(map(_scatters_as_counts, columns)):
        return Poisson
    return Gaussian


def _scatters_as_counts(counts: Floats) -> bool:
    sums = counts[1:] + counts[:-1]
    ratios = np.diff(counts)[sums > 0] ** 2 / sums[sums > 0]
    low, high = _POISSON_QUARTILE
    return len(ratios) > 0 and bool(low < np.quantile(ratios, 0.75) < high)
