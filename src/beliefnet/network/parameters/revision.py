"""Moving an additive node towards new rows, with its terms, knots and scale as they are.

The past is stood for by parents that are replayed from the network, at which the node is drawn
towards what it says now. That pull is zero until new rows move it, so updates add no noise.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows
from beliefnet.graphical.additive import Additive, Columns, columns_of
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.graphical.softmax import Softmax
from beliefnet.regression.node import learn_node

N = TypeVar("N", bound=BayesNet)

Loss = Callable[[Floats], tuple[float, Floats]]
"""Of the outputs, of shape (rows, outputs), and its gradient."""

_DIFFERENCE = 1e-5  # in deviations, for central differences
_L_BFGS: Any = {"ftol": 1e-12, "gtol": 1e-4, "maxiter": 200}  # the gradient is in standard errors


def refitted(
    node: Softmax | Numeric, family: Sequence[Variable], rows: Rows, precision: float | None
) -> Softmax | Numeric:
    """Learned afresh with the same parents; or, given a prior for a `Softmax`, the same terms."""
    columns = columns_of(family, rows.codes, rows.numbers)
    if precision is None or not isinstance(node, Softmax):
        *parents, child = family
        return learn_node(child, parents, columns, rows.weights, keep=node.parents).distribution
    blank = node.with_numbers(np.zeros_like(node.numbers))
    return revised(blank, columns, rows.cases, len(rows), precision * len(node.states))


def revised(
    node: Softmax | Numeric, columns: Columns, weights: Floats, new: int, stiffness: float
) -> Softmax | Numeric:
    """The first `new` rows are observed and the others replayed; their weights are cases.

    Each value of each term also rests on `stiffness` cases, which keeps it where rows are few.
    """
    cases = float(weights.sum())
    own = columns[node.name]
    if isinstance(node, Softmax):
        scores = _revised_scores(node.scores, columns, own.codes[:new], weights, stiffness)
        return node.with_scores(scores, cases=cases)
    node = node.covering({name: column.at(slice(new)) for name, column in columns.items()})
    words, scale = node.word_scores, node.scale
    if words is not None:
        words = _revised_scores(words, columns, own.codes[:new], weights, stiffness)
    numeric = own.codes == 0
    columns = {name: column.at(numeric) for name, column in columns.items()}
    values = np.asarray(own.numbers)[:new][numeric[:new]]
    before = node.covering(columns).latent(columns)
    loss = _number_loss(node, values, before, weights[numeric])
    information = [np.mean(before[1] ** -2.0), 2.0]
    parts = [node.mean, node.log_sd]
    # The replayed rows hold the level. A pull in the old deviations would not yield to a shift.
    priors = [stiffness * each * _roughness(part, 0.0) for part, each in zip(parts, information)]
    mean, log_sd = _minimised(parts, columns, weights[numeric], loss, information, priors)
    if scale is not None and scale.low is not None and scale.high is not None:
        low, high = values.min(initial=scale.low), values.max(initial=scale.high)
        scale = replace(scale, low=float(low), high=float(high))
    return node.changed(mean=mean, log_sd=log_sd, scale=scale, word_scores=words, cases=cases)


def with_observed_ranges(
    net: N, before: BayesNet | None, learned: Iterable[int], chunks: Chunks[Rows]
) -> N:
    """With ranges that span what these rows observe, and any ranges of `before`, but no draws.

    A gap is drawn from the node's own guess, so it is no evidence that the guess holds there.
    """
    nodes = [(before or net).distribution(net.variables[v]) for v in learned]
    ranges = {n.name: dict(n.ranges) for n in nodes if isinstance(n, Numeric) and n.ranges}
    if not ranges:
        return net
    pairs = [(child, parent) for child, own in ranges.items() for parent in own]
    by_chunk = list(chunks.each(_observed_ends, net.domain, pairs))
    for (child, parent), *ends in zip(pairs, *by_chunk):
        old = ranges[child][parent]
        seen = np.concatenate([*ends, old[:2] if before else []])
        if len(seen) and np.ptp(seen):  # else the parent is hidden, and draws are all there is
            ranges[child][parent] = old._replace(low=seen.min(), high=seen.max())
    changed = [
        cast(Numeric, net.distribution(name)).changed(ranges=ranges[name]) for name in ranges
    ]
    return net.replace(*changed)


def _observed_ends(
    rows: Rows, domain: Sequence[Variable], pairs: list[tuple[str, str]]
) -> list[Floats]:
    """For each child and parent, the parent's least and greatest value where both are numbers."""
    columns, ends = columns_of(domain, rows.codes, rows.numbers), []
    for child, parent in pairs:
        both = (columns[child].codes == 0) & (columns[parent].codes == 0) & (rows.cases > 0)
        seen = np.asarray(columns[parent].numbers)[both]
        ends.append(np.array([seen.min(), seen.max()]) if len(seen) else seen)
    return ends


def _revised_scores(
    scores: Additive, columns: Columns, codes: Any, weights: Floats, stiffness: float
) -> Additive:
    wanted = np.exp(arrays.log_softmax(scores(columns)))
    wanted[: len(codes)] = codes[:, None] == np.arange(len(scores.bias))
    wanted *= weights[:, None]

    def loss(outputs: Floats) -> tuple[float, Floats]:
        logs = arrays.log_softmax(outputs)
        return -float(np.vdot(wanted, logs)), np.exp(logs) * weights[:, None] - wanted

    information = 1 / len(scores.bias)
    prior = stiffness * information * _roughness(scores, 1.0)
    return _minimised([scores], columns, weights, loss, [information], [prior])[0]


def _number_loss(
    node: Numeric, values: Floats, before: tuple[Floats, Floats], weights: Floats
) -> Loss:
    """Of the latent mean and log deviation. A replayed row has the cross-entropy from `before`."""
    new, (old_mean, old_sd), scale = len(values), before, node.scale or IDENTITY

    def loss(outputs: Floats) -> tuple[float, Floats]:
        mean, log_sd = outputs.T
        sd, shift = np.exp(log_sd), mean - old_mean
        squares = (np.square(old_sd) + np.square(shift)) / np.square(sd)
        losses, slopes = log_sd + squares / 2, np.array([shift / np.square(sd), 1 - squares])
        losses[:new] = -scale.log_likelihood(values, mean[:new], sd[:new], node.strays)
        slopes[:, :new] = -number_gradients(scale, values, mean[:new], sd[:new], node.strays)
        return float(weights @ losses), (weights * slopes).T

    return loss


def number_gradients(
    scale: Scale, values: Floats, mean: Floats, sd: Floats, strays: bool = False
) -> Floats:
    """Of each value's log-likelihood: a row by the latent mean, and one by the log deviation."""

    def slope(shift: float, growth: float) -> Floats:
        above = scale.log_likelihood(values, mean + shift * sd, sd * np.exp(growth), strays)
        below = scale.log_likelihood(values, mean - shift * sd, sd * np.exp(-growth), strays)
        return (above - below) / (2 * _DIFFERENCE)

    with np.errstate(all="ignore"):  # a word, or a deviation of zero, says nothing of either
        found = np.array([slope(_DIFFERENCE, 0) / sd, slope(0, _DIFFERENCE)])
    return np.where(np.isfinite(found), found, 0)


def _minimised(
    parts: Sequence[Additive],
    columns: Columns,
    weights: Floats,
    loss: Loss,
    information: Sequence[float],
    priors: Sequence[Any],
) -> list[Additive]:
    """The parts, whose outputs lie side by side.

    For each, `information` is what a case tells of it, and `priors` the precision of its change.
    """
    from scipy.optimize import minimize
    from scipy.sparse import block_diag

    designs = [part.design(columns, len(weights)) for part in parts]
    design, prior = block_diag(designs, "csr"), block_diag(priors, "csr")
    mass = design.power(2).T @ np.concatenate([each * weights for each in information])
    units = 1 / np.sqrt(mass + prior.diagonal() + 1e-12)[:, None]
    start = np.hstack([part(columns) for part in parts])
    shape = len(units), len(parts[0].bias)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        change = scaled.reshape(shape) * units
        value, slopes = loss(start + np.hstack(np.split(design @ change, len(parts))))
        pull = prior @ change
        gradient = design.T @ np.vstack(np.split(slopes, len(parts), axis=1)) + pull
        return value + np.vdot(change, pull) / 2, (gradient * units).ravel()

    found = minimize(objective, np.zeros(prod(shape)), jac=True, method="L-BFGS-B", options=_L_BFGS)
    ends = np.cumsum([own.shape[1] for own in designs])
    return list(map(Additive.moved, parts, np.split(found.x.reshape(shape) * units, ends)))


def _roughness(part: Additive, of_bias: float) -> Any:
    """The precision of a change to those places, which is smooth along a curve's knots."""
    from scipy.sparse import block_diag, identity, kron

    blocks = [of_bias * identity(1)]
    for term in part.terms:
        block = identity(1)
        for name, size in zip(term.parents, term.values.shape):
            axis = identity(size)
            if name in term.knots:
                knots = len(term.knots[name])
                steps = np.diff(np.eye(knots, size), axis=0)
                axis = (np.eye(size) + knots**2 * steps.T @ steps) / knots
            block = kron(block, axis, "csr")
        blocks.append(block)
    return block_diag(blocks)
