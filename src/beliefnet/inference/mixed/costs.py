"""What one case would cost in closed form: the groups of `groups.py`, with no memory taken."""

import math

import numpy as np

from beliefnet.core.types import Bools
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.normal import Normal
from beliefnet.inference.answers import Plan
from beliefnet.inference.exact.planner import Planner
from beliefnet.inference.mixed.closed import ENTRIES, ENTRY_BYTES
from beliefnet.inference.mixed.nodes import NUMBER, TABLE, Nodes
from beliefnet.inference.mixed.records import Evidence


def closed_plan(
    net: BayesNet, model: Nodes, case: Evidence, wanted: Bools, memory: float
) -> Plan | None:
    """None if the case has no closed form. `wanted` is a mask of the variables."""
    from scipy.sparse.csgraph import connected_components

    nodes, count = model.nodes, len(model.nodes)
    gates = [net.index(variable.name) for variable in net.numeric]
    labels, numbers = slice(len(net.domain)), nodes["kind"] == NUMBER
    parents = np.zeros((count, count), np.bool_)
    parents[np.arange(count).repeat(nodes["end_parent"] - nodes["first_parent"]), model.parents] = 1

    codes = case.codes[:, 0]
    unknown, needed, ranged, linear = np.zeros((4, count), np.bool_)
    unknown[:] = nodes["width"] > 1
    unknown[labels] &= codes < 0
    unknown[numbers] = (codes[gates] <= 0) & np.isnan(case.numbers[:, 0])
    if case.ranges is not None:
        ranged[numbers] = unknown[numbers] & np.isfinite(case.ranges).any(axis=1)
    linear[numbers] = [isinstance(net.distributions[v], Normal) for v in gates]
    needed[labels] = wanted | (codes >= 0) | (case.likelihood is not None)
    needed[numbers] = needed[gates] & (codes[gates] <= 0)
    for n in model.order[::-1]:
        needed |= needed[n] & parents[n]

    unknown &= needed
    ties = parents & needed[:, None] & unknown & numbers
    if ties[~linear].any() or ties[:, nodes["points"] > 0].any():
        return None
    owners = connected_components(ties, directed=False)[1]
    sizes, scopes = np.where(unknown & ~numbers, nodes["width"], 1), []
    entries = products = 0.0
    for owner in np.unique(owners[needed]):
        members = owners == owner
        read = parents[members].any(axis=0) | members
        scopes.append(np.flatnonzero(read & (sizes > 1)).tolist())
        unknowns = int((members & unknown & numbers).sum())
        own = math.prod(map(float, sizes[scopes[-1]])) * max(unknowns, 1)
        too_wide = len(scopes[-1]) > 1 and own > ENTRIES and (nodes["kind"][members] != TABLE).any()
        if too_wide or ranged[members].sum() > 1:
            return None
        entries += own
        products += own * unknowns * members.sum()

    planner = Planner(FactorGraph.build(sizes, scopes, [], directed=False))
    draft = planner.for_rows(planner.goal("counts"), planner.nothing, planner.nothing, 1)
    order = [*np.compress(unknown[numbers], gates), *draft.order.variables]
    return Plan(
        tuple(dict.fromkeys(net.variables[v] for v in order if v < len(net.domain))),
        draft.order.widest,
        draft.order.entries + entries,
        draft.products + products,
        draft.bytes + ENTRY_BYTES * entries + 8 * len(gates) * (len(gates) + 1),
        memory,
    )
