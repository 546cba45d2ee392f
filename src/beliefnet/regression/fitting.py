"""Fitting an additive model: choose the groups, learn their variances, find the mode, repeat.

There are three stages: straight lines and offsets, then curves, then pairs. The one that is
expected to do best on new rows is kept, or else the last with only the pairs that stand out.
"""

import copy
from typing import NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.types import Floats, Ints
from beliefnet.regression import laplace
from beliefnet.regression.basis import Basis
from beliefnet.regression.candidates import CURVES, EVERYTHING, LINES, Candidates
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Covariance, Curvature, Point
from beliefnet.regression.likelihoods import Likelihood
from beliefnet.regression.prior import Prior
from beliefnet.regression.pruning import Posterior, earning, weak_pairs
from beliefnet.regression.selection import Selection
from beliefnet.regression.warping import Warped

# The variances need not converge: more rounds and solves than these predicted no better.
_ROUNDS = {LINES: 2, CURVES: 2, EVERYTHING: 3}
_WIDER_ROUNDS, _SOLVES = 2, 2
_GROWTH = 0.01  # nats for each row that a step must have gained, to be followed by a wider one
# What a stage must gain: nats, and for pairs a share of their optimism, which can fall far short
# on noise. The first stage to claim any effect at all is held to more.
_OVER_SIMPLER, _OVER_CONSTANT = (1.0, 0.15), (2.0, 0.6)
_SLACK, _SLACK_SHARE = 0.3, 0.001  # nats, and share of all the gain, given up for fewer terms
_CROWD = 0.85  # the share of the pairs that must be weak, for the others to stand out
_LEAST_SIGNAL = 0.1  # variance that pairs start with, where the parents alone explain nothing
_STRONG_SIGNAL = 300  # variance of the outputs, past which single precision is too coarse


class Fit(NamedTuple):
    design: Design
    coefficients: Floats
    precisions: Floats
    curvature: Curvature
    likelihood: Likelihood
    left_out: Floats
    """Each row's outputs, had it been left out."""
    optimism: float
    """The nats that choosing the groups and variances gained, which leaving one out cannot see."""
    loss: float
    """Expected of as many new rows, in all."""

    @property
    def posterior(self) -> Posterior:
        return Posterior(self.design, self.curvature, self.precisions, self.coefficients)


def fit_additive(
    basis: Basis, likelihood: Likelihood, weights: Floats, last: int, free_bias: bool = True
) -> tuple[Fit, Fit]:
    """The best fit of the stages up to `last`, and the fit of the bias alone."""
    search = _Search(basis, likelihood, weights, free_bias)
    before = best = fit = alone = search.bias_alone()
    with progress.task("fitting terms") as advance:
        for stage, rounds in _ROUNDS.items():
            if stage <= last and search.enter(stage):
                before, fit = best, search.run(stage, rounds)
                margin, doubt = _OVER_CONSTANT if best is alone else _OVER_SIMPLER
                if stage == EVERYTHING:
                    margin += doubt * max(fit.optimism - best.optimism, 0)
                if fit.loss < best.loss - margin:
                    best = fit
                advance()
        while before.loss - best.loss > _GROWTH * weights.sum() and search.selection.widen():
            before, fit = best, search.run(last, _WIDER_ROUNDS)
            if fit.loss < best.loss - _OVER_SIMPLER[0]:
                best = fit
            advance()
        sparse = search.with_leading_pairs(fit) if best.design.paired.any() else None
        if sparse and sparse.loss < best.loss - _OVER_SIMPLER[0]:
            best = sparse
    if best is alone:
        return alone, alone
    return _pruned(best, weights, _SLACK + _SLACK_SHARE * (alone.loss - best.loss)), alone


def _pruned(fit: Fit, weights: Floats, slack: float) -> Fit:
    """Without its weakest terms. The loss stays, since one found afterwards would flatter."""
    kept = earning(fit.posterior, slack)
    columns = np.repeat(kept, fit.design.sizes)
    design, curvature = fit.design.within(kept), fit.curvature.within(columns)
    precisions, start = fit.precisions[:, columns], fit.coefficients[:, columns]
    covariance = Covariance(curvature, precisions)
    point = laplace.mode(design, fit.likelihood, weights, precisions, covariance, start)
    return fit._replace(
        design=design, coefficients=point.coefficients, precisions=precisions, curvature=curvature
    )


class _Search:
    """The model as it stands: its `groups` and their `design`, its `prior`, and its mode."""

    def __init__(
        self, basis: Basis, likelihood: Likelihood, weights: Floats, free_bias: bool
    ) -> None:
        self.likelihood, self.weights = likelihood, weights
        self.candidates = Candidates(basis)
        self.prior = Prior(self.candidates, likelihood.outputs, free_bias)
        self.selection = Selection(self.candidates, len(weights), likelihood.outputs)
        self.groups, self.design = self.candidates.design(np.zeros(1, np.int64), np.float32)
        outputs = np.zeros((likelihood.outputs, len(weights)))
        self.point = Point(np.zeros((likelihood.outputs, 1)), outputs, likelihood(outputs))

    @property
    def signal(self) -> float:
        return float(self.point.outputs.var(axis=1).mean())

    def bias_alone(self) -> Fit:
        return self._fit(*self._round(solves=0 if self.prior.free_bias else 2 * _SOLVES))

    def enter(self, stage: int) -> bool:
        """Whether the stage has anything new to offer."""
        candidates = self.candidates
        if stage == EVERYTHING and candidates.parent_count > 2:
            owners = candidates.parents[1, self.groups]
            strengths = self.design.strengths(self.point.coefficients)
            candidates.add_pairs(np.bincount(owners, strengths, candidates.parent_count))
            self.prior.add_pairs(max(self.signal, _LEAST_SIGNAL))
        earlier = max((other for other in _ROUNDS if other < stage), default=1)
        return bool(((earlier <= candidates.families) & (candidates.families < stage)).any())

    def run(self, stage: int, rounds: int) -> Fit:
        """The last round keeps its groups, so that their variances can settle."""
        for _ in range(rounds - 1):
            here = self.point.here
            sums = here.scores * self.weights, here.information / here.overlap * self.weights
            self._use(self.selection.choose(stage, self.groups, self.prior, *sums))
            self._round(_SOLVES)
        return self._fit(*self._round(_SOLVES))

    def with_leading_pairs(self, latest: Fit) -> Fit | None:
        """Without the weak pairs, if they are nearly all of the pairs.

        Pairs share a prior variance, so one strong pair lets in a crowd that may be only noise.
        """
        pairs = latest.design.paired.sum()
        if not pairs:
            return None
        weak, luck = weak_pairs(latest.posterior)
        if not _CROWD * pairs <= weak.sum() < pairs:
            return None
        self._use(self.groups[~weak])
        fit = self._fit(*self._round(_SOLVES))
        return fit._replace(optimism=fit.optimism + luck, loss=fit.loss + luck)

    def _use(self, groups: Ints) -> None:
        """Change the groups. Those that stay keep their coefficients."""
        known = dict(zip(self.groups.tolist(), self.design.parts(self.point.coefficients)))
        dtype = np.float64 if self.signal > _STRONG_SIGNAL else np.float32
        self.groups, self.design = self.candidates.design(groups, dtype)
        coefficients = np.zeros((self.likelihood.outputs, self.design.starts[-1]))
        for group, part in zip(self.groups.tolist(), self.design.parts(coefficients)):
            if group in known:
                part[:] = known[group]
        self.point = self.point._replace(coefficients=coefficients)

    def _round(self, solves: int) -> tuple[Curvature, Covariance, Floats]:
        """Learn the variances on a quadratic approximation at the mode, and find the new mode."""
        design, (coefficients, outputs, here) = self.design, self.point
        information = here.information * self.weights
        curvature = Curvature.of(design, information)
        dropped = outputs - design.outputs(coefficients)  # by the groups that have just left
        pull = design.transposed(here.scores * self.weights + information * dropped)
        pull += curvature.times(coefficients)  # the quadratic's gradient at zero
        overlap = information.sum(axis=1) / (information / here.overlap).sum(axis=1)
        for _ in range(solves):
            covariance = Covariance(curvature, self.prior.precisions(self.groups))
            self.prior.update(self.groups, covariance.times(pull), covariance.diagonal(), overlap)

        precisions = self.prior.precisions(self.groups)
        covariance = Covariance(curvature, precisions)
        problem = design, self.likelihood, self.weights, precisions, covariance
        self.point = laplace.mode(*problem, coefficients)
        if isinstance(self.likelihood, Warped):
            growth = self.likelihood.adapt(self.point.outputs, design, covariance)
            self.point = laplace.mode(*problem, self.point.coefficients)
            self.prior.by_family *= growth**2
        return curvature, covariance, precisions

    def _fit(self, curvature: Curvature, covariance: Covariance, precisions: Floats) -> Fit:
        left_out = laplace.left_out(self.design, covariance, self.point, self.weights)
        likelihood = copy.copy(self.likelihood)  # a scale goes on changing
        optimism = self.prior.freedom + self.selection.optimism(self.groups)
        loss = float(likelihood(left_out).losses @ self.weights + optimism + likelihood.freedom)
        model = self.design, self.point.coefficients, precisions, curvature
        return Fit(*model, likelihood, left_out, optimism, loss)
