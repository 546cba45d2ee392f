"""Belief propagation: exact on singly connected networks, and loopy on the rest.

It runs on the factor graph, where the message from a variable to its child's table is Pearl's pi
and the one back is his lambda. Factors are visited from the far ends of a breadth-first tree to
its root and out again, so one sweep carries evidence along a chain of any length.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beliefnet.core import progress
from beliefnet.core.arrays import offsets
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.jit import kernel
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics, Marginal
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.runner import Runner

_UNDAMPED_SWEEPS = 20  # by default damping starts after these, since most graphs need none
_LEAST_LOG = -1e9  # around a loop a log message can grow until it swamps the sums that hold it


def propagate_beliefs(
    model: GraphicalModel,
    runner: Runner,
    case: Case,
    max_iter: int = 200,
    tol: float = 1e-6,
    damping: float | None = None,
) -> tuple[float, Floats, Diagnostics]:
    """The Bethe estimate of the log evidence, which is exact on a tree, and all the marginals."""
    if not 0 <= (damping or 0) < 1:
        raise BeliefnetError(f"damping must be at least 0 and below 1, not {damping}")
    graph, max_iter = runner.graph, whole(max_iter, "max_iter", 1)
    order, is_tree = _schedule(graph.scope_starts, graph.scopes, *graph.touches, case.known)
    edge_starts = offsets(graph.sizes[graph.scopes])
    weights = case.weights(graph.state_starts)
    # A state's belief is the sum of its finite log messages; those that are -inf are counted.
    beliefs, zeros = np.log(np.where(weights > 0, weights, 1.0)), (weights == 0).astype(np.int64)
    down, up = np.zeros(edge_starts[-1]), np.zeros(edge_starts[-1])

    def sweep(factors: Ints, kept: float) -> tuple[float, float]:
        return _sweep(
            graph.state_starts, graph.scope_starts, graph.scopes, graph.value_starts, graph.values,
            runner.ranges, edge_starts, factors, kept, beliefs, zeros, down, up,
        )  # fmt: skip

    there_and_back = np.concatenate([order[::-1], order])
    with progress.task("belief propagation", max_iter) as advance:
        for sweeps in range(1, max_iter + 1):
            kept = 0.5 * (sweeps > _UNDAMPED_SWEEPS) if damping is None else damping
            residual, log_evidence = sweep(there_and_back, 0.0 if is_tree else kept)
            advance()
            if is_tree or residual < tol or log_evidence == -math.inf:
                break
    log_evidence = sweep(order, 1.0)[1]
    firsts, logs = graph.state_starts[:-1], np.where(zeros > 0, -np.inf, beliefs)
    peaks = np.maximum.reduceat(logs, firsts)
    if log_evidence == -math.inf or peaks.min() == -math.inf:
        return -math.inf, logs, Diagnostics("belief-propagation")
    marginals = np.exp(logs - peaks.repeat(graph.sizes))
    totals = np.add.reduceat(marginals, firsts)
    log_evidence += float(((1 - np.diff(graph.touches[0])) * (peaks + np.log(totals))).sum())
    how = Diagnostics(
        "belief-propagation", is_tree, is_tree or residual < tol, sweeps,
        0.0 if is_tree else residual, inspect=Messages(model, edge_starts, down, up),
    )  # fmt: skip
    return log_evidence, marginals / totals.repeat(graph.sizes), how


@dataclass(frozen=True, repr=False)
class Messages:
    """Pearl's messages, each normalised to sum to 1."""

    model: GraphicalModel
    edge_starts: Ints
    from_factors: Floats
    to_factors: Floats

    def pi(self, variable: str, child: str | None = None) -> Marginal:
        """The causal support for a variable, or the message that it sends to a child."""
        logs = self.to_factors if child else self.from_factors
        return self._read(logs, variable, child or variable)

    def lambda_(self, variable: str, parent: str | None = None) -> Marginal:
        """The diagnostic support for a variable, or the message that it sends to a parent."""
        logs = self.from_factors if parent else self.to_factors
        return self._read(logs, parent or variable, variable)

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
        graph, v, total = net.factor_graph, net.index(name), np.zeros(len(net.states(name)))
        links = [net.index(owner)]
        for link in links:
            scope = graph.scope(link).tolist()
            links += [u for u in scope[:-1] if u >= len(net.domain) and u not in links]
            if v in scope:
                edge = graph.scope_starts[link] + scope.index(v)
                total += logs[self.edge_starts[edge] : self.edge_starts[edge + 1]]
        return Marginal(zip(net.states(name), np.exp(total - np.logaddexp.reduce(total)).tolist()))


@kernel
def _schedule(
    scope_starts: Ints, scopes: Ints, touch_starts: Ints, touches: Ints, known: Codes
) -> tuple[Ints, bool]:
    """The factors breadth first, and whether they form a forest. Observed variables cut it."""
    order, placed = np.empty(len(scope_starts) - 1, np.int64), np.zeros(len(scope_starts), np.int64)
    opened, head, tail, is_tree = np.zeros(len(known), np.int64), 0, 0, True
    for root in range(len(order)):
        if not placed[root]:
            order[tail], placed[root], tail = root, 1, tail + 1
        while head < tail:
            f, head = order[head], head + 1
            for v in scopes[scope_starts[f] : scope_starts[f + 1]]:
                if known[v] >= 0 or opened[v]:
                    continue
                opened[v] = 1
                for other in touches[touch_starts[v] : touch_starts[v + 1]]:
                    if not placed[other]:
                        order[tail], placed[other], tail = other, 1, tail + 1
                    elif other != f:
                        is_tree = False
    return order, is_tree


@kernel(reorder=True)
def _sweep(
    state_starts: Ints, scope_starts: Ints, scopes: Ints, value_starts: Ints, values: Floats,
    ranges: Floats, edge_starts: Ints, factors: Ints, kept: float, beliefs: Floats, zeros: Ints,
    down: Floats, up: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Send each factor's log messages `down`, mixed with a share `kept` of the old ones.

    Returns the largest change before mixing, in a message or in the belief that it enters, and the
    sum of the factors' log normalisers.
    """
    heard, sums, before = np.empty(len(up)), np.empty(len(up)), np.empty(len(scopes) + 1)
    digits, residual, log_total = np.zeros(len(scopes), np.int64), 0.0, 0.0
    for f in factors:
        first, last = scope_starts[f], scope_starts[f + 1] - 1
        if last < first:
            log_total += math.log(values[value_starts[f]])
            continue
        span = 0.0
        for e in range(first, last + 1):
            shift, peak, least = state_starts[scopes[e]] - edge_starts[e], -math.inf, math.inf
            for i in range(edge_starts[e], edge_starts[e + 1]):
                own_zero = down[i] == -math.inf
                up[i] = beliefs[i + shift] - (0.0 if own_zero else down[i])
                if zeros[i + shift] > own_zero:
                    up[i] = -math.inf
                else:
                    peak, least = max(peak, up[i]), min(least, up[i])
            if peak == -math.inf:
                return 0.0, -math.inf
            for i in range(edge_starts[e], edge_starts[e + 1]):
                heard[i], sums[i] = math.exp(up[i] - peak), 0.0
                up[i] -= peak
            span, log_total = span + peak - least, log_total + peak
        in_logs = span > 300 or ranges[f, 0] < 1e-80 or ranges[f, 1] > 1e80  # or floats may fail
        for i in range(edge_starts[first], edge_starts[last + 1] if in_logs else 0):
            sums[i] = -math.inf

        child, width = np.uint64(edge_starts[last]), edge_starts[last + 1] - edge_starts[last]
        for row in range(value_starts[f], value_starts[f + 1], width):
            if in_logs:
                for state in range(width):
                    digits[last] = state
                    for e in range(first, last + 1):
                        term, i = math.log(values[row + state]), edge_starts[e] + digits[e]
                        for other in range(first, last + 1):
                            term += up[edge_starts[other] + digits[other]] if other != e else 0.0
                        sums[i] = np.logaddexp(sums[i], term)
            else:
                weight, after = 1.0, 0.0
                for e in range(first, last):
                    before[e], weight = weight, weight * heard[edge_starts[e] + digits[e]]
                for s in range(np.uint64(width)):
                    value = values[np.uint64(row) + s]
                    sums[child + s] += weight * value
                    after += value * heard[child + s]
                for e in range(last - 1, first - 1, -1):
                    sums[edge_starts[e] + digits[e]] += before[e] * after
                    after *= heard[edge_starts[e] + digits[e]]
            for e in range(last - 1, first - 1, -1):
                digits[e] += 1
                if digits[e] < edge_starts[e + 1] - edge_starts[e]:
                    break
                digits[e] = 0

        normaliser = -math.inf if in_logs else 0.0
        for i in range(edge_starts[last], edge_starts[last + 1]):
            if in_logs:
                normaliser = np.logaddexp(normaliser, sums[i] + up[i])
            else:
                normaliser += sums[i] * heard[i]
        log_total += normaliser if in_logs else math.log(normaliser)
        if log_total == -math.inf:
            return 0.0, log_total
        for e in range(first, last + 1 if kept < 1 else first):
            shift, peak = state_starts[scopes[e]] - edge_starts[e], -math.inf
            for i in range(edge_starts[e], edge_starts[e + 1]):
                peak = max(peak, sums[i])
            likeliest = -math.inf
            for i in range(edge_starts[e], edge_starts[e + 1]):
                sums[i] = sums[i] - peak if in_logs else math.log(sums[i] / peak)
                likeliest = max(likeliest, sums[i] + up[i])
            for i in range(edge_starts[e], edge_starts[e + 1]):
                old, new = down[i], max(sums[i], _LEAST_LOG) if sums[i] > -math.inf else -math.inf
                if old == -math.inf or new == old:
                    continue
                if abs(new - old) > residual:  # spares most of the exponentials
                    lift = max(0.0, up[i] - likeliest)  # other evidence may favour a tiny entry
                    change = abs(math.exp(new + lift) - math.exp(old + lift))
                    residual = max(residual, min(change, 1.0))
                down[i] = new = new + kept * (old - new) if new > -math.inf else new
                zeros[i + shift] += new == -math.inf
                beliefs[i + shift] += (new if new > -math.inf else 0.0) - old
    return residual, log_total
