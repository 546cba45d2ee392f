"""How good a candidate block is. Every score is on the scale of -2 log-likelihood: lower wins."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from beliefnet.core import checks
from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.relational.language.syntax import WEIGHTED_MEAN, RuleBlock
from beliefnet.relational.learning.likelihood import ConditionalLikelihood

PENALTIES = {"held-out": 1.0, "cbic": 0.05, "bdeu": 1.0}
"""Each score, and its default penalty."""
_FOLDS = 5  # of the held-out score
_HEAVIER_SMOOTHINGS = (3.0, 10.0)  # cases for each row of a table, tried after 1
_CLIMBS, _MANY_CASES = 3, 10_000  # by default; with more cases there is one climb
_ROUGH = 2e-5  # the tolerance of fits that are only compared on held-out cases
_REMEMBERED = 4  # versions of each table, to start from


def deal(count: int, folds: int, seed: int | None) -> Ints:
    """A random fold for each of `count` cases."""
    return np.random.default_rng(seed).permutation(count) % folds


@dataclass(frozen=True)
class ScoredBlock:
    """A candidate that has been fitted."""

    block: RuleBlock
    score: float
    penalty: float
    """The part of the score that is for its size."""
    log_likelihood: float
    parameters: int
    smoothing: float
    passes: int
    finished: bool
    """If not, the score is only a lower bound."""

    @property
    def deviance(self) -> float:
        return self.score - self.penalty


@dataclass
class Refinement:
    """The options of `Program.refine`, and the score that they define."""

    settings: FitOptions
    search: str = "hill-climb"
    score: str = "held-out"
    penalty: Any = None
    choose_rules: bool = False
    prune: bool = True
    restarts: int | None = None
    guarded: bool = field(init=False)
    """Whether the winner must do as well on held-out cases as the program as written."""

    def __post_init__(self) -> None:
        checks.one_of(self.search, "search", ("hill-climb", "exhaustive"))
        default = PENALTIES[checks.one_of(self.score, "score", PENALTIES)]
        self.guarded = self.penalty is None and self.score == "held-out"
        self.penalty = default if self.penalty is None else checks.number(self.penalty, "penalty")
        if self.restarts is not None:
            self.restarts = checks.starts(self.restarts)

    def climbs(self, cases: int) -> int:
        return self.restarts or (_CLIMBS if cases <= _MANY_CASES else 1)

    def bound(self, likelihood: ConditionalLikelihood) -> float:
        """The part of the score that needs no fitting. The rest is not negative."""
        if self.score == "cbic":
            size = likelihood.free
        else:  # an influent has to earn its place, even one that splits few rows
            size = sum(len(statement.references) for statement in likelihood.block.statements)
        return self.penalty * size * math.log(len(likelihood.cases))


class Scorer:
    """Scores the candidates of one search.

    A candidate differs from those before it in one statement, so under the held-out score each
    fit starts from the tables that were last fitted on the same fold.
    """

    def __init__(self, options: Refinement, cases: int) -> None:
        self.options = options
        self.folds = deal(cases, _FOLDS, options.settings.seed)
        self._last: dict[object, Floats] = {}

    def scored(self, likelihood: ConditionalLikelihood, rival: float) -> ScoredBlock:
        """Fit and score a candidate, with heavier smoothing for as long as that scores better.

        One that is sure to score above `rival` may be left unfinished.
        """
        best = self._attempt(likelihood, 1.0, rival)
        # On the training cases, more smoothing never does better.
        if self.options.score == "cbic" or not best.finished:
            return best
        passes = best.passes
        for smoothing in _HEAVIER_SMOOTHINGS:
            smoother = ConditionalLikelihood(likelihood.cases, likelihood.block, smoothing)
            candidate = self._attempt(smoother, smoothing, best.score)
            passes += candidate.passes
            if candidate.score >= best.score:
                break
            best = candidate
        return replace(best, passes=passes)

    def _attempt(
        self, likelihood: ConditionalLikelihood, smoothing: float, rival: float
    ) -> ScoredBlock:
        options, penalty = self.options, self.options.bound(likelihood)
        if options.score == "held-out":
            theta, report = self._warm_fit(likelihood, None)
        else:
            theta, report = likelihood.maximise(options.settings)
        logs, counts, _ = likelihood.expect(theta)
        fit = merit = float(logs.sum())
        passes, finished = report.iterations, True
        if options.score == "bdeu":
            merit += _cheeseman_stutz(likelihood, theta, counts)
        elif options.score == "held-out":
            finished = penalty - 2 * fit <= rival  # held-out cases will do no better than these
            for fold in range(_FOLDS if finished else 0):
                rest = likelihood.on_cases(self.folds != fold)
                theta, report = self._warm_fit(rest, fold)
                logs = np.where(self.folds == fold, rest.expect(theta)[0], logs)
                passes += report.iterations
            merit = float(logs.sum())
        size = likelihood.free
        return ScoredBlock(
            likelihood.block, penalty - 2 * merit, penalty, fit, size, smoothing, passes, finished
        )

    def _warm_fit(
        self, likelihood: ConditionalLikelihood, fold: int | None
    ) -> tuple[Floats, Report]:
        block, settings = likelihood.block, self.options.settings
        tables = [(fold, block.noisy, *numbered) for numbered in enumerate(block.statements)]
        new = np.flatnonzero([key not in self._last for key in tables])
        keys, cuts = [*tables, (fold, block.rule)], likelihood.offsets[1:]
        parts = zip(keys, np.split(likelihood.centre, cuts))
        start = np.concatenate([self._last.pop(key, centre) for key, centre in parts])
        if block.rule == WEIGHTED_MEAN:  # a table that starts with no weight never earns any
            start[likelihood.top + new] = 1 / len(tables)
        rough = replace(settings, tol=max(settings.tol, _ROUGH))
        theta, report = likelihood.maximise(rough, likelihood.normalised(start))
        self._last.update(zip(keys, np.split(theta, cuts)))
        while len(self._last) > _REMEMBERED * len(keys) * (_FOLDS + 1):
            del self._last[next(iter(self._last))]
        return theta, report


def _cheeseman_stutz(likelihood: ConditionalLikelihood, theta: Floats, counts: Floats) -> float:
    """From the likelihood to the marginal likelihood, as Cheeseman and Stutz approximate it.

    That is the Dirichlet marginal likelihood of the expected counts, less their likelihood. The
    weights, or the leak, are charged as BIC would.
    """
    top = likelihood.top
    prior, rows, counts = likelihood.prior[:top], likelihood.rows[:top], counts[:top]
    before, seen = np.bincount(rows, prior), np.bincount(rows, counts)
    marginal = (gammaln(prior + counts) - gammaln(prior)).sum()
    marginal -= (gammaln(before + seen) - gammaln(before)).sum()
    charge = likelihood.free_weights * math.log(len(likelihood.cases)) / 2
    return float(marginal - (counts * np.log(theta[:top])).sum() - charge)
