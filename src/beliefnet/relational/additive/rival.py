"""Logistic as one of the rules that refinement may choose for a block of tables."""

import math
from dataclasses import replace

from beliefnet.core.report import Report
from beliefnet.relational.additive.learning import MAX_STATES, LearnedSum, learn_sum
from beliefnet.relational.additive.model import GroundSum
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.learning.scores import Refinement


def better_as_logistic(
    blocks: tuple[RuleBlock, ...],
    facts: Facts,
    ground: GroundProgram,
    tables: Report,
    options: Refinement | None,
) -> LearnedSum | None:
    """The block refined under Logistic, if its held-out score beats that of the best tables."""
    if not (options and options.choose_rules and options.score == "held-out"):
        return None
    variable, known = ground.targets[0].variable, ground.known(0)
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
