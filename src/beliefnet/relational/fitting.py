"""Learning a program by the learner that its rules need: of tables, or of evidence that adds up."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from beliefnet.core.report import Report
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column
from beliefnet.relational.additive.learning import MAX_STATES, LearnedSum, learn_sum
from beliefnet.relational.additive.model import GroundSum, SumParameters
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.grounding.grounder import ground
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.learning.learner import ProgramLearner
from beliefnet.relational.learning.scores import Refinement
from beliefnet.relational.parameters import BlockParameters
from beliefnet.relational.validation import HeldOut, HeldOutNumbers, cross_validate

Parameters = BlockParameters | SumParameters


class Learned(NamedTuple):
    blocks: Sequence[RuleBlock]
    parameters: Sequence[Parameters]
    bins: Mapping[str, Variable]
    report: Report


def learn_blocks(blocks: Sequence[RuleBlock], facts: Facts, learner: ProgramLearner) -> Learned:
    seed, refinement = learner.settings.seed, learner.refinement
    if blocks[0].adds:
        return _of_sum(learn_sum(GroundSum.of(blocks[0], facts), seed, refinement is not None))
    grounded = ground(blocks, facts)
    model, report = learner.learn(grounded, blocks)
    if learned := _better_as_logistic(blocks, facts, grounded, report, refinement):
        return _of_sum(learned)
    return Learned(model.blocks, model.parameters, model.ground.bins, report)


def _of_sum(learned: LearnedSum) -> Learned:
    return Learned([learned.ground.written], [learned.parameters], {}, learned.report)


def learn_in_folds(
    blocks: Sequence[RuleBlock],
    block: int,
    facts: Facts,
    learner: ProgramLearner,
    folds: int,
    size: int | None,
) -> HeldOut | HeldOutNumbers:
    """Each fold is hidden, as a target and as an influent, while the program is learned."""
    seed, refinement = learner.settings.seed, learner.refinement
    if blocks[0].adds:
        linked = GroundSum.of(blocks[0], facts)

        def by_sums(hidden: Ints, asked: Ints) -> Floats:
            learned = learn_sum(linked.hiding(hidden), seed, refinement is not None)
            return learned.parameters.checked(learned.ground, asked)

        return cross_validate(linked.target.variable, linked.column, by_sums, folds, size, seed)

    grounded = ground(blocks, facts)
    target = grounded.targets[block]

    def by_tables(hidden: Ints, asked: Ints) -> Floats:
        rest = grounded.hiding(hidden + target.first)
        model, report = learner.learn(rest, blocks)
        if learned := _better_as_logistic(blocks, facts, rest, report, refinement):
            return learned.parameters.checked(learned.ground, asked)
        return model.beliefs().of(block, asked + target.first)

    labels = Column(grounded.labels[target.nodes])
    return cross_validate(target.variable, labels, by_tables, folds, size, seed)


def _better_as_logistic(
    blocks: Sequence[RuleBlock],
    facts: Facts,
    grounded: GroundProgram,
    tables: Report,
    options: Refinement | None,
) -> LearnedSum | None:
    """The block refined under Logistic, if its held-out score beats that of the best tables."""
    if not (options and options.choose_rules and options.score == "held-out"):
        return None
    variable, known = grounded.targets[0].variable, grounded.known(0)
    if len(blocks) > 1 or len(variable.states) > MAX_STATES:
        return None
    linked = GroundSum.of(blocks[0].as_logistic(), facts, variable).hiding(~known)
    learned = learn_sum(linked, options.settings.seed, refine=True)
    size = sum(len(statement.references) for statement in learned.ground.block.statements)
    score = 2 * known.sum() * learned.report.details["target_log_loss"]
    score += options.penalty * size * math.log(known.sum())
    best = tables.details["candidates"][0]["score"]
    if score >= best:
        return None
    note = f"chose Logistic, with a held-out score of {score:,.1f}; the best tables had {best:,.1f}"
    return learned._replace(report=replace(learned.report, notes=(*learned.report.notes, note)))
