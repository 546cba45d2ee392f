"""What one case leaves of a model, as a factor graph of its own."""

import math
from dataclasses import dataclass

import numpy as np

from beliefnet.core.arrays import log, offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.graphical.factor_graph import FactorGraph, Topology
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.exact.planner import Draft
from beliefnet.inference.exact.triangulation import Order


@dataclass(frozen=True, eq=False)
class Reduction:
    """The factors that matter, cut down to the states that the evidence and the zeros leave."""

    graph: FactorGraph
    """Undirected. Each variable has two states or more, and a factor of its own."""
    stages: Ints
    variables: Ints
    """The model's number for each variable."""
    states: Codes
    """The model's code for each state."""
    codes: Codes
    """A code for each of the model's variables: the only one left, for those not in `graph`."""
    order: Order
    """The first that came to hand. It has every variable, even if it is past all hope."""

    def better_order(self, old: Order, work: float) -> Order:
        """The best of `old` and those that about this much work finds."""
        graph, uses = self.graph, work / max(old.entries, 1)
        found = find_order(graph, np.ones(len(graph), np.bool_), graph.sizes, self.stages, uses)
        return found if found.entries < old.entries else old

    def model_codes(self, states: Ints) -> Codes:
        """From states of shape (variables, samples), codes for all the model's variables."""
        codes = self.codes[:, None].repeat(states.shape[1], axis=1)
        codes[self.variables] = self.states[self.graph.state_starts[:-1, None] + states]
        return codes

    def log_value(self, states: Ints) -> float:
        """The log of the product of the factors at these states."""
        graph = self.graph
        entries, lengths = np.zeros(len(graph), np.int64), np.diff(graph.scope_starts)
        for axis in range(lengths.max()):
            variables = graph.scopes[graph.scope_starts[:-1][lengths > axis] + axis]
            entries[lengths > axis] *= graph.sizes[variables]
            entries[lengths > axis] += states[variables]
        return float(log(graph.values[graph.value_starts[:-1] + entries]).sum())


def reduce_case(draft: Draft, likelihood: Floats | None) -> Reduction:
    graph, part = draft.graph, draft.part
    owners = np.arange(len(graph.sizes)).repeat(graph.sizes)
    firsts = graph.state_starts[owners]
    listed = np.arange(len(owners)) - firsts < part.widths[owners]
    places, is_open = (firsts + part.states)[listed], part.widths > 1
    allowed = np.zeros(len(owners), np.bool_)
    allowed[places] = True
    certain, places = places[~is_open[owners[places]]], places[is_open[owners[places]]]

    kept = part.active.repeat(np.diff(graph.value_starts))
    _drop_entries(graph.topology, allowed, part.widths, kept)
    entries = np.add.reduceat(kept, graph.value_starts[:-1], dtype=np.int64)[part.active]
    factors = np.arange(len(graph)).repeat(np.diff(graph.scope_starts))
    in_scope = part.active[factors] & is_open[graph.scopes]
    lengths = np.bincount(factors[in_scope], minlength=len(graph))[part.active]

    # The likelihood is a factor for each variable, and a constant for each certain state. A
    # constant of 1 keeps the graph from being empty.
    weights = np.ones(len(owners)) if likelihood is None else likelihood
    constants = np.append(weights[certain][weights[certain] != 1], 1.0)
    numbers, sizes = is_open.cumsum() - 1, part.widths[is_open]
    reduced = FactorGraph(
        sizes,
        offsets(np.concatenate([lengths, np.ones_like(sizes), np.zeros(len(constants), int)])),
        np.concatenate([numbers[graph.scopes[in_scope]], np.arange(len(sizes))]),
        offsets(np.concatenate([entries, sizes, np.ones(len(constants), int)])),
        np.concatenate([graph.values[kept], weights[places], constants]),
        directed=False,
    )
    stages = draft.goal.stages[is_open]
    order = numbers[draft.order.variables]
    if draft.order.entries == math.inf:
        rest = np.setdiff1d(np.arange(len(sizes)), order)
        order = np.concatenate([order, rest[np.argsort(stages[rest], kind="stable")]])
    first_order = draft.order._replace(variables=order)
    states = (places - firsts[places]).astype(np.int16)
    codes = part.states[graph.state_starts[:-1]].astype(np.int16)
    return Reduction(reduced, stages, np.flatnonzero(is_open), states, codes, first_order)


@kernel
def _drop_entries(graph: Topology, allowed: Bools, widths: Ints, kept: Bools) -> None:
    """Clear `kept` at each entry of a table that has a state which is not allowed."""
    for f in range(len(graph.value_starts) - 1):
        first, end, stride = graph.value_starts[f], graph.value_starts[f + 1], 1
        for i in range(graph.scope_starts[f + 1] - 1, graph.scope_starts[f] - 1, -1):
            v = graph.scopes[i]
            if widths[v] < graph.sizes[v]:
                for entry in range(first, end):
                    state = (entry - first) // stride % graph.sizes[v]
                    kept[entry] &= allowed[graph.state_starts[v] + state]
            stride *= graph.sizes[v]
