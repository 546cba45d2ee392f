"""Measuring a learner: on a held-out part, by cross-validation, and along a learning curve."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.types import Frame
from beliefnet.evaluation.results import Evaluation, LearningCurve
from beliefnet.evaluation.splits import Divider, Division, Timeline
from beliefnet.evaluation.tally import pooled
from beliefnet.evaluation.trial import Trial

_CURVE_POINTS = 6


def cross_validate(
    learner: Any,
    data: Frame,
    target: str | None = None,
    *,
    folds: int = 5,
    group: str | None = None,
    seed: int | None = 0,
    **options: Any,
) -> Evaluation:
    """Learn from all folds but one and measure on that one, for each fold in turn.

    - `learner`: a function from data to a model, such as `bn.learn` or `bn.DecisionTree.learn`, so
      that states, bins and structure are learned inside each fold. A model stands for its `fit`.
    - `data`: a table, facts or sequences. Sequences are divided whole, and a single series is
      always learned from its past.
    - `target`: the column to predict. The learner gets it too, if it has such a parameter.
    - `folds`: how many.
    - `group`: a column. Rows that share its value stay in one fold.
    - `seed`: shuffles the folds.
    - `options`: for the learner. `weights` also go to the measures. Counted cases are dealt to the
      folds singly, and a survey's rows stay whole.
    """
    folds = checks.whole(folds, "folds", 2)
    trial = Trial(learner, data, target, group, checks.seed(seed), options)
    if trial.divides_itself:
        return pooled(trial.program_folds(folds))
    (point,) = trial.run(lambda divider: divider.folds(folds, trial.seed))
    return pooled(point.held_out)


def hold_out(
    learner: Any,
    data: Frame,
    target: str | None = None,
    *,
    share: float = 0.2,
    group: str | None = None,
    seed: int | None = 0,
    **options: Any,
) -> Evaluation:
    """As `cross_validate`, but learn once, and measure on a `share` of the data.

    `learner`, `data`, `target`, `group`, `seed` and `options` are as they are there.
    """
    share = checks.number(share, "the share to hold out", 0, 1, strict=True)
    trial = Trial(learner, data, target, group, checks.seed(seed), options)
    if trial.divides_itself:
        return trial.program_folds(max(2, round(1 / share)))[0].result()
    (point,) = trial.run(lambda divider: [divider.held(share, trial.seed)])
    return pooled(point.held_out)


def learning_curve(
    learner: Any,
    data: Frame,
    target: str | None = None,
    *,
    sizes: Iterable[float] | None = None,
    folds: int = 5,
    group: str | None = None,
    seed: int | None = 0,
    **options: Any,
) -> LearningCurve:
    """As `cross_validate`, for several `sizes` of the training data.

    A size is a number of rows or steps, or as a float up to 1.0 a share of all that there are.
    `learner`, `data`, `target`, `folds`, `group`, `seed` and `options` are as they are there.
    """
    folds = checks.whole(folds, "folds", 2)
    if not isinstance(sizes, Iterable | None) or isinstance(sizes, str):
        raise BeliefnetError(f"sizes must be a list of numbers, not {sizes!r}")
    sizes = None if sizes is None else list(sizes)
    trial = Trial(learner, data, target, group, checks.seed(seed), options)
    if trial.divides_itself:
        cases = [len(tally) for tally in trial.program_folds(folds)]
        counts = _sizes(sizes, sum(cases) - max(cases))
        results = (pooled(trial.program_folds(folds, size=size)) for size in counts)
        return LearningCurve(tuple(counts), tuple(results), ())

    def divide(divider: Divider) -> list[Division]:
        # Every size is measured on the same cases, so those of a series all lie in its last third.
        if isinstance(divider, Timeline):
            return divider.folds(3 * folds - 1, trial.seed)[-folds:]
        return divider.folds(folds, trial.seed)

    points = trial.run(divide, lambda most: _sizes(sizes, most))
    return LearningCurve(
        tuple(point.size for point in points if point.size),
        tuple(pooled(point.held_out) for point in points),
        tuple(replace(pooled(point.training), folds=()) for point in points),
    )


def _sizes(sizes: Iterable[float] | None, most: int) -> list[int]:
    if sizes is None:
        least = min(max(most / 2 ** (_CURVE_POINTS - 1), 20), most / 2)
        return sorted({max(1, round(size)) for size in np.geomspace(least, most, _CURVE_POINTS)})
    counts = set()
    for size in sizes:
        is_share = checks.number(size, "a size") <= 1 and not isinstance(size, Integral)
        counts.add(round(size * most) if is_share else int(size))
    if not counts or min(counts) < 1 or max(counts) > most:
        raise DataError(
            f"each size must be from 1 to {most:,}, the most that a fold can learn from"
        )
    return sorted(counts)
