"""Predicting targets that are known, to see how well a program does."""

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import DataError
from beliefnet.core.types import MISSING
from beliefnet.relational.grounding import Ground
from beliefnet.relational.learning import Learner
from beliefnet.relational.prediction import Predictor
from beliefnet.relational.results import HeldOut
from beliefnet.relational.scores import deal
from beliefnet.relational.syntax import Block


def from_influents(predictor: Predictor, block: int) -> HeldOut:
    """Each known target from its influents. One that is unknown counts as a gap."""
    target = predictor.ground.targets[block]
    labels = predictor.ground.labels[target.nodes]
    cases = np.flatnonzero((labels != MISSING) | ~target.open)
    if not len(cases):
        raise DataError(f"no value of {target.variable.name!r} is known, so none can be checked")
    chances = predictor.mixture(block, cases, expand=False).probabilities(None)
    return HeldOut(target.variable, chances, labels[cases], np.zeros_like(cases))


def cross_validate(
    ground: Ground,
    blocks: tuple[Block, ...],
    block: int,
    learner: Learner,
    folds: int,
    size: int | None,
) -> HeldOut:
    """Each fold is hidden, as a target and as an influent, while the program is learned."""
    whole(folds, "folds", 2)
    if size is not None:
        whole(size, "size", 1)
    target = ground.targets[block]
    nodes = np.flatnonzero(ground.labels[target.nodes] != MISSING) + target.first
    if folds > len(nodes):
        raise DataError(f"{len(nodes):,} known cases are too few for {folds:,} folds")
    dealt = deal(len(nodes), folds, learner.settings.seed)
    order = np.random.default_rng([learner.settings.seed, 1]).permutation(len(nodes))
    chances = np.empty((len(nodes), len(target.variable.states)))
    with progress.task("cross-validation", folds) as advance:
        for fold in range(folds):
            hidden = nodes[dealt == fold]
            spare = order[dealt[order] != fold][size or len(nodes) :]
            rest = ground.hiding(np.append(hidden, nodes[spare]))
            chosen, parameters, _ = learner.learn(rest, blocks)
            beliefs = Predictor(rest.within(chosen), chosen, parameters, learner.cycles).beliefs()
            chances[dealt == fold] = beliefs.flat[beliefs.places(block, hidden)]
            advance()
    return HeldOut(target.variable, chances, ground.labels[nodes], dealt)
