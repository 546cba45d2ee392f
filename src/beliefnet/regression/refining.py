"""Bringing a node that was learned from a sample to all the rows of a long table.

The sample chose the terms and their penalties. Its coefficients are then so near the answer that
a step or two of Newton's method will do, at one pass each (Le Cam, 1956).
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.types import Floats
from beliefnet.data.chunks.dataset import Chunks, add
from beliefnet.graphical.additive import Additive, Column
from beliefnet.regression.blas import one_thread
from beliefnet.regression.design import Design
from beliefnet.regression.family import Family
from beliefnet.regression.fitting import Fit
from beliefnet.regression.laplace import Covariance, Curvature
from beliefnet.regression.likelihoods import Likelihood

_STEPS = 2
_LENGTHS = (1, 0.3, 0.1, 0.01)  # a full step overshoots where the sample lacked a rare case
_ROWS_AT_ONCE = 4096  # their features stay in the cache


class _Problem(NamedTuple):
    """It goes to where the chunks are, so it holds no rows."""

    read: Callable[[Any], Family]
    design: Design
    likelihood_of: Callable[[Column], Likelihood]


def correction(fit: Fit, chunks: Chunks[Any], read: Callable[[Any], Family]) -> Additive:
    """What to add to the node's scores, or to its mean. `read` gives a chunk's fitted rows."""
    no_rows = Column(np.zeros(0, np.int16), np.zeros(0))
    problem = _Problem(read, fit.design.on(lambda _: [no_rows], 0), fit.likelihood.for_other_rows())
    dense = np.arange(fit.design.starts[-1]) < fit.design.dense
    # Lookups overlap the dense columns, so a step in both at once would overshoot.
    turns = [~dense, dense] if fit.design.lookups else [dense]
    coefficients, precisions = fit.coefficients, fit.precisions

    def penalty(point: Floats) -> float:
        return float(np.vdot(precisions * point, point)) / 2

    with one_thread(), progress.task("refining on all rows", _STEPS * len(turns)) as advance:
        loss, scores, *curvature = chunks.total(_statistics, problem, coefficients, True)
        covariance = Covariance(Curvature(*curvature), precisions)
        for moving in turns * _STEPS:
            step = moving * covariance.times(scores - precisions * coefficients)
            for length in _LENGTHS:
                trial = coefficients + length * step
                after, there = chunks.total(_statistics, problem, trial, False)
                if after + penalty(trial) < loss + penalty(coefficients):
                    coefficients, loss, scores = trial, after, there
                    break
            advance()
    return fit.design.additive(fit.likelihood.in_node_units(coefficients - fit.coefficients))


def _statistics(chunk: Any, problem: _Problem, coefficients: Floats, curvature: bool) -> list[Any]:
    """The loss, the scores and, if it is wanted, the parts of the curvature."""
    whole = problem.read(chunk)

    def sums_over(part: slice) -> list[Any]:
        family = whole.at(part)
        design, weights = problem.design.on(family.copies, len(family.weights)), family.weights
        likelihood = problem.likelihood_of(family.columns[family.child.name])
        here = likelihood(design.outputs(coefficients))
        sums = [here.losses @ weights, design.transposed(here.scores * weights)]
        if curvature:
            sums += Curvature.of(design, here.information * weights)
        return sums

    parts = threads.in_order(sums_over, threads.slices(len(whole.weights), _ROWS_AT_ONCE))
    return reduce(add, parts, [0.0] * (4 if curvature else 2))
