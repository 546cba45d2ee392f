"""From a tree of products to a schedule: the place of every tensor, and every offset."""

from typing import Any

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Ints
from beliefnet.graphical.factor_graph import Topology
from beliefnet.inference.exact import schedule
from beliefnet.inference.exact.contraction import ContractionTree
from beliefnet.inference.exact.schedule import EVIDENCE, ONE, PRODUCT, TABLE, Goal, Subgraph

_SHORTEST_RUN = 6  # shorter contiguous runs are cheaper as listed offsets

# An axis of a step, and which of its tensors have it.
_LOOP = schedule.record(width=int, in_out=bool, in_a=bool, in_b=bool)


@kernel
def lower(
    graph: Topology, goal: Goal, part: Subgraph, tree: ContractionTree, lanes: int
) -> schedule.Schedule:
    """Lay out a tree for `lanes` rows at a time. This fills in the tree's own records."""
    tensors, steps, n = tree.tensors, tree.steps, len(part.widths)
    leaf_entries = 0
    for t in range(len(tensors)):
        entries = 1
        for i in range(tree.axis_starts[t], tree.axis_starts[t + 1]):
            entries *= part.widths[tree.variables[tree.axes[i]]]
        tensors[t].entries = entries
        leaf_entries += 0 if tensors[t].kind == PRODUCT else entries
    sources = np.empty(leaf_entries + len(part.states), np.uint32)
    slices, readers = np.empty(len(graph.scopes), schedule.SLICE), np.empty(n, schedule.READER)
    used = _lay_out_leaves(graph, part, tree, lanes, sources, slices, np.empty(n, np.int64))
    wanted = _lay_out_readers(graph, goal, part, tree, sources, used, readers)

    loops = np.empty(len(tree.variables) + 1, _LOOP)
    listed = 0
    largest: Any = 0
    for s in range(len(steps)):
        step = steps[s]
        out, a, b = tensors[step.out], tensors[step.a], tensors[step.b]
        out.lanes = a.lanes if a.lanes > b.lanes else b.lanes
        out.size = out.entries * out.lanes
        out.needed = a.needed or b.needed
        largest = max(largest, np.int64(a.size + b.size))
        count, merged, step.run = _find_loops(tree, part.widths, step, loops)
        listed = _choose_operands(tensors, step, loops[:count], merged, listed)
    offsets = np.empty(listed, schedule.OFFSET)
    for s in range(len(steps)):
        count, merged, _ = _find_loops(tree, part.widths, steps[s], loops)
        _list_offsets(steps[s], loops[merged:count], offsets)

    end: Any = 0
    for t in range(len(tensors)):
        size = np.int64(tensors[t].size)
        if size >= 8:
            end += -end % 8  # a cache line
        tensors[t].start = end
        end += size
    scratch = end + -end % 8
    space = scratch + largest + lanes + 8
    arrays = tensors, steps, offsets, sources, slices, readers[:wanted]
    return schedule.Schedule(*arrays, lanes, goal.maximise, scratch, space)


@kernel(linked=True, inline=True)
def _lay_out_leaves(
    graph: Topology,
    part: Subgraph,
    tree: ContractionTree,
    lanes: int,
    sources: Array,
    slices: Array,
    strides: Ints,
) -> int:
    """Say where each entry of each leaf comes from. Returns how much of `sources` is used."""
    state_starts, states, widths = graph.state_starts, part.states, part.widths
    used, cut = 0, 0
    for t in range(len(tree.tensors)):
        leaf = tree.tensors[t]
        leaf.source, leaf.first_slice = used, cut
        by_row = leaf.kind == EVIDENCE or (leaf.kind == ONE and leaf.subject == 1)
        origin = 0
        if leaf.kind == EVIDENCE:
            origin = state_starts[leaf.subject]
            strides[leaf.subject] = 1
        elif leaf.kind == TABLE:
            f = leaf.subject
            origin, stride = graph.value_starts[f], 1
            for i in range(graph.scope_starts[f + 1] - 1, graph.scope_starts[f] - 1, -1):
                v = graph.scopes[i]
                if part.sliced[v]:
                    by_row = True
                    slices[cut].variable, slices[cut].stride = v, stride
                    cut += 1
                elif widths[v] == 1:
                    origin += states[state_starts[v]] * stride
                strides[v] = stride
                stride *= graph.sizes[v]
        leaf.end_slice = cut
        leaf.lanes = lanes if by_row else 1
        leaf.size = leaf.entries * leaf.lanes
        if leaf.kind in (PRODUCT, ONE):
            continue
        sources[used] = origin
        count = 1
        for i in range(tree.axis_starts[t + 1] - 1, tree.axis_starts[t] - 1, -1):
            v = tree.variables[tree.axes[i]]
            for s in range(widths[v] - 1, -1, -1):  # each state repeats the list so far
                shift = states[state_starts[v] + s] * strides[v]
                for e in range(count):
                    sources[u(used + s * count + e)] = sources[u(used + e)] + shift
            count *= widths[v]
        used += count
    return used


@kernel(linked=True, inline=True)
def _lay_out_readers(
    graph: Topology,
    goal: Goal,
    part: Subgraph,
    tree: ContractionTree,
    sources: Array,
    used: int,
    readers: Array,
) -> int:
    """Read each wanted variable from its smallest leaf, and return their number.

    EVIDENCE leaves come last and win ties. A variable with one state reads the root's ONE.
    """
    tensors, widths = tree.tensors, part.widths
    for v in range(len(widths)):
        readers[v].leaf = -1
    root_one = 0
    for t in range(len(tensors)):
        leaf = tensors[t]
        if leaf.kind == PRODUCT:
            continue
        if leaf.kind == ONE:
            root_one = t
        leaf.needed = goal.counts and leaf.kind == TABLE
        stride = 1
        for i in range(tree.axis_starts[t + 1] - 1, tree.axis_starts[t] - 1, -1):
            v = tree.variables[tree.axes[i]]
            if readers[v].leaf < 0 or leaf.entries <= tensors[readers[v].leaf].entries:
                readers[v].leaf, readers[v].stride = t, stride
            stride *= widths[v]
    wanted = 0
    for v in range(len(widths)):
        if goal.targets[v] < 0 or part.sliced[v]:
            continue
        reader = readers[wanted]
        reader.leaf = readers[v].leaf if widths[v] > 1 else root_one
        reader.stride = readers[v].stride if widths[v] > 1 else u(1)
        reader.width, reader.target = widths[v], used
        tensors[reader.leaf].needed = True
        for s in range(widths[v]):
            sources[used + s] = goal.targets[v] + part.states[graph.state_starts[v] + s]
        used += widths[v]
        wanted += 1
    return wanted


@kernel(linked=True)
def _find_loops(tree: ContractionTree, widths: Ints, step: Any, loops: Array) -> tuple[int, ...]:
    """Fill `loops` with a step's axes from the fastest, the lanes first.

    Returns their number, how many of them merge into one contiguous run, and its length.
    """
    tensors, starts, axes = tree.tensors, tree.axis_starts, tree.axes
    first, count = loops[0], 0
    if tensors[step.out].lanes > 1:
        first.width, first.in_out = tensors[step.out].lanes, True
        first.in_a, first.in_b = tensors[step.a].lanes > 1, tensors[step.b].lanes > 1
        count = 1
    i, j, k = starts[step.a + 1] - 1, starts[step.b + 1] - 1, starts[step.out + 1] - 1
    while i >= starts[step.a] or j >= starts[step.b]:
        from_a = axes[i] if i >= starts[step.a] else -1
        from_b = axes[j] if j >= starts[step.b] else -1
        axis, loop = max(from_a, from_b), loops[count]
        loop.width = widths[tree.variables[axis]]
        loop.in_a, loop.in_b = from_a == axis, from_b == axis
        loop.in_out = k >= starts[step.out] and axes[k] == axis
        i -= 1 if loop.in_a else 0
        j -= 1 if loop.in_b else 0
        k -= 1 if loop.in_out else 0
        count += 1
    merged, run = 0, 1
    while merged < count:
        loop = loops[merged]
        if not loop.in_out or loop.in_a != first.in_a or loop.in_b != first.in_b:
            break
        run *= loop.width
        merged += 1
    if run < _SHORTEST_RUN and tensors[step.out].lanes == 1:
        return count, 0, 1
    return count, merged, run


@kernel(linked=True, inline=True)
def _choose_operands(tensors: Array, step: Any, loops: Array, merged: int, listed: int) -> int:
    """Make a the operand with the run, or else the larger. Returns where the step's offsets end."""
    run = np.int64(step.run)
    step.shared = merged > 0 and loops[0].in_a and loops[0].in_b
    step.terms = 1
    for i in range(merged, len(loops)):
        step.terms *= 1 if loops[i].in_out else loops[i].width
    if merged > 0 and not step.shared:
        swap = loops[0].in_b
    else:
        swap = tensors[step.a].size < tensors[step.b].size
    if swap:
        step.a, step.b = step.b, step.a
    outer = np.int64(tensors[step.b].size) // (run if step.shared else 1)
    inner = np.int64(tensors[step.out].size) * step.terms // (outer * run)
    step.outer, step.inner, step.end = listed, listed + outer, listed + outer + inner
    return listed + outer + inner


@kernel(linked=True, inline=True)
def _list_offsets(step: Any, loops: Array, offsets: Array) -> None:
    """List the offsets along the axes that b has, and along those that it lacks."""
    run = np.int64(step.run)
    for in_b in (False, True):
        first = np.int64(step.outer if in_b else step.inner)
        offsets[first].a = offsets[first].out = 0
        listed, stride_a, stride_out = 1, run, run
        for i in range(len(loops)):
            loop = loops[i]
            step_a = stride_a if loop.in_a else 0
            step_out = stride_out if loop.in_out else 0
            if loop.in_b == in_b:
                for state in range(1, loop.width):  # each state repeats the list so far
                    for e in range(first, first + listed):
                        source, copy = offsets[u(e)], offsets[u(e + state * listed)]
                        copy.a = source.a + state * step_a
                        copy.out = source.out + state * step_out
                listed *= loop.width
            stride_a *= loop.width if loop.in_a else 1
            stride_out *= loop.width if loop.in_out else 1
