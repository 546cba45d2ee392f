"""What the results of every model over time share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from beliefnet.core import text
from beliefnet.core.dates import DAY
from beliefnet.core.errors import ImpossibleEvidence, warn
from beliefnet.core.model import Drawable
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.data.sequences.frames import Key
from beliefnet.data.sequences.grid import MONTH
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.horizon import in_zone

if TYPE_CHECKING:
    import polars as pl

PER_SEQUENCE = {"per_sequence": True}

_STEPS_SHOWN = 6  # at each end of a printed table
_COLUMNS_SHOWN = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Steps(Drawable):
    """Arrays with a row for each step. Many sequences lie end to end; a frame's rows keep
    their order. `result[i]` is sequence i alone, in order of time.

    In a subclass, every array or dict of arrays runs over the steps, unless it is `PER_SEQUENCE`.
    """

    layout: SequenceLayout = field(repr=False)

    def __len__(self) -> int:
        return len(self.layout)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Self:
        layout, index = self.layout, range(len(self))[index]
        span = slice(layout.starts[index], layout.starts[index + 1])
        rows = span if layout.order is None else layout.order[span]
        changes: dict[str, Any] = {}
        for item in fields(self):
            value = getattr(self, item.name)
            if item.metadata.get("per_sequence"):
                changes[item.name] = value[index : index + 1]
            elif isinstance(value, np.ndarray):
                changes[item.name] = value[rows]
            elif isinstance(value, dict):
                changes[item.name] = {name: array[rows] for name, array in value.items()}
        names = None if layout.names is None else layout.names[index : index + 1]
        times = None if layout.times is None else layout.times[span]
        starts = layout.starts[index : index + 2] - span.start
        own = None if layout.index is None else layout.index[rows]
        alone = replace(layout, starts=starts, names=names, times=times, order=None, index=own)
        return replace(self, layout=alone, **changes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Steps):
    """Beliefs at each step, with the likelihood of the observations behind them."""

    log_likelihoods: Floats = field(repr=False, metadata=PER_SEQUENCE)
    """log P(observations), for each sequence."""

    @property
    def log_likelihood(self) -> float:
        """log P(all the observations)."""
        return _total(self.log_likelihoods)


@dataclass(frozen=True, eq=False, kw_only=True)
class Decoded(Steps):
    """The most probable states of all the steps, taken together."""

    path: Any
    """The state at each step, or a dict of those by variable. A sequence that the model rules out
    has -1 or None."""
    log_probabilities: Floats = field(repr=False, metadata=PER_SEQUENCE)
    """log P(path, observations), for each sequence."""

    @property
    def log_probability(self) -> float:
        return _total(self.log_probabilities)

    def __str__(self) -> str:
        columns = self.path if isinstance(self.path, dict) else {"state": self.path}
        return f"{column_table(columns)}\nlog probability {self.log_probability:,.4f}"


def _total(logs: Floats) -> float:
    """For a short sequence, NumPy's sum would be a tenth of the whole call."""
    return logs.item() if len(logs) == 1 else float(logs.sum())


class Sample(NamedTuple):
    """A synthetic sequence, with a row for each step."""

    states: Array
    observations: Array


def sample_table(
    sample: Sample, columns: Sequence[str] | None, states: Sequence[str] = ("state",)
) -> "pl.DataFrame":
    """The observations under a model's names for them, then the hidden state or its components."""
    from beliefnet.data.columns.frames import to_polars

    seen = np.atleast_2d(sample.observations.T)
    table = dict(zip(columns or default_columns(len(seen)), seen))
    for name, values in zip(states, np.atleast_2d(sample.states.T)):
        table[f"hidden {name}" if name in table else name] = values
    return to_polars(table)


def with_keys(
    table: "pl.DataFrame",
    sequence: str | None,
    time: Key,
    many: int = 1,
    interval: Any = 1,
    zone: str | None = None,
) -> "pl.DataFrame":
    """A sample of `many` equal sequences, with the columns that its model reads them by."""
    import polars as pl

    steps = len(table) // many
    counts = np.tile(np.arange(steps), many)
    dated = isinstance(interval, np.timedelta64)
    times = _dates(counts, interval, zone) if dated else counts * interval
    for name, values in ((time, times), (sequence, np.arange(many).repeat(steps))):
        if name and name not in table.columns:
            table.insert_column(0, pl.Series(name, values))
    return table


def _dates(counts: Ints, interval: np.timedelta64, zone: str | None) -> "pl.Series":
    """So many intervals after the start of 1970. Days and months are those of the calendar."""
    import polars as pl

    seconds = interval / np.timedelta64(1, "s")
    months, rest = divmod(seconds, MONTH)
    elapsed = counts * (interval if rest else np.timedelta64(int(months), "M"))
    times = pl.Series((np.datetime64("1970-01") + elapsed).astype("M8[us]"))
    if zone is None:
        return times
    return times.dt.convert_time_zone(zone) if rest and seconds % DAY else in_zone(times, zone)


def default_columns(width: int) -> list[str]:
    return ["y"] if width == 1 else [f"y{i}" for i in range(width)]


def step_table(heads: Sequence[Any], steps: int, cells: Callable[[int], Sequence[Any]]) -> str:
    """The first and last few steps as text. `cells` gives the row of a step."""
    shown = sorted({*range(steps)[:_STEPS_SHOWN], *range(steps)[-_STEPS_SHOWN:]})
    rows: list[list[Any]] = [[t, *cells(t)] for t in shown]
    if len(shown) < steps:
        rows.insert(_STEPS_SHOWN, ["..."] * len(rows[0]))
    return text.columns([("step", *heads), *rows])


def column_table(columns: Mapping[str, Array]) -> str:
    """`step_table` for the first few of some named columns."""
    heads = list(columns)[:_COLUMNS_SHOWN]
    steps = len(columns[heads[0]])
    return step_table(heads, steps, lambda t: [columns[name].item(t) for name in heads])


def rule_out(
    layout: SequenceLayout, logs: Floats, out: Array, find: Callable[[], int] | None = None
) -> None:
    """Deal with sequences of probability zero: raise for a lone one, or else blank their steps.

    `find` gives the first step of probability zero.
    """
    if logs.min(initial=0.0) > -np.inf:
        return
    if len(layout) == 1:
        where = f" from {layout.locate(find())} on" if find else ""
        raise ImpossibleEvidence(f"the observations have probability zero{where}")
    blank = np.isinf(logs)
    out[blank.repeat(layout.lengths)] = np.nan if out.dtype.kind == "f" else -1
    first = int(blank.argmax())
    warn(
        f"{blank.sum():,} of {len(layout):,} sequences have probability zero and get no result; "
        f"the first is {layout.names[first] if layout.names else first!r}"
    )
