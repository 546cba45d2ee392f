"""Mutual information from posterior draws, for labels and numbers alike.

The mean log of p(x, y) / p(x) p(y), in a table of the draws, overstates the information on the
draws that made the table. On other draws it understates it, by as much to first order. So the
estimate is the average of the two, and only the second decides whether there is any at all.
"""

import numpy as np

from beliefnet.core import arrays, graph
from beliefnet.core.labels import is_gap
from beliefnet.core.types import Floats, Ints
from beliefnet.graphical.additive import Column, columns_of
from beliefnet.inference.evidence import Given, impossible
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.mixed import NOISE
from beliefnet.network.queries import Memory

_RUNS = 8  # independent ones, whose spread gives an error even where draws repeat
_EACH = 8192  # draws in each run; together they show about 0.0005 bits
DRAWS = _RUNS * _EACH
_CELLS = (4, 16, 64)  # equally likely ranges of a number; weak links show only in few


def from_draws(
    net: Advisable, target: int, given: Given, candidates: list[int], memory: Memory
) -> tuple[dict[str, float], Floats | None]:
    """The bits that each unobserved candidate tells of the target, and any standard errors."""
    case = net.mixed.case(given)
    columns = columns_of(net.domain, case.codes, case.numbers)
    known = {v for v, name in enumerate(net.variables) if is_known(columns[name])}
    bits = {net.variables[v]: 0.0 for v in candidates if v not in known}
    errors = dict(bits)
    # A set of states or a range is like an observed child.
    limited = [net.index(name) for name, value in given.items() if not is_gap(value)]
    parents = [*net.parent_indices, *([v] for v in limited)]
    observed = [*known, *range(len(net.domain), len(parents))]
    connected = set() if target in known else graph.d_connected(parents, [target], observed)
    relevant = [net.variables[v] for v in candidates if v in connected]

    runs = case.take(np.zeros(_RUNS, np.int64))
    draws = net.mixed.draws(runs, _EACH if relevant else 1, memory=memory)
    if np.isneginf(draws.log_evidence).any():
        raise impossible(given, None, None)
    if not relevant:
        return bits, None
    drawn = columns_of(net.domain, draws.codes, draws.numbers)
    aims = _cuts(drawn[net.variables[target]])
    for name in relevant:
        bits[name], errors[name] = _information(aims, _cuts(drawn[name]), name)
    return bits, np.fromiter(errors.values(), float)


def is_known(column: Column) -> bool:
    """Whether the first row has one state, word or number."""
    if column.numbers is None or column.codes[0] != 0:
        return bool(column.codes[0] >= 0)
    return not np.isnan(column.numbers[0])


def _cuts(column: Column) -> list[Ints]:
    """Each draw's cell, for each of `_CELLS`. A label has just its states."""
    codes = column.codes.astype(np.int64)
    if column.numbers is None or codes.all():
        return [codes]
    finest = _CELLS[-1]
    edges = np.quantile(column.numbers[codes == 0][:_EACH], np.arange(1, finest) / finest)
    # An atom lies between its left and right places, so that it is parted from its neighbours.
    places = np.searchsorted(edges, column.numbers, "left")
    places += np.searchsorted(edges, column.numbers, "right")
    return [np.where(codes, n + codes, places * n // (2 * finest)) for n in _CELLS]


def _information(first: list[Ints], second: list[Ints], name: str) -> tuple[float, float]:
    """The estimate and its error, from the cells that lose least information."""
    estimates = []
    for i in range(max(len(first), len(second))):
        held_out, own = _cross_validated(first[i % len(first)], second[i % len(second)], name)
        error = float(held_out.std(ddof=1)) / _RUNS**0.5
        if held_out.mean() > NOISE * error:
            estimates.append((float(held_out.mean() + own) / 2, error))
    return max(estimates, default=(0.0, 0.0))


def _cross_validated(x: Ints, y: Ints, name: str) -> tuple[Floats, float]:
    """The bits of each run by the table of the others; and of all the runs by their own table."""
    shape = (_RUNS, int(x.max()) + 1, int(y.max()) + 1)
    arrays.check_table_size(name, shape)
    places = np.ravel_multi_index((np.arange(len(x)) // _EACH, x, y), shape)
    counts = np.bincount(places, minlength=np.prod(shape)).reshape(shape)
    total = counts.sum(axis=0)
    held_out = np.array([_bits(total - run, run) for run in counts])
    return held_out, _bits(total, total)


def _bits(table: Ints, counts: Ints) -> float:
    """The mean log ratio of `counts`, by a table that is shrunk towards independence."""
    rows, columns = table.sum(axis=1) + 1, table.sum(axis=0) + 1
    x, y = np.nonzero(counts)
    independent = rows[x] / rows.sum() * columns[y] / columns.sum()
    added = min(table.size, _EACH)
    joint = (table[x, y] + added * independent) / (table.sum() + added)
    return float(np.average(np.log2(joint / independent), weights=counts[x, y]))
