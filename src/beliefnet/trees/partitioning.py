"""The compiled loop of growing a tree: split each node in turn, and hand its rows down."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.trees import splitting as sp
from beliefnet.trees.splitting import GrowthOptions, Levels, NodeRows, Scratch

# The fields of a node. The rows of one that waits to be split lie from START to that of the next.
# A threshold lies between the levels LOW and HIGH; a test on states has its routes from LOW on.
START, DEPTH, COLUMN, FIRST, BRANCHES, LOW, HIGH, FIELDS = range(8)
GAIN, CHOICES = range(2)


class Growth(NamedTuple):
    """Room for the nodes that grow from a batch, and for the rows that they hand down."""

    nodes: Ints
    scores: Floats
    counts: Floats
    routes: Codes
    rows: Ints
    weights: Floats


@kernel
def grow(
    table: Levels, options: GrowthOptions, scratch: Scratch, growth: Growth, made: int
) -> tuple[int, int, int]:
    """Split the first `made` nodes and their offspring, in turn, until an array is full.

    Returns the numbers of nodes settled, of nodes made, and of routes used.
    """
    nodes, scores, counts, routes, all_rows, all_weights = growth
    node = used = 0
    while node < made:
        begin, end = nodes[node, START], nodes[node + 1, START]
        rows, weights = all_rows[begin:end], all_weights[begin:end]
        classes = _count_classes(table.classes, scratch.ints, rows, weights, counts[node])
        here = NodeRows(rows, weights, classes, counts[node].sum(), nodes[node, DEPTH])
        errors = here.total - counts[node].max()
        column = nodes[node, COLUMN] = -1
        nodes[node, BRANCHES] = 0
        if (
            errors >= min(options.min_leaf, 1.0) / 2
            and here.total >= 2 * options.min_leaf - sp.EPS
            and here.depth < options.max_depth
        ):
            column, split = sp.choose(table, options, scratch, here)
        if column >= 0:
            levels = table.starts[column + 1] - table.starts[column]
            states = 0 if table.ordered[column] else levels - 1
            if made + split.branches >= len(nodes) or used + states > len(routes):
                break
            nodes[node, COLUMN], nodes[node, LOW] = column, used
            nodes[node, FIRST], nodes[node, BRANCHES] = made, split.branches
            scores[node, GAIN], scores[node, CHOICES] = split.gain, split.choices
            _write_test(scratch, nodes[node], routes[used : used + states], split.runs)
            if not _distribute(table, options, scratch, growth, node):
                break
            made += split.branches
            used += states
        node += 1
    return node, made, used


@kernel(inline=True, helper=True)
def _count_classes(classes: Codes, ints: Ints, rows: Ints, weights: Floats, counts: Floats) -> int:
    """Number the classes that occur, so that the others take no room. Returns how many do."""
    own, number = ints[sp.OWN], ints[sp.SPARE]
    counts[:] = 0.0
    for i in range(len(rows)):
        own[i] = classes[np.uint64(rows[i])]
        counts[own[i]] += weights[i]
    present = 0
    for c in range(len(counts)):
        number[c] = present
        present += counts[c] > 0
    if 1 < present < len(counts):
        for i in range(len(rows)):
            own[i] = number[own[i]]
    return present


@kernel(inline=True, helper=True)
def _write_test(scratch: Scratch, fields: Ints, routes: Codes, runs: int) -> None:
    """Note the test that is in the scratch space, and each branch's SHARE of the rows."""
    ints, reals = scratch.ints, scratch.reals
    routes[:] = -1  # stays for the states that no row here has
    shares, known = reals[sp.SHARE][: fields[BRANCHES]], 0.0
    shares[:] = 0.0
    for run in range(runs):
        for cell in range(ints[sp.RUN, run], ints[sp.RUN, run + 1]):
            shares[ints[sp.BRANCH, run]] += reals[sp.MASS, cell]
            known += reals[sp.MASS, cell]
        if len(routes):
            routes[ints[sp.LEVEL, run] - 1] = ints[sp.BRANCH, run]
        elif ints[sp.BRANCH, run] == 0:
            fields[LOW], fields[HIGH] = ints[sp.LEVEL, run], ints[sp.LEVEL, run + 1]
    for b in range(len(shares)):
        shares[b] /= known


@kernel(helper=True)
def _distribute(
    table: Levels, options: GrowthOptions, scratch: Scratch, growth: Growth, node: int
) -> bool:
    """Give a node's rows to its children, a row with a gap in SHAREs. False if there is no room.

    A piece that is too light to divide stays whole, and goes to the branch that is owed most.
    Otherwise the pieces would multiply with every level of the tree.
    """
    ints, reals = scratch.ints, scratch.reals
    nodes, _, _, routes, rows, weights = growth
    column, first, width = nodes[node, COLUMN], nodes[node, FIRST], nodes[node, BRANCHES]
    start, ordered, low = table.starts[column], table.ordered[column], nodes[node, LOW]
    begin = nodes[node, START]
    n = nodes[node + 1, START] - begin
    # KEYS: each row's branch, or -1 for all. ORDER: each branch's rows, and then its next place.
    shared = 0
    for b in range(width):
        ints[sp.ORDER, b], reals[sp.OWED, b] = 0, 0.0
    for i in range(n):
        level = sp.level_of(table, rows[begin + i], column, start)
        branch = 0
        if level > 0:
            branch = int(level > low) if ordered else int(routes[low + level - 1])
        elif weights[begin + i] >= options.min_fraction * width:
            ints[sp.KEYS, i] = -1
            shared += 1
            continue
        else:
            for b in range(width):
                reals[sp.OWED, b] += weights[begin + i] * reals[sp.SHARE, b]
                branch = b if reals[sp.OWED, b] > reals[sp.OWED, branch] else branch
            reals[sp.OWED, branch] -= weights[begin + i]
        ints[sp.KEYS, i] = branch
        ints[sp.ORDER, branch] += 1
    if nodes[first, START] + n + shared * (width - 1) > len(rows):
        return False
    for b in range(width):
        nodes[first + b + 1, START] = nodes[first + b, START] + ints[sp.ORDER, b] + shared
        nodes[first + b, DEPTH] = nodes[node, DEPTH] + 1
        ints[sp.ORDER, b] = nodes[first + b, START]
    for i in range(n):
        branch = ints[sp.KEYS, i]
        for b in range(max(branch, 0), width if branch < 0 else branch + 1):
            at = np.uint64(ints[sp.ORDER, b])
            rows[at] = rows[begin + i]
            weights[at] = weights[begin + i] * (reals[sp.SHARE, b] if branch < 0 else 1.0)
            ints[sp.ORDER, b] += 1
    return True


@kernel
def level_order(nodes: Ints) -> Ints:
    """The nodes, breadth first."""
    order, count = np.zeros(len(nodes), np.int64), 1
    for done in range(len(nodes)):
        for b in range(nodes[order[done], BRANCHES]):
            order[count] = nodes[order[done], FIRST] + b
            count += 1
    return order
