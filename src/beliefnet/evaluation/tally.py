"""The statistics of some predictions. They add up over chunks and folds, in bounded memory."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.evaluation.results import Calibration, Evaluation

_SCORES = 1 << 20  # distinct probabilities kept for the AUC, over all classes


@dataclass(frozen=True, eq=False)
class Tally:
    """Classes go by their labels, since the models of two folds may know different ones."""

    target: str | None
    scored: int = 0
    """The cases that the log-likelihood is summed over."""
    log_likelihood: float = 0.0
    ruled_out: int = 0
    """Those of them that were given probability zero."""
    unseen: int = 0
    """Further cases, of a class that the model does not know."""
    unanswered: int = 0
    """Further cases, whose evidence is impossible."""
    unlabelled: int = 0
    states: tuple[Label, ...] = ()
    pairs: Counter[tuple[Label, Label]] = field(default_factory=Counter)
    """The cases of each true and predicted class."""
    ranks: Floats = field(default_factory=lambda: np.zeros(0))
    calibration: Floats = field(default_factory=lambda: np.zeros((3, metrics.CALIBRATION_BINS)))
    rankings: dict[Label, metrics.Ranking] = field(default_factory=dict)

    @classmethod
    def of_logs(cls, logs: Floats) -> "Tally":
        """From the log-likelihood of each row."""
        return cls(None, len(logs), float(logs.sum()), int(np.isneginf(logs).sum()))

    @classmethod
    def of(cls, variable: Variable, probabilities: Floats, truth: Ints, unseen: int) -> "Tally":
        """From probabilities, (rows, states). A negative truth is a gap, or one of `unseen`."""
        states, known = variable.states, truth >= 0
        kept = known & ~np.isnan(probabilities[:, 0])
        probabilities, truth = probabilities[kept], truth[kept].astype(np.int64)
        with np.errstate(divide="ignore"):
            logs = np.log(probabilities[np.arange(len(truth)), truth])
        cells, counts = np.unique(truth * len(states) + probabilities.argmax(1), return_counts=True)
        pairs = (tuple(states[code] for code in divmod(cell, len(states))) for cell in cells)
        ranked = range(len(states) == 2, len(states))  # of two classes, one tells all
        limit = max(_SCORES // len(ranked), 256)
        return replace(
            cls.of_logs(logs),
            target=variable.name,
            unseen=unseen,
            unanswered=int(known.sum()) - len(truth),
            unlabelled=int((~known).sum()) - unseen,
            states=states,
            pairs=Counter(dict(zip(pairs, counts.tolist()))),
            ranks=metrics.rank_histogram(probabilities, truth),
            calibration=metrics.calibration_sums(probabilities, truth),
            rankings={
                states[s]: metrics.Ranking.of(
                    probabilities[:, s], (truth == s) * 1.0, (truth != s) * 1.0, limit
                )
                for s in ranked
            },
        )

    def __len__(self) -> int:
        return self.cases + self.unlabelled

    @property
    def cases(self) -> int:
        return self.scored + self.unseen + self.unanswered

    def __add__(self, other: "Tally") -> "Tally":
        ranks = np.zeros(max(len(self.ranks), len(other.ranks)))
        rankings = dict(self.rankings)
        for part in (self.ranks, other.ranks):
            ranks[: len(part)] += part
        for state, ranking in other.rankings.items():
            rankings[state] = rankings[state] + ranking if state in rankings else ranking
        summed = (
            "scored",
            "log_likelihood",
            "ruled_out",
            "unseen",
            "unanswered",
            "unlabelled",
            "pairs",
            "calibration",
        )
        return replace(
            self,
            states=tuple(dict.fromkeys(self.states + other.states)),
            ranks=ranks,
            rankings=rankings,
            **{name: getattr(self, name) + getattr(other, name) for name in summed},
        )

    def result(self) -> Evaluation:
        if not self.cases:
            having = f" with a value of {self.target!r}" if self.target else ""
            raise DataError(f"there are no rows{having} to measure on")
        loss = -self.log_likelihood / self.scored + 0.0 if self.scored else None
        plain = Evaluation(self.target, self.cases, self.log_likelihood, loss, notes=self._notes())
        if self.target is None:
            return plain
        position = {state: index for index, state in enumerate(self.states)}
        confusion = np.zeros((len(position), len(position)), np.int64)
        for (true, predicted), count in self.pairs.items():
            confusion[position[true], position[predicted]] = count
        reciprocal = self.scored and self.scored * metrics.mean_reciprocal_rank(self.ranks)
        cases, stated, hits = self.calibration[:, self.calibration[0] > 0]
        error = float(np.abs(stated - hits).sum()) / max(self.scored, 1)
        return replace(
            plain,
            accuracy=int(confusion.trace()) / self.cases,
            baseline=int(confusion.sum(axis=1).max()) / self.cases,
            auc=_mean([ranking.area() for ranking in self.rankings.values()]),
            mean_reciprocal_rank=reciprocal / self.cases,
            ranks=self.ranks,
            states=self.states,
            confusion=confusion,
            calibration=Calibration(stated / cases, hits / cases, cases.astype(np.int64), error),
        )

    def _notes(self) -> tuple[str, ...]:
        wrong = "counted as wrong, and left out of the log loss"
        notes = (
            (self.unlabelled, f"rows with no value of {self.target!r}, left out"),
            (self.unseen, f"cases of a class that the model never saw, {wrong}"),
            (self.unanswered, f"cases with impossible evidence, {wrong}"),
            (self.ruled_out, "cases given probability zero, which makes the log loss infinite"),
        )
        return tuple(f"{words}: {count:,}" for count, words in notes if count)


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
