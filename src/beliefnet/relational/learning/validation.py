"""Predicting targets that are known, to see how well a program does."""

from dataclasses import dataclass

import numpy as np

from beliefnet.core import checks, progress, text
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.learning.learner import ProgramLearner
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
    ground: GroundProgram,
    blocks: tuple[RuleBlock, ...],
    block: int,
    learner: ProgramLearner,
    folds: int,
    size: int | None,
) -> HeldOut:
    """Each fold is hidden, as a target and as an influent, while the program is learned."""
    target = ground.targets[block]
    nodes = np.flatnonzero(ground.known(block)) + target.first
    folds = checks.whole(folds, "folds", 2)
    size = len(nodes) if size is None else checks.whole(size, "size", 1)
    if folds > len(nodes):
        raise DataError(f"{len(nodes):,} known cases are too few for {folds:,} folds")
    dealt = deal(len(nodes), folds, learner.settings.seed)
    order = np.random.default_rng([checks.seed(learner.settings.seed), 1]).permutation(len(nodes))
    chances = np.empty((len(nodes), len(target.variable.states)))
    with progress.task("cross-validation", folds) as advance:
        for fold in range(folds):
            hidden = nodes[dealt == fold]
            unused = order[dealt[order] != fold][size:]
            model, _ = learner.learn(ground.hiding(np.append(hidden, nodes[unused])), blocks)
            chances[dealt == fold] = model.beliefs().of(block, hidden)
            advance()
    return HeldOut(target.variable, chances, ground.labels[nodes], dealt)
