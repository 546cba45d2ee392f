"""Predicting targets that are known, to see how well a program does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beliefnet.core import checks, progress, text
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.relational.learning.scores import deal
from beliefnet.relational.prediction.predictor import GroundModel


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of known targets, each made without its own value."""

    variable: Variable
    probabilities: Floats
    """(cases, states)."""
    truth: Ints
    """The position of each case's true state, or MISSING for a label that it never saw."""
    fold: Ints

    @property
    def ranks(self) -> Floats:
        """How many cases have their true value ranked first, second, ...; ties are shared."""
        seen = self.truth != MISSING
        return metrics.rank_histogram(self.probabilities[seen], self.truth[seen])

    @property
    def mean_reciprocal_rank(self) -> float:
        """A label that the program never saw has no rank, and counts as 0."""
        share = float((self.truth != MISSING).mean())
        return share * metrics.mean_reciprocal_rank(self.ranks) if share else 0.0

    def __str__(self) -> str:
        ranks = [text.cases(count) for count in self.ranks[:12]]
        table = text.columns([["rank", *range(1, len(ranks) + 1)], ["cases", *ranks]])
        return f"{table}\nmean reciprocal rank {self.mean_reciprocal_rank:.4f}"


def from_influents(model: GroundModel, block: int) -> HeldOut:
    """Each known target from its influents. One that is unknown counts as a gap."""
    target = model.ground.targets[block]
    cases = np.flatnonzero(model.ground.known(block) | ~target.open)
    if not len(cases):
        raise DataError(f"no value of {target.variable.name!r} is known, so none can be checked")
    chances = model.block(block, cases, expand=False).probabilities(None)
    truth = model.ground.labels[cases + target.first]
    return HeldOut(target.variable, chances, truth, np.zeros_like(cases))


def cross_validate(
    variable: Variable,
    labels: Ints,
    predict: Callable[[Ints, Ints], Floats],
    folds: int,
    size: int | None,
    seed: int | None,
) -> HeldOut:
    """Hide each fold of the cases with a label in turn, and all but `size` of the others.

    `predict` takes the cases to hide, and those among them to give probabilities for.
    """
    cases = np.flatnonzero(labels != MISSING)
    folds = checks.whole(folds, "folds", 2)
    size = len(cases) if size is None else checks.whole(size, "size", 1)
    if folds > len(cases):
        raise DataError(f"{len(cases):,} known cases are too few for {folds:,} folds")
    dealt = deal(len(cases), folds, seed)
    order = np.random.default_rng([checks.seed(seed), 1]).permutation(len(cases))
    chances = np.empty((len(cases), len(variable.states)))
    with progress.task("cross-validation", folds) as advance:
        for fold in range(folds):
            asked = cases[dealt == fold]
            unused = order[dealt[order] != fold][size:]
            chances[dealt == fold] = predict(np.append(asked, cases[unused]), asked)
            advance()
    return HeldOut(variable, chances, labels[cases].astype(np.int64), dealt)
