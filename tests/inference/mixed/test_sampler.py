"""The sampler against long simulation, quadrature and closed forms."""

import numpy as np
import polars as pl
import pytest
from sampling_oracles import evidence_of, random_case, random_network, simulate, summary
from scipy import stats

import beliefnet as bn
from beliefnet.core import threads
from beliefnet.core.jit import kernel
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column, Term, columns_of
from beliefnet.graphical.scale import Scale, log_normal_between
from beliefnet.inference.mixed import special
from beliefnet.inference.mixed.records import Effort, Question

pytestmark = pytest.mark.slow

KNOTS = np.linspace(-6, 6, 25)
SKEWED = Scale(KNOTS / 2, np.exp(0.4 * KNOTS))
GRID = np.linspace(-9, 9, 180_001)


def everything(net, evidence, levels=(), **effort):
    question = Question(tuple(range(len(net.domain))), levels)
    return net.mixed.sampler.marginals(evidence, question, Effort(**effort))


def curve(parent, function):
    return Term(parent, function(KNOTS)[:, None], {parent: KNOTS})


def number(name, *terms, mean=0.0, sd=1.0, scale=None, log_sd=()):
    parents = list({term.parents[0]: None for term in (*terms, *log_sd)})
    parts = Additive(np.array([mean]), terms), Additive(np.log([sd]), log_sd)
    return bn.Numeric(name, Variable.number(name), parents, *parts, scale)


def assert_matches(post, name, values, densities, width):
    """`densities` are joint with the evidence, on a grid of this width."""
    mean = np.average(values, weights=densities)
    sd = np.sqrt(np.average((values - mean) ** 2, weights=densities))
    assert post.converged and not post.exact
    assert post[name].mean == pytest.approx(mean, abs=0.02 * sd)
    assert post[name].sd == pytest.approx(sd, rel=0.04)
    assert post.log_evidence == pytest.approx(np.log(densities.sum() * width), abs=0.02)


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(16))
def test_random_networks_agree_with_long_simulation(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, size=6)
    given = random_case(net, rng)
    log_evidence, probabilities, means, sds, effective = summary(
        net, *simulate(net, rng, 80_000, given)
    )
    found, noise = everything(net, evidence_of(net, given)), 4 / np.sqrt(effective)
    assert found.converged
    assert found.log_evidence[0] == pytest.approx(log_evidence, abs=0.02 + noise)
    assert found.probabilities[:, 0] == pytest.approx(probabilities, abs=0.005 + noise / 2)
    assert (np.isnan(found.means[:, 0]) == np.isnan(means)).all()
    assert not (abs(found.means[:, 0] - means) > (0.02 + 2 * noise) * sds + 1e-9).any()
    assert found.sds[:, 0] == pytest.approx(sds, rel=0.05 + 2 * noise, abs=1e-9, nan_ok=True)


@pytest.mark.kernels
@pytest.mark.parametrize("copies", [1, 4000])
@pytest.mark.parametrize("seed", range(4))
def test_draws_follow_the_joint_posterior(seed, copies):
    rng = np.random.default_rng(seed)
    net = random_network(rng, size=6, noise=0.3)
    given, rows = random_case(net, rng), 4000 // copies
    evidence = evidence_of(net, *[given] * rows)
    drawn = net.mixed.sampler.draws(evidence, np.full(rows, copies), Effort(), np.arange(rows))
    simulated, log_weights = simulate(net, rng, 80_000, given)
    weights = np.exp(log_weights - log_weights.max())

    def together(columns, weights):
        """The chance of each pair of events: a first state, or a number above 0."""
        events = [
            columns[v.name].numbers > 0 if v.numeric else columns[v.name].codes == 0
            for v in net.domain
        ]
        return np.array(events) * weights @ np.array(events).T / weights.sum()

    found = together(columns_of(net.domain, drawn.codes, drawn.numbers), np.ones(4000))
    assert found == pytest.approx(together(simulated, weights), abs=0.03)
    for variable, numbers in zip(net.numeric, drawn.numbers):
        scale = net.distribution(variable.name).scale
        assert not (scale and scale.step and (numbers % scale.step > 0).any())


def test_standard_errors_are_honest():
    scores = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        net = random_network(rng, noise=0.2)
        evidence = evidence_of(net, random_case(net, rng))
        truth = everything(net, evidence, samples=1 << 16, seed=99)
        for run in range(10):
            found = everything(net, evidence, samples=1024, seed=run)
            for name, errors in [
                ("probabilities", found.probability_errors),
                ("means", found.mean_errors),
                ("log_evidence", found.log_evidence_errors),
            ]:
                misses = getattr(found, name) - getattr(truth, name)
                scores += list(misses[errors > 0] / errors[errors > 0])
    assert 0.6 < np.std(scores) < 1.4
    assert np.mean(np.abs(scores) > 3) < 0.03


@pytest.mark.parametrize(
    ("child", "value"),
    [
        (number("y", curve("x", np.square), sd=0.01), 3.1),  # two narrow modes
        (number("y", curve("x", np.square), sd=0.2), 25.0),  # both far out
        (number("y", curve("x", lambda x: np.sin(2 * x)), sd=0.02), 0.5),  # many
        (number("y", log_sd=(curve("x", lambda x: 1.5 * x),)), 300.0),  # a funnel
        (
            number(
                "y", curve("x", np.negative), sd=0.3, scale=Scale([-3, -2, 0, 1], [-1, 0, 0, 1])
            ),
            0.0,
        ),
    ],
)
def test_hard_likelihoods_of_one_number(child, value):
    post = bn.Network([number("x", mean=0.4), child]).query("x", {"y": value})
    zeros = np.zeros(len(GRID), int)
    logs = child.log_likelihood({"x": Column(zeros, GRID), "y": Column(zeros, zeros + value)})
    densities = stats.norm.pdf(GRID, 0.4) * np.exp(logs)
    assert_matches(post, "x", GRID, densities, 1e-4)
    cdf = densities.cumsum() / densities.sum()
    for level in (0.1, 0.5, 0.9):
        assert np.interp(post["x"].quantile(level), GRID, cdf) == pytest.approx(level, abs=0.02)


@pytest.mark.parametrize("total", [2.5, 9.0])
@pytest.mark.parametrize("sd", [1e-3, 1e-8, 0.0])
def test_a_sum_of_skewed_numbers(sd, total):
    parts = [number("a", scale=SKEWED), number("b", scale=SKEWED)]
    net = bn.Network([*parts, bn.Normal("total", 0, sd, {"a": 1, "b": 1})])
    a = np.linspace(-1, 12, 13_001)
    logs = sum(SKEWED.log_likelihood(x, 0 * a, 0 * a + 1) for x in (a, total - a))
    assert_matches(net.query("a", {"total": total}), "a", a, np.exp(logs), 1e-3)


def test_a_ridge_that_cannot_be_followed_is_not_called_converged():
    parts = [number("a", scale=SKEWED), number("b", scale=SKEWED)]
    total, reading = (
        bn.Normal("total", 0, 0, {"a": 1, "b": 1}),
        bn.Normal("y", 0, 1e-6, {"total": 1}),
    )
    net = bn.Network([*parts, total, reading])
    for seed in range(3):
        assert not everything(net, net.mixed.case({"y": 9.0}), samples=1 << 15, seed=seed).converged
    with pytest.warns(UserWarning, match="too few"):
        net.sample(300, given={"y": 9.0}, seed=0)


@pytest.mark.parametrize(
    ("given", "likelihood"),
    [
        ({"x5": 40.0}, None),
        ({"x5": bn.Between(25, 26), "x0": 0.0}, None),
        ({"x3": 1.0, "alarm": "on"}, {"class": [0.2, 0, 1]}),
    ],
)
def test_agrees_with_closed_forms(given, likelihood):
    """Correlations of 0.997 below a hidden class, and evidence far out."""
    net = bn.Network(
        [
            bn.Table("class", list("abc"), [0.7, 0.299, 0.001]),
            bn.NoisyOr("alarm", ["off", "on"], [[0.1, 0.5, 0.9]], ["class"], leak=0.01),
            bn.Normal("x0", [0, 1, 2], [1, 1.5, 2], parents=["class"]),
            *(bn.Normal(f"x{i + 1}", [0, 0.1, 0], 0.08, {f"x{i}": 1}, ["class"]) for i in range(5)),
        ]
    )
    evidence = net.mixed.case(given, likelihood)
    truth = net.mixed.marginals(evidence, range(len(net.domain)))
    found = everything(net, evidence)
    assert truth.exact.all() and found.converged
    assert found.log_evidence == pytest.approx(truth.log_evidence, abs=0.02)
    assert found.probabilities == pytest.approx(truth.probabilities, abs=0.005)
    assert (abs(found.means - truth.means) <= 0.02 * truth.sds + 1e-9).all()


def test_a_target_with_a_hundred_parents():
    slopes, names = np.random.default_rng(0).normal(0, 0.4, 100), [f"x{i}" for i in range(100)]
    target = bn.Softmax("y", ["no", "yes"], [[0, slope] for slope in slopes], names, [0, -9])
    net = bn.Network([*map(bn.Normal, names), target])
    post = net.query("x0", dict.fromkeys(names[50:], 0.0) | {"y": "yes"})
    # The score is normal, and x0 depends on y through it alone.
    spread = np.linalg.norm(slopes[:50])
    densities = stats.norm.pdf(GRID) * stats.logistic.cdf(spread * GRID - 9)
    mean = np.average(GRID, weights=densities) * slopes[0] / spread
    assert post.converged and post["x0"].mean == pytest.approx(mean, abs=0.02)
    log_evidence = np.log(densities.sum() * 1e-4) + 50 * stats.norm.logpdf(0)
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.02)


@pytest.mark.kernels
def test_a_row_depends_neither_on_the_others_nor_on_the_threads():
    rng = np.random.default_rng(1)
    net = random_network(rng)
    evidence = evidence_of(net, *(random_case(net, rng, 0.6) for _ in range(30)))
    many = evidence.take(np.arange(600) % 30)
    found = everything(net, many, (0.5,), samples=64)
    drawn = net.mixed.sampler.draws(many, np.full(600, 2), Effort(), np.arange(600))
    for row in (599, 17):
        alone = many.take(np.array([row]))
        with threads.serial():
            own = everything(net, alone, (0.5,), samples=64)
            own_draws = net.mixed.sampler.draws(alone, np.array([2]), Effort(), np.array([row]))
        for name in ("log_evidence", "probabilities", "means", "quantiles"):
            np.testing.assert_array_equal(
                getattr(own, name)[..., 0], getattr(found, name)[..., row]
            )
        np.testing.assert_array_equal(own_draws.numbers, drawn.numbers[:, 2 * row : 2 * row + 2])


def test_an_impossible_row_spoils_no_other():
    switch = bn.Softmax("switch", ["off", "on"], [[0, 1]], ["x"])
    lamp = bn.Table("lamp", ["dark", "lit"], [[1, 0], [1, 0]], ["switch"])
    net = bn.Network([bn.Normal("x"), switch, lamp])
    evidence = evidence_of(net, {"lamp": (1,)}, {"lamp": (0,)})
    found = everything(net, evidence)
    assert np.isnan(found.log_evidence[0]) and np.isnan(found.means[0, 0]) and not found.converged
    assert found.log_evidence[1] == pytest.approx(0, abs=0.02)
    drawn = net.mixed.sampler.draws(evidence, np.array([1, 1]), Effort(), np.arange(2))
    assert np.isnan(drawn.numbers[0]).tolist() == [True, False]


@kernel
def cut_normal(p, low, high):
    log_mass = special.log_between(low, high)
    return log_mass, special.quantile_between(p, low, high), special.exp(log_mass), special.log(p)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("low", "high"),
    [(-np.inf, np.inf), (-1, 2), (1, 1.01), (6, np.inf), (-np.inf, -45), (200, 200.5)],
)
@pytest.mark.parametrize("p", [1e-6, 0.3, 0.99])
def test_cut_normals_agree_with_scipy(p, low, high):
    log_mass = float(log_normal_between(np.float64(low), np.float64(high)))
    expected = log_mass, stats.truncnorm.ppf(p, low, high), np.exp(log_mass), np.log(p)
    assert cut_normal(p, float(low), float(high)) == pytest.approx(expected, rel=1e-7, abs=1e-300)


@pytest.mark.kernels
@pytest.mark.parametrize("states", [100, 300, 3000])
def test_a_label_with_many_states_above_a_date(states):
    """Past 64 states there is no merged curve, and past 128 no look-ahead."""
    offsets = 1.7e9 + np.random.default_rng(0).normal(0, 1, states)
    net = bn.Network(
        [
            bn.Table("id", list(range(states)), np.full(states, 1 / states)),
            bn.Normal("sent", offsets, 1, parents=["id"]),
            bn.Normal("read", 60, 0.5, {"sent": 1}),
        ]
    )
    evidence = net.mixed.case({"read": 1.7e9 + 62})
    truth, found = (
        net.mixed.marginals(evidence, range(3), (0.9,)),
        everything(net, evidence, (0.9,)),
    )
    assert truth.exact.all() and found.converged
    assert found.probabilities == pytest.approx(truth.probabilities, abs=0.005)
    assert found.means == pytest.approx(truth.means, abs=0.01)
    assert found.sds == pytest.approx(truth.sds, abs=0.01)
    assert found.quantiles == pytest.approx(truth.quantiles, abs=0.03)


def assert_finds_the_mass(child, value):
    post = bn.Network([number("x", mean=0.4), child]).query("x", {"y": value})
    grid = np.arange(-7, 8, 2e-5)
    zeros = np.zeros(len(grid), int)
    logs = child.log_likelihood({"x": Column(zeros, grid), "y": Column(zeros, zeros + value)})
    masses = stats.norm.pdf(grid, 0.4) * np.exp(logs) * 2e-5
    assert post.log_evidence == pytest.approx(np.log(masses.sum()), abs=0.03)
    assert post["x"].mean == pytest.approx(np.average(grid, weights=masses), abs=0.03)


@pytest.mark.parametrize("value", [-1.5, -0.7, 0.1, 1.3, 2.1, 2.9, 4.5])
@pytest.mark.parametrize("growth", [0, 1])
def test_a_sharp_mode_and_the_broad_region_outside_the_data_are_both_found(value, growth):
    line, spread = curve("x", lambda x: x + x**3 / 20), curve("x", lambda x: growth * np.sin(3 * x))
    child = number("y", line, sd=1e-4, log_sd=(spread,))
    child = child.changed(ranges={"x": (-1.5, 2, 5)})
    assert_finds_the_mass(child, value)


@pytest.mark.parametrize("value", [-1.75, 1.75])
def test_the_mass_just_outside_the_data_is_found_beside_a_sharp_mode_with_any_seed(value):
    child = number("y", curve("x", lambda x: x), sd=1e-3).changed(ranges={"x": (-1.8, 1.8, 3.6)})
    net = bn.Network([number("x"), child])
    sds = np.hypot(1e-3, np.clip(np.abs(GRID) - 1.8, 0, 3.6))
    densities = stats.norm.pdf(GRID) * stats.norm.pdf(value, GRID, sds)
    for seed in range(10):
        post = net.query("x", {"y": value}, seed=seed)
        assert post.log_evidence == pytest.approx(np.log(densities.sum() * 1e-4), abs=0.02)
        assert post["x"].mean == pytest.approx(np.average(GRID, weights=densities), abs=0.01)


def spiked(town):
    """A term with an offset for each of many values, which reaches 3 at this one alone."""
    knots = np.sort(np.random.default_rng(0).normal(0.4, 1, 3000))
    offsets = np.exp(-np.square(knots) / 9) * 2  # a smooth rival, six deviations short
    offsets[town] = 3
    return Term("x", np.pad(offsets, 1)[:, None], {"x": np.r_[-50, knots, 50]})


@pytest.mark.parametrize("town", [300, 2700])
def test_a_number_is_found_among_the_spikes_of_a_term_with_an_offset_for_each_value(town):
    assert_finds_the_mass(number("y", spiked(town), sd=0.15), 3.0)


@pytest.mark.parametrize("town", [300, 1500, 2700])
def test_a_gap_in_the_row_before_does_not_hide_a_spike(town):
    term, flat = spiked(town), Term("w", np.zeros((4000, 1)), {"w": np.linspace(-5, 5, 4000)})
    net = bn.Network([number("x", mean=0.4), number("y", term, flat, sd=0.15), number("w")])
    rows = evidence_of(net, {"y": (0, 3.0), "x": (0, 0.0)}, {"y": (0, 3.0), "w": (0, 0.0)})
    found, alone = everything(net, rows), everything(net, rows.take(np.array([1])))
    assert found.means[0, 1] == pytest.approx(term.knots["x"][town + 1], abs=0.03)
    assert found.log_evidence[1] == alone.log_evidence[0]


def test_the_search_among_spikes_takes_nothing_from_the_row_before():
    offsets = Term("z", np.linspace(-1, 1, 200)[:, None])
    wide = bn.Table("z", range(200), np.full(200, 1 / 200))
    net = bn.Network([wide, number("x"), number("y", spiked(300), offsets, sd=0.15)])
    rows = evidence_of(net, *({"y": (0, y)} for y in (3.0, 2.0, 2.5, 3.5)))
    found = everything(net, rows, samples=64)
    for row in range(4):
        alone = everything(net, rows.take(np.array([row])), samples=64)
        assert found.log_evidence[row] == alone.log_evidence[0]


def test_a_number_that_is_all_but_fixed_takes_few_samples():
    rng = np.random.default_rng(2)
    group, noise = rng.integers(8, size=500), rng.uniform(-1, 1, 500)
    base = rng.normal(size=8)[group] + noise
    table = pl.DataFrame({"e": noise, "g": [f"g{k}" for k in group], "base": base})
    table = table.with_columns(y=2 * base + noise)
    net = bn.learn(table)
    for row in table[:10].iter_rows(named=True):
        truth = row.pop("base")
        post = net.query("base", row)
        assert post["base"].mean == pytest.approx(truth, abs=1e-3)
        assert post.exact or post.diagnostics.iterations <= 2048
