"""Belief propagation: exact on singly connected networks, and loopy on the rest.

It runs on the factor graph, where the message from a variable to its child's table is Pearl's pi
and the one back is his lambda. Factors are visited from the far ends of a breadth-first tree to
its root and out again, so one sweep carries evidence along a chain of any length.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core import checks, progress
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import Topology
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics, Marginal
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.runner import Runner

_UNDAMPED_SWEEPS, _DAMPING = 20, 0.5  # by default damping starts late, since most graphs need none
_LEAST_LOG = -1e9  # around a loop a log message can grow until it swamps the sums that hold it
_MOST_SPAN, _MOST_VALUE = 300, 1e80  # past these log messages or entries, floats may fail


class _Edges(NamedTuple):
    """An edge is a place in the graph's scopes, with an entry for each state of its variable."""

    starts: Ints
    down: Floats
    up: Floats
    """The log messages from factors, and to them."""
    beliefs: Floats
    zeros: Ints
    """For each state of each variable: its finite log messages' sum; the others' number."""

    # Scratch for the factor in hand.
    heard: Floats  # exp(up)
    sums: Floats  # the new messages
    before: Floats  # for each edge, the product of what was heard on the earlier ones
    digits: Ints  # an odometer over the table's rows; zero between uses


def propagate_beliefs(
    model: GraphicalModel,
    runner: Runner,
    case: Case,
    max_iter: int = 200,
    tol: float = 1e-6,
    damping: float | None = None,
) -> tuple[float, Floats, Diagnostics]:
    """The Bethe estimate of the log evidence, which is exact on a tree, and all the marginals."""
    max_iter, tol = checks.whole(max_iter, "max_iter", 1), checks.number(tol, "tol")
    if damping is not None:
        damping = checks.number(damping, "damping")
        if damping >= 1:
            raise BeliefnetError(f"damping must be at least 0 and below 1, not {damping}")
    graph, tables = runner.planner.graph.topology, (runner.graph.values, runner.ranges)
    order, is_tree = _breadth_first(graph, case.known)
    edges = _start(graph, case.weights(graph.state_starts))
    there_and_back = np.concatenate([order[::-1], order])
    with progress.task("belief propagation", max_iter) as advance:
        for sweeps in range(1, max_iter + 1):
            kept = damping or 0.0
            if damping is None and sweeps > _UNDAMPED_SWEEPS:
                kept = _DAMPING
            residual, log_total = _sweep(
                graph, *tables, edges, there_and_back, 0.0 if is_tree else kept
            )
            advance()
            if is_tree or residual < tol or log_total == -math.inf:
                break
    log_total = _sweep(graph, *tables, edges, order, 1.0)[1]
    firsts, logs = graph.state_starts[:-1], np.where(edges.zeros > 0, -np.inf, edges.beliefs)
    peaks = np.maximum.reduceat(logs, firsts)
    if log_total == -math.inf or peaks.min() == -math.inf:
        return -math.inf, logs, Diagnostics("belief-propagation")
    marginals = np.exp(logs - peaks.repeat(graph.sizes))
    totals = np.add.reduceat(marginals, firsts)
    log_total += float(((1 - np.diff(graph.touch_starts)) * (peaks + np.log(totals))).sum())
    how = Diagnostics(
        "belief-propagation",
        exact=is_tree,
        converged=is_tree or residual < tol,
        iterations=sweeps,
        residual=0.0 if is_tree else residual,
        inspect=Messages(model, edges.starts, edges.down, edges.up),
    )
    return log_total, marginals / totals.repeat(graph.sizes), how


def _start(graph: Topology, weights: Floats) -> _Edges:
    starts = offsets(graph.sizes[graph.scopes])
    down, up, heard, sums = np.zeros((4, starts[-1]))
    beliefs, zeros = np.log(np.where(weights > 0, weights, 1.0)), (weights == 0).astype(np.int64)
    before, digits = np.empty(len(starts)), np.zeros_like(starts)
    return _Edges(starts, down, up, beliefs, zeros, heard, sums, before, digits)


@dataclass(frozen=True, repr=False)
class Messages:
    """Pearl's messages, each normalised to sum to 1."""

    model: GraphicalModel
    edge_starts: Ints
    from_factors: Floats
    to_factors: Floats

    def pi(self, variable: str, child: str | None = None) -> Marginal:
        """The causal support for a variable, or the message that it sends to a child."""
        logs = self.from_factors if child is None else self.to_factors
        return self._read(logs, str(variable), str(variable if child is None else child))

    def lambda_(self, variable: str, parent: str | None = None) -> Marginal:
        """The diagnostic support for a variable, or the message that it sends to a parent."""
        logs = self.to_factors if parent is None else self.from_factors
        return self._read(logs, str(variable if parent is None else parent), str(variable))

    def to_dict(self) -> dict[str, dict[str, Marginal]]:
        arcs = self._network.arcs
        return {
            "pi": {f"{u} -> {x}": self.pi(u, x) for u, x in arcs},
            "lambda": {f"{x} -> {u}": self.lambda_(x, u) for u, x in arcs},
        }

    @cached_property
    def _network(self) -> BayesNet:
        if not isinstance(self.model, BayesNet):
            raise BeliefnetError("only a directed network has pi and lambda messages")
        return self.model

    def _read(self, logs: Floats, name: str, owner: str) -> Marginal:
        """The message between a variable and the table of `owner`, or the link that takes it."""
        net = self._network
        if name != owner and name not in net.parents(owner):
            raise unknown("parent", name, net.parents(owner), f"of {owner!r}")
        graph, v = net.factor_graph, net.index(name)
        total = np.zeros(graph.sizes[v])
        links = [net.index(owner)]
        for link in links:
            scope = graph.scope(link).tolist()
            links += [p for p in scope[:-1] if p >= len(net.domain) and p not in links]
            if v in scope:
                edge = graph.scope_starts[link] + scope.index(v)
                total += logs[self.edge_starts[edge] : self.edge_starts[edge + 1]]
        return Marginal(zip(net.states(name), np.exp(total - np.logaddexp.reduce(total)).tolist()))


@kernel
def _breadth_first(graph: Topology, known: Codes) -> tuple[Ints, bool]:
    """The factors in order, and whether they form a forest. Observed variables cut it."""
    factors = len(graph.scope_starts) - 1
    order, placed = np.empty(factors, np.int64), np.zeros(factors, np.int64)
    opened = np.zeros(len(known), np.int64)
    head, tail, is_tree = 0, 0, True
    for root in range(factors):
        if not placed[root]:
            placed[root] = True
            order[tail] = root
            tail += 1
        while head < tail:
            f = order[head]
            head += 1
            for v in graph.scopes[graph.scope_starts[f] : graph.scope_starts[f + 1]]:
                if known[v] >= 0 or opened[v]:
                    continue
                opened[v] = True
                for other in graph.touches[graph.touch_starts[v] : graph.touch_starts[v + 1]]:
                    if not placed[other]:
                        placed[other] = True
                        order[tail] = other
                        tail += 1
                    elif other != f:
                        is_tree = False
    return order, is_tree


@kernel(reorder=True)
def _sweep(
    graph: Topology, values: Floats, ranges: Floats, edges: _Edges, factors: Ints, kept: float
) -> tuple[float, float]:
    """Send each factor's log messages down, mixed with a share `kept` of the old ones.

    Returns the largest change before mixing, in a message or in the belief that it enters, and the
    sum of the factors' log normalisers.
    """
    residual, log_total = 0.0, 0.0
    for f in factors:
        first, end = graph.scope_starts[f], graph.scope_starts[f + 1]
        if first == end:
            log_total += math.log(values[graph.value_starts[f]])
            continue
        span = 0.0
        for e in range(first, end):
            peak, least = _send_up(graph, edges, e)
            if peak == -math.inf:
                return 0.0, -math.inf
            span += peak - least
            log_total += peak
        in_logs = span > _MOST_SPAN or ranges[f, 0] < 1 / _MOST_VALUE or ranges[f, 1] > _MOST_VALUE
        if in_logs:
            log_total += _sum_product_in_logs(graph, values, edges, f)
        else:
            log_total += _sum_product(graph, values, edges, f)
        if log_total == -math.inf:
            return 0.0, log_total
        if kept < 1:
            for e in range(first, end):
                residual = _send_down(graph, edges, e, in_logs, kept, residual)
    return residual, log_total


@kernel(helper=True, inline=True, reorder=True)
def _send_up(graph: Topology, edges: _Edges, e: int) -> tuple[float, float]:
    """A belief without this edge's own message, over its peak. Returns that, and its least log."""
    starts, down, up = edges.starts, edges.down, edges.up
    shift = graph.state_starts[graph.scopes[e]] - starts[e]
    peak, least = -math.inf, math.inf
    for i in range(starts[e], starts[e + 1]):
        own_zeros = 1 if down[i] == -math.inf else 0
        if edges.zeros[i + shift] > own_zeros:
            up[i] = -math.inf
        else:
            up[i] = edges.beliefs[i + shift] - (0.0 if own_zeros else down[i])
            peak, least = max(peak, up[i]), min(least, up[i])
    for i in range(starts[e], starts[e + 1]):
        up[i] -= peak
        edges.heard[i] = math.exp(up[i])
        edges.sums[i] = 0.0
    return peak, least


@kernel(helper=True, inline=True)
def _next_row(edges: _Edges, first: int, last: int) -> None:
    for e in range(last - 1, first - 1, -1):
        edges.digits[e] += 1
        if edges.digits[e] < edges.starts[e + 1] - edges.starts[e]:
            break
        edges.digits[e] = 0


@kernel(helper=True, inline=True, reorder=True)
def _sum_product(graph: Topology, values: Floats, edges: _Edges, f: int) -> float:
    """All of a factor's messages in one pass over its table. Returns its log normaliser."""
    starts, _, _, _, _, heard, sums, before, digits = edges
    first, last = graph.scope_starts[f], graph.scope_starts[f + 1] - 1
    child, width = u(starts[last]), starts[last + 1] - starts[last]
    for row in range(graph.value_starts[f], graph.value_starts[f + 1], width):
        weight, after = 1.0, 0.0
        for e in range(first, last):
            before[e] = weight
            weight *= heard[starts[e] + digits[e]]
        for s in range(u(width)):
            value = values[u(row) + s]
            sums[child + s] += weight * value
            after += value * heard[child + s]
        for e in range(last - 1, first - 1, -1):
            sums[starts[e] + digits[e]] += before[e] * after
            after *= heard[starts[e] + digits[e]]
        _next_row(edges, first, last)
    normaliser = 0.0
    for i in range(starts[last], starts[last + 1]):
        normaliser += sums[i] * heard[i]
    return math.log(normaliser)


@kernel(helper=True)
def _sum_product_in_logs(graph: Topology, values: Floats, edges: _Edges, f: int) -> float:
    starts, up, sums, digits = edges.starts, edges.up, edges.sums, edges.digits
    first, last = graph.scope_starts[f], graph.scope_starts[f + 1] - 1
    width = starts[last + 1] - starts[last]
    for i in range(starts[first], starts[last + 1]):
        sums[i] = -math.inf
    for row in range(graph.value_starts[f], graph.value_starts[f + 1], width):
        for state in range(width):
            digits[last] = state
            for e in range(first, last + 1):
                term = math.log(values[row + state])
                for other in range(first, last + 1):
                    term += up[starts[other] + digits[other]] if other != e else 0.0
                sums[starts[e] + digits[e]] = np.logaddexp(sums[starts[e] + digits[e]], term)
        _next_row(edges, first, last)
    normaliser = -math.inf
    for i in range(starts[last], starts[last + 1]):
        normaliser = np.logaddexp(normaliser, sums[i] + up[i])
    return normaliser


@kernel(helper=True, inline=True, reorder=True)
def _send_down(
    graph: Topology, edges: _Edges, e: int, in_logs: bool, kept: float, residual: float
) -> float:
    """Put an edge's new message in its variable's belief. Returns the residual so far."""
    starts, down, up, sums = edges.starts, edges.down, edges.up, edges.sums
    shift = graph.state_starts[graph.scopes[e]] - starts[e]
    peak, likeliest = -math.inf, -math.inf
    for i in range(starts[e], starts[e + 1]):
        peak = max(peak, sums[i])
    for i in range(starts[e], starts[e + 1]):
        sums[i] = sums[i] - peak if in_logs else math.log(sums[i] / peak)
        likeliest = max(likeliest, sums[i] + up[i])
    for i in range(starts[e], starts[e + 1]):
        old = down[i]
        new = max(sums[i], _LEAST_LOG) if sums[i] > -math.inf else -math.inf
        if old == -math.inf or new == old:
            continue
        if abs(new - old) > residual:  # spares most of the exponentials
            lift = max(0.0, up[i] - likeliest)  # other evidence may favour a tiny entry
            change = abs(math.exp(new + lift) - math.exp(old + lift))
            residual = max(residual, min(change, 1.0))
        if new == -math.inf:
            down[i] = new
            edges.zeros[i + shift] += 1
            edges.beliefs[i + shift] -= old
        else:
            down[i] = new + kept * (old - new)
            edges.beliefs[i + shift] += down[i] - old
    return residual
