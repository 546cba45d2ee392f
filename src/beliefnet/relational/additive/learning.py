"""Fitting and refining a block whose evidence adds up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks, progress
from beliefnet.core.errors import DataError, TooLarge, listing
from beliefnet.core.report import Report
from beliefnet.core.text import counted
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.softmax import Softmax
from beliefnet.regression.node import Fitted, learn_node
from beliefnet.relational.additive.influents import TARGETS, Influent, influents_of
from beliefnet.relational.additive.model import GroundSum, SumParameters
from beliefnet.relational.additive.ranking import by_need
from beliefnet.relational.additive.screening import lacking, reach
from beliefnet.relational.additive.shares import with_shares
from beliefnet.relational.additive.turns import turns_of
from beliefnet.relational.grounding.linked import LinkedRows
from beliefnet.relational.language.syntax import RuleBlock

MAX_STATES = 256  # of a target: each has its own Gram matrix
_WORK = 50_000  # cases, times outputs, that choose the terms
_SAMPLE = 30_000  # cases that choose the influents
_RANKING_WORK, _FEWEST_RANKING = 20_000, 3000  # cases times outputs, and cases, that order them
_FEW_STATES = 12  # with more, the share of a label among linked targets speaks only for itself
_KEPT = 0.6  # the share of the influents that each round of refinement tries to do with
_SLACK, _SLACK_SHARE = 1.0, 0.01  # nats, and share of all the gain, given up for a shorter program
_SUSPECT = 0.02  # a loss below this share of a constant's is more often a leak than not


class LearnedSum(NamedTuple):
    ground: GroundSum
    """With the influents that were kept."""
    parameters: SumParameters
    report: Report


class SumLearner:
    """The known cases of a block, or a sample of them, with every influent as columns."""

    def __init__(self, ground: GroundSum, seed: int | None, most: float = np.inf) -> None:
        self.ground, self.variable = ground, ground.target.variable
        chosen = np.flatnonzero(ground.known)
        if not len(chosen):
            raise DataError(f"no value of {self.variable.name!r} is known, so none is learned")
        if len(self.variable.states) > MAX_STATES:
            raise TooLarge(
                f"{self.variable.name!r} has {len(self.variable.states):,} values, past the limit "
                f"of {MAX_STATES} for Logistic; use Additive for a number, or Mean with Copy"
            )
        if len(chosen) > most:
            chosen = np.sort(np.random.default_rng(seed).choice(chosen, int(most), replace=False))
        turns, weights, self.notes = turns_of(ground, seed)
        cases = ground.cases(chosen, turns)
        self.weights = weights[chosen]
        self.influents: list[Influent] = []
        self.columns = {self.variable.name: ground.column.at(chosen)}
        self.shared: list[str] = []
        """The columns with which a wavy curve could tell one group of cases from the others."""
        self.reaches: list[float] = []
        """For each statement, the share of the cases that have an instance."""
        with progress.task("following links", len(ground.block.statements)) as advance:
            for index, statement in enumerate(ground.block.statements):
                linked = LinkedRows(statement, cases)
                self.reaches.append(reach(linked))
                for influent in influents_of(index, linked):
                    columns = influent.columns(linked)
                    self.influents.append(influent)
                    self.columns |= columns
                    if linked.is_shared or influent.kind == TARGETS:
                        self.shared += columns
                advance()
        self.sample = slice(None, None, math.ceil(len(chosen) / _SAMPLE))
        """Enough of the cases for a few slopes or strengths."""

    def _sampled(self) -> Columns:
        return {name: column.at(self.sample) for name, column in self.columns.items()}

    def fit(self, influents: Sequence[Influent]) -> tuple[SumParameters, Fitted]:
        child, outputs = self.variable, len(self.variable.states)
        shares = [it for it in influents if it.kind == TARGETS and outputs > 2]
        direct = [it for it in influents if it not in shares or outputs <= _FEW_STATES]
        parents = [variable for influent in direct for variable in influent.variables()]
        if outputs > _FEW_STATES or self.ground.is_key:  # genre 17 is not near genre 18
            child = Variable(child.name, tuple(map(str, child.states)))
        fitted = learn_node(
            child, parents, self.columns, self.weights, monotone=self.shared, work=_WORK
        )
        node = fitted.distribution
        if isinstance(node, Softmax):
            scores, gain = with_shares(fitted, shares, self._sampled(), self.weights[self.sample])
            node = Softmax(child.name, self.variable, scores.terms, scores.parents, scores.bias)
            fitted = fitted._replace(loss=fitted.loss - gain)
        used = [it for it in influents if any(v.name in node.parents for v in it.variables())]
        return SumParameters(tuple(used), node), fitted

    def measured(self, parameters: SumParameters) -> list[Influent]:
        """The influents with their strengths."""
        columns = self._sampled()
        codes = columns[self.variable.name].codes
        frequencies = np.bincount(codes, minlength=len(self.variable.states))
        spreads = {it: _spread(part, frequencies) for it, part in parameters.parts(columns).items()}
        return [replace(it, strength=spreads.get(it, 0.0)) for it in parameters.influents]

    def ranked(self, parameters: SumParameters) -> dict[Influent, float]:
        """As `by_need` gives them."""
        cases = max(_RANKING_WORK // len(self.variable.states), _FEWEST_RANKING)
        sample = slice(None, None, math.ceil(len(self.weights) / cases))
        columns = {name: column.at(sample) for name, column in self.columns.items()}
        return by_need(parameters, columns, self.weights[sample])


def _losses(fitted: Fitted) -> tuple[float, float]:
    """In nats, of the fit and of a constant. A number is judged by its mean alone."""
    if fitted.errors is None:
        return fitted.loss, fitted.baseline
    ours, constant = np.log(np.maximum(fitted.errors, np.finfo(float).tiny))
    return ours, constant


def _spread(part: Floats, frequencies: Ints) -> float:
    """The deviation of what an influent adds to a mean, or to the log odds of two labels."""
    if part.shape[1] == 1:
        return float(part.std())
    shares: Floats = frequencies / frequencies.sum()
    variance = (part - (part @ shares)[:, None]).var(axis=0) @ shares
    return float(np.sqrt(2 * variance / max(1 - float(shares @ shares), 1e-12)))


def refined(ground: GroundSum, seed: int | None) -> tuple[GroundSum, Fitted, list[str]]:
    """The fewest influents that predict as well as all do, the fit of all, and notes."""
    learner = SumLearner(ground, seed, _SAMPLE)
    barred = lacking(ground, learner.influents, learner.columns, learner.reaches)
    names = listing(dict.fromkeys(influent.text for influent in barred))
    note = f"left out {names}: the rows to predict have no values like those of the known rows"
    parameters, whole = learner.fit([it for it in learner.influents if it not in barred])
    return _keeping(ground, _needed(learner, parameters, whole)), whole, [note] if barred else []


def _needed(learner: SumLearner, parameters: SumParameters, whole: Fitted) -> list[Influent]:
    """Take long steps until one loses more than the slack, and then one that is just within it."""
    needs = learner.ranked(parameters)
    lowest, constant = _losses(whole)
    reached, slack = lowest, _SLACK / learner.weights.sum() + _SLACK_SHARE * (constant - lowest)
    with progress.task(f"refining {learner.variable.name}") as advance:
        while len(needs) > 1:
            fewer = [*needs][: round(_KEPT * len(needs))]
            parameters, fitted = learner.fit(fewer)
            if (loss := _losses(fitted)[0]) > lowest + slack:
                kept = [it for it, need in needs.items() if reached + need > lowest + slack]
                is_new = len(fewer) < len(kept) < len(needs)
                if is_new and _losses(learner.fit(kept)[1])[0] <= lowest + slack:
                    return kept
                break
            needs, reached, lowest = learner.ranked(parameters), loss, min(lowest, loss)
            advance(status=f"{len(needs)} influents")
    return [*needs]


def _keeping(ground: GroundSum, kept: Sequence[Influent]) -> GroundSum:
    return replace(ground, block=_within(ground.block, kept), written=_within(ground.written, kept))


def _within(block: RuleBlock, kept: Sequence[Influent]) -> RuleBlock:
    """The statements that have one of these influents; or else one that says nothing."""
    statements = []
    for index, statement in enumerate(block.statements):
        places = [influent.place for influent in kept if influent.statement == index]
        references = tuple(statement.references[place] for place in places if place >= 0)
        if places:
            statements.append(replace(statement, references=references))
    first = block.statements[0]
    nothing = replace(first, condition=first.head_types or first.condition, references=())
    return replace(block, statements=tuple(statements or [nothing]))


def _size(block: RuleBlock) -> int:
    return sum(1 + len(statement.references) for statement in block.statements)


def learn_sum(ground: GroundSum, seed: int | None, refine: bool) -> LearnedSum:
    seed, whole = checks.seed(seed), None
    notes: list[str] = []
    if refine:
        ground, whole, notes = refined(ground, seed)
    while True:  # a refined block keeps no influent that its last fit has no use for
        learner = SumLearner(ground, seed)
        parameters, fitted = learner.fit(learner.influents)
        influents = learner.measured(parameters)
        fewer = _keeping(ground, [it for it in influents if it.strength])
        if not refine or _size(fewer.block) == _size(ground.block):
            break
        ground = fewer
    if whole and _losses(whole)[0] > _losses(fitted)[0]:
        fitted = whole  # to report: the influents were chosen on these cases, which flatters them
    parameters = replace(parameters, influents=tuple(influents))
    return LearnedSum(ground, parameters, _report(learner, fitted, influents, notes))


def _report(
    learner: SumLearner, fitted: Fitted, influents: list[Influent], more: list[str]
) -> Report:
    name, known = learner.variable.name, learner.ground.known
    ours, constant = fitted.errors or (fitted.loss, fitted.baseline)
    notes = [fitted.note]
    if ours < _SUSPECT * constant:
        notes.append("that is nearly perfect; if a column or a table follows from it, ignore that")
    if not any(influent.strength for influent in influents):
        notes.append(f"no influent helps to predict {name!r}, so every case gets the same answer")
    target = learner.ground.target
    if asked := target.asked(known).sum():
        notes.append(f"{name!r} is unknown in {asked:,} cases, which are left to predict")
    if lost := int(target.left_out.sum()):
        notes.append(f"left out {counted(lost, 'case')} in which {name!r} is not a finite number")
    objective = -float(fitted.loss * learner.weights.sum())
    notes += [*learner.notes, *more]
    rows = int(known.sum())
    return Report("additive", 1, objective, rows=rows, notes=(*notes,), details=fitted.details)
