"""What gaps and weights do to the posterior of all the nodes together.

Rows are replayed from the network, and given gaps and weights as its record says. The score of a
row with gaps is the mean of its completions' scores (Louis, 1982), and the scores' products are the
information. Weights make the covariance a sandwich of that and its weighted form (White, 1980).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from beliefnet.core import arrays, progress, threads
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.graphical.additive import columns_of
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network.base import QueryableNet
from beliefnet.network.intervals.posterior import MOST_JOINT, NodePosterior
from beliefnet.network.parameters.completions import barren

_COPIES = 8  # completions of a row
_ROWS = 4000, 8000  # as many as there were, within these; enough for a variance to a few percent
_ROWS_AT_ONCE = 2000
_MOSTLY_PRIOR = 0.8  # of a coordinate's precision; gaps then hardly tie it to the others
# Of the information of the rows that bear on a node: gaps may leave less, but that is lost in the
# noise of the replay.
_LEAST_SHARE = 0.02
_SINGULAR = 1e-12

# Kinds of rows: all, completed; only those that observe something at or below a node, completed;
# and those as they are.
_COMPLETE, _TELLING, _OBSERVED = range(3)


class Widening(NamedTuple):
    """A root of the covariance of the nodes' coordinates, laid end to end, less the identity."""

    joint: Ints
    matrix: Floats
    """Among the `joint` coordinates."""
    factors: Floats
    """For each coordinate by itself."""

    def extra(self, noise: Floats) -> Floats:
        extra = self.factors * noise
        extra[:, self.joint] = noise[:, self.joint] @ self.matrix.T
        return extra


def widening(
    net: QueryableNet,
    posteriors: Sequence[NodePosterior],
    cases: Sequence[float],
    rows: Evidence,
    weights: Floats,
) -> Widening:
    """`cases` are those behind each posterior, for which the `rows` stand."""
    weights = weights[: int(np.clip(max(cases), *_ROWS))]
    sums = _Information(posteriors)
    with progress.task("measuring gaps and weights", len(weights)) as advance:
        for part in threads.slices(len(weights), _ROWS_AT_ONCE):
            some = rows.take(np.arange(part.start, part.stop))
            telling = ~barren(some.codes, net.parent_indices)
            copies = np.where(((some.codes == MISSING) & telling).any(axis=0), _COPIES, 1)
            drawn = net.mixed.draws(some, copies, first_row=part.start)
            columns = columns_of(net.domain, drawn.codes.clip(0), np.nan_to_num(drawn.numbers))
            both = np.array([np.ones_like(weights[part]), weights[part]])
            both *= drawn.log_evidence > -np.inf
            observed = []
            for i, posterior in enumerate(posteriors):
                scores = posterior.scores(columns) * np.sqrt(cases[i] / len(weights))
                own = telling[net.index(posterior.node.name)]
                observed.append(sums.add(i, scores, copies, own, both))
            sums.matrices[_OBSERVED] += _grams(np.hstack(observed), both)
            advance(both.shape[1])
    factors = _root(sums.diagonals[..., None, None]).ravel() - 1
    return Widening(sums.joint, _root(sums.matrices) - np.eye(len(sums.joint)), factors)


class _Information:
    """The prior's plus the rows'. The first axes: the kind of rows; then plain, or weighted."""

    def __init__(self, posteriors: Sequence[NodePosterior]) -> None:
        prior = np.concatenate([posterior.prior_shares for posterior in posteriors])
        self.starts = arrays.offsets([len(posterior.prior_shares) for posterior in posteriors])
        count = min(MOST_JOINT, np.count_nonzero(prior < _MOSTLY_PRIOR))
        self.joint = np.sort(np.argsort(prior, kind="stable")[:count])
        self.matrices = np.tile(np.diag(prior[self.joint]), (3, 2, 1, 1))
        self.diagonals = np.tile(prior, (3, 2, 1))

    def add(
        self, node: int, scores: csr_array, copies: Ints, telling: Bools, weights: Floats
    ) -> Floats:
        """Add what concerns one node alone, from the scores of each row's copies.

        Returns the rows' own scores of its joint coordinates, whose products span the nodes.
        """
        start, stop = self.starts[node : node + 2]
        span = slice(*self.joint.searchsorted([start, stop]))
        own, squares = self.joint[span] - start, scores.power(2)
        dense = scores[:, own].toarray()
        for kind, counted in ((_COMPLETE, weights), (_TELLING, weights * telling)):
            each = (counted / copies).repeat(copies, axis=1)
            self.diagonals[kind, :, start:stop] += each @ squares
            self.matrices[kind, :, span, span] += _grams(dense, each)
        shares = (telling / copies).repeat(copies)
        means = csr_array((shares, np.arange(len(shares)), arrays.offsets(copies))) @ scores
        self.diagonals[_OBSERVED, :, start:stop] += weights @ means.power(2)
        return means[:, own].toarray()


def _grams(scores: Floats, weights: Floats) -> Floats:
    plain, weighted = (scores * np.sqrt(own)[:, None] for own in weights)
    gram = plain.T @ plain
    return np.array([gram, gram if np.array_equal(*weights) else weighted.T @ weighted])


def _root(information: Floats) -> Floats:
    """Of the sandwich, in units where the replay's complete rows would give the identity."""
    complete, telling, observed = information
    # The mean of a few completions keeps some of their own information.
    observed = (_COPIES * observed - telling) / (_COPIES - 1)
    unit = _power(telling[0], -0.5, least=_SINGULAR)
    bread, meat = unit @ observed @ unit
    # Both have one floor, so that without weights the sandwich is still the bread's inverse.
    inverse_bread = _power(bread, -1, least=_LEAST_SHARE)
    root_of_meat = _power(meat, 0.5, least=_LEAST_SHARE)
    return _power(complete[0], 0.5, least=0) @ unit @ inverse_bread @ root_of_meat


def _power(matrices: Floats, exponent: float, least: float) -> Floats:
    """Of symmetric matrices, whose eigenvalues count as at least `least`."""
    values, vectors = np.linalg.eigh(matrices)
    powers = np.maximum(values, least) ** exponent
    return (vectors * powers[..., None, :]) @ vectors.swapaxes(-1, -2)
