"""A model's title, and how good it and its answers are, in words for reports and the page."""

import math
from typing import Any, NamedTuple

from beliefnet.core.text import cases, number
from beliefnet.core.types import Document
from beliefnet.inference.answers import Posterior
from beliefnet.network.advice.results import span_text

_MEANINGS = {
    "Right answers": "How often the likeliest state was the true one.",
    "Ranking (AUC)": "How often a row that has a state gets a higher probability for it than a row "
    "that does not. 50% is guessing.",
    "Calibration error": "The average gap between a stated probability and how often it came true.",
    "Typical error (RMSE)": "The root of the mean squared gap between prediction and truth.",
    "Inside the 90% interval": "How often the truth lay in the predicted range. It should be 90%.",
    "Log loss": "How surprised it was by what happened, as minus the log of its probability or "
    "density. Lower is better.",
}


class Measure(NamedTuple):
    name: str
    value: str
    baseline: str
    """What it would be with no model, as a phrase."""
    meaning: str


def title(subject: Any) -> str:
    """A model's name or its data, and its target."""
    details = _details(subject)
    name = getattr(subject, "name", "")
    name = details.get("data") if name in ("", "unknown") else name
    if "target" in details:
        return f"Predicting {details['target']}" + (f" from {name}" if name else "")
    return str(name or "")


def quality(subject: Any) -> Document | None:
    """`how` the model was measured, and its `measures`; None if it was not."""
    details = _details(subject)
    if "validation" in details:
        found = details["validation"]
        how = f"Measured on {cases(found['cases'])} cases, each by a model that had not seen it."
        measures = _held_out(found, _unit(subject, details))
    elif "target_log_loss" in details:
        found, how = {}, "Estimated while learning, for rows that the model has not seen."
        measures = _estimated(details, _unit(subject, details))
    else:
        return None
    return found | {"how": how, "measures": [measure._asdict() for measure in measures]}


def approximation(answer: Posterior) -> str:
    """How far the figures can be trusted; nothing if they are exact."""
    if answer.exact:
        return ""
    if not answer.converged:
        return "Approximate, and it did not settle: these figures may be far off."
    if answer.standard_errors is None:
        return "Approximate: this case is too large to answer exactly, and the error is not known."
    errors = [
        error
        for name, own in answer.standard_errors.items()
        for key, error in own.items()
        if not (key == "mean" and answer.model.variable(name).numeric)
    ]
    if not any(errors):
        return "Approximate, by sampling."
    margin = max(2 * max(errors), 0.001)
    return f"Approximate: sampling may move a probability by about {margin:.1%}."


def _details(subject: Any) -> Document:
    report = getattr(subject, "report", None)
    return report.details if report else {}


def _unit(subject: Any, details: Document) -> str:
    """The unit of the target's errors."""
    units = {variable.name: variable.unit for variable in getattr(subject, "domain", ())}
    return units.get(details.get("target"), "number")


def _measure(name: str, value: str, baseline: str = "") -> Measure:
    return Measure(name, value, baseline, _MEANINGS[name])


def _error(ours: float, constant: float, unit: str) -> Measure:
    baseline = f"against {span_text(constant, unit)} by always guessing the mean"
    return _measure("Typical error (RMSE)", span_text(ours, unit), baseline)


def _held_out(found: Document, unit: str) -> list[Measure]:
    measures = []
    if found["accuracy"] is not None:
        baseline = f"against {found['baseline']:.1%} by always guessing the commonest"
        measures.append(_measure("Right answers", f"{found['accuracy']:.1%}", baseline))
    if found["auc"] is not None:
        measures.append(_measure("Ranking (AUC)", f"{found['auc']:.1%}"))
    if found["calibration"] is not None:
        measures.append(_measure("Calibration error", f"{found['calibration']['error']:.1%}"))
    if found["rmse"] is not None:
        measures.append(_error(found["rmse"], found["baseline"], unit))
        measures.append(_measure("Inside the 90% interval", f"{found['coverage']:.1%}"))
    loss = math.inf if found["log_loss"] is None else found["log_loss"]
    unlinked = found.get("log_loss_without_arcs")
    baseline = "" if unlinked is None else f"against {number(unlinked)} by a model with no arcs"
    return [*measures, _measure("Log loss", number(loss), baseline)]


def _estimated(details: Document, unit: str) -> list[Measure]:
    if "target_rmse" in details:
        return [_error(details["target_rmse"], details["baseline_rmse"], unit)]
    constant = details.get("baseline_log_loss")
    baseline = "" if constant is None else f"against {number(constant)} by a model with no arcs"
    return [_measure("Log loss", number(details["target_log_loss"]), baseline)]
