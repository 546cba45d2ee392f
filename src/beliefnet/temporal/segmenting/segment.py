"""`segment`: by change points, or by an HMM if one is asked for."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import DataError
from beliefnet.core.report import Report
from beliefnet.core.types import Array, Floats, Ints, Label, Names
from beliefnet.data.sequences.frames import Key
from beliefnet.temporal.hmm.emissions import Emission, Gaussian, Poisson
from beliefnet.temporal.hmm.model import HMM
from beliefnet.temporal.segmenting import regimes
from beliefnet.temporal.segmenting.changes import Changes, dispersion, find_changes
from beliefnet.temporal.segmenting.reading import Series, read_series
from beliefnet.temporal.segmenting.results import Segmentation

_POISSON_DISPERSION = 0.5, 2  # counts that scatter less or more get Gaussian emissions
_LEAST_VARIANCE = 1e-6  # of a state, as a share of the whole series'


@checks.public
def segment(
    y: Any,
    states: int | str | Sequence[Label] | None = None,
    emission: Any = "auto",
    *,
    columns: Names = None,
    sequence: Key = None,
    time: Key = None,
    labels: Any = None,
    **options: Any,
) -> Segmentation:
    """Split a series where its level, trend, spread or rate changes; like stretches share a state.

    In a frame, a column of dates or of steady times orders the steps, and the other numeric
    readings are the series; a lone row is read as one. Dates alone are events, which are counted.

    An HMM makes the cuts instead if the series holds labels or only two values, or if `states`
    ("auto" for as many as BIC favours) or another option of `HMM.learn` describes one.

    - `y`: an array, a list, a frame or the path of a file.
    - `states`: for an HMM, a number of states, their labels, or "auto".
    - `emission`, `labels`, `options`: as for `HMM.learn`.
    - `columns`: those that make up the series.
    - `sequence`, `time`: the columns that tell several series apart, and that order the steps.
    """
    checks.keywords(options, inspect.signature(HMM.learn).parameters, "segment")
    series = read_series(y, columns, sequence, time, labels)
    likely = _likely_emission(series)
    described = states is not None or labels is not None or options.keys() - {"restarts", "seed"}
    if described or emission != "auto" or likely == "categorical":
        states = None if isinstance(states, str) and states == "auto" else states
        emission = likely if emission == "auto" else emission
        model = HMM.learn(series.y, states, emission, labels=labels, **series.reading, **options)
        beliefs = model.smooth(series.y, labels=labels)
        path, probabilities = model.decode(series.y, labels=labels).path, beliefs.probabilities
    else:
        model, path, probabilities = _by_changes(series, likely)
        beliefs = model.filter(series.y)
    return Segmentation(
        layout=series.layout,
        log_likelihoods=beliefs.log_likelihoods,
        probabilities=probabilities,
        states=model.states,
        model=model,
        path=path,
        values=series.layout.restore(series.values),
        stamps=series.layout.restore(series.stamps),
    )


def _likely_emission(series: Series) -> str:
    if series.counts_events:
        return "poisson"
    columns = [column[~np.isnan(column)] for column in series.values.T]
    if series.labelled or all(len(np.unique(column)) == 2 for column in columns):
        return "categorical"
    low, high = _POISSON_DISPERSION
    return "poisson" if all(low < dispersion(column) < high for column in columns) else "gaussian"


def _by_changes(series: Series, family: str) -> tuple[HMM, Array, Floats]:
    """An HMM that sums up the stretches, each row's state, and the probability of each state."""
    if np.isnan(series.values).all():
        raise DataError("the series has no readings")
    layout = series.layout
    starts = np.unique(layout.starts)
    changes = find_changes(series.values, starts)
    lengths = np.diff(changes.bounds)
    found = regimes.regimes(changes, starts)
    means = _state_means(series.values, found.repeat(lengths))
    found = means[:, 0].argsort(kind="stable").argsort()[found]  # in order of their levels
    path = found.repeat(lengths)
    model = _summary(series, path, starts, family).with_report(_report(series, changes))
    probabilities = regimes.probabilities(changes, starts, found)
    return model, layout.restore(path), layout.restore(probabilities)


def _state_means(values: Floats, path: Ints) -> Floats:
    """Shape (states, columns). A state with no reading of a column gets the mean of all."""
    means = []
    for column in values.T:
        counts, sums = (
            np.bincount(path, ~np.isnan(column)),
            np.bincount(path, np.nan_to_num(column)),
        )
        overall = sums.sum() / max(counts.sum(), 1)
        means.append(np.where(counts > 0, sums / np.maximum(counts, 1), overall))
    return np.column_stack(means)


def _summary(series: Series, path: Ints, starts: Ints, family: str) -> HMM:
    """The HMM with each state's mean and variance. Every start and move gets a little count."""
    values, size = series.values, int(path.max()) + 1
    means = _state_means(values, path)
    emission: Emission
    if family == "poisson":
        emission = Poisson(means)
    else:
        variances = _state_means((values - means[path]) ** 2, path)
        spread = variances.max(axis=0) + means.var(axis=0)
        emission = Gaussian(means, variances + _LEAST_VARIANCE * np.where(spread > 0, spread, 1))
    start = np.bincount(path[starts[:-1]], minlength=size) + 1 / size
    pairs = np.delete(size * path[:-1] + path[1:], starts[1:-1] - 1)
    moves = np.bincount(pairs, minlength=size**2).reshape(size, size) + 1 / size
    return HMM(start / start.sum(), moves / moves.sum(axis=1)[:, None], emission, **series.reading)


def _report(series: Series, changes: Changes) -> Report:
    notes = []
    if series.counts_events:
        notes.append("each step counts the events from its time to the next step's")
    if changes.periods:
        notes.append(f"seasons were set aside; the longest has {max(changes.periods):.3g} steps")
    details = {"periods": list(changes.periods)}
    steps, objective = series.layout.steps, changes.log_evidence
    return Report("change points", 1, objective, rows=steps, notes=tuple(notes), details=details)
