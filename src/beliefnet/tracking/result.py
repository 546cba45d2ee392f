"""What `track` returns."""

import json
from dataclasses import dataclass, field

from beliefnet.core import text
from beliefnet.core.model import Drawable
from beliefnet.core.report import Report
from beliefnet.core.types import Document, Floats, Frame


@dataclass(frozen=True, eq=False)
class Track(Drawable):
    """A smoothed track. Latitudes and longitudes give metres; dates give seconds."""

    frame: Frame = field(repr=False)
    """A row for each row of the input, in its order."""
    measured: Floats = field(repr=False)
    """The positions as they were given, with shape (rows, axes) and NaN for gaps."""
    time: str
    columns: tuple[str, ...]
    """The position's columns, in the input and in `frame`; latitude comes before longitude."""
    geographic: bool
    sequence: str | None
    noise: float
    """The jitter of a typical fix along one axis. An error that neighbours share is not in it."""
    memory: float
    """The time over which the velocity forgets itself."""
    noise_tail: float
    """The Student-t degrees of freedom of the errors: low with outliers, high if Gaussian."""
    motion_tail: float
    """The same for changes of velocity: low when rest alternates with bursts."""
    outliers: int
    report: Report

    def __str__(self) -> str:
        noise = text.number(self.noise, 3) + (" m" if self.geographic else "")
        rows = [
            ["time", self.time],
            ["position", ", ".join(self.columns)],
            ["sequence", self.sequence or "none, so all rows are of one object"],
            ["rows", f"{len(self.measured):,}, of which {text.counted(self.outliers, 'outlier')}"],
            ["noise", f"{noise} of jitter from fix to fix, {_tails(self.noise_tail)}"],
            ["motion", f"memory {text.number(self.memory, 3)}, {_tails(self.motion_tail)}"],
        ]
        return "\n".join([text.columns(rows), *self.report.notes])

    def to_dict(self) -> Document:
        """The summary and the rows as JSON values, as `beliefnet track --json` prints them."""
        from beliefnet.data.tables import read_table  # pictures import this file, but not Polars

        left_out = ("frame", "measured", "report")
        summary = {name: value for name, value in vars(self).items() if name not in left_out}
        rows = json.loads(read_table(self.frame).write_json())
        report = {"converged": self.report.converged, "notes": list(self.report.notes)}
        return summary | report | {"rows": rows}


def _tails(freedom: float) -> str:
    return (
        "Gaussian"
        if freedom > 30
        else f"heavy tails ({text.number(freedom, 2)} degrees of freedom)"
    )
