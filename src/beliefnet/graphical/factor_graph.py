"""A product of factors, as the flat arrays that engines read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import Floats, Ints


class Topology(NamedTuple):
    """A factor graph without its values, as kernels take it. `FactorGraph` describes the fields."""

    sizes: Ints
    state_starts: Ints
    scope_starts: Ints
    scopes: Ints
    value_starts: Ints
    touch_starts: Ints
    touches: Ints
    """Variable v is in the factors touches[touch_starts[v] : touch_starts[v + 1]]."""
    directed: bool


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """Numbered variables and non-negative tables over them, in flat arrays. Never modified."""

    sizes: Ints
    """The number of states of each variable."""
    scope_starts: Ints
    scopes: Ints
    """Factor f is over the variables scopes[scope_starts[f] : scope_starts[f + 1]]."""
    value_starts: Ints
    values: Floats
    """Factor f is values[value_starts[f] : value_starts[f + 1]], its last variable fastest."""
    directed: bool
    """Factor v is the distribution of variable v, the last in its scope, given the others."""

    @classmethod
    def build(
        cls,
        sizes: Sequence[int] | Ints,
        scopes: Sequence[Sequence[int]],
        tables: Sequence[Floats],
        directed: bool,
    ) -> "FactorGraph":
        return cls(
            np.array(sizes, np.int64),
            offsets([len(scope) for scope in scopes]),
            np.fromiter(chain.from_iterable(scopes), np.int64),
            offsets([table.size for table in tables]),
            np.concatenate([np.empty(0), *(table.ravel() for table in tables)]),
            directed,
        )

    def __len__(self) -> int:
        return len(self.scope_starts) - 1

    @cached_property
    def state_starts(self) -> Ints:
        """Where each variable begins in an array with one entry for every state of every one."""
        return offsets(self.sizes)

    @cached_property
    def topology(self) -> Topology:
        factors = np.repeat(np.arange(len(self)), np.diff(self.scope_starts))
        return Topology(
            self.sizes,
            self.state_starts,
            self.scope_starts,
            self.scopes,
            self.value_starts,
            offsets(np.bincount(self.scopes, minlength=len(self.sizes))),
            factors[np.argsort(self.scopes, kind="stable")],
            self.directed,
        )

    def scope(self, factor: int) -> Ints:
        return self.scopes[self.scope_starts[factor] : self.scope_starts[factor + 1]]

    def table(self, factor: int, flat: Floats | None = None) -> Floats:
        """A factor's part of `values`, or of an array laid out like it, with an axis a variable."""
        flat = self.values if flat is None else flat
        part = flat[self.value_starts[factor] : self.value_starts[factor + 1]]
        return part.reshape(self.sizes[self.scope(factor)])

    def with_values(self, values: Floats) -> "FactorGraph":
        return replace(self, values=values)
