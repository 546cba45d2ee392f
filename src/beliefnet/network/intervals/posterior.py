"""The posterior of one node's numbers, had its rows been complete and of equal weight."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from beliefnet.core import threads
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.graphical.additive import Columns
from beliefnet.graphical.distribution import Distribution

_MOST_JOINT = 1000  # coordinates whose correlations are kept, at a cubic cost; the best known ones
VAGUE = 4.0  # the prior variance of a log, or of a number in its own deviations

_ENTRIES_AT_ONCE, _MOST_ENTRIES = 1 << 22, 1 << 24  # of the scores of replayed rows
_FAINT = 0.05  # information over the prior's; with less, a coefficient hardly bears on the others
_DENSE = 0.2  # with this share of entries, a plain array is the quicker
_PROBE = 16  # rows, to see how many scores a row has

Block: TypeAlias = "Floats | csr_array"


class NodePosterior(ABC):
    """A map from uncorrelated noise of variance 1 to a plausible version of a node."""

    node: Any
    prior_shares: Floats
    """For each coordinate of the noise, the share of its precision that is not from the rows."""
    width = 1
    """About how many scores a row has, if they are many."""

    @abstractmethod
    def scores(self, columns: Columns) -> Sequence[Block]:
        """The derivatives of each complete row's log-likelihood by the coordinates.

        The blocks lie side by side. Coordinates past them are those that the rows hardly bear on.
        """

    @abstractmethod
    def at(self, noise: Floats, extra: Floats) -> list[Distribution]:
        """The node at each row of noise, moved by the `extra` that gaps and weights add."""

    def noise(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.standard_normal((count, len(self.prior_shares)))

    def draw(self, rng: np.random.Generator) -> Distribution:
        noise = self.noise(rng, 1)
        return self.at(noise, np.zeros_like(noise))[0]


class Laplace(NodePosterior):
    """A normal posterior of some coefficients, whose information is that of replayed rows."""

    @abstractmethod
    def gradients(self, columns: Columns) -> csr_array:
        """As `scores`, by the coefficients."""

    @abstractmethod
    def variances(self, information: Floats) -> Floats:
        """The prior's, given the information on each coefficient by itself."""

    @abstractmethod
    def moved(self, change: Floats) -> Distribution:
        """The node with this added to its coefficients."""

    def __init__(self, replayed: Columns, cases: float) -> None:
        rows = len(next(iter(replayed.values())).codes)
        probe = self.gradients(_at(replayed, slice(_PROBE)))
        self.width = width = max(probe.nnz // _PROBE, min(probe.shape[1], _MOST_JOINT // 4))
        rows = min(rows, _MOST_ENTRIES // width)
        parts = threads.slices(rows, max(1, _ENTRIES_AT_ONCE // width))
        blocks = [self.gradients(_at(replayed, part)) * np.sqrt(cases / rows) for part in parts]

        information = np.sum([block.power(2).sum(axis=0) for block in blocks], axis=0)
        deviations = np.sqrt(self.variances(information))
        signal = information * np.square(deviations)
        order = np.argsort(-signal, kind="stable")
        joint, alone = np.split(order, [min(_MOST_JOINT, (signal > _FAINT).sum())])
        gram = np.zeros((len(joint), len(joint)))
        for block in blocks:
            scaled = block[:, joint].toarray() * deviations[joint]
            gram += scaled.T @ scaled
        values, vectors = np.linalg.eigh(gram)
        self.prior_shares = 1 / (1 + np.maximum(np.r_[values, signal[alone]], 0))
        shrinking = np.sqrt(self.prior_shares)
        self._joint, self._root = joint, deviations[joint, None] * vectors * shrinking[: len(joint)]
        self._alone, self._deviations = alone, deviations[alone] * shrinking[len(joint) :]
        self._telling = np.count_nonzero(signal[alone] > _FAINT)  # these come first

    def scores(self, columns: Columns) -> Sequence[Block]:
        gradients = self.gradients(columns)
        together = gradients[:, self._joint].toarray() @ self._root
        apart = gradients[:, self._alone[: self._telling]]
        apart.data *= self._deviations[apart.indices]
        is_dense = apart.nnz > _DENSE * apart.shape[0] * apart.shape[1]
        return together, apart.toarray() if is_dense else apart

    def at(self, noise: Floats, extra: Floats) -> list[Distribution]:
        together, apart = np.hsplit(noise + extra, [len(self._joint)])
        changes = np.empty_like(noise)
        changes[:, self._joint] = together @ self._root.T
        changes[:, self._alone] = apart * self._deviations
        return list(map(self.moved, changes))


def scattered(values: Floats, places: Ints, size: int) -> csr_array:
    """A matrix with `size` columns, and each row's values at its places."""
    starts = np.arange(len(places) + 1) * places.shape[1]
    return csr_array((values.ravel(), places.ravel(), starts), (len(places), size))


def cells(columns: Columns, names: tuple[str, ...], shape: tuple[int, ...]) -> Array:
    """Each row's place in an array over these labels. An axis of length 1 is for all states."""
    places = np.zeros(len(next(iter(columns.values())).codes), np.int64)
    for name, size in zip(names, shape):
        places = places * size + columns[name].codes % size
    return places


def _at(columns: Columns, rows: slice) -> Columns:
    return {name: column.at(rows) for name, column in columns.items()}
