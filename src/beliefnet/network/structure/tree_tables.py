"""Learning a tree-shaped table, for a child with many parents and thin data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefnet.core.grouping import distinct
from beliefnet.core.types import Codes, Floats
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.tree_table import TreeTable
from beliefnet.trees.growing import Column, grow_tree
from beliefnet.trees.pruning import pruned, smoothed


def _family_rows(rows: Rows, family: list[int]) -> tuple[Codes, Floats]:
    return distinct(rows.codes[family], rows.weights)[:2]


def learn_tree_table(dataset: Dataset, child: int, parents: Sequence[int]) -> TreeTable:
    """A pruned tree for `child`. Its parents are those among `parents` that it tests."""
    family = [*parents, child]
    pieces = dataset.chunks.each(_family_rows, family)
    codes, weights = next(pieces)
    for more, heavier in pieces:  # memory follows the distinct rows of the family
        codes, weights, _ = distinct(np.hstack([codes, more]), np.append(weights, heavier))
    variables = [dataset.variables[index] for index in family]
    *columns, target = (
        Column(row, len(variable.states), variable.edges is not None)
        for row, variable in zip(codes, variables)
    )
    # With few parents to pick from, chance gets in more easily, so parameters cost as in AIC.
    tree = pruned(grow_tree(columns, target, weights), price=1.0)
    counts = smoothed(tree.counts)
    nodes: list[Any] = []
    leaves, stack = [], [0]
    while stack:
        node = stack.pop()
        if not tree.width[node]:
            nodes.append(counts[node] / counts[node].sum())
            leaves.append(node)
            continue
        parent, low = variables[tree.column[node]], tree.low[node]
        if parent.edges is None:
            route = tree.routes[low : low + len(parent.states)]
        else:
            route = (np.arange(len(parent.states)) > (low + tree.high[node]) / 2).astype(np.int16)
        # The heaviest branch comes last, since it takes the states that are not named.
        children = tree.first[node] + np.arange(tree.width[node])
        order = np.argsort(counts[children].sum(axis=1), kind="stable")
        cases = [[parent.states[s] for s in np.flatnonzero(route == b)] for b in order[:-1]]
        nodes.append({"test": parent.name, "cases": cases})
        stack += reversed(children[order].tolist())
    tested = [variables[index].name for index in np.unique(tree.column[tree.width > 0])]
    return TreeTable(variables[-1].name, variables[-1], nodes, tested, counts[leaves])
