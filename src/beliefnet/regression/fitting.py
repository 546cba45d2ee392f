"""Fitting an additive model: choose the groups, learn their variances, find the mode, repeat.

There are three stages: straight lines and offsets, then curves, then pairs. The one that is
expected to do best on new rows is kept.
"""

import copy
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Bools, Floats
from beliefnet.regression import laplace
from beliefnet.regression.basis import Basis, Shape
from beliefnet.regression.candidates import FAMILIES, LOOKUP, PAIRS, Candidates
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Covariance, Curvature, Point
from beliefnet.regression.likelihoods import Likelihood
from beliefnet.regression.prior import Prior
from beliefnet.regression.pruning import earning
from beliefnet.regression.warping import Warped

LINES, CURVES, EVERYTHING = int(Shape.TREND), PAIRS, FAMILIES
"""The stages, each as the first family that it leaves out."""
_ROUNDS = {LINES: 2, CURVES: 2, EVERYTHING: 3}
_WIDER_ROUNDS, _GROWTH = 2, 0.01  # nats for each row
_SOLVES = 2  # for the variances, in a round
_MARGIN = 1.0  # nats that a stage must gain over a simpler one
_DOUBT = 0.3
_SLACK_SHARE = 0.001
_SLACK = 0.3  # nats that may be given up to be rid of the weakest terms

# A group is taken in if its prior leaves the data this share of each coefficient to determine,
_LEAST_DETERMINED = 0.02
_SURPRISE = 1.0  # or if it beats the best that chance gives in its family by so many nats.
# Columns cost their square times the rows, so longer tables get fewer, within these limits.
_OPERATIONS, _COLUMNS, _COLUMNS_PER_ROW = 4e8, (350, 600), 3
_WIDEST, _MOST_OPERATIONS = 1600, 3e10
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


def fit_additive(
    basis: Basis, likelihood: Likelihood, weights: Floats, last: int, free_bias: bool = True
) -> tuple[Fit, Fit]:
    """The best fit of the stages up to `last`, and the fit of the bias alone."""
    search = _Search(basis, likelihood, weights, free_bias)
    search.round(1)
    before = best = alone = search.fit()
    for stage, rounds in _ROUNDS.items():
        if stage <= last and search.enter(stage):
            before, fit = best, search.run(stage, rounds)
            margin = _MARGIN + (_DOUBT * fit.optimism if best is alone else 0)
            if fit.loss < best.loss - margin:
                best = fit
    # While pairs pay well and some have found no room, make more.
    while before.loss - best.loss > _GROWTH * weights.sum() and search.widen():
        before, fit = best, search.run(last, _WIDER_ROUNDS)
        if fit.loss < best.loss - _MARGIN:
            best = fit
    if best is alone:
        return alone, alone
    return _pruned(best, weights, _SLACK + _SLACK_SHARE * (alone.loss - best.loss)), alone


def _pruned(fit: Fit, weights: Floats, slack: float) -> Fit:
    """Without its weakest terms. The loss stays, since one found afterwards would flatter."""
    kept = earning(fit.design, fit.curvature, fit.precisions, fit.coefficients, slack)
    columns = np.repeat(kept, fit.design.sizes)
    design, curvature = fit.design.within(kept), fit.curvature.within(columns)
    precisions, start = fit.precisions[:, columns], fit.coefficients[:, columns]
    covariance = Covariance(curvature, precisions)
    point = laplace.mode(design, fit.likelihood, weights, precisions, covariance, start)
    return fit._replace(
        design=design, coefficients=point.coefficients, precisions=precisions, curvature=curvature
    )


class _Search:
    def __init__(self, basis: Basis, likelihood: Likelihood, weights: Floats, free_bias: bool):
        self.likelihood, self.weights = likelihood, weights
        self.candidates = Candidates(basis)
        self.prior = Prior(self.candidates, likelihood.outputs, free_bias)
        self.inside = np.arange(len(self.candidates)) == 0
        self.room, self.crowded = self._first_room(), False
        """The most dense columns, and whether more were wanted."""
        self.luck: dict[int, float] = {}
        """The optimism of each group that was taken in for standing out."""
        self.groups, self.design = self.candidates.design(self.inside, np.float32)
        outputs = np.zeros((likelihood.outputs, len(weights)))
        self.point = Point(np.zeros((likelihood.outputs, 1)), outputs, likelihood(outputs))

    @property
    def signal(self) -> float:
        return float(self.point.outputs.var(axis=1).mean())

    def enter(self, stage: int) -> bool:
        """Whether the stage has anything new to offer."""
        if stage == EVERYTHING:
            strengths = self.design.totals(np.square(self.point.coefficients)) / self.design.sizes
            owners = self.candidates.parents[1, self.groups]
            importance = np.bincount(owners, strengths, self.candidates.parent_count)
            importance[0] = -1
            self.candidates.add_pairs(importance)
            self.prior.add_pairs(max(self.signal, 0.1))
            self.inside = np.isin(np.arange(len(self.candidates)), self.groups)
        earlier = max((other for other in _ROUNDS if other < stage), default=1)
        families = self.candidates.families
        return bool(((earlier <= families) & (families < stage)).any())

    def widen(self) -> bool:
        """Allow twice the columns, if that is needed and can be afforded."""
        self.room *= 2
        cost = self.room**2 * len(self.weights) * self.likelihood.outputs
        return (
            self.crowded
            and self.room <= min(_WIDEST, _COLUMNS_PER_ROW * len(self.weights))
            and cost <= _MOST_OPERATIONS
        )

    def run(self, stage: int, rounds: int) -> Fit:
        for done in range(1, rounds + 1):
            self.round(stage, choose=done < max(rounds, 2))
        return self.fit()

    def round(self, stage: int, choose: bool = False) -> None:
        scores = self.point.here.scores * self.weights
        information = self.point.here.information * self.weights
        if choose:
            self._use(self._chosen(stage, scores, information))
        curvature = Curvature.of(self.design, information)
        # The gradient that the quadratic approximation has at zero.
        dropped = self.point.outputs - self.design.outputs(self.point.coefficients)
        pull = self.design.transposed(scores + information * dropped)
        pull += curvature.times(self.point.coefficients)
        self.freedom = 0.0
        if stage > 1 or not self.prior.free_bias:
            for _ in range(_SOLVES):
                self._learn_variances(curvature, pull)
        self.curvature = curvature
        self.precisions = self.prior.precisions(self.groups)
        self.covariance = Covariance(curvature, self.precisions)
        self._find_mode()
        if isinstance(self.likelihood, Warped):
            growth = self.likelihood.adapt(self.point.outputs, self.design, self.covariance)
            self._find_mode()
            self.prior.by_family *= growth**2

    def _find_mode(self) -> None:
        problem = self.design, self.likelihood, self.weights, self.precisions
        self.point = laplace.mode(*problem, self.covariance, self.point.coefficients)

    def _use(self, inside: Bools) -> None:
        """Change the groups. Those that stay keep their coefficients."""
        known = dict(zip(self.groups.tolist(), self.design.parts(self.point.coefficients)))
        dtype = np.float64 if self.signal > _STRONG_SIGNAL else np.float32
        self.inside = inside
        self.groups, self.design = self.candidates.design(inside, dtype)
        coefficients = np.zeros((self.likelihood.outputs, self.design.starts[-1]))
        for group, part in zip(self.groups.tolist(), self.design.parts(coefficients)):
            if group in known:
                part[:] = known[group]
        self.point = self.point._replace(coefficients=coefficients)

    def _chosen(self, stage: int, scores: Floats, information: Floats) -> Bools:
        """The groups that their prior, or a surprising score, makes worth their columns."""
        candidates, outputs = self.candidates, self.likelihood.outputs
        everyone = np.arange(len(candidates))
        squares, total = candidates.screen(scores, information / self.point.here.overlap)
        total += 1e-30
        each = total / (candidates.sizes * outputs)
        excess = np.maximum(squares / total - 1, 0)
        log_factors = candidates.sizes * outputs * (excess - np.log1p(excess)) / 2
        bar = np.log(np.bincount(candidates.families)[candidates.families]) + _SURPRISE
        offered = candidates.families < stage
        found = np.flatnonzero(offered & ~self.inside & (log_factors > bar))
        wanted = excess[found] / each[found] / self.prior.variances(found)
        self.prior.by_group[found] *= np.sqrt(np.maximum(wanted, 1))
        luck = 2.0 * bar[found] * np.exp(bar[found] - log_factors[found])
        self.luck |= zip(found.tolist(), luck.tolist())

        merits = each * self.prior.variances(everyone)
        merits[found] = np.maximum(merits[found], excess[found])
        merits[0] = np.inf
        ranked = np.argsort(-merits, kind="stable")
        ranked = ranked[offered[ranked] & (merits[ranked] > _LEAST_DETERMINED)]
        columns = np.where(candidates.first == LOOKUP, 0, candidates.sizes)[ranked]
        self.crowded = columns.sum() > self.room
        return np.isin(everyone, ranked[columns.cumsum() <= self.room])

    def _first_room(self) -> float:
        rows = len(self.weights)
        most = np.clip(np.sqrt(_OPERATIONS / rows), *_COLUMNS) / np.cbrt(self.likelihood.outputs)
        lines = (self.candidates.families < LINES) & (self.candidates.first != LOOKUP)
        return max(
            min(most, _COLUMNS_PER_ROW * rows), min(self.candidates.sizes[lines].sum(), _WIDEST)
        )

    def _learn_variances(self, curvature: Curvature, pull: Floats) -> None:
        design, precisions = self.design, self.prior.precisions(self.groups)
        covariance = Covariance(curvature, precisions)
        squares = np.square(covariance.times(pull))
        determined = np.maximum(1 - covariance.diagonal() * precisions, 0)
        sizes = squares * precisions
        leverage = design.totals(sizes * determined * (1 - determined))
        determined /= self._overlap()
        self.freedom = self.prior.freedom(
            self.groups, leverage, design.totals(determined**2 * self._overlap())
        )
        by_group = (np.add.reduceat(part, design.starts[:-1], 1) for part in (squares, determined))
        self.prior.update(self.groups, *by_group)

    def _overlap(self) -> Floats:
        here = self.point.here
        shared, own = here.information, here.information / here.overlap
        return (shared @ self.weights / (own @ self.weights))[:, None]

    def fit(self) -> Fit:
        left_out = laplace.left_out(self.design, self.covariance, self.point, self.weights)
        likelihood = copy.copy(self.likelihood)
        optimism = self.freedom + sum(self.luck.get(group, 0) for group in self.groups.tolist())
        loss = likelihood(left_out).losses @ self.weights + optimism + likelihood.freedom
        coefficients = self.point.coefficients
        return Fit(
            self.design,
            coefficients,
            self.precisions,
            self.curvature,
            likelihood,
            left_out,
            optimism,
            loss,
        )
