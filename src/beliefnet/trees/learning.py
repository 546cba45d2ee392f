"""From a table's examples to the nodes of a tree."""

import math

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.trees.features import Examples, thresholds
from beliefnet.trees.growing import Tree, grow_tree
from beliefnet.trees.nodes import Nodes
from beliefnet.trees.pruning import pruned, whole


def learn_nodes(
    examples: Examples, ratio: bool, multiway: bool, prune: bool, min_leaf: float, depth: int | None
) -> tuple[Nodes, int]:
    """The nodes, and the number of leaves that there were before pruning."""
    features, target, weights, *_ = examples
    grown = grow_tree(
        [feature.column for feature in features], target.column, weights,
        ratio=ratio, multiway=multiway, min_leaf=min_leaf, max_depth=depth,
    )  # fmt: skip
    if not grown.counts[0].any():
        raise DataError(f"no row has both a value of {target.variable.name!r} and some weight")
    return _nodes(pruned(grown) if prune else whole(grown), examples), int((grown.width == 0).sum())


def _nodes(tree: Tree, examples: Examples) -> Nodes:
    threshold = np.zeros(len(tree.column))
    for index in np.unique(tree.column[tree.width > 0]):
        variable, _, values = examples.features[index]
        if values is not None:
            at = tree.column == index
            ends = values[tree.low[at]], values[tree.high[at]]
            threshold[at] = thresholds(*ends, variable.unit == "date")
    sizes = [0 if column.ordered else column.size for _, column, _ in examples.features]
    states = np.array([*sizes, 0])[tree.column]
    picked = np.arange(states.sum()) + (tree.low - states.cumsum() + states).repeat(states)
    bits = np.maximum(tree.gain, 0) / tree.counts.sum(axis=1) / math.log(2)
    routes = tree.routes[picked].astype(np.int64)
    return Nodes(
        tree.column, tree.width, threshold, routes, tree.counts, bits, np.array(sizes, np.int64)
    )
