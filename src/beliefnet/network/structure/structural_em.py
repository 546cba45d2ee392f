"""Learning a graph from data with gaps: Friedman's (1997) structural EM."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge
from beliefnet.core.graph import Parents
from beliefnet.core.types import Bools
from beliefnet.data.chunks.dataset import Rows, effective_cells
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter, families_of
from beliefnet.network.parameters.expectation import Cases, complete
from beliefnet.network.parameters.fit import count_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scorer import Scorer, closest_pairs
from beliefnet.network.structure.scores import AIC
from beliefnet.network.structure.search import FoundGraph
from beliefnet.network.structure.search.bounded import pair_gains
from beliefnet.network.structure.spec import WIDE, SearchSpec

M = TypeVar("M")
D = TypeVar("D")

_ROUNDS = 20  # a cap; most tables settle within a few
_ROUNDING, _LEAST_GAIN = 1e-9, 1e-4  # relative; a smaller gain is none, or does not call for more
_ROUGH_FIT: dict[str, Any] = {"max_iter": 3, "tol": 1e-6}  # from counts, enough to rank graphs
# Small tables are completed many times over, so that the completions' noise is no signal.
_COMPLETED_ROWS, _COMPLETED_CELLS, _MOST_COPIES = 1 << 16, 1 << 22, 32
_MOST_COMPLETED_ROWS = 1 << 20  # for the same reason a copy weighs at most one case, up to here
_NEARLY_COMPLETE = 0.97  # observed share, above which completions hardly weaken an arc
_MOST_WEIGHT_SCALE = 8  # beyond this, the noise of completions brings more arcs than it finds
_CANDIDATES = 20  # for each variable of a wide table, after the first search
_THINNER_PARENTS = 3  # the first limit that is tried when a graph is too wide for EM


class Scored(NamedTuple, Generic[M]):
    """A fitted model, with its graph."""

    model: M
    parents: Parents
    score: float
    """The log-likelihood of what was observed, less a penalty for the parameters."""


def structural_em(
    first: Scored[M],
    completions: Sequence[Callable[[M], D]],
    search: Callable[[D, Parents], Parents],
    fit: Callable[[Parents, D], Scored[M]],
    rounds: int = _ROUNDS,
) -> tuple[M, list[float], bool]:
    """Complete the data under the model, search the completed data for a graph, fit it, repeat.

    The ways of completing take turns, until each has failed to gain or a graph is too wide to fit.
    Returns the best model, the score of each that led in its time, and whether they converged.
    """
    current, best, trace = first, first.model, [first.score]
    idle = 0  # rounds since a real gain
    with progress.task("Structural EM") as advance, suppress(TooLarge):
        for completion in islice(cycle(completions), rounds):
            completed = completion(current.model)
            parents = search(completed, current.parents)
            if list(map(set, parents)) != list(map(set, current.parents)):
                current = fit(parents, completed)
            gain = current.score - trace[-1]
            if gain > _ROUNDING * abs(current.score):
                best = current.model
                trace.append(current.score)
            idle = 0 if gain > _LEAST_GAIN * abs(current.score) else idle + 1
            if idle == len(completions):
                break
            advance(status=f"score {trace[-1]:,.1f}")
    return best, trace, idle == len(completions)


def learn_with_gaps(spec: SearchSpec, prior: Prior, **options: Any) -> tuple[BayesNet, FoundGraph]:
    """A network, and the last search's outcome. The options are those of `fit_network`."""
    # A gap in a variable with one state hides nothing, but would make it look like a good parent.
    dataset = spec.cases.dataset
    constant = np.array([len(variable.states) == 1 for variable in dataset.variables])
    if (constant & spec.cases.gappy).any():
        filled = replace(dataset, chunks=dataset.chunks.map(_filled, constant))
        spec = replace(spec, cases=Cases(filled))
    notes: tuple[str, ...] = ()
    while True:
        learner = _NetworkEM(spec, prior)
        try:
            return learner.run(notes, options), learner.found
        except TooLarge:
            # EM needs exact inference over each row's gaps, which a thinner graph makes cheaper.
            most = min(max(map(len, learner.found.parents)) - 1, _THINNER_PARENTS)
            if not 1 <= most < spec.constraints.max_parents:
                raise
        spec = replace(spec, constraints=replace(spec.constraints, max_parents=most), start=None)
        notes = (f"max_parents was lowered to {most}, so that inference over the gaps stays exact",)


class _NetworkEM:
    """The steps of structural EM for a table.

    The search needs counts for families that the model does not have, so they are estimated from
    completions of each row. Graphs are then compared by the exact likelihood of what was observed.
    """

    def __init__(self, spec: SearchSpec, prior: Prior) -> None:
        self.spec, self.cases, self.prior = spec, spec.cases, prior
        self.found = spec.search(spec.cases.counter)
        self.passes = self.found.passes
        if spec.algorithm.automatic and len(self.found.parents) > WIDE:
            self.spec = replace(spec, constraints=_near(spec, self.found.parents))

    def run(self, notes: tuple[str, ...], options: dict[str, Any]) -> BayesNet:
        first = self.fit(self.found.parents, self.cases.counter)
        completions = [partial(self.complete, scale) for scale in self.weight_scales()]
        best, trace, converged = structural_em(first, completions, self.search, self.fit)
        net = fit_network(best, self.cases, prior=self.prior, **options)
        assert net.report
        report = replace(
            net.report,
            method="structural em",
            iterations=self.passes + net.report.iterations,
            converged=converged and net.report.converged,
            notes=(*net.report.notes, *notes),
            details=net.report.details | {"graph_scores": trace},
        )
        return net.with_report(report)

    def weight_scales(self) -> list[float]:
        """Completions show an arc that the model lacks only in the rows that observe both its ends.

        Every other round therefore counts each row for more; the next takes back any excess.
        """
        cells = int(self.cases.gappy.sum()) * self.cases.dataset.rows
        observed = 1 - int(self.cases.gaps.sum()) / max(cells, 1)
        if observed > _NEARLY_COMPLETE:
            return [1.0]
        return [1 / max(observed**2, 1 / _MOST_WEIGHT_SCALE), 1.0]

    def complete(self, weight_scale: float, net: BayesNet) -> Counter:
        rows, weight = self.cases.dataset.rows, self.cases.weight
        completed_rows = min(_COMPLETED_ROWS, _COMPLETED_CELLS / len(net.domain))
        copies = int(np.clip(completed_rows / rows, 1, _MOST_COPIES))
        unit = min(weight / rows / copies, max(1, weight / _MOST_COMPLETED_ROWS))
        self.passes += 1
        return Counter(complete(net, self.cases, unit, weight_scale, self.spec.seed))

    def search(self, completed: Counter, start: Parents) -> Parents:
        self.found = self.spec.search(completed, start)
        self.passes += self.found.passes
        return self.found.parents

    def fit(self, parents: Parents, counter: Counter) -> Scored[BayesNet]:
        start = count_tables(counter, parents, self.prior)
        net = fit_network(start, self.cases, prior=self.prior, **_ROUGH_FIT)
        assert net.report
        self.passes += net.report.iterations
        parameters = _effective_parameters(self.cases, net)
        penalty = self.spec.score.likelihood_penalty(self.cases.weight) * parameters
        return Scored(net, parents, float(net.report.details["log_likelihood"] - penalty))


def _effective_parameters(cases: Cases, net: BayesNet) -> float:
    """Those of a network of tables, each counted at its design effect."""
    if not cases.dataset.survey:
        return net.free_parameters
    families = families_of(net.parent_indices)
    sizes = cases.counter.sizes[families]
    effects = np.append(cases.dataset.design_effects, 1)[families]
    rows = effective_cells(sizes[:, 1:], effects[:, 1:])
    return float((effective_cells(sizes, effects) - rows).sum())


def _near(spec: SearchSpec, parents: Parents) -> Constraints:
    """Only the arcs between the closest pairs, and those within two steps in this graph."""
    constraints = spec.constraints
    arcs = constraints.first_graph(parents)
    gains = pair_gains(Scorer(spec.cases.counter, AIC()), constraints.allowed)
    near = closest_pairs(gains, _CANDIDATES)
    for v, joined in enumerate(arcs | arcs.T):
        group = [v, *np.flatnonzero(joined)]
        near[np.ix_(group, group)] = True
    return replace(constraints, allowed=constraints.allowed & near)


def _filled(rows: Rows, constant: Bools) -> Rows:
    return replace(rows, codes=np.where(constant[:, None], np.int16(0), rows.codes))
