"""An additive node's answer for one case, as a sum with a part for each parent or pair.

The answer is a function of the node's outputs: its scores, or its latent mean and deviation. Each
output's effect on the answer is shared among the terms in proportion to what they add to it.
"""

import math
from collections.abc import Callable

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column, Columns, columns_of
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.inference.evidence import Given
from beliefnet.inference.mixed.cases import CaseReader
from beliefnet.network.advice.advisable import Advisable
from beliefnet.network.advice.information import is_known
from beliefnet.network.advice.results import Contribution, Contributions, Explanation
from beliefnet.network.advice.shapes import Grids, decomposed

_STEP = 1e-6  # of a latent output; across less, a slope is taken as a derivative
_ROUNDING = 1e-9  # an answer this close to the sum, for the size of its parts, leaves no rest

Amounts = dict[tuple[str, ...], float]


def contributions(net: Advisable, found: Explanation, given: Given) -> Contributions | None:
    """None unless a parent is known and a sum makes the answer: finite log odds, or a mean."""
    node = net.distribution(found.target)
    if not isinstance(node, Softmax | Numeric):
        return None
    case = CaseReader(net)(given)  # a network of tables needs no mixed engine
    columns = columns_of(net.domain, case.codes, case.numbers)
    known = {name: columns[name] for name in node.parents if is_known(columns[name])}
    if not known:
        return None
    if isinstance(node, Softmax) and 0 < found.answer < 1:
        scale = f"log odds of {node.name}={found.state}"
        total = math.log(found.answer) - math.log1p(-found.answer)
        coarseness = 1e-6 / (1 - found.answer)  # a probability near 1 has lost its last digits
        baseline, amounts = _log_odds(node, node.variable.code(found.state), known, net.prior_grids)
    elif isinstance(node, Numeric) and found.state is None:
        scale, total, coarseness = f"mean of {node.name}", found.answer, 0.0
        baseline, amounts = _mean(node, known, net.prior_grids)
    else:
        return None

    rest = total - baseline - sum(amounts.values())
    if abs(rest) <= _ROUNDING * (abs(baseline) + sum(map(abs, amounts.values())) + coarseness):
        total, rest = total - rest, 0.0
    terms = [
        Contribution({name: _text(net.variable(name), known[name]) for name in parents}, amount)
        for parents, amount in sorted(amounts.items(), key=lambda pair: -abs(pair[1]))
    ]
    unknown = tuple(name for name in node.parents if name not in known)
    return Contributions(scale, baseline, tuple(terms), rest, total, unknown)


def _shifts(
    model: Additive, known: Columns, grids: Grids
) -> tuple[Floats, Floats, dict[tuple[str, ...], Floats]]:
    """The outputs at the baseline and for the case, and what each known term adds to them."""
    start, shapes = decomposed(model, grids)
    shifts = {
        parents: shape({name: known[name] for name in parents})[0]
        for parents, shape in shapes.items()
        if set(parents) <= set(known)
    }
    return start, sum(shifts.values(), start), shifts


def _log_odds(node: Softmax, code: int, known: Columns, grids: Grids) -> tuple[float, Amounts]:
    """Of one state against all the others.

    The others' scores are averaged with the weights of Sato and Vartia, the logarithmic means of
    their shares before and after, which makes the parts add up exactly.
    """
    from scipy.special import exprel, logsumexp

    start, end, shifts = _shifts(node.scores, known, grids)
    before, after = (arrays.log_softmax(np.delete(scores, code)) for scores in (start, end))
    weights = np.exp(np.maximum(before, after)) * exprel(-np.abs(after - before))
    slopes = np.insert(-weights / weights.sum(), code, 1)
    baseline = float(start[code] - logsumexp(np.delete(start, code)))
    return baseline, {parents: float(shift @ slopes) for parents, shift in shifts.items()}


def _mean(node: Numeric, known: Columns, grids: Grids) -> tuple[float, Amounts]:
    (start,), (end,), shifts = _shifts(node.mean, known, grids)
    scale = node.scale
    if scale is None:
        return float(start), {parents: float(shift[0]) for parents, shift in shifts.items()}

    from beliefnet.inference.mixed.truncation import ROW_STAIRS, moments

    points, uncut = np.concatenate([scale.latent, scale.values]), (-np.inf, np.inf)

    def value(mean: float, log_sd: float) -> float:
        """As the engine finds it for a row of a batch."""
        return moments(points, scale.step, mean, math.exp(log_sd), uncut, ROW_STAIRS)[0]

    # On a bent scale, the deviation moves the mean too. It goes first.
    (narrow,), (wide,), spreads = _shifts(node.log_sd, known, grids)
    by_spread = _slope(lambda log_sd: value(start, log_sd), narrow, wide)
    furthest, added = node.furthest(known)
    wider = float(np.logaddexp(2 * wide, 2 * arrays.log(np.array(added)))) / 2
    by_mean = _slope(lambda mean: value(mean, wider), start, end)
    amounts = {parents: float(shift[0]) * by_mean for parents, shift in shifts.items()}
    for parents, shift in spreads.items():
        amounts[parents] = amounts.get(parents, 0.0) + float(shift[0]) * by_spread
    if wider > wide:  # that parent lies outside the data
        change = value(start, wider) - value(start, wide)
        amounts[furthest,] = amounts.get((furthest,), 0.0) + change
    return value(start, narrow), amounts


def _slope(function: Callable[[float], float], start: float, end: float) -> float:
    if abs(end - start) < _STEP:
        end = start + _STEP
    return float((function(end) - function(start)) / (end - start))


def _text(variable: Variable, column: Column) -> str:
    if column.numbers is not None and column.codes[0] == 0:
        return variable.show(column.numbers[0])
    return str(variable.states[column.codes[0]])
