"""Learning a graph from a table with gaps: Friedman's structural EM."""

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
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.expectation import Cases, complete
from beliefnet.network.parameters.fit import count_tables, fit_network
from beliefnet.network.parameters.priors import Prior
from beliefnet.network.structure.scores import Score

M = TypeVar("M")
D = TypeVar("D")
Search = Callable[[Dataset, Parents | None], Parents]
"""The best graph for a dataset, from a graph to start at."""

_ROUNDS = 20
_LEAST_GAIN = 1e-4  # relative; a round that gains less does not call for more
_ROUNDING = 1e-9
_MOST_BOLDNESS = 8
_PASSES_PER_ROUND = 3
_COMPLETED_ROWS = 1 << 16  # small tables are completed many times over, up to about this size
_MOST_COPIES = 32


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


def learn_with_gaps(
    dataset: Dataset,
    search: Search,
    *,
    score: Score | None = None,
    prior: Prior = None,
    seed: int = 0,
    **options: Any,
) -> BayesNet:
    """Alternate between the expected counts under a model, and a search on those counts.

    The search needs counts for families that the model does not have, so they are estimated
    from completions of each row. Graphs are then compared by the exact likelihood of what was
    observed, less the penalty of `score`. The options are those of `fit_network`.
    """
    cases = Cases(dataset)
    # A gap in a variable with one state hides nothing, but would make it look like a good parent.
    constant = np.array([len(variable.states) == 1 for variable in dataset.variables])
    if (constant & cases.gappy).any():
        dataset = replace(dataset, chunks=dataset.chunks.map(_filled, constant))
        cases = Cases(dataset)
    score = Score() if score is None or score.name in ("k2", "bdeu") else score
    penalty = score.penalty(cases.weight)
    # No copy weighs more than one case if that can be had, or its noise would pass for signal.
    copies = min(max(_COMPLETED_ROWS / max(dataset.rows, 1), 1), _MOST_COPIES)
    unit = min(cases.weight / max(dataset.rows, 1) / int(copies), max(1, cases.weight / (1 << 20)))

    # Completions show an arc that the model lacks only in the rows that observe both its ends.
    # Every other round therefore counts each row for more; the next takes back what was too bold.
    observed = 1 - int(cases.gaps.sum()) / max(int(cases.gappy.sum()) * dataset.rows, 1)
    boldness = [1.0] if observed > 0.97 else [1 / max(observed**2, 1 / _MOST_BOLDNESS), 1.0]
    passes = 0

    def completion(scale: float, net: BayesNet) -> Dataset:
        nonlocal passes
        passes += 1
        return complete(net, cases, unit, scale, seed)

    def fit(parents: Parents, completed: Dataset) -> Scored[BayesNet]:
        nonlocal passes
        start = count_tables(Counter(completed), parents, prior)
        net = fit_network(start, cases, prior=prior, max_iter=_PASSES_PER_ROUND, tol=1e-6)
        assert net.report
        passes += net.report.iterations
        reached = net.report.details["log_likelihood"] - penalty * net.free_parameters
        return Scored(net, parents, float(reached))

    completions = [partial(completion, scale) for scale in boldness]
    first = fit(search(dataset, None), dataset)
    best, trace, converged = structural_em(first, completions, search, fit)
    final = fit_network(best, cases, prior=prior, seed=seed, **options)
    report = final.report
    assert report
    return final.with_report(
        replace(
            report,
            method="structural em",
            iterations=passes + report.iterations,
            converged=converged and report.converged,
            details=report.details | {"graph_scores": trace},
        )
    )


def _filled(rows: Rows, constant: Bools) -> Rows:
    return replace(rows, codes=np.where(constant[:, None], np.int16(0), rows.codes))
