"""The compiled loop of growing a tree: split each node in turn, and hand its rows down."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.trees.cells import Cells, Levels, NodeRows, level_of
from beliefnet.trees.splitting import EPS, GrowthOptions, Scratch, choose

# The fields of a node. The rows of one that waits to be split lie from START to that of the next.
# A threshold lies between the levels LOW and HIGH; a test on states has its routes from LOW on.
START, DEPTH, COLUMN, FIRST, BRANCHES, LOW, HIGH, FIELDS = range(8)
GAIN, CHOICES = range(2)
_EVERY_BRANCH = -1


class Growth(NamedTuple):
    """Room for the nodes that grow from a batch, and for the rows that they hand down."""

    nodes: Ints
    scores: Floats
    counts: Floats
    routes: Codes
    """-1 at first, which stays for the states that no row at the node has."""
    rows: Ints
    weights: Floats


class Tallies(NamedTuple):
    """Room for numbering one node's classes, and for handing its rows down."""

    by_row: Ints
    """Each row's class, and later its branch."""
    by_group: Ints
    """Each class's number, and later each branch's rows, and then its next place."""
    share: Floats
    """Each branch's share of the weight that has no gap."""
    owed: Floats
    """The weight of rows with a gap that each branch should have had, and has not."""


@kernel
def grow(
    table: Levels,
    options: GrowthOptions,
    scratch: Scratch,
    tallies: Tallies,
    growth: Growth,
    made: int,
) -> tuple[int, int, int]:
    """Split the first `made` nodes and their offspring, in turn, until an array is full.

    Returns the numbers of nodes settled, of nodes made, and of routes used. The loop is a kernel
    of its own, which compiles sooner since it counts no references.
    """
    return _grow(table, options, scratch, tallies, growth, made)


@kernel(linked=True)
def _grow(
    table: Levels,
    options: GrowthOptions,
    scratch: Scratch,
    tallies: Tallies,
    growth: Growth,
    made: int,
) -> tuple[int, int, int]:
    nodes, scores = growth.nodes, growth.scores
    fewest_errors = options.min_leaf / 2 if options.min_leaf < 1 else 0.5
    node = used = 0
    while node < made:
        here, errors = _count_classes(table.classes, tallies, growth, node)
        nodes[node, COLUMN], nodes[node, BRANCHES] = -1, 0
        if (
            errors >= fewest_errors
            and here.total >= 2 * options.min_leaf - EPS
            and here.depth < options.max_depth
        ):
            column, test = choose(table, options, scratch, here)
            if column >= 0:
                levels = table.starts[column + 1] - table.starts[column]
                states = 0 if table.ordered[column] else levels - 1
                if made + test.branches >= len(nodes) or used + states > len(growth.routes):
                    break
                nodes[node, COLUMN], nodes[node, LOW] = column, used
                nodes[node, FIRST], nodes[node, BRANCHES] = made, test.branches
                scores[node, GAIN], scores[node, CHOICES] = test.gain, test.choices
                branch = scratch.sweep.branch
                _write_test(
                    scratch.cells,
                    branch,
                    test.runs,
                    table.ordered[column],
                    nodes,
                    growth.routes,
                    node,
                )
                _write_shares(scratch.cells, branch, test.runs, test.branches, tallies.share)
                shared = _route_rows(
                    table, options.min_fraction, tallies, nodes, growth.routes, here, node
                )
                needed = here.size + shared * (test.branches - 1)
                if nodes[made, START] + needed > len(growth.rows):
                    break
                _hand_down(tallies, nodes, here, node, shared)
                made += test.branches
                used += states
        node += 1
    return node, made, used


@kernel(inline=True, linked=True)
def _count_classes(
    classes: Codes, tallies: Tallies, growth: Growth, node: int
) -> tuple[NodeRows, float]:
    """Write a node's counts. Returns its rows, and the weight of those not of the top class.

    Only the classes that occur are numbered, so that the others take no room.
    """
    nodes, _, counts, _, rows, weights = growth
    labels, numbers = tallies.by_row, tallies.by_group
    begin = nodes[node, START]
    size = nodes[node + 1, START] - begin
    for c in range(counts.shape[1]):
        counts[node, c] = 0.0
    for i in range(size):
        labels[i] = classes[np.uint64(rows[begin + i])]
        counts[node, labels[i]] += weights[begin + i]
    present, total, top = 0, 0.0, 0.0
    for c in range(counts.shape[1]):
        count = counts[node, c]
        numbers[c] = present
        present += count > 0
        total += count
        top = count if count > top else top
    if 1 < present < counts.shape[1]:
        for i in range(size):
            labels[i] = numbers[labels[i]]
    here = NodeRows(rows, weights, labels, begin, size, present, total, nodes[node, DEPTH])
    return here, total - top


@kernel(inline=True, linked=True)
def _write_test(
    cells: Cells, branch: Ints, runs: int, ordered: bool, nodes: Ints, routes: Codes, node: int
) -> None:
    """The levels on each side of a threshold, or else the routes of the states."""
    for run in range(runs):
        if not ordered:
            routes[nodes[node, LOW] + cells.level[run] - 1] = branch[run]
        elif branch[run] == 0:
            nodes[node, LOW], nodes[node, HIGH] = cells.level[run], cells.level[run + 1]


@kernel(inline=True, linked=True)
def _write_shares(cells: Cells, branch: Ints, runs: int, branches: int, share: Floats) -> None:
    known = 0.0
    for b in range(branches):
        share[b] = 0.0
    for run in range(runs):
        for cell in range(cells.first[run], cells.first[run + 1]):
            share[branch[run]] += cells.mass[cell]
            known += cells.mass[cell]
    for b in range(branches):
        share[b] /= known


@kernel(inline=True, linked=True)
def _route_rows(
    table: Levels,
    min_fraction: float,
    tallies: Tallies,
    nodes: Ints,
    routes: Codes,
    here: NodeRows,
    node: int,
) -> int:
    """Write each row's branch, and count each branch's rows. Returns how many go down them all.

    Those are the rows with a gap. But a piece that is too light to divide stays whole, and goes to
    the branch that is owed most. Otherwise the pieces would multiply with every level of the tree.
    """
    branch_of, sizes, share, owed = tallies
    column, branches, low = nodes[node, COLUMN], nodes[node, BRANCHES], nodes[node, LOW]
    ordered, shared = table.ordered[column], 0
    for b in range(branches):
        sizes[b], owed[b] = 0, 0.0
    for i in range(here.size):
        level = level_of(table, here.rows[here.begin + i], column)
        weight = here.weights[here.begin + i]
        branch = 0
        if level > 0:
            branch += level > low if ordered else routes[low + level - 1]
        elif weight >= min_fraction * branches:
            branch_of[i] = _EVERY_BRANCH
            shared += 1
            continue
        else:
            for b in range(branches):
                owed[b] += weight * share[b]
                branch = b if owed[b] > owed[branch] else branch
            owed[branch] -= weight
        branch_of[i] = branch
        sizes[branch] += 1
    return shared


@kernel(inline=True, linked=True)
def _hand_down(tallies: Tallies, nodes: Ints, here: NodeRows, node: int, shared: int) -> None:
    """Copy the rows to the children, as `_route_rows` has decided."""
    branch_of, places, share, _ = tallies
    first, branches = nodes[node, FIRST], nodes[node, BRANCHES]
    for b in range(branches):
        start = nodes[first + b, START]
        nodes[first + b + 1, START] = start + places[b] + shared
        nodes[first + b, DEPTH] = here.depth + 1
        places[b] = start
    for i in range(here.size):
        row, weight, branch = here.rows[here.begin + i], here.weights[here.begin + i], branch_of[i]
        divided = branch == _EVERY_BRANCH
        for b in range(0 if divided else branch, branches if divided else branch + 1):
            at = np.uint64(places[b])
            here.rows[at] = row
            here.weights[at] = weight * share[b] if divided else weight
            places[b] += 1


@kernel
def level_order(nodes: Ints, order: Ints) -> None:
    """Write the nodes breadth first, into zeros."""
    count = 1
    for done in range(len(nodes)):
        for b in range(nodes[order[done], BRANCHES]):
            order[count] = nodes[order[done], FIRST] + b
            count += 1
