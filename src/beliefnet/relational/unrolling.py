"""Ground targets as the tables of an ordinary network.

A target with many instances is built up one instance at a time. Whenever the table so far would
grow past a small size, it becomes a variable of its own, so the tables form a chain: under
noisy-OR of partial ORs, and under a mean of the value selected so far.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from beliefnet.core.arrays import MAX_TABLE_ENTRIES
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import MISSING, FilePath, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.table import Table
from beliefnet.inference.evidence import Case, Given, Likelihoods
from beliefnet.network.network import Network
from beliefnet.relational.grounding import Ground
from beliefnet.relational.mixing import Mixture
from beliefnet.relational.syntax import NOISY_OR

_SMALL = 64  # entries


class UnrolledNetwork(Network):
    """A network whose queries take the targets that the facts state as given.

    A query may give one of them another value, or None to leave it unobserved. Samples, and the
    rows of a frame, are other worlds: the known targets play no part in them.
    """

    known: Mapping[str, Label] = {}

    def knowing(self, known: Mapping[str, Label]) -> Self:
        twin = self.with_report(self.report)
        twin._set(known=dict(known))
        return twin

    def case(self, given: Given | None, likelihood: Likelihoods | None = None) -> Case:
        return super().case({**self.known, **(given or {})}, likelihood)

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
class _Piece:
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


class Unroller:
    """Makes the tables of nodes. Unknown influents become parents; known ones are fixed."""

    def __init__(self, ground: Ground, mixtures: Sequence[Mixture]) -> None:
        self.ground, self.mixtures = ground, mixtures
        self.tables: list[Table] = []
        self.entries = 0

    def add(self, node: int) -> None:
        """Add a node's tables. A known node with many states keeps two: any other, then its own."""
        block = self.ground.block_of(node)
        mixture, target = self.mixtures[block], self.ground.targets[block]
        label = int(self.ground.labels[node]) if len(target.variable.states) > 2 else MISSING
        self.variable = replace(target.variable, name=self.ground.name(node))
        if label != MISSING:
            self.variable = Variable(self.variable.name, (False, True))
        self.links = 0
        weights, noisy = mixture.parameters.weights, mixture.block.rule == NOISY_OR
        pieces = [_Piece((), weights)] if noisy else []
        case = int(np.searchsorted(mixture.cases, node - target.first))
        for index, statement in enumerate(mixture.block.statements):
            found = [
                _Piece(tuple(map(self.ground.name, nodes)), _seen(table, label), weight)
                for nodes, table, weight in _merged(mixture, index, case)
            ]
            if found:
                piece = self._fold(found, statement.rule == NOISY_OR)
                pieces.append(replace(piece, weight=1.0 if noisy else weights[index]))
        background = _Piece((), _seen(mixture.parameters.background, label))
        self._keep(self._fold(pieces or [background], noisy), self.variable)

    def _fold(self, pieces: list[_Piece], noisy: bool) -> _Piece:
        whole, *others = sorted(pieces, key=lambda piece: len(piece.parents))
        for piece in others:
            if self._grows(whole, piece):
                whole = self._named(whole)
            if self._grows(whole, piece):
                piece = self._named(piece)
            sizes = whole.sizes | piece.sizes
            parents, weight = tuple(sizes), whole.weight + piece.weight
            self._check(math.prod(sizes.values()) * len(self.variable.states))
            first, second = whole.over(parents), piece.over(parents)
            if noisy:
                off = first[..., 0] * second[..., 0]
                table = np.stack([off, first[..., 1] + first[..., 0] * second[..., 1]], axis=-1)
            else:
                table = first * (whole.weight / weight) + second * (piece.weight / weight)
            whole = _Piece(parents, table, weight)
        return whole

    def _grows(self, first: _Piece, second: _Piece) -> bool:
        size = math.prod((first.sizes | second.sizes).values()) * len(self.variable.states)
        return size > max(_SMALL, first.table.size, second.table.size)

    def _named(self, piece: _Piece) -> _Piece:
        """The piece as a variable of its own, if it depends on several."""
        if len(piece.sizes) < 2:
            return piece
        self.links += 1
        link = replace(self.variable, name=f"{self.variable.name}#{self.links}")
        self._keep(piece, link)
        return _Piece((link.name,), np.eye(len(link.states)), piece.weight)

    def _keep(self, piece: _Piece, variable: Variable) -> None:
        self._check(piece.table.size)
        self.entries += piece.table.size
        parents = tuple(piece.sizes)
        self.tables.append(Table(variable.name, variable, piece.over(parents), parents))

    def _check(self, entries: int) -> None:
        if self.entries + entries > MAX_TABLE_ENTRIES:
            raise TooLarge(
                f"the unrolled network passes the limit of {MAX_TABLE_ENTRIES:,} table entries "
                f"at {self.variable.name}"
            )


def _merged(mixture: Mixture, index: int, case: int) -> Iterator[tuple[Ints, Floats, float]]:
    """A case's instances as (unknown nodes, table, count); those with no such node as one."""
    choices = mixture.choices[index]
    span = np.arange(*np.searchsorted(choices.cases, [case, case + 1]))
    fixed = (choices.unknown[:, span] < 0).all(axis=0)
    if fixed.any():
        rows = choices.distributions(choices.begins[span[fixed]])
        if mixture.block.statements[index].rule == NOISY_OR:
            off = np.log(rows[:, 0]).sum()
            yield span[:0], np.array([np.exp(off), -np.expm1(off)]), len(rows)
        else:
            yield span[:0], rows.mean(axis=0), len(rows)
    for instance in span[~fixed]:
        nodes = choices.unknown[:, instance]
        rows = choices.distributions(np.arange(*choices.begins[instance : instance + 2]))
        yield nodes[nodes >= 0], rows.reshape(*choices.sizes[nodes >= 0], -1), 1


def _seen(table: Floats, label: int) -> Floats:
    if label == MISSING:
        return table
    return np.stack([np.maximum(1 - table[..., label], 0), table[..., label]], axis=-1)
