"""The matrices that a fit may change, as one vector without constraints, and where to start."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, ModelError
from beliefnet.core.types import Floats, Names
from beliefnet.temporal.kalman.matrices import COVARIANCES, MATRICES, NOISES, Matrices, discretise
from beliefnet.temporal.kalman.series import TimeSeries
from beliefnet.temporal.kalman.square_root import root_of

_RANGE = 100.0  # of the logarithm of a source's scale
_SLIGHT_TO_DOMINANT = -2.0, 0.6  # logarithms of a source's scale over its usual one
_TRACE = 1e-9  # of a noise's usual variance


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


_Part = _Plain | _Noise


class FreeMatrices:
    """Some matrices of a model, to be fitted to a series. Zero is the model itself."""

    def __init__(
        self, model: Matrices, series: TimeSeries, names: Names, diagonal: bool | None, given: Names
    ) -> None:
        """`diagonal` is the option of `fit`; `given` names the noises written as variances."""
        self.model, self.series, self._option = model, series, diagonal
        self.names = _check(model, checks.names(names))
        self.diagonal = set(checks.names(given))
        if diagonal:
            self.diagonal.update(self.names)
        elif diagonal is not None:
            self.diagonal.difference_update(self.names)
        elif model.continuous:
            self.diagonal = {name for name in COVARIANCES if is_diagonal(getattr(model, name))}
        self._parts = {
            name: _part(model, name, name in self.diagonal, series) for name in self.names
        }
        self.size = sum(part.size for part in self._parts.values())
        self.only_noise = all(name in NOISES for name in self.names)

    def arrays(self, x: Floats) -> dict[str, Any]:
        found, start = {}, 0
        for name, part in self._parts.items():
            end = start + part.size
            found[name] = part.at(x[..., start:end])
            start = end
        return found

    def at(self, x: Floats) -> Matrices:
        return replace(self.model, **self.arrays(x))

    def starts(self, count: int, seed: int) -> Iterator[Floats]:
        """The model itself, then with each source of noise about as large as the data allow.

        The likelihood is flat where a variance is far too small, so a climb from there can stall.
        """
        yield np.zeros(self.size)
        scaled = self.scaled()
        if count > 1:
            yield scaled
        random = np.random.default_rng(seed)
        for _ in range(count - 2):
            yield scaled + random.normal(size=self.size)

    def trials(self, count: int, seed: int) -> Floats:
        """The model itself, and points at which each source is from slight to dominant."""
        shifts = np.random.default_rng(seed).uniform(*_SLIGHT_TO_DOMINANT, (count - 1, self.size))
        return np.vstack([np.zeros(self.size), self.scaled() + shifts])

    def scaled(self) -> Floats:
        return np.concatenate([self._scaled(*item) for item in self._parts.items()])

    def around(self, model: Matrices) -> "FreeMatrices":
        """The same matrices, with zero at another model."""
        options = self.series, self.names, self._option, sorted(self.diagonal)
        moved = FreeMatrices(model, *options)
        if moved.size == self.size:
            return moved
        # EM rounded a source of noise to zero, from where it could never grow.
        usual = self.arrays(self.scaled())
        names = [name for name in self.names if name in NOISES]
        noises = {name: getattr(model, name) + _TRACE * usual[name] for name in names}
        return FreeMatrices(replace(model, **noises), *options)

    def _scaled(self, name: str, part: _Part) -> Floats:
        x, room = np.zeros(part.size), self.series.roughness
        if name in NOISES and isinstance(part, _Noise):
            for i, noise in enumerate(part.alone()):
                added = _noise_at_sensors(self.model, name, noise, self.series.usual_interval)
                share = added[room > 0] / room[room > 0]
                x[i] = -math.log(3 * share.max()) / 2 if share.any() else 0.0
        return x


def is_diagonal(matrix: Any) -> bool:
    return np.ndim(matrix) == 2 and np.array_equal(matrix, np.diag(np.diagonal(matrix)))


def _check(model: Matrices, names: Sequence[str]) -> list[str]:
    diffuse = np.isinf(model.initial_covariance).any()
    if not names:
        raise BeliefnetError("estimate must name at least one matrix")
    for name in names:
        value = getattr(model, checks.one_of(name, "matrix", MATRICES))
        if value is None:
            raise ModelError(f"the model has no {name} matrix to estimate")
        if value.ndim > 2 and name not in NOISES:
            raise ModelError(f"{name} varies in time, so it cannot be estimated")
        if diffuse and name not in (*NOISES, "control"):
            raise ModelError(
                f"with an unknown start the likelihood may have no maximum over {name}; "
                "give the model a finite initial_covariance"
            )
    return [name for name in MATRICES if name in names]


def _part(model: Matrices, name: str, diagonal: bool, series: TimeSeries) -> _Part:
    given = getattr(model, name)
    if name == "initial_mean":
        return _Plain(given, math.sqrt(model.initial_covariance.max()) or 1.0)
    if name not in COVARIANCES:
        rate = model.continuous and name == "transition"
        return _Plain(given, 0.1 / series.usual_interval if rate else 0.1)
    return _Noise.of(given, diagonal)


def _noise_at_sensors(model: Matrices, name: str, noise: Floats, interval: float) -> Floats:
    """The most variance that one step's noise adds to each sensor over the following steps."""
    F, H, noise = (
        a.mean(axis=0) if a.ndim > 2 else a for a in (model.transition, model.observation, noise)
    )
    if name == "observation_noise":
        return noise.diagonal()
    if model.continuous:
        F, noise = (a[0] for a in discretise(F, noise, np.array([interval])))
    most = np.zeros(len(H))
    for _ in range(len(F)):
        most = np.maximum(most, (H @ noise @ H.T).diagonal())
        noise = F @ noise @ F.T
    return most
