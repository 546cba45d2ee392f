"""How good a candidate block is. Every score is on the scale of -2 log-likelihood: lower wins."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from beliefnet.core import checks
from beliefnet.core.types import Floats, Ints
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.learning.likelihood import ConditionalLikelihood

PENALTIES = {"held-out": 1.0, "cbic": 0.05, "bdeu": 1.0}
"""Each score, and its default penalty."""
_FOLDS = 5  # of the held-out score
_HEAVIER_SMOOTHINGS = (3.0, 10.0)  # cases for each row of a table, tried after 1


def deal(count: int, folds: int, seed: int | None) -> Ints:
    """A random fold for each of `count` cases."""
    return np.random.default_rng(seed).permutation(count) % folds


@dataclass(frozen=True)
class ScoredBlock:
    """A candidate that has been fitted."""

    block: RuleBlock
    score: float
    log_likelihood: float
    parameters: int
    smoothing: float
    passes: int


@dataclass
class Refinement:
    """The options of `Program.refine`, and the score that they define."""

    settings: FitOptions
    search: str = "hill-climb"
    score: str = "held-out"
    penalty: Any = None
    choose_rules: bool = False
    prune: bool = True
    restarts: int = 3

    def __post_init__(self) -> None:
        checks.one_of(self.search, "search", ("hill-climb", "exhaustive"))
        default = PENALTIES[checks.one_of(self.score, "score", PENALTIES)]
        self.penalty = default if self.penalty is None else checks.number(self.penalty, "penalty")
        self.restarts = checks.starts(self.restarts)

    def bound(self, likelihood: ConditionalLikelihood) -> float:
        """The part of the score that needs no fitting. The rest is not negative."""
        if self.score == "cbic":
            size = likelihood.free
        else:  # an influent has to earn its place, even one that splits few rows
            size = sum(len(statement.references) for statement in likelihood.block.statements)
        return self.penalty * size * math.log(len(likelihood.cases))

    def scored(self, likelihood: ConditionalLikelihood) -> ScoredBlock:
        """Fit and score a candidate, with heavier smoothing for as long as that scores better."""
        best = self._attempt(likelihood, 1.0)
        if self.score == "cbic":  # on the training cases alone, more smoothing never does
            return best
        passes = best.passes
        for smoothing in _HEAVIER_SMOOTHINGS:
            smoother = ConditionalLikelihood(likelihood.cases, likelihood.block, smoothing)
            candidate = self._attempt(smoother, smoothing)
            passes += candidate.passes
            if candidate.score >= best.score:
                break
            best = candidate
        return replace(best, passes=passes)

    def _attempt(self, likelihood: ConditionalLikelihood, smoothing: float) -> ScoredBlock:
        theta, report = likelihood.maximise(self.settings)
        logs, counts, _ = likelihood.expect(theta)
        fit = merit = float(logs.sum())
        passes = report.iterations
        if self.score == "bdeu":
            merit += _cheeseman_stutz(likelihood, theta, counts)
        elif self.score == "held-out":
            folds = deal(len(logs), _FOLDS, self.settings.seed)
            for fold in range(_FOLDS):
                rest = likelihood.on_cases(folds != fold)
                theta, report = rest.maximise(self.settings)
                logs = np.where(folds == fold, rest.expect(theta)[0], logs)
                passes += report.iterations
            merit = float(logs.sum())
        score = self.bound(likelihood) - 2 * merit
        return ScoredBlock(likelihood.block, score, fit, likelihood.free, smoothing, passes)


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
