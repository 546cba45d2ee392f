"""A program applied to facts: its ground targets, and the instances of every statement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse import csgraph

from beliefnet.core import graph
from beliefnet.core.errors import ModelError
from beliefnet.core.types import MISSING, Bools, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.relational.facts.keys import picked
from beliefnet.relational.grounding.targets import GroundTarget
from beliefnet.relational.language.syntax import Reference, RuleBlock


@dataclass(frozen=True, eq=False)
class Instances:
    """The instances of one statement, in the order of their cases."""

    cases: Ints
    bindings: pl.DataFrame
    values: dict[Reference, pl.Series]
    parents: dict[Reference, tuple[int, Ints]]
    """For an influent that is itself a target: its block, and each instance's node (or -1)."""

    def within(self, references: tuple[Reference, ...]) -> "Instances":
        parents = {ref: found for ref, found in self.parents.items() if ref in references}
        return replace(self, values={ref: self.values[ref] for ref in references}, parents=parents)


@dataclass(frozen=True, eq=False)
class GroundProgram:
    """For each block, its target's cases and the instances of its statements."""

    targets: tuple[GroundTarget, ...]
    instances: tuple[tuple[Instances, ...], ...]
    labels: Ints
    """The state of each node, or MISSING."""
    bins: Mapping[str, Variable]
    """The binned influents, by names such as "task.creationDate"."""

    def hiding(self, nodes: Ints | Bools) -> "GroundProgram":
        labels = self.labels.copy()
        labels[nodes] = MISSING
        return replace(self, labels=labels)

    def opened(self) -> "GroundProgram":
        """With everything hidden that is open to prediction."""
        return self.hiding(np.concatenate([target.open for target in self.targets]))

    def within(self, blocks: Sequence[RuleBlock]) -> "GroundProgram":
        """The ground of a refinement of this program."""
        instances = tuple(
            tuple(it.within(statement.references) for it, statement in zip(own, block.statements))
            for own, block in zip(self.instances, blocks)
        )
        return replace(self, instances=instances)

    def known(self, block: int) -> Bools:
        """For each case of a block, whether its target is known."""
        return self.labels[self.targets[block].nodes] != MISSING

    def is_unknown(self, nodes: Ints) -> Bools:
        return (nodes >= 0) & (self.labels[nodes] == MISSING)

    def values(self, instances: Instances, reference: Reference) -> pl.Series:
        """An influent's value in each instance; null where it is unknown."""
        values = instances.values[reference]
        if reference not in instances.parents:
            return values
        hidden = self.is_unknown(instances.parents[reference][1])
        return picked(values, np.where(hidden, -1, np.arange(len(values))))

    def block_of(self, node: int) -> int:
        return next(i for i, target in enumerate(self.targets) if node < target.nodes.stop)

    def name(self, node: int) -> str:
        target = self.targets[self.block_of(node)]
        return target.name(node - target.first)

    def evidence(self) -> dict[str, Label]:
        return {
            target.name(case): target.variable.states[label]
            for target in self.targets
            for case, label in enumerate(self.labels[target.nodes].tolist())
            if label != MISSING
        }

    def arcs(self) -> tuple[Ints, Ints]:
        """The parent and the child node for every influent that is a target."""
        pairs = [np.empty((2, 0), np.int64)]
        for target, statements in zip(self.targets, self.instances):
            for instances in statements:
                for _, nodes in instances.parents.values():
                    pairs.append(np.stack([nodes, instances.cases + target.first])[:, nodes >= 0])
        parents, children = np.concatenate(pairs, axis=1)
        return parents, children

    def check_cycles(self, allowed: bool) -> bool:
        """Whether the targets influence each other in a cycle; an error unless that is allowed."""
        parents, children = self.arcs()
        if (parents < children).all():
            return False
        loops = parents[parents == children]
        if len(loops):
            name = self.name(int(loops[0]))
            raise ModelError(f"{name} influences itself; rule that out with a test such as s != d")
        arcs = adjacency(children, parents, len(self.labels))
        count, parts = csgraph.connected_components(arcs, connection="strong")
        if count == len(self.labels) or allowed:
            return bool(count < len(self.labels))
        tangle = np.flatnonzero(parts == np.bincount(parts).argmax())
        try:
            names = [self.name(node) for node in tangle.tolist()]
            graph.topological_order(arcs[tangle][:, tangle].tolil().rows.tolist(), names)
        except ModelError as cycle:
            raise ModelError(
                f"{cycle}, so the program gives no joint distribution over these facts; to learn "
                "and predict anyway, fit with pseudo_likelihood=True (--pseudo-likelihood)"
            ) from None
        return True


def adjacency(tails: Ints, heads: Ints, nodes: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(nodes, nodes))
