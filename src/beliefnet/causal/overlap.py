"""Whether rows that are alike came by different treatments, without which none can be compared."""

import numpy as np

from beliefnet.causal.doors import Assignment
from beliefnet.causal.study import Estimand, Study
from beliefnet.core.errors import DataError

_UNLIKELY = 0.1  # a chance of a value that is below this share of its usual one
_MOST_UNMATCHED = 0.05  # share of the population with such a chance
_LEAST_EFFECTIVE = 0.2  # share of a value's cases that its weighted rows are still worth
_LEAST_FREE = 0.05  # share of a number's variance that the covariates leave
_HOPELESS = 0.001  # a share of matched rows, or of variance, that leaves nothing to compare
_FEWEST_CASES = 3  # of a value in a group, for a level, a slope and an error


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


def poor_overlap(study: Study, estimand: Estimand, assignment: Assignment) -> list[str]:
    """The signs of it, in words."""
    name, weights = study.treatment.name, study.weights
    if study.treatment.numeric:
        variance = np.cov(np.asarray(study.columns[name].numbers), aweights=weights, ddof=0)
        free = np.average(np.square(assignment.exposure[1]), weights=weights) / variance
        _check_hope(name, free)
        sign = f"the covariates leave only {free:.1%} of the variance of {name!r}"
        return [sign] if free < _LEAST_FREE else []

    signs, matched = [], np.ones(len(weights), np.bool_)
    population = estimand.population(study)
    for value in np.unique(estimand.pairs):
        label, own = f"{name}={study.treatment.states[value]}", weights * assignment.exposure[value]
        likely = assignment.chances[value] >= _UNLIKELY * own.sum() / weights.sum()
        matched &= likely
        unmatched = np.average(~likely, weights=population)
        if unmatched > _MOST_UNMATCHED:
            whom = "the rows" if estimand.treated is None else "the treated"
            signs.append(f"{unmatched:.0%} of {whom} had little chance of {label!r}")
        effective = (own @ assignment.tilt) ** 2 / (own @ np.square(assignment.tilt))
        if effective < _LEAST_EFFECTIVE * own.sum():
            signs.append(f"the {own.sum():,.0f} cases of {label!r} count as only {effective:,.0f}")
    _check_hope(name, np.average(matched, weights=population))
    return signs


def _check_hope(name: str, share: float) -> None:
    if share < _HOPELESS:
        raise DataError(
            f"there is no overlap: the columns that are adjusted for determine {name!r}, so its "
            "effect cannot be told from theirs"
        )
