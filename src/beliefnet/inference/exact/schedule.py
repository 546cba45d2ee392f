"""The flat schedule that planning writes and propagation runs.

Exact inference is a tree of pairwise products. Each step multiplies two tensors and sums out the
variables that no other tensor holds. Running the steps backwards gives every posterior.

A tensor's axes are its variables, the first to be eliminated first. If it depends on the rows of
a batch it has one more axis, the fastest, with a row in each of the schedule's `lanes`.

Places and lengths are unsigned (`u`), which spares Numba its test for a negative index. Beware
that the sum of a signed and an unsigned integer is a float. Records keep them in 32 bits, since a
large network's time goes on reading its records.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.types import Array, Bools, Ints

SUM, MAXIMISE, KEEP = range(3)  # a variable's stage: what happens to it, and in which order
PRODUCT, TABLE, EVIDENCE, ONE = range(4)  # the kinds of tensor; all but the first are leaves


def record(**fields: Any) -> np.dtype[Any]:
    """The type of an array of structs, whose fields a kernel reads as `array[i].field`."""
    return np.dtype(list(fields.items()), align=True)


TENSOR = record(
    start=np.uint32,  # it fills work[start : start + size]
    size=np.uint32,  # entries * lanes
    entries=np.uint32,
    lanes=np.uint32,
    subject=np.int32,  # the factor of a TABLE, or the variable of an EVIDENCE; 1 for the root's ONE
    source=np.uint32,  # where a leaf's part of `sources` starts
    first_slice=np.uint32,
    end_slice=np.uint32,  # a TABLE's part of `slices`
    kind=np.int8,
    needed=bool,  # whether a posterior is wanted from it or from below it
)

# For each entry of b, each offset along the axes that only a has, and each place k in a
# contiguous run:  out[outer + inner + k] += a[outer + inner + k] * b[entry].
STEP = record(
    out=np.int32,
    a=np.int32,
    b=np.int32,
    outer=np.uint32,  # offsets[outer:inner] has one for each entry of b
    inner=np.uint32,
    end=np.uint32,  # offsets[inner:end] are the inner ones
    run=np.uint32,
    terms=int,  # how many products each entry of out adds up
    shared=bool,  # b has the run's axes too, so each "entry" of it is a run
    maximises=bool,
)
OFFSET = record(a=np.uint32, out=np.uint32)
SLICE = record(variable=u, stride=int)  # one that every row observes, and its stride in a factor

# A wanted variable is the axis of `leaf` with this width and stride. From `target` on, `sources`
# holds the row of the output for each of its states.
READER = record(leaf=int, width=u, stride=u, target=u)


class Goal(NamedTuple):
    """What is asked, whatever the evidence."""

    wanted: Bools
    stages: Ints
    targets: Ints
    """The first output row of each variable, or -1."""
    outputs: int
    maximise: bool
    counts: bool
    """Whether the posterior of every factor is wanted."""

    @property
    def key(self) -> tuple[object, ...]:
        return *(array.tobytes() for array in self[:3]), self.maximise, self.counts

    def only(self, wanted: Bools) -> "Goal":
        """Some of the outputs, each in its old place."""
        return self._replace(wanted=wanted, targets=np.where(wanted, self.targets, -1))


class Subgraph(NamedTuple):
    """What the goal and the evidence leave of a graph."""

    active: Bools
    """The factors that matter."""
    states: Ints
    widths: Ints
    """Variable v is left with states[state_starts[v] :][: widths[v]]."""
    sliced: Bools
    """The variables whose one state each row gives."""
    soft: Bools
    """The variables that need an EVIDENCE leaf."""


class Schedule(NamedTuple):
    tensors: Array
    """The root is the last."""
    steps: Array
    offsets: Array
    sources: Array
    """For each entry of each leaf, its place in the graph's values, or in the likelihood."""
    slices: Array
    readers: Array
    lanes: int
    maximise: bool
    scratch: int
    """Where the tensors end in the workspace, and the room for one step's operands begins."""
    space: int
    """The length of the workspace."""
