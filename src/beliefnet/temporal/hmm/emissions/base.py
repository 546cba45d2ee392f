"""What every emission can do, and what those with rows of probabilities share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.model import Immutable, register_kind
from beliefnet.core.types import Array, Bools, Document, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.optimize.em import same_support
from beliefnet.temporal.hmm.batches import Batch
from beliefnet.temporal.hmm.emissions.quantiles import mixture_quantiles

Statistics = tuple[Floats, ...]

LEAST_SMOOTHING = 1e-9
SHOWN = 12  # columns of a description

_DRAWS, _ALIKE = 4, 0.02  # states are twins if so many draws differ by less in log-likelihood
_CDF_DRAWS = 20_000  # from each state of an emission that has no `cdf` of its own
_kinds: dict[str, type["Emission"]] = {}


class FitSettings(NamedTuple):
    """The options of `HMM.learn` and `HMM.fit`, and what the data add to them."""

    smoothing: float
    max_iter: int
    tol: float
    restarts: int | None
    seed: int
    full: bool = False
    components: int = 1
    fixed: Sequence[str] = ()
    symbols: Sequence[Variable] = ()
    """The labels of each column, for an emission that is `symbolic`."""
    floor: Any = None
    """What the emission's own `floor` found."""
    regressors: tuple[Variable, ...] = ()
    lags: int = 0
    prior: Any = None
    """On the weights of the covariates, if there are any."""


class Emission(Immutable, ABC):
    """The distribution of an observation in each state.

    A new kind needs a `kind`, the name under which it is saved; a constructor that takes its
    parameters; and the six abstract methods. All the others have defaults. The constructor
    passes on its `parameters` by name, and the `width` if it observes several columns.

    Methods take `rows` of shape (observations, width), with NaN for a gap and a symbol as its
    position, and `weights` of shape (observations, size).
    """

    kind: ClassVar[str]
    discrete: ClassVar[bool] = False
    """Whether it takes whole numbers alone, so that equal steps are worth scoring once."""
    symbolic: ClassVar[bool] = False
    """Whether it takes labels, those of its `variables`, and not numbers."""
    support: ClassVar[str] = "a possible value"
    """What `outside` asks of a value, for a message."""

    size: int
    """The number of states."""
    width: int
    """The number of columns that are observed at a step."""
    parameters: tuple[str, ...]
    """The attributes that the constructor takes, in order. Each has a first axis over states."""
    variables: tuple[Variable, ...] = ()
    regressors: tuple[Variable, ...] = ()
    lags: int = 0

    def __init_subclass__(cls) -> None:
        register_kind(cls, _kinds)

    def __init__(self, width: int = 1, **parameters: ArrayLike) -> None:
        """Keep each parameter as a read-only attribute."""
        kept = {key: arrays.numbers(value, key, signed=True) for key, value in parameters.items()}
        sizes = {len(value) if value.ndim else 0 for value in kept.values()}
        if len(sizes) != 1 or 0 in sizes:
            raise ModelError("every parameter of an emission needs an entry for each state")
        self._set(**kept, parameters=tuple(kept), size=sizes.pop(), width=width)

    @abstractmethod
    def log_likelihoods(self, rows: Floats) -> Floats:
        """Shape (observations, size). A gap has likelihood 1."""

    @abstractmethod
    def statistics(self, rows: Floats, weights: Floats) -> Statistics:
        """What the M-step needs. Statistics add up."""

    @abstractmethod
    def maximised(self, statistics: Statistics, settings: FitSettings) -> Self:
        """The M-step."""

    @classmethod
    @abstractmethod
    def blank(cls, size: int, rows: Floats, settings: FitSettings) -> Self:
        """Any emission of the right shape for these rows, for a first M-step to start from."""

    @abstractmethod
    def draw(self, states: Ints, rng: np.random.Generator) -> Array:
        """An observation for each of these states, with shape (observations, width)."""

    @abstractmethod
    def expected(self) -> Floats:
        """Each state's mean, with shape (size, width); for symbols, all their probabilities."""

    @property
    def members(self) -> tuple["Emission", ...]:
        """The emissions of one family each that this is made of."""
        return (self,)

    @property
    def span(self) -> int:
        """The number of columns of `rows`, which is `width` unless they have inputs too."""
        return self.width

    def mixed(self, weights: Floats) -> Floats:
        """As `expected`, for each of these mixtures of the states."""
        return weights @ self.expected()

    def quantiles(self, column: int, weights: Floats, share: float) -> Floats:
        """The quantile of a column of numbers, in each of these mixtures of the states."""
        return mixture_quantiles(partial(self.cdf, column), weights, share)

    def cdf(self, column: int, values: Floats) -> Floats:
        """Shape (observations, size), for `values` of shape (observations, 1); from draws."""
        counts = [np.searchsorted(own[:, column], values, "right") for own in self._sorted_draws]
        return np.hstack(counts) / _CDF_DRAWS

    @cached_property
    def _sorted_draws(self) -> Floats:
        drawn = self.draw(np.arange(self.size).repeat(_CDF_DRAWS), np.random.default_rng(0))
        return np.sort(drawn.reshape(self.size, _CDF_DRAWS, self.width), axis=1)

    @classmethod
    def outside(cls, rows: Floats) -> Bools | None:
        """The values that no emission of this kind can have, and that are refused."""
        return None

    @classmethod
    def floor(cls, batches: Chunks[Batch], start: Self | None) -> Any:
        """Bounds that keep the likelihood of these data finite, and do not move the `start`."""
        return None

    def parts(self) -> list[Floats]:
        """The parameters, each with a first axis over the states."""
        return [getattr(self, name) for name in self.parameters]

    def with_parts(self, parts: Sequence[Floats], settings: FitSettings | None = None) -> Self:
        """Other parameters, brought within the bounds of the `settings`."""
        return type(self)(**dict(zip(self.parameters, parts)))  # type: ignore[arg-type]

    def allows(self, parts: Sequence[Floats]) -> bool:
        """Whether EM may jump to these: by default, if they are positive or have the same zeros."""
        return all(map(same_support, parts, self.parts()))

    def log_prior(self, settings: FitSettings) -> float:
        """The log density of a prior that `maximised` uses, up to a constant."""
        return 0.0

    @property
    def free_parameters(self) -> int:
        """How many numbers learning can change."""
        return sum(part.size for part in self.parts())

    def features(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """A point for each step, by which steps are clustered for a start. A gap is 0."""
        points = rows - np.fmin.reduce(rows)  # so that a constant column is exactly 0
        points = np.nan_to_num(points - column_means(points))
        return points / np.maximum(points.std(axis=0), 1e-150)

    def unmixed(self) -> tuple[Floats, "Emission"]:
        """The weights[state, component] of a mixture, and an emission with a state for each."""
        return np.ones((self.size, 1)), self

    def from_clusters(self, rows: Floats, weights: Floats, settings: FitSettings) -> Self:
        """A start in which each state of `unmixed` has one column of these weights."""
        return self.maximised(self.statistics(rows, weights), settings)

    def randomised(self, rng: np.random.Generator) -> Self | None:
        """A start that owes nothing to clusters, for a kind that gains by one."""
        return None

    def order(self) -> Ints:
        """The states by their means, which is how learned ones are numbered."""
        return np.lexsort(self.expected().T[::-1])

    def twins(self) -> Sequence[Hashable]:
        """A key for each state, shared by those that their own draws cannot tell apart."""
        states = np.arange(self.size)
        drawn = self.draw(states.repeat(_DRAWS), np.random.default_rng(0)).astype(np.float64)
        logs = self.log_likelihoods(drawn).reshape(self.size, _DRAWS, self.size)
        alike = np.abs(logs - logs[states, :, states, None]).max(axis=1) < _ALIKE
        return alike.argmax(axis=1).tolist()

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        """A few headed columns, with a number for each state, for people."""
        return dict(zip((f"mean {name}" for name in columns[:SHOWN]), self.expected().T))

    def to_dict(self) -> Document:
        """The constructor's arguments, as JSON values."""
        return {name: getattr(self, name).tolist() for name in self.parameters}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.kind, self.size, self.width))

    def __repr__(self) -> str:
        states = text.counted(self.size, "state")
        return f"<{type(self).__name__}: {states}, {self.width} observed at each step>"


class ByColumn(Emission):
    """Independent columns, with parameters[state, column], or [state] if there is one column."""

    _full: list[Floats]

    def _keep(self, **parameters: ArrayLike) -> None:
        full = [
            by_column(arrays.numbers(values, f"the {name}", signed=True), f"the {name}")
            for name, values in parameters.items()
        ]
        if len({part.shape for part in full}) > 1:
            raise ModelError(f"the {' and the '.join(parameters)} must have the same shape")
        size, width = full[0].shape
        self._set(_full=full, parameters=tuple(parameters), size=size, width=width)
        self._set(**{name: p if width > 1 else p[:, 0] for name, p in zip(parameters, full)})

    def parts(self) -> list[Floats]:
        return self._full

    def described(self, columns: Sequence[str]) -> dict[str, Floats]:
        pairs = list(zip(self.parameters, self._full))
        shown = enumerate(columns[: SHOWN // len(pairs)])
        return {f"{key[:-1]} {name}": part[:, i] for i, name in shown for key, part in pairs}


def emission_from(document: Document) -> Emission:
    fields = dict(document)
    return emission_class(fields.pop("kind"))(**fields)


def slices_of(widths: Iterable[int]) -> list[slice]:
    """Where pieces of these widths lie, side by side."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def emission_class(kind: str | type[Emission]) -> type[Emission]:
    if isinstance(kind, type) and issubclass(kind, Emission):
        return kind
    return _kinds[checks.one_of(kind, "emission", _kinds)]


def by_column(values: Floats, what: str, leading: int = 1) -> Floats:
    """Parameters with a last axis over the columns, which may be left out if there is one."""
    if values.ndim not in (leading, leading + 1) or not values.size:
        axes = "states, mixture components" if leading == 2 else "states"
        raise ModelError(f"{what} have shape ({axes}) or ({axes}, columns), not {values.shape}")
    return values.reshape(*values.shape[:leading], -1)


def column_means(rows: Floats) -> Floats:
    return np.nansum(rows, axis=0) / np.maximum((~np.isnan(rows)).sum(axis=0), 1)


def smoothed(counts: Floats, support: Floats, smoothing: float) -> Floats:
    """Rows of probabilities from counts, with the zeros of `support`. An empty row is kept."""
    weights = np.where(support > 0, counts + smoothing, 0.0)
    sums = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, sums, support.copy(), where=sums > 0)


def log_dirichlet(probabilities: Floats, smoothing: float) -> float:
    """The log prior under which `smoothed` is the M-step."""
    return smoothing * float(np.log(probabilities[probabilities > 0]).sum())


def degrees_of_freedom(probabilities: Floats) -> int:
    """The free parameters of rows of probabilities whose zeros are fixed."""
    return int(np.count_nonzero(probabilities)) - probabilities[..., 0].size


def draw_from(probabilities: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """A draw from each of these rows."""
    uniforms, drawn = rng.random(len(rows)), np.empty(len(rows), np.int64)
    places_by_row = np.split(np.argsort(rows, kind="stable"), np.bincount(rows).cumsum())
    for sums, places in zip(probabilities.cumsum(axis=1), places_by_row):
        drawn[places] = np.searchsorted(sums / sums[-1], uniforms[places], "right")
    return drawn
