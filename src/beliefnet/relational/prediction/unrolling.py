"""Ground targets as the tables of an ordinary network.

A target with many instances is built up one instance at a time. Whenever the table so far would
grow past a small size, it becomes a variable of its own, so the tables form a chain: under
noisy-OR of partial ORs, and under a mean of the value selected so far.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from beliefnet.core.arrays import MAX_TABLE_ENTRIES
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import MISSING, FilePath, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Case, Given, Likelihoods, by_name
from beliefnet.network.network import Network
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.language.syntax import NOISY_OR
from beliefnet.relational.prediction.combining import GroundBlock

_SMALL = 64  # entries, up to which a table may grow before it becomes a link of the chain


class UnrolledNetwork(Network):
    """A network whose queries take the targets that the facts state as given.

    A query may give one of them another value, or None to leave it unobserved; so may
    `sample(given=...)`. Other samples, and the rows of a frame, are other worlds: the known targets
    play no part in them.
    """

    known: Mapping[str, Label] = {}

    def knowing(self, known: Mapping[str, Label]) -> Self:
        twin = self.with_report(self.report)
        twin._set(known=dict(known))
        return twin

    def case(self, given: Given | None, likelihood: Likelihoods | None = None) -> Case:
        return super().case({**self.known, **by_name(given)}, likelihood)

    def _mixed_case(
        self, given: Given | None, likelihood: Likelihoods | None, do: Given | None, memory: Any
    ) -> Any:
        known = {name: value for name, value in self.known.items() if name not in by_name(do)}
        return super()._mixed_case(known | by_name(given), likelihood, do, memory)

    def replace(self, *distributions: Distribution) -> Self:
        """A variable that gets a new distribution, as by `do`, is no longer known."""
        names = {item.name for item in distributions}
        known = {name: value for name, value in self.known.items() if name not in names}
        return super().replace(*distributions).knowing(known)

    def save(self, path: FilePath) -> None:
        super().save(path)
        if self.known:
            warn(
                f"{path} holds the network but not its {len(self.known):,} known targets; "
                "give them to its queries, from program.evidence(facts)"
            )


@dataclass(frozen=True)
class _Conditional:
    """A distribution of the target given some variables. Axes: those in order, then the target."""

    parents: tuple[str, ...]
    table: Floats
    weight: float = 1.0

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.parents, self.table.shape))

    def over(self, parents: tuple[str, ...]) -> Floats:
        """The table, ready to broadcast over these variables."""
        axes = [parents.index(name) for name in self.parents]
        # A variable that comes twice gives the diagonal.
        operands: Any = self.table, [*axes, len(parents)], [*sorted(set(axes)), len(parents)]
        table = np.einsum(*operands)
        return table.reshape(*(self.sizes.get(name, 1) for name in parents), -1)


def unrolled_tables(
    ground: GroundProgram, blocks: Sequence[GroundBlock], nodes: Iterable[int]
) -> Iterator[list[Table]]:
    """The tables of each node in turn. Unknown influents become parents; known ones are fixed.

    A known node with many states keeps two: False for any other, and True for its own.
    """
    room = MAX_TABLE_ENTRIES
    for node in nodes:
        index = ground.block_of(node)
        block, target = blocks[index], ground.targets[index]
        label = int(ground.labels[node]) if len(target.variable.states) > 2 else MISSING
        if label == MISSING:
            chain = _TableChain(replace(target.variable, name=ground.name(node)), room)
        else:
            chain = _TableChain(Variable(ground.name(node), (False, True)), room)
        weights = block.parameters.weights
        noisy = block.block.rule == NOISY_OR
        parts = [_Conditional((), weights)] if noisy else []  # the leak
        case = int(np.searchsorted(block.cases, node - target.first))
        for at, statement in enumerate(block.block.statements):
            instances = [
                _Conditional(tuple(map(ground.name, parents)), _seen(table, label), count)
                for parents, table, count in _merged(block, at, case)
            ]
            if instances:
                part = chain.combined(instances, statement.rule == NOISY_OR)
                parts.append(replace(part, weight=1.0 if noisy else weights[at]))
        background = _Conditional((), _seen(block.parameters.background, label))
        chain.keep(chain.combined(parts or [background], noisy), chain.variable)
        room = chain.room
        yield chain.tables


class _TableChain:
    """The tables of one node, within the `room` that is left for entries."""

    def __init__(self, variable: Variable, room: int) -> None:
        self.variable, self.room = variable, room
        self.tables: list[Table] = []

    def combined(self, parts: list[_Conditional], noisy: bool) -> _Conditional:
        """The noisy-OR of some distributions, or else their weighted mean."""
        so_far, *others = sorted(parts, key=lambda part: len(part.parents))
        for part in others:
            if self._grows(so_far, part):
                so_far = self._named(so_far)
            if self._grows(so_far, part):
                part = self._named(part)
            sizes = so_far.sizes | part.sizes
            self._check(math.prod(sizes.values()) * len(self.variable.states))
            parents = tuple(sizes)
            first, second = so_far.over(parents), part.over(parents)
            weight = so_far.weight + part.weight
            if noisy:
                off = first[..., 0] * second[..., 0]
                table = np.stack([off, first[..., 1] + first[..., 0] * second[..., 1]], axis=-1)
            else:
                table = first * (so_far.weight / weight) + second * (part.weight / weight)
            so_far = _Conditional(parents, table, weight)
        return so_far

    def _grows(self, first: _Conditional, second: _Conditional) -> bool:
        size = math.prod((first.sizes | second.sizes).values()) * len(self.variable.states)
        return size > max(_SMALL, first.table.size, second.table.size)

    def _named(self, part: _Conditional) -> _Conditional:
        """The part as a variable of its own, if it depends on several."""
        if len(part.sizes) < 2:
            return part
        link = replace(self.variable, name=f"{self.variable.name}#{len(self.tables) + 1}")
        self.keep(part, link)
        return _Conditional((link.name,), np.eye(len(link.states)), part.weight)

    def keep(self, part: _Conditional, variable: Variable) -> None:
        self._check(part.table.size)
        self.room -= part.table.size
        parents = tuple(part.sizes)
        self.tables.append(Table(variable.name, variable, part.over(parents), parents))

    def _check(self, entries: int) -> None:
        if entries > self.room:
            raise TooLarge(
                f"the unrolled network passes the limit of {MAX_TABLE_ENTRIES:,} table entries "
                f"at {self.variable.name}"
            )


def _merged(block: GroundBlock, index: int, case: int) -> Iterator[tuple[Ints, Floats, float]]:
    """A case's instances as (unknown nodes, table, count); those with no such node as one."""
    rows = block.statements[index]
    span = np.arange(*np.searchsorted(rows.cases, [case, case + 1]))
    fixed = (rows.unknown[:, span] < 0).all(axis=0)
    if fixed.any():
        tables = rows.distributions(rows.begins[span[fixed]])
        if block.block.statements[index].rule == NOISY_OR:
            off = np.log(tables[:, 0]).sum()
            yield span[:0], np.array([np.exp(off), -np.expm1(off)]), len(tables)
        else:
            yield span[:0], tables.mean(axis=0), len(tables)
    for instance in span[~fixed]:
        nodes = rows.unknown[:, instance]
        tables = rows.distributions(np.arange(*rows.begins[instance : instance + 2]))
        yield nodes[nodes >= 0], tables.reshape(*rows.sizes[nodes >= 0], -1), 1


def _seen(table: Floats, label: int) -> Floats:
    """A table over "any other state" and the label, if there is one."""
    if label == MISSING:
        return table
    return np.stack([np.maximum(1 - table[..., label], 0), table[..., label]], axis=-1)
