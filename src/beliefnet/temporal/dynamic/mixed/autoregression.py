"""A number that wanders, as a price or a population does.

Learned curves level off past the data, which is where such a number goes next. So it may instead be
a straight line in its own last value, as it is or in logarithms, with the other terms on top.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beliefnet.core.types import Bools, Floats
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric, Range
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.network.parameters import normals
from beliefnet.regression.node import learn_node
from beliefnet.temporal.dynamic.mixed.nodes import at
from beliefnet.temporal.dynamic.persistence import observes_all

_PERSISTENT = 0.75  # the correlation with the step before, below which a number keeps to its range
_HELD_OUT = 0.25  # the share of the latest steps, on which the two forms are compared
_CLEARLY = 2  # standard errors by which curves must win, since they fail far worse when they do
_LEAST_ROWS = 20
_ROUNDING = 1e-9  # the least deviation, as a share of the values
_REACH, _RATIO = 10, 1.3  # a logarithm is drawn this far past the data, in pieces of this ratio


def extrapolating(
    node: Distribution,
    parents: Sequence[Variable],
    columns: Columns,
    steps: Bools,
    layout: SequenceLayout,
) -> Distribution:
    """The straight form, unless curves that are learned from the earlier `steps` foresee the later.

    Its deviation is at least what it missed those later steps by, since rules drift over time.
    Only a learned number that follows itself can change.
    """
    if type(node) is not Numeric or node.variable.words or previous(node.name) not in node.parents:
        return node
    rows = np.flatnonzero(steps & observes_all(columns, [node.name, *node.parents]))
    positions = layout.positions[rows]
    columns = at(columns, rows)
    now, before = (np.asarray(columns[n].numbers) for n in (node.name, previous(node.name)))
    if len(now) < _LEAST_ROWS:
        return node
    early = positions < np.quantile(positions, 1 - _HELD_OUT)
    if early.sum() < _LEAST_ROWS or not np.ptp(now[early]) * np.ptp(before[early]):
        return node
    if np.corrcoef(now, before)[0, 1] < _PERSISTENT:
        return node
    past, future = at(columns, early), at(columns, ~early)
    scale = _best_scale(node, columns)
    curved = learn_node(node.variable, parents, past).distribution
    assert isinstance(curved, Numeric)
    straight = _straight(node, parents, past, scale)
    # Each gets the spread that suits those steps, or the wider would win whenever they are noisier.
    curved_excess, straight_excess = _excess(curved, future), _excess(straight, future)
    curved, straight = curved.widened(curved_excess), straight.widened(straight_excess)
    gains = curved.log_likelihood(future) - straight.log_likelihood(future)
    if gains.sum() > _CLEARLY * gains.std() * np.sqrt(len(gains)):
        return node.widened(max(curved_excess, 0))
    found = _straight(node, parents, columns, scale)
    return found.widened(max(straight.log_sd.bias[0] - found.log_sd.bias[0], 0))


def walking(node: Distribution) -> Distribution:
    """A learned `Normal` node, with a slope of 1 in its own last value if BIC prefers that."""
    before = previous(node.name)
    if not isinstance(node, Normal) or before not in node.slopes or node.moments is None:
        return node
    cases = node.moments[..., 0, 0].sum()
    if cases < _LEAST_ROWS or not node.sd.all():
        return node
    forms = [(node, node.intercept.size + node.slopes[before].size)]
    drifting = _on_changes(node, node.moments)
    forms.append((drifting, drifting.intercept.size))
    if node.parents == (before,):
        sd = np.hypot(drifting.sd, drifting.intercept)
        forms.append((Normal(node.variable, 0, sd, drifting.slopes, (), cases, node.moments), 0))
    scores = [normals.log_likelihood(n, node.moments) - k * np.log(cases) / 2 for n, k in forms]
    return forms[np.argmax(scores)][0]


def is_walk(node: Distribution) -> bool:
    """Whether `walking` chose this node's slope."""
    if not isinstance(node, Normal) or node.moments is None:
        return False
    return bool(np.all(node.slopes.get(previous(node.name)) == 1))


def _on_changes(node: Normal, moments: Floats) -> Normal:
    """With a slope of 1, and the rest fitted to the change from the step before."""
    before = previous(node.name)
    place = 1 + [*node.slopes].index(before)
    differencing = np.eye(moments.shape[-1])
    differencing[-1, place] = -1
    differencing = np.delete(differencing, place, axis=0)
    moments_of_changes = differencing @ moments @ differencing.T
    others = {name: slope for name, slope in node.slopes.items() if name != before}
    start = Normal(node.variable, node.intercept, node.sd, others, node.labels)
    centre = np.zeros(len(others) + 1)
    sums = normals.as_sums(moments_of_changes, centre)
    found = normals.fitted_normal(start, sums, centre, normals.enough_cases(start))
    slopes = {name: found.slopes.get(name, 1.0) for name in node.slopes}
    return Normal(
        node.variable, found.intercept, found.sd, slopes, node.labels, node.cases, moments
    )


def _best_scale(node: Numeric, columns: Columns) -> Scale:
    """The number as it is, or its logarithm."""
    both = [np.asarray(columns[name].numbers) for name in (node.name, previous(node.name))]
    values = np.concatenate(both)
    # Samples too may leave the range that was seen, but a number that was never negative stays so.
    own = replace(node.scale or IDENTITY, low=0.0 if values.min() >= 0 else None, high=None)
    scales = [replace(own, latent=IDENTITY.latent, values=IDENTITY.values)]
    if values.min() > own.step / 2:
        low, high = np.log([values.min() / _REACH, values.max() * _REACH])
        logs = np.linspace(low, high, 2 + min(int((high - low) / np.log(_RATIO)), 64))
        scales.append(replace(own, latent=logs, values=np.exp(logs)))
    fits = [_least_squares(node, scale, columns).log_likelihood(columns).sum() for scale in scales]
    return scales[np.argmax(fits)]


def _straight(
    node: Numeric, parents: Sequence[Variable], columns: Columns, scale: Scale
) -> Numeric:
    """From a random walk, one with drift, or a line of any slope, as BIC prefers.

    Least squares gives a random walk a slope under 1, and so a mean to which it never returns.
    """
    before = previous(node.name)
    others = [parent for parent in parents if parent.name != before]
    changes = _latent(scale, columns, node.name) - _latent(scale, columns, before)

    def learned(base: Numeric, free: Sequence[Variable]) -> Numeric:
        found = learn_node(node.variable, free, columns, base=base).distribution if free else base
        assert isinstance(found, Numeric)
        return _with_spread(found.changed(parents=node.parents), columns)

    forms = [
        learned(_line(node, scale, columns, 1, 0), others),
        learned(_line(node, scale, columns, 1, changes.mean()), others),
        learned(_least_squares(node, scale, columns), parents),
    ]
    fits = [form.log_likelihood(columns).sum() for form in forms]
    costs = np.arange(len(forms)) * np.log(len(changes)) / 2
    best = forms[np.argmax(fits - costs)]
    return best.changed(ranges=_ranges(best, columns))


def _ranges(node: Numeric, columns: Columns) -> dict[str, Range]:
    """Of the parents that keep to their range. One that wanders is expected to leave it."""
    ranges, terms = {}, node.mean.terms
    most = np.ptp(node.mean(columns))
    for name in node.parents:
        if name == previous(node.name) or not any(name in term.knots for term in terms):
            continue
        seen = np.asarray(columns[name].numbers)[columns[name].codes == 0]
        now, before = seen[1:], seen[:-1]
        varies = len(now) and np.ptp(now) * np.ptp(before)
        if varies and np.corrcoef(now, before)[0, 1] < _PERSISTENT:
            span = np.ptp(sum(term(columns) for term in terms if name in term.parents))
            ranges[name] = Range.of(seen, span, most)
    return ranges


def _least_squares(node: Numeric, scale: Scale, columns: Columns) -> Numeric:
    x, y = _latent(scale, columns, previous(node.name)), _latent(scale, columns, node.name)
    return _line(node, scale, columns, *np.polyfit(x, y, 1))


def _line(node: Numeric, scale: Scale, columns: Columns, slope: float, intercept: float) -> Numeric:
    """With both steps on the same latent scale."""
    before = previous(node.name)
    term = Term(before, slope * scale.latent[:, None], {before: scale.values})
    mean = Additive(np.array([intercept], np.float64), (term,))
    return _with_spread(Numeric(node.name, node.variable, [before], mean, 0, scale), columns)


def _with_spread(node: Numeric, columns: Columns) -> Numeric:
    """With one deviation for all rows."""
    unit = node.changed(log_sd=0, cases=len(columns[node.name].codes))
    return unit.widened(_excess(unit, columns))


def _excess(node: Numeric, columns: Columns) -> float:
    """The log of the root mean square of its standardised residuals."""
    mean, sd = node.latent(columns)
    values = _latent(node.scale or IDENTITY, columns, node.name)
    least = _ROUNDING**2 * np.square(values / sd).mean()
    return float(np.log(max(np.square((values - mean) / sd).mean(), least)) / 2)


def _latent(scale: Scale, columns: Columns, name: str) -> Floats:
    return np.mean(scale.interval(np.asarray(columns[name].numbers)), axis=0)
