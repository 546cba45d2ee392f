"""`effect`: from a table and a question to estimates with intervals."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from beliefnet.causal.completion import completions
from beliefnet.causal.doors import Assignment, Estimate, Response, back_door, front_door
from beliefnet.causal.nuisance import CrossFitted
from beliefnet.causal.overlap import check_cells, poor_overlap
from beliefnet.causal.reading import read_study
from beliefnet.causal.results import Contrast, Effect
from beliefnet.causal.study import Estimand, Study
from beliefnet.core import checks
from beliefnet.core.errors import warn
from beliefnet.core.types import Floats, Frame, Label, Names
from beliefnet.graphical.bayes import BayesNet
from beliefnet.network.structure.constraints import Arcs
from beliefnet.regression.blas import one_thread


class _Summary(NamedTuple):
    """Of one completion of the table, with an entry for each contrast."""

    values: Floats
    baselines: Floats
    variances: Floats
    unsteadiness: Floats
    """The variance of each variance."""


@checks.public
def effect(
    frame: Frame,
    treatment: str,
    outcome: str,
    adjust: Names = None,
    *,
    graph: BayesNet | Arcs | None = None,
    on: str = "all",
    by: str | None = None,
    baseline: Label | None = None,
    treated: Label | None = None,
    state: Label | None = None,
    level: float = 0.95,
    weights: Any = None,
    numeric: Names = (),
    seed: int | None = 0,
) -> Effect:
    """What setting `treatment` would do to `outcome`, with an interval. No row is dropped.

    For a label, each value is compared with a baseline. For a number, it is the effect of one unit.

    - `frame`: a table, or its path, with the columns `treatment` and `outcome`.
    - `adjust`: the common causes of the two; an empty list if the treatment was randomised.
    - `graph`: instead, a network or (parent, child) arcs, in which a back-door set or a front door
      is found. Its variables that have no column are hidden.
    - `on`: "all", or "treated" for the effect on those who had the treatment.
    - `by`: a label. The effect is given for each of its groups too.
    - `baseline`, `treated`: the values to compare; by default the first with each of the others.
    - `state`: the outcome's label whose probability is wanted. By default a number gives its mean,
      two labels the second, and more give each.
    - `level`: of the interval.
    - `weights`, `numeric`: as for `learn`.
    - `seed`: for the draws of gaps.
    """
    checks.one_of(on, "population", ("all", "treated"))
    level, seed = checks.number(level, "level", 0, 1, strict=True), checks.seed(seed)
    reading = {"weights": weights, "numeric": checks.names(numeric)}
    study, notes = read_study(frame, treatment, outcome, adjust, graph, by, **reading)
    estimand = Estimand.of(study, on, baseline, treated, state)
    check_cells(study, estimand)
    with one_thread():
        summaries, signs = _estimated(study, estimand, seed)
    if signs:
        notes.append(f"poor overlap: {'; '.join(signs)}. The estimate rests on few rows")
        warn(notes[-1])
    return Effect(
        study.treatment.name,
        study.outcome.name,
        on,
        study.by.name if study.by else None,
        level,
        _contrasts(study, estimand, summaries, level),
        tuple(variable.name for variable in study.adjusted),
        tuple(variable.name for variable in study.mediators),
        bool(signs),
        len(study.weights),
        tuple(notes),
    )


def _estimated(study: Study, estimand: Estimand, seed: int) -> tuple[list[_Summary], list[str]]:
    """A summary of each completion of the table, and the signs of poor overlap in the last."""
    summaries = []
    for complete, nodes in completions(study, seed):
        door, node = back_door, nodes.treatment
        if study.mediators:
            door = front_door
            node = CrossFitted(complete, study.treatment, study.adjusted, study.treatment)
        assignment = Assignment.of(complete, estimand, node)
        response = Response.of(complete, assignment)
        signs = poor_overlap(complete, estimand, assignment, response)
        estimates = door(complete, estimand, nodes, assignment, response)
        summaries.append(_summary(complete, estimates))
    return summaries, signs


def _summary(study: Study, estimates: Iterable[Estimate]) -> _Summary:
    draws = study.weights / study.draws  # in each row
    summaries = []
    for values, influence, baseline in estimates:
        squares = np.square(influence / draws[:, None])
        variance = draws @ squares
        unsteadiness = draws @ np.square(squares - variance / draws.sum())
        summaries.append(_Summary(values, baseline, variance, unsteadiness))
    return _Summary(*np.hstack(summaries))


def _contrasts(
    study: Study, estimand: Estimand, summaries: list[_Summary], level: float
) -> tuple[Contrast, ...]:
    """By Rubin's rules. Student's t has Satterthwaite's degrees of freedom, which are few where
    the variance rests on a few rows or imputations."""
    from scipy.special import stdtrit

    values, baselines, variances, unsteadiness = np.mean(summaries, axis=0)
    if (count := len(summaries)) > 1:
        between = np.var([one.values for one in summaries], axis=0, ddof=1) * (1 + 1 / count)
        variances += between
        unsteadiness += 2 * np.square(between) / (count - 1)
    tiny = np.finfo(float).tiny
    freedom = 2 * (np.square(variances) + tiny) / (unsteadiness + tiny)
    errors = np.sqrt(variances)
    reaches = stdtrit(freedom, (1 + level) / 2) * errors

    labels = study.treatment.states
    pairs: Sequence[Any] = [(labels[a], labels[b]) for a, b in estimand.pairs] or [(None, None)]
    keys = product([None, *(study.by.states if study.by else ())], pairs, estimand.states)
    numbers = np.transpose([values, baselines, errors, reaches]).tolist()
    contrasts = []
    for (group, (value, base), state), (estimate, mean, error, reach) in zip(keys, numbers):
        interval = estimate - reach, estimate + reach
        means = (mean, mean + estimate) if estimand.pairs else None
        contrasts.append(Contrast(value, base, state, group, estimate, interval, error, means))
    return tuple(contrasts)
