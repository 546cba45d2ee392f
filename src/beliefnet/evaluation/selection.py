"""Choosing among learners or models."""

from collections.abc import Iterable, Mapping
from typing import Any

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError
from beliefnet.core.protocols import RowModel
from beliefnet.core.types import Frame
from beliefnet.data.columns.frames import match_columns
from beliefnet.data.counted import check_cases
from beliefnet.data.source import column_names
from beliefnet.evaluation.measure import SEQUENCE_OPTIONS
from beliefnet.evaluation.trial import Trial
from beliefnet.evaluation.validate import cross_validate
from beliefnet.optimize.selection import Selection, highest, penalty

_CRITERIA = ("bic", "aic", "cv")


def select(
    candidates: Mapping[Any, Any] | Iterable[Any],
    data: Frame,
    target: str | None = None,
    *,
    criterion: str = "bic",
    patience: int | None = None,
    folds: int = 5,
    group: str | None = None,
    seed: int | None = 0,
    **options: Any,
) -> Selection[Any]:
    """Pick the candidate that best trades fit against simplicity.

    The result has the `best` name, its `model` for all the data, and the table of `candidates`.

    - `candidates`: learners or models, the simplest first, in a list or by their names.
    - `data`, `target`: as for `cross_validate`. With a target, the likelihood is that of it alone.
    - `criterion`: "bic" and "aic" charge the log-likelihood for the model's `free_parameters`, and
      take a model as it is. "cv" is the log-likelihood of held-out folds.
    - `patience`: stop after so many candidates that are no better.
    - `folds`, `group`, `seed`, `options`: as for `cross_validate`.
    """
    checks.one_of(criterion, "criterion", _CRITERIA)
    seed = checks.seed(seed)  # every candidate gets the same folds
    if not isinstance(candidates, Iterable) or isinstance(candidates, str):
        raise BeliefnetError("the candidates must be a dict or a list of learners or models")
    named = candidates if isinstance(candidates, Mapping) else dict(enumerate(candidates))
    if criterion != "cv" and not any(map(callable, named.values())):  # nothing is learned
        checks.keywords(options, ("weights", *SEQUENCE_OPTIONS), "select with finished models")
    patience = None if patience is None else checks.whole(patience, "patience")
    subjects: dict[Any, Any] = {}

    def attempt(name: Any) -> tuple[Any, float, int, float]:
        model = learner = named[name]
        trial = Trial(learner, data, target, group, seed, options)
        if criterion == "cv" or callable(learner):
            model = trial.learn(data, trial.weights)
        fit = trial.measure(model, data, trial.weights).result()
        subjects.setdefault(_subject(model, fit.target, data), name)
        if len(subjects) > 1:
            raise BeliefnetError(
                f"the candidates {next(iter(subjects.values()))!r} and {name!r} differ in their "
                "target, columns or bins, or in the gaps that they model, so their likelihoods "
                "cannot be compared; name a target"
            )
        parameters = getattr(model, "free_parameters", None)
        if criterion == "cv":
            held = cross_validate(
                learner, data, target, folds=folds, group=group, seed=seed, **options
            )
            return model, fit.log_likelihood, parameters or 0, held.log_likelihood
        if parameters is None:
            raise BeliefnetError(f'the candidate {name!r} has no free_parameters; use "cv"')
        if trial.weights is not None:
            check_cases(fit.cases, trial.rows)
        score = fit.log_likelihood - penalty(criterion, fit.cases) * parameters
        return model, fit.log_likelihood, parameters, score

    return highest(named, attempt, criterion, patience)


def _subject(model: Any, target: str | None, data: Frame) -> Any:
    """What a model's likelihood is the probability of."""
    if target is not None or not isinstance(model, RowModel):
        return target
    edges = {variable.name: variable.edges for variable in model.domain}
    columns = [(name, edges[name]) for name in match_columns(list(edges), column_names(data))]
    return frozenset(columns), frozenset(getattr(model, "indicators", ()))
