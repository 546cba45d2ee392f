"""An emission from outside the package, as one class, against the enumeration of paths."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import beliefnet as bn
from beliefnet.core.protocols import Generative, SequenceModel

pytestmark = pytest.mark.filterwarnings("error")


class Waits(bn.Emission):
    kind = "waits"

    def __init__(self, rates):
        super().__init__(rates=rates)

    @classmethod
    def blank(cls, size, rows, settings):
        return cls(np.ones(size))

    def log_likelihoods(self, rows):
        return np.where(np.isnan(rows), 0, np.log(self.rates) - rows * self.rates)

    def statistics(self, rows, weights):
        seen = ~np.isnan(rows[:, 0])
        return weights[seen].sum(axis=0), rows[seen, 0] @ weights[seen]

    def maximised(self, statistics, settings):
        return Waits(statistics[0] / statistics[1])

    def expected(self):
        return 1 / self.rates[:, None]

    def draw(self, states, rng):
        return rng.exponential(self.expected()[states])


TRUTH = bn.HMM([0.6, 0.4], [[0.95, 0.05], [0.1, 0.9]], Waits([2, 0.1]))


def test_smoothing_and_one_step_of_fitting():
    y = np.array([0.3, 7.0, np.nan, 12.0, 0.9, 0.1])
    paths = np.array(list(itertools.product(range(2), repeat=len(y))))
    weights = TRUTH.start[paths[:, 0]] * TRUTH.transition[paths[:, :-1], paths[:, 1:]].prod(1)
    weights *= np.nanprod(stats.expon.pdf(y, scale=1 / TRUTH.emission.rates[paths]), axis=1)
    beliefs = np.array([np.bincount(column, weights) for column in paths.T]) / weights.sum()
    assert_allclose(TRUTH.smooth(y).probabilities, beliefs)
    assert TRUTH.decode(y).path.tolist() == paths[weights.argmax()].tolist()
    live = TRUTH.online()
    assert_allclose([live.update(value) for value in y][-1], beliefs[-1])
    assert live.log_likelihood == pytest.approx(np.log(weights.sum()))
    seen = ~np.isnan(y)
    rates = beliefs[seen].sum(axis=0) / (y[seen] @ beliefs[seen])
    assert_allclose(TRUTH.fit(y, max_iter=1).emission.rates, rates)


@pytest.mark.parametrize("emission", [Waits, "waits"])
def test_learning_from_nothing_and_saving(emission, tmp_path):
    states, y = TRUTH.sample(3000)
    assert y[states == 1].mean() == pytest.approx(10, rel=0.1)
    hmm = bn.HMM.learn(y, emission=emission, restarts=2, tol=1e-6)
    assert_allclose(hmm.emission.rates, TRUTH.emission.rates, rtol=0.1)
    assert hmm.free_parameters == 1 + 2 + 2
    assert "mean y" in str(hmm)
    hmm.save(tmp_path / "waits.json")
    assert bn.load(tmp_path / "waits.json") == hmm


def test_other_calls_take_it():
    y = TRUTH.sample(300).observations
    assert bn.segment(y, 2, Waits, restarts=1).model.emission.kind == "waits"
    assert TRUTH.fit(y, restarts=3).log_likelihood(y) > TRUTH.log_likelihood(y)
    assert isinstance(TRUTH, SequenceModel) and isinstance(TRUTH, Generative)
    assert next(TRUTH.sample_tables(300))["y"].to_list() == y.tolist()
    with pytest.raises(bn.DataError, match="2 columns"):
        bn.HMM.learn(np.ones((9, 2)), 2, Waits)


def test_a_subclass_of_a_built_in_emission_is_fitted():
    class Calls(bn.Poisson):
        kind = "calls"

    assert bn.HMM([1], [[1]], Calls([1])).fit([2, 4]).emission == Calls([3])


def test_a_kind_belongs_to_one_class():
    with pytest.raises(bn.ModelError, match="already belongs to Poisson"):

        class Other(Waits):
            kind = "poisson"
