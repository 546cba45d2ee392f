"""A plan run with few tensors in memory at once (Griewank's checkpointing).

The engine keeps every product for its backward pass. Here a product is dropped once it is used, and
made again from the nearest checkpoint when it is needed. That suits a model that is wide all along,
such as a grid, where no small cutset helps.

Each tensor is scaled to a greatest entry of 1, and tiny entries are rounded *up* to a floor. So a
zero is a true zero, and the backward pass can tell whether the rounding mattered.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.inference.exact.contraction import ContractionTree
from beliefnet.inference.exact.planner import Draft
from beliefnet.inference.exact.schedule import EVIDENCE, PRODUCT, TABLE

_FLOOR = 1e-150  # the product of two is still a float
_LEAST_OVERLAP = 1e-120  # of a tensor and its derivative; above this, the floor adds nothing
_BLOCK = 256  # products whose offsets are listed
_PRODUCT, _STEP = 2.0, 30_000  # nanoseconds


class Move(NamedTuple):
    """Run steps first : end forwards to a new checkpoint; or forwards and then backwards."""

    first: int
    end: int
    reverses: bool


def tensor_sizes(draft: Draft) -> tuple[Floats, Ints, Ints]:
    """The entries of each tensor; and for each axis of each, the tensor and the axis."""
    tree = _tree(draft)
    lengths = np.diff(tree.axis_starts[: len(tree.tensors) + 1])
    owners, axes = np.arange(len(lengths)).repeat(lengths), tree.axes[: lengths.sum()]
    logs = np.log(draft.part.widths[tree.variables])[axes]
    return np.exp(np.bincount(owners, logs, len(lengths))).round(), owners, axes


def plan_moves(draft: Draft, memory: float, work: float) -> tuple[list[Move], float]:
    """Moves that keep within `memory`, and their cost, which is infinite if it is past `work`."""
    tree, sizes = _tree(draft), tensor_sizes(draft)[0]
    is_product, steps = tree.tensors["kind"] == PRODUCT, tree.steps
    made, held = sizes[steps["out"]], sizes * is_product
    live = np.append(0, (made - held[steps["a"]] - held[steps["b"]]).cumsum())  # before each step
    before = np.append(0, made.cumsum())
    spent = _PRODUCT * tree.products * before / before[-1] + _STEP * np.arange(len(before))
    room = memory / 8 - 2 * sizes[~is_product].sum()
    moves, checkpoints, end, cost = [], [0], len(steps), 0.0
    while end:
        first, free = checkpoints[-1], room - live[checkpoints].sum()
        # For each step from `first` on, the room to come back to it: with all kept, or with none.
        here, peaks = live[first:end], np.maximum.accumulate(live[first : end + 1][::-1])[:0:-1]
        keeping = before[end - 1] - before[first:end] + 2 * peaks
        keeping[1:] += here[1:]
        if cost > work or keeping.min() > free:
            return [], math.inf
        earliest = int((keeping <= free).argmax())
        if earliest == 0:
            moves.append(Move(first, end, True))
            cost += 4 * (spent[end] - spent[first])
            end = checkpoints.pop()
            continue
        places = first + 1 + np.flatnonzero((here + 3 * peaks)[1:earliest] <= free)
        halfway = np.abs(spent[places] - (spent[first] + spent[end]) / 2)
        checkpoints.append(int(places[halfway.argmin()]) if len(places) else first + earliest)
        moves.append(Move(first, checkpoints[-1], False))
        cost += spent[checkpoints[-1]] - spent[first]
    return moves, cost if 3 * live.max() <= room else math.inf


def run_moves(
    draft: Draft,
    moves: list[Move],
    values: Floats,
    likelihood: Floats,
    known: Codes,
    marginals: Floats,
    advance: Callable[[float], None],
) -> float:
    """Write the marginals for the `known` sliced states, and return the log evidence.

    Raises `FloatingPointError` if floats cannot hold the tensors.
    """
    tree = _tree(draft)
    steps, kinds = tree.steps[["a", "b", "out"]].tolist(), tree.tensors["kind"]
    axes = [tree.axes[tree.axis_starts[t] : tree.axis_starts[t + 1]] for t in range(len(kinds))]
    widths, root = draft.part.widths[tree.variables], len(kinds) - 1
    log_scales = np.zeros(len(kinds))

    def product(x: int, xs: Floats, y: int, ys: Floats, out: int) -> Floats:
        outs = np.zeros(math.prod(widths[axes[out]].tolist()))
        _multiply(widths, axes[x], axes[y], axes[out], xs, ys, outs)
        return outs

    leaves = {}
    for t in np.flatnonzero(kinds != PRODUCT).tolist():
        leaves[t] = _leaf(draft, t, values, likelihood, known)
        log_scales[t] = _rescale(leaves[t])
    checkpoints, slopes = [dict[int, Floats]()], {root: np.ones(1)}
    for first, end, reverses in moves:
        held = leaves | (checkpoints.pop() if reverses else checkpoints[-1])
        for a, b, out in steps[first : end - 1 if reverses and end < len(steps) else end]:
            held[out] = product(a, held[a], b, held[b], out)
            log_scales[out] = _rescale(held[out])
            if not reverses:
                del held[a], held[b]
        if log_scales.min() == -math.inf:
            return -math.inf
        for a, b, out in reversed(steps[first:end] if reverses else []):
            for t, other in ((a, b), (b, a)):
                slopes[t] = product(out, slopes[out], other, held[other], t)
                slopes[t] *= held[t] > 0
                _rescale(slopes[t])
                if slopes[t] @ held[t] < _LEAST_OVERLAP:
                    raise FloatingPointError
            del held[a], held[b], slopes[out]
        if not reverses:
            checkpoints.append({t: tensor for t, tensor in held.items() if t not in leaves})
        advance(1 / len(moves))

    for t, leaf in leaves.items():
        posterior = (leaf * slopes[t]).reshape(widths[axes[t]])
        for axis, v in enumerate(tree.variables[axes[t]]):
            if draft.goal.targets[v] >= 0:
                own = np.einsum(posterior, range(posterior.ndim), [axis])
                marginals[draft.goal.targets[v] + draft.states(v)] = own / own.sum()
    return float(log_scales.sum())


def _tree(draft: Draft) -> ContractionTree:
    assert draft.tree is not None
    return draft.tree


def _leaf(draft: Draft, t: int, values: Floats, likelihood: Floats, known: Codes) -> Floats:
    graph, tree = draft.graph, _tree(draft)
    kind, subject = tree.tensors[t]["kind"], tree.tensors[t]["subject"]
    if kind == EVIDENCE:
        return likelihood[graph.state_starts[subject] + draft.states(subject)]
    if kind != TABLE:
        return np.ones(1)
    scope = graph.scope(subject).tolist()
    states = [known[v : v + 1] if draft.part.sliced[v] else draft.states(v) for v in scope]
    own = tree.variables[tree.axes[tree.axis_starts[t] : tree.axis_starts[t + 1]]].tolist()
    table = np.asarray(graph.table(subject, values)[np.ix_(*states)])
    return np.moveaxis(table, [scope.index(v) for v in own], range(len(own))).flatten()


@kernel
def _rescale(tensor: Floats) -> float:
    """Bring the greatest entry to 1, and return its log."""
    peak = 0.0
    for i in range(len(tensor)):
        peak = max(peak, tensor[i])
    for i in range(len(tensor)):
        tensor[i] = max(tensor[i] / peak, _FLOOR) if tensor[i] > 0 else 0.0
    return math.log(peak) if peak > 0 else -math.inf


@kernel
def _multiply(
    widths: Ints, x_axes: Ints, y_axes: Ints, out_axes: Ints, x: Floats, y: Floats, out: Floats
) -> None:
    """Add x times y to `out`, summing over the axes that it lacks."""
    all_axes = (x_axes, y_axes, out_axes)
    left, strides = np.empty(3, np.int64), np.ones(3, np.int64)
    for k in range(3):
        left[k] = len(all_axes[k])
    # The offsets into each tensor along the fastest axes, and along the others.
    inner, outer = np.zeros((1, 3), np.int64), np.zeros((1, 3), np.int64)
    while left[0] or left[1] or left[2]:
        axis = -1
        for k in range(3):
            if left[k]:
                axis = max(axis, all_axes[k][left[k] - 1])
        old = inner if len(inner) < _BLOCK else outer
        new = np.empty((len(old) * widths[axis], 3), np.int64)
        for k in range(3):
            stride = 0
            if left[k] and all_axes[k][left[k] - 1] == axis:
                stride = strides[k]
                strides[k] *= widths[axis]
                left[k] -= 1
            for state in range(widths[axis]):
                for i in range(len(old)):
                    new[state * len(old) + i, k] = old[i, k] + state * stride
        if len(inner) < _BLOCK:
            inner = new
        else:
            outer = new
    for i in range(len(outer)):
        at_x, at_y, at_out = outer[i, 0], outer[i, 1], outer[i, 2]
        for j in range(len(inner)):
            out[u(at_out + inner[j, 2])] += x[u(at_x + inner[j, 0])] * y[u(at_y + inner[j, 1])]
