"""Maximum likelihood: which numbers are free, where to start, and the climb by gradient."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError, ModelError, unknown, warn
from beliefnet.core.simd import WIDTH
from beliefnet.core.types import Floats
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.optimize.gradient import Slope, run_gradient
from beliefnet.temporal.kalman import em, matrices
from beliefnet.temporal.kalman.parameters import MATRICES, Parameters
from beliefnet.temporal.kalman.passes import Pass, System, root_of
from beliefnet.temporal.kalman.series import Series

M = TypeVar("M", bound=Parameters)
Heights = Callable[[Floats], Floats | list[float]]
"""A function's value at each of some points, which are rows."""

METHODS = ("auto", "em", "gradient")
_FEW = 12  # up to this many free numbers, differences of the likelihood beat EM
_CURVED = 4  # and up to this many, the Hessian saves more passes than it costs
_SHORT = 100_000  # steps times states times (states + sensors); past it, Python's share is small
_NUDGE = 1e-4
_RANGE = 100.0  # of the logarithm of a source's scale


@dataclass(frozen=True)
class _Plain:
    """A matrix whose entries are free, in steps of `unit`."""

    given: Floats
    unit: float = 1.0

    @property
    def size(self) -> int:
        return self.given.size

    def at(self, x: Floats) -> Floats:
        return self.given + self.unit * x.reshape(self.given.shape)


@dataclass(frozen=True)
class _Noise:
    """A covariance as independent sources, which can be scaled and mixed but not added to.

    The numbers are the logarithm of each source's scale, then the mixing. A covariance that
    varies in time is one source.
    """

    given: Floats
    sources: Floats
    mixes: bool

    @classmethod
    def of(cls, given: Floats, diagonal: bool) -> "_Noise":
        if given.ndim > 2:
            return cls(given, np.empty((int(given.any()), 0)), False)
        root = root_of(np.diag(given.diagonal()) if diagonal else given)
        return cls(given, root[root.any(axis=1)], not diagonal)

    @property
    def size(self) -> int:
        rank = len(self.sources)
        return rank * (rank + 1) // 2 if self.mixes else rank

    def at(self, x: Floats) -> Floats:
        """The covariance. A constant one may be asked for at many points, the rows of `x`."""
        rank = len(self.sources)
        scales = np.exp(x[..., None, :rank].clip(-_RANGE, _RANGE))
        if self.given.ndim > 2:
            return self.given * np.square(scales).sum()
        mixing = np.eye(rank) * scales
        if self.size > rank:
            i, j = np.triu_indices(rank, 1)
            mixing[..., i, j] = x[..., rank:] * scales[..., 0, j]
        root = mixing @ self.sources
        return root.mT @ root

    def alone(self) -> list[Floats]:
        """Each source's own covariance."""
        return [self.given if self.given.ndim > 2 else np.outer(s, s) for s in self.sources]


def fit(
    model: M, series: Series, estimate: str | Sequence[str], diagonal: bool | None, method: str,
    max_iter: int, tol: float, restarts: int, seed: int,
) -> M:  # fmt: skip
    """See `LinearGaussian.fit`."""
    names = _check(model, [estimate] if isinstance(estimate, str) else list(estimate))
    whole(restarts, "restarts", 1)
    whole(seed, "seed")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if (~np.isnan(series.values)).sum() <= np.isinf(model.initial_covariance).sum():
        raise DataError("there are too few observations to fit the model")
    if not any(_roughness(column) for column in series.values.T):
        warn("the observations never change, so the likelihood may grow without limit")
    parts = {name: _part(model, name, diagonal, series) for name in names}
    size = sum(part.size for part in parts.values())
    obstacle = em.obstacle(model, names)
    if method == "em" and obstacle:
        raise BeliefnetError(f'EM cannot fit {obstacle}; use method="gradient"')

    def build(x: Floats) -> M:
        return model._with(**_matrices(parts, x))

    p, n = model.observation.shape[-2:]
    small = n <= WIDTH and series.layout.steps * n * (n + p) <= _SHORT and not model._varies
    only_noise = all(name.endswith("noise") for name in names)
    together = _side_by_side(model, series, parts) if small and only_noise else None

    def heights(points: Floats) -> Floats | list[float]:
        try:
            if together:
                return together(points)
            return [build(x)._run(series, "likelihood").log_likelihoods.sum() for x in points]
        except BeliefnetError:  # a trial step may be explosive, or make a reading impossible
            return [-math.inf] * len(points)

    model._run(series, "likelihood")  # which raises if the data do not suit the model
    starts = _starts(model, series, parts, restarts, seed)
    with np.errstate(all="ignore"):
        if method == "em" or (method == "auto" and not obstacle and size > _FEW):
            apart = [n for n, part in parts.items() if isinstance(part, _Noise) and not part.mixes]
            best, report = em.climb(list(map(build, starts)), series, names, apart, max_iter, tol)
        else:
            curved = only_noise and 0 < size <= _CURVED
            slope = by_differences(heights, size, curved)
            x, report = run_gradient(slope, starts, max_iter=max_iter, tol=tol, curved=curved)
            best = build(x)
    if not report.converged:
        warn(f"fitting stopped after {max_iter:,} passes without converging; raise max_iter")
    fitted = type(model)(
        **{name: getattr(best, name) for name in MATRICES},
        continuous=model.continuous,
        states=model.states,
        columns=series.columns or model.columns,
    )
    details = {"estimated": names, "free_parameters": size}
    return fitted.with_report(replace(report, rows=series.layout.steps, details=details))


def by_differences(heights: Heights, size: int, curved: bool = False) -> Slope:
    """A function of `size` numbers with its gradient and, if `curved`, its Hessian."""
    axes = _NUDGE * np.eye(size)
    i, j = np.nonzero(np.tri(size, k=-1) * curved)
    nudges = np.vstack([np.zeros(size), axes, -axes, axes[i] + axes[j]])

    def slope(x: Floats) -> tuple[float, Floats]:
        found = np.asarray(heights(x + nudges))
        rises = found[1:] - found[0]
        up, down = rises[:size], rises[size : 2 * size]
        bends = np.diag(up + down)
        bends[i, j] = bends[j, i] = rises[2 * size :] - up[i] - up[j]
        gradient = (up - down) / (2 * _NUDGE)
        return found[0], np.append(gradient, bends / _NUDGE**2) if curved else gradient

    return slope


def _side_by_side(model: Parameters, series: Series, parts: dict[str, Any]) -> Heights:
    """The likelihoods of many constant noises in one pass, each on its own copy of the data."""
    system, n, steps = model._over(series), len(model.states), series.layout.steps
    spans = len(system.transition)
    effects = np.eye(n * n)  # of each entry of the process noise on each span's, which is linear
    if model.continuous:
        units = (model._with(process_noise=unit) for unit in effects.reshape(-1, n, n))
        effects = np.array([unit._over(series).process_noise.ravel() for unit in units])

    @cache
    def copies(count: int) -> tuple[System, Floats, SequenceLayout]:
        looks = np.arange(count).repeat(steps)
        moves = spans * looks + np.resize(system.moves, len(looks))
        tiled = replace(
            system, transition=np.tile(system.transition, (count, 1, 1)), moves=moves, looks=looks,
            pushes=np.tile(system.pushes, (count, 1)),
        )  # fmt: skip
        lengths = np.tile(series.layout.lengths, count)
        return tiled, np.tile(series.values, (count, 1)), SequenceLayout.of(lengths)

    def heights(points: Floats) -> Floats:
        tiled, values, layout = copies(count := len(points))
        noises = _matrices(parts, points)
        if (process := noises.get("process_noise")) is None:
            noises["process_noise"] = np.tile(system.process_noise, (count, 1, 1))
        else:
            noises["process_noise"] = (process.reshape(count, -1) @ effects).reshape(-1, n, n)
        start = model.initial_mean, model.initial_covariance
        done = Pass(replace(tiled, **noises), *start, values, layout, "likelihood")
        return done.log_likelihoods.reshape(count, -1).sum(axis=1)

    return heights


def _matrices(parts: dict[str, _Plain | _Noise], x: Floats) -> dict[str, Any]:
    ends = accumulate(part.size for part in parts.values())
    return {name: p.at(x[..., end - p.size : end]) for (name, p), end in zip(parts.items(), ends)}


def _check(model: Parameters, names: list[str]) -> list[str]:
    diffuse = np.isinf(model.initial_covariance).any()
    if not names:
        raise BeliefnetError("estimate must name at least one matrix")
    for name in names:
        if name not in MATRICES:
            raise unknown("matrix", name, MATRICES)
        if (value := getattr(model, name)) is None:
            raise ModelError(f"the model has no {name} matrix to estimate")
        if value.ndim > 2 and not name.endswith("noise"):
            raise ModelError(f"{name} varies in time, so it cannot be estimated")
        if diffuse and not name.endswith(("noise", "control")):
            raise ModelError(
                f"with an unknown start the likelihood may have no maximum over {name}; "
                "give the model a finite initial_covariance"
            )
    return [name for name in MATRICES if name in names]


def _part(model: Parameters, name: str, diagonal: bool | None, series: Series) -> _Plain | _Noise:
    given = getattr(model, name)
    if name == "initial_mean":
        return _Plain(given, math.sqrt(model.initial_covariance.max()) or 1.0)
    if not name.endswith(("noise", "covariance")):
        rate = model.continuous and name == "transition"
        return _Plain(given, 0.1 / series.usual_interval if rate else 0.1)
    if diagonal is None:
        diagonal = model.continuous and np.count_nonzero(given * (1 - np.eye(len(given.T)))) == 0
    return _Noise.of(given, diagonal)


def _starts(
    model: Parameters, series: Series, parts: dict[str, _Plain | _Noise], count: int, seed: int
) -> Iterator[Floats]:
    """The model itself, then with each source of noise about as large as the data allow.

    The likelihood is flat where a variance is far too small, so a climb from there can stall.
    """
    room = np.array([_roughness(column) for column in series.values.T])
    pieces = [np.zeros(part.size) for part in parts.values()]
    yield np.concatenate(pieces)
    for piece, (name, part) in zip(pieces, parts.items()):
        if name.endswith("noise") and isinstance(part, _Noise):
            for i, noise in enumerate(part.alone()):
                share = _felt(model, name, noise, series.usual_interval)[room > 0] / room[room > 0]
                piece[i] = -math.log(3 * share.max()) / 2 if share.any() else 0.0
    yield from [scaled := np.concatenate(pieces)] * (count > 1)
    random = np.random.default_rng(seed)
    for _ in range(count - 2):
        yield scaled + random.normal(size=len(scaled))


def _roughness(column: Floats) -> float:
    values = column[~np.isnan(column)]
    return float(np.square(np.diff(values)).mean()) if len(values) > 1 else 0.0


def _felt(model: Parameters, name: str, noise: Floats, interval: float) -> Floats:
    """The most variance that one step's noise adds to each sensor over the following steps."""
    move, sensors, noise = (
        a.mean(axis=0) if a.ndim > 2 else a for a in (model.transition, model.observation, noise)
    )
    if name == "observation_noise":
        return noise.diagonal()
    if model.continuous:
        move, noise = (a[0] for a in matrices.discretise(move, noise, np.array([interval])))
    felt = np.zeros(len(sensors))
    for _ in range(len(move)):
        felt = np.maximum(felt, (sensors @ noise @ sensors.T).diagonal())
        noise = move @ noise @ move.T
    return felt
