"""The scores of families on a dataset, which is all that a search sees of the data."""

import math

import numpy as np

from beliefnet.core import checks, threads
from beliefnet.core.arrays import check_table_size, offsets
from beliefnet.core.graph import Parents
from beliefnet.core.jit import kernel
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.chunks.dataset import effective_cells
from beliefnet.data.chunks.resampling import subsample
from beliefnet.network.counting.counter import Counter, FamilyBatch, families_of, padded
from beliefnet.network.structure.constraints import parents_of
from beliefnet.network.structure.scores import CountTables, RoundingGrid, Score, rounded

LEAST_GAIN = 1e-6  # a smaller gain is rounding
_MOST_CELLS = 1 << 16, 1 << 22  # a table may have a cell for each row, within these limits
_TABLES_AT_ONCE = 1 << 20  # bounds the memory of a batch
_CAUTION = 2.0  # standard errors taken off a gain that is scaled up from the rows without gaps


class Scorer:
    def __init__(self, counter: Counter, score: Score) -> None:
        self.counter, self.score = counter, score
        self.names = [variable.name for variable in counter.dataset.variables]
        self.sizes, self.rows = counter.sizes, counter.rows
        self._gappy = counter.gappy.any()
        self.equivalent = score.equivalent and not self._gappy
        """Whether graphs that imply the same independences have the same score."""
        self.most_cells = int(np.clip(counter.rows, *_MOST_CELLS))
        """No search considers a larger table."""
        self.grid = RoundingGrid.of(counter.weight + score.ess)
        penalty = checks.number(score.penalty(counter.weight), f"the penalty of {score.name!r}")
        self._penalty = rounded(penalty, self.grid.shift)
        self.design_effects = counter.dataset.design_effects
        """A parameter's gain by chance grows with its design effect, and so does its penalty."""
        self._uneven = (self.design_effects != 1).any()
        self._least_penalty = self._penalty * self.design_effects.min(initial=1)
        self._alone = np.zeros(len(self))
        """With gaps, each variable's score with no parents."""
        if self._gappy:
            self._alone = self.families(families_of([()] * len(self)))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def arc_effects(self) -> Floats:
        """[child, parent]: how many times more an arc gains by chance, for a survey's weights."""
        lower = np.minimum.outer(self.design_effects, self.design_effects)
        higher = np.maximum.outer(self.design_effects, self.design_effects)
        return lower * np.maximum(higher, 1)  # as in `effective_cells`

    def on_sample(self, share: float) -> "Scorer":
        return Scorer(Counter(subsample(self.counter.dataset, share)), self.score)

    def ceilings(self, children: Ints | int, cells: Floats) -> Floats:
        """What a table of so many cells, or more, scores at best. No data is read."""
        best_value = 0.0 if self.score.bounded else np.inf
        ceilings = best_value - self._least_penalty * cells * (1 - 1 / self.sizes[children])
        return np.where(cells > self.most_cells, -np.inf, ceilings)

    def __call__(self, batch: FamilyBatch, floors: Floats | float = -np.inf) -> Floats:
        """The score of each table; -inf if it is too large, or cannot be above its floor."""
        hopeful = self.ceilings(batch.children, self.counter.cells(batch)) > floors
        scores = np.full(len(hopeful), -np.inf)
        scores[hopeful] = self.exact(batch.select(hopeful))
        return scores

    def families(self, families: Ints) -> Floats:
        """The score of each (child, *parents) that a graph has to have."""
        batch = FamilyBatch.plain(families)
        largest = families[self.counter.cells(batch).argmax()]
        check_table_size(self.names[largest[0]], self.sizes[largest])
        return self.exact(batch)

    def total(self, parents: Parents) -> float:
        return math.fsum(self.families(families_of(parents)))

    def gains(self, families: Ints, addable: Bools) -> Floats:
        """[family, variable]: what a further parent adds; -inf where it cannot add anything."""
        scores = self.families(families)
        gains = np.full(addable.shape, -np.inf)
        for part in threads.slices(len(families), _TABLES_AT_ONCE // len(self)):
            owners, extras = addable[part].nonzero()
            floors = scores[part][owners]
            larger = self(FamilyBatch(families[part], owners, extras), floors)
            gains[part][owners, extras] = larger - floors
        return np.where(gains > LEAST_GAIN, gains, -np.inf)

    def losses(self, arcs: Bools, free: Bools) -> Floats:
        """What the graph would lose without each of the `free` arcs; infinite for all others."""
        graph = parents_of(arcs)
        present = [(child, *above) for child, above in enumerate(graph)]
        smaller = [(c, *(v for v in graph[c] if v != p)) for c, p in np.argwhere(free).tolist()]
        scores = self.families(padded(present + smaller))
        losses = np.full(arcs.shape, np.inf)
        losses[free] = scores[free.nonzero()[0]] - scores[len(present) :]
        return losses

    def exact(self, batch: FamilyBatch) -> Floats:
        """The score of each table, whatever its size."""
        children = batch.children
        scores = np.empty(len(children))
        for part, starts, counts in self.counter.count(batch):
            tables = CountTables(counts, starts, self.sizes[children[part]])
            scores[part] = self._penalised(tables, batch.select(part))
            if self._gappy:
                scores[part] = self._for_all_rows(tables, scores[part], batch.select(part))
        return scores

    def _penalised(self, tables: CountTables, batch: FamilyBatch) -> Floats:
        values = self.score.values(tables, self.grid)
        if self._uneven:
            rows, cells = self._penalty * self._effective_shapes(batch)
            # Rounded apart, so that equivalent graphs still tie.
            return values - (rounded(cells, self.grid.shift) - rounded(rows, self.grid.shift))
        cells = tables.starts[1:] - tables.starts[:-1]
        parameters = cells - cells // tables.states
        return values - self._penalty * parameters

    def _effective_shapes(self, batch: FamilyBatch) -> Floats:
        """The `effective_cells` of each table's parents, and those of its whole family."""
        families = np.column_stack([batch.families[batch.owners], batch.extras])
        sizes, effects = self.sizes[families], np.append(self.design_effects, 1)[families]
        rows = effective_cells(sizes[:, 1:], effects[:, 1:])
        return np.array([rows, effective_cells(sizes, effects)])

    def _dependence_effects(self, batch: FamilyBatch) -> Floats:
        """The mean design effect of the parameters that each table owes to its parents."""
        rows, cells = self._effective_shapes(batch)
        states = self.sizes[batch.children]
        effective = cells - rows - (states - 1) * self.design_effects[batch.children]
        plain = (self.counter.cells(batch) / states - 1) * (states - 1)
        return np.divide(effective, plain, np.ones(len(plain)), where=plain > 0)

    def _for_all_rows(self, tables: CountTables, scores: Floats, batch: FamilyBatch) -> Floats:
        """Where gaps leave a table only some of the rows, an estimate of its score on all.

        What the parents gain over no parents is measured on the same rows and scaled up. Its error
        grows as the root of the rows, faster than any penalty, so a multiple of that is taken off.
        """
        margins = CountTables(np.zeros(tables.states.sum()), offsets(tables.states), tables.states)
        children = batch.children
        orphans = FamilyBatch.plain(children[:, None])
        weight, alone = self.counter.weight, self._alone[children]
        seen, variance = _margins_and_variances(tables, margins)
        if self._uneven:
            variance *= self._dependence_effects(batch)
        has_parents = np.diff(tables.starts) > tables.states
        with np.errstate(divide="ignore", invalid="ignore"):  # where nothing is seen
            gain = (scores - self._penalised(margins, orphans)) * weight / seen
            error = np.sqrt(variance * weight * (weight / seen - 1))
            cautious = alone + gain - _CAUTION * error
            scaled = np.where(has_parents, cautious, scores * (weight / seen))
        # Parents that are never observed with the child are worse than none.
        unseen = np.where(has_parents, scores + alone - 1.0, scores)
        estimates = np.select([seen == 0, seen < weight], [unseen, scaled], scores)
        return rounded(estimates, self.grid.shift)


def closest_pairs(gains: Floats, most: int) -> Bools:
    """The pairs that gain something, and of which one is among the other's `most` best."""
    close = np.zeros(gains.shape, np.bool_)
    np.put_along_axis(close, np.argsort(-gains, axis=1, kind="stable")[:, :most], True, axis=1)
    close &= gains > 0
    return close | close.T


@kernel
def _margins_and_variances(tables: CountTables, margins: CountTables) -> tuple[Floats, Floats]:
    """Fill in each child's own counts.

    Returns each table's total, and the variance of its pointwise mutual information.
    """
    counts, starts, states = tables
    totals, variances = np.zeros(len(states)), np.zeros(len(states))
    for t in range(len(states)):
        table = counts[starts[t] : starts[t + 1]].reshape(-1, states[t])
        margin = margins.counts[margins.starts[t] : margins.starts[t + 1]]
        for row, state in np.ndindex(table.shape):
            margin[state] += table[row, state]
        seen = totals[t] = margin.sum()
        mean = square = 0.0
        for row in table:
            total = row.sum()
            for state, n in enumerate(row):
                if n > 0:
                    term = math.log(n * seen / (total * margin[state]))
                    mean += n * term / seen
                    square += n * term * term / seen
        variances[t] = max(square - mean * mean, 0.0)
    return totals, variances
