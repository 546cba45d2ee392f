"""What measuring a model or a learner gives."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from beliefnet.core import text
from beliefnet.core.model import Drawable
from beliefnet.core.types import Array, Document, Floats, Label
from beliefnet.evaluation.metrics import INTERVAL_LEVEL

_SHOWN_STATES = 12
_MEASURES = {
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "coverage": f"in the {INTERVAL_LEVEL:.0%} interval",
    "log_loss": "log loss",
    "auc": "AUC",
    "mean_reciprocal_rank": "mean reciprocal rank",
}
_BASELINES = {"accuracy": "commonest class", "rmse": "a constant"}


@dataclass(frozen=True, eq=False)
class Calibration(Drawable):
    """Whether what is given 70% happens 70% of the time, in bins of a tenth that have cases.

    With two classes it is about the second; with more, about the most probable one.
    """

    stated: Floats
    """The mean probability that was given."""
    observed: Floats
    """The share of those cases in which it came true."""
    cases: Array
    """How many are in each bin."""
    error: float
    """The mean distance between the two, over all cases."""

    def __str__(self) -> str:
        rows = zip(self.stated, self.observed, self.cases)
        cells = [
            (f"{stated:.3f}", f"{seen:.3f}", text.cases(count)) for stated, seen, count in rows
        ]
        return text.columns([("stated", "observed", "cases"), *cells])


@dataclass(frozen=True, eq=False)
class Evaluation(Drawable):
    """How well a model predicts. With no target, only the log-likelihood is measured."""

    target: str | None
    """The column that was predicted, if any."""
    cases: float
    """Rows that have the target; with no target, all rows or steps. With weights, their sum."""
    log_likelihood: float
    """In all: of the target given the rest, or with no target of everything observed."""
    log_loss: float | None
    """Minus the log-likelihood for each case, in nats."""
    accuracy: float | None = None
    """The share of the cases whose most probable class is the true one."""
    baseline: float | None = None
    """The accuracy of always naming these cases' commonest class, or the RMSE of their mean."""
    auc: float | None = None
    """The area under the ROC curve; for many classes, the mean of each against the rest."""
    mean_reciprocal_rank: float | None = None
    """The mean of 1 / rank of the true class."""
    ranks: Floats | None = None
    """The cases whose true class came first, second, ...; a tie is shared among its ranks."""
    states: tuple[Label, ...] = ()
    """The target's classes."""
    confusion: Array | None = None
    """Cases by true class (rows) and predicted class (columns), in the order of `states`."""
    calibration: Calibration | None = None
    """Stated against observed probabilities."""
    folds: tuple["Evaluation", ...] = ()
    """In cross-validation, each fold alone."""
    notes: tuple[str, ...] = ()
    """The cases that were treated specially."""
    rmse: float | None = None
    """For a numeric target, the root mean squared error of its expected value."""
    coverage: float | None = None
    """The share of its values that lie in their 90% intervals."""

    def standard_error(self, measure: str) -> float | None:
        """That of a measure, such as "accuracy", from its spread over the folds."""
        values = [getattr(fold, measure) for fold in self.folds]
        if len(values) < 2 or not all(v is not None and math.isfinite(v) for v in values):
            return None
        return statistics.stdev(values) / math.sqrt(len(values))

    def to_dict(self) -> Document:
        """JSON values. An infinite log loss or log-likelihood is None."""
        return _plain(self)

    def __str__(self) -> str:
        about = f" of {text.plain(self.target)}" if self.target else ""
        folds = f", held out in {len(self.folds)} folds" if self.folds else ""
        rows = [] if self.target else [("log-likelihood", f"{self.log_likelihood:,.2f}", "")]
        for measure, name in _MEASURES.items():
            if (value := getattr(self, measure)) is not None:
                error = self.standard_error(measure)
                figure = _figure(measure, value)
                if error:
                    figure += f" +- {_figure(measure, error)}"
                remark = ""
                if measure in _BASELINES and self.baseline is not None:
                    remark = f"({_BASELINES[measure]} {_figure(measure, self.baseline)})"
                rows.append((name, figure, remark))
        if self.calibration:
            rows.append(("calibration error", f"{self.calibration.error:.4f}", ""))
        parts = [f"{text.cases(self.cases)} cases{about}{folds}\n{text.columns(rows)}"]
        if self.confusion is not None and 0 < len(self.states) <= _SHOWN_STATES:
            lines = [(s, *map(text.cases, row)) for s, row in zip(self.states, self.confusion)]
            parts.append(text.columns([("true \\ predicted", *self.states), *lines]))
        elif self.ranks is not None:
            counts = [text.cases(count) for count in self.ranks[:_SHOWN_STATES]]
            parts.append(text.columns([("rank", *range(1, len(counts) + 1)), ("cases", *counts)]))
        return "\n\n".join([*parts, *self.notes])


@dataclass(frozen=True, eq=False)
class LearningCurve(Drawable):
    """How a learner does as it is given more data."""

    sizes: tuple[int, ...]
    """The rows or steps that it learned from."""
    held_out: tuple[Evaluation, ...]
    """For each size, the cross-validated result."""
    training: tuple[Evaluation, ...]
    """For each size, the result on the data that it learned from; empty for a program."""

    def to_dict(self) -> Document:
        """JSON values."""
        return _plain(self)

    def __str__(self) -> str:
        table: list[Sequence[object]] = [("size", *(f"{size:,}" for size in self.sizes))]
        for measure in ("accuracy", "rmse", "log_loss"):
            for name, results in (("held-out", self.held_out), ("training", self.training)):
                values = [getattr(result, measure) for result in results]
                if any(value is not None for value in values):
                    cells = ["" if value is None else _figure(measure, value) for value in values]
                    table.append((f"{name} {_MEASURES[measure]}", *cells))
        return text.columns(zip(*table))


def _figure(measure: str, value: float) -> str:
    """An RMSE is in the target's own unit, so it may be of any size."""
    return text.number(value) if measure == "rmse" else f"{value:.4f}"


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
