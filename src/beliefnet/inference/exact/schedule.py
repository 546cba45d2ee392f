"""The flat program that planning writes and propagation runs.

Exact inference is a tree of pairwise products. Each step multiplies two tensors and sums out the
variables that no other tensor holds. Running the steps backwards gives every posterior.

A tensor's axes are its variables, the first to be eliminated first. If it depends on the rows of
a batch it has one more axis, the fastest, with a row in each of the program's `lanes`.

Kernels compile these constants in: after changing one, clear Numba's cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefnet.core.types import Ints

Offsets = NDArray[np.uint32]

SUM, MAXIMISE, KEEP = range(3)  # a variable's stage: what happens to it, and in which order

# The columns of `tensors`.
START, ENTRIES, LANES = range(3)  # it fills work[START : START + ENTRIES * LANES]
KIND, SUBJECT = 3, 4  # a TABLE leaf's subject is its factor, an EVIDENCE leaf's its variable
SOURCE = 5  # where a leaf's part of `sources` starts
FIRST_SLICE, END_SLICE = 6, 7  # a TABLE leaf's part of `slices`
NEEDED = 8  # whether a posterior is wanted from it or from below it
PRODUCT, TABLE, EVIDENCE, ONE = range(4)  # kinds

# The columns of `steps`. For each entry of B, each offset along the axes that only A has, and
# each place in a contiguous run:  OUT[outer + inner + k] += A[outer + inner + k] * B[entry].
OUT, A, B = range(3)
OUTER, INNER, END = 3, 4, 5  # offsets[OUTER:INNER] has a row for each entry of B; then the inner
RUN = 6
SHARED = 7  # B has the run's axes too, so each "entry" of it is a run
MAXIMISES = 8
TERMS = 9  # how many products each entry of OUT adds up

# The columns of `readers`: a wanted variable is the axis of LEAF with this WIDTH and STRIDE, and
# sources[TARGET:] holds the row of the output for each of its states.
LEAF, WIDTH, STRIDE, TARGET = range(4)


class Schedule(NamedTuple):
    tensors: Ints
    steps: Ints
    offsets: Offsets
    """Pairs: an offset in A, and one in OUT."""
    sources: Offsets
    """For each entry of each leaf, its place in the graph's values, or in the likelihood."""
    slices: Ints
    """Pairs: a variable that every row observes, and its stride in the factor's values."""
    readers: Ints
    lanes: int
    scratch: int
    """Where the tensors end in the workspace, and the room for one step's operands begins."""
    space: int
    """The length of the workspace."""
