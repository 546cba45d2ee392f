"""Where Baum-Welch starts: clusters of the steps, seen alone and with their neighbours."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import normalised
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.baum_welch import baum_welch
from beliefnet.temporal.hmm.chain import Chain, sum_by
from beliefnet.temporal.hmm.emissions.base import LEAST_SMOOTHING, Emission, FitSettings
from beliefnet.temporal.hmm.observations import evidence_of
from beliefnet.temporal.hmm.parameters import HMMParameters

_POINTS, _POINTS_PER_CLUSTER = 2000, 50  # from which k-means finds its centres
_SPLITS = 10  # states that one round of split and merge tries to split
_JITTER = 0.3  # the random share of a start's transitions
_BLUR = 0.2  # the weight of a discrete step outside its cluster, so that no symbol is ruled out
_BRIEF = 10  # passes of a fit that only sorts out a mixture's components


class Strategy(NamedTuple):
    span: int
    """The steps that are averaged before clustering, which shows up states that persist."""
    random: bool = False
    """Seeds are drawn evenly, not by k-means++; or the emission makes a random start of its own."""
    nested: bool = False
    """A mixture's components are found within its states, not grouped into them."""


STEPS_ALONE = Strategy(1)
STRATEGIES = (
    STEPS_ALONE,
    Strategy(5, nested=True),
    Strategy(1, random=True),
    Strategy(15),
    STEPS_ALONE,
    Strategy(3, random=True, nested=True),
)


class Starts:
    """Starting points for emissions like `blank`, from a sample of the data."""

    def __init__(
        self, blank: Emission, sample: Batch, settings: FitSettings, durations: Ints | None = None
    ) -> None:
        self.durations = durations
        self.blank = blank
        self.sample = sample
        # What a sample lacks must not become a zero, which EM would keep.
        self.settings = settings._replace(smoothing=max(settings.smoothing, LEAST_SMOOTHING))
        self.rng = np.random.default_rng(settings.seed)
        self.points = blank.features(sample.rows, self.rng)
        self.components = blank.unmixed()[0].shape[1]

    def fresh(self, count: int) -> Iterator[HMMParameters]:
        """The first few do not depend on how many are asked for."""
        size, rng = self.blank.size, self.rng
        for strategy in islice(cycle(STRATEGIES), count):
            clusters = self._clusters(strategy)
            emission = self._fitted(self.blank, clusters)
            moves = _transitions(clusters // self.components, size, 0.1)
            moves = (1 - _JITTER) * moves + _JITTER * rng.dirichlet([4] * size, size)
            if strategy.random and self.sample.labels is None:
                scrambled = emission.randomised(rng)
                if scrambled is not None:
                    emission, moves = scrambled, rng.dirichlet([1] * size, size)
            yield self._parameters(moves, emission)

    def _parameters(self, transition: Floats, emission: Emission) -> HMMParameters:
        """With the least durations, and with covariates that as yet do nothing."""
        design = self.sample.design
        weights = np.zeros((0 if design is None else design.shape[1], transition.size))
        return replace(even_start(transition, emission), weights=weights, durations=self.durations)

    def split_and_merge(self, found: HMMParameters) -> Iterator[HMMParameters]:
        """Starts near an optimum, which EM cannot reach since the way leads through worse models.

        In a mixture it is the components that are split, and they are then grouped anew.
        """
        if self.components == 1:
            yield from (self._parameters(p.transition, p.emission) for p in self._splits(found))
            return
        weights, inner = found.emission.unmixed()
        moves = found.transition.repeat(self.components, axis=0).repeat(self.components, axis=1)
        flat = even_start(moves * weights.ravel(), inner)
        for flats in ([flat], list(self._splits(flat))):
            clusters = self._grouped(flats)
            moves = _transitions(clusters // self.components, len(weights), 1)
            yield self._parameters(moves, self._fitted(found.emission, clusters))

    def _splits(self, found: HMMParameters) -> Iterator[HMMParameters]:
        """A state is split, and one that is little needed makes room."""
        emission, path = found.emission, self._path(found)
        steps, logs = np.arange(len(path)), emission.log_likelihoods(self.sample.rows)
        own = logs[steps, path]
        logs[steps, path] = -np.inf
        runners_up = logs.argmax(axis=1)
        losses = np.bincount(path, own - logs[steps, runners_up], emission.size)
        for split in self.rng.permutation(np.unique(path))[:_SPLITS]:
            spare = [state for state in np.argsort(losses) if state != split][self.rng.integers(2)]
            states = np.where(path == spare, runners_up, path)
            inside = states == split
            states[inside] = np.where(_k_means(self.points[inside], 2, self.rng), spare, split)
            yield even_start(_transitions(states, emission.size, 1), self._fitted(emission, states))

    def _clusters(self, strategy: Strategy) -> Ints:
        """Each step's state or, in a mixture, its component, numbered state by state."""
        size, labels = self.blank.size, self.sample.labels
        if self.components > 1 and not strategy.nested and labels is None:
            # An HMM with a state for each component shows which of them belong together.
            inner = self.blank.unmixed()[1]
            fitted = self._fitted(inner, _k_means(self.points, inner.size, self.rng))
            return self._grouped([even_start(np.full((inner.size,) * 2, 1 / inner.size), fitted)])
        states = _k_means(_averaged(self.points, strategy.span), size, self.rng, strategy.random)
        if labels is not None:
            states = _agreeing(states, labels, size)
        clusters = states * self.components
        if self.components > 1:
            for state in np.unique(states):
                inside = states == state
                clusters[inside] += _k_means(self.points[inside], self.components, self.rng)
        return clusters

    def _fitted(self, emission: Emission, clusters: Ints) -> Emission:
        """The emission of these clusters, blurred so that none is empty and no two the same."""
        size = emission.unmixed()[1].size
        blur = _BLUR / size if emission.discrete else 1 / len(clusters)
        weights = blur * self.rng.random((len(clusters), size))
        weights[np.arange(len(clusters)), clusters] += 1
        return emission.from_clusters(self.sample.rows, weights, self.settings)

    def _path(self, model: HMMParameters) -> Ints:
        path = np.empty(len(self.points), np.int64)
        Chain(model.start, model.transition).decode(evidence_of(self.sample, model.emission), path)
        return path

    def _grouped(self, flats: list[HMMParameters]) -> Ints:
        """Each step's state under the best of these HMMs, after a few passes.

        The states are numbered so that each run of `components` have alike steps before and after.
        """
        briefly = self.settings._replace(max_iter=_BRIEF, tol=1e-4)
        flat, _, visits = baum_welch(Chunks([replace(self.sample, design=None)]), flats, briefly)
        links = visits[:, None] * flat.transition + 0.1
        profiles = np.sqrt(np.hstack([normalised(links), normalised(links.T)]))
        likeness = profiles @ profiles.T
        left, order = np.arange(len(links)), []
        while len(left):
            among = likeness[np.ix_(left, left)]
            nearest = np.argsort(-among, axis=1, kind="stable")[:, : self.components]
            group = nearest[np.take_along_axis(among, nearest, 1).sum(axis=1).argmax()]
            order += left[group].tolist()
            left = np.delete(left, group)
        return np.argsort(order)[self._path(flat)]


def even_start(transition: Floats, emission: Emission) -> HMMParameters:
    return HMMParameters(np.full(emission.size, 1 / emission.size), transition, emission)


def _transitions(states: Ints, size: int, smoothing: float) -> Floats:
    pairs = np.bincount(states[:-1] * size + states[1:], minlength=size**2)
    return normalised(pairs.reshape(size, size) + np.float64(smoothing))


def _averaged(points: Floats, span: int) -> Floats:
    if span == 1:
        return points
    sums = np.pad(points, ((span // 2 + 1, span // 2), (0, 0)), "edge").cumsum(axis=0)
    return (sums[span:] - sums[:-span]) / span


def _k_means(points: Floats, count: int, rng: np.random.Generator, evenly: bool = False) -> Ints:
    """Each point's cluster. Seeds are drawn evenly, or as the best of a few by k-means++.

    SciPy's `kmeans2` finds as good starts, but its seeding takes time in the square of `count`.
    """
    few = points[rng.permutation(len(points))[: _POINTS + _POINTS_PER_CLUSTER * count]]
    centres = few[rng.integers(len(few), size=count)]
    distances = np.square(few - centres[0]).sum(axis=1)
    for k in range(1, count):
        if evenly or not distances.any():
            break
        tried = few[rng.choice(len(few), 4, p=distances / distances.sum())]
        nearer = [np.minimum(distances, np.square(few - seed).sum(axis=1)) for seed in tried]
        best = np.argmin(np.sum(nearer, axis=1))
        centres[k], distances = tried[best], nearer[best]

    def nearest(some: Floats) -> Ints:
        return (np.square(centres).sum(axis=1) - 2 * some @ centres.T).argmin(axis=1)

    for _ in range(5):
        clusters = nearest(few).astype(np.int32)
        sizes = np.bincount(clusters, minlength=count)[:, None]
        np.divide(sum_by(clusters, few, count), sizes, centres, where=sizes > 0)
    return nearest(points)


def _agreeing(clusters: Ints, labels: Codes, size: int) -> Ints:
    """Clusters renamed as the states that the known labels suggest, with those labels kept."""
    from scipy.optimize import linear_sum_assignment

    known = labels >= 0
    votes = np.bincount(clusters[known] * size + labels[known], minlength=size**2)
    names = linear_sum_assignment(votes.reshape(size, size), maximize=True)[1]
    return np.where(known, labels, names[clusters])
