"""Whether rows that are alike have outcomes under different treatments, and so can be compared."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.causal.doors import Assignment, Response
from beliefnet.causal.study import Estimand, Study
from beliefnet.core.errors import DataError
from beliefnet.core.types import Floats

_UNLIKELY = 0.1  # a chance of a value that is below this share of its usual one
_MOST_UNMATCHED = 0.05  # share of the population with such a chance
_LEAST_EFFECTIVE = 0.2  # share of a value's cases that its weighted rows are still worth
_LEAST_FREE = 0.05  # share of a number's variance that the covariates leave
_HOPELESS = 0.001  # a share of matched rows, or of variance, that leaves nothing to compare
_FEWEST_CASES = 3  # of a value in a group, for a level, a slope and an error


class _Event(NamedTuple):
    """What rows of every kind need a chance of: a value of the treatment, or an outcome."""

    name: str
    chances: Floats
    usual: float
    """Its share among the rows."""
    weights: Floats
    """Those of the rows where it happened, and zero elsewhere."""
    tilt: Floats
    """What makes those rows stand for the others."""


def check_cells(study: Study, estimand: Estimand) -> None:
    """Refuse to compare a value of the treatment that has hardly any outcomes in some group."""
    codes, groups = study.columns[study.treatment.name].codes, study.groups
    cases = np.zeros((len(study.treatment.states), len(study.by.states) if study.by else 1))
    known = study.seen & (codes >= 0) & (groups >= 0)
    np.add.at(cases, (codes[known], groups[known]), (study.weights / study.draws)[known])
    for value in np.unique(estimand.pairs) if estimand.pairs else [0]:
        if cases[value].min() < _FEWEST_CASES:
            name, label = study.treatment.name, study.treatment.states[value]
            which = f"{name}={label}" if estimand.pairs else name
            if study.by:
                which += f" and {study.by.name}={study.by.states[cases[value].argmin()]}"
            raise DataError(
                f"too few rows with {which!r} have an outcome; merge rare labels, name the "
                "`treated` value and the `baseline`, or say that the treatment is `numeric`"
            )


def poor_overlap(
    study: Study, estimand: Estimand, assignment: Assignment, response: Response
) -> list[str]:
    """The signs of it, in words."""
    name = study.treatment.name
    determined = f"the columns that are adjusted for determine {name!r}"
    if study.treatment.numeric:
        signs = _little_variance(study, assignment, determined)
    else:
        signs = _unmatched(study, estimand, _values(study, estimand, assignment), determined)
    if study.seen.all():
        return signs
    outcomes = _outcomes(study, estimand, assignment, response)
    apart = f"among the rows that have {study.outcome.name!r}, {determined}"
    return signs + _unmatched(study, estimand, outcomes, apart)


def _little_variance(study: Study, assignment: Assignment, cause: str) -> list[str]:
    name, weights = study.treatment.name, study.weights
    variance = np.cov(np.asarray(study.columns[name].numbers), aweights=weights, ddof=0)
    free = np.average(np.square(assignment.exposure[1]), weights=weights) / variance
    _check_hope(free, cause)
    sign = f"the covariates leave only {free:.1%} of the variance of {name!r}"
    return [sign] if free < _LEAST_FREE else []


def _values(study: Study, estimand: Estimand, assignment: Assignment) -> Iterator[_Event]:
    for value in np.unique(estimand.pairs):
        name = repr(f"{study.treatment.name}={study.treatment.states[value]}")
        own = study.weights * assignment.exposure[value]
        usual = own.sum() / study.weights.sum()
        yield _Event(name, assignment.chances[value], usual, own, assignment.tilt)


def _outcomes(
    study: Study, estimand: Estimand, assignment: Assignment, response: Response
) -> Iterator[_Event]:
    """Having an outcome, under each value that is compared."""
    name = f"a known {study.outcome.name!r}"
    if study.treatment.numeric:
        arms = [(name, response.chances.min(axis=0), study.weights)]
    else:
        arms = [
            (f"{name} with {value.name}", response.chances[code], value.weights)
            for code, value in zip(np.unique(estimand.pairs), _values(study, estimand, assignment))
        ]
    for label, chances, weights in arms:
        own = weights * study.seen
        yield _Event(label, chances, own.sum() / weights.sum(), own, response.tilt)


def _unmatched(study: Study, estimand: Estimand, events: Iterable[_Event], cause: str) -> list[str]:
    """The signs that some rows had little chance of an event. If all did, `cause` is why."""
    signs, matched = [], np.ones(len(study.weights), np.bool_)
    population = estimand.population(study)
    for name, chances, usual, own, tilt in events:
        likely = chances >= _UNLIKELY * usual
        matched &= likely
        unmatched = np.average(~likely, weights=population)
        if unmatched > _MOST_UNMATCHED:
            whom = "the rows" if estimand.treated is None else "the treated"
            signs.append(f"{unmatched:.0%} of {whom} had little chance of {name}")
        effective = (own @ tilt) ** 2 / (own @ np.square(tilt))
        if effective < _LEAST_EFFECTIVE * own.sum():
            signs.append(f"the {own.sum():,.0f} cases of {name} count as only {effective:,.0f}")
    _check_hope(np.average(matched, weights=population), cause)
    return signs


def _check_hope(share: float, cause: str) -> None:
    if share < _HOPELESS:
        raise DataError(f"there is no overlap: {cause}, so its effect cannot be told from theirs")
