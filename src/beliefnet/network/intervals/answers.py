"""The interval of any answer: its quantiles over plausible versions of the network."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import ImpossibleEvidence
from beliefnet.core.types import MISSING, Floats, Frame, Names
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.columns.decoding import probability_frame
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import by_name
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network import rows as row_answers
from beliefnet.network.rows import Budget

# With 200 versions an end is known to a twentieth of the width. Small tables afford more.
_VERSIONS, _NODES_IN_ALL = (200, 500), 10_000
_BEYOND = 5  # versions that lie past each end, at the least
_HIGHEST = 0.999
_MOST_ANSWERS = 1 << 24  # that are held at once

Ask = Callable[[Any, int], Floats]
"""Some numbers, from a version of the network and a seed for any sampling."""


def checked_level(net: Any, level: float) -> float:
    net.check_has_intervals()
    checks.number(level, "interval", 0, 1, strict=True)
    return checks.number(level, "interval", 0, _HIGHEST)


def bounds(net: Any, level: float, estimates: Floats, ask: Ask) -> Floats:
    """The low and the high end of each estimate, along a new first axis.

    If the network has `resamples`, an interval spans their answers too.
    """
    ends = [estimates, *_quantiles(net.versions, _count(net, level), level, estimates, ask)]
    if net.resamples:
        ends += [*_quantiles(net.resamples, len(net.resamples), level, estimates, ask)]
    return np.where(np.isnan(estimates), np.nan, [np.fmin.reduce(ends), np.fmax.reduce(ends)])


def _count(net: Any, level: float) -> int:
    usual = np.clip(_NODES_IN_ALL // len(net.domain), *_VERSIONS) if net.tabular else _VERSIONS[0]
    return max(int(usual), round(2 * _BEYOND / (1 - level)))


def _quantiles(versions: Any, count: int, level: float, estimates: Floats, ask: Ask) -> Floats:
    answers = np.empty((count, *estimates.shape))
    with progress.task("intervals", count) as advance:
        for number in range(count):
            try:
                answers[number] = ask(versions[number], number)
            except ImpossibleEvidence:
                answers[number] = np.nan
            advance()
    answers = np.where(np.isnan(answers), estimates, answers)
    # These places among the sorted answers hold a further one with just the probability asked.
    return np.quantile(answers, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="weibull")


def query(net: Any, level: float, targets: Names, given: Any, **how: Any) -> Posterior:
    """See `Network.query`."""
    level = checked_level(net, level)
    do = by_name(how.pop("do"), "do")
    posterior = (net.intervene(do) if do else net).query(targets, given, **how)
    posterior._given = posterior.given | do
    names = list(posterior)
    if net.resamples:  # an indicator that a learner added may be absent from them
        shown = {net.variables[v] for v in row_answers.shown(net)}
        names = [name for name in names if name in shown]
    seed = checks.seed(how.pop("seed"))

    def ask(version: Any, number: int) -> Floats:
        cut = version.intervene(do) if do else version
        return _values(cut.query(names, given, seed=seed + 1 + number, **how), names)

    ends = iter(bounds(net, level, _values(posterior, names), ask).T.tolist())
    posterior.interval = level
    posterior.intervals = {
        name: {key: tuple(next(ends)) for key in _summary(posterior[name])} for name in names
    }
    return posterior


def _summary(marginal: Any) -> dict[Any, float]:
    return marginal if isinstance(marginal, dict) else {"mean": marginal.mean, **marginal.words}


def _values(posterior: Posterior, names: Sequence[str]) -> Floats:
    return np.array([value for name in names for value in _summary(posterior[name]).values()])


def predict_proba(net: Any, level: float, frame: Frame, targets: Names, budget: Budget) -> Frame:
    """See `Network.predict_proba`."""
    level = checked_level(net, level)
    hidden, wanted = row_answers.labels_asked(net, targets)
    return row_answers.answer(_probabilities, net, frame, hidden, budget, wanted, level)


def _probabilities(rows: Rows, net: Any, budget: Budget, wanted: list[int], level: float) -> Frame:
    variables = [net.domain[v] for v in wanted]
    evidence = Evidence.of(rows.codes, rows.numbers)
    estimates = row_answers.marginals(evidence, net, budget, wanted).probabilities
    ends = np.empty((2, *estimates.shape))
    step = math.ceil(_MOST_ANSWERS / _count(net, level) / len(estimates))
    for part in threads.slices(len(rows), step):
        some = evidence.take(np.arange(part.start, part.stop))

        def ask(version: Any, number: int, some: Evidence = some) -> Floats:
            own, effort = _as_read_by(version, net, some), budget._replace(seed=1 + number)
            return row_answers.marginals(own, version, effort, wanted).probabilities

        ends[..., part] = bounds(net, level, estimates[:, part], ask)
    columns = probability_frame(variables, estimates).get_columns()
    for column, low, high in zip(columns.copy(), *ends):
        columns.append(pl.Series(f"{column.name}_low", low, nan_to_null=True))
        columns.append(pl.Series(f"{column.name}_high", high, nan_to_null=True))
    return pl.DataFrame(columns)


def _as_read_by(version: Any, net: Any, rows: Evidence) -> Evidence:
    """A network that was learned afresh may end in other indicators of gaps."""
    if version.variables == net.variables:
        return rows
    codes = dict(zip(net.variables, rows.codes))
    codes |= {flag: codes[name] != MISSING for name, flag in version.indicators.items()}
    return rows._replace(codes=np.array([codes[name] for name in version.variables], np.int16))
