"""Learning the numbers of one block, by EM or by gradient."""

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Floats
from beliefnet.network.parameters.fit import FitOptions
from beliefnet.optimize.em import run_em
from beliefnet.optimize.gradient import run_gradient
from beliefnet.relational.language.syntax import MEAN, NOISY_OR, WEIGHTED_MEAN, RuleBlock
from beliefnet.relational.learning import kernels
from beliefnet.relational.learning.terms import TrainingCases
from beliefnet.relational.parameters import BlockParameters


class ConditionalLikelihood:
    """The conditional likelihood of a block's known cases, as a function of one flat vector.

    `theta` holds each statement's cells, then the weights or (1 - leak, leak). It falls into
    rows that each sum to 1. The objective is the log-likelihood less a smoothing term, which is
    zero where every row is the background and the weights are equal. `smoothing` is the
    number of cases with which the background pulls on each row of a table.
    """

    def __init__(self, cases: TrainingCases, block: RuleBlock, smoothing: float = 1.0) -> None:
        self.cases, self.block = cases, block
        parts = [cases.terms(block, index) for index in range(len(block.statements))]
        self.offsets = offsets([len(part.prior) for part in parts])
        """Where each statement's cells start in `theta`."""
        self.top = int(self.offsets[-1])
        first_terms = offsets([len(part.cells) for part in parts])
        self.terms = kernels.BlockTerms(
            starts=np.stack([part.starts + at for part, at in zip(parts, first_terms)]),
            cells=np.concatenate([part.cells + at for part, at in zip(parts, self.offsets)]),
            shares=np.concatenate([part.shares for part in parts]),
            top=self.top,
            background=cases.background[cases.labels],
            noisy=np.array([*block.rules[1:], block.rule]) == NOISY_OR,
            on=cases.labels == 1,
        )
        weights = np.full(2, 0.5) if block.rule == NOISY_OR else np.ones(len(parts))
        priors = (
            part.prior if statement.copies else part.prior * smoothing
            for part, statement in zip(parts, block.statements)
        )
        self.prior = np.concatenate([*priors, weights])
        first_rows = offsets([part.height for part in parts])
        rows = [part.rows + at for part, at in zip(parts, first_rows)]
        self.rows = np.concatenate([*rows, np.full(len(weights), first_rows[-1])])
        self.centre = self.normalised(self.prior)
        self.free_weights = 0 if block.rule == MEAN else len(weights) - 1
        self.free = sum(part.free for part in parts) + self.free_weights
        self.counted: Bools = np.ones(len(cases), np.bool_)
        """The cases to learn from."""

    def on_cases(self, counted: Bools) -> Self:
        """The likelihood of only some of the cases. It still scores them all."""
        part = copy.copy(self)
        part.counted = counted
        return part

    def totals(self, values: Floats) -> Floats:
        """For each cell, the sum over its row."""
        return np.bincount(self.rows, values)[self.rows]

    def normalised(self, values: Floats) -> Floats:
        return values / self.totals(values)

    def expect(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """One pass: each case's log probability, the expected counts, the statements' exposures."""
        logs = np.empty(len(self.counted))
        counts = np.zeros(len(theta))
        exposure = np.zeros(len(self.block.statements))
        one_pass = kernels.pass_of_noisy_or if self.block.noisy else kernels.pass_of_means
        one_pass(self.terms, theta, self.counted, logs, counts, exposure)
        return logs, counts, exposure

    def _ratio(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The objective, and the numerators and denominators of the M-step."""
        logs, counts, exposure = self.expect(theta)
        if self.block.rule == MEAN:
            counts[self.top :] = 0
        counts += self.prior
        totals = self.totals(counts)
        if self.block.rule == WEIGHTED_MEAN:
            totals[self.top :] = exposure + len(exposure)
        smoothing = (self.prior * np.log(theta / self.centre)).sum()
        return float(logs.sum(where=self.counted) + smoothing), counts, totals

    def step(self, theta: Floats) -> tuple[float, Floats]:
        """One iteration of EM."""
        objective, counts, totals = self._ratio(theta)
        counts /= totals
        counts[self.top :] /= counts[self.top :].sum()
        return objective, counts

    def _softmax(self, logits: Floats) -> Floats:
        return self.normalised(np.exp(logits * self._scale))

    @cached_property
    def _scale(self) -> Floats:
        """Logits are scaled by their expected counts, so that all have about the same curvature."""
        return self._ratio(self.centre)[1] ** -0.5

    def gradient(self, logits: Floats) -> tuple[float, Floats]:
        """The objective and its gradient, which the same expected counts give."""
        with np.errstate(all="ignore"):
            theta = self._softmax(logits)
            objective, counts, totals = self._ratio(theta)
            gradient = (counts - theta * totals) * self._scale
        return objective if np.isfinite(objective) else -np.inf, gradient

    def _starts(self, settings: FitOptions) -> Iterator[Floats]:
        yield self.centre
        rng = np.random.default_rng(settings.seed)
        for _ in range(1, settings.restarts or 1):
            start = self.normalised(rng.gamma(2.0, size=len(self.prior)))
            start[self.top :] = self.centre[self.top :]
            yield start

    def maximise(self, settings: FitOptions, start: Floats | None = None) -> tuple[Floats, Report]:
        starts = self._starts(settings) if start is None else iter([start])
        stopping: dict[str, Any] = {"max_iter": settings.max_iter, "tol": settings.tol}
        if settings.method != "gradient":
            return run_em(self.step, starts, **stopping)[:2]
        starts = (np.log(start) / self._scale for start in starts)
        logits, report = run_gradient(self.gradient, starts, **stopping)
        return self._softmax(logits), report

    def parameters(self, theta: Floats) -> BlockParameters:
        theta = self.normalised(theta)
        spans = enumerate(pairwise(self.offsets))
        tables = tuple(self.cases.table(self.block, i, theta[a:b]) for i, (a, b) in spans)
        variable, background = self.cases.variable, self.cases.background
        return BlockParameters(variable, background, theta[self.top :], tables, self.free)
