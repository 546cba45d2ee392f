"""Learning a graph from a table with gaps: Friedman's structural EM."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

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

Search = Callable[[Dataset, Parents | None], Parents]
"""The best graph for a dataset, from a graph to start at."""

_ROUNDS = 20
_LEAST_GAIN = 1e-4  # relative; a round that gains less does not call for more
_MOST_BOLDNESS = 8
_PASSES_PER_ROUND = 3
_COMPLETED_ROWS = 1 << 16  # small tables are completed many times over, up to about this size
_MOST_COPIES = 32


def structural_em(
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

    def fitted(parents: Parents, counter: Counter) -> tuple[BayesNet, float]:
        nonlocal passes
        start = count_tables(dataset, counter, parents, prior)
        net = fit_network(start, cases, prior=prior, max_iter=_PASSES_PER_ROUND, tol=1e-6)
        assert net.report
        passes += net.report.iterations
        return net, float(net.report.details["log_likelihood"] - penalty * net.free_parameters)

    net, reached = fitted(search(dataset, None), cases.counter)
    best, trace, idle = net, [reached], 0
    with progress.task("Structural EM") as advance, suppress(TooLarge):
        for scale in islice(cycle(boldness), _ROUNDS):
            completed = complete(net, cases, unit, scale, seed)
            parents = search(completed, net.parent_indices)
            passes, idle = passes + 1, idle + 1
            if list(map(set, parents)) != list(map(set, net.parent_indices)):
                net, reached = fitted(parents, Counter(completed))
            if (gain := reached - trace[-1]) > 1e-9 * abs(reached):
                best, trace = net, [*trace, reached]
                idle = 0 if gain > _LEAST_GAIN * abs(reached) else idle
            if idle == len(boldness):
                break
            advance(status=f"score {trace[-1]:,.1f}")

    final = fit_network(best, cases, prior=prior, seed=seed, **options)
    report = final.report
    assert report
    return final.with_report(
        replace(
            report,
            method="structural em",
            iterations=passes + report.iterations,
            converged=idle == len(boldness) and report.converged,
            details=report.details | {"graph_scores": trace},
        )
    )


def _filled(rows: Rows, constant: Bools) -> Rows:
    return replace(rows, codes=np.where(constant[:, None], np.int16(0), rows.codes))
