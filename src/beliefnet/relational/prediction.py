"""The distribution of every unknown target, given all the known ones.

A mean is linear in each influent, so a target with nothing known downstream follows exactly from
its parents' marginals, for all such targets at once. The others are unrolled for the engine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.sparse import csgraph

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import MISSING, Bools, Ints
from beliefnet.graphical.table import Table
from beliefnet.network.network import Network
from beliefnet.relational.grounding import Ground, adjacency
from beliefnet.relational.mixing import Beliefs, Mixture
from beliefnet.relational.syntax import Block
from beliefnet.relational.tables import Parameters
from beliefnet.relational.unrolling import UnrolledNetwork, Unroller

MAX_COUPLED = 50_000  # targets that depend on each other, for exact inference
MAX_ROUNDS = 2000
_BATCH = 1 << 17  # table entries, for one call of the engine


@dataclass(frozen=True)
class Predictor:
    """A fitted program, grounded."""

    ground: Ground
    blocks: Sequence[Block]
    parameters: Sequence[Parameters]
    cycles_allowed: bool

    def mixture(self, block: int, cases: Ints, expand: bool = True) -> Mixture:
        return Mixture(
            self.ground, block, self.blocks[block], self.parameters[block], cases, expand
        )

    def _mixtures(self, nodes: Bools) -> list[Mixture]:
        targets = enumerate(self.ground.targets)
        return [self.mixture(block, np.flatnonzero(nodes[it.nodes])) for block, it in targets]

    def network(self) -> UnrolledNetwork:
        """Every node, as a variable. The ground must have them all hidden."""
        unroller = Unroller(self.ground, self._mixtures(self.ground.labels == MISSING))
        with progress.task("unrolling", len(self.ground.labels)) as advance:
            for node in range(len(self.ground.labels)):
                unroller.add(node)
                advance()
        return UnrolledNetwork(unroller.tables)

    def beliefs(self) -> Beliefs:
        beliefs, waiting = Beliefs(self.ground), self.ground.labels == MISSING
        cyclic = self.ground.check_cycles(self.cycles_allowed)
        parents, children = self.ground.arcs()
        parents, children = parents[waiting[parents]], children[waiting[parents]]
        if not cyclic:
            waiting &= ~self._solve(beliefs, parents, children)
        elif len(parents):
            warn("the targets influence each other in cycles, so predictions are approximate")
        self._spread(beliefs, waiting, bool((waiting[parents] & waiting[children]).any()), cyclic)
        return beliefs

    def forward(self) -> Beliefs:
        """Every unknown node from its ancestors alone. The ground must have no cycle."""
        beliefs = Beliefs(self.ground)
        self._spread(beliefs, self.ground.labels == MISSING, linked=True, cyclic=False)
        return beliefs

    def _spread(self, beliefs: Beliefs, nodes: Bools, linked: bool, cyclic: bool) -> None:
        """Predict these nodes from their parents, again and again until nothing moves."""
        mixtures = self._mixtures(nodes)
        places = [
            beliefs.places(block, mixture.cases + target.first)
            for block, (mixture, target) in enumerate(zip(mixtures, self.ground.targets))
        ]
        for mixture, at in zip(mixtures, places):
            beliefs.flat[at] = mixture.parameters.background
        with progress.task("predicting") as advance:
            for rounds in count(1):
                change = 0.0
                for mixture, at in zip(mixtures, places):
                    found = mixture.probabilities(beliefs)
                    change = max(change, np.abs(found - beliefs.flat[at]).max(initial=0))
                    # Half steps keep two targets that copy each other from swapping for ever.
                    beliefs.flat[at] = (
                        (found + beliefs.flat[at]) / 2 if cyclic and linked else found
                    )
                if not linked or change <= (1e-7 if cyclic else 1e-14):
                    return
                if rounds >= (MAX_ROUNDS if cyclic else len(nodes)):
                    if cyclic:
                        warn(f"collective prediction still moved by {change:.2g}; NOT converged")
                    return
                advance(status=f"change {change:.2g}")

    def _coupled(self, parents: Ints, children: Ints) -> Bools:
        """The nodes that need the engine, given the arcs out of unknown nodes.

        They are the known children, the children that are not linear in their unknown parents,
        and the unknown ancestors of both.
        """
        ground, size = self.ground, len(self.ground.labels)
        arcs = np.bincount(children, minlength=size)
        seeds = (arcs > 0) & (ground.labels != MISSING)
        for block, target, statements in zip(self.blocks, ground.targets, ground.instances):
            seeds[target.nodes] |= block.noisy & (arcs[target.nodes] > 1)
            for instances in statements:
                unknown = sum(ground.is_unknown(nodes) for _, nodes in instances.parents.values())
                seeds[instances.cases[np.flatnonzero(unknown > 1)] + target.first] = True
        roots = np.flatnonzero(seeds)
        tails = np.append(children, np.full(len(roots), size))  # one more node points at the seeds
        upward = adjacency(tails, np.append(parents, roots), size + 1)
        seeds[csgraph.breadth_first_order(upward, size, return_predecessors=False)[1:]] = True
        return seeds

    def _solve(self, beliefs: Beliefs, parents: Ints, children: Ints) -> Bools:
        """Fill in the coupled nodes by inference. Returns those that it did."""
        ground, solved = self.ground, np.zeros(len(self.ground.labels), np.bool_)
        if not len(parents) or not (coupled := self._coupled(parents, children)).any():
            return solved
        inside = coupled[children]
        arcs = adjacency(parents[inside], children[inside], len(coupled))
        nodes = np.flatnonzero(coupled)
        parts = csgraph.connected_components(arcs, directed=False)[1][nodes]
        order = np.argsort(parts, kind="stable")
        groups = np.split(nodes[order], np.flatnonzero(np.diff(parts[order])) + 1)
        with progress.task("inference", len(nodes)) as advance:
            for network, members in self._networks(groups, self._mixtures(coupled)):
                wanted = {ground.name(n): n for n in members if ground.labels[n] == MISSING}
                given = {}
                for node in members:
                    if (name := ground.name(node)) not in wanted:
                        binary = beliefs.sizes[ground.block_of(node)] <= 2
                        given[name] = network.states(name)[ground.labels[node] if binary else 1]
                answer = network.query(list(wanted), given=given)
                for name, node in wanted.items():
                    at = slice(beliefs.begins[node], beliefs.begins[node + 1])
                    beliefs.flat[at], solved[node] = list(answer[name].values()), True
                advance(len(members))
        if left := int((coupled & ~solved & (ground.labels == MISSING)).sum()):
            warn(
                f"{left:,} unknown targets are too many to unroll together; they are approximated "
                "from their influents alone, without the targets that they influence"
            )
        return solved

    def _networks(
        self, groups: list[Ints], mixtures: list[Mixture]
    ) -> Iterator[tuple[Network, list[int]]]:
        """Networks of a few independent groups each, and their nodes. Skips a group too large."""
        tables: list[Table] = []
        members: list[int] = []
        entries = 0
        for group in groups:
            if len(group) > MAX_COUPLED:
                continue
            unroller = Unroller(self.ground, mixtures)
            try:
                for node in group.tolist():
                    unroller.add(node)
            except TooLarge:
                continue
            if members and (entries + unroller.entries > _BATCH or len(members) + len(group) > 256):
                yield Network(tables), members
                tables, members, entries = [], [], 0
            tables += unroller.tables
            members += group.tolist()
            entries += unroller.entries
        if members:
            yield Network(tables), members
