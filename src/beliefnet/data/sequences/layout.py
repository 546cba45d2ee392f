"""Where sequences begin and end in an array of steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Array, Bools, Floats, Frame, Ints

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class SequenceLayout:
    """How steps, laid end to end in order of time, make up sequences."""

    starts: Ints
    """Sequence i is the steps starts[i] : starts[i + 1]. It may be empty."""
    names: tuple[Any, ...] | None = None
    """Each sequence's value in a frame's sequence column."""
    times: Floats | None = None
    """Each step's value in a frame's time column; dates are seconds since 1970, UTC."""
    order: Ints | None = None
    """The input's row for each step, if the rows had to be sorted."""
    dated: bool = False
    """Whether `times` are seconds that were made from dates or durations, not numbers as given."""
    index: Any = None
    """The index of the input's rows, if it came from pandas."""
    sequence: str | None = None
    """The name of a frame's sequence column."""
    clock: "pl.Series | None" = None
    """A frame's time column without its values: its name and its type."""

    @classmethod
    def of(cls, lengths: Sequence[int] | Ints) -> Self:
        return cls(offsets(lengths))

    @classmethod
    def joined(cls, lengths: Sequence[int], indexes: Sequence[Any]) -> Self:
        """Of parts end to end, with their pandas indexes if all have one."""
        if any(index is None for index in indexes):
            return cls(offsets(lengths))
        return cls(offsets(lengths), index=indexes[0].append(list(indexes[1:])))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def steps(self) -> int:
        return int(self.starts[-1])

    @property
    def zone(self) -> str | None:
        """The time zone of a frame's time column."""
        return None if self.clock is None else getattr(self.clock.dtype, "time_zone", None)

    @cached_property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Ints:
        """The sequence of each step."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def positions(self) -> Ints:
        """Each step's position in its sequence, from 0."""
        return np.arange(self.steps) - self.starts[:-1].repeat(self.lengths)

    @cached_property
    def first_steps(self) -> Bools:
        """For each step, whether it is the first of its sequence."""
        first = np.zeros(self.steps + 1, np.bool_)
        first[self.starts] = True
        return first[:-1]

    def ahead(self, steps: int) -> Self:
        """The layout of a forecast: so many steps for each of these sequences."""
        index = None if self.index is None else self.index[:0]
        starts = steps * np.arange(len(self) + 1)
        return replace(self, starts=starts, times=None, order=None, index=index)

    def frame(self, table: "pl.DataFrame", per_step: bool = True) -> Frame:
        """A result as the input's kind of frame. Rows `per_step` get the index of a pandas one."""
        if self.index is None:
            return table
        import pandas as pd

        from beliefnet.data.tables import like

        return like(pd.DataFrame(index=self.index if per_step else None), table)

    def restore(self, per_step: Array) -> Array:
        """An array over the steps, in the order of the input's rows."""
        if self.order is None:
            return per_step
        restored = np.empty_like(per_step)
        restored[self.order] = per_step
        return restored

    def locate(self, step: int) -> str:
        """Where a step is, for a message."""
        index = int(np.searchsorted(self.starts, step, "right")) - 1
        place = f"step {step - self.starts[index]}"
        if self.names is None and len(self) == 1:
            return place
        return f"{place} of sequence {self.names[index] if self.names else index!r}"

    def batches(self, steps: int) -> list[tuple[slice, Ints]]:
        """Runs of whole sequences of about so many steps: their steps, and their own `starts`."""
        marks = np.searchsorted(self.starts, np.arange(steps, self.steps, steps))
        cuts = sorted({0, *marks.tolist(), len(self)})
        runs = [self.starts[first : last + 1] for first, last in pairwise(cuts)]
        return [(slice(int(run[0]), int(run[-1])), run - run[0]) for run in runs]
