"""The nodes that impute a study's gaps."""

import numpy as np
import pytest
from scipy.special import expit

from beliefnet.causal.imputers import imputers
from beliefnet.causal.nuisance import Nodes
from beliefnet.causal.reading import read_study


def test_imputers_are_neither_wider_than_their_errors_nor_shrunk_along_the_outcome():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(12, 200))
    t = rng.random(200) < expit(0.2 * x.sum(axis=0))
    table = {f"x{i}": own for i, own in enumerate(x)}
    whole = table | {"t": t, "y": x.sum(axis=0) + rng.normal(size=200)}
    study, _ = read_study(whole, "t", "y", list(table), None, None)
    nodes, unexplained = Nodes.of(study), []
    for _ in range(20):
        treatment, outcome = imputers(study, nodes, rng)
        mean, deviation = outcome.latent(study.columns)
        latent = np.mean(outcome.scale.interval(whole["y"]), axis=0)
        assert np.mean(np.square((latent - mean) / deviation)) == pytest.approx(1, abs=0.02)
        unexplained.append(t - expit(np.diff(treatment.scores(study.columns))[:, 0]))
    shrunk = t - expit(np.diff(nodes.treatment.node.scores(study.columns))[:, 0])
    assert abs(np.mean(unexplained, axis=0) @ x.sum(axis=0)) < shrunk @ x.sum(axis=0) / 3
