"""Whether the data settled the directions that an intervention on a learned network depends on."""

from collections.abc import Collection
from functools import lru_cache

from beliefnet.core import graph
from beliefnet.core.errors import listing, warn
from beliefnet.core.pdag import PDAG
from beliefnet.graphical.bayes import BayesNet

_ADVICE = "Give `learn` tiers, required arcs or interventions, or estimate it with `effect`"
_SHOWN = 4  # edges in a message


def was_searched(net: BayesNet) -> bool:
    """Whether a search chose its graph."""
    return net.report is not None and "search" in net.report.details


def unsettled(
    net: BayesNet, causes: Collection[str], asked: Collection[str]
) -> list[tuple[str, str]]:
    """The open edges whose direction changes what setting `causes` does to the `asked` variables.

    They are those that begin a path from a cause to such a variable along which no arc points back
    (Perković, 2020). A graph that was written by hand has none.
    """
    if not was_searched(net):
        return []
    pdag, sources = open_graph(net), net.positions(list(causes))
    ends, found = set(net.positions(list(asked))), []
    for cause in sources:
        barred = graph.reachable(pdag.parents, [cause]).union(sources)  # type: ignore[arg-type]
        upwards = [list((a | b) - barred) for a, b in zip(pdag.parents, pdag.undirected)]
        leading = graph.reachable(upwards, ends - barred)
        found += [(cause, other) for other in sorted(pdag.undirected[cause] & leading)]
    return [(net.variables[a], net.variables[b]) for a, b in found]


def doubt_of_directions(net: BayesNet, causes: Collection[str], asked: Collection[str]) -> str:
    """The same in words; empty if there is no such edge."""
    edges = [f"{a} -- {b}" for a, b in unsettled(net, causes, asked)]
    if not edges:
        return ""
    return f"the data did not settle the direction of {listing(edges, _SHOWN)}"


def check_intervention(
    net: BayesNet, do: Collection[str], targets: Collection[str] | None, given: Collection[str] = ()
) -> None:
    """Warn if the answer rests on the search's choice, and not on the data. None asks about all."""
    if not do or not was_searched(net):
        return
    asked = net.variables if targets is None else [*targets, *given]
    if doubt := doubt_of_directions(net, do, asked):
        warn(f"{doubt}, on which this answer depends. {_ADVICE}")
        return
    affected = graph.reachable(graph.children_of(net.parent_indices), net.positions(list(do)))
    explained = affected | known_causes(net, do)
    if targets and explained.isdisjoint(net.positions(list(asked))):
        warn(
            f"the search kept no path from {listing(do)} to {listing(targets)}, so `do` changes "
            "nothing. That does not show that there is no effect; estimate it with `effect`"
        )


def known_causes(net: BayesNet, names: Collection[str]) -> set[int]:
    """Of a learned network's variables: their ancestors by constraints or experiments alone."""
    parents: list[list[int]] = [[] for _ in net.variables]
    for parent, child in _known_arcs(net):
        parents[child].append(parent)
    return graph.reachable(parents, net.positions(list(names)))


def _known_arcs(net: BayesNet) -> tuple[tuple[int, int], ...]:
    assert net.report
    return tuple((net.index(a), net.index(b)) for a, b in net.report.details.get("directed", ()))


def open_graph(net: BayesNet) -> PDAG:
    """A learned network's graph, with only the directions that are settled.

    Arcs point into a target because it was to be predicted, so its colliders settle nothing.
    """
    assert net.report
    inferred = net.report.details.keys().isdisjoint(("target", "target_removed"))
    return _pdag(net.parent_indices, _known_arcs(net), inferred)


_pdag = lru_cache(maxsize=4)(PDAG.of)
