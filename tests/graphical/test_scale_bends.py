"""A value that lies exactly on a bend of a scale is an ordinary number."""

import numpy as np
from scipy.stats import norm

from beliefnet.graphical.scale import Scale


def test_a_value_on_a_bend_has_a_density():
    rng = np.random.default_rng(0)
    scale = Scale(np.linspace(-3.3, 3.3, 200), np.sort(rng.normal(size=200)))
    bends, latent = scale.values[1:-1], scale.latent[1:-1]
    low, high = scale.interval(bends)
    np.testing.assert_array_equal(low, high)
    expected = norm.logpdf(latent) - np.log(scale.slopes[:-1])
    np.testing.assert_allclose(scale.log_likelihood(bends, np.zeros(1), np.ones(1)), expected)
