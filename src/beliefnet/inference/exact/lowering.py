"""From a tree of products to a program: the place of every tensor, and every offset."""

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Ints
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.exact import schedule as p
from beliefnet.inference.exact.contraction import ContractionTree
from beliefnet.inference.exact.schedule import Offsets, Schedule

_SHORTEST_RUN = 6  # shorter contiguous runs are cheaper as listed offsets


def lower(
    graph: FactorGraph, tree: ContractionTree, order: Ints, states: Ints, widths: Ints,
    sliced: Bools, targets: Ints, lanes: int, every_leaf: bool,
) -> Schedule:  # fmt: skip
    """Lay out a tree for `lanes` rows at a time.

    Variable v has the states states[graph.state_starts[v] :][: widths[v]], or, if `sliced`, the
    one that each row gives it. Its posterior goes to the output rows from targets[v], unless that
    is negative. `every_leaf` asks for the posterior of every factor too.
    """
    tensors, steps = tree.tensors, tree.steps  # filled in place, so a tree is lowered only once
    sources, slices, readers = lay_out_leaves(
        graph.state_starts, graph.scope_starts, graph.scopes, graph.value_starts, tensors,
        tree.axis_starts, tree.axes, order, states, widths, sliced, targets, lanes, every_leaf,
    )  # fmt: skip
    offsets, scratch, space = lay_out_steps(
        tensors, steps, tree.axis_starts, tree.axes, order, widths
    )
    return Schedule(tensors, steps, offsets, sources, slices, readers, lanes, scratch, space)


@kernel
def lay_out_leaves(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, value_starts: Ints, tensors: Ints,
    starts: Ints, axes: Ints, order: Ints, states: Ints, widths: Ints, sliced: Bools,
    targets: Ints, lanes: int, every_leaf: bool,
) -> tuple[Offsets, Ints, Ints]:  # fmt: skip
    n, total, root_one = len(widths), len(states), 0
    for t in range(len(tensors)):
        tensors[t, p.ENTRIES], tensors[t, p.LANES] = 1, 1
        for i in range(starts[t], starts[t + 1]):
            tensors[t, p.ENTRIES] *= widths[order[axes[i]]]
        total += tensors[t, p.ENTRIES] if tensors[t, p.KIND] != p.PRODUCT else 0
    sources, used = np.empty(total, np.uint32), 0
    slices, cut = np.zeros((len(scopes), 2), np.int64), 0
    readers, strides = np.zeros((n, 4), np.int64), np.zeros(n, np.int64)

    for t in range(len(tensors)):
        kind, subject = tensors[t, p.KIND], tensors[t, p.SUBJECT]
        if kind == p.ONE and subject:
            tensors[t, p.LANES], root_one = lanes, t
        if kind == p.PRODUCT or kind == p.ONE:
            continue
        tensors[t, p.SOURCE], tensors[t, p.FIRST_SLICE] = used, cut
        if kind == p.EVIDENCE:
            tensors[t, p.LANES], origin, strides[subject] = lanes, state_starts[subject], 1
        else:
            tensors[t, p.NEEDED], origin, stride = every_leaf, value_starts[subject], 1
            for i in range(scope_starts[subject + 1] - 1, scope_starts[subject] - 1, -1):
                v = scopes[i]
                if sliced[v]:
                    tensors[t, p.LANES], slices[cut, 0], slices[cut, 1] = lanes, v, stride
                    cut += 1
                elif widths[v] == 1:
                    origin += states[state_starts[v]] * stride
                strides[v] = stride
                stride *= state_starts[v + 1] - state_starts[v]
        tensors[t, p.END_SLICE], sources[used], count = cut, origin, 1
        for i in range(starts[t + 1] - 1, starts[t] - 1, -1):
            v = order[axes[i]]
            for s in range(widths[v] - 1, -1, -1):
                shift, to = states[state_starts[v] + s] * strides[v], used + s * count
                for e in range(count):
                    sources[np.uint64(to + e)] = sources[np.uint64(used + e)] + shift
            # Read each variable from its smallest leaf. EVIDENCE leaves come last and win ties.
            smallest = tensors[readers[v, p.LEAF], p.ENTRIES]
            if not readers[v, p.WIDTH] or tensors[t, p.ENTRIES] <= smallest:
                readers[v, p.LEAF], readers[v, p.WIDTH], readers[v, p.STRIDE] = t, widths[v], count
            count *= widths[v]
        used += count

    wanted = 0
    for v in range(n):
        if targets[v] >= 0 and not sliced[v]:
            leaf = readers[v, p.LEAF] if widths[v] > 1 else root_one
            readers[wanted, p.LEAF], readers[wanted, p.STRIDE] = leaf, max(readers[v, p.STRIDE], 1)
            readers[wanted, p.WIDTH], readers[wanted, p.TARGET] = widths[v], used
            for s in range(widths[v]):
                sources[used + s] = targets[v] + states[state_starts[v] + s]
            tensors[leaf, p.NEEDED] = 1
            used, wanted = used + widths[v], wanted + 1
    return sources, slices, readers[:wanted]


# The columns of a step's axis. A stride of 0 means that the tensor lacks the axis.
_WIDTH, _IN_OUT, _IN_A, _IN_B = range(4)


@kernel
def lay_out_steps(
    tensors: Ints, steps: Ints, starts: Ints, axes: Ints, order: Ints, widths: Ints
) -> tuple[Offsets, int, int]:
    """Choose each step's loops on a first pass, which counts offsets; write them on a second."""
    offsets, loops = np.empty((0, 2), np.uint32), np.zeros((len(order) + 1, 4), np.int64)
    cursors, used, largest = np.zeros(3, np.int64), 0, 0
    for writing in range(2):
        for s in range(len(steps)):
            out, a, b = steps[s, p.OUT], steps[s, p.A], steps[s, p.B]
            tensors[out, p.LANES] = max(tensors[a, p.LANES], tensors[b, p.LANES])
            tensors[out, p.NEEDED] = max(tensors[a, p.NEEDED], tensors[b, p.NEEDED])
            size_a = tensors[a, p.ENTRIES] * tensors[a, p.LANES]
            size_b = tensors[b, p.ENTRIES] * tensors[b, p.LANES]
            largest = max(largest, size_a + size_b)

            # The axes from the fastest, the lanes first, and which of the three tensors has each.
            count, terms = int(tensors[out, p.LANES] > 1), 1
            loops[0, _WIDTH] = tensors[out, p.LANES]
            for role in range(3):
                cursors[role] = starts[steps[s, role] + 1] - 1
                loops[0, _IN_OUT + role] = tensors[steps[s, role], p.LANES] > 1
            while cursors[p.A] >= starts[a] or cursors[p.B] >= starts[b]:
                axis = axes[cursors[p.A]] if cursors[p.A] >= starts[a] else -1
                axis = max(axis, axes[cursors[p.B]] if cursors[p.B] >= starts[b] else -1)
                for role in range(3):
                    has = cursors[role] >= starts[steps[s, role]] and axes[cursors[role]] == axis
                    loops[count, _IN_OUT + role] = has
                    cursors[role] -= has
                loops[count, _WIDTH] = widths[order[axis]]
                terms *= 1 if loops[count, _IN_OUT] else widths[order[axis]]
                count += 1

            run, merged = 1, 0
            while merged < count and loops[merged, _IN_OUT]:
                if (
                    loops[merged, _IN_A] != loops[0, _IN_A]
                    or loops[merged, _IN_B] != loops[0, _IN_B]
                ):
                    break
                run, merged = run * loops[merged, _WIDTH], merged + 1
            if run < _SHORTEST_RUN and tensors[out, p.LANES] == 1:
                run, merged = 1, 0
            shared = merged > 0 and loops[0, _IN_A] > 0 and loops[0, _IN_B] > 0

            if not writing:
                swap = size_a < size_b if shared or merged == 0 else loops[0, _IN_A] == 0
                if swap:
                    steps[s, p.A], steps[s, p.B], size_b = b, a, size_a
                union = tensors[out, p.ENTRIES] * tensors[out, p.LANES] * terms
                outer = size_b // run if shared else size_b
                steps[s, p.RUN], steps[s, p.SHARED], steps[s, p.TERMS] = run, shared, terms
                steps[s, p.OUTER], steps[s, p.INNER] = used, used + outer
                used += outer + union // (outer * run)
                steps[s, p.END] = used
                continue
            for in_b in range(2):
                first, listed = steps[s, p.OUTER] if in_b else steps[s, p.INNER], 1
                offsets[first, 0], offsets[first, 1], stride_a, stride_out = 0, 0, run, run
                for i in range(merged, count):
                    width = loops[i, _WIDTH]
                    step_a, step_out = stride_a * loops[i, _IN_A], stride_out * loops[i, _IN_OUT]
                    if loops[i, _IN_B] == in_b:
                        for state in range(1, width):
                            for e in range(first, first + listed):
                                source, to = np.uint64(e), np.uint64(e + state * listed)
                                offsets[to, 0] = offsets[source, 0] + state * step_a
                                offsets[to, 1] = offsets[source, 1] + state * step_out
                        listed *= width
                    stride_a *= width if step_a else 1
                    stride_out *= width if step_out else 1
        if not writing:
            offsets = np.empty((used, 2), np.uint32)

    end = 0
    for t in range(len(tensors)):
        size = tensors[t, p.ENTRIES] * tensors[t, p.LANES]
        tensors[t, p.START] = (end + 7) // 8 * 8 if size >= 8 else end  # a cache line
        end = tensors[t, p.START] + size
    end = (end + 7) // 8 * 8
    return offsets, end, end + largest + tensors[len(tensors) - 1, p.LANES] + 8
