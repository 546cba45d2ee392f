"""Harvey's structural models: a level, a slope, seasons and regressors, which add up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats, Names
from beliefnet.temporal.kalman.matrices import Matrices

_LONGEST_FREE = 60  # steps; a longer season is a sum of waves, since time grows as states squared
_HARMONICS = 6  # of such a season, unless the user says
_MOST_STATES = 400
_NEGLIGIBLE = 1e-14  # of the largest variance; a fit that tends to zero stops below it
_ILL_CONDITIONED = 1e6  # the condition number past which a diffuse start loses too many digits
_MOST_WAVES = 16  # with more it does so too, however well they are told apart
_WIDE = 1e6  # the variance of a wide start, as a multiple of the readings'


class _Block(NamedTuple):
    """Some states that move together. The first of them adds to the reading."""

    component: str
    states: list[str]
    transition: Floats
    noisy: int
    """How many of the states, from the first, have noise."""


def arguments(trend: bool, seasons: Any, regressors: Names, fixed: Names) -> Document:
    """Those of `LinearGaussian`, with every variance 1 but those of the `fixed` components."""
    from scipy.linalg import block_diag

    names = checks.names(regressors)
    level = _Block("level", ["level"], np.eye(1), 1)
    if trend:
        level = _Block("level", ["level", "slope"], np.array([[1.0, 1.0], [0.0, 1.0]]), 2)
    blocks = [level, *_seasons(seasons)]
    components = [*level.states, *(b.component for b in blocks[1:] for _ in b.states)]
    still = [checks.one_of(name, "component", set(components)) for name in checks.names(fixed)]
    noisy = [i < block.noisy for block in blocks for i in range(len(block.states))]
    variances = [float(noise and name not in still) for noise, name in zip(noisy, components)]
    read = [float(i == 0) for block in blocks for i in range(len(block.states))]
    read += [0.0] * len(names)
    components += [f"{name}_effect" for name in names]
    transition = block_diag(*(block.transition for block in blocks), np.eye(len(names)))
    return {
        "transition": transition,
        "process_noise": variances + [0.0] * len(names),
        "observation": read,
        "observation_noise": 1.0,
        "initial_covariance": start_of(transition, np.array(read), components, 1.0),
        "states": [state for block in blocks for state in block.states]
        + [f"{name}_coefficient" for name in names],
        "components": components,
        "regressors": names,
    }


def start_of(
    transition: Floats, observation: Floats, components: Sequence[str], variance: float
) -> Floats:
    """The first state's covariance, for readings of this `variance`.

    It is unknown, or for the seasons merely wide if the first readings can hardly tell them apart.
    An exact diffuse start solves for n states from n readings. Over so few steps the waves of a
    long season all look alike, and the rounding errors of that solution never leave the filter.
    Those errors also grow exponentially with the number of waves.
    """
    own = np.array([not name.endswith("_effect") for name in components])
    moves = transition[np.ix_(own, own)]
    observability = [observation[own]]
    for _ in range(len(moves) - 1):
        observability.append(observability[-1] @ moves)
    variances = np.full(len(components), np.inf)
    waves = np.count_nonzero((moves % 1).any(axis=1)) / 2  # each rotates two states
    if waves > _MOST_WAVES or np.linalg.cond(observability) > _ILL_CONDITIONED:
        variances[own & ~np.isin(components, ["level", "slope"])] = _WIDE * variance
    return np.diag(variances)


def describe(model: Matrices, components: Sequence[str]) -> str:
    """The standard deviation of each component's drift in one step, and of the readings' noise."""
    variances = model.process_noise.diagonal()
    rows = {name: variances[components.index(name)] for name in components}
    rows["noise of the readings"] = model.observation_noise.item()
    least = _NEGLIGIBLE * max(rows.values())
    shown = {name: math.sqrt(value) if value > least else 0 for name, value in rows.items()}
    cells = [(text.plain(name), text.number(deviation)) for name, deviation in shown.items()]
    return text.columns([("component", "deviation in a step"), *cells])


def _seasons(seasons: Any) -> Iterator[_Block]:
    """No two share a frequency, or the readings could never tell them apart."""
    if not isinstance(seasons, Mapping):
        seasons = dict.fromkeys(np.ravel(() if seasons is None else seasons).tolist())
    periods = {checks.number(period, "a season", 2): count for period, count in seasons.items()}
    taken: set[float] = set()
    for period, count in sorted(periods.items()):
        name, most = f"season_{period:g}", int(period / 2)
        free = count is None and period % 1 == 0 and period <= _LONGEST_FREE
        if count is None:
            count = most if period <= _LONGEST_FREE else _HARMONICS
        count = min(checks.whole(count, "the number of harmonics", 1), most)
        if 2 * (count + len(taken)) > _MOST_STATES:
            raise ModelError(f"the seasons need over {_MOST_STATES} states; give fewer harmonics")
        harmonics = [k for k in range(1, count + 1) if round(k / period, 12) not in taken]
        taken.update(round(k / period, 12) for k in harmonics)
        if free and len(harmonics) == count:
            yield _dummies(name, int(period))
        else:
            yield from (_wave(name, k, period) for k in harmonics)


def _dummies(name: str, period: int) -> _Block:
    """The effects of the last steps. Those of a whole period sum to noise."""
    transition = np.eye(period - 1, k=-1)
    transition[0] = -1
    return _Block(name, [name, *(f"{name}_lag_{k}" for k in range(1, period - 1))], transition, 1)


def _wave(name: str, harmonic: int, period: float) -> _Block:
    """A point that turns on a circle; at half a turn a step, a number that changes its sign."""
    size = 1 if 2 * harmonic == period else 2
    cos, sin = math.cos(math.tau * harmonic / period), math.sin(math.tau * harmonic / period)
    states = [f"{name}_cos_{harmonic}", f"{name}_sin_{harmonic}"]
    return _Block(name, states[:size], np.array([[cos, sin], [-sin, cos]])[:size, :size], size)
