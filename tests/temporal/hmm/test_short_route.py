"""A short array gets the answers and the messages of the general route, which an option forces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import beliefnet as bn

pytestmark = pytest.mark.kernels
SYMBOLS = bn.Categorical([[0.7, 0.3, 0], [0.1, 0.2, 0.7]])


def model(emission, **options):
    return bn.HMM([0.4, 0.6], [[0.9, 0.1], [0.3, 0.7]], emission, ["a", "b"], **options)


def assert_same(hmm, y):
    for verb in (hmm.filter, hmm.smooth):
        found, expected = verb(y), verb(y, time=False)
        assert_allclose(found.probabilities, expected.probabilities, atol=1e-14)
        assert found.log_likelihood == pytest.approx(expected.log_likelihood)
    assert hmm.log_likelihood(y) == pytest.approx(expected.log_likelihood)
    found, expected = hmm.decode(y), hmm.decode(y, time=False)
    assert_array_equal(found[0].path, expected.path)
    assert found.log_probability == pytest.approx(expected.log_probability)


@pytest.mark.parametrize("steps", [1, 70])
@pytest.mark.parametrize(
    "emission",
    [SYMBOLS, bn.Poisson([1, 5]), bn.Gaussian([[0, 1], [1, 3]], np.ones((2, 2)))],
    ids=["symbols", "counts", "numbers"],
)
def test_plain_arrays_take_it(emission, steps):
    hmm = model(emission)
    y = hmm.sample(steps).observations[::-1]
    assert hmm._short.beliefs(y, True) is not None
    assert_same(hmm, y)


@pytest.mark.parametrize(
    ("hmm", "y"),
    [
        (model(bn.Categorical(SYMBOLS.table, [0, 2, 1])), [0, 1, 2, 2]),
        (model(SYMBOLS, min_duration=3), [0, 2, 0, 0]),
        (model(bn.Gaussian([0, 1], [1, 1])), [0, np.nan, 2]),
        (model(bn.Gaussian([0, 1], [1, 1])), np.zeros(0)),
        (bn.HMM([0.5, 0.5], np.eye(2), bn.Gaussian([0, 50], [1, 1])), [0, 50, 50]),
    ],
    ids=["labels that are not codes", "durations", "a gap", "nothing", "underflow"],
)
def test_other_arrays_are_handed_on(hmm, y):
    assert_same(hmm, np.array(y))


@pytest.mark.parametrize("verb", ["smooth", "decode"])
@pytest.mark.parametrize(
    ("hmm", "y"),
    [
        (model(SYMBOLS), [0, 3]),
        (model(SYMBOLS), [0, -1]),
        (model(SYMBOLS), [0, 2**32]),
        (model(bn.Independent([bn.Poisson([1, 5])])), [1, 0.5]),
        (model(bn.Gaussian([0, 1], [1, 1])), [0, np.inf]),
        (bn.HMM([1, 0], np.eye(2), SYMBOLS), [0, 2]),
    ],
)
def test_mistakes_are_refused(hmm, y, verb):
    with pytest.raises(bn.BeliefnetError):
        getattr(hmm, verb)(np.array(y))
