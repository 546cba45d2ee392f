"""Predicting targets that are known, to see how well a program does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beliefnet.core import checks, progress, text
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.graphical.additive import Column
from beliefnet.relational.learning.scores import deal

_SHOWN_RANKS = 12


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of known labels, each made without its own value."""

    variable: Variable
    """The target."""
    probabilities: Floats
    """Shape (cases, states)."""
    truth: Ints
    """The position of each case's true state, or -1 for a label that the program never saw."""
    fold: Ints
    """The fold of each case, from 0."""

    @property
    def ranks(self) -> Floats:
        """How many cases have their true value ranked first, second, ...; ties are shared."""
        seen = self.truth != MISSING
        return metrics.rank_histogram(self.probabilities[seen], self.truth[seen])

    @property
    def mean_reciprocal_rank(self) -> float:
        """The mean of 1 / rank. A label that the program never saw has none, and counts as 0."""
        share = float((self.truth != MISSING).mean())
        return share * metrics.mean_reciprocal_rank(self.ranks) if share else 0.0

    def __str__(self) -> str:
        ranks = [text.cases(count) for count in self.ranks[:_SHOWN_RANKS]]
        table = text.columns([["rank", *range(1, len(ranks) + 1)], ["cases", *ranks]])
        return f"{table}\nmean reciprocal rank {self.mean_reciprocal_rank:.4f}"


@dataclass(frozen=True, eq=False)
class HeldOutNumbers:
    """Predictions of known numbers, each made without its own value. Dates are in seconds."""

    variable: Variable
    """The target."""
    means: Floats
    """The expected value of each case."""
    bounds: Floats
    """Shape (2, cases): the ends of the 90% intervals."""
    log_likelihoods: Floats
    """The log density of each true value."""
    truth: Floats
    """The true values."""
    fold: Ints
    """The fold of each case, from 0."""

    @property
    def rmse(self) -> float:
        """The root mean squared error of the means."""
        return float(np.sqrt(np.square(self.means - self.truth).mean()))

    def __str__(self) -> str:
        return f"RMSE {text.number(self.rmse)} in {len(self.truth):,} cases"


def cross_validate(
    variable: Variable,
    column: Column,
    predict: Callable[[Ints, Ints], Floats],
    folds: int,
    size: int | None,
    seed: int | None,
) -> HeldOut | HeldOutNumbers:
    """Hide each fold of a target's known cases in turn, and all but `size` of the others.

    `predict` takes the cases to hide, and those among them to answer for. It gives a row for
    each: its probabilities or, for a number, its mean, two bounds and log-likelihood.
    """
    cases = np.flatnonzero(column.codes != MISSING)
    folds = checks.whole(folds, "folds", 2)
    size = len(cases) if size is None else checks.whole(size, "size", 1)
    if folds > len(cases):
        raise DataError(f"{len(cases):,} known cases are too few for {folds:,} folds")
    dealt = deal(len(cases), folds, seed)
    order = np.random.default_rng([checks.seed(seed), 1]).permutation(len(cases))
    answers = np.empty((len(cases), 4 if variable.numeric else len(variable.states)))
    with progress.task("cross-validation", folds) as advance:
        for fold in range(folds):
            asked = cases[dealt == fold]
            unused = order[dealt[order] != fold][size:]
            answers[dealt == fold] = predict(np.append(asked, cases[unused]), asked)
            advance()
    if column.numbers is None:
        return HeldOut(variable, answers, column.codes[cases].astype(np.int64), dealt)
    means, low, high, logs = answers.T
    bounds = np.array([low, high])
    return HeldOutNumbers(variable, means, bounds, logs, column.numbers[cases], dealt)
