"""Bringing a node that was learned from a sample to all the rows of a long table.

The sample chose the terms and their penalties. Its coefficients are then so near the answer that
Newton's method needs two steps, each of them one pass (Le Cam, 1956).
"""

from collections.abc import Callable

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.types import Floats
from beliefnet.data.chunks.dataset import Chunks, Rows, add
from beliefnet.graphical.additive import Additive, Column
from beliefnet.regression.design import Design
from beliefnet.regression.family import Family
from beliefnet.regression.fitting import Fit
from beliefnet.regression.laplace import Covariance, Curvature
from beliefnet.regression.likelihoods import Likelihood
from beliefnet.regression.node import one_thread

_STEPS = 2
_ROWS_AT_ONCE = 4096  # their features stay in the cache

Reader = Callable[[Rows], Family]
"""From a chunk to its rows that the likelihood takes. It is picklable."""


def correction(fit: Fit, chunks: Chunks[Rows], read: Reader) -> Additive:
    """What to add to the node's scores, or to its mean."""
    dense = np.arange(fit.design.starts[-1]) < fit.design.dense
    # Lookups overlap the dense columns, so a step in both at once would overshoot.
    turns = [~dense, dense] if fit.design.lookups else [dense]
    coefficients = fit.coefficients
    no_rows = Column(np.zeros(0, np.int16), np.zeros(0))
    light = fit.design.on(lambda _: [no_rows], 0), fit.likelihood.for_other_rows()
    with one_thread(), progress.task("refining on all rows", _STEPS * len(turns)) as advance:
        for moving in turns * _STEPS:
            scores, curvature = chunks.total(_statistics, read, *light, coefficients)
            gradient = scores - fit.precisions * coefficients
            coefficients = coefficients + moving * Covariance(curvature, fit.precisions).times(
                gradient
            )
            advance()
    return fit.design.additive(fit.likelihood.in_node_units(coefficients - fit.coefficients))


def _statistics(
    rows: Rows,
    read: Reader,
    design: Design,
    likelihood_of: Callable[..., Likelihood],
    coefficients: Floats,
) -> tuple[Floats, Curvature]:
    whole = read(rows)
    outputs, columns = coefficients.shape
    grams = np.zeros((outputs, design.dense, design.dense))
    total = (
        np.zeros((outputs, columns)),
        Curvature(grams, np.zeros((outputs, columns - design.dense))),
    )
    for part in threads.slices(len(whole.weights), _ROWS_AT_ONCE):
        family = whole.at(part)
        own = design.on(family.copies, len(family.weights))
        here = likelihood_of(family.columns[family.child.name])(own.outputs(coefficients))
        curvature = Curvature.of(own, here.information * family.weights)
        total = add(total, (own.transposed(here.scores * family.weights), curvature))
    return total
