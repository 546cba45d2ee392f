"""Nodes that are linear in their parents' normal scores, and so take one solve to learn."""

from collections.abc import Sequence

import numpy as np

from beliefnet.core.types import Codes, Floats
from beliefnet.data.chunks.dataset import Rows
from beliefnet.graphical.additive import Additive, Column, Term
from beliefnet.graphical.numeric import Numeric, Range
from beliefnet.graphical.scale import Scale
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.structure.mixed.additive_score import AdditiveScorer
from beliefnet.network.structure.mixed.design import Design
from beliefnet.regression.pieces import step_of

_POINTS = 17  # of a number's scale
_LEAST_VARIANCE = 1e-4  # of a latent point, whose scale is only a rough one


def number_node(
    scorer: AdditiveScorer, child: int, parents: Sequence[int], column: Column
) -> Numeric:
    design, covariance = scorer.design, scorer.covariance
    variable, own = design.variables[child], design.starts[child]
    inputs = np.flatnonzero(np.isin(design.owners[: len(covariance)], parents))
    # The scale makes the observed rows standard normal, which their scores are not where tied.
    seen = np.sort(np.asarray(column.numbers)[column.codes == 0])
    scores = design.scales[child](seen) if len(seen) else np.zeros(1)
    centre, spread = scores.mean(), scores.std() or 1.0
    among = covariance[np.ix_(inputs, inputs)] + 1e-9 * np.eye(len(inputs))
    # Rows with a word stand at 0, which dilutes the number's moments.
    share = max(len(seen), 1) / max(int((column.codes >= 0).sum()), 1)
    shared = covariance[inputs, own] / spread / share
    slopes = np.linalg.solve(among, shared)
    terms = tuple(
        _term(design, v, slopes[design.owners[inputs] == v, None]) for v in sorted(parents)
    )
    bias = (scorer.means[own] / share - centre) / spread - slopes @ scorer.means[inputs]
    variance = covariance[own, own] / spread**2 / share - slopes @ shared
    mean, log_sd = Additive(np.array([bias]), terms), np.log(max(variance, _LEAST_VARIANCE)) / 2
    words = None
    if variable.words:
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(variable.states))
        words = Additive(np.log(counts + 1 / len(counts)))
    names = [design.variables[v].name for v in parents]
    scale = _marginal_scale(seen)
    ranges = {}
    for v, term in zip(sorted(parents), terms):
        if v in design.scales and not design.scales[v].straight:
            values, _ = design.scales[v]
            span = np.ptp(term.values[: len(values) + 2])
            ranges[term.name] = Range.of(values, span, np.ptp(scores) / spread)
    node = mean, log_sd, scale, words
    return Numeric(variable.name, variable, names, *node, scorer.cases, ranges)


def label_node(
    scorer: AdditiveScorer, child: int, parents: Sequence[int], completed: Rows, codes: Codes
) -> Softmax:
    """By linear discriminant analysis of the rows in which `codes`, the child's, has no gap."""
    variable, above = scorer.design.variables[child], np.sort(parents)
    design, rows = scorer.design.part(completed, above)
    inputs = design.matrix(rows)
    members = (codes == np.arange(len(variable.states))[:, None]) * rows.cases  # [state, row]
    counts, weights = members.sum(axis=1) + 1 / len(members), members.sum(axis=0)
    centre = inputs @ weights / counts.sum()
    inputs -= centre[:, None]
    # Shrunk as if each state had one more, average, case; and each input one of unit variance.
    means = inputs @ members.T / (counts + 1)
    within = (inputs * weights) @ inputs.T - (means * counts) @ means.T + np.eye(len(inputs))
    slopes = np.linalg.solve(within / counts.sum(), means)
    bias = np.log(counts) - (slopes * (means / 2 + centre[:, None])).sum(axis=0)
    owners = design.owners[: len(inputs)]
    terms = [_term(design, i, slopes[owners == i]) for i in range(len(above))]
    names = [parent.name for parent in design.variables]
    return Softmax(variable.name, variable, terms, names, bias, cases=float(weights.sum()))


def _term(design: Design, parent: int, slopes: Floats) -> Term:
    """From the coefficients of the parent's block, with a column for each output."""
    variable, levels = design.variables[parent], design.levels[parent]
    effects = np.zeros((len(variable.states), slopes.shape[1]))
    effects[levels] = slopes[len(slopes) - len(levels) :]
    if not variable.numeric:
        return Term(variable.name, effects)
    knots, scores = design.scales[parent].for_a_term()
    values = np.vstack([np.outer(scores, slopes[0]), effects[1:]])
    return Term(variable.name, values, {variable.name: knots})


def _marginal_scale(seen: Floats) -> Scale | None:
    """From a standard normal to the quantiles of sorted numbers. Equal ones make an atom."""
    from scipy.special import ndtr, ndtri

    if not len(seen):
        return None
    reach = -ndtri(0.5 / (len(seen) + 1))
    latent = np.linspace(-reach, reach, _POINTS)
    values = seen[(ndtr(latent) * len(seen)).astype(np.int64)]
    tail = (seen[-1] - seen[0]) / (2 * reach) or max(abs(seen[0]) * 1e-6, 1e-6)
    latent = np.r_[-reach - 1, latent, reach + 1]
    values = np.r_[seen[0] - tail, values, seen[-1] + tail]
    return Scale(latent, values, step_of(np.unique(seen)), float(seen[0]), float(seen[-1]))
