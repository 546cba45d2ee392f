"""The interval of any answer: its quantiles over plausible versions of the network."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import polars as pl

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import ImpossibleEvidence
from beliefnet.core.types import MISSING, Floats, Frame, Names
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.columns.decoding import probability_frame
from beliefnet.inference.answers import Posterior
from beliefnet.inference.evidence import by_name
from beliefnet.inference.mixed.posterior import MixedPosterior
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network import rows as row_answers
from beliefnet.network.directions import was_searched
from beliefnet.network.intervals.uncertain import Uncertain
from beliefnet.network.intervals.versions import Versions
from beliefnet.network.rows import Budget

N = TypeVar("N", bound=Uncertain)

# With 200 versions an end is known to a twentieth of the width. Small tables afford more.
_VERSIONS, _NODES_IN_ALL = (200, 500), 10_000
_BEYOND = 5  # versions that lie past each end, at the least
_HIGHEST = 0.999
_MOST_ANSWERS = 1 << 24  # that are held at once

# Where answers are sampled, a version takes the first of these counts whose noise adds no more than
# this share to the variance among versions, as judged on a few of them.
_SAMPLES, _NOISE_SHARE, _PILOTS = (32, 128, 512, 2048), 0.08, 12
_MOST_SAMPLES = 1 << 14  # for a version in a query; their noise can only widen an interval

Ask = Callable[[N, Effort], Floats]
"""Some numbers, from a version of the network and the effort for any sampling."""


def checked_level(net: Uncertain, level: float) -> float:
    net.check_has_intervals()
    checks.number(level, "interval", 0, 1, strict=True)
    return checks.number(level, "interval", 0, _HIGHEST)


def bounds(net: N, level: float, estimates: Floats, ask: Ask[N]) -> Floats:
    """The low and the high end of each estimate, along a new first axis.

    If the network has `resamples`, an interval spans their answers too.
    """
    samples = None if net.tabular else _enough_samples(net, estimates, ask)
    ensembles: list[tuple[Versions[N] | Sequence[N], int]] = [(net.versions, _count(net, level))]
    if net.resamples:
        ensembles.append((net.resamples, len(net.resamples)))
    low = high = estimates
    for versions, count in ensembles:
        answers = _answers(versions, count, samples, estimates, ask)
        answers = np.where(np.isnan(answers), estimates, answers)
        # These places among the sorted answers hold a further one with just the probability asked.
        ends = np.quantile(answers, [0.5 - level / 2, 0.5 + level / 2], axis=0, method="weibull")
        low, high = np.minimum(low, ends[0]), np.maximum(high, ends[1])
    return np.array([low, high])


def _count(net: Uncertain, level: float) -> int:
    usual = np.clip(_NODES_IN_ALL // len(net.domain), *_VERSIONS) if net.tabular else _VERSIONS[0]
    return max(int(usual), round(2 * _BEYOND / (1 - level)))


def _enough_samples(net: N, estimates: Floats, ask: Ask[N]) -> int | None:
    """None, for the usual accuracy, where there is so much data that the versions hardly differ."""
    for samples in _SAMPLES:
        repeated = _answers([net] * _PILOTS, _PILOTS, samples, estimates, ask)
        noise = np.square(repeated - estimates).mean(axis=0)
        varied = _answers(net.versions, _PILOTS, samples, estimates, ask)
        spread = np.square(varied - estimates).mean(axis=0)
        sampled = ~np.isnan(estimates) & (noise != 0) & (spread != 0)  # NaN is too few samples
        if not sampled.any():
            return samples
        shares = np.minimum(noise[sampled] / spread[sampled], 1)
        # In a plain mean, one noisy answer would hide among the many states of a label.
        if np.mean(shares**4) <= _NOISE_SHARE**4:
            return samples
    return None


def _answers(
    versions: Versions[N] | Sequence[N],
    count: int,
    samples: int | None,
    estimates: Floats,
    ask: Ask[N],
) -> Floats:
    """Those of the first `count` versions; NaN where one finds the evidence impossible."""
    answers = np.full((count, *estimates.shape), np.nan)
    with progress.task("intervals", count) as advance:
        for number in range(count):
            with suppress(ImpossibleEvidence):
                answers[number] = ask(versions[number], Effort(samples, seed=1 + number))
            advance()
    return answers


def query(net: Uncertain, level: float, targets: Names, given: Any, **how: Any) -> Posterior:
    """See `Network.query`."""
    level = checked_level(net, level)
    do = by_name(how.pop("do"), "do")
    posterior = (net.intervene(do) if do else net).query(targets, given, **how)
    names = list(posterior)
    if net.resamples:  # an indicator that a learner added may be absent from them
        shown = {net.variables[v] for v in row_answers.shown(net)}
        names = [name for name in names if name in shown]

    if not (net.tabular or net.resamples or posterior.exact):
        how["method"] = "importance-sampling"  # no version has a closed form either

    is_hard = not net.tabular and (posterior.diagnostics.iterations or 0) > _MOST_SAMPLES
    usual = _MOST_SAMPLES if is_hard else None

    def ask(version: Uncertain, effort: Effort) -> Floats:
        cut = version.intervene(do) if do else version
        samples = how["samples"] or effort.samples or usual
        if isinstance(posterior, MixedPosterior):  # its log evidence may cost more than the rest
            case = cut._mixed_case(given, how["likelihood"], None, how["memory"])
            asked = cut.positions(names), how["method"], samples, effort.seed
            return _values(case.query(*asked, log_evidence=False), names)
        own: dict[str, Any] = {"samples": samples, "seed": effort.seed}
        return _values(cut.query(names, given, **how | own), names)

    ends = iter(bounds(net, level, _values(posterior, names), ask).T.tolist())
    intervals = {
        name: {key: tuple(next(ends)) for key in _summary(posterior[name])} for name in names
    }
    return posterior.with_intervals(level, intervals, do, scope(net))


def scope(net: Uncertain) -> str:
    """What its intervals allow for, in words."""
    if net.resamples:
        return "for the learned numbers and the choice of graph"
    if was_searched(net):
        return "for the learned numbers, but not the choice of graph, which `bootstrap` includes"
    return "for the learned numbers, if the graph is right"


def _summary(marginal: Any) -> dict[Any, float]:
    return marginal if isinstance(marginal, dict) else {"mean": marginal.mean, **marginal.words}


def _values(posterior: Posterior, names: Sequence[str]) -> Floats:
    return np.array([value for name in names for value in _summary(posterior[name]).values()])


def predict_proba(
    net: Uncertain, level: float, frame: Frame, targets: Names, budget: Budget
) -> Frame:
    """See `Network.predict_proba`."""
    level = checked_level(net, level)
    hidden, wanted = row_answers.labels_asked(net, targets)
    return row_answers.answer(_probabilities, net, frame, hidden, budget, wanted, level)


def _probabilities(
    rows: Rows, net: Uncertain, budget: Budget, wanted: list[int], level: float
) -> Frame:
    variables = [net.domain[v] for v in wanted]
    evidence = Evidence.of(rows.codes, rows.numbers)
    estimates = row_answers.marginals(evidence, net, budget, wanted).probabilities
    ends = np.empty((2, *estimates.shape))
    step = math.ceil(_MOST_ANSWERS / _count(net, level) / len(estimates))
    for part in threads.slices(len(rows), step):
        some = evidence.take(np.arange(part.start, part.stop))

        def ask(version: Uncertain, effort: Effort, some: Evidence = some) -> Floats:
            own = Budget(budget.memory, budget.samples or effort.samples, effort.seed or 0)
            read = _as_read_by(version, net, some)
            places = [version.index(variable.name) for variable in variables]
            return row_answers.marginals(read, version, own, places).probabilities

        ends[..., part] = bounds(net, level, estimates[:, part], ask)
    columns = probability_frame(variables, estimates).get_columns()
    for column, low, high in zip(columns.copy(), *ends):
        columns.append(pl.Series(f"{column.name}_low", low, nan_to_null=True))
        columns.append(pl.Series(f"{column.name}_high", high, nan_to_null=True))
    return pl.DataFrame(columns)


def _as_read_by(version: Uncertain, net: Uncertain, rows: Evidence) -> Evidence:
    """A network that was learned afresh may end in other indicators of gaps."""
    if version.variables == net.variables:
        return rows
    codes = dict(zip(net.variables, rows.codes))
    for name, flag in version.indicators.items():
        codes.setdefault(flag, codes[name] != MISSING)
    return rows._replace(codes=np.array([codes[name] for name in version.variables], np.int16))
