"""The one question that a solver asks: probability and expected utility, by some variables' states.

It goes to the exact engine, unless there are so few joint states that summing them is quicker than
planning. A small diagram therefore loads no compiled code.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.types import Floats

_MOST_ENUMERATED = 100_000  # entries times tables; up to here, planning costs more than it saves
_MOST_OPERANDS = 32  # parts of NumPy stop at 32 arrays, and at 32 axes
_LEAST_WEIGHT = 1e-100  # below this a plain product may have underflowed; the engine's does not
_SMALLEST = math.ulp(0.0)  # a divisor for 0 / 0 that changes no other quotient


class Potential(NamedTuple):
    """A table with an axis for each variable of its scope: probabilities, or utilities."""

    scope: tuple[int, ...]
    table: Floats


class Expectation(NamedTuple):
    """Arrays with an axis for each kept variable. Both are 0 where its states are impossible."""

    weight: Floats
    """Proportional to the probability. A variable with no table of its own counts as uniform."""
    utility: Floats
    """The expected sum of the utilities, given the kept variables."""

    @property
    def probability(self) -> Floats:
        return self.weight / (self.weight.sum() or 1.0)


def expect(
    sizes: Sequence[int],
    tables: Sequence[Potential],
    utilities: Sequence[Potential],
    keep: Sequence[int],
    memory: float,
) -> Expectation:
    axes = {v: axis for axis, v in enumerate(keep)}
    numbered = [
        [axes.setdefault(v, len(axes)) for v in scope] for scope, _ in (*tables, *utilities)
    ]
    shape = [sizes[v] for v in axes]
    products = math.prod(shape) * (len(numbered) + 1)
    small = products <= _MOST_ENUMERATED and max(len(tables), len(axes)) < _MOST_OPERANDS
    if small:
        weight, total = _by_enumeration(shape, len(keep), tables, utilities, numbered)
    if not small or weight.max() < _LEAST_WEIGHT:
        from beliefnet.decisions.lowering import eliminate, lowered

        weight, total = eliminate(lowered(sizes, tables, utilities, keep), len(keep), memory)
    return Expectation(weight, total / np.maximum(weight, _SMALLEST))


def _by_enumeration(
    shape: list[int],
    kept: int,
    tables: Sequence[Potential],
    utilities: Sequence[Potential],
    axes: list[list[int]],
) -> tuple[Floats, Floats]:
    """For each state of the first `kept` axes: the weight, and that times the utility.

    `axes` are those of each table, and then of each utility.
    """
    every = list(range(len(shape)))
    operands: list[Any] = [np.ones(shape), every]
    for potential, own in zip(tables, axes):
        operands += potential.table, own
    joint = np.einsum(*operands, every)
    weight = np.einsum(joint, every, every[:kept])
    total = np.zeros(shape[:kept])
    for utility, own in zip(utilities, axes[len(tables) :]):
        total += np.einsum(joint, every, utility.table, own, every[:kept])
    return weight, total
