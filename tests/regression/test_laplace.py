"""Each row's left-out prediction, against fitting ridge regression again without it."""

import numpy as np
import pytest

from beliefnet.regression import laplace
from beliefnet.regression.basis import Factor, Shape
from beliefnet.regression.design import Design
from beliefnet.regression.likelihoods import Censored


@pytest.mark.parametrize(
    ("columns", "signal"), [(10, 1), (400, 1000)], ids=["few", "interpolating"]
)
def test_left_out_errors_are_those_of_fitting_again(columns, signal):
    rng, rows = np.random.default_rng(0), 60
    x = rng.normal(size=(columns, rows))
    y = rng.normal(0, signal, columns) @ x + rng.normal(size=rows)
    constant = Factor("", Shape.CONSTANT, None, np.ones((1, 1)), np.ones((1, rows)))
    design = Design([(constant, Factor("x", Shape.OFFSETS, None, np.eye(columns), x))], [], float)
    precisions, weights = np.full((1, columns), 1 / signal**2), np.ones(rows)
    covariance = laplace.Covariance(laplace.Curvature.of(design, weights[None]), precisions)
    problem = design, Censored.between(y, y), weights, precisions, covariance
    point = laplace.mode(*problem, np.zeros((1, columns)))
    found = y - laplace.left_out(design, covariance, point, weights)[0]

    errors = []
    for row in range(rows):
        rest = np.delete(x, row, axis=1)
        dual = np.linalg.solve(rest.T @ rest + np.eye(rows - 1) / signal**2, np.delete(y, row))
        errors.append(y[row] - x[:, row] @ rest @ dual)
    assert found.std() == pytest.approx(np.std(errors), rel=0.2)
