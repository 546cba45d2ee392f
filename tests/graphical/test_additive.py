"""Terms, scales and the nodes that are made of them, against SciPy and simulation."""

import numpy as np
import pytest
from scipy import integrate, interpolate, stats

import beliefnet as bn
from beliefnet.graphical.additive import Additive, Column, merged
from beliefnet.graphical.scale import Scale, log_normal_between

RNG = np.random.default_rng(0)
KNOTS = {"x": [-1.0, 0, 2], "z": [0.0, 1, 3, 4]}
COLUMNS = {name: Column(np.zeros(50, np.int16), RNG.normal(1, 3, 50)) for name in KNOTS}


def test_a_pair_is_bilinear_between_its_knots_and_past_them():
    values = RNG.normal(size=(3, 4, 2))
    oracle = interpolate.RegularGridInterpolator(
        tuple(KNOTS.values()), values, bounds_error=False, fill_value=None
    )
    points = np.transpose([column.numbers for column in COLUMNS.values()])
    assert bn.Term(["x", "z"], values, KNOTS)(COLUMNS) == pytest.approx(oracle(points))


def test_words_follow_the_knots():
    term = bn.Term("x", [[0], [1], [3], [70], [80]], {"x": KNOTS["x"]})
    column = Column(np.array([2, 0, 1]), np.array([np.nan, 1, np.nan]))
    assert term({"x": column}).ravel().tolist() == [80, 2, 70]


def test_merged_terms_have_the_same_sum():
    knots = (KNOTS["x"], [-3, 0.5, 1, 9], KNOTS["x"])
    terms = tuple(bn.Term("x", RNG.normal(size=(len(own), 1)), {"x": own}) for own in knots)
    (one,) = merged(terms)
    assert one(COLUMNS) == pytest.approx(Additive(np.zeros(1), terms)(COLUMNS))


@pytest.mark.parametrize("step", [0, 0.01, 1])
def test_a_scale_has_the_moments_of_its_draws_and_a_likelihood_that_sums_to_one(step):
    scale = Scale([-9, -8, 0, 1, 2], [-1, 0, 0, 3, 10], step)
    draws = scale(stats.norm(0.3, 0.8).ppf((np.arange(200_000) + 0.5) / 200_000))
    assert scale.moments(0.3, 0.8) == pytest.approx((draws.mean(), draws.var()), rel=1e-3)

    def density(values):
        return np.exp(scale.log_likelihood(np.asarray(values), 0.3, 0.8))

    if step:
        total = density(np.arange(-5, 60, step)).sum() * step
    else:
        total = density(0.0) + integrate.quad(density, 0, 60, points=[3])[0]
    assert total == pytest.approx(1)


def test_the_probability_of_an_interval_keeps_its_digits_in_the_tails():
    low, high = np.array([-1, 40, -41, 30.0]), np.array([2, 41, -40, 30 + 2.0**-30])
    tail = stats.norm.logsf(40)
    expected = [np.log(0.8185946141203637), tail, tail, stats.norm.logpdf(30) - 30 * np.log(2)]
    assert log_normal_between(low, high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("child", "message"),
    [
        (lambda: bn.Table("y", [0, 1], [[0.5, 0.5]], ["x"]), "parents must be labels"),
        (lambda: bn.Normal("y", parents=["x"]), "give 'y' a slope"),
        (lambda: bn.Normal("y", slopes={"g": 1}), "cannot have a slope"),
        (lambda: bn.Normal("y", intercept=[1, 2, 3], parents=["g"]), r"need \(2,\)"),
        (lambda: bn.Normal("y", sd=-1), "negative"),
        (lambda: bn.Softmax("y", [0, 1], [[[0, 1]]], ["x"]), "needs knots"),
    ],
)
def test_a_node_that_does_not_fit_its_parents_is_refused(child, message):
    with pytest.raises(bn.ModelError, match=message):
        bn.Network([bn.Normal("x"), bn.Table("g", ["a", "b"], [0.5, 0.5]), child()])


def test_a_description_shows_the_ranges():
    mean = Additive(np.zeros(1), (bn.Term.line("x", np.ones(1)),))
    y = bn.Numeric("y", bn.Variable.number("y"), ["x"], mean, 0, ranges={"x": [-1, 2, 5]})
    shown = bn.Network([bn.Normal("x"), y]).describe("y")
    assert shown.splitlines()[-1].split() == ["x", "-1", "2", "5"]
