"""The fit of a mixed network: EM, whose E-step is in closed form or else by Monte Carlo."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows
from beliefnet.data.chunks.resampling import subsample
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.inference.mixed.engine import MixedEngine
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.base import QueryableNet
from beliefnet.network.parameters import completions
from beliefnet.network.parameters.expectation import Cases
from beliefnet.network.parameters.mixed import MixedVector, NormalPrior, Pass, Refit
from beliefnet.network.parameters.starts import RESTARTS
from beliefnet.network.parameters.vector import ParameterVector
from beliefnet.optimize.em import TEXTBOOK, run_em
from beliefnet.optimize.multistart import FIRST_ROUND
from beliefnet.regression.node import side_by_side

_SAMPLE = 2000  # rows, enough to centre the numbers and to guess a start
_MONTE_CARLO_RESTARTS = 3  # fewer, since each runs to its end
_COPIES = 8  # of a row with gaps, which adds under 6% to the variance of an estimate
_COPIES_TO_REFIT = 3  # learning terms is slow, and with more it predicted no better
_DRAWN_ROWS = 20_000  # larger tables get fewer copies, down to two
_ROUGH = Effort(samples=64)  # for a likelihood that only judges a start
_LEAST_PASSES = 4  # of Monte Carlo EM, so that one unlucky step does not end it
_NEGLIGIBLE = 0.5  # log-likelihood: what moving one parameter by a standard error costs


class Search(NamedTuple):
    max_iter: int
    tol: float
    restarts: int | None
    seed: int
    least_gain: float = 0.0
    guess: bool = True
    """Whether there may be other starts than the network's own numbers."""


class State(NamedTuple):
    net: BayesNet
    vector: Floats


class MixedEM:
    """Learns the nodes of `tables`, the `Normal` nodes in `priors`, and the additive ones."""

    def __init__(
        self,
        net: BayesNet,
        cases: Cases,
        tables: ParameterVector,
        priors: Mapping[int, NormalPrior],
        refits: Mapping[int, Refit],
    ) -> None:
        self.cases, self.chunks = cases, cases.dataset.chunks
        self.sample = subsample(cases.dataset, _SAMPLE / cases.dataset.rows).collect()
        numbers = np.ma.masked_invalid(Evidence.of(self.sample.codes, self.sample.numbers).numbers)
        self.spread = np.ma.masked_equal(numbers.std(axis=1), 0).filled(1)
        self.layout = MixedVector(net, tables, priors, numbers.mean(axis=1).filled(0), self.spread)
        # A node is learned once and for all if every row that bears on it observes its family.
        self.uncertain = self.chunks.total(completions.uncertain, net.parent_indices) > 0
        self.refits = {v: refit for v, refit in refits.items() if self._has_gaps(net, v)}
        settled = {v: refit for v, refit in refits.items() if v not in self.refits}
        self.net = self._refitted(QueryableNet(net.distributions), settled, self.chunks)
        self.original = net

    def _has_gaps(self, net: BayesNet, v: int) -> bool:
        return bool(self.uncertain[[v, *net.parent_indices[v]]].any())

    def run(self, point: Floats, options: Search) -> tuple[BayesNet, Report]:
        """From this point of the tables and the other nodes' own numbers, or from guesses."""
        vector = self.layout.start(point)
        own = State(self.layout.network(self.net, vector), vector)
        first = None if self.refits else self.layout.step(*own, self.chunks)
        exact = first is not None and not first.inexact
        count = RESTARTS if exact else _MONTE_CARLO_RESTARTS
        starts = list(self._starts(own, options, count)) if options.guess else [own]
        if first is not None and exact:
            runs = [self._exact(own, first, starts, options)]
        else:
            runs = [self._monte_carlo(start, options) for start in starts]
        net, report = max(runs, key=lambda run: run[1].objective)
        report = replace(report, iterations=sum(run[1].iterations for run in runs))
        return self.original.replace(*net.distributions), report

    def _starts(self, own: State, options: Search, restarts: int) -> Iterator[State]:
        hidden = [own.net.variables[v] for v in np.flatnonzero(self.cases.hidden & self.uncertain)]
        many_peaks = hidden and options.max_iter > FIRST_ROUND
        count = options.restarts or (restarts if many_peaks else 1)
        symmetric = any(_has_no_effect(own.net, name) for name in hidden)
        may_replace = options.max_iter > TEXTBOOK and self.uncertain.any() and not hidden
        if not symmetric and not (may_replace and self._is_poor(own.net)):
            yield own
            count -= 1
        rng = np.random.default_rng(options.seed)
        for _ in range(count if self.uncertain.any() else 0):
            guess = self._advance(own, Chunks([completions.guessed(self.sample, own.net, rng)]))
            # One case of its own tables keeps possible what the sample lacks.
            guess.vector[: self.layout.tables.size] += own.vector[: self.layout.tables.size]
            yield State(self.layout.network(guess.net, guess.vector), guess.vector)

    def _is_poor(self, net: BayesNet) -> bool:
        """Whether independent normal numbers and uniform labels fit the sample better."""
        entropies = np.log([len(variable.states) for variable in net.domain])
        numeric = [variable.numeric for variable in net.domain]
        entropies[numeric] += np.log(self.spread * np.sqrt(2 * np.pi * np.e))
        plain = -entropies @ (self.sample.codes >= 0).sum(axis=1)
        rows = Evidence.of(self.sample.codes, self.sample.numbers)
        found = MixedEngine(net).log_evidence(rows, effort=_ROUGH)
        return bool(found.log_evidence.sum() < plain)

    def _advance(self, state: State, completed: Chunks[Any]) -> State:
        """The M-step on completed rows."""
        last = self.layout.step(*state, completed)
        net = self._refitted(state.net, self.refits, completed)
        return State(self.layout.network(net, last.onward, last), last.onward)

    def _refitted(
        self, net: BayesNet, refits: Mapping[int, Refit], chunks: Chunks[Rows]
    ) -> BayesNet:
        def family(v: int) -> tuple[int, list[Variable], Rows]:
            members = [*net.parent_indices[v], v]
            return v, [net.domain[m] for m in members], completions.family(chunks, net, members)

        def refit(family: tuple[int, list[Variable], Rows]) -> Distribution:
            v, variables, rows = family
            node = net.distributions[v]
            return refits[v](node, variables, rows) if len(rows) else node

        nodes = side_by_side(refit, map(family, refits), len(refits), self.cases.dataset.rows)
        return net.replace(*nodes) if nodes else net

    def _exact(
        self, own: State, first: Pass, starts: list[State], options: Search
    ) -> tuple[BayesNet, Report]:
        impossible = first.tables.expected.impossible
        if impossible == self.cases.dataset.rows:
            raise DataError("every row has probability zero under the distributions that are fixed")

        def step(vector: Floats) -> tuple[float, Floats, Pass]:
            here = first
            if not np.array_equal(vector, own.vector):
                here = self.layout.step(self.layout.network(own.net, vector), vector, self.chunks)
            lost = here.tables.expected.impossible > impossible or here.inexact
            return -np.inf if lost else here.objective, here.onward, here

        labels = self.layout.tables.parts[0].net
        if self.uncertain.any() or len(labels.factor_graph) > len(labels.domain):
            stopping: Any = {"max_iter": options.max_iter, "tol": options.tol}
            vectors = [start.vector for start in starts]
            vector, report, last = run_em(step, vectors, valid=self.layout.valid, **stopping)
            if np.array_equal(vector, own.vector):  # which has no sums
                vector = last.onward
        else:  # one M-step is the answer
            objective, _, last = step(vector := first.onward)
            report = Report("counts", 1, objective, True, (objective,))
        likelihood, _, impossible, _ = last.tables.expected
        details = {"impossible_rows": impossible, "log_likelihood": float(likelihood)}
        return self.layout.network(own.net, vector, last), replace(report, details=details)

    def _monte_carlo(self, start: State, options: Search) -> tuple[BayesNet, Report]:
        """Every pass draws with the same seed, so that the passes settle. The best is kept."""
        weight, rows = self.cases.weight, self.cases.dataset.rows
        copies = _COPIES_TO_REFIT if self.refits else _COPIES
        unit = max(min(1, weight / rows) / copies, weight / max(_DRAWN_ROWS, 2 * rows))
        completed: Chunks[Any]
        state = best = start
        details = {"log_likelihood": -np.inf}

        def passes() -> Iterator[float]:
            nonlocal state, completed, best
            while True:
                completed = self.chunks.map(completions.drawn, state.net, unit, options.seed)
                likelihood, impossible = completed.total(attrgetter("tally"))
                # An M-step that chooses other terms can lose much. The start was not learned.
                if likelihood >= details["log_likelihood"] or best is start:
                    best = state
                    details.update(impossible_rows=impossible, log_likelihood=float(likelihood))
                yield float(likelihood)
                state = self._advance(state, completed)

        report = run_monte_carlo_em(passes(), options.max_iter, options.tol, options.least_gain)
        if best is state and not report.converged:  # the last draws have not been used yet
            best = self._advance(state, completed)
        return best.net, replace(report, objective=details["log_likelihood"], details=details)


def run_monte_carlo_em(
    passes: Iterator[float], max_iter: int, tol: float, least_gain: float = 0.0
) -> Report:
    """Take passes, each of which gives its estimate of the log-likelihood, until they settle."""
    trace: list[float] = []
    settled = False
    with progress.task("Fitting (monte-carlo em)") as tell:
        for likelihood in islice(passes, max_iter):
            is_slight = bool(trace) and abs(likelihood - trace[-1]) < least_gain
            trace.append(likelihood)
            tell(status=f"objective {likelihood:,.3f}")
            if settled := is_slight or has_settled(trace, tol):
                break
    return Report("monte-carlo em", len(trace), trace[-1], settled, tuple(trace))


def has_settled(trace: list[float], tol: float) -> bool:
    """Whether the later half of the passes has gained next to nothing, or no more than its noise.

    Exact steps never fall, so the falls measure that noise.
    """
    later = trace[(len(trace) - 1) // 2 :]
    gain, noise = later[-1] - later[0], -np.diff(later).min(initial=0)
    tolerance = tol * abs(trace[-1])
    if len(trace) < _LEAST_PASSES:
        return len(trace) > 1 and abs(gain) < max(_NEGLIGIBLE / 10, tolerance)
    return bool(gain <= max(_NEGLIGIBLE, 2 * noise, tolerance))


def _has_no_effect(net: BayesNet, name: str) -> bool:
    """Whether its children are the same whatever its value. EM would never leave such a start."""
    for child in map(net.distribution, net.children(name)):
        if isinstance(child, Table):
            arrays = [(child.numbers, child.parents)]
        elif isinstance(child, Numeric | Softmax):
            parts = [child.scores] if isinstance(child, Softmax) else child.parts.values()
            arrays = [(term.values, term.parents) for part in parts for term in part.terms]
        else:
            return False
        if any(name in axes and np.ptp(array, axes.index(name)).any() for array, axes in arrays):
            return False
    return True
