"""Measuring one model on some data, whatever its kind."""

import operator
from functools import partial, reduce
from os import PathLike
from typing import Any

import numpy as np

from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.model import Model
from beliefnet.core.types import Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.open_table import OpenTable
from beliefnet.data.columns.frames import find_column
from beliefnet.data.encoding import Encoder
from beliefnet.data.rowwise import piecewise
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import stack
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_table
from beliefnet.evaluation.results import Evaluation
from beliefnet.evaluation.tally import Tally

TEMPORAL = ("hmm", "linear-gaussian", "dynamic-network")


def kind_of(thing: Any) -> str | None:
    """The kind of a model, or of the class or model that a method belongs to."""
    while isinstance(thing, partial):
        thing = thing.func
    return getattr(getattr(thing, "__self__", thing), "kind", None)


def evaluate(model: Any, data: Frame, target: str | None = None, **reading: Any) -> Evaluation:
    """Measure a model on data, which should be other than what it learned from.

    With a `target` (by default the one that the model was learned for) this gives accuracy, log
    loss, AUC, calibration, the confusion matrix and mean reciprocal rank. With none it gives the
    log-likelihood. Tables are read in chunks. A program takes facts; a model of time takes
    sequences, with `columns`, `sequence` and `time` as usual. Any other object with a
    `predict_proba(frame, targets)` or a `log_likelihood(data)` can be measured too.
    """
    return measure(model, data, target, reading).result()


def measure(model: Any, data: Frame, target: str | None, reading: dict[str, Any]) -> Tally:
    if isinstance(model, str | PathLike):
        raise BeliefnetError(f"expected a model, not the path {str(model)!r}; open it with bn.load")
    kind = kind_of(model)
    if reading and kind not in TEMPORAL:
        raise BeliefnetError(f"{next(iter(reading))}= is not an option for this kind of model")
    if kind == "program":
        return of_program(model.held_out(data, target))[0]
    target = _own_target(model) if target is None else target
    method = "log_likelihood" if target is None else "predict_proba"
    if not hasattr(model, method) or (target is not None and kind in TEMPORAL):
        what = f"a model of kind {kind!r}" if kind else f"a {type(model).__name__}"
        if target is None:
            raise BeliefnetError(f"{what} has no log_likelihood; to measure it, name a target")
        raise BeliefnetError(f"{what} does not predict a column, so it takes no target")
    if kind in TEMPORAL or not isinstance(model, Model):
        return _whole(model, data, target, reading)
    opened, domain = open_table(data), model.domain  # type: ignore[attr-defined]
    if target is None:
        return reduce(operator.add, piecewise(opened, partial(_likelihood, model), domain))
    names = [variable.name for variable in domain]
    variable = domain[names.index(find_column(target, names))]
    _check_has(opened, variable.name)
    return reduce(operator.add, piecewise(opened, partial(_predictions, model, variable), domain))


def of_program(held: Any) -> list[Tally]:
    """A tally for each fold of a program's predictions."""
    folds = (held.fold == fold for fold in np.unique(held.fold))
    return [
        Tally.of(
            held.variable, held.probabilities[at], held.truth[at], int((held.truth[at] < 0).sum())
        )
        for at in folds
    ]


def _own_target(model: Any) -> str | None:
    report = getattr(model, "report", None)
    return getattr(model, "target", None) or (report.details.get("target") if report else None)


def _check_has(opened: OpenTable, target: str) -> None:
    try:
        find_column(target, opened.names)
    except BeliefnetError as error:
        raise DataError(f"measuring needs the true values of the target: {error}") from None


def _likelihood(model: Any, opened: OpenTable) -> Tally:
    return Tally.of_logs(model.log_likelihood(opened))


def _predictions(model: Any, variable: Variable, opened: OpenTable) -> Tally:
    return _against_truth(variable, model.predict_proba(opened, [variable.name]).to_numpy(), opened)


def _against_truth(variable: Variable, probabilities: Any, opened: OpenTable) -> Tally:
    encoder = Encoder(opened, [variable])
    parts = [encoder(part()) for part in opened.readers(encoder.columns)]
    unseen = sum(sum(part.remarks.unseen.get(variable.name, {}).values()) for part in parts)
    truth = np.concatenate([part.codes[0] for part in parts])
    return Tally.of(variable, probabilities, truth, unseen)


def _whole(model: Any, data: Any, target: str | None, reading: dict[str, Any]) -> Tally:
    """For sequences, and for users' own models, which get the data as it was given."""
    if target is None:
        logs = np.asarray(model.log_likelihood(data, **reading), np.float64)
        if logs.ndim:
            return Tally.of_logs(logs)
        layout = (frames.arrange if frames.is_frame(data) else stack)(data)[1]
        return Tally(None, layout.steps, float(logs))
    opened = open_table(data)
    _check_has(opened, target)
    answers = read_table(model.predict_proba(data, [target]))
    columns = [column for column in answers.get_columns() if column.name.startswith(f"{target}=")]
    if not columns:
        raise BeliefnetError(f'predict_proba must give a column "{target}=STATE" for each state')
    states = tuple(column.name.removeprefix(f"{target}=") for column in columns)
    probabilities = np.stack([column.to_numpy() for column in columns], axis=1, dtype=np.float64)
    return _against_truth(Variable(target, states, learned=True), probabilities, opened)
