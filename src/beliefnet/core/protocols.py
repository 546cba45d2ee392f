"""What each family of models can do. Code that serves every kind tests for these, not for kinds."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from beliefnet.core.types import Frame
from beliefnet.core.variable import Variable

if TYPE_CHECKING:
    import polars as pl


@runtime_checkable
class RowModel(Protocol):
    """Answers about each row of a table by itself: a network or a decision tree."""

    @property
    def domain(self) -> Sequence[Variable]:
        """The variables that it reads from a table, or predicts."""

    def predict_proba(self, frame: Frame, targets: Any = None, /) -> Frame:
        """A column "VARIABLE=STATE" for each state of each target."""


@runtime_checkable
class SequenceModel(Protocol):
    """Answers about steps in time: an HMM, a dynamic network or a Kalman filter.

    One that was fitted on a frame remembers its key columns, as `sequence` and `time`.
    """

    def filter(self, observations: Any, /) -> Any: ...

    def smooth(self, observations: Any, /) -> Any: ...

    def forecast(self, observations: Any, steps: int = 1, /) -> Any: ...

    def log_likelihood(self, observations: Any, /) -> float: ...


@runtime_checkable
class LinkedModel(Protocol):
    """Answers about linked records, which it must divide into folds itself: a program."""

    def predict_proba(self, facts: Any, targets: Any = None, /) -> Frame: ...

    def held_out(self, facts: Any, target: str | None = None, /) -> Any:
        """Predictions of the known targets, each made without its own value."""


@runtime_checkable
class Generative(Protocol):
    """A model from which a table can be drawn."""

    def sample_tables(self, rows: int, *, seed: int | None = 0) -> Iterator["pl.DataFrame"]:
        """What `sample` draws, as tables that follow one another. A row may be a step in time."""
