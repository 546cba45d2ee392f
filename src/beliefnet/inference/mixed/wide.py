"""Summing out the labels of a row that is too wide, or too improbable, for `row_elimination`."""

import math

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Codes, Floats
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.exact.buckets import Buckets
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.planner import Planner
from beliefnet.inference.mixed.factors import LEAST_LOG
from beliefnet.inference.mixed.groups import Workspace
from beliefnet.inference.mixed.nodes import TABLE
from beliefnet.inference.posterior_sampling import BYTES_PER_ENTRY

_DIGITS = 50.0  # in nats: what is this much less probable than a sum is lost in it


class Tables:
    """The tables of the row in hand, as a factor graph for the engine. May raise `TooLarge`."""

    def __init__(self, space: Workspace, memory: float, plans: dict[bytes, Planner]) -> None:
        """`plans` keeps the last row's planner, since the next often has the same gaps."""
        model, work, labels, *_ = space
        groups = work.groups[: work.progress["groups"][0]]
        scope_starts = np.append(labels.begin[: len(groups)], labels.end[len(groups) - 1])
        scopes, value_starts = labels.members[: scope_starts[-1]], arrays.offsets(groups["entries"])
        sizes = np.ones_like(labels.sizes)
        sizes[scopes] = labels.sizes[scopes]
        own = slice(1, 1 + value_starts[-1])
        values = labels.values[own].copy()
        self._graph = FactorGraph(sizes, scope_starts, scopes.copy(), value_starts, values, False)
        key = scope_starts.tobytes() + scopes.tobytes()
        if key not in plans:
            plans.clear()
            plans[key] = Planner(self._graph)
        self._engine = Engine(self._graph, plans[key], memory)
        looked_up = np.repeat(model.nodes["kind"][groups["head"]] == TABLE, groups["entries"])
        self._logs = np.where(looked_up, arrays.log(values), work.logs[own])
        self._atoms = np.where(looked_up, 0, work.atoms[own])
        self._posterior = work.posterior[own]

    def sum_out(self) -> float:
        """The log of the sum of the product. The posterior of each table goes to the workspace."""
        graph, engine = self._graph, self._engine
        log, self._posterior[:] = engine.families(engine.unobserved())
        lost = (graph.values == 0) & (self._logs > -np.inf)
        most_lost = LEAST_LOG + math.log(len(graph.values))
        if not lost.any() or log > most_lost + _DIGITS:
            return log
        log, families = self._conditionals()
        if log == -math.inf:
            return log
        # Tables of ones leave the posterior as it is, and are each told their own part of it.
        ones = [(graph.scope(f), np.ones_like(graph.table(f))) for f in range(len(graph))]
        scopes, tables = zip(*ones, *families)
        both = FactorGraph.build(graph.sizes, scopes, tables, directed=False)
        engine = Engine(both, memory=engine.memory)
        self._posterior[:] = engine.families(engine.unobserved())[1][: len(graph.values)]
        return log - self._penalty() * round(float(self._posterior @ self._atoms))

    def draw(self, copies: int, seed: int) -> Codes:
        """From the posterior, with shape (nodes, copies)."""
        scopes, tables = zip(*self._conditionals()[1])
        posterior = FactorGraph.build(self._graph.sizes, scopes, tables, directed=True)
        return np.hstack(list(Sampler(posterior).chunks(copies, seed)))

    def _penalty(self) -> float:
        """For missing an atom: more than any densities can make up for."""
        sizes = np.where(self._logs > -np.inf, np.abs(self._logs), 0)
        spread = np.maximum.reduceat(sizes, self._graph.value_starts[:-1]).sum()
        return 2 * spread + np.log(self._graph.sizes).sum() + _DIGITS

    def _conditionals(self) -> tuple[float, list[tuple[list[int], Floats]]]:
        """In logarithms: the sum, and each label's posterior given those eliminated after it."""
        graph, planner = self._graph, self._engine.planner
        goal = planner.goal("joint", ())
        order = planner.for_rows(goal, planner.nothing, planner.nothing, 1).order
        self._engine.afford(BYTES_PER_ENTRY * order.entries)
        buckets = Buckets(order.variables.tolist())
        logs = self._logs + self._penalty() * self._atoms
        for f in range(len(graph)):
            scope = [v for v in graph.scope(f).tolist() if graph.sizes[v] > 1]
            buckets.add(scope, graph.table(f, logs).squeeze())
        families = [([v], np.ones(1)) for v in range(len(graph.sizes))]
        for v in order.variables.tolist():
            scope, weights = buckets.sum_out(v)
            families[v] = scope, arrays.normalised(weights)
        return float(buckets.product(None)[1]), families
