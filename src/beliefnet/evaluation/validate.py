"""Measuring a learner: on a held-out part, by cross-validation, and along a learning curve."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.checks import whole
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.model import Model
from beliefnet.core.types import Frame
from beliefnet.data.columns.remarks import Remarks, collecting
from beliefnet.data.sequences.frames import is_frame
from beliefnet.evaluation.measure import TEMPORAL, kind_of, measure, of_program
from beliefnet.evaluation.results import Evaluation, LearningCurve
from beliefnet.evaluation.splits import Cases, Split, sequence_cases, table_cases
from beliefnet.evaluation.tally import Tally, pooled

_CURVE_POINTS = 6


def cross_validate(
    learner: Any, data: Frame, target: str | None = None, *, folds: int = 5,
    group: str | None = None, seed: int = 0, **options: Any,
) -> Evaluation:  # fmt: skip
    """Learn from all folds but one and measure on that one, for each fold in turn.

    `learner` is a function from data to a model, such as `bn.learn` or `bn.DecisionTree.learn`,
    so that states, bins and structure are learned inside each fold. It gets the `options`, and
    `target` if it has such a parameter. A model stands for its own `fit`. Rows that share a value
    of the column `group` stay in one fold. Sequences are divided whole; a single series is always
    learned from its past.
    """
    whole(folds, "folds", 2)
    trial = Trial(learner, data, target, group, seed, options)
    if kind_of(learner) == "program":
        return pooled(trial.program_folds(folds))
    return pooled(trial.run(lambda cases: cases.folds(folds, seed))[0].held_out)


def hold_out(
    learner: Any, data: Frame, target: str | None = None, *, share: float = 0.2,
    group: str | None = None, seed: int = 0, **options: Any,
) -> Evaluation:  # fmt: skip
    """As `cross_validate`, but learn once, and measure on a `share` of the data."""
    if not (isinstance(share, Real) and 0 < share < 1):
        raise BeliefnetError(f"the share to hold out must lie between 0 and 1, not {share!r}")
    trial = Trial(learner, data, target, group, seed, options)
    if kind_of(learner) == "program":
        return trial.program_folds(max(2, round(1 / share)))[0].result()
    return pooled(trial.run(lambda cases: cases.held(share, seed))[0].held_out)


def learning_curve(
    learner: Any, data: Frame, target: str | None = None, *, sizes: Iterable[float] | None = None,
    folds: int = 5, group: str | None = None, seed: int = 0, **options: Any,
) -> LearningCurve:  # fmt: skip
    """As `cross_validate`, for several `sizes` of the training data.

    A size is a number of rows or steps, or as a float up to 1.0 a share of all that there are.
    """
    whole(folds, "folds", 2)
    if not isinstance(sizes, Iterable | None) or isinstance(sizes, str):
        raise BeliefnetError(f"sizes must be a list of numbers, not {sizes!r}")
    sizes = None if sizes is None else list(sizes)
    trial = Trial(learner, data, target, group, seed, options)
    if kind_of(learner) == "program":
        tallies = trial.program_folds(folds)
        counts = _sizes(sizes, sum(map(len, tallies)) - max(map(len, tallies)))
        results = (pooled(trial.program_folds(folds, size=size)) for size in counts)
        return LearningCurve(tuple(counts), tuple(results), ())

    def divide(cases: Cases) -> list[Split]:
        # Every size is measured on the same cases, so those of a series all lie in its last third.
        if not cases.series:
            return cases.folds(folds, seed)
        return cases.folds(3 * folds - 1, seed)[-folds:]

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
    counts = {round(s * most) if isinstance(s, float) and s <= 1 else int(s) for s in sizes}
    if not counts or min(counts) < 1 or max(counts) > most:
        raise DataError(
            f"each size must be from 1 to {most:,}, the most that a fold can learn from"
        )
    return sorted(counts)


@dataclass
class _Point:
    """The folds' results for one size of training data; None stands for all of it."""

    size: int | None
    held_out: list[Tally]
    training: list[Tally]


@dataclass(frozen=True, eq=False)
class Trial:
    """A learner, and the data that it is tried on."""

    learner: Any
    data: Frame
    target: str | None
    group: str | None
    seed: int
    options: dict[str, Any]

    def __post_init__(self) -> None:
        whole(self.seed, "seed")
        if callable(self.data) or isinstance(self.data, Model):
            raise BeliefnetError("the learner comes first, and then the data")

    @cached_property
    def learn(self) -> Callable[[Any], Any]:
        given = self.learner
        function: Any = given if callable(given) else getattr(given, "fit", None)
        if inspect.isclass(given) and Model in given.__mro__:
            function = getattr(given, "learn", None)
        if function is None:
            raise BeliefnetError(
                "a learner is a function from data to a model, such as bn.learn or "
                f"bn.DecisionTree.learn, or a model that has `fit`; not {self.learner!r}"
            )
        signature, options = inspect.signature(function), dict(self.options)
        if self.target is not None and "target" in signature.parameters:
            options["target"] = self.target
        try:
            signature.bind(self.data, **options)
        except TypeError as error:
            raise BeliefnetError(f"cannot call the learner: {error}") from None
        return lambda data: function(data, **options)

    def measure(self, model: Any, data: Any) -> Tally:
        names = ("columns", "sequence", "time", "controls") if kind_of(model) in TEMPORAL else ()
        reading = {name: self.options[name] for name in names if name in self.options}
        return measure(model, data, self.target, reading)

    def program_folds(self, folds: int, **more: Any) -> list[Tally]:
        if callable(self.learner) or self.group is not None:
            raise BeliefnetError(
                "pass the program itself as the learner, with no group; search= refines it in "
                "each fold"
            )
        options = self.options | more | {"folds": folds, "seed": self.seed}
        return of_program(self.learner.held_out(self.data, self.target, **options))

    def run(
        self,
        divide: Callable[[Cases], list[Split]],
        sizes: Callable[[int], list[int]] | None = None,
        owner: Any = None,
    ) -> list[_Point]:
        """Learn and measure for every split and size. `owner` is a model that it has learned."""
        owner = self.learner if owner is None else owner
        in_time = kind_of(owner) in TEMPORAL or not is_frame(self.data)
        if in_time:
            keys = (self.options.get(k, getattr(owner, k, None)) for k in ("sequence", "time"))
            sequence, time = (key if isinstance(key, str) else None for key in keys)
            cases = sequence_cases(self.data, sequence or self.group, time)
        else:
            cases = table_cases(self.data, self.target, self.group)
        splits = divide(cases)
        most = min(len(split.training) for split in splits)
        points = [_Point(size, [], []) for size in (sizes(most) if sizes else [None])]
        with progress.task("Validating", len(splits) * len(points)) as advance, _remarks_once():
            for split in splits:
                for point in points:
                    training = cases.take(np.sort(split.training[: point.size]))
                    model = self.learn(training)
                    if kind_of(model) in TEMPORAL and not in_time:  # its rows cannot be shuffled
                        return self.run(divide, sizes, model)
                    point.held_out.append(self._test(model, cases, split))
                    point.training += [self.measure(model, training)] if sizes else []
                    advance()
        return points

    def _test(self, model: Any, cases: Cases, split: Split) -> Tally:
        if split.past is None:
            return self.measure(model, cases.take(split.testing))
        whole = self.measure(model, cases.take(np.append(split.past, split.testing)))
        past = self.measure(model, cases.take(split.past)).log_likelihood
        later = whole.log_likelihood - past if np.isfinite(past) else past
        return Tally(None, len(split.testing), later)


@contextmanager
def _remarks_once() -> Iterator[None]:
    """One warning for the values that the folds' models have not seen."""
    with collecting() as collected:
        yield
    remarks = sum(collected, Remarks())
    remarks.tell()
