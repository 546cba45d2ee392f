"""Tree-shaped tables (context-specific independence), for children with many parents."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from beliefnet.core import graph, progress
from beliefnet.core.grouping import distinct
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.tree_table import TreeTable
from beliefnet.network.counting.counter import Counter, padded
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.scores import AIC
from beliefnet.trees.growing import TreeColumn, grow_tree
from beliefnet.trees.nodes import Nodes
from beliefnet.trees.pruning import pruned
from beliefnet.trees.splitting import GrowthOptions

N = TypeVar("N", bound=BayesNet)
_FURTHER = 3  # parents on offer beyond the graph's; each one more lets chance in
_PRICE = 1.0  # of a parameter, as in AIC: with few parents to pick from, a test costs little else


def with_trees(net: N, counter: Counter, constraints: Constraints) -> N:
    """A pruned tree for each variable that may use several parents.

    A tree can afford parents that a full table could not, so it is also offered the few that
    come closest. A variable keeps its table if the tree would drop a required parent, or if it
    has a parent that is not in the table.
    """
    dataset = counter.dataset
    size = len(dataset.variables)
    children = [v for v in range(size) if max(net.parent_indices[v], default=0) < size]
    if not children:
        return net
    families = padded([(v, *net.parent_indices[v]) for v in children])
    addable = constraints.allowed[children]
    for row, child in zip(addable, children):
        row[list(net.parent_indices[child])] = False
    gains = Scorer(counter, AIC()).gains(families, addable)
    parents, trees = list(map(list, net.parent_indices)), []
    with progress.task("growing trees", len(children)) as advance:
        for child, row in zip(children, gains):
            row[[v for v in graph.reachable(graph.children_of(parents), [child]) if v < size]] = 0
            room = min(_FURTHER, constraints.max_parents - len(parents[child]), (row > 0).sum())
            further = np.argsort(-row, kind="stable")[: max(room, 0)]
            offered = sorted([*parents[child], *further.tolist()])
            if len(offered) > 1:
                tree = learn_tree_table(dataset, child, offered)
                tested = list(map(net.index, tree.parents))
                if constraints.required[child, tested].sum() == constraints.required[child].sum():
                    parents[child] = tested
                    trees.append(tree)
            advance()
    return net.replace(*trees)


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
        TreeColumn(row, len(v.states), _midway if v.edges and not v.words else None)
        for row, v in zip(codes, variables)
    )
    tree = pruned(*grow_tree(columns, target, weights, GrowthOptions()), _PRICE)
    return _as_table(tree, variables)


def _midway(low: Ints, high: Ints) -> Floats:
    return (low + high) // 2 + 1.0


def _as_table(tree: Nodes, variables: list[Variable]) -> TreeTable:
    nodes: list[Any] = []
    leaves, stack = [], [0]
    while stack:
        node = stack.pop()
        if tree.leaves[node]:
            nodes.append(tree.probabilities[node])
            leaves.append(node)
            continue
        parent = variables[tree.column[node]]
        states = np.arange(len(parent.states))
        if tree.states[node]:
            route = tree.routes[tree.start[node] + states]
        else:
            route = np.where(states < tree.threshold[node], 0, 1)
        # The heaviest branch comes last, since it takes the states that are not named.
        children = tree.first[node] + np.arange(tree.branches[node])
        order = np.argsort(tree.smoothed[children].sum(axis=1), kind="stable")
        cases = [[parent.states[s] for s in states[route == b]] for b in order[:-1]]
        nodes.append({"test": parent.name, "cases": cases})
        stack += reversed(children[order].tolist())
    tested = [variables[index].name for index in tree.tested]
    return TreeTable(variables[-1].name, variables[-1], nodes, tested, tree.smoothed[leaves])
