"""Bins for numbers and dates, found from distinct values and their counts."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from beliefnet.core.dates import iso, seconds
from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable

_CANDIDATES = 1024  # cuts that the supervised rule weighs, which bounds its table of counts
_MOST_SUPERVISED_BINS = 24  # more would thin out the tables that the variable is a parent in


def default_bins(rows: float) -> int:
    """Few enough that a table over two or three binned variables still has rows in its cells."""
    return int(min(10, max(3, round(rows**0.2))))


def quantile_cuts(counts: Floats, bins: int) -> Ints:
    """Where bins of about equal weight start among the sorted values.

    A value that would fill a bin alone, such as the 0 of most people's capital gain, gets one.
    """
    if len(counts) <= bins:
        return np.arange(1, len(counts))
    spikes = np.flatnonzero(counts >= counts.sum() / bins)
    bounds = sorted({0, len(counts), *spikes.tolist(), *(spikes + 1).tolist()})
    running = np.concatenate([[0], np.cumsum(counts)])
    stretches = list(pairwise(bounds))
    weights = np.array([running[b] - running[a] for a, b in stretches])
    shares = np.ones(len(stretches), int)
    room = np.diff(bounds)
    for _ in range(bins - len(stretches)):
        shares[np.argmax(np.where(shares < room, weights / shares, -1))] += 1
    cuts = set(bounds)
    for (start, _), weight, share in zip(stretches, weights, shares):
        wanted = running[start] + weight * np.arange(1, share) / share
        above = np.searchsorted(running, wanted)
        nearer_below = wanted - running[above - 1] < running[above] - wanted
        cuts.update(np.where(nearer_below, above - 1, above).tolist())
    inner = np.array(sorted(cuts - {0, len(counts)}), np.int64)
    while len(inner) >= bins:  # spikes cut the rest into too many stretches: join the lightest
        inner = np.delete(inner, np.argmin(_pair_weights(running, inner)))
    return inner


def _pair_weights(running: Floats, cuts: Ints) -> Floats:
    totals = running[np.concatenate([[0], cuts, [-1]])]
    return totals[2:] - totals[:-2]


def candidate_cuts(counts: Floats) -> Ints:
    """The cuts that the supervised rule chooses among."""
    if len(counts) <= _CANDIDATES:
        return np.arange(1, len(counts))
    running = np.cumsum(counts)
    by_weight = np.searchsorted(running, np.linspace(0, running[-1], _CANDIDATES // 2))
    by_value = np.linspace(0, len(counts), _CANDIDATES // 2).astype(np.int64)
    cuts = np.unique(np.concatenate([by_weight, by_weight + 1, by_value]))
    return cuts[(cuts > 0) & (cuts < len(counts))]


def supervised_cuts(table: Floats) -> Ints:
    """Fayyad and Irani's (1993) rule, on counts of shape (sorted values, classes).

    Split where the class entropy falls most, for as long as the gain pays for describing the cut.
    """
    running = np.concatenate([np.zeros((1, table.shape[1])), np.cumsum(table, axis=0)])
    splits = {(0, len(table)): _best_split(running, 0, len(table))}
    cuts: list[int] = []
    while len(cuts) + 1 < _MOST_SUPERVISED_BINS:
        (start, stop), (profit, cut) = max(splits.items(), key=lambda item: item[1])
        if profit <= 0:
            break
        cuts.append(cut)
        del splits[start, stop]
        splits |= {part: _best_split(running, *part) for part in ((start, cut), (cut, stop))}
    return np.array(sorted(cuts), np.int64)


def _best_split(running: Floats, start: int, stop: int) -> tuple[float, int]:
    """The bits that the best cut saves, net of its cost, and the cut."""
    whole = running[stop] - running[start]
    if stop - start < 2 or whole.sum() < 2:
        return 0.0, start
    left = running[start + 1 : stop] - running[start]
    bits = _bits(left) + _bits(whole - left)
    best = int(np.argmin(bits.round(6)))
    sides = np.array([whole, left[best], whole - left[best]])
    classes = (sides > 0).sum(axis=1)
    entropies = _bits(sides) / np.maximum(sides.sum(axis=1), 1e-300)
    cost = math.log2(whole.sum() - 1) + math.log2(3 ** int(classes[0]) - 2)
    cost -= float(classes * entropies @ [1, -1, -1])
    return float(_bits(whole) - bits[best] - cost), start + 1 + best


def _bits(counts: Floats) -> Floats:
    """The length of the classes' code, along the last axis."""
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)
    return -(counts * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def round_edges(values: Floats, cuts: Ints, dates: bool) -> list[float]:
    """For each cut, a short number that parts the values as the cut does."""
    pairs = zip(values[cuts - 1].tolist(), values[cuts].tolist())
    rounded = _round_moment if dates else _round_number
    return [rounded(low, high) for low, high in pairs]


def _round_number(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    for digits in range(1, 18):
        for edge in (float(f"{middle:.{digits}g}"), float(f"{high:.{digits}g}")):
            if low < edge <= high and (edge == high or abs(edge - middle) <= (high - low) / 4):
                return edge
    return high


def _round_moment(low: float, high: float) -> float:
    steps = (high // step * step for step in (86400, 3600, 60, 1, 1e-3))
    return next((edge for edge in steps if edge > low), high)


def medians(values: Floats, counts: Floats, edges: Sequence[float]) -> tuple[float, ...] | None:
    """The middle value of each bin, unless one of them is empty."""
    bounds = [0, *np.searchsorted(values, edges).tolist(), len(values)]
    if any(start >= stop for start, stop in pairwise(bounds)):
        return None
    running = (counts[start:stop].cumsum() for start, stop in pairwise(bounds))
    middles = (np.searchsorted(weight, weight[-1] / 2) for weight in running)
    return tuple(float(values[start + middle]) for start, middle in zip(bounds, middles))


def binned(
    name: str,
    edges: Sequence[float],
    dates: bool,
    words: tuple[str, ...] = (),
    symbol: str | None = None,
) -> Variable:
    """A variable with states such as "<18", "[18,65)" and ">=65", and then the `words`."""
    texts = [iso(edge) if dates else repr(float(edge)).removesuffix(".0") for edge in edges]
    bins = ["any number" if words else "any"]
    if texts:
        bins = [f"<{texts[0]}", *(f"[{a},{b})" for a, b in pairwise(texts)), f">={texts[-1]}"]
    words = tuple(word for word in words if word not in bins)  # "<18" may be a bin already
    unit: Literal["number", "date"] = "date" if dates else "number"
    return Variable(name, (*bins, *words), tuple(edges), unit, True, words=words, symbol=symbol)


def given_edges(name: str, edges: Iterable[object], dates: bool) -> list[float]:
    """A user's edges as numbers. Those of dates may be dates, or text in ISO form."""
    try:
        return [float(str(seconds(edge) if dates else edge)) for edge in edges]
    except (TypeError, ValueError) as error:
        kind = "dates" if dates else "numbers"
        raise DataError(f"the bin edges of {name!r} must be a list of {kind}") from error
