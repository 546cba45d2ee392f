"""The E-step in closed form: each family's expected counts, or its expected moments."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.inference.exact.row_elimination import Elimination
from beliefnet.inference.mixed import gaussian
from beliefnet.inference.mixed.blocks import Block
from beliefnet.inference.mixed.closed import ClosedForms, in_pieces
from beliefnet.inference.mixed.factors import solve_row
from beliefnet.inference.mixed.groups import KNOWN, Job, Work, advance
from beliefnet.inference.mixed.nodes import NONE, NUMBER, Nodes
from beliefnet.inference.mixed.records import Evidence, Moments, Question


class _Sums(NamedTuple):
    weights: Floats
    centres: Floats
    """For each node."""
    starts: Ints
    members: Ints
    """Node n's family is members[starts[n] : starts[n + 1]], labels first. It may be empty."""
    firsts: Ints
    """Where each node's part of `totals` begins."""
    totals: Floats


def expect(
    forms: ClosedForms, evidence: Evidence, weights: Floats, centres: Floats, memory: float
) -> Moments:
    model, job = forms.model, forms.job(evidence, forms.nowhere, Question(()), memory)
    families, owned = _families(forms)
    shapes = [_shape(model, family) for family in families]
    firsts = offsets([math.prod(shape) for shape in shapes])
    members = np.array([member for family in families for member in family], np.int64)
    by_node = np.zeros(len(families))
    by_node[list(forms.number_nodes.values())] = centres
    layout = weights, by_node, offsets(list(map(len, families))), members, firsts

    def work(rows: slice) -> Floats:
        sums = _Sums(*layout, np.zeros(firsts[-1]))
        list(forms.run(_add_rows, forms.workspace(job, memory), job, sums, rows, memory))
        return sums.totals

    parts = np.split(sum(in_pieces(work, len(weights))), firsts[1:])
    found: list[Floats | None] = [
        np.concatenate([parts[n] for n in nodes]) if nodes else None for nodes in owned
    ]
    for v, n in forms.number_nodes.items():
        found[v] = parts[n].reshape(shapes[n]) if families[n] else None
    return Moments(job.log_evidence, ~np.isnan(job.log_evidence), found)


def _families(forms: ClosedForms) -> tuple[list[list[int]], list[list[int]]]:
    """The members of each node's family; and for each variable, the nodes of its `entries`."""
    net = forms.net
    families: list[list[int]] = [[] for _ in forms.model.nodes]
    owned: list[list[int]] = [[] for _ in net.domain]
    link = len(net.domain) + len(net.numeric)
    for v, (item, parents) in enumerate(zip(net.distributions, net.parent_indices)):
        above = net.parent_variables(item.name)
        if isinstance(item, Normal):
            families[forms.number_nodes[v]] = [forms.number_nodes.get(p, p) for p in (*parents, v)]
        elif (
            not isinstance(item, Numeric)
            and not any(p.numeric for p in above)
            and item.is_tabular(above)
        ):
            chain = [own.inputs for own in item.links(above)] or [tuple(range(len(parents)))]
            owned[v] = [*range(link, link + len(chain) - 1), v]
            link += len(chain) - 1
            inputs = [*parents, *owned[v]]
            for n, places in zip(owned[v], chain):
                families[n] = [*(inputs[i] for i in places), n]
    return families, owned


def _shape(model: Nodes, family: list[int]) -> list[int]:
    nodes = model.nodes[family]
    sizes = nodes["width"][nodes["kind"] != NUMBER].tolist()
    numbers = len(family) - len(sizes)
    return [*sizes, numbers + 1, numbers + 1] if numbers else sizes or [0]


@kernel
def _add_rows(
    model: Nodes,
    w: Work,
    labels: Elimination,
    rows: Block,
    entries: Block,
    job: Job,
    sums: _Sums,
    start: int,
    stop: int,
) -> int:
    centred = np.ones(len(w.nodes) + 1)
    for row in range(start, stop):
        job.log_evidence[row] = solve_row(model, w, labels, rows, entries, job, row)
        if w.progress[0].stuck:
            return row
        if not job.log_evidence[row] > -np.inf:
            continue
        for f in range(w.progress[0].groups):
            group = w.groups[f]
            for entry in range(labels.value_starts[f], labels.value_starts[f] + group.entries):
                weight, n = w.posterior[entry] * sums.weights[row], group.head
                if weight > 0 and group.entries > 1 and group.unknowns > 0:
                    gaussian.integrate(model, w, rows, entries, job.ranges, f, row)
                while n != NONE and weight > 0:
                    _add_family(model, w, sums, n, group.unknowns, weight, centred)
                    n = w.nodes[n].following
                advance(w, labels, labels.begin[f], labels.end[f])
    return stop


@kernel(helper=True, inline=True)
def _add_family(
    model: Nodes, w: Work, sums: _Sums, n: int, width: int, weight: float, centred: Floats
) -> None:
    first, end, combination = sums.starts[n], sums.starts[n + 1], 0
    if first == end:
        return
    while first < end and model.nodes[sums.members[first]].kind != NUMBER:
        label = sums.members[first]
        combination = combination * model.nodes[label].width + int(w.nodes[label].value)
        first += 1
    side = end - first + 1  # 1 for a table, whose only moment is its count
    corner = sums.firsts[n] + combination * side * side
    for i in range(1, side):
        node = w.nodes[sums.members[first + i - 1]]
        centred[i] = node.value if node.status == KNOWN else node.mean
        centred[i] -= sums.centres[sums.members[first + i - 1]]
    for i in range(side):
        for j in range(side):
            sums.totals[corner + i * side + j] += weight * centred[i] * centred[j]
    for i in range(1, side):
        for j in range(1, side):
            one, other = w.nodes[sums.members[first + i - 1]], w.nodes[sums.members[first + j - 1]]
            if one.status != KNOWN and other.status != KNOWN:
                covariance = gaussian.dot(w.loadings, one.row, other.row, width)
                sums.totals[corner + i * side + j] += weight * covariance
