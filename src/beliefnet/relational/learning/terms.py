"""The known cases of a block, and each statement's instances among them as terms for a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from beliefnet.core.arrays import offsets
from beliefnet.core.errors import DataError, ModelError
from beliefnet.core.grouping import group_keys
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.relational.facts.keys import key_frame, positions
from beliefnet.relational.grounding.ground import GroundProgram
from beliefnet.relational.language.syntax import NOISY_OR, Reference, RuleBlock, Statement
from beliefnet.relational.parameters import SharedTable
from beliefnet.relational.prediction.combining import Completions, NodeBeliefs

_CACHED_INSTANCES = 10_000_000  # a search keeps its candidates' terms up to about this many


@dataclass(frozen=True, eq=False)
class StatementTerms:
    """One statement's part of the likelihood. See `BlockTerms` for the first three fields."""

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


class TrainingCases:
    """The targets of one block that are known, and the instances that bear on them.

    An unknown influent counts as one more value, with its own row. But given `beliefs`, in the
    statements that `expand`, an instance is split among the states of its unknown targets.
    """

    def __init__(
        self,
        ground: GroundProgram,
        block: int,
        beliefs: NodeBeliefs | None = None,
        expand: Sequence[int] = (),
    ) -> None:
        target = ground.targets[block]
        known = ground.known(block)
        if not known.any():
            raise DataError(f"no value of {target.variable.name!r} is known, so none is learned")
        self.variable, self.spellings = target.variable, target.spellings
        self.labels = ground.labels[target.nodes][known]
        counts = np.bincount(self.labels, minlength=len(self.variable.states)) + 1.0
        self.background = counts / counts.sum()
        self.cases: list[Ints] = []
        self.values: list[dict[Reference, pl.Series]] = []
        self.weights: list[Floats] = []
        for index, instances in enumerate(ground.instances[block]):
            completions = Completions(ground, instances, np.flatnonzero(known), index in expand)
            self.cases.append(completions.cases[completions.instance])
            self.values.append(completions.values)
            self.weights.append(completions.chances(beliefs if index in expand else None))
        self._rows: dict[tuple[int, tuple[Reference, ...]], tuple[Ints, Ints]] = {}
        self._terms: dict[tuple[int, Statement, bool], StatementTerms] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def _forget(self) -> None:
        """Drop the oldest cached arrays once they take much memory."""
        room = 2 * len(self.cases) + _CACHED_INSTANCES // sum(map(len, self.cases), 1)
        for cache in (self._rows, self._terms):
            while len(cache) > room:
                del cache[next(iter(cache))]  # type: ignore[arg-type]

    def rows(self, index: int, references: tuple[Reference, ...]) -> tuple[Ints, Ints]:
        """The first instance of each combination of these influents, and each one's combination."""
        if (index, references) not in self._rows:
            count = len(self.cases[index])
            found = np.zeros(min(count, 1), np.int64), np.zeros(count, np.int64)
            if references:
                codes = self.values[index][references[-1]].to_physical().cast(pl.Int64)
                others = self.rows(index, references[:-1])[1]
                found = group_keys(others << 32 | (codes + 1).fill_null(0).to_numpy())
            self._rows[index, references] = found
        return self._rows[index, references]

    def height(self, index: int, references: tuple[Reference, ...]) -> int:
        """The rows of a table over these influents."""
        return len(self.rows(index, references)[0])

    def copied(self, index: int, reference: Reference) -> Ints:
        """For each instance, the target's state that its influent names, or MISSING."""
        return positions(key_frame([self.values[index][reference]]), key_frame([self.spellings]))

    def terms(self, block: RuleBlock, index: int) -> StatementTerms:
        statement = block.statements[index]
        if block.noisy and len(self.background) != 2:
            raise ModelError(
                f"NoisyOR needs a target with two values, off and on, but {block.target!r} has "
                f"{len(self.background):,}"
            )
        key = (index, statement, block.noisy)
        if key not in self._terms:
            self._forget()
            if statement.copies:
                self._terms[key] = self._of_copy(index, statement)
            else:
                self._terms[key] = self._of_table(index, statement, block.noisy)
        return self._terms[key]

    def _of_table(self, index: int, statement: Statement, noisy: bool) -> StatementTerms:
        firsts, rows = self.rows(index, statement.references)
        height, size = len(firsts), len(self.background)
        # The instances of a case that read the same row are one term.
        cases = self.cases[index]
        firsts, merged = group_keys(cases * height + rows)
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
            firsts, cells = group_keys(rows * size + self.labels[cases])
            rows, states = rows[firsts], self.labels[cases[firsts]]
            prior = self.background[states]
            unfilled = np.flatnonzero(np.bincount(rows) < size)
            prior = np.append(prior, 1 - np.bincount(rows, prior)[unfilled])
            states = np.append(states, np.full(len(unfilled), MISSING))
            rows = np.append(rows, unfilled)
        begins = offsets(np.bincount(cases, minlength=len(self)))
        free = height * (size - 1)
        return StatementTerms(begins, cells, shares, rows, states, prior, height, free)

    def _of_copy(self, index: int, statement: Statement) -> StatementTerms:
        """T(y | x) = rho [y = x] + (1 - rho) b(y): two cells, and two terms for each case."""
        cases, weights = self.cases[index], self.weights[index]
        copied = self.copied(index, statement.references[0])
        chance = self.background[self.labels]
        matches = np.where(copied == MISSING, chance[cases], copied == self.labels[cases])
        count = np.bincount(cases, weights, len(self))
        active = count > 0
        matched = np.bincount(cases, matches * weights, len(self))[active] / count[active]
        shares = np.column_stack([matched, chance[active]]).ravel()
        starts = offsets(np.where(active, 2, 0))
        cells = np.arange(len(shares)) % 2
        one_row = np.zeros(2, np.int64)
        return StatementTerms(starts, cells, shares, one_row, one_row, np.full(2, 0.5), 1, 1)

    def table(self, block: RuleBlock, index: int, theta: Floats) -> SharedTable:
        """A statement's table, from the values of its cells."""
        statement = block.statements[index]
        size = len(self.background)
        if statement.copies:
            own = theta[0] * sparse.eye_array(size + 1, size, format="csr")
            return SharedTable(key_frame([self.spellings]), own, self.background, self.background)
        terms = self.terms(block, index)
        rest = terms.states == MISSING
        backoff = np.bincount(terms.rows[rest], (theta / terms.prior)[rest], terms.height)
        cells = np.maximum(theta - backoff[terms.rows] * terms.prior, 0.0)[~rest]
        places = terms.rows[~rest], terms.states[~rest]
        own = sparse.csr_array((cells, places), shape=(terms.height + 1, size))
        firsts, rows = self.rows(index, statement.references)
        keys = [self.values[index][ref].gather(firsts) for ref in statement.references]
        uses = np.bincount(rows, self.weights[index]).astype(np.float64)
        return SharedTable(key_frame(keys), own, self.background, uses)
