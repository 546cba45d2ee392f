"""Choosing among candidate models, trading fit against simplicity."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Generic, TypeVar

from beliefnet.core import progress, text
from beliefnet.core.errors import BeliefnetError, unknown
from beliefnet.core.model import Drawable
from beliefnet.core.types import Document, Label

M = TypeVar("M")
K = TypeVar("K")


@dataclass(frozen=True)
class Candidate:
    """One model that was tried."""

    name: Label
    log_likelihood: float
    """Of the data that it was learned from."""
    parameters: int
    score: float
    """Higher is better, on the scale of the log-likelihood."""


@dataclass(frozen=True)
class Selection(Drawable, Generic[M]):
    """The winner, and the table that it won in."""

    criterion: str
    best: Any
    """The option that won, such as a number of states."""
    model: M = field(repr=False)
    candidates: tuple[Candidate, ...]

    def __str__(self) -> str:
        top = max(self.candidates, key=lambda candidate: candidate.score)
        rows = [
            (c.name, f"{c.log_likelihood:,.2f}", c.parameters, f"{c.score:,.2f}", "*" * (c is top))
            for c in self.candidates
        ]
        head = ("candidate", "log-likelihood", "parameters", self.criterion, "")
        return text.columns([head, *rows])

    def to_dict(self) -> Document:
        """JSON values, as for `Report.details`. A score that is not finite is None."""
        rows = [
            {key: None if value == -math.inf else value for key, value in asdict(c).items()}
            for c in self.candidates
        ]
        return {"criterion": self.criterion, "best": _name(self.best), "candidates": rows}


def penalty(criterion: str, rows: float) -> float:
    """What one free parameter costs, in log-likelihood."""
    costs = {"bic": math.log(max(rows, 1)) / 2, "aic": 1.0}
    if criterion not in costs:
        raise unknown("criterion", criterion, costs)
    return costs[criterion]


def choose(
    options: Iterable[K],
    attempt: Callable[[K], tuple[M, float, int]],
    *,
    rows: float,
    criterion: str = "bic",
    patience: int | None = 2,
) -> Selection[M]:
    """Pick by BIC or AIC. `attempt` gives a model, its log-likelihood and its free parameters."""
    cost = penalty(criterion, rows)

    def scored(option: K) -> tuple[M, float, int, float]:
        model, fit, parameters = attempt(option)
        return model, fit, parameters, fit - cost * parameters

    return highest(options, scored, criterion, patience)


def highest(
    options: Iterable[K],
    attempt: Callable[[K], tuple[M, float, int, float]],
    criterion: str,
    patience: int | None,
) -> Selection[M]:
    """As `choose`, but `attempt` also gives the score.

    Options come simplest first, since the first of equal scores wins. The search stops after
    `patience` options in a row that are no better than the best.
    """
    table: list[Candidate] = []
    winner: tuple[int, K, M] | None = None
    with progress.task("Trying candidates") as advance:
        for index, option in enumerate(options):
            model, fit, parameters, score = attempt(option)
            fit, score = (-math.inf if math.isnan(x) else float(x) for x in (fit, score))
            table.append(Candidate(_name(option), fit, int(parameters), score))
            if winner is None or score > table[winner[0]].score:
                winner = index, option, model
            elif index - winner[0] == patience:
                break
            advance(status=f"best so far: {table[winner[0]].name}")
    if winner is None:
        raise BeliefnetError("there are no candidates to choose from")
    return Selection(criterion, winner[1], winner[2], tuple(table))


def _name(option: Any) -> Label:
    value = option.item() if hasattr(option, "item") else option
    return value if isinstance(value, str | int | float) else str(value)
