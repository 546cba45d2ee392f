"""The cell of each row that fits the rest of that row worst.

A cell's score is the log of how many times more probable a typical value would be in its place,
given the other cells. A row's score is that of its strangest cell.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from beliefnet.core import arrays, progress
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Ints
from beliefnet.core.variable import Variable
from beliefnet.data import rowwise
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.columns.decoding import values_of
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.inference.mixed.records import Evidence
from beliefnet.inference.mixed.sampler import expect_rows
from beliefnet.network.base import QueryableNet
from beliefnet.network.rows import Budget, marginals, steps_of

_UNSEEN = math.log(1e9)  # the score of a value that the model does not know
_LEVELS = (0.1, 0.5, 0.9)  # quantiles, since the strays that a model learned from move moments
_PRIOR_SAMPLES = 4096  # for the spreads, which need only be right to a few per cent
_PEAK = 2 * 1.281552 / math.sqrt(2 * math.pi)  # a normal's greatest density, times that 80% range


class _Cells(NamedTuple):
    """For each row a cell: its score, its variable, and the code and number expected there."""

    scores: Floats
    variables: Ints
    codes: Codes
    numbers: Floats


def anomalies(net: QueryableNet, frame: Frame, budget: Budget) -> Frame:
    spreads = _spreads(net, budget)
    domain = [replace(variable, learned=True) for variable in net.domain]  # no value is an error
    indicators = dict(net.indicators)
    return rowwise.apply(
        frame, domain, _answer, net, budget, spreads, indicators=indicators, unread=True
    )


def _spreads(net: QueryableNet, budget: Budget) -> Floats:
    """The range that holds most values of each number, when nothing else is known."""
    if not net.numeric:
        return np.empty(0)
    wanted = [net.index(variable.name) for variable in net.numeric]
    found = marginals(
        net.mixed.case(None), net, budget._replace(samples=_PRIOR_SAMPLES), wanted, _LEVELS
    )
    return found.quantiles[:, -1, 0] - found.quantiles[:, 0, 0]


def _answer(
    rows: Rows, unread: dict[int, Ints], net: QueryableNet, budget: Budget, spreads: Floats
) -> pl.DataFrame:
    evidence, count = Evidence.of(rows.codes, rows.numbers), len(rows)
    expect_rows(count * _sampled_numbers(net))
    logs = marginals(evidence, net, budget, [], log_evidence=True).log_evidence
    worst = _Cells(
        np.full(count, -np.inf),
        np.full(count, MISSING),
        np.full(count, MISSING, np.int16),
        np.full(count, np.nan),
    )
    judged = [v for v, name in enumerate(net.variables) if name not in net.indicators.values()]
    with progress.task("columns", len(judged)) as advance:
        for v in judged:
            held = np.append(np.flatnonzero(rows.codes[v] != MISSING), unread.get(v, ()))
            held = held.astype(np.int64)
            cells = _judge(evidence.take(held), logs[held], v, net, budget, spreads)
            worse = cells.scores > worst.scores[held]
            for field in _Cells._fields:
                getattr(worst, field)[held[worse]] = getattr(cells, field)[worse]
            advance()
    scores = np.where(logs == -np.inf, np.inf, worst.scores.clip(0))
    return _as_frame(worst._replace(scores=scores), net, judged)


def _sampled_numbers(net: QueryableNet) -> int:
    """How many numbers have a child through which they have no closed form."""
    curved = (node for node in net.distributions if not isinstance(node, Normal))
    read = {parent for node in curved for parent in node.parents}
    return sum(variable.name in read for variable in net.numeric)


def _judge(
    evidence: Evidence, logs: Floats, v: int, net: QueryableNet, budget: Budget, spreads: Floats
) -> _Cells:
    """One variable's cells, in rows of log evidence `logs`. A gap here is an unseen value.

    The score is NaN where the rest of the row is impossible.
    """
    variable, codes = net.domain[v], evidence.codes[v]
    rest = evidence._replace(codes=evidence.codes.copy(), numbers=evidence.numbers.copy())
    rest.codes[v] = MISSING
    if variable.numeric:
        row = net.numeric.index(variable)
        rest.numbers[row] = np.nan
    found = marginals(rest, net, budget, [v], _LEVELS, log_evidence=True)
    states = arrays.log(found.probabilities)
    typical = states.max(axis=0)
    medians = np.full(len(codes), np.nan)
    with np.errstate(invalid="ignore"):
        observed = logs - found.log_evidence  # in logarithms, where a probability would underflow
        if variable.numeric:
            node, numbers = net.distribution(variable.name), evidence.numbers[row]
            assert isinstance(node, Numeric)
            medians = found.quantiles[0, 1]
            peaks = _peaks(node, numbers, found.quantiles[0], spreads[row])
            peaks = np.where(numbers == medians, observed - states[0], peaks)  # it may be an atom
            typical += np.where(codes == 0, peaks, 0)
        scores = typical - observed
    scores[codes == MISSING] = _UNSEEN
    expected = np.where(found.log_evidence > -np.inf, states.argmax(axis=0), MISSING)
    return _Cells(scores, np.full(len(codes), v), expected.astype(np.int16), medians)


def _peaks(node: Numeric, numbers: Floats, quantiles: Floats, spread: float) -> Floats:
    """The log density of a typical number: the peak of a normal that has the same spread.

    So a normal variable scores half its squared z-score. A far value that the model allows as a
    stray still scores high, because its probability is spread thin.
    """
    low, median, high = quantiles
    widths = np.where(high > low, high - low, np.abs(numbers - median))  # nearly all on one value
    if spread > 0:  # a row must not excuse its value by a spread that was fitted to that value
        widths = widths.clip(max=spread)
    peaks = math.log(_PEAK) - arrays.log(widths)
    if node.scale is not None and not node.scale.step:
        first, last = node.scale.interval(numbers)
        peaks[last > first] = 0  # an atom counts by its probability
    return peaks


def _as_frame(worst: _Cells, net: QueryableNet, judged: list[int]) -> pl.DataFrame:
    """The expected values are numbers if every variable is one, and text otherwise."""
    floats = all(_is_plain_number(net.domain[v]) for v in judged)
    dtype = pl.Float64 if floats else pl.String
    expected = pl.repeat(None, len(worst.scores), dtype=dtype, eager=True)
    steps = steps_of(net)
    for v in np.unique(worst.variables[worst.variables != MISSING]).tolist():
        variable, rows = net.domain[v], np.flatnonzero(worst.variables == v)
        numbers = worst.numbers[rows] if variable.numeric else None
        values = values_of(variable, worst.codes[rows], numbers, steps.get(variable.name, 0.0))
        expected.scatter(rows, values.cast(dtype))
    names = pl.Series([*net.variables, None]).gather(worst.variables)
    return pl.DataFrame({"score": worst.scores, "column": names, "expected": expected})


def _is_plain_number(variable: Variable) -> bool:
    return variable.numeric and variable.unit == "number" and not variable.words
