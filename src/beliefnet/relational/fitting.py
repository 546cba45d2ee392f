"""Learning the numbers of one block, by EM or by gradient."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.checks import whole
from beliefnet.core.errors import unknown
from beliefnet.core.report import Report
from beliefnet.core.types import Bools, Floats
from beliefnet.optimize.em import run_em
from beliefnet.relational import kernels
from beliefnet.relational.syntax import MEAN, NOISY_OR, WEIGHTED_MEAN, Block
from beliefnet.relational.tables import Parameters
from beliefnet.relational.terms import Cases

METHODS = ("em", "gradient")


@dataclass(frozen=True)
class Settings:
    method: str = "em"
    max_iter: int = 500
    tol: float = 1e-8
    restarts: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        whole(self.restarts, "restarts", 1)
        whole(self.seed, "seed")


class Likelihood:
    """The conditional likelihood of a block's known cases, as a function of one flat vector.

    `theta` holds each statement's cells, then the weights or (1 - leak, leak). It falls into
    rows that each sum to 1. The objective is the log-likelihood less a smoothing term, which is
    zero where every row is the background and the weights are equal. `smoothing` is the
    number of cases with which the background pulls on each row of a table.
    """

    def __init__(self, cases: Cases, block: Block, smoothing: float = 1.0) -> None:
        self.cases, self.block = cases, block
        parts = [cases.terms(block, index) for index in range(len(block.statements))]
        self.offsets = offsets([len(part.prior) for part in parts])
        self.top = int(self.offsets[-1])
        terms = offsets([len(part.cells) for part in parts])
        heights = offsets([part.height for part in parts])
        self.starts = np.stack([part.starts + at for part, at in zip(parts, terms)])
        self.cells = np.concatenate([part.cells + at for part, at in zip(parts, self.offsets)])
        self.shares = np.concatenate([part.shares for part in parts])
        last = np.full(2, 0.5) if block.rule == NOISY_OR else np.ones(len(parts))
        priors = (
            it.prior * (1 if s.copies else smoothing) for it, s in zip(parts, block.statements)
        )
        self.prior = np.concatenate([*priors, last])
        rows = [part.rows + at for part, at in zip(parts, heights)]
        self.rows = np.concatenate([*rows, np.full(len(last), heights[-1])])
        self.centre = self.normalised(self.prior)
        self.free = sum(part.free for part in parts) + (len(last) - 1) * (block.rule != MEAN)
        self.background: Floats = cases.background[cases.labels]
        self.noisy = np.array([*block.rules[1:], block.rule]) == NOISY_OR
        self.counted: Bools = np.ones(len(cases), np.bool_)
        """The cases to learn from."""

    def totals(self, values: Floats) -> Floats:
        """For each cell, the sum over its row."""
        return np.bincount(self.rows, values)[self.rows]

    def normalised(self, values: Floats) -> Floats:
        return values / self.totals(values)

    def expect(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """One pass: each case's log probability, the expected counts, the statements' exposures."""
        counts, exposure = np.zeros(len(theta)), np.zeros(len(self.starts))
        logs = np.empty(len(self.counted))
        terms: tuple[Any, ...] = (self.top, self.starts, self.cells, self.shares)
        terms += (self.background, self.counted, counts, exposure, logs)
        if self.block.noisy:
            on = self.cases.labels == 1
            kernels.pass_of_noisy_or(theta, np.log(theta), self.noisy, on, *terms)
        else:
            kernels.pass_of_means(theta, *terms)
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

    def slope(self, logits: Floats) -> tuple[float, Floats]:
        """The objective and its gradient, which the same expected counts give."""
        with np.errstate(all="ignore"):
            theta = self._softmax(logits)
            objective, counts, totals = self._ratio(theta)
            gradient = (counts - theta * totals) * self._scale
        return objective if np.isfinite(objective) else -np.inf, gradient

    def _starts(self, settings: Settings) -> Iterator[Floats]:
        yield self.centre
        rng = np.random.default_rng(settings.seed)
        for _ in range(1, settings.restarts):
            start = self.normalised(rng.gamma(2.0, size=len(self.prior)))
            start[self.top :] = self.centre[self.top :]
            yield start

    def maximise(self, settings: Settings) -> tuple[Floats, Report]:
        origins, passes, tol = self._starts(settings), settings.max_iter, settings.tol
        if settings.method == "em":
            return run_em(self.step, origins, max_iter=passes, tol=tol)
        from beliefnet.optimize.gradient import run_gradient

        origins = (np.log(start) / self._scale for start in origins)
        logits, report = run_gradient(self.slope, origins, max_iter=passes, tol=tol)
        return self._softmax(logits), report

    def parameters(self, theta: Floats) -> Parameters:
        theta = self.normalised(theta)
        spans = enumerate(pairwise(self.offsets))
        tables = tuple(self.cases.table(self.block, i, theta[a:b]) for i, (a, b) in spans)
        cases = self.cases
        return Parameters(cases.variable, cases.background, theta[self.top :], tables, self.free)
