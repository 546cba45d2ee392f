"""The additive nodes of the treatment and the outcome, each row predicted without itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.causal.study import Study
from beliefnet.core import arrays, threads
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.resampling import evenly
from beliefnet.graphical.additive import Additive, Column, Columns
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.regression.node import learn_node

_MOST_ROWS = 40_000  # that a node learns from, in about a second; all the rows then correct it
_ROWS_AT_ONCE = 4096  # a mean takes a number for each row and piece of the scale


class CrossFitted:
    """A node, and how its outputs in each row would move had it not learned from that row.

    A long table is sampled within the states of the label `strata`, so that rare ones stay whole.
    """

    def __init__(
        self, study: Study, child: Variable, parents: Sequence[Variable], strata: Variable
    ) -> None:
        self.columns = study.columns
        codes, size = study.columns[strata.name].codes, len(strata.states)
        shares = np.minimum(_MOST_ROWS / size / np.maximum(np.bincount(codes, None, size), 1), 1)
        used = evenly(0, len(codes), shares[codes]) & (study.columns[child.name].codes >= 0)
        fitted = learn_node(child, parents, study.columns, study.weights * used, work=np.inf)
        self.node = fitted.distribution
        self._used, self._weights = np.flatnonzero(used), study.weights[used]
        if child is strata and not child.numeric:
            self.node = self.node.corrected(Additive(-np.log(shares)), study.weights.sum())
        self.shifts = np.zeros((len(codes), len(child.states)))
        if fit := fitted.fit:
            moves = fit.left_out - fit.design.outputs(fit.coefficients)
            self.shifts[used] = fit.likelihood.in_node_units(moves).T

    def expected(self, changed: Columns | None = None) -> Floats:
        """For each row, with these columns in place of its own: the probabilities, or the mean."""
        columns = {**self.columns, **(changed or {})}
        if isinstance(self.node, Softmax):
            return np.exp(arrays.log_softmax(self.node.scores(columns) + self.shifts))
        means, deviations = self.node.latent(columns)
        means += self.shifts[:, 0]
        for part in threads.slices(len(means), _ROWS_AT_ONCE):
            means[part] = (self.node.scale or IDENTITY).moments(means[part], deviations[part])[0]
        return means[:, None]

    def learned_from(self) -> tuple[Columns, Floats]:
        """The rows that the node saw, and their weights."""
        return {name: column.at(self._used) for name, column in self.columns.items()}, self._weights


class Nodes(NamedTuple):
    treatment: CrossFitted
    """Given all the covariates."""
    outcome: CrossFitted
    """Given those and the treatment."""

    @classmethod
    def of(cls, study: Study) -> "Nodes":
        treatment, covariates = study.treatment, study.covariates
        return cls(
            CrossFitted(study, treatment, covariates, treatment),
            CrossFitted(study, study.outcome, [*covariates, treatment], treatment),
        )


def chances_seen(study: Study, treatments: Sequence[Column]) -> Floats:
    """Shape (treatments, rows): the probability of having an outcome, given the covariates too."""
    if study.seen.all():
        return np.broadcast_to(1.0, (len(treatments), len(study.weights)))
    flag = Variable(f"{study.outcome.name}\0seen", (False, True))  # no column has such a name
    flagged = study.with_columns({flag.name: Column(study.seen.astype(np.int16))})
    node = CrossFitted(flagged, flag, [*study.covariates, study.treatment], flag)
    return np.array([node.expected({study.treatment.name: one})[:, 1] for one in treatments])
