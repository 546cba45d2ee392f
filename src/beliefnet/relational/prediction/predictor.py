"""The distribution of every unknown target, given all the known ones.

A mean is linear in each influent, so a target with nothing known downstream follows exactly from
its parents' marginals, for all such targets at once. The others are unrolled for the engine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import csgraph

from beliefnet.core import progress
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import MISSING, Bools, Ints
from beliefnet.graphical.table import Table
from beliefnet.network.network import Network
from beliefnet.relational.grounding.ground import GroundProgram, adjacency
from beliefnet.relational.language.syntax import RuleBlock
from beliefnet.relational.parameters import BlockParameters
from beliefnet.relational.prediction.combining import GroundBlock, NodeBeliefs
from beliefnet.relational.prediction.unrolling import UnrolledNetwork, unrolled_tables

MAX_COUPLED = 50_000  # targets that depend on each other, for exact inference
_MAX_ROUNDS = 2000  # of collective prediction
_SETTLED = 1e-14  # a change that is only rounding
_SETTLED_IN_CYCLES = 1e-7
# One call of the engine takes independent groups of nodes together, up to these sizes.
_BATCH_ENTRIES = 1 << 17
_BATCH_NODES = 256


@dataclass(frozen=True)
class GroundModel:
    """A fitted program, grounded."""

    ground: GroundProgram
    blocks: Sequence[RuleBlock]
    parameters: Sequence[BlockParameters]
    cycles_allowed: bool

    def block(self, block: int, cases: Ints, expand: bool = True) -> GroundBlock:
        return GroundBlock(
            self.ground, block, self.blocks[block], self.parameters[block], cases, expand
        )

    def _blocks(self, nodes: Bools) -> list[GroundBlock]:
        targets = enumerate(self.ground.targets)
        return [self.block(block, np.flatnonzero(nodes[it.nodes])) for block, it in targets]

    def network(self) -> UnrolledNetwork:
        """Every node, as a variable. The ground must have them all hidden."""
        blocks = self._blocks(self.ground.labels == MISSING)
        tables = []
        with progress.task("unrolling", len(self.ground.labels)) as advance:
            for own in unrolled_tables(self.ground, blocks, range(len(self.ground.labels))):
                tables += own
                advance()
        return UnrolledNetwork(tables)

    def beliefs(self) -> NodeBeliefs:
        """Every unknown node, given all the known ones."""
        beliefs = NodeBeliefs(self.ground)
        waiting = self.ground.labels == MISSING
        cyclic = self.ground.check_cycles(self.cycles_allowed)
        parents, children = self.ground.arcs()
        parents, children = parents[waiting[parents]], children[waiting[parents]]
        if not cyclic:
            waiting &= ~self._solve(beliefs, parents, children)
        elif len(parents):
            warn("the targets influence each other in cycles, so predictions are approximate")
        linked = bool((waiting[parents] & waiting[children]).any())
        self._spread(beliefs, waiting, linked, cyclic)
        return beliefs

    def forward(self) -> NodeBeliefs:
        """Every unknown node from its ancestors alone. The ground must have no cycle."""
        beliefs = NodeBeliefs(self.ground)
        self._spread(beliefs, self.ground.labels == MISSING, linked=True, cyclic=False)
        return beliefs

    def _spread(self, beliefs: NodeBeliefs, nodes: Bools, linked: bool, cyclic: bool) -> None:
        """Predict these nodes from their parents, again and again until nothing moves."""
        blocks = self._blocks(nodes)
        places = [
            beliefs.places(index, block.cases + target.first)
            for index, (block, target) in enumerate(zip(blocks, self.ground.targets))
        ]
        for block, at in zip(blocks, places):
            beliefs.flat[at] = block.parameters.background
        with progress.task("predicting") as advance:
            for _ in range(_MAX_ROUNDS if cyclic else len(nodes)):
                change = 0.0
                for block, at in zip(blocks, places):
                    found = block.probabilities(beliefs)
                    change = max(change, np.abs(found - beliefs.flat[at]).max(initial=0))
                    if cyclic and linked:  # or two targets that copy each other would swap for ever
                        found = (found + beliefs.flat[at]) / 2
                    beliefs.flat[at] = found
                if not linked or change <= (_SETTLED_IN_CYCLES if cyclic else _SETTLED):
                    return
                advance(status=f"change {change:.2g}")
        if cyclic:
            warn(f"collective prediction still moved by {change:.2g}; NOT converged")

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

    def _solve(self, beliefs: NodeBeliefs, parents: Ints, children: Ints) -> Bools:
        """Fill in the coupled nodes by inference. Returns those that it did."""
        solved = np.zeros(len(self.ground.labels), np.bool_)
        if not len(parents):
            return solved
        coupled = self._coupled(parents, children)
        if not coupled.any():
            return solved
        inside = coupled[children]
        arcs = adjacency(parents[inside], children[inside], len(coupled))
        nodes = np.flatnonzero(coupled)
        parts = csgraph.connected_components(arcs, directed=False)[1][nodes]
        order = np.argsort(parts, kind="stable")
        groups = np.split(nodes[order], np.flatnonzero(np.diff(parts[order])) + 1)
        with progress.task("inference", len(nodes)) as advance:
            for network, members in self._networks(groups, self._blocks(coupled)):
                self._query(network, members, beliefs)
                solved[members] = True
                advance(len(members))
        left = int((coupled & ~solved & (self.ground.labels == MISSING)).sum())
        if left:
            warn(
                f"{left:,} unknown targets are too many to unroll together; they are approximated "
                "from their influents alone, without the targets that they influence"
            )
        return solved

    def _query(self, network: Network, nodes: list[int], beliefs: NodeBeliefs) -> None:
        """Fill in the unknown nodes of a network, given its known ones."""
        wanted, given = {}, {}
        for node in nodes:
            name, label = self.ground.name(node), self.ground.labels[node]
            if label == MISSING:
                wanted[name] = node
            elif beliefs.sizes[self.ground.block_of(node)] > 2:
                given[name] = True  # see `unrolled_tables`
            else:
                given[name] = network.states(name)[label]
        answer = network.query(list(wanted), given=given)
        for name, node in wanted.items():
            start, end = beliefs.begins[node : node + 2]
            beliefs.flat[start:end] = list(answer[name].values())

    def _networks(
        self, groups: list[Ints], blocks: list[GroundBlock]
    ) -> Iterator[tuple[Network, list[int]]]:
        """Networks of a few independent groups each, and their nodes. Skips a group too large."""
        tables: list[Table] = []
        nodes: list[int] = []
        entries = 0
        for group in groups:
            if len(group) > MAX_COUPLED:
                continue
            try:
                own = list(chain(*unrolled_tables(self.ground, blocks, group.tolist())))
            except TooLarge:
                continue
            size = sum(table.probabilities.size for table in own)
            full = entries + size > _BATCH_ENTRIES or len(nodes) + len(group) > _BATCH_NODES
            if nodes and full:
                yield Network(tables), nodes
                tables, nodes, entries = [], [], 0
            tables += own
            nodes += group.tolist()
            entries += size
        if nodes:
            yield Network(tables), nodes
