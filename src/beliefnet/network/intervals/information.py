"""What gaps and weights do to the posterior of all the nodes together.

Rows are replayed from the network, and given gaps and weights as its record says. The score of a
row with gaps is the mean of its completions' scores (Louis, 1982), and the scores' products are the
information. Weights make the covariance a sandwich of that and its weighted form (White, 1980).
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from beliefnet.core import arrays, progress, threads
from beliefnet.core.types import MISSING, Bools, Floats, Ints
from beliefnet.graphical.additive import columns_of
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network.base import QueryableNet
from beliefnet.network.intervals.posterior import Block, NodePosterior
from beliefnet.network.parameters.completions import barren

_COPIES = 8  # completions of a row
_ROWS = 4000, 8000  # as many as there were, within these; enough for a variance to a few percent
_ROWS_AT_ONCE, _SCORES_AT_ONCE = (50, 1000), 1 << 21  # of one node, so that they fit a cache
_MOST_JOINT = 500  # coordinates; with fewer than eight rows for each, chance widens them too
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
    design_effects: Sequence[float],
    rows: Evidence,
    weights: Floats,
) -> Widening:
    """`cases` are those behind each posterior, for which the `rows` stand. They already allow for
    the `design_effects`, so the sandwich adds only what those leave."""
    weights = weights[: int(np.clip(max(cases), *_ROWS))]
    information = _Information(posteriors, design_effects)
    nodes = net.positions([posterior.node.name for posterior in posteriors])
    sizes = np.sqrt(np.divide(cases, len(weights)))
    widest = _COPIES * max(posterior.width for posterior in posteriors)
    at_once = int(np.clip(_SCORES_AT_ONCE // widest, *_ROWS_AT_ONCE))
    with progress.task("measuring gaps and weights", len(weights)) as advance:
        for part in threads.slices(len(weights), at_once):
            some = rows.take(np.arange(part.start, part.stop))
            telling = ~barren(some.codes, net.parent_indices)
            copies = np.where(((some.codes == MISSING) & telling).any(axis=0), _COPIES, 1)
            drawn = net.mixed.draws(some, copies, first_row=part.start)
            columns = columns_of(net.domain, drawn.codes.clip(0), np.nan_to_num(drawn.numbers))
            both = np.array([np.ones_like(weights[part]), weights[part]])
            both *= drawn.log_evidence > -np.inf
            scores = (
                [block * size for block in own.scores(columns)]
                for own, size in zip(posteriors, sizes)
            )
            information.add(scores, copies, telling[list(nodes)], both)
            advance(both.shape[1])
    return information.widening()


class _Information:
    """The prior's plus the rows'. The first axes: the kind of rows; then plain, or weighted.

    Complete rows tie no two nodes, but their replay does by chance. Those entries are kept in
    every kind, so that they cancel: inverted in one alone, they would pass for lost information.
    """

    def __init__(
        self, posteriors: Sequence[NodePosterior], design_effects: Sequence[float]
    ) -> None:
        self.prior = prior = np.concatenate([posterior.prior_shares for posterior in posteriors])
        self.starts = arrays.offsets([len(posterior.prior_shares) for posterior in posteriors])
        count = min(_MOST_JOINT, np.count_nonzero(prior < _MOSTLY_PRIOR))
        self.joint = np.sort(np.argsort(prior, kind="stable")[:count])
        self.matrices = np.zeros((3, 2, len(self.joint), len(self.joint)))
        self.diagonals = np.zeros((3, 2, len(prior)))
        effects = np.repeat(design_effects, np.diff(self.starts))
        self.divisors = np.array([np.ones(len(prior)), effects])
        """Of each coordinate's plain information, and of its weighted one."""
        self.powers = np.zeros((2, len(prior)))
        """The sums of the scores' squares, and of their fourth powers."""

    def add(
        self, by_node: Iterable[Sequence[Block]], copies: Ints, telling: Bools, weights: Floats
    ) -> None:
        """From each node's scores of the rows' copies. `telling` has the shape (nodes, rows)."""
        shares = (1 / copies).repeat(copies)
        average = csr_array((shares, np.arange(len(shares)), arrays.offsets(copies)))
        of_copies = weights @ average
        complete, told = np.empty((2, len(shares), len(self.joint)))
        for scores, own, start in self._placed(by_node, telling):
            stop = start + scores.shape[1]
            diagonals, squares = self.diagonals[..., start:stop], scores**2
            diagonals[_COMPLETE] += of_copies @ squares
            diagonals[_TELLING] += (of_copies * own.repeat(copies)) @ squares
            diagonals[_OBSERVED] += (weights * own) @ (average @ scores) ** 2
            self.powers[:, start:stop] += [shares @ squares, shares @ squares**2]
            span = slice(*self.joint.searchsorted([start, stop]))
            chosen = scores[:, self.joint[span] - start]
            complete[:, span] = chosen.toarray() if isinstance(chosen, csr_array) else chosen
            told[:, span] = complete[:, span] * own.repeat(copies)[:, None]
        self.matrices[_COMPLETE] += _gram(complete, of_copies[0])  # its weighted form is not used
        self.matrices[_TELLING] += _grams(told, of_copies)
        self.matrices[_OBSERVED] += _grams(average @ told, weights)

    def _placed(
        self, by_node: Iterable[Sequence[Block]], telling: Bools
    ) -> Iterator[tuple[Block, Bools, int]]:
        """Each block, with its node's telling rows and its first coordinate."""
        for blocks, own, start in zip(by_node, telling, self.starts.tolist()):
            for block in blocks:
                yield block, own, start
                start += block.shape[1]

    def widening(self) -> Widening:
        # Add-one smoothing. A rare case that the replay met only in a row with gaps is not unknown.
        one_row = self.powers[1] / np.maximum(self.powers[0], _SINGULAR)
        added = self.prior + one_row
        roots = np.sqrt(self.divisors[:, self.joint])
        matrices = self.matrices / (roots[:, :, None] * roots[:, None]) + np.diag(added[self.joint])
        diagonals = self.diagonals / self.divisors + added
        matrix = _root(matrices) - np.eye(len(self.joint))
        factors = _root(diagonals[..., None, None]).ravel() - 1
        return Widening(self.joint, matrix, factors)


def _gram(scores: Floats, weights: Floats) -> Floats:
    scaled = scores * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def _grams(scores: Floats, weights: Floats) -> Floats:
    """The plain one, and the weighted one."""
    plain = _gram(scores, weights[0])
    return np.array([plain, plain if np.array_equal(*weights) else _gram(scores, weights[1])])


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
