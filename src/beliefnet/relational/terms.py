"""The known cases of a block, and each statement's instances among them as terms for a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.relational.grounding import Ground
from beliefnet.relational.kernels import number
from beliefnet.relational.keys import key_frame, positions
from beliefnet.relational.mixing import Beliefs, Guesses
from beliefnet.relational.syntax import NOISY_OR, Block, Reference, Statement
from beliefnet.relational.tables import SharedTable


@dataclass(frozen=True, eq=False)
class Terms:
    """One statement's part of the likelihood. See `kernels` for the first three fields."""

    starts: Ints
    cells: Ints
    shares: Floats
    rows: Ints
    """For each cell, its row of the table. The cells of a row sum to 1."""
    states: Ints
    """For each cell, its state; MISSING for a cell that holds all the row's other states."""
    prior: Floats
    """For each cell, its part of the smoothing of its row."""
    height: int
    free: int


class Cases:
    """The targets of one block that are known, and the instances that bear on them.

    An unknown influent counts as one more value, with its own row. But given `beliefs`, in the
    statements that `expand`, an instance is split among the states of its unknown targets.
    """

    def __init__(
        self, ground: Ground, block: int, beliefs: Beliefs | None = None, expand: Sequence[int] = ()
    ) -> None:
        target = ground.targets[block]
        labels = ground.labels[target.nodes]
        known = labels != MISSING
        if not known.any():
            raise DataError(f"no value of {target.variable.name!r} is known, so none is learned")
        self.variable, self.spellings = target.variable, target.spellings
        self.labels = labels[known]
        counts = np.bincount(self.labels, minlength=len(self.variable.states)) + 1.0
        self.background = counts / counts.sum()
        self.cases: list[Ints] = []
        self.values: list[dict[Reference, pl.Series]] = []
        self.weights: list[Floats] = []
        for index, instances in enumerate(ground.instances[block]):
            guesses = Guesses(ground, instances, np.flatnonzero(known), index in expand)
            self.cases.append(guesses.cases[guesses.instance])
            self.values.append(guesses.values)
            self.weights.append(guesses.chances(beliefs if index in expand else None))
        self._rows: dict[tuple[int, tuple[Reference, ...]], tuple[Ints, Ints]] = {}
        self._terms: dict[tuple[int, Statement, bool], Terms] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def forget(self) -> None:
        """Drop the oldest cached arrays once they take much memory."""
        for cache in (self._rows, self._terms):
            while len(cache) > 2 * len(self.cases) + 10_000_000 // sum(map(len, self.cases), 1):
                del cache[next(iter(cache))]  # type: ignore[arg-type]

    def rows(self, index: int, references: tuple[Reference, ...]) -> tuple[Ints, Ints]:
        """Each instance's combination of these influents, and the first instance of each."""
        if (index, references) not in self._rows:
            count = len(self.cases[index])
            found = np.zeros(count, np.int64), np.zeros(min(count, 1), np.int64)
            if references:
                codes = self.values[index][references[-1]].to_physical().cast(pl.Int64)
                others = self.rows(index, references[:-1])[0]
                found = number(others << 32 | (codes + 1).fill_null(0).to_numpy())
            self._rows[index, references] = found
        return self._rows[index, references]

    def echoes(self, index: int, reference: Reference) -> Ints:
        """For each instance, the target's state that its influent names, or MISSING."""
        return positions(key_frame([self.values[index][reference]]), key_frame([self.spellings]))

    def terms(self, block: Block, index: int) -> Terms:
        statement = block.statements[index]
        if block.noisy and len(self.background) != 2:
            raise ModelError(
                f"NoisyOR needs a target with two values, off and on, but {block.target!r} has "
                f"{len(self.background):,}"
            )
        key = (index, statement, block.noisy)
        if key not in self._terms:
            self.forget()
            self._terms[key] = self._copying(*key[:2]) if statement.copies else self._listing(*key)
        return self._terms[key]

    def _listing(self, index: int, statement: Statement, noisy: bool) -> Terms:
        rows, firsts = self.rows(index, statement.references)
        cases, height, size = self.cases[index], len(firsts), len(self.background)
        merged, firsts = number(cases * height + rows)
        shares = np.bincount(merged, self.weights[index]).astype(np.float64)
        if statement.rule != NOISY_OR:
            shares /= np.bincount(cases, self.weights[index])[cases[firsts]]
        cases, rows = cases[firsts], rows[firsts]
        if noisy:
            cells = 2 * rows
            rows, states = np.divmod(np.arange(2 * height), 2)
            prior = self.background[states]
        else:
            # A mean reads only T(y | x) for the pairs that occur, so the rest of a row is one cell.
            cells, firsts = number(rows * size + self.labels[cases])
            rows, states = rows[firsts], self.labels[cases[firsts]]
            prior = self.background[states]
            unfilled = np.flatnonzero(np.bincount(rows) < size)
            prior = np.append(prior, 1 - np.bincount(rows, prior)[unfilled])
            states = np.append(states, np.full(len(unfilled), MISSING))
            rows = np.append(rows, unfilled)
        begins = offsets(np.bincount(cases, minlength=len(self)))
        free = height * (size - 1)
        return Terms(begins, cells, shares, rows, states, prior, height, free)

    def _copying(self, index: int, statement: Statement) -> Terms:
        """T(y | x) = rho [y = x] + (1 - rho) b(y): two cells, and two terms for each case."""
        cases, echoes = self.cases[index], self.echoes(index, statement.references[0])
        chance = self.background[self.labels]
        copied = np.where(echoes == MISSING, chance[cases], echoes == self.labels[cases])
        count = np.bincount(cases, self.weights[index], len(self))
        active = count > 0
        matched = (
            np.bincount(cases, copied * self.weights[index], len(self))[active] / count[active]
        )
        shares = np.column_stack([matched, chance[active]]).ravel()
        cells, both = np.arange(len(shares)) % 2, np.zeros(2, np.int64)
        return Terms(offsets(2 * active), cells, shares, both, both, np.full(2, 0.5), 1, 1)

    def table(self, block: Block, index: int, theta: Floats) -> SharedTable:
        """A statement's table, from the values of its cells."""
        statement, terms = block.statements[index], self.terms(block, index)
        size = len(self.background)
        if statement.copies:
            own = theta[0] * sparse.eye_array(size + 1, size, format="csr")
            return SharedTable(key_frame([self.spellings]), own, self.background, self.background)
        rest = terms.states == MISSING
        backoff = np.bincount(terms.rows[rest], (theta / terms.prior)[rest], terms.height)
        cells = np.maximum(theta - backoff[terms.rows] * terms.prior, 0.0)[~rest]
        places = terms.rows[~rest], terms.states[~rest]
        own = sparse.csr_array((cells, places), shape=(terms.height + 1, size))
        rows, firsts = self.rows(index, statement.references)
        keys = [self.values[index][ref].gather(firsts) for ref in statement.references]
        uses = np.bincount(rows, self.weights[index]).astype(np.float64)
        return SharedTable(key_frame(keys), own, self.background, uses)
