"""Doubly robust estimates through a back door or a front door, where only the outcome has gaps.

An estimate is the outcome node's own, plus a regression of that node's errors which is weighted by
the inverse of the treatment node's probabilities. It is right if either node is.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.causal.least_squares import FREE, LINE, LeastSquares, features_of
from beliefnet.causal.nuisance import CrossFitted, Nodes, chances_seen
from beliefnet.causal.study import Estimand, Study
from beliefnet.core.types import Floats
from beliefnet.graphical.additive import Column


class Estimate(NamedTuple):
    """Of one contrast in one group. The last axis is that of the measures."""

    values: Floats
    influence: Floats
    """What each row adds to the error."""
    baseline: Floats
    """The mean under the baseline."""


class Assignment(NamedTuple):
    """How the rows came by their treatment."""

    settings: list[Column]
    """The values that each row might have had. A number has two, a deviation from its mean."""
    chances: Floats
    """Shape (settings, rows)."""
    exposure: Floats
    """Shape (settings, rows): a label's indicators; or 1 and a number's excess over its mean."""
    tilt: Floats
    """The weights that make the rows of each value like the population."""

    @classmethod
    def of(cls, study: Study, estimand: Estimand, node: CrossFitted) -> "Assignment":
        codes, numbers = study.columns[study.treatment.name]
        ones, expected = np.ones(len(codes)), node.expected().T
        if numbers is not None:
            excess = numbers - expected[0]
            deviation = math.sqrt(np.average(np.square(excess), weights=study.weights))
            settings = [Column(codes, expected[0] + side * deviation) for side in (-1, 1)]
            return cls(settings, np.array([ones, ones]) / 2, np.array([ones, excess]), ones)
        values = np.arange(len(expected))
        exposure = (codes == values[:, None]).astype(float)
        shares = np.average(exposure, axis=1, weights=study.weights)
        tilt = _inverse(study, (expected * exposure).sum(axis=0), shares[codes])
        if estimand.treated is not None:
            tilt = np.where(codes == estimand.treated, 1, tilt * expected[estimand.treated])
        return cls([Column(np.full_like(codes, v)) for v in values], expected, exposure, tilt)


class Response(NamedTuple):
    """How the rows came to have an outcome."""

    chances: Floats
    """Shape (settings, rows): of having one, under each setting of the treatment."""
    tilt: Floats
    """The weights by which the rows that have their outcome stand for those that lack it."""

    @classmethod
    def of(cls, study: Study, assignment: Assignment) -> "Response":
        chances = chances_seen(study, [study.columns[study.treatment.name], *assignment.settings])
        usual = np.average(study.seen, weights=study.weights)
        return cls(chances[1:], study.seen * _inverse(study, chances[0], usual))


def _inverse(study: Study, chances: Floats, usual: Floats | float) -> Floats:
    """Weights for these chances, whose bound rises with the cases (Gruber and others, 2022)."""
    cases = study.weights.sum()
    return 1 / np.maximum(chances, usual * min(10 / math.sqrt(cases) / math.log1p(cases), 1))


def _predictions(study: Study, estimand: Estimand, nodes: Nodes, assignment: Assignment) -> Floats:
    """Shape (settings, rows, measures)."""
    changes = ({study.treatment.name: setting} for setting in assignment.settings)
    return np.array([nodes.outcome.expected(change) @ estimand.measures for change in changes])


def back_door(
    study: Study, estimand: Estimand, nodes: Nodes, assignment: Assignment, response: Response
) -> Iterator[Estimate]:
    predictions = _predictions(study, estimand, nodes, assignment)
    if study.treatment.numeric:  # the partially linear model (Robinson, 1988): a level and a slope
        predictions = np.array([predictions.mean(axis=0), np.zeros_like(predictions[0])])
    assignment = assignment._replace(tilt=assignment.tilt * response.tilt)
    return _adjusted(study, estimand, assignment, estimand.outcomes(study), predictions)


def _adjusted(
    study: Study, estimand: Estimand, assignment: Assignment, outcomes: Floats, predictions: Floats
) -> Iterator[Estimate]:
    """Each contrast, for all the rows and then for each group."""
    exposure, groups = assignment.exposure, study.groups
    members = groups == np.arange(groups.max() + 1)[:, None]
    cells = (exposure[:, None] * members).reshape(-1, len(groups))
    lines, penalties = features_of(study, study.adjusted)
    features = np.vstack([cells, lines], dtype=np.float32)
    penalties = np.append(FREE * np.square(exposure).mean(axis=1).repeat(len(members)), penalties)
    errors = outcomes - np.einsum("sr,srm->rm", exposure, predictions)
    fit = LeastSquares(study, features, penalties, errors, assignment.tilt)

    by_cell = fit.coefficients[: len(cells)].reshape(len(exposure), len(members), -1)
    potential = predictions + by_cell[:, groups]  # but for the lines, which all settings share
    shared = fit.combined(fit.coefficients * (np.arange(len(features)) >= len(cells))[:, None])
    each = np.eye(len(exposure))
    contrasts = [(each[value] - each[base], base) for value, base in estimand.pairs]
    population = estimand.population(study)
    for weights in [population, *(population * members if study.by else ())]:
        shares = weights / weights.sum()
        for contrast, base in contrasts or [(each[1], 0)]:
            effects = np.tensordot(contrast, potential, 1)
            values = shares @ effects
            functional = np.append(np.outer(contrast, members @ shares), np.zeros(len(lines)))
            influence = fit.influence(functional) + shares[:, None] * (effects - values)
            yield Estimate(values, influence, shares @ (potential[base] + shared))


def front_door(
    study: Study, estimand: Estimand, nodes: Nodes, assignment: Assignment, response: Response
) -> Iterator[Estimate]:
    """The treatment's effect on what the mediators would make of the outcome, if they were set."""
    predictions = _predictions(study, estimand, nodes, assignment)
    if estimand.treated is None:
        carried = np.einsum("sr,srm->rm", assignment.chances, predictions)
    else:
        carried = predictions[estimand.treated]
    fit, count = _mediators_regression(study, estimand, nodes, response)
    mediators = fit.features[:count]
    carried += mediators.T @ fit.coefficients[:count] + fit.coefficients[count]
    outcomes, measures = np.hstack([carried, mediators.T]), carried.shape[1]
    nothing = np.zeros((len(assignment.settings), *outcomes.shape))
    for values, influence, baseline in _adjusted(study, estimand, assignment, outcomes, nothing):
        # The effects on the mediators' features say how much their coefficients' errors matter.
        functional = np.append(values[measures:], np.zeros(len(fit.features) - count))
        influence = influence[:, :measures] + fit.influence(functional)
        yield Estimate(values[:measures], influence, baseline[:measures])


def _mediators_regression(
    study: Study, estimand: Estimand, nodes: Nodes, response: Response
) -> tuple[LeastSquares, int]:
    """Of the outcome node's errors. So many features are the mediators', and then comes the 1.

    Their slopes may differ with the treatment. It is centred, so the first are the mean slopes.
    """

    def centred(features: Floats) -> Floats:
        return features - np.average(features, 1, estimand.population(study), keepdims=True)

    mediators, own = features_of(study, study.mediators)
    others, rest = features_of(study, [*study.adjusted, study.treatment])
    treatment, bends = features_of(study, [study.treatment])
    products = centred(treatment[bends == LINE])[:, None] * centred(mediators)
    blocks = [mediators, np.ones(len(study.weights)), centred(others), *products]
    penalties = np.concatenate([own, [FREE], rest, *[own] * len(products)])
    errors = estimand.outcomes(study) - nodes.outcome.expected() @ estimand.measures
    fit = LeastSquares(study, np.vstack(blocks), penalties, errors, response.tilt)
    return fit, len(mediators)
