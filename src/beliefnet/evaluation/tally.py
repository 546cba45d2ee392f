"""The statistics of some predictions. They add up over chunks and folds, in bounded memory."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beliefnet.core import arrays, text
from beliefnet.core.errors import DataError
from beliefnet.core.types import Array, Bools, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.evaluation.results import Calibration, Evaluation

_SCORES = 1 << 20  # distinct probabilities kept for the AUC, over all classes


@dataclass(frozen=True, eq=False)
class Tally:
    """Classes go by their labels, since the models of two folds may know different ones."""

    target: str | None
    scored: float = 0
    """The cases that the log-likelihood is summed over."""
    log_likelihood: float = 0.0
    ruled_out: float = 0
    """Those of them that were given probability zero."""
    unseen: float = 0
    """Further cases, of a class that the model does not know."""
    unanswered: float = 0
    """Further cases, whose evidence is impossible."""
    unlabelled: float = 0
    states: tuple[Label, ...] = ()
    pairs: Counter[tuple[Label, Label]] = field(default_factory=Counter)
    """The cases of each true and predicted class."""
    ranks: Floats = field(default_factory=lambda: np.zeros(0))
    calibration: Floats = field(default_factory=lambda: np.zeros((3, metrics.CALIBRATION_BINS)))
    curves: dict[Label, metrics.RocCurve] = field(default_factory=dict)
    residuals: metrics.Residuals | None = None
    """Set if the target is a number."""

    @classmethod
    def of_logs(cls, logs: Floats, weights: Floats | None = None) -> "Tally":
        """From the log-likelihood of each row."""
        weights = np.ones(len(logs)) if weights is None else weights
        counted = weights > 0  # or an impossible row of no weight would give 0 times -inf
        total = float((weights[counted] * logs[counted]).sum())
        return cls(None, weights.sum(), total, weights[np.isneginf(logs)].sum())

    @classmethod
    def of(
        cls,
        variable: Variable,
        probabilities: Floats,
        truth: Ints,
        unseen: Bools,
        weights: Floats | None = None,
    ) -> "Tally":
        """From probabilities, (rows, states). A negative truth is a gap, unless it is `unseen`."""
        weights = np.ones(len(truth)) if weights is None else weights
        known = truth >= 0
        answered = ~np.isnan(probabilities[:, 0])
        kept = known & answered & (weights > 0)
        return replace(
            cls._of_answers(variable.states, probabilities[kept], truth[kept], weights[kept]),
            target=variable.name,
            unseen=weights[unseen].sum(),
            unanswered=weights[known & ~answered].sum(),
            unlabelled=weights[~known & ~unseen].sum(),
        )

    @classmethod
    def _of_answers(
        cls, states: tuple[Label, ...], probabilities: Floats, truth: Ints, weights: Floats
    ) -> "Tally":
        size = len(states)
        truth = truth.astype(np.int64)
        cells, cell_of = np.unique(truth * size + probabilities.argmax(1), return_inverse=True)
        pairs = [(states[cell // size], states[cell % size]) for cell in cells]
        ranked = [1] if size == 2 else range(size)  # of two classes, one tells all
        limit = max(_SCORES // len(ranked), 256)
        curves = {}
        for code in ranked:
            hits = np.where(truth == code, weights, 0.0)
            stated = probabilities[:, code]
            curves[states[code]] = metrics.RocCurve.of(stated, hits, weights - hits, limit)
        return replace(
            cls.of_logs(arrays.log(probabilities[np.arange(len(truth)), truth]), weights),
            states=states,
            pairs=Counter(dict(zip(pairs, np.bincount(cell_of, weights).tolist()))),
            ranks=metrics.rank_histogram(probabilities, truth, weights),
            calibration=metrics.calibration_sums(probabilities, truth, weights),
            curves=curves,
        )

    def __len__(self) -> int:
        return round(self.cases + self.unlabelled)

    @property
    def cases(self) -> float:
        return self.scored + self.unseen + self.unanswered

    def __add__(self, other: "Tally") -> "Tally":
        ranks = np.zeros(max(len(self.ranks), len(other.ranks)))
        for part in (self.ranks, other.ranks):
            ranks[: len(part)] += part
        curves = dict(self.curves)
        for state, curve in other.curves.items():
            curves[state] = curves[state] + curve if state in curves else curve
        residuals = [one.residuals for one in (self, other) if one.residuals is not None]
        return Tally(
            self.target,
            self.scored + other.scored,
            self.log_likelihood + other.log_likelihood,
            self.ruled_out + other.ruled_out,
            self.unseen + other.unseen,
            self.unanswered + other.unanswered,
            self.unlabelled + other.unlabelled,
            tuple(dict.fromkeys(self.states + other.states)),
            self.pairs + other.pairs,
            ranks,
            self.calibration + other.calibration,
            curves,
            sum(residuals, metrics.Residuals()) if residuals else None,
        )

    def result(self) -> Evaluation:
        if not self.cases:
            having = f" with a value of {self.target!r}" if self.target else ""
            raise DataError(f"there are no rows{having} to measure on")
        loss = 0.0 - self.log_likelihood / float(self.scored) if self.scored else None
        total = _whole_if_possible(np.array(self.cases)).item()
        plain = Evaluation(self.target, total, self.log_likelihood, loss, notes=self._notes())
        if self.target is None:
            return plain
        if self.residuals is not None:
            return _with_residuals(plain, self.residuals)
        position = {state: index for index, state in enumerate(self.states)}
        confusion = np.zeros((len(position), len(position)))
        for (true, predicted), count in self.pairs.items():
            confusion[position[true], position[predicted]] = count
        reciprocal = self.scored * metrics.mean_reciprocal_rank(self.ranks) if self.scored else 0
        cases, stated, hits = self.calibration[:, self.calibration[0] > 0]
        error = float(np.abs(stated - hits).sum() / (self.scored or 1))
        return replace(
            plain,
            accuracy=float(confusion.trace() / total),
            baseline=float(confusion.sum(axis=1).max() / total),
            auc=_mean([curve.area() for curve in self.curves.values()]),
            mean_reciprocal_rank=float(reciprocal / total),
            ranks=self.ranks,
            states=self.states,
            confusion=_whole_if_possible(confusion),
            calibration=Calibration(stated / cases, hits / cases, _whole_if_possible(cases), error),
        )

    def _notes(self) -> tuple[str, ...]:
        wrong = "counted as wrong, and left out of the log loss"
        unseen = "a class that the model never saw"
        if self.residuals is not None:
            wrong, unseen = "left out", "a value that the model cannot give"
        notes = (
            (self.unlabelled, f"rows with no value of {self.target!r}, left out"),
            (self.unseen, f"cases of {unseen}, {wrong}"),
            (self.unanswered, f"cases with impossible evidence, {wrong}"),
            (self.ruled_out, "cases given probability zero, which makes the log loss infinite"),
        )
        return tuple(f"{words}: {text.cases(count)}" for count, words in notes if count)


def _with_residuals(plain: Evaluation, sums: metrics.Residuals) -> Evaluation:
    if not sums.cases:
        return plain
    return replace(
        plain,
        rmse=math.sqrt(sums.squares / sums.cases),
        baseline=math.sqrt(sums.spread / sums.cases),
        coverage=sums.covered / sums.cases,
    )


def _whole_if_possible(cases: Array) -> Array:
    """Cases are counted in integers, unless the weights have fractions."""
    return cases.astype(np.int64) if (cases % 1 == 0).all() else cases


def pooled(folds: Sequence[Tally]) -> Evaluation:
    """All the folds' cases together. The AUC is their mean, since it compares within one model."""
    whole = sum(folds[1:], folds[0]).result()
    if len(folds) == 1:
        return whole
    each = tuple(fold.result() for fold in folds if fold.cases)
    auc = _mean([fold.auc for fold in each])
    return replace(whole, folds=each, auc=whole.auc if auc is None else auc)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
