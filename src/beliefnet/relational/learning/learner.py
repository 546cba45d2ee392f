"""Fitting or refining every block of a grounded program, and the report of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from beliefnet.core import text
from beliefnet.core.report import Report
from beliefnet.core.types import MISSING, Document
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.language.syntax import NOISY_OR, RuleBlock
from beliefnet.relational.learning.likelihood import ConditionalLikelihood
from beliefnet.relational.learning.scores import Refinement, ScoredBlock
from beliefnet.relational.learning.search import RefinementSearch
from beliefnet.relational.learning.terms import TrainingCases
from beliefnet.relational.parameters import BlockParameters
from beliefnet.relational.prediction.predictor import GroundModel

_MAX_COMPLETIONS = 5_000_000  # past this, unknown influents keep a row of their own
_ROUNDS = 2  # of predicting the unknown influents and fitting again
_LISTED = 5  # candidates in the report's text; its details hold them all


class _BlockFit(NamedTuple):
    block: RuleBlock
    smoothing: float
    parameters: BlockParameters
    log_likelihood: float
    report: Report
    passes: int
    """Over the cases, in this fit and those that led to it."""
    summed: Sequence[int] = ()
    """The statements in which unknown targets were summed out."""


@dataclass(frozen=True)
class ProgramLearner:
    """How to learn: the numbers alone or, given a refinement, the influents too."""

    settings: FitOptions
    refinement: Refinement | None
    cycles: bool = False
    """Whether the targets may influence each other in cycles."""

    def learn(
        self, ground: GroundProgram, blocks: Sequence[RuleBlock]
    ) -> tuple[GroundModel, Report]:
        cyclic = ground.check_cycles(self.cycles)
        fits, searches = [], []
        for index, block in enumerate(blocks):
            cases = TrainingCases(ground, index)
            if self.refinement:
                found = RefinementSearch(cases, block, self.refinement).run()
                searches.append(found)
                fits.append(self._fit(cases, found[0].block, found[0].smoothing))
            else:
                fits.append(self._fit(cases, block, smoothing=1.0))
        chosen = [fit.block for fit in fits]
        ground = ground.within(chosen)
        # In a cycle, a case's own label would come back to it through its unknown neighbours.
        if not cyclic and all(fit.report.converged for fit in fits):
            fits = self._summing_out(ground, fits)
        model = GroundModel(ground, chosen, [fit.parameters for fit in fits], self.cycles)
        return model, self._report(ground, fits, searches)

    def _summing_out(self, ground: GroundProgram, fits: list[_BlockFit]) -> list[_BlockFit]:
        """Predict the unknown influents that are targets, split the instances, and fit again."""
        blocks = [fit.block for fit in fits]
        summed = [_summable(ground, index, block) for index, block in enumerate(blocks)]
        if not any(summed) or _completions(ground) > _MAX_COMPLETIONS:
            return fits
        fits = list(fits)
        for _ in range(_ROUNDS):
            beliefs = GroundModel(ground, blocks, [fit.parameters for fit in fits], False).forward()
            for index, fit in enumerate(fits):
                if summed[index]:
                    cases = TrainingCases(ground, index, beliefs, summed[index])
                    new = self._fit(cases, fit.block, fit.smoothing)
                    fits[index] = new._replace(passes=fit.passes + new.passes, summed=summed[index])
        return fits

    def _fit(self, cases: TrainingCases, block: RuleBlock, smoothing: float) -> _BlockFit:
        likelihood = ConditionalLikelihood(cases, block, smoothing)
        theta, report = likelihood.maximise(self.settings)
        parameters = likelihood.parameters(theta)
        log_likelihood = float(likelihood.expect(theta)[0].sum())
        return _BlockFit(block, smoothing, parameters, log_likelihood, report, report.iterations)

    def _report(
        self, ground: GroundProgram, fits: list[_BlockFit], searches: list[list[ScoredBlock]]
    ) -> Report:
        candidates = list(chain.from_iterable(searches))
        notes = []
        details: Document = {"log_likelihood": sum(fit.log_likelihood for fit in fits)}
        if self.refinement:
            notes += [_listing(found, self.refinement.score) for found in searches]
            details |= {
                "score": self.refinement.score,
                "penalty": self.refinement.penalty,
                "fits": len(candidates),
                "candidates": [_document(candidate) for candidate in candidates],
            }
        for index, fit in enumerate(fits):
            notes += _notes(ground, index, fit)
        return Report(
            method=self.refinement.search if self.refinement else fits[0].report.method,
            iterations=sum(it.passes for it in candidates) + sum(fit.passes for fit in fits),
            objective=sum(fit.report.objective for fit in fits),
            converged=all(fit.report.converged for fit in fits),
            trace=fits[0].report.trace if len(fits) == 1 else (),
            rows=int((ground.labels != MISSING).sum()),
            notes=tuple(notes),
            details=details,
        )


def _summable(ground: GroundProgram, index: int, block: RuleBlock) -> list[int]:
    """The statements in which known cases have unknown targets to sum out.

    The kernel for noisy-OR multiplies its terms, so it cannot take a sum within an instance.
    """
    known = ground.known(index)
    return [
        at
        for at, (statement, it) in enumerate(zip(block.statements, ground.instances[index]))
        if statement.rule != NOISY_OR
        and any(ground.is_unknown(nodes[known[it.cases]]).any() for _, nodes in it.parents.values())
    ]


def _completions(ground: GroundProgram) -> float:
    """The probabilities of unknown targets, and the instances that summing them out would add."""
    sizes = [len(target.variable.states) for target in ground.targets]
    count = sum(size * float((~ground.known(block)).sum()) for block, size in enumerate(sizes))
    for instances in chain.from_iterable(ground.instances):
        widths = np.ones(len(instances.cases))
        for block, nodes in instances.parents.values():
            widths[ground.is_unknown(nodes)] *= sizes[block]
        count += (widths - 1).sum()
    return float(count)


def _document(candidate: ScoredBlock) -> Document:
    block = candidate.block
    return {
        "target": block.target,
        "influents": [list(statement.influents) for statement in block.statements],
        "copies": [statement.copies for statement in block.statements],
        "rules": list(block.rules),
        "score": candidate.score,
        "log_likelihood": candidate.log_likelihood,
        "parameters": candidate.parameters,
        "smoothing": candidate.smoothing,
    }


def _listing(candidates: list[ScoredBlock], score: str) -> str:
    rows = [[score, "log-likelihood", "parameters", "candidate"]]
    for item in candidates[:_LISTED]:
        parts = "; ".join(f"{s.rule}({s.influence})" for s in item.block.statements)
        figures = f"{item.score:,.1f}", f"{item.log_likelihood:,.1f}", f"{item.parameters:,}"
        rows.append([*figures, f"{item.block.rule}: {parts}"])
    head = f"the best of {len(candidates):,} candidates fitted for {candidates[0].block.target!r}:"
    return f"{head}\n{text.columns(rows, '  ')}"


def _notes(ground: GroundProgram, index: int, fit: _BlockFit) -> list[str]:
    """What is unknown, and how it was handled."""
    block = fit.block
    notes = []
    known = ground.known(index)
    hidden = int((~known).sum())
    if hidden:
        notes.append(f"{block.target!r} is unknown in {hidden:,} cases, which are left to predict")
    for at, (statement, instances) in enumerate(zip(block.statements, ground.instances[index])):
        for reference in statement.references:
            values = ground.values(instances, reference).filter(known[instances.cases])
            gaps = values.null_count()
            if gaps:
                how = "they are kept, with 'unknown' as its value"
                if at in fit.summed and reference in instances.parents:
                    how = "it is summed out"
                notes.append(
                    f"{reference} is unknown in {gaps:,} instances {statement.where}; {how}"
                )
    on = fit.parameters.variable.states[-1]
    if block.noisy and isinstance(on, str):
        notes.append(f"{NOISY_OR} takes {on!r} as the value that {block.target!r} is turned on to")
    return notes
