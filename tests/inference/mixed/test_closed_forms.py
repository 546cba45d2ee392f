"""Closed forms against enumeration, dense algebra, quadrature and published figures."""

import json
import math
from itertools import pairwise, product

import numpy as np
import pytest
from gaussian_oracles import random_gaussian_network, worlds
from oracles import grid
from scipy import integrate, special, stats

import beliefnet as bn
from beliefnet.graphical.additive import Additive, columns_of
from beliefnet.graphical.scale import Scale
from beliefnet.inference.mixed.records import Effort, Evidence
from benchmarks.networks import read_continuous

pytestmark = [pytest.mark.kernels, pytest.mark.slow]


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, rel=tolerance, abs=tolerance)


def gappy_rows(net, rows, seed, share=0.5):
    codes, numbers, *_ = net.mixed.draws(net.mixed.case({}), rows, effort=Effort(seed=seed))
    codes[np.random.default_rng(seed).random(codes.shape) < share] = -1
    numbers[codes[[net.index(v.name) for v in net.numeric]] < 0] = np.nan
    return Evidence(codes, numbers)


def findings(net, evidence, row):
    columns = columns_of(net.domain, evidence.codes[:, row], evidence.numbers[:, row])
    return {n: int(c) if x is None else x for n, (c, x) in columns.items() if c >= 0}


def stacked(found):
    """Normalised weights, then means and covariances, with the worlds on the first axis."""
    _, weights, means, covariances = map(np.array, zip(*found))
    return weights / weights.sum(), means, covariances


@pytest.mark.parametrize("seed", range(15))
def test_marginals_match_enumeration(seed):
    net = random_gaussian_network(seed)
    given = findings(net, gappy_rows(net, 1, seed), 0)
    likelihood = {"d1": np.arange(len(net.states("d1"))) + 0.5} if seed % 2 else None
    found = list(worlds(net, given, likelihood))
    weights, means, covariances = stacked(found)
    post = net.query(given=given, likelihood=likelihood)
    assert post.exact
    assert post.log_evidence == close(math.log(sum(world.weight for world in found)))
    for name in found[0].states:
        expected = np.bincount([w.states[name] for w in found], weights, len(net.states(name)))
        assert list(post[name].values()) == close(expected)
    for i, number in enumerate(post[v.name] for v in net.numeric):
        variances = covariances[:, i, i]
        assert number.mean == close(weights @ means[:, i])
        assert number.sd**2 == close(weights @ (variances + (means[:, i] - number.mean) ** 2))
        if number.sd > 0:
            below = stats.norm.cdf(number.quantile(0.8), means[:, i], np.sqrt(variances))
            assert weights @ below == close(0.8) == number.cdf(number.quantile(0.8))
    joint = net.joint(["d3", "d0"], given, likelihood=likelihood)
    expected = np.zeros_like(joint.probabilities)
    np.add.at(expected, tuple(zip(*((w.states["d3"], w.states["d0"]) for w in found))), weights)
    assert joint.probabilities == close(expected)
    best = net.most_probable(given, list(found[0].states), likelihood=likelihood)
    assert best.posterior == close(weights.max())


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_answers_as_its_rows_do_alone(seed):
    net, wanted = random_gaussian_network(seed), [5, 0, 3, 8]
    rows = gappy_rows(net, 4096, seed).take(np.arange(5000) // 2)  # some repeat a plan
    whole = net.mixed.marginals(rows, wanted, [0.3])
    quick = net.mixed.marginals(rows, wanted, [0.3], log_evidence=False)
    for row in range(0, 5000, 293):
        alone = net.mixed.marginals(rows.take([row]), wanted, [0.3])
        assert whole.log_evidence[row] == close(alone.log_evidence[0])
        for batch, name in product([whole, quick], ["probabilities", "means", "sds", "quantiles"]):
            assert getattr(batch, name)[..., row] == close(getattr(alone, name)[..., 0])


def test_rows_that_share_their_gaps_answer_as_they_do_alone():
    net = random_gaussian_network(3, labels=0, numbers=9)
    rows = gappy_rows(net, 4096, 0, share=0)
    rows.codes[:5], rows.numbers[:5] = -1, np.nan
    quick = net.mixed.marginals(rows, range(7), [0.1], log_evidence=False)
    each = net.mixed.marginals(rows, range(7), [0.1])
    for name in ("probabilities", "means", "sds", "quantiles"):
        np.testing.assert_allclose(getattr(quick, name), getattr(each, name), atol=1e-11)


@pytest.mark.parametrize("seed", range(5))
def test_expected_moments_match_enumeration(seed):
    net = random_gaussian_network(seed)
    names = [v.name for v in net.numeric]
    sink = bn.Normal("sink", net.states("d3"), slopes=dict.fromkeys(names, 1), parents=["d3"])
    net = net.replace(sink)
    rows, centres = gappy_rows(net, 3, seed), np.arange(6.0)
    rows.codes[-1], rows.numbers[-1] = 0, 1.5  # so that no number is barren
    found = net.mixed.moments(rows, np.array([1, 2, 0.5]), centres=centres)
    expected = [np.zeros_like(found.families[net.index(name)]) for name in names]
    counts = np.zeros_like(net.table("d3"))
    for row, copies in enumerate([1, 2, 0.5]):
        own = list(worlds(net, findings(net, rows, row)))
        for weight, (states, _, mean, covariance) in zip(copies * stacked(own)[0], own):
            counts[tuple(states[name] for name in (*net.parents("d3"), "d3"))] += weight
            mean, covariance = np.r_[1, mean - centres], np.pad(covariance, (1, 0))
            for total, node in zip(expected, map(net.distribution, names)):
                at = [0, *(1 + names.index(name) for name in (*node.slopes, node.name))]
                products = (np.outer(mean, mean) + covariance)[np.ix_(at, at)]
                total[tuple(states[label] for label in node.labels)] += weight * products
    for name, total in zip(names, expected):
        assert found.families[net.index(name)] == close(total)
    assert found.families[net.index("d3")] == close(counts.ravel())


def test_expected_counts_are_laid_out_as_the_entries_of_a_chain():
    causes = [bn.Table(name, [0, 1], [0.6, 0.4]) for name in "abcdefgh"]
    effects = [bn.NoisyOr(name, [0, 1], np.arange(1, 9) / 10, list("abcdefgh")) for name in "yz"]
    net = bn.Network([*effects, *causes])
    rows = gappy_rows(net, 20, 0)
    rows.codes[:3] = 1  # possible, and no node is barren
    counts = net.engine.counts(rows.codes)[1]
    for v, found in enumerate(net.mixed.moments(rows).families):
        assert found == close(counts[net.entries(v)])


@pytest.mark.parametrize("seed", range(5))
def test_draws_have_the_posterior_moments(seed):
    net = random_gaussian_network(seed)
    given = findings(net, gappy_rows(net, 1, seed, share=0.7), 0)
    weights, means, covariances = stacked(worlds(net, given))
    drawn = net.mixed.draws(net.mixed.case(given), 40_000)
    mean = weights @ means
    covariance = np.einsum("w,wij->ij", weights, covariances) + np.cov(
        means.T, aweights=weights, ddof=0
    )
    size = np.sqrt(np.diag(covariance) + 1e-9)
    assert drawn.exact.all()
    assert (drawn.numbers.mean(axis=1) - mean) / size == close(0, 0.025)
    assert (np.cov(drawn.numbers) - covariance) / np.outer(size, size) == close(0, 0.06)


def test_draws_do_not_depend_on_the_chunks():
    net = random_gaussian_network(1)
    rows, copies = gappy_rows(net, 9, 0), np.arange(9) % 3
    whole = net.mixed.draws(rows, copies)
    tail = net.mixed.draws(rows.take(np.arange(3, 9)), copies[3:], first_row=3)
    assert np.array_equal(whole.numbers[:, 3:], tail.numbers)
    assert np.array_equal(whole.codes[:, 3:], tail.codes)


def test_the_reference_networks(shared):
    folder = shared / "continuous"
    published, cases = json.loads((folder / "expected.json").read_text()).values()
    nets = {name: read_continuous(folder / f"{name}.json") for name in {c["net"] for c in cases}}
    for case in cases:
        post = nets[case["net"]].query(given=case["evidence"])
        assert post.exact
        assert post.log_evidence == close(case["log_evidence"], 1e-7)
        for name, expected in case["posterior"].items():
            own = post[name]
            found = {"mean": own.mean, "sd": own.sd} if "mean" in expected else own
            assert found == close(expected, 1e-7)
    prior, post = nets["waste"].query(), nets["waste"].query(given=published["evidence"])
    assert post["B"]["stable"] == close(published["posterior"].pop("B_stable"), 1e-4)
    assert post["F"]["intact"] == close(published["posterior"].pop("F_intact"), 1e-4)
    for answer, figures in [(prior, published["prior"]), (post, published["posterior"])]:
        for name, (mean, sd) in figures.items():
            assert answer[name].mean == pytest.approx(mean, abs=0.0051)
            assert answer[name].sd == pytest.approx(sd, abs=0.00051)


# No deviation


def test_evidence_on_a_sum_fixes_what_it_can():
    net = bn.Network(
        [
            bn.Normal("a", 1, 3),
            bn.Normal("b", 2, 4),
            bn.Normal("sum", sd=0, slopes={"a": 1, "b": 1}),
            bn.Normal("third", sd=0, slopes={"a": 1 / 3, "b": 1 / 3}),
        ]
    )
    post = net.query(given={"sum": 8})
    assert (post["a"].mean, post["a"].sd) == close((1 + 5 * 9 / 25, 12 / 5))
    assert (post["third"].mean, post["third"].sd) == (close(8 / 3), 0)
    agreeing = net.query(given={"sum": 8, "third": 8 / 3})
    assert agreeing.log_evidence in (
        close(stats.norm.logpdf(8, 3, 5)),
        close(stats.norm.logpdf(8 / 3, 1, 5 / 3)),
    )
    assert net.query(given={"a": 0.1, "b": 0.2, "sum": 0.3})["third"].mean == close(0.1)
    for given in ({"sum": 8, "third": 2.667}, {"a": 1, "b": 2, "sum": 4}):
        with pytest.raises(bn.ImpossibleEvidence):
            net.query(given=given)


def test_an_atom_outweighs_any_density_unless_it_is_ruled_out():
    net = bn.Network(
        [
            bn.Table("buys", ["no", "yes"], [1e-6, 1 - 1e-6]),
            bn.Normal("spend", [0, 0.01], [0, 0.02], parents=["buys"]),
            bn.Table("receipt", ["no", "yes"], [[1, 0], [0.5, 0.5]], ["buys"]),
        ]
    )
    assert net.query(given={"spend": 0})["buys"]["no"] == 1
    assert net.query(given={"spend": 0.001})["buys"]["no"] == 0
    post = net.query(given={"spend": 0, "receipt": "yes"})
    assert post["buys"]["yes"] == 1
    assert post.log_evidence == close(math.log((1 - 1e-6) / 2) + stats.norm.logpdf(0, 0.01, 0.02))
    spend = net.query(likelihood={"buys": [1 - 1e-6, 1e-6]})["spend"]
    assert (spend.probability(0), spend.quantile(0.5)) == (close(0.5), 0)


def test_findings_that_conflict_past_the_range_of_a_float():
    readings = [bn.Normal(name, [0, 1], 0.01, parents=["k"]) for name in "ab"]
    net = bn.Network([bn.Table("k", [0, 1], [0.5, 0.5]), *readings])
    given = {"a": 0, "b": 1.0001}
    logs = math.log(0.5) + stats.norm.logpdf([[0], [1.0001]], [0, 1], 0.01).sum(axis=0)
    post = net.query("k", given)
    assert post.log_evidence == close(special.logsumexp(logs))
    assert post["k"][1] == close(special.softmax(logs)[1])
    drawn = net.mixed.draws(net.mixed.case(given), 10_000)
    assert drawn.codes[0].mean() == close(post["k"][1], 0.02)


def test_a_vague_prior_keeps_its_digits():
    readings = [bn.Normal(name, sd=1e-3, slopes={"x": 1}) for name in "ab"]
    x = bn.Network([bn.Normal("x", 0, 1e6), *readings]).query(given={"a": 5, "b": 5.001})["x"]
    assert (x.mean, x.sd) == pytest.approx((5.0005, 1e-3 / math.sqrt(2)), rel=1e-6)


# Ranges


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (1, None), (None, -3), (60, 61), (1, 1 + 1e-7)])
def test_a_range_matches_quadrature(low, high):
    net = bn.Network(
        [
            bn.Table("k", [0, 1], [0.3, 0.7]),
            bn.Normal("x", [0, 1], [2, 2.02], parents=["k"]),
            bn.Normal("y", 1, 0.5, {"x": [-2, 0.5]}, ["k"]),
        ]
    )
    post = net.query(given={"x": bn.Between(low, high)})
    ends = (-30 if low is None else low), (30 if high is None else high)
    slopes, point = np.array([-2, 0.5]), post["y"].quantile(0.3)

    def integrand(x):
        weights, y = np.array([0.3, 0.7]) * stats.norm.pdf(x, [0, 1], [2, 2.02]), 1 + slopes * x
        spreads = (x - post["x"].mean) ** 2, 0.25 + (y - post["y"].mean) ** 2
        values = 1, [0, 1], x, y, *spreads, special.ndtr((point - y) / 0.5)
        return np.stack([(weights * value).sum(axis=-1) for value in values])

    edges = np.linspace(*ends, 41)
    mass, *rest = sum(
        integrate.fixed_quad(lambda x: integrand(x[:, None]), a, b, n=30)[0]
        for a, b in pairwise(edges)
    )
    x, y = post["x"], post["y"]
    assert post.exact
    assert post.log_evidence == close(math.log(mass), 1e-7)
    found = [post["k"][1], x.mean, y.mean, x.sd**2, y.sd**2, 0.3]
    assert found == pytest.approx(np.array(rest) / mass, rel=1e-6)
    assert (x.cdf(ends[0] - 1), x.cdf(ends[1] + 1)) == close((0, 1))
    drawn = net.mixed.draws(net.mixed.case({"x": bn.Between(low, high)}), 10_000).numbers
    assert ends[0] - 1e-12 <= drawn[0].min() <= drawn[0].max() <= ends[1] + 1e-12
    assert (drawn[1] <= point).mean() == close(0.3, 0.02)


# Additive nodes


def visits():
    """A rounded number with an atom and a word, between a number and labels."""
    curve = bn.Term("age", [[0], [1], [0.5]], {"age": [20, 50, 80]})
    by_group = bn.Term("group", [[0], [0.7]])
    return bn.Network(
        [
            bn.Normal("age", 50, 10),
            bn.Softmax("group", [0, 1], [[0, 0.05]], ["age"], [0, -2]),
            bn.Numeric(
                "visits",
                bn.Variable.number("visits", words=("never",)),
                ["age", "group"],
                Additive(np.zeros(1), (curve, by_group)),
                Additive(np.array([-0.5]), (by_group,)),
                Scale([-9, -8, 0, 1, 3], [-1, 0, 0, 3, 20], step=1),
                Additive(np.zeros(2), (bn.Term("group", [[0, -1], [0, -2]]),)),
            ),
        ]
    )


def visit_probabilities(net, age):
    """Of each whole number and then "never", by group, from the nodes' own slow likelihoods."""
    values = np.tile(np.r_[np.arange(-10.0, 150), np.nan], 2)
    codes = np.array([0 * values > 1, np.arange(len(values)) >= len(values) / 2, np.isnan(values)])
    columns = columns_of(net.domain, codes.astype(int), [np.full(len(values), age), values])
    nodes = net.distribution("group"), net.distribution("visits").without_strays()
    logs = sum(node.log_likelihood(columns) for node in nodes)
    return np.arange(-10.0, 150), np.exp(logs).reshape(2, -1)


@pytest.mark.parametrize("span", [bn.Between(), bn.Between(1.5, 6), bn.Between(0, 0)])
def test_a_learned_number_matches_the_sum_over_its_values(span):
    net = visits()
    values, table = visit_probabilities(net, 40)
    low, high = span.bounds(net.variable("visits"))
    weights = table[:, :-1] * ((low <= values) & (values <= high))
    each = weights.sum(axis=0) / weights.sum()
    post = net.query(given={"age": 40, "visits": span})
    found = post["visits"]
    assert post.exact
    assert post.log_evidence == close(math.log(weights.sum()) + stats.norm.logpdf(40, 50, 10))
    assert post["group"][1] == close(weights[1].sum() / weights.sum())
    assert (found.mean, found.sd**2) == close((each @ values, each @ (values - found.mean) ** 2))
    assert found.cdf(values + 0.7) == close(each.cumsum())
    assert found.quantile(0.6) == values[np.searchsorted(each.cumsum(), 0.6)]
    free = net.query("visits", {"age": 40})["visits"]
    assert free.probability(span) == close(weights.sum())
    assert free.probability("never") == close(table[:, -1].sum())


def test_a_rounded_mean_does_not_depend_on_the_other_rows():
    net = visits()
    case = net.mixed.case({"age": 40})
    alone, among = (net.mixed.marginals(case.take([0] * rows), [2]).means for rows in (1, 3))
    precise = net.query("visits", {"age": 40})["visits"]
    assert alone[0, 0] == among[0, 2] == pytest.approx(precise.mean, abs=0.001 * precise.sd)


def test_complete_rows_have_the_likelihood_of_their_nodes():
    stepless = Scale([-2, -1, 0, 1], [-1, 0, 0, 3])
    mean = Additive(np.zeros(1), (bn.Term("visits", [[0], [1], [-1]], {"visits": [0, 9]}),))
    net = visits().replace(
        bn.Numeric("cost", bn.Variable.number("cost"), ["visits"], mean, 0, stepless)
    )
    rows = gappy_rows(net, 300, 0, share=0)
    columns = columns_of(net.domain, rows.codes, rows.numbers)
    found = net.mixed.log_evidence(rows)
    assert found.exact.all()
    assert found.log_evidence == close(
        sum(d.log_likelihood(columns) for d in net.distributions), 1e-8
    )


def test_a_softmax_with_a_hundred_parents_needs_no_table():
    rng, names = np.random.default_rng(0), [f"p{i}" for i in range(100)]
    weights = rng.normal(size=(100, 2, 3)) / 3
    roots = [bn.Table(name, [0, 1], [0.2, 0.8]) for name in names]
    net = bn.Network([*roots, bn.Softmax("y", range(3), weights, names)])
    known = weights[8:, 1].sum(axis=0)
    joint = np.zeros((2,) * 8 + (3,))
    for states in product([0, 1], repeat=8):
        scores = known + weights[range(8), states].sum(axis=0)
        joint[states] = np.take([0.2, 0.8], states).prod() * special.softmax(scores)
    given = dict.fromkeys(names[8:], 1)
    post = net.query("y", given)
    assert post.exact
    assert list(post["y"].values()) == close(joint.reshape(-1, 3).sum(axis=0))
    assert net.query("p0", given | {"y": 2})["p0"][1] == close(
        joint[1, ..., 2].sum() / joint[..., 2].sum()
    )


def test_a_wide_network_with_normal_leaves_answers_as_with_their_likelihoods():
    labels = grid(8, 4)
    leaves = {
        name: bn.Normal(f"{name}!", range(4), 1, parents=[name]) for name in labels.variables[::3]
    }
    values = np.random.default_rng(0).normal(1.5, 1, len(leaves))
    likelihood = {name: stats.norm.pdf(x, range(4)) for name, x in zip(leaves, values)}
    given = {leaf.name: x for leaf, x in zip(leaves.values(), values)}
    post = labels.replace(*leaves.values()).query(given=given)
    expected = labels.query(likelihood=likelihood)
    assert post.exact
    assert post.log_evidence == close(expected.log_evidence)
    for name in labels.variables:
        assert post[name] == close(expected[name])


def test_a_long_chain_of_unknown_labels_does_not_overflow():
    table = (np.ones((4, 4)) + 0.1 * np.eye(4)) / 4.1
    chain = [bn.Table(f"k{i}", range(4), table, [f"k{i - 1}"]) for i in range(1, 700)]
    reading = bn.Normal("x", range(4), parents=["k699"])
    net = bn.Network([bn.Table("k0", range(4), [0.25] * 4), *chain, reading])
    post, densities = net.query("k698", {"x": 1}), stats.norm.pdf(1, range(4))
    assert post.log_evidence == close(math.log(densities.mean()))
    assert list(post["k698"].values()) == close(table @ densities / densities.sum())
