"""Tree-shaped tables for a learned graph."""

from typing import TypeVar

import numpy as np

from beliefnet.core import graph, progress
from beliefnet.data.chunks.dataset import Dataset
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.counting.counter import padded
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.scores import Score, Scorer
from beliefnet.network.structure.tree_tables import learn_tree_table

N = TypeVar("N", bound=BayesNet)
_FURTHER = 3


def with_trees(net: N, dataset: Dataset, constraints: Constraints) -> N:
    """A pruned tree for each variable that may use several parents.

    A tree can afford parents that a full table could not, so it is also offered the few that
    come closest. A variable keeps its table if the tree would drop a required parent, or if it
    has a parent that is not in `dataset`.
    """
    size = len(dataset.variables)
    children = [v for v in range(size) if max(net.parent_indices[v], default=0) < size]
    if not children:
        return net
    families = padded([(v, *net.parent_indices[v]) for v in children])
    addable = constraints.allowed[children]
    for row, child in zip(addable, children):
        row[list(net.parent_indices[child])] = False
    gains = Scorer(dataset, Score("aic")).gains(families, addable)
    parents, trees = list(map(list, net.parent_indices)), []
    with progress.task("growing trees", len(children)) as advance:
        for child, row in zip(children, gains):
            row[[v for v in graph.reachable(graph.children_of(parents), [child]) if v < size]] = 0
            room = max(
                0, min(_FURTHER, constraints.max_parents - len(parents[child]), (row > 0).sum())
            )
            offered = sorted([*parents[child], *np.argsort(-row, kind="stable")[:room].tolist()])
            if len(offered) > 1:
                tree = learn_tree_table(dataset, child, offered)
                tested = list(map(net.index, tree.parents))
                if constraints.required[child, tested].sum() == constraints.required[child].sum():
                    parents[child] = tested
                    trees.append(tree)
            advance()
    return net.replace(*trees)
