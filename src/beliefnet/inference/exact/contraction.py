"""From an elimination order to a tree of pairwise products. This sees sizes, never values."""

from typing import NamedTuple

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import schedule as p
from beliefnet.inference.exact.ordering import Order

_WINDOW = 6  # how many tensors of a bucket compete to be multiplied next


class ContractionTree(NamedTuple):
    """A program without its offsets, which are the part that can be large."""

    tensors: Ints
    steps: Ints
    axis_starts: Ints
    axes: Ints
    """The variables of each tensor, as places in the order, rising."""
    entries: float
    """The size of all the tensors."""
    largest: float
    """The size of the largest pair of operands."""
    products: float
    """The multiplications in one forward pass."""

    @property
    def bytes(self) -> float:
        """The memory to run it for one row: tensors, scratch, and an allowance for offsets."""
        return 8 * (self.entries + 1.5 * self.largest)


def contract(
    graph: FactorGraph, active: Bools, widths: Ints, stages: Ints, soft: Bools, order: Order
) -> ContractionTree:
    """Bucket elimination over the active factors, and an EVIDENCE leaf for each `soft` variable."""
    return ContractionTree(*build_tree(
        graph.scope_starts, graph.scopes, active, widths, stages, soft, order.variables,
        order.widest,
    ))  # fmt: skip


@kernel
def build_tree(
    scope_starts: Ints, scopes: Ints, active: Bools, widths: Ints, stages: Ints, soft: Bools,
    order: Ints, widest: int,
) -> tuple[Ints, Ints, Ints, Ints, float, float, float]:  # fmt: skip
    n, factors, most = len(order), len(active), 4 * len(order) + 4
    for f in range(factors):
        most += 2 * active[f]
    tensors, steps = np.zeros((most, 9), np.int64), np.zeros((most // 2, 10), np.int64)
    starts, axes = np.zeros(most + 1, np.int64), np.empty(most * widest, np.int64)
    entries, largest, products = 0.0, 0.0, 0.0
    place, holders = np.empty(len(widths), np.int64), np.zeros(n, np.int64)
    sizes, queue = np.empty(len(tensors)), np.empty(len(tensors), np.int64)
    # A linked list of tensors for each variable, and a last one for scalars and kept variables.
    buckets, following = np.zeros(n + 1, np.int64), np.empty(len(tensors), np.int64)
    last = 0
    for r in range(n):
        place[order[r]] = r
        last += stages[order[r]] != p.KEEP

    made = 0
    for leaf in range(factors + n):
        end, size = starts[made], 1.0
        if leaf < factors and active[leaf]:
            tensors[made, p.KIND], tensors[made, p.SUBJECT] = p.TABLE, leaf
            for i in range(scope_starts[leaf], scope_starts[leaf + 1]):
                if widths[scopes[i]] > 1:
                    at, r = end, place[scopes[i]]
                    while at > starts[made] and axes[at - 1] > r:
                        axes[at] = axes[at - 1]
                        at -= 1
                    axes[at], end, size = r, end + 1, size * widths[scopes[i]]
                    holders[r] += 1
        elif leaf >= factors and (soft[order[leaf - factors]] or not holders[leaf - factors]):
            r = leaf - factors
            tensors[made, p.KIND], tensors[made, p.SUBJECT] = p.EVIDENCE, order[r]
            axes[end], end, size = r, end + 1, float(widths[order[r]])
            holders[r] += 1
        else:
            continue
        bucket = min(axes[starts[made]], last) if end > starts[made] else last
        following[made], buckets[bucket] = buckets[bucket], made + 1
        starts[made + 1], sizes[made] = end, size
        entries += size
        made += 1

    taken = 0
    for r in range(last + 1):
        head, tail, link = 0, 0, buckets[r]
        while link:
            queue[tail], tail, link = link - 1, tail + 1, following[link - 1]
        # A lone tensor is summed against a ONE. The root always holds one, so it has lanes.
        for _ in range(max(2 - tail, 1) if r == last or tail == 1 else 0):
            tensors[made, p.KIND], starts[made + 1], sizes[made] = p.ONE, starts[made], 1.0
            tensors[made, p.SUBJECT] = r == last
            queue[tail], tail, made = made, tail + 1, made + 1
        while tail - head > 1:
            first, second, cheapest = head, head + 1, np.inf
            for i in range(head, min(tail, head + _WINDOW) if tail - head > 2 else head):
                for j in range(head, i):
                    union, x = sizes[queue[i]], starts[queue[i]]
                    for y in range(starts[queue[j]], starts[queue[j] + 1]):
                        while x < starts[queue[i] + 1] and axes[x] < axes[y]:
                            x += 1
                        if x == starts[queue[i] + 1] or axes[x] != axes[y]:
                            union *= widths[order[axes[y]]]
                    if union < cheapest:
                        first, second, cheapest = j, i, union
            a, b = queue[first], queue[second]
            queue[first] = queue[head]
            queue[second] = queue[head + 1]
            head += 2

            # Sums come before maxima, so a step ends only variables of its bucket's stage.
            stage = stages[order[r]] if r < last else -1
            x, y, end, size, union = starts[a], starts[b], starts[made], 1.0, 1.0
            while x < starts[a + 1] or y < starts[b + 1]:
                from_a = axes[x] if x < starts[a + 1] else n
                from_b = axes[y] if y < starts[b + 1] else n
                axis = min(from_a, from_b)
                x, y = x + (from_a == axis), y + (from_b == axis)
                holders[axis] -= from_a == from_b
                union *= widths[order[axis]]
                if holders[axis] > 1 or stages[order[axis]] != stage:
                    axes[end], end, size = axis, end + 1, size * widths[order[axis]]
            starts[made + 1], sizes[made] = end, size
            steps[taken, p.OUT], steps[taken, p.A], steps[taken, p.B] = made, a, b
            steps[taken, p.MAXIMISES] = stage == p.MAXIMISE
            entries += size
            largest = max(largest, sizes[a] + sizes[b])
            products += union
            bucket = min(axes[starts[made]], last) if end > starts[made] else last
            if bucket == r:
                queue[tail], tail = made, tail + 1
            else:
                following[made], buckets[bucket] = buckets[bucket], made + 1
            made, taken = made + 1, taken + 1
    return tensors[:made], steps[:taken], starts, axes, entries, largest, products
