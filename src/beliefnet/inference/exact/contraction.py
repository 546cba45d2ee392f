"""From an elimination order to a tree of pairwise products. This sees sizes, never values.

It is Dechter's bucket elimination, with the cheapest pair in each bucket multiplied first.
An *axis* is a variable, numbered by its place in the order.
"""

from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.graphical.factor_graph import Topology
from beliefnet.inference.exact import schedule
from beliefnet.inference.exact.schedule import EVIDENCE, KEEP, MAXIMISE, ONE, TABLE, Subgraph
from beliefnet.inference.exact.triangulation import Order

_WINDOW = 6  # how many tensors of a bucket compete to be multiplied next


class ContractionTree(NamedTuple):
    """A schedule without its offsets, which are the part that can be large."""

    tensors: Array
    steps: Array
    axis_starts: Ints
    axes: Ints
    """Those of each tensor, rising."""
    variables: Ints
    """The variable of each axis."""
    bytes: float
    """The memory to run it for one row."""
    products: float
    """The multiplications in one forward pass."""


class _Forest(NamedTuple):
    """The tensors so far, each waiting in the bucket of its first axis."""

    tensors: Array
    starts: Ints
    axes: Ints
    sizes: Floats
    widths: Ints
    holders: Ints
    """For each axis, its width and the number of waiting tensors that have it."""
    heads: Ints
    following: Ints
    """A linked list for each bucket, ending at -1. The last holds constants and kept axes."""


@kernel
def contract(graph: Topology, part: Subgraph, stages: Ints, order: Order) -> ContractionTree:
    variables, n = order.variables, len(order.variables)
    leaves, last = n + 2, 0  # each bucket may need a ONE; and the last bucket
    for f in range(len(part.active)):
        leaves += 1 if part.active[f] else 0
    widths, axis_of = np.empty(n, np.int64), np.empty(len(part.widths), np.int64)
    for axis in range(n):
        widths[axis] = part.widths[variables[axis]]
        axis_of[variables[axis]] = axis
        last += 0 if stages[variables[axis]] == KEEP else 1
        leaves += 1 if part.soft[variables[axis]] or not graph.directed else 0
    most = 2 * leaves  # tensors
    tensors, steps = np.zeros(most, schedule.TENSOR), np.empty(most // 2, schedule.STEP)
    starts, axes = np.zeros(most + 1, np.int64), np.empty(most * order.widest, np.int64)
    sizes, holders = np.empty(most), np.zeros(n, np.int64)
    heads, following = np.empty(last + 1, np.int64), np.empty(most, np.int64)
    forest = _Forest(tensors, starts, axes, sizes, widths, holders, heads, following)
    queue = np.empty(most, np.int64)

    made, entries = _add_leaves(graph, part, variables, axis_of, forest)
    taken, largest, products = 0, 0.0, 0.0
    for bucket in range(last + 1):
        stage = stages[variables[bucket]] if bucket < last else -1
        head = 0
        tail, made = _open_bucket(forest, bucket, queue, made)
        while tail - head > 1:
            step = steps[taken]
            step.a, step.b = _take_cheapest_pair(forest, queue, head, tail)
            step.out = made
            step.maximises = stage == MAXIMISE
            products += _multiply(forest, step, stages, variables, stage)
            entries += sizes[made]
            largest = max(largest, sizes[step.a] + sizes[step.b])
            if _put_in_bucket(forest, made) == bucket:
                queue[tail] = made
                tail += 1
            head += 2
            made += 1
            taken += 1
    memory = 8 * (entries + 1.5 * largest)  # tensors, scratch, and an allowance for offsets
    return ContractionTree(tensors[:made], steps[:taken], starts, axes, variables, memory, products)


@kernel(linked=True, inline=True)
def _put_in_bucket(forest: _Forest, t: int) -> int:
    bucket = len(forest.heads) - 1
    if forest.starts[t + 1] > forest.starts[t]:
        bucket = min(bucket, forest.axes[forest.starts[t]])
    forest.following[t] = forest.heads[bucket]
    forest.heads[bucket] = t
    return bucket


@kernel(linked=True, inline=True)
def _add_leaves(
    graph: Topology, part: Subgraph, variables: Ints, axis_of: Ints, forest: _Forest
) -> tuple[int, float]:
    """A TABLE for each active factor, then the EVIDENCE leaves. Returns their number and size."""
    tensors, starts, axes, sizes, widths, holders, heads, _ = forest
    for bucket in range(len(heads)):
        heads[bucket] = -1
    made = 0
    for f in range(len(part.active)):
        if not part.active[f]:
            continue
        end = starts[made]
        for i in range(graph.scope_starts[f], graph.scope_starts[f + 1]):
            if part.widths[graph.scopes[i]] > 1:
                axis, at = axis_of[graph.scopes[i]], end
                while at > starts[made] and axes[at - 1] > axis:  # an insertion sort
                    axes[at] = axes[at - 1]
                    at -= 1
                axes[at] = axis
                holders[axis] += 1
                end += 1
        tensors[made].kind, tensors[made].subject = TABLE, f
        starts[made + 1] = end
        made += 1
    for axis in range(len(variables)):
        if part.soft[variables[axis]] or not holders[axis]:
            tensors[made].kind, tensors[made].subject = EVIDENCE, variables[axis]
            axes[starts[made]] = axis
            holders[axis] += 1
            starts[made + 1] = starts[made] + 1
            made += 1
    entries = 0.0
    for t in range(made):
        sizes[t] = 1.0
        for i in range(starts[t], starts[t + 1]):
            sizes[t] *= widths[axes[i]]
        entries += sizes[t]
        _put_in_bucket(forest, t)
    return made, entries


@kernel(linked=True, inline=True)
def _open_bucket(forest: _Forest, bucket: int, queue: Ints, made: int) -> tuple[int, int]:
    """Queue a bucket's tensors. Returns their number, and that of all tensors.

    A lone tensor is summed against a ONE. The root always holds one, so that it has lanes.
    """
    tail, t = 0, forest.heads[bucket]
    while t >= 0:
        queue[tail] = t
        tail += 1
        t = forest.following[t]
    is_root = bucket == len(forest.heads) - 1
    if is_root or tail == 1:
        for _ in range(max(2 - tail, 1)):
            forest.tensors[made].kind, forest.tensors[made].subject = ONE, is_root
            forest.starts[made + 1] = forest.starts[made]
            forest.sizes[made] = 1.0
            queue[tail] = made
            tail += 1
            made += 1
    return tail, made


@kernel(linked=True, inline=True)
def _take_cheapest_pair(forest: _Forest, queue: Ints, head: int, tail: int) -> tuple[int, int]:
    """The two with the smallest product. The others are left in queue[head + 2 : tail]."""
    starts, axes = forest.starts, forest.axes
    if tail - head == 2:
        return queue[head], queue[head + 1]
    first, second, cheapest = head, head + 1, np.inf
    for i in range(head, min(tail, head + _WINDOW)):
        for j in range(head, i):
            union = forest.sizes[queue[i]]
            x, end = starts[queue[i]], starts[queue[i] + 1]
            for y in range(starts[queue[j]], starts[queue[j] + 1]):
                while x < end and axes[x] < axes[y]:
                    x += 1
                if x == end or axes[x] != axes[y]:
                    union *= forest.widths[axes[y]]
            if union < cheapest:
                first, second, cheapest = j, i, union
    a, b = queue[first], queue[second]
    queue[first] = queue[head]
    queue[second] = queue[head + 1]
    return a, b


@kernel(linked=True, inline=True)
def _multiply(forest: _Forest, step: Any, stages: Ints, variables: Ints, stage: int) -> float:
    """Give a step's product its axes, and return its multiplications.

    Sums come before maxima, so a step ends only variables of its bucket's `stage`.
    """
    _, starts, axes, sizes, widths, holders, _, _ = forest
    x, end_a = starts[step.a], starts[step.a + 1]
    y, end_b = starts[step.b], starts[step.b + 1]
    end, size, union = starts[step.out], 1.0, 1.0
    while x < end_a or y < end_b:
        from_a = axes[x] if x < end_a else len(widths)
        from_b = axes[y] if y < end_b else len(widths)
        axis = min(from_a, from_b)
        x += 1 if from_a == axis else 0
        y += 1 if from_b == axis else 0
        holders[axis] -= 1 if from_a == from_b else 0
        union *= widths[axis]
        if holders[axis] > 1 or stages[variables[axis]] != stage:
            axes[end] = axis
            size *= widths[axis]
            end += 1
    starts[step.out + 1] = end
    sizes[step.out] = size
    return union
