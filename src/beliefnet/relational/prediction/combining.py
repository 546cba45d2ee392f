"""The combining rules applied to many cases at once, with unknown influents averaged out."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from beliefnet.core import arrays
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.relational.grounding.ground import GroundProgram, Instances
from beliefnet.relational.language.syntax import NOISY_OR, RuleBlock
from beliefnet.relational.parameters import BlockParameters, SharedTable

MAX_BELIEFS = 4 * arrays.MAX_TABLE_ENTRIES  # probabilities of unknown targets, in all


class NodeBeliefs:
    """A distribution for every unknown node, in one flat array. Its last entry is a constant 1."""

    def __init__(self, ground: GroundProgram) -> None:
        self.sizes = [len(target.variable.states) for target in ground.targets]
        sizes = np.repeat(self.sizes, [target.objects.height for target in ground.targets])
        self.begins = offsets(sizes * (ground.labels == MISSING))
        if self.begins[-1] > MAX_BELIEFS:
            raise TooLarge(
                f"the unknown targets have {self.begins[-1]:,} probabilities in all, past the "
                f"limit of {MAX_BELIEFS:,}; predict fewer at a time"
            )
        self.flat = np.ones(self.begins[-1] + 1)

    def places(self, block: int, nodes: Ints) -> Ints:
        """Where the probabilities of some unknown nodes of a block are: (nodes, states)."""
        return self.begins[nodes, None] + np.arange(self.sizes[block])

    def of(self, block: int, nodes: Ints) -> Floats:
        return self.flat[self.places(block, nodes)]


class Completions:
    """The values that the influents may have, in a statement's instances for some cases.

    An instance has one completion for each combination of states of its unknown targets, the last
    fastest. With `expand` off it has just one, in which they are null.
    """

    def __init__(
        self, ground: GroundProgram, instances: Instances, cases: Ints, expand: bool
    ) -> None:
        places = np.full(max(cases.max(initial=0), instances.cases.max(initial=0)) + 1, -1)
        places[cases] = np.arange(len(cases))
        self.kept = np.flatnonzero(places[instances.cases] >= 0)
        """The instances that belong to the cases."""
        self.cases = places[instances.cases[self.kept]]
        """For each of those, the position of its case among them."""
        parents = instances.parents if expand else {}
        blocks = [ground.targets[block] for block, _ in parents.values()]
        self.sizes = np.array([len(target.variable.states) for target in blocks], np.int64)
        nodes = np.array([nodes[self.kept] for _, nodes in parents.values()], np.int64)
        nodes = nodes.reshape(len(parents), len(self.kept))
        self.unknown = np.where(ground.is_unknown(nodes), nodes, -1)
        """(influents that are targets, instances): the node, or -1 if its value is known."""
        widths = np.where(self.unknown < 0, 1, self.sizes[:, None])
        count = widths.prod(axis=0, dtype=np.float64).sum()
        if count > arrays.MAX_TABLE_ENTRIES:
            raise TooLarge(
                f"the instances' unknown influents have {count:,.0f} combinations of values, past "
                f"the limit of {arrays.MAX_TABLE_ENTRIES:,}; predict fewer targets at a time"
            )
        self.begins = offsets(widths.prod(axis=0))
        self.instance = np.repeat(np.arange(len(self.kept)), np.diff(self.begins))
        """For each completion, its instance among those kept."""

        chosen = self.kept[self.instance]
        self.values = {
            ref: ground.values(instances, ref).gather(chosen) for ref in instances.values
        }
        rest = np.arange(len(chosen)) - self.begins[self.instance]
        self.states = np.empty((len(parents), len(chosen)), np.int64)
        for axis, reference in reversed(list(enumerate(parents))):
            rest, self.states[axis] = np.divmod(rest, widths[axis, self.instance])
            guessed = blocks[axis].spellings.gather(self.states[axis])
            known = pl.Series(self.unknown[axis, self.instance] < 0)
            self.values[reference] = self.values[reference].zip_with(known, guessed)

    def chances(self, beliefs: NodeBeliefs | None) -> Floats:
        """The probability of each completion."""
        if beliefs is None:
            return np.ones(len(self.instance))
        nodes = self.unknown[:, self.instance]
        return beliefs.flat[np.where(nodes < 0, -1, beliefs.begins[nodes] + self.states)].prod(0)


class TableRows(Completions):
    """Completions, each with the row that it reads in the statement's table."""

    def __init__(
        self,
        ground: GroundProgram,
        instances: Instances,
        table: SharedTable,
        cases: Ints,
        expand: bool,
    ) -> None:
        super().__init__(ground, instances, cases, expand)
        self.table, self.rows = table.rows(self.values, len(self.instance))

    def summed(self, chances: Floats, groups: Ints, count: int) -> Floats:
        """The instances' distributions, added up within `count` groups: (groups, states)."""
        shape = count, self.table.own.shape[0]
        weights = sparse.coo_array((chances, (groups[self.instance], self.rows)), shape=shape)
        return self.table.mixed(weights)

    def each(self, beliefs: NodeBeliefs | None) -> Floats:
        """Each instance's distribution."""
        return self.summed(self.chances(beliefs), np.arange(len(self.kept)), len(self.kept))

    @cached_property
    def _dense(self) -> tuple[Floats, Ints]:
        used, inverse = np.unique(self.rows, return_inverse=True)
        arrays.check_table_size("a statement", (len(used), len(self.table.background)))
        return self.table.dense(used), inverse

    def distributions(self, completions: Ints) -> Floats:
        table, inverse = self._dense
        return table[inverse[completions]]


class GroundBlock:
    """Some cases of one block, in rising order, ready to be predicted from their influents."""

    def __init__(
        self,
        ground: GroundProgram,
        index: int,
        block: RuleBlock,
        parameters: BlockParameters,
        cases: Ints,
        expand: bool = True,
    ) -> None:
        self.block, self.parameters, self.cases = block, parameters, cases
        self.statements = [
            TableRows(ground, instances, table, cases, expand)
            for instances, table in zip(ground.instances[index], parameters.tables)
        ]
        self.counts = [np.bincount(item.cases, minlength=len(cases)) for item in self.statements]

    def statement(self, index: int, beliefs: NodeBeliefs | None) -> Floats:
        """Q(y) for each case. One with no instance gets zeros or, under noisy-OR, "off"."""
        rows = self.statements[index]
        if self.block.statements[index].rule == NOISY_OR:
            total = np.bincount(rows.cases, hazard(rows.each(beliefs)), len(self.cases))
            return _from_hazard(np.asarray(total, float))
        summed = rows.summed(rows.chances(beliefs), rows.cases, len(self.cases))
        return summed / np.maximum(self.counts[index], 1)[:, None]

    def probabilities(self, beliefs: NodeBeliefs | None) -> Floats:
        """(cases, states), taking the unknown influents as independent."""
        weights = self.parameters.weights
        statements = (self.statement(index, beliefs) for index in range(len(self.statements)))
        if self.block.rule == NOISY_OR:
            leak = np.full(len(self.cases), hazard(weights))
            return _from_hazard(sum(map(hazard, statements), leak))
        active = np.array(self.counts) > 0
        shares = weights[:, None] * active
        total = np.outer(~active.any(axis=0), self.parameters.background)
        for share, distribution in zip(shares, statements):
            total += share[:, None] * distribution
        return total / total.sum(axis=1, keepdims=True)


def hazard(distributions: Floats) -> Floats:
    """-log P(off), which adds up under noisy-OR."""
    off, on = distributions[..., 0], distributions[..., 1]
    with np.errstate(divide="ignore"):
        return np.where(on < 0.5, -np.log1p(-np.minimum(on, 0.5)), -np.log(off))


def _from_hazard(hazards: Floats) -> Floats:
    return np.column_stack([np.exp(-hazards), -np.expm1(-hazards)])
