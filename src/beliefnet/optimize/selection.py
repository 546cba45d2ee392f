"""Choosing among candidate models, trading fit against simplicity."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Generic, TypeVar

from beliefnet.core import checks, progress, text
from beliefnet.core.errors import BeliefnetError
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
        rows: list[tuple[Any, ...]] = [
            ("candidate", "log-likelihood", "parameters", self.criterion, "")
        ]
        for c in self.candidates:
            mark = "*" if c is top else ""
            rows.append((c.name, f"{c.log_likelihood:,.2f}", c.parameters, f"{c.score:,.2f}", mark))
        return text.columns(rows)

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
    return costs[checks.one_of(criterion, "criterion", costs)]


def log_likelihood(model: Any) -> float:
    """Of the data that a model was fitted to."""
    return model.report.details.get("log_likelihood", model.report.objective)


def choose_size(
    sizes: Iterable[int],
    fit: Callable[[int], M],
    cost: Callable[[M], float],
    criterion: str = "bic",
    patience: int | None = 2,
) -> Selection[M]:
    """Fit models of rising size, and pick the highest log-likelihood less `cost`.

    The winner's report counts the passes of all, and has their table in `details["selection"]`.
    """
    passes = []

    def attempt(size: int) -> tuple[Any, float, int, float]:
        model: Any = fit(size)
        passes.append(model.report.iterations)
        fitness = log_likelihood(model)
        return model, fitness, model.free_parameters, fitness - cost(model)

    chosen = highest(sizes, attempt, criterion, patience)
    details = chosen.model.report.details | {"selection": chosen.to_dict()}
    report = replace(chosen.model.report, iterations=sum(passes), details=details)
    return replace(chosen, model=chosen.model.with_report(report))


def highest(
    options: Iterable[K],
    attempt: Callable[[K], tuple[M, float, int, float]],
    criterion: str,
    patience: int | None,
) -> Selection[M]:
    """The best option. `attempt` gives a model, its log-likelihood, parameters and score.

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
