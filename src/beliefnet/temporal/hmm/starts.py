"""Where Baum-Welch starts: clusters of the steps, seen alone and with their neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np

from beliefnet.core import arrays
from beliefnet.core.types import Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm.baum_welch import Parameters, baum_welch
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.emissions import Categorical, Emission, Limits, Poisson
from beliefnet.temporal.hmm.gaussian import Gaussian, GaussianMixture
from beliefnet.temporal.hmm.observations import Batch
from beliefnet.temporal.hmm.recursions import sum_by
from beliefnet.temporal.results import generator

EMISSIONS = ("categorical", "poisson", "gaussian", "mixture")

_SPANS = (1, 5, 1, 15, 1, 3)  # steps that are averaged before clustering, for each start in turn
_SPLITS = 10  # states that one rearrangement tries to split
_DIMENSIONS = 16  # of the random vectors that stand for symbols


def blank(
    kind: str, size: int, sample: Batch, symbols: Sequence[Variable], limits: Limits,
    full: bool, components: int,
) -> Emission:  # fmt: skip
    """An emission of the right shape, the same in every state."""
    width, normals = sample.rows.shape[1], size * components
    arrays.check_table_size("the HMM", (size, size))
    arrays.check_table_size("the HMM", (normals, width, width if full else 1))
    if kind == "categorical":
        arrays.check_table_size("the HMM", (size, sum(len(v.states) for v in symbols)))
        tables = [np.full((size, len(v.states)), 1 / len(v.states)) for v in symbols]
        return Categorical(tables, [v.states for v in symbols], learned=True)
    if kind == "poisson":
        return Poisson(np.ones((size, width)))
    assert limits.floor is not None
    centre, variances = _centre(sample.rows), limits.floor
    variances = np.maximum(_centre((sample.rows - centre) ** 2), variances)
    spread = np.diag(variances) if full else variances
    shape = (size,) if kind == "gaussian" else (size, components)
    parts = [np.broadcast_to(part, (*shape, *part.shape)) for part in (centre, spread)]
    if kind == "gaussian":
        return Gaussian(*parts)
    return GaussianMixture(np.full(shape, 1 / components), *parts)


def guesses(
    emission: Emission, sample: Batch, limits: Limits, count: int, seed: int
) -> Iterator[Parameters]:
    """Starting points, of which the first few do not depend on how many are asked for."""
    size, rng = emission.size, generator(seed)
    features = _features(emission, sample.rows, rng)
    for attempt in range(count):
        if isinstance(emission, GaussianMixture):
            states, start = _mixture(emission, sample, features, limits, attempt, rng)
        else:
            points = _averaged(features, _SPANS[attempt % len(_SPANS)])
            states = _k_means(points, size, attempt % 3 != 2, rng)
            states = _agreeing(states, sample, size)
            start = _fitted(emission, sample, states, limits, rng)
        moves = _neighbours(states, size) + 0.1
        moves = 0.7 * moves / moves.sum(axis=1, keepdims=True) + 0.3 * rng.dirichlet(
            [4] * size, size
        )
        if isinstance(start, Categorical) and attempt % 3 == 2 and sample.labels is None:
            # States may differ in how they follow each other, which no clustering shows.
            tables = [
                t.mean(axis=0) * rng.exponential(size=t.shape) * (t > 0) for t in start.tables
            ]
            start = start.with_parts([t / t.sum(axis=1, keepdims=True) for t in tables])
            moves = rng.dirichlet([1] * size, size)
        yield Parameters(np.full(size, 1 / size), moves, start)


def rearranged(
    found: Parameters, sample: Batch, limits: Limits, rng: np.random.Generator
) -> Iterator[Parameters]:
    """Starts near an optimum: a state is split, and one that is little needed makes room.

    EM cannot do this itself, since the way leads through worse models. In a mixture it is done
    to the components, which are then grouped anew.
    """
    emission, size = found.emission, found.emission.size
    if isinstance(emission, GaussianMixture):
        shares, each = emission.weights.ravel(), emission.weights.shape[1]
        moves = found.transition.repeat(each, axis=0).repeat(each, axis=1) * shares
        flat = Parameters(np.full(len(shares), 1 / len(shares)), moves, emission.components)
        for flats in ([flat], list(rearranged(flat, sample, limits, rng))):
            clusters = _grouped(flats, sample, limits, each)
            yield _start(emission, sample, clusters, clusters // each, limits, rng)
        return
    features, evidence = _features(emission, sample.rows, rng), sample.evidence(emission)
    path, logs = np.empty(len(features), np.int64), evidence.logs.copy()
    Chain(found.start, found.transition).decode(evidence, path)
    own = logs[np.arange(len(path)), path]
    logs[np.arange(len(path)), path] = -np.inf
    losses = np.bincount(path, own - logs.max(axis=1), size)  # if the runners-up took its steps
    runners_up = logs.argmax(axis=1)
    for split in rng.permutation(np.unique(path))[:_SPLITS]:
        spare = [state for state in np.argsort(losses) if state != split][rng.integers(2)]
        states = np.where(path == spare, runners_up, path)
        inside = states == split
        states[inside] = np.where(_k_means(features[inside], 2, True, rng), spare, split)
        yield _start(emission, sample, states, states, limits, rng)


def _start(
    emission: Emission, sample: Batch, clusters: Ints, states: Ints, limits: Limits,
    rng: np.random.Generator,
) -> Parameters:  # fmt: skip
    moves, size = _neighbours(states, emission.size) + 1, emission.size
    fitted = _fitted(emission, sample, clusters, limits, rng)
    return Parameters(np.full(size, 1 / size), moves / moves.sum(axis=1, keepdims=True), fitted)


def _fitted(
    emission: Emission, sample: Batch, clusters: Ints, limits: Limits, rng: np.random.Generator
) -> Emission:
    """The emission whose states, or the components of whose mixtures, are these clusters."""
    inner = emission.components if isinstance(emission, GaussianMixture) else emission
    weights = _soft(clusters, inner.size, not isinstance(inner, Gaussian), rng)
    statistics = inner.statistics(sample.rows, weights)
    if inner is not emission:
        statistics = weights.sum(axis=0).reshape(emission.size, -1), *statistics
    return emission.maximised(statistics, limits)


def _within(states: Ints, points: Floats, each: int, rng: np.random.Generator) -> Ints:
    """`each` clusters in every state, numbered state by state."""
    clusters = states * each
    for state in np.unique(states):
        clusters[states == state] += _k_means(points[states == state], each, True, rng)
    return clusters


def _centre(rows: Floats) -> Floats:
    return np.nansum(rows, axis=0) / np.maximum((~np.isnan(rows)).sum(axis=0), 1)


def _features(emission: Emission, rows: Floats, rng: np.random.Generator) -> Floats:
    """A point for each step, centred, in which gaps are 0."""
    if not isinstance(emission, Categorical):
        points = np.sqrt(rows) if isinstance(emission, Poisson) else rows
        points = points - np.fmin.reduce(points)  # so that a constant column is exactly 0
        points = np.nan_to_num(points - _centre(points))
        return points / np.maximum(points.std(axis=0), 1e-150)
    # Symbols are alike if the steps around them are alike.
    codes = np.fmax(rows.T + 1, 0).astype(np.int32, order="C")
    own = sum(rng.standard_normal((column.max() + 1, _DIMENSIONS))[column] for column in codes)
    around = np.hstack([np.roll(own, 1, axis=0), np.roll(own, -1, axis=0)])
    around -= around.mean(axis=0)
    points = np.zeros_like(around)
    for column in codes:
        counts = np.bincount(column)[:, None]
        points += (sum_by(column, around, len(counts)) / (counts + 5))[column]
    return points


def _averaged(points: Floats, span: int) -> Floats:
    if span == 1:
        return points
    sums = np.pad(points, ((span // 2 + 1, span // 2), (0, 0)), "edge").cumsum(axis=0)
    return (sums[span:] - sums[:-span]) / span


def _k_means(points: Floats, count: int, spread_out: bool, rng: np.random.Generator) -> Ints:
    """Each point's cluster. Seeds are drawn evenly, or as the best of a few by k-means++."""
    few = points[rng.permutation(len(points))[: 2000 + 50 * count]]
    centres = few[rng.integers(len(few), size=count)]
    distances = np.square(few - centres[0]).sum(axis=1)
    for k in range(1, count if spread_out else 0):
        if not distances.any():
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


def _agreeing(clusters: Ints, sample: Batch, size: int) -> Ints:
    """Clusters renamed as the states that the known labels suggest, with those labels kept."""
    if sample.labels is None:
        return clusters
    from scipy.optimize import linear_sum_assignment

    known = sample.labels >= 0
    votes = np.bincount(clusters[known] * size + sample.labels[known], minlength=size**2)
    names = linear_sum_assignment(votes.reshape(size, size), maximize=True)[1]
    return np.where(known, sample.labels, names[clusters])


def _soft(clusters: Ints, size: int, discrete: bool, rng: np.random.Generator) -> Floats:
    """Memberships that leave no state empty, and no two the same."""
    weights = rng.random((len(clusters), size)) * (0.2 / size if discrete else 1 / len(clusters))
    weights[np.arange(len(clusters)), clusters] += 1
    return weights


def _neighbours(states: Ints, size: int) -> Floats:
    pairs = np.bincount(states[:-1] * size + states[1:], minlength=size**2)
    return pairs.reshape(size, size).astype(np.float64)


def _mixture(
    emission: GaussianMixture, sample: Batch, points: Floats, limits: Limits, attempt: int,
    rng: np.random.Generator,
) -> tuple[Ints, Emission]:  # fmt: skip
    """A cluster for each component. A state is made of near clusters, or of kindred ones."""
    (size, each), inner = emission.weights.shape, emission.components
    if attempt % 4 == 1 or sample.labels is not None:
        around = _averaged(points, _SPANS[attempt % len(_SPANS)])
        states = _agreeing(_k_means(around, size, True, rng), sample, size)
        clusters = _within(states, points, each, rng)
    else:
        # An HMM with a state for each component shows which of them belong together.
        clusters = _k_means(points, inner.size, True, rng)
        even = np.full((inner.size, inner.size), 1 / inner.size)
        flat = Parameters(even[0], even, _fitted(inner, sample, clusters, limits, rng))
        clusters = _grouped([flat], sample, limits, each)
    return clusters // each, _fitted(emission, sample, clusters, limits, rng)


def _grouped(flats: list[Parameters], sample: Batch, limits: Limits, each: int) -> Ints:
    """Each step's state under the best of these HMMs, after a few passes.

    The states are numbered so that each run of `each` have alike steps before and after.
    """
    flat, _, visits = baum_welch(Chunks([sample]), flats, limits, 10, 1e-4)
    path = np.empty(len(sample.index), np.int64)
    Chain(flat.start, flat.transition).decode(sample.evidence(flat.emission), path)
    links = visits[:, None] * flat.transition + 0.1
    profiles = np.sqrt(np.hstack([m / m.sum(axis=1, keepdims=True) for m in (links, links.T)]))
    likeness, left, order = profiles @ profiles.T, np.arange(len(links)), []
    while len(left):
        among = likeness[np.ix_(left, left)]
        nearest = np.argsort(-among, axis=1, kind="stable")[:, :each]
        group = nearest[np.take_along_axis(among, nearest, 1).sum(axis=1).argmax()]
        order += left[group].tolist()
        left = np.delete(left, group)
    return np.argsort(order)[path]
