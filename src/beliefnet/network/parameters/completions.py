"""Complete rows to learn from: gaps drawn from the posterior, or guessed for a start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beliefnet.core import graph
from beliefnet.core.grouping import group_keys
from beliefnet.core.types import MISSING, Bools, Codes, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows, concatenated
from beliefnet.graphical.additive import Column, columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network.parameters.mixed import tally

_STRAY = 0.1  # the share of a guessed hidden label that is random, so that no state is certain


@dataclass(frozen=True, eq=False)
class Completed(Rows):
    origins: Ints | None = None
    """The row of which each is a copy."""
    tally: tuple[float, int] = (0.0, 0)
    """Of the rows as they were."""


def barren(codes: Codes, parents: graph.Parents) -> Bools:
    """The gaps with nothing observed below them. Their rows say nothing of their nodes."""
    found = codes == MISSING
    for child in reversed(graph.topological_order(parents)):
        found[list(parents[child])] &= found[child]
    return found


def uncertain(rows: Rows, parents: graph.Parents) -> Ints:
    """For each variable, how many of its gaps have something observed below them."""
    return ((rows.codes == MISSING) & ~barren(rows.codes, parents)).sum(axis=1)


def drawn(rows: Rows, net: Any, unit: float, seed: int) -> Completed:
    """The rows with all but their barren gaps drawn from the posterior.

    A row with such gaps becomes as many copies as share its weight out in parts of at most `unit`.
    """
    weights, idle = rows.cases, barren(rows.codes, net.parent_indices)
    gappy = ((rows.codes == MISSING) & ~idle).any(axis=0)
    copies = np.where(gappy, np.ceil(weights / unit - 1e-9), weights > 0).astype(np.int64)
    found = net.mixed.draws(
        Evidence.of(rows.codes, rows.numbers),
        copies,
        effort=Effort(seed=seed),
        first_row=rows.start,
    )
    shares = np.where(found.log_evidence > -np.inf, weights, 0) / np.maximum(copies, 1)
    origins, fit = np.arange(len(rows)).repeat(copies), tally(found.log_evidence, weights)
    _blank(found.codes, found.numbers, idle[:, origins], net.domain)
    return Completed(found.codes, shares[origins], 0, found.numbers, origins, fit)


def guessed(rows: Rows, net: BayesNet, rng: np.random.Generator) -> Rows:
    """A start for EM. A gap takes a value from another row, and a hidden variable sums up its
    children: a label by the nearest of some random rows, a number by a random projection."""
    codes, numbers = rows.codes.copy(), Evidence.of(rows.codes, rows.numbers).numbers.copy()
    columns = columns_of(net.domain, codes, numbers)
    children = graph.children_of(net.parent_indices)
    for v in reversed(graph.topological_order(net.parent_indices)):
        variable, column = net.domain[v], columns[net.variables[v]]
        gaps = column.codes == MISSING
        if not gaps.all():
            donors = rng.choice(np.flatnonzero(~gaps), gaps.sum())
            column.codes[gaps] = column.codes[donors]
            if column.numbers is not None:
                column.numbers[gaps] = column.numbers[donors]
            continue
        below = [columns[net.variables[child]] for child in children[v]]
        if column.numbers is None:
            column.codes[:] = nearest(below, len(variable.states), len(rows), rng)
        else:
            column.codes[:], column.numbers[:] = 0, _projection(below, len(rows), rng)
    _blank(codes, numbers, barren(rows.codes, net.parent_indices), net.domain)
    return Rows(codes, rows.weights, numbers=numbers)


def family(chunks: Chunks[Rows], net: BayesNet, members: list[int]) -> Rows:
    """The rows that are complete in these variables, in memory. Equal copies become one again."""
    numeric = [net.numeric.index(net.domain[m]) for m in members if net.domain[m].numeric]
    return concatenated(list(chunks.each(_family, members, numeric)))


def _family(rows: Rows, members: list[int], numeric: list[int]) -> Rows:
    codes, numbers = rows.codes[members], Evidence.of(rows.codes, rows.numbers).numbers[numeric]
    kept = np.flatnonzero((codes != MISSING).all(axis=0) & (rows.cases > 0))
    weights = rows.cases[kept]
    if isinstance(rows, Completed):
        keys = np.vstack([np.asarray(rows.origins), codes, numbers.view(np.int64)])
        firsts, groups = group_keys(keys[:, kept])
        kept, weights = kept[firsts], np.bincount(groups, weights, len(firsts))
    return Rows(codes.take(kept, axis=1), weights, numbers=numbers.take(kept, axis=1))


def _blank(codes: Codes, numbers: Floats, cells: Bools, domain: Sequence[Variable]) -> None:
    codes[cells] = MISSING
    numbers[cells[[variable.numeric for variable in domain]]] = np.nan


def _standardised(column: Column) -> Floats:
    """By rank, so that no outlier counts for much."""
    values = column.codes if column.numbers is None else np.nan_to_num(column.numbers)
    ranks = np.searchsorted(np.sort(values), values)
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def nearest(columns: list[Column], states: int, rows: int, rng: np.random.Generator) -> Ints:
    """The nearest of `states` rows, which are chosen as by k-means++."""
    numbers = [_standardised(column) for column in columns if column.numbers is not None]
    distances, chances = np.zeros((states, rows)), np.ones(rows)
    for state, own in enumerate(distances):
        chosen = rng.choice(rows, p=chances / chances.sum())
        own += sum(np.square(values - values[chosen]) for values in numbers)
        own += sum(2.0 * (column.codes != column.codes[chosen]) for column in columns)
        chances = distances[: state + 1].min(axis=0) + 1e-9
    strays = rng.random(rows) < _STRAY
    return np.where(strays, rng.integers(states, size=rows), distances.argmin(axis=0))


def _projection(columns: list[Column], rows: int, rng: np.random.Generator) -> Floats:
    total = rng.normal(size=rows) + sum(rng.normal() * _standardised(c) for c in columns)
    return total / (total.std() or 1)
