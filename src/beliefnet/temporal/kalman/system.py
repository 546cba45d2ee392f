"""What the kernels take: a model laid over particular steps, and the arrays that they fill."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import frozen
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints

NO_INDEX = np.empty(0, np.int64)
NO_ROWS = np.empty((0, 0))


class State(NamedTuple):
    """A belief about the state at one step."""

    mean: Floats
    covariance: Floats


class System(NamedTuple):
    """The matrices F, Q, H and R as stacks. A stack of length 1 is constant."""

    transition: Floats
    process_noise: Floats
    observation: Floats
    observation_noise: Floats
    transition_index: Ints = NO_INDEX
    """For each step, which transition and process noise lead into it; empty if constant."""
    observation_index: Ints = NO_INDEX
    """For each step, which observation matrix and noise apply; empty if constant."""
    control_offsets: Floats = NO_ROWS
    """For each step, what the controls add to the state on the way into it; or empty."""

    def read_only(self) -> "System":
        """Kernels are compiled for read-only matrices alone."""
        stacks = [frozen(np.ascontiguousarray(stack)) for stack in self[:4]]
        return System._make([*stacks, *self[4:]])


class FilterState(NamedTuple):
    """What a kernel carries between calls for each sequence, and what it writes for each step."""

    mean: Floats
    spread: Floats
    """A covariance or, in square-root form, a root of one."""
    log_likelihood: Floats
    means: Floats
    covariances: Floats
    """This and `means` have length zero if they are not wanted."""


def at(stack: Floats, index: Ints, steps: Ints | slice = slice(None)) -> Floats:
    """The matrices of a stack at some steps; of a constant one, the matrix, which broadcasts."""
    return stack[index[steps]] if len(stack) > 1 else stack[0]


@kernel(inline=True, linked=True)
def index_at(index: Ints, t: int) -> int:
    """Step t's entry in one of a system's two indexes."""
    return index[t] if len(index) else 0


@kernel(inline=True, linked=True)
def place_in(stack: Floats, index: int) -> int:
    """Where a stack, which may be constant, holds the matrix of this index."""
    return index if len(stack) > 1 else 0
