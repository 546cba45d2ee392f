"""Partly directed graphs: a graph's equivalence class (CPDAG), and a graph within a class."""

from collections.abc import Iterable
from itertools import combinations

from beliefnet.core.graph import Parents, reachable


class PDAG:
    """A skeleton whose edges are directed one by one, never into a cycle."""

    def __init__(self, adjacent: list[set[int]]) -> None:
        self.adjacent = adjacent
        self.undirected = [set(neighbours) for neighbours in adjacent]
        """The neighbours along edges with no direction."""
        self.parents: list[set[int]] = [set() for _ in adjacent]

    @classmethod
    def of(
        cls, parents: Parents, known: Iterable[tuple[int, int]] = (), inferred: bool = True
    ) -> "PDAG":
        """The arcs that all graphs with the same independences share, and the other edges.

        `known` are (parent, child) arcs of this graph whose direction is certain on other grounds.
        Unless directions may be `inferred` from independences, they are the only ones.
        """
        adjacent = [set(above) for above in parents]
        for child, above in enumerate(parents):
            for parent in above:
                adjacent[parent].add(child)
        pdag = cls(adjacent)
        for parent, child in known:
            pdag._direct(parent, child)
        if not inferred:
            return pdag
        for child, above in enumerate(parents):
            for a, b in combinations(above, 2):
                if a not in adjacent[b]:
                    pdag._direct(a, child)
                    pdag._direct(b, child)
        pdag.propagate()
        return pdag

    def direct(self, parent: int, child: int) -> bool:
        """Direct an undirected edge, unless that would close a cycle."""
        if parent not in self.undirected[child] or child in reachable(self.parents, [parent]):  # type: ignore[arg-type]
            return False
        self._direct(parent, child)
        return True

    def _direct(self, parent: int, child: int) -> None:
        self.undirected[parent].discard(child)
        self.undirected[child].discard(parent)
        self.parents[child].add(parent)

    def remove(self, a: int, b: int) -> None:
        for edges in (self.adjacent, self.undirected):
            edges[a].discard(b)
            edges[b].discard(a)

    def propagate(self) -> None:
        """Direct every edge whose other direction would make a cycle or a new collider."""
        changed = True
        while changed:
            changed = False
            for a, neighbours in enumerate(self.undirected):
                for b in sorted(neighbours):
                    if self._compelled(a, b) and self.direct(a, b):
                        changed = True

    def _compelled(self, a: int, b: int) -> bool:
        """Meek's (1995) four rules for a -> b."""
        adjacent, parents = self.adjacent, self.parents
        sides = self.undirected[a] & parents[b]
        return bool(
            parents[a] - adjacent[b]
            or any(a in parents[c] for c in parents[b])
            or any(c not in adjacent[d] for c, d in combinations(sides, 2))
            or any(self.undirected[a] & parents[c] - adjacent[b] for c in parents[b] & adjacent[a])
        )

    def extension(self) -> list[set[int]]:
        """The parents in a graph of this class (Dor and Tarsi, 1992).

        Tests on a finite sample can leave directions that no graph has; then each step adds as
        few colliders as it can.
        """
        parents = [set(above) for above in self.parents]
        left = set(range(len(parents)))

        def new_colliders(v: int) -> int:
            around = self.adjacent[v] & left
            return sum(len(around - self.adjacent[u]) - 1 for u in self.undirected[v] & left)

        while left:
            sinks = sorted(left.difference(*(self.parents[v] for v in left)), reverse=True)
            sink = next((v for v in sinks if not new_colliders(v)), None)
            if sink is None:
                sink = min(sinks, key=new_colliders)
            left.remove(sink)
            parents[sink] |= self.undirected[sink] & left
        return parents
