"""Held-out predictions of a block, whether it has tables or its evidence adds up."""

from dataclasses import replace

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Ints
from beliefnet.relational.additive.learning import learn_sum
from beliefnet.relational.additive.model import GroundSum, SumParameters
from beliefnet.relational.additive.rival import better_as_logistic
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.grounder import ground
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.learning.learner import ProgramLearner
from beliefnet.relational.learning.validation import HeldOut, cross_validate

_HIDDEN_FOLDS = 10  # in which known targets are hidden, to be predicted from the others


def learned_in_folds(
    blocks: tuple[RuleBlock, ...],
    block: int,
    facts: Facts,
    learner: ProgramLearner,
    folds: int,
    size: int | None,
) -> HeldOut:
    """Each fold is hidden, as a target and as an influent, while the program is learned."""
    seed, refinement = learner.settings.seed, learner.refinement
    if blocks[0].adds:
        linked = GroundSum.of(blocks[0], facts)

        def by_sums(hidden: Ints, asked: Ints) -> Floats:
            learned = learn_sum(linked.hiding(hidden), seed, refinement is not None)
            return learned.parameters.answers(learned.ground, asked)

        return cross_validate(linked.target.variable, _labels(linked), by_sums, folds, size, seed)

    grounded = ground(blocks, facts)
    target = grounded.targets[block]

    def by_tables(hidden: Ints, asked: Ints) -> Floats:
        rest = grounded.hiding(hidden + target.first)
        model, report = learner.learn(rest, blocks)
        if learned := better_as_logistic(blocks, facts, rest, report, refinement):
            return learned.parameters.answers(learned.ground, asked)
        return model.beliefs().of(block, asked + target.first)

    labels = grounded.labels[target.nodes]
    return cross_validate(target.variable, labels, by_tables, folds, size, seed)


def from_the_others(linked: GroundSum, parameters: SumParameters, seed: int | None) -> HeldOut:
    """Each known target from its influents, among which are most of the other known targets."""
    count = int(linked.known.sum())
    if count < 2:
        raise DataError(f"too few values of {parameters.variable.name!r} are known to check")

    def predict(hidden: Ints, asked: Ints) -> Floats:
        return parameters.answers(linked.hiding(hidden), asked)

    folds = min(_HIDDEN_FOLDS, count)
    held = cross_validate(parameters.variable, _labels(linked), predict, folds, None, seed)
    return replace(held, fold=0 * held.fold)


def _labels(linked: GroundSum) -> Ints:
    if linked.target.variable.numeric:
        raise DataError("held_out ranks labels; for a number, see the report's expected RMSE")
    return linked.column.codes.astype(int)
