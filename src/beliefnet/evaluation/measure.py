"""Measuring one model on some data, whatever its kind."""

import operator
from dataclasses import replace
from functools import partial, reduce
from os import PathLike
from typing import Any

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError
from beliefnet.core.protocols import LinkedModel, RowModel, SequenceModel
from beliefnet.core.types import MISSING, Bools, Floats, Frame
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.open_table import OpenTable, table_in_memory
from beliefnet.data.column import codes_of
from beliefnet.data.columns.frames import find_column
from beliefnet.data.columns.remarks import collecting
from beliefnet.data.counted import tell_of_survey
from beliefnet.data.encoding import Encoder
from beliefnet.data.rowwise import piecewise
from beliefnet.data.sequences import frames
from beliefnet.data.sequences.arrays import stack
from beliefnet.data.source import open_table
from beliefnet.data.tables import read_table
from beliefnet.data.weights import Weights, weights_of, with_weights
from beliefnet.evaluation.metrics import INTERVAL_LEVEL, Residuals
from beliefnet.evaluation.results import Evaluation
from beliefnet.evaluation.tally import Tally
from beliefnet.inference.mixed.records import Evidence

SEQUENCE_OPTIONS = ("columns", "sequence", "time", "controls")
_UNWEIGHTED = (
    "the model was learned with a survey's weights, and these rows were given none; "
    "if they have any, name them with weights= or --weights"
)


@checks.public
def evaluate(
    model: Any, data: Frame, target: str | None = None, *, weights: Weights = None, **reading: Any
) -> Evaluation:
    """Measure a model on data, which should be other than what it learned from.

    With a target this gives accuracy, log loss, AUC, calibration, the confusion matrix and mean
    reciprocal rank; for a number, the RMSE, the coverage of 90% intervals and the log loss. With
    none it gives the log-likelihood.

    - `model`: any of ours, or an object with `predict_proba(frame, targets)` or
      `log_likelihood(data)`.
    - `data`: a table, which is read in chunks; for a program, facts; or sequences.
    - `target`: the column to predict; by default the one that the model was learned for.
    - `weights`: what each row counts for, as a column's name or a number for each.
    - `reading`: for sequences, `columns`, `sequence`, `time` and `controls`, as usual.
    """
    known = SEQUENCE_OPTIONS if isinstance(model, SequenceModel) else ()
    checks.keywords(reading, ("weights", *known), "evaluate")
    result = measure(model, data, target, weights, reading).result()
    if _lacks_weights(model, data, weights):
        return replace(result, notes=(*result.notes, _UNWEIGHTED))
    return result


def _lacks_weights(model: Any, data: Frame, weights: Weights) -> bool:
    """Whether a model of a survey's population is measured on rows that all count alike."""
    report = getattr(model, "report", None)
    if weights is not None or not (report and tell_of_survey(report.notes)):
        return False
    return open_table(data).rules.weights is None


def measure(
    model: Any, data: Frame, target: str | None, weights: Weights, reading: dict[str, Any]
) -> Tally:
    if isinstance(model, str | PathLike):
        raise BeliefnetError(f"expected a model, not the path {str(model)!r}; open it with bn.load")
    if weights is not None and isinstance(model, LinkedModel | SequenceModel):
        raise BeliefnetError("weights are for the rows of a table, not for steps or facts")
    if isinstance(model, LinkedModel):
        return of_program(model.held_out(data, target))[0]
    target = _own_target(model) if target is None else str(target)
    what = f"a {type(model).__name__}"
    if target is None and not hasattr(model, "log_likelihood"):
        raise BeliefnetError(f"{what} has no log_likelihood; to measure it, name a target")
    if target is not None and isinstance(model, SequenceModel) and hasattr(model, "predict"):
        return _whole_predictions(model.predict(data, **reading).to_frame(), data, target, None)
    if target is not None and not hasattr(model, "predict_proba"):
        raise BeliefnetError(f"{what} does not predict a column, so it takes no target")
    if isinstance(model, RowModel):
        return _by_chunks(model, data, target, weights)
    if target is None:
        return _whole_likelihood(model.log_likelihood(data, **reading), data, weights)
    return _whole_predictions(model.predict_proba(data, [target]), data, target, weights)


def of_program(held: Any) -> list[Tally]:
    """A tally for each fold of a program's predictions."""
    return [_of_fold(held, held.fold == fold) for fold in np.unique(held.fold)]


def _of_fold(held: Any, cases: Bools) -> Tally:
    truth = held.truth[cases]
    if not held.variable.numeric:
        return Tally.of(held.variable, held.probabilities[cases], truth, truth == MISSING)
    residuals = Residuals.of(truth, held.means[cases], held.bounds[:, cases], np.ones(len(truth)))
    logs = Tally.of_logs(held.log_likelihoods[cases])
    return replace(logs, target=held.variable.name, residuals=residuals)


def row_weights(data: Frame, weights: Weights) -> Floats | None:
    """The weight of every row of a table."""
    if weights is None:
        return None
    opened, column = with_weights(open_table(data), weights)
    assert column is not None
    batches = opened.readers([opened.names[0], column])
    return np.concatenate([weights_of(read(), column, opened.rules) for read in batches])


def _own_target(model: Any) -> str | None:
    report = getattr(model, "report", None)
    return getattr(model, "target", None) or (report.details.get("target") if report else None)


def _by_chunks(model: RowModel, data: Frame, target: str | None, weights: Weights) -> Tally:
    opened, weight = with_weights(open_table(data), weights)
    if target is None:
        tally = partial(_likelihood, model, weight)
    else:
        variables = {variable.name: variable for variable in model.domain}
        variable = variables[find_column(target, list(variables))]
        column = _truth_column(opened, variable.name)
        tally = partial(
            _numbers if variable.numeric else _predictions, model, variable, column, weight
        )
    return reduce(operator.add, piecewise(opened, tally, model.domain))


def _likelihood(model: Any, weight: str | None, chunk: OpenTable) -> Tally:
    return Tally.of_logs(model.log_likelihood(chunk), row_weights(chunk, weight))


def _predictions(
    model: RowModel, variable: Variable, column: str, weight: str | None, chunk: OpenTable
) -> Tally:
    probabilities = model.predict_proba(chunk, [variable.name]).to_numpy()
    return _against_truth(variable, probabilities, chunk, column, row_weights(chunk, weight))


def _numbers(
    net: Any, variable: Variable, column: str, weight: str | None, chunk: OpenTable
) -> Tally:
    """For a network's numeric variable. Its likelihood is the row's, over that of the rest."""
    v, row, batch = net.index(variable.name), net.numeric.index(variable), chunk.batch()
    rest = Encoder(chunk, net.domain, [variable.name], net.indicators)(batch)
    rest.remarks.tell(net.domain)
    reader = Encoder(table_in_memory({column: batch[column]}, chunk.rules), [variable])
    truth = reader(batch)
    assert rest.numbers is not None and truth.numbers is not None
    levels = (0.5 - INTERVAL_LEVEL / 2, 0.5 + INTERVAL_LEVEL / 2)
    evidence = Evidence(rest.codes, rest.numbers)
    found = net.mixed.marginals(evidence, [v], levels)
    evidence.codes[v], evidence.numbers[row] = truth.codes[0], truth.numbers[0]
    whole = net.mixed.log_evidence(evidence).log_evidence

    weights = row_weights(chunk, weight)
    weights = np.ones(len(rest)) if weights is None else weights
    known, answered = truth.codes[0] != MISSING, found.log_evidence > -np.inf
    kept = known & answered
    numbers = kept & (truth.codes[0] == 0)
    unseen = weights[reader.unread(batch, truth).get(0, [])].sum()
    residuals = Residuals.of(
        truth.numbers[0, numbers],
        found.means[0, numbers],
        found.quantiles[0][:, numbers],
        weights[numbers],
    )
    return replace(
        Tally.of_logs(whole[kept] - found.log_evidence[kept], weights[kept]),
        target=variable.name,
        unseen=unseen,
        unanswered=weights[known & ~answered].sum(),
        unlabelled=weights[~known].sum() - unseen,
        residuals=residuals,
    )


def _whole_likelihood(found: Any, data: Any, weights: Weights) -> Tally:
    """For sequences and users' own models, which give a log for each row or one for all."""
    logs = np.asarray(found, np.float64)
    if logs.ndim:
        return Tally.of_logs(logs, row_weights(data, weights))
    if weights is not None:
        raise BeliefnetError("with weights, log_likelihood must give a number for each row")
    is_table = isinstance(data, OpenTable) or frames.is_frame(data)
    _, layout = frames.arrange(data) if is_table else stack(data)
    return Tally(None, layout.steps, float(logs))


def _whole_predictions(predicted: Frame, data: Frame, target: str, weights: Weights) -> Tally:
    """For sequences and users' own models, whose states are read from their answers' names."""
    opened = open_table(data)
    column = _truth_column(opened, target)
    answers = read_table(predicted)
    names = [name for name in answers.columns if name.startswith(f"{target}=")]
    if not names:
        raise BeliefnetError(f'a target must be a label, predicted in columns "{target}=STATE"')
    states = tuple(name.removeprefix(f"{target}=") for name in names)
    probabilities = np.stack([answers[name].to_numpy() for name in names], 1, dtype=np.float64)
    variable = Variable(target, states, learned=True)
    return _against_truth(variable, probabilities, opened, column, row_weights(data, weights))


def _truth_column(opened: OpenTable, target: str) -> str:
    try:
        return find_column(target, opened.names)
    except BeliefnetError as error:
        raise DataError(f"measuring needs the true values of the target: {error}") from None


def _against_truth(
    variable: Variable, probabilities: Any, opened: OpenTable, column: str, weights: Floats | None
) -> Tally:
    with collecting():  # classes that the model never saw get a note, and not a warning
        parts = [
            codes_of(read()[column], variable, opened.rules) for read in opened.readers([column])
        ]
    truth = np.concatenate(parts).astype(np.int64)
    has_value = read_table(opened, [column]).to_series().is_not_null().to_numpy()
    return Tally.of(variable, probabilities, truth, has_value & (truth == MISSING), weights)
