"""A rough network in a few passes, for the columns that are not the target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beliefnet.core.types import Bools, Floats
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.graphical.additive import Additive, Column, Term, columns_of
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import Scale
from beliefnet.network.counting.counter import Counter
from beliefnet.network.parameters.fit import family_tables
from beliefnet.network.structure.constraints import Constraints, parents_of
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.gaps import first_completion
from beliefnet.network.structure.mixed.graphs import labels_first
from beliefnet.network.structure.mixed.sample import bounded_sample
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import BIC
from beliefnet.network.structure.search.hill_climbing import k2_search
from beliefnet.regression.node import learn_node
from beliefnet.regression.pieces import step_of

_ROWS = 10_000  # enough for two slopes
_PARENTS = 2
_MOST_LOOPY = 32  # labels; more get one parent each, since two would make their cliques large
_POINTS = 17  # of a number's scale
_LEAST_VARIANCE = 1e-4  # of a latent point, whose scale is only a rough one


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
            nodes[v] = _linear_node(scorer, v, graph[v], columns[domain[v].name])
        for v in np.flatnonzero(~numeric & ~tabled & used).tolist():
            nodes[v] = _required_node(completed, design, v, graph[v])
    return [nodes[v] for v in sorted(nodes)]


def _grown(scorer: Scorer, constraints: Constraints, allowed: Bools, most: int) -> Bools:
    """The required arcs, and the best of those allowed. Each call uses the same order."""
    limited = replace(constraints, allowed=allowed, max_parents=min(most, constraints.max_parents))
    return k2_search(scorer, limited, constraints.required)


def _linear_node(
    scorer: AdditiveScorer, child: int, parents: Sequence[int], column: Column
) -> Numeric:
    design, covariance = scorer.design, scorer.covariance
    variable, own = design.variables[child], design.starts[child]
    inputs = np.flatnonzero(np.isin(design.owners[: len(covariance)], parents))
    # The scale makes the observed rows standard normal, which their scores are not where tied.
    seen = np.sort(np.asarray(column.numbers)[column.codes == 0])
    scores = design.scales[child](seen) if len(seen) else np.zeros(1)
    centre, spread = scores.mean(), scores.std() or 1.0
    among = covariance[np.ix_(inputs, inputs)] + 1e-9 * np.eye(len(inputs))
    # Rows with a word stand at 0, which dilutes the number's moments.
    share = max(len(seen), 1) / max(int((column.codes >= 0).sum()), 1)
    shared = covariance[inputs, own] / spread / share
    slopes = np.linalg.solve(among, shared)
    terms = tuple(_term(design, v, slopes[design.owners[inputs] == v]) for v in sorted(parents))
    bias = (scorer.means[own] / share - centre) / spread - slopes @ scorer.means[inputs]
    variance = covariance[own, own] / spread**2 / share - slopes @ shared
    mean, log_sd = Additive(np.array([bias]), terms), np.log(max(variance, _LEAST_VARIANCE)) / 2
    words = None
    if variable.words:
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(variable.states))
        words = Additive(np.log(counts + 1 / len(counts)))
    names = [design.variables[v].name for v in parents]
    scale = _marginal_scale(seen)
    return Numeric(variable.name, variable, names, mean, log_sd, scale, words, scorer.cases)


def _term(design: Design, parent: int, slopes: Floats) -> Term:
    """From the coefficients of the parent's block."""
    variable, levels = design.variables[parent], design.levels[parent]
    effects = np.zeros(len(variable.states))
    effects[levels] = slopes[len(slopes) - len(levels) :]
    if not variable.numeric:
        return Term(variable.name, effects[:, None])
    knots, scores = design.scales[parent]
    values = np.append(slopes[0] * scores, effects[1:])
    return Term(variable.name, values[:, None], {variable.name: knots})


def _marginal_scale(seen: Floats) -> Scale | None:
    """From a standard normal to the quantiles of sorted numbers. Equal ones make an atom."""
    from scipy.special import ndtr, ndtri

    if not len(seen):
        return None
    reach = -ndtri(0.5 / (len(seen) + 1))
    latent = np.linspace(-reach, reach, _POINTS)
    values = seen[(ndtr(latent) * len(seen)).astype(np.int64)]
    tail = (seen[-1] - seen[0]) / (2 * reach) or max(abs(seen[0]) * 1e-6, 1e-6)
    latent, values = (
        np.r_[-reach - 1, latent, reach + 1],
        np.r_[seen[0] - tail, values, seen[-1] + tail],
    )
    return Scale(latent, values, step_of(np.unique(seen)), float(seen[0]), float(seen[-1]))


def _required_node(rows: Rows, design: Design, child: int, parents: Sequence[int]) -> Distribution:
    """A label that the user has given a number as a parent."""
    domain = design.variables
    columns, above = columns_of(domain, rows.codes, rows.numbers), [domain[v] for v in parents]
    names = [parent.name for parent in above]
    return learn_node(domain[child], above, columns, rows.weights, keep=names).distribution
