"""A rough network in a few passes, for the columns that are not the target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beliefnet.core.types import Bools
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.data.chunks.resampling import bounded_sample
from beliefnet.graphical.additive import columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.fit import family_tables
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.gaps import first_completion
from beliefnet.network.structure.mixed.graphs import labels_first
from beliefnet.network.structure.mixed.linear import number_node
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import BIC
from beliefnet.network.structure.search.hill_climbing import k2_search
from beliefnet.regression.node import learn_node

_ROWS = 10_000  # enough for two slopes
_PARENTS = 2
_MOST_LOOPY = 32  # labels; more get one parent each, since two would make their cliques large


def quick_network(
    dataset: Dataset, constraints: Constraints, skip: int | None = None
) -> list[Distribution]:
    """A node for each variable but `skip`, which is nobody's parent.

    A label is a table over earlier labels. A number is linear, on normal scales, in labels and
    earlier numbers.
    """
    domain = dataset.variables
    numeric = np.array([variable.numeric for variable in domain])
    used = np.arange(len(domain)) != skip
    allowed, required = constraints.allowed & np.outer(used, used), constraints.required & used
    constraints = labels_first(replace(constraints, required=required), np.flatnonzero(numeric))
    tabled = ~numeric & ~required[:, numeric].any(axis=1)

    counter = Counter(dataset)
    most = _PARENTS if tabled.sum() <= _MOST_LOOPY else 1
    arcs = _grown(Scorer(counter, BIC()), constraints, allowed & np.outer(tabled, ~numeric), most)
    families = [(v, *above) for v, above in enumerate(parents_of(arcs)) if tabled[v] and used[v]]
    nodes: dict[int, Distribution] = {}
    if families:
        nodes |= zip((family[0] for family in families), family_tables(counter, families))
    if (numeric & used).any():
        sample = bounded_sample(dataset, _ROWS)
        rows = sample.collect()
        design = Design.of(domain, rows)
        completed = first_completion(rows, design, 0)
        scorer = AdditiveScorer(replace(sample, chunks=Chunks([completed])), design, curves=False)
        graph = parents_of(_grown(scorer, constraints, allowed & numeric[:, None], _PARENTS))
        columns = columns_of(domain, rows.codes, rows.numbers)
        for v in np.flatnonzero(numeric & used).tolist():
            nodes[v] = number_node(scorer, v, graph[v], columns[domain[v].name])
        for v in np.flatnonzero(~numeric & ~tabled & used).tolist():
            nodes[v] = _required_node(completed, design, v, graph[v])
    return [nodes[v] for v in sorted(nodes)]


def _grown(scorer: Scorer, constraints: Constraints, allowed: Bools, most: int) -> Bools:
    """The required arcs, and the best of those allowed. Each call uses the same order."""
    limited = replace(constraints, allowed=allowed, max_parents=min(most, constraints.max_parents))
    return k2_search(scorer, limited, constraints.required)


def _required_node(rows: Rows, design: Design, child: int, parents: Sequence[int]) -> Distribution:
    """A label that the user has given a number as a parent."""
    domain = design.variables
    columns, above = columns_of(domain, rows.codes, rows.numbers), [domain[v] for v in parents]
    names = [parent.name for parent in above]
    return learn_node(domain[child], above, columns, rows.weights, keep=names).distribution
