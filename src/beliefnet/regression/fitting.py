"""Fitting an additive model: choose the groups, learn their variances, find the mode, repeat.

There are three stages: straight lines and offsets, then curves, then pairs. The one that is
expected to do best on new rows is kept.
"""

import copy
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.regression import laplace
from beliefnet.regression.basis import Basis, Shape
from beliefnet.regression.candidates import FAMILIES, LOOKUP, PAIRS, Candidates
from beliefnet.regression.design import Design
from beliefnet.regression.laplace import Covariance, Curvature, Point
from beliefnet.regression.likelihoods import Likelihood
from beliefnet.regression.prior import Prior
from beliefnet.regression.tune import T
from beliefnet.regression.warping import Warped

LINES, CURVES, EVERYTHING = int(Shape.TREND), PAIRS, FAMILIES
"""The stages, each as the first family that it leaves out."""
_ROUNDS = {LINES: T("r1", 2), CURVES: T("r2", 2), EVERYTHING: T("r3", 3)}
_SOLVES = T("sweeps", 2)  # for the variances, in a round
_MARGIN = T("margin", 1.0)  # nats that a stage must gain over a simpler one
_SLACK = T("slack", 0.3)  # nats that may be given up to be rid of the weakest terms

# A group is taken in if its prior leaves the data this share of each coefficient to determine,
_LEAST_DETERMINED = T("merit", 0.02)
_SURPRISE = T(
    "bf0", 1.0
)  # or if it beats the best that chance gives in its family by so many nats.
# Columns cost their square times the rows, so longer tables get fewer, within these limits.
_OPERATIONS, _COLUMNS, _COLUMNS_PER_ROW = T("flops", 4e8), (T("fewest", 350), T("most", 600)), 3
_STRONG_SIGNAL = 300  # variance of the outputs, past which single precision is too coarse


class Fit(NamedTuple):
    design: Design
    coefficients: Floats
    precisions: Floats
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
    best = alone = search.fit()
    for stage, rounds in _ROUNDS.items():
        if stage > last or not search.enter(stage):
            continue
        for done in range(1, rounds + 1):
            search.round(stage, choose=done < max(rounds, 2), prune=done == rounds)
        fit = search.fit()
        if T("verbose", 0):
            print(
                stage,
                search.design.dense,
                round(fit.loss, 1),
                round(fit.optimism, 1),
                round(alone.loss, 1),
            )
        if fit.loss < best.loss - _MARGIN:
            best = fit
    return best, alone


class _Search:
    def __init__(self, basis: Basis, likelihood: Likelihood, weights: Floats, free_bias: bool):
        self.likelihood, self.weights = likelihood, weights
        self.candidates = Candidates(basis)
        self.prior = Prior(self.candidates, likelihood.outputs, free_bias)
        self.inside = np.arange(len(self.candidates)) == 0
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

    def round(self, stage: int, choose: bool = False, prune: bool = False) -> None:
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
                sizes = self._learn_variances(curvature, pull)
            if prune:
                kept = self._earning(curvature, pull, sizes)
                curvature = curvature.within(np.repeat(kept, self.design.sizes))
                self._use(np.isin(np.arange(len(self.candidates)), self.groups[kept]))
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
        squares, total = candidates.screen(scores, information)
        total += 1e-30
        each = total / (candidates.sizes * outputs)
        excess = np.maximum(squares / total - 1, 0)
        log_factors = candidates.sizes * outputs * (excess - np.log1p(excess)) / 2
        bar = np.log(np.bincount(candidates.families)[candidates.families]) + _SURPRISE
        offered = candidates.families < stage
        found = np.flatnonzero(offered & ~self.inside & (log_factors > bar))
        wanted = excess[found] / each[found] / self.prior.variances(found)
        self.prior.by_group[found] *= np.sqrt(np.maximum(wanted, 1))
        luck = T("luck", 2.0) * bar[found] * np.exp(bar[found] - log_factors[found])
        self.luck |= zip(found.tolist(), luck.tolist())

        merits = each * self.prior.variances(everyone)
        merits[found] = np.maximum(merits[found], excess[found])
        merits[0] = np.inf
        ranked = np.argsort(-merits, kind="stable")
        ranked = ranked[offered[ranked] & (merits[ranked] > _LEAST_DETERMINED)]
        columns = np.where(candidates.first == LOOKUP, 0, candidates.sizes)[ranked]
        return np.isin(everyone, ranked[columns.cumsum() <= self._most_columns(stage)])

    def _most_columns(self, stage: int) -> float:
        rows = len(self.weights)
        most = np.clip(np.sqrt(_OPERATIONS / rows), *_COLUMNS) / np.cbrt(self.likelihood.outputs)
        lines = self.candidates.families < LINES
        needed = self.candidates.sizes[lines & (self.candidates.first != LOOKUP)].sum()
        return max(min(most, _COLUMNS_PER_ROW * rows), min(needed, 2 * _COLUMNS[1]))

    def _learn_variances(self, curvature: Curvature, pull: Floats) -> Floats:
        """One step. Returns each group's squared coefficients over their variance."""
        design, precisions = self.design, self.prior.precisions(self.groups)
        covariance = Covariance(curvature, precisions)
        squares = np.square(covariance.times(pull))
        determined = np.maximum(1 - covariance.diagonal() * precisions, 0)
        sizes = squares * precisions
        leverage = design.totals(sizes * determined * (1 - determined))
        self.freedom = self.prior.freedom(self.groups, leverage, design.totals(determined**2))
        by_group = (np.add.reduceat(part, design.starts[:-1], 1) for part in (squares, determined))
        self.prior.update(self.groups, *by_group)
        return design.totals(sizes)

    def _earning(self, curvature: Curvature, pull: Floats, sizes: Floats) -> Bools:
        """The groups of all but the weakest terms, which together add next to nothing."""
        design, precisions = self.design, self.prior.precisions(self.groups)
        dense = len(design.groups)
        parents: Ints = self.candidates.parents[:, self.groups[:dense]]
        _, terms = np.unique(
            parents[0] * len(self.prior.by_parent) + parents[1], return_inverse=True
        )
        strengths = np.bincount(terms, sizes[:dense])
        strengths[0] = np.inf
        ranks = np.argsort(np.argsort(-strengths, kind="stable"))[terms]
        column_ranks = np.repeat(ranks, design.sizes[:dense])
        order = np.argsort(column_ranks, kind="stable")
        gains = np.bincount(
            column_ranks[order], laplace.nested_gains(curvature, precisions, pull, order)
        )
        from_here = gains[::-1].cumsum()[::-1]
        from_here[0] = np.inf

        # A lookup must raise the evidence by itself.
        own, known = precisions[:, design.dense :], curvature.diagonal
        evidence = np.zeros_like(pull)
        evidence[:, design.dense :] = pull[:, design.dense :] ** 2 / (known + own) - np.log1p(
            known / own
        )
        return np.append(from_here[ranks] > _SLACK, design.totals(evidence)[dense:] / 2 > _MARGIN)

    def fit(self) -> Fit:
        left_out = laplace.left_out(self.design, self.covariance, self.point, self.weights)
        likelihood = copy.copy(self.likelihood)
        optimism = T("free", 1.0) * self.freedom + sum(
            self.luck.get(group, 0) for group in self.groups.tolist()
        )
        loss = likelihood(left_out).losses @ self.weights + optimism + likelihood.freedom
        coefficients = self.point.coefficients
        return Fit(self.design, coefficients, self.precisions, likelihood, left_out, optimism, loss)
