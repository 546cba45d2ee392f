"""What can be said of a graph: its equivalence class, its differences, the trust in its arcs."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import ModelError, listing
from beliefnet.core.model import Drawable
from beliefnet.core.pdag import PDAG
from beliefnet.core.types import Document
from beliefnet.graphical.bayes import BayesNet

Pairs = tuple[tuple[str, str], ...]
_LEAST_SHOWN, _CLEAR_DIRECTION = 0.1, 0.6  # in the text of an `ArcConfidence`


def _sorted(pairs: Iterable[tuple[str, str]]) -> Pairs:
    return tuple(sorted(pairs))


def _section(title: str, pairs: Iterable[tuple[str, str]], link: str = "->") -> list[str]:
    lines = [f"  {text.plain(a)} {link} {text.plain(b)}" for a, b in pairs]
    return [f"{title}:", *lines] if lines else []


@dataclass(frozen=True)
class EquivalenceClass(Drawable):
    """The graphs that imply the same independences. Everything is sorted by name."""

    variables: tuple[str, ...]
    directed: Pairs
    """The (parent, child) arcs that all of them have."""
    undirected: Pairs
    """The edges that run one way in some and the other way in others."""

    @classmethod
    def of(cls, names: Sequence[str], pdag: PDAG) -> "EquivalenceClass":
        """From a partly directed graph over these variables."""
        directed = [(names[p], name) for name, above in zip(names, pdag.parents) for p in above]
        edges = [(name, names[v]) for name, around in zip(names, pdag.undirected) for v in around]
        undirected = [(a, b) for a, b in edges if a < b]
        return cls(tuple(sorted(names)), _sorted(directed), _sorted(undirected))

    def __str__(self) -> str:
        settled = _section("the same in every equivalent graph", self.directed)
        unsettled = _section("data cannot settle the direction", self.undirected, "--")
        return "\n".join(settled + unsettled) or "no arcs"

    def to_dict(self) -> Document:
        """The fields, as JSON holds them."""
        return asdict(self)


def check_network(net: object) -> None:
    if not isinstance(net, BayesNet):
        raise ModelError(f"expected a Network, not {type(net).__name__}")


@checks.public
def equivalence_class(net: BayesNet) -> EquivalenceClass:
    """Which of the arcs of `net` have a direction that observed data can settle, and which not."""
    check_network(net)
    return EquivalenceClass.of(net.variables, PDAG.of(net.parent_indices))


@dataclass(frozen=True)
class Comparison(Drawable):
    """How a second graph differs from a first. Arcs are (parent, child), sorted by name."""

    variables: tuple[str, ...]
    """Those of either graph."""
    shared: Pairs
    removed: Pairs
    """In the first only."""
    added: Pairs
    """In the second only."""
    reversed: Pairs
    """As the first has them."""
    shd: int
    """The structural Hamming distance: the arcs removed, added or reversed."""
    class_shd: int
    """The same between the equivalence classes, where a reversal that changes nothing is free."""

    def __str__(self) -> str:
        head = (
            f"SHD {self.shd:,}; {self.class_shd:,} between the equivalence classes; "
            f"shared arcs: {len(self.shared):,}"
        )
        first = _section("only in the first", self.removed)
        second = _section("only in the second", self.added)
        return "\n".join(
            [head, *first, *second, *_section("reversed in the second", self.reversed)]
        )

    def to_dict(self) -> Document:
        """The fields, as JSON holds them."""
        return asdict(self)


@checks.public
def compare(first: BayesNet, second: BayesNet) -> Comparison:
    """How the graph of `second` differs from that of `first`. Variables are matched by name."""
    marks = [
        {frozenset(arc): arc for arc in found.directed}
        | {frozenset(edge): ("", "") for edge in found.undirected}
        for found in map(equivalence_class, (first, second))
    ]
    if set(first.variables).isdisjoint(second.variables):
        raise ModelError(
            f"the networks share no variable: one has {listing(first.variables, 3)}, "
            f"the other {listing(second.variables, 3)}"
        )
    old, new = set(first.arcs), set(second.arcs)
    turned = {(a, b) for a, b in old if (b, a) in new}
    removed, added = old - new - turned, new - old - {(b, a) for a, b in turned}
    return Comparison(
        tuple(dict.fromkeys(first.variables + second.variables)),
        _sorted(old & new),
        _sorted(removed),
        _sorted(added),
        _sorted(turned),
        shd=len(removed) + len(added) + len(turned),
        class_shd=sum(marks[0].get(pair) != marks[1].get(pair) for pair in marks[0] | marks[1]),
    )


@dataclass(frozen=True)
class Support:
    """How often resampled tables led to one arc."""

    parent: str
    child: str
    strength: float
    """The share of the graphs that join the two, either way."""
    direction: float
    """Of those, the share that point this way: 0.5 if the data cannot tell, and never less."""


@dataclass(frozen=True)
class ArcConfidence(Drawable):
    """The bootstrap confidence in each arc that any resample gave, strongest first."""

    variables: tuple[str, ...]
    arcs: tuple[Support, ...]
    resamples: int

    @classmethod
    def among(cls, names: Sequence[str], graphs: Sequence[EquivalenceClass]) -> "ArcConfidence":
        """Of the arcs between these variables. An undirected edge counts half each way."""
        places, resamples = {name: v for v, name in enumerate(names)}, len(graphs)
        votes = np.zeros((len(names), len(names)))  # [child, parent]
        for graph in graphs:
            turned = [(b, a) for a, b in graph.undirected]
            for pairs, share in ((graph.directed, 1), ([*graph.undirected, *turned], 0.5)):
                for source, end in pairs:
                    if source in places and end in places:
                        votes[places[end], places[source]] += share
        either = votes + votes.T
        leading = (votes > votes.T) | np.tril((votes == votes.T) & (votes > 0))
        arcs = []
        for child, parent in np.argwhere(leading):
            joined, this_way = float(either[child, parent]), float(votes[child, parent])
            arcs.append(Support(names[parent], names[child], joined / resamples, this_way / joined))
        return cls(tuple(names), tuple(sorted(arcs, key=lambda arc: -arc.strength)), resamples)

    def of(self, parent: str, child: str) -> Support:
        """The support for an arc from `parent` to `child`, even if the reverse is likelier."""
        parent, child = (checks.one_of(str(v), "variable", self.variables) for v in (parent, child))
        for arc in self.arcs:
            if (arc.child, arc.parent) == (parent, child):
                return Support(parent, child, arc.strength, 1 - arc.direction)
            if (arc.parent, arc.child) == (parent, child):
                return arc
        return Support(parent, child, 0.0, 0.5)

    def __str__(self) -> str:
        rows = [("", "", "", "strength", "direction")]
        for arc in self.arcs:
            if arc.strength >= _LEAST_SHOWN:
                link = "->" if arc.direction > _CLEAR_DIRECTION else "--"
                shares = f"{arc.strength:.2f}", f"{arc.direction:.2f}"
                rows.append((arc.parent, link, arc.child, *shares))
        rare = len(self.arcs) - len(rows[1:])
        more = f"\nand {rare:,} more below {_LEAST_SHOWN}" if rare else ""
        return f"Arcs in {self.resamples:,} resamples:\n{text.columns(rows)}{more}"

    def to_dict(self) -> Document:
        """The fields, as JSON holds them."""
        return asdict(self)
