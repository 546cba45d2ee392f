"""Each kind of distribution as a matrix of numbers to learn, with a column for each state."""

from collections.abc import Iterator

import numpy as np

from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.deterministic import Deterministic
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.noisy import NoisyMax, NoisyOr
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.graphical.tree_table import TreeTable


def is_learnable(item: Distribution) -> bool:
    return not isinstance(item, Deterministic)


def numbers_of(item: Distribution) -> Floats:
    """Rows of probabilities or, for a softmax node, of scores."""
    if isinstance(item, NoisyMax):
        return np.vstack([item.background, *item.effects])
    if isinstance(item, Softmax):
        return np.vstack([item.bias, *item.weights])
    assert isinstance(item, Table | TreeTable)
    return item.probabilities.reshape(-1, len(item.states))


def rebuilt(item: Distribution, numbers: Floats, counts: Floats | None = None) -> Distribution:
    """The same distribution with other numbers."""
    head = item.name, item.variable
    if isinstance(item, Table):
        shape = item.probabilities.shape
        kept = None if counts is None else counts.reshape(shape)
        return Table(*head, numbers.reshape(shape), item.parents, kept)
    if isinstance(item, TreeTable):
        assert counts is not None
        return item.with_counts(np.where(counts.any(axis=1, keepdims=True), counts, numbers))
    assert isinstance(item, NoisyMax | Softmax)
    old = item.weights if isinstance(item, Softmax) else item.effects
    parts = np.split(numbers, np.cumsum([1, *map(len, old)]))[1:-1]
    if isinstance(item, NoisyOr):
        return NoisyOr(*head, [part[:, 1] for part in parts], item.parents, numbers[0, 1], counts)
    if isinstance(item, NoisyMax):
        return NoisyMax(*head, parts, item.parents, numbers[0], counts, item.descending)
    return Softmax(*head, parts, item.parents, numbers[0], counts)


def wiring(net: BayesNet, v: int) -> Iterator[tuple[Ints, Ints]]:
    """Where the probabilities of variable v go in `net.factor_graph.values`.

    Each pair holds places there, and places in the flattened `numbers_of`. An entry of the graph
    is the sum of the probabilities wired to it.
    """
    item, graph = net.distributions[v], net.factor_graph
    size = len(item.states)
    if isinstance(item, Table):
        sources = np.arange(item.probabilities.size)
        yield graph.value_starts[v] + sources, sources
    elif isinstance(item, TreeTable):
        chain = item.chain(net.parent_variables(item.name))
        for start, (_, leaves) in zip(_link_starts(net, v, len(chain)), chain):
            rows = np.flatnonzero(leaves >= 0)[:, None]
            columns = np.arange(size)
            yield start + rows * size + columns, leaves.ravel()[rows] * size + columns
    else:
        assert isinstance(item, NoisyMax)
        first, *others = _link_starts(net, v, len(item.effects) + 1)
        yield first + np.arange(size), np.arange(size)
        row = 1
        for start, effect in zip(others, item.effects):
            before, state, level = np.indices((size, *effect.shape))
            after = (np.minimum if item.descending else np.maximum)(before, level)
            yield (
                start + (before * len(effect) + state) * size + after,
                (row + state) * size + level,
            )
            row += len(effect)


def _link_starts(net: BayesNet, v: int, links: int) -> Ints:
    """The inner links are numbered in a row, and the last of them feeds factor v."""
    graph = net.factor_graph
    end = int(graph.scope(v).max()) + 1
    return graph.value_starts[[*range(end - links + 1, end), v]]
