"""What `segment` returns."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core import text
from beliefnet.core.types import Array, Document, Floats, Frame
from beliefnet.temporal.hmm.model import HMM
from beliefnet.temporal.hmm.results import Beliefs
from beliefnet.temporal.horizon import after_keys, sequence_column
from beliefnet.temporal.results import default_columns

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, kw_only=True)
class Segmentation(Beliefs):
    """A series, the state of each step, and an HMM that has those states."""

    model: HMM
    path: Array
    """The state of each step."""
    values: Floats = field(repr=False)
    """Shape (steps, columns): the observations, or the positions of symbols; NaN for a gap."""
    stamps: Array = field(repr=False)
    """Each step's time, in UTC if it has a zone; with no time column, its place in its sequence."""

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The names of the series' columns, if it came from a table."""
        return self.model.columns

    @property
    def time(self) -> str | None:
        """The name of the column, or of the pandas index, that gave the times."""
        return None if self.layout.clock is None else self.layout.clock.name

    @property
    def segments(self) -> Frame:
        """A row for each stretch: its first and last step, length, state and mean probability."""
        return self.layout.frame(self._segments(), per_step=False)

    def to_frame(self) -> Frame:
        """A row for each step, in the order of the input: its state, and "state=..." columns."""
        import polars as pl

        layout = self.layout
        keys = sequence_column(layout, layout.restore(layout.owners))
        keys.append(pl.Series(self.time or "step", self._zoned(self.stamps)))
        columns = {"state": self.path.tolist()}
        columns |= {f"state={s}": p for s, p in zip(self.states, self.probabilities.T)}
        return layout.frame(after_keys(keys, pl.DataFrame(columns)))

    def _segments(self) -> "pl.DataFrame":
        import polars as pl

        layout = self.layout
        rows = np.arange(layout.steps) if layout.order is None else layout.order
        codes = (self.path[rows, None] == np.array(self.states, self.path.dtype)).argmax(axis=1)
        cuts = np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, layout.starts)
        firsts, lengths = cuts[:-1], np.diff(cuts)
        columns = {
            "first": self._zoned(self.stamps[rows[firsts]]),
            "last": self._zoned(self.stamps[rows[cuts[1:] - 1]]),
            "steps": lengths,
            "state": self.path[rows[firsts]].tolist(),
            "probability": np.add.reduceat(self.probabilities[rows, codes], firsts) / lengths,
        }
        return after_keys(sequence_column(layout, layout.owners[firsts]), pl.DataFrame(columns))

    def _zoned(self, stamps: Array) -> "Array | pl.Series":
        import polars as pl

        zone = self.layout.zone
        return stamps if zone is None else pl.Series(stamps).dt.convert_time_zone(zone)

    def to_dict(self) -> Document:
        """The stretches, the model and its report, as JSON values."""
        assert self.model.report is not None
        return {
            "segments": json.loads(self._segments().write_json()),
            "log_likelihood": self.log_likelihood,
            "model": self.model.to_dict(),
            "report": self.model.report.to_dict(),
        }

    def __str__(self) -> str:
        report, time = self.model.report, self.time
        assert report is not None
        order = f", in order of {text.plain(time)}" if time else ""
        stretches = text.counted(len(self._segments()), "stretch", "stretches")
        states = text.counted(len(self.states), "state")
        lines = [f"{stretches} and {states}, over {text.counted(self.layout.steps, 'step')}{order}"]
        if "selection" in report.details:
            candidates = report.details["selection"]["candidates"]
            scores = [f"{c['name']}: {text.number(c['score'], 6)}" for c in candidates]
            lines.append(f"BIC by number of states, higher is better: {'; '.join(scores)}")
        emission = self.model.emission
        shown = emission.described(self.columns or default_columns(emission.width))
        rows = zip(self.states, *(values.tolist() for values in shown.values()))
        return "\n".join([*lines, text.columns([("state", *shown), *rows]), str(report)])
