"""Belief propagation and sampling, against exact answers."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import full_joint, random_network

import beliefnet as bn


def flat(marginals):
    return np.array([p for marginal in marginals.values() for p in marginal.values()])


def sprinkler():
    wet = [[[1, 0], [0.1, 0.9]], [[0.1, 0.9], [0.01, 0.99]]]
    return bn.Network(
        [
            bn.Table("cloudy", [0, 1], [0.5, 0.5]),
            bn.Table("sprinkler", [0, 1], [[0.5, 0.5], [0.9, 0.1]], ["cloudy"]),
            bn.Table("rain", [0, 1], [[0.8, 0.2], [0.2, 0.8]], ["cloudy"]),
            bn.Table("wet", [0, 1], wet, ["sprinkler", "rain"]),
        ]
    )


def test_loopy_propagation_is_labelled_and_never_the_silent_default():
    assert sprinkler().query()["wet"][1] == pytest.approx(0.6471)
    loopy = sprinkler().query(method="belief-propagation")
    assert loopy["wet"][1] == pytest.approx(0.5985, abs=1e-4)
    assert (loopy.exact, loopy.converged) == (False, True)
    assert (
        not sprinkler().query(given={"wet": 1}, method="belief-propagation", max_iter=1).converged
    )
    damped = sprinkler().query(method="belief-propagation", damping=0.6)
    assert flat(damped) == pytest.approx(flat(loopy), abs=1e-4)


@pytest.mark.kernels
@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_propagation_is_right_whenever_it_claims_to_be_exact(seed):
    net = random_network(seed, size=7, most_parents=1 + seed % 2)
    row = net.sample(1, seed).row(0, named=True)
    question = {
        "given": {
            name: row[name]
            for name in net.variables[: seed % 4]
            if len({*map(type, net.states(name))}) == 1
        },
        "likelihood": {net.variables[-1]: np.arange(len(net.states(net.variables[-1]))) + 0.5},
    }
    posterior, truth = net.query(method="belief-propagation", **question), net.query(**question)
    assert posterior.exact or seed % 2
    assert (flat(posterior)[flat(truth) > 0] > 0).all()
    if posterior.exact:
        assert flat(posterior) == pytest.approx(flat(truth))
        assert posterior.log_evidence == pytest.approx(truth.log_evidence, abs=1e-9)


def test_pearls_messages():
    net = bn.examples.burglary()
    posterior = net.query(given={"JohnCalls": "yes"}, method="belief-propagation")
    messages = posterior.messages
    assert messages.lambda_("JohnCalls", "Alarm")["yes"] == pytest.approx(0.9 / 0.95)
    assert messages.pi("Burglary", "Alarm")["yes"] == pytest.approx(0.001)
    assert messages.pi("Alarm") == pytest.approx(net.query()["Alarm"])
    belief = flat({0: messages.pi("Alarm")}) * flat({0: messages.lambda_("Alarm")})
    assert belief / belief.sum() == pytest.approx(list(posterior["Alarm"].values()))


def test_one_sweep_carries_evidence_along_a_long_chain():
    links = (bn.Table(str(i), [0, 1], np.eye(2), [str(i - 1)]) for i in range(1, 3000))
    net = bn.Network([bn.Table("0", [0, 1], [0.5, 0.5]), *links])
    posterior = net.query("0", {"2999": 1}, method="belief-propagation", max_iter=1)
    assert (posterior["0"][1], posterior.exact) == (1, True)


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs"])
def test_standard_errors_are_honest(method):
    scores = []
    for seed in range(12):
        net = random_network(seed, size=7, least_states=2, zeros=0.3)
        first, last = net.variables[0], net.variables[-1]
        question = {
            "given": {last: max((prior := net.query()[last]), key=prior.get)},
            "likelihood": {first: np.arange(len(net.states(first))) + 0.5},
        }
        posterior = net.query(method=method, samples=20_000, seed=seed, **question)
        errors, off = flat(posterior.standard_errors), flat(posterior) - flat(net.query(**question))
        assert np.abs(off).max() < 0.04
        assert not posterior.exact
        assert 100 < posterior.effective_samples <= 20_000.001
        scores += list(off[errors > 1e-6] / errors[errors > 1e-6])
    assert 0.7 < np.std(scores) < 1.4


def test_gibbs_admits_when_it_has_not_mixed():
    variables = [bn.Variable(name, (0, 1)) for name in "ab"]
    locked = bn.MarkovNetwork(variables, [bn.Factor(["a", "b"], [[9, 0], [0, 1]])])
    assert not locked.query(method="gibbs", samples=5000).converged
    loose = bn.MarkovNetwork(variables, [bn.Factor(["a", "b"], [[9, 2], [3, 6]])])
    posterior = loose.query(method="gibbs", samples=20_000)
    assert posterior.converged
    assert posterior["a"][0] == pytest.approx(0.55, abs=0.02)
    assert flat(posterior).tolist() == flat(loose.query(method="gibbs", samples=20_000)).tolist()


@pytest.mark.kernels
def test_samples_follow_the_joint_distribution():
    net = random_network(5, size=5, least_states=2)
    joint, frame = full_joint(net), net.sample(200_000, seed=1)
    counts = np.zeros(joint.shape)
    for *labels, count in frame.group_by(net.variables).len().rows():
        counts[tuple(v.code(label) for v, label in zip(net.domain, labels))] = count
    assert (np.abs(counts - 200_000 * joint) <= 5 * np.sqrt(200_000 * joint)).all()
    assert frame.equals(net.sample(200_000, seed=1))
    assert not frame.equals(net.sample(200_000, seed=2))


@pytest.mark.parametrize("scale", [1e-307, 1.5e308])
def test_propagation_with_potentials_at_the_ends_of_a_float(scale):
    variables = [bn.Variable(name, (0, 1)) for name in "ab"]
    pair = bn.Factor(["a", "b"], scale * np.array([[1, 1], [0, 1]]))
    question = {"given": {"b": 0}} if scale < 1 else {}
    net = bn.MarkovNetwork(variables, [pair, bn.Factor("a", [1e-100 if scale < 1 else 1, 1])])
    posterior, truth = net.query(method="belief-propagation", **question), net.query(**question)
    assert flat(posterior) == pytest.approx(flat(truth))
    assert posterior.log_evidence == pytest.approx(truth.log_evidence)


def test_damping_does_not_stop_while_a_tiny_message_still_matters():
    witness = bn.Table("witness", [0, 1], [[1, 1e-40], [0, 1]], ["culprit"])
    net = sprinkler().replace(bn.Table("culprit", [0, 1], [0.5, 0.5]), witness)
    posterior = net.query(
        "culprit", {"witness": 1}, likelihood={"culprit": [1, 1e-40]}, damping=0.5,
        method="belief-propagation",
    )  # fmt: skip
    assert posterior.converged
    assert posterior["culprit"][1] == pytest.approx(0.5, abs=1e-5)


@pytest.mark.parametrize("memory", [None, 10], ids=["checked exactly", "checked by forcing"])
@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs"])
def test_sampling_admits_that_it_missed_a_rare_cause(method, memory):
    copies = (bn.Table(str(i), [0, 1], np.eye(2), [str(i - 1)]) for i in range(1, 30))
    sign = bn.Table("sign", [0, 1], [[1 - 1e-12, 1e-12], [0, 1]], ["29"])
    net = bn.Network([bn.Table("0", [0, 1], [1 - 1e-9, 1e-9]), *copies, sign])
    assert not net.query("0", {"sign": 1}, method=method, samples=5000, memory=memory).converged
    assert net.query("0", {"sign": 0}, method=method, samples=5000, memory=memory).converged


def test_sampling_admits_that_it_missed_a_rare_meeting_of_common_states():
    coins = [bn.Table(f"c{i}", [0, 1], [0.9, 0.1]) for i in range(8)]
    rows = np.tile([1 - 1e-12, 1e-12], (*[2] * 8, 1))
    rows[(1,) * 8] = 0, 1
    net = bn.Network([*coins, bn.Table("sign", [0, 1], rows, [coin.name for coin in coins])])
    rough = net.query("c0", {"sign": 1}, method="likelihood-weighting", samples=5000)
    assert rough["c0"][1] < 0.2 < 0.99 < net.query("c0", {"sign": 1})["c0"][1]
    assert not rough.converged


def test_gibbs_admits_that_every_chain_missed_the_deepest_mode():
    variables = [bn.Variable(f"x{i}", (0, 1)) for i in range(8)]
    needle = np.ones([2] * 8)
    needle[(1,) * 8] = 1e60
    pulls = [bn.Factor(variable.name, [1, 1e-6]) for variable in variables]
    net = bn.MarkovNetwork(variables, [bn.Factor([v.name for v in variables], needle), *pulls])
    rough = net.query("x0", method="gibbs", samples=5000, seed=3)
    assert rough["x0"][1] == 0
    assert not rough.converged


@pytest.mark.parametrize("method", ["likelihood-weighting", "gibbs"])
def test_too_many_samples_are_refused_at_once(method):
    with pytest.raises(bn.TooLarge, match="samples=100,000,000,000 is past the limit"):
        sprinkler().query(method=method, samples=1e11)


@pytest.mark.parametrize(
    "option", [{"tol": "small"}, {"tol": np.nan}, {"damping": "half"}, {"memory": np.nan}]
)
def test_options_that_are_not_numbers_are_refused(option):
    with pytest.raises(bn.BeliefnetError, match=f"{next(iter(option))} must be a number"):
        sprinkler().query(method="belief-propagation", **option)


def test_a_batch_counts_its_approximate_rows(monkeypatch):
    monkeypatch.setattr("beliefnet.inference.exact.costs.MOST_TO_CONDITION", 0)
    rows = pl.DataFrame({"cloudy": [None, None, 1], "rain": [None, None, 1]})
    with pytest.warns(bn.BeliefnetWarning, match="2 of 3 rows are approximate; 0 of them did not"):
        wet = sprinkler().predict_proba(rows, "wet", memory=10)["wet=1"]
    assert wet.to_list() == pytest.approx(sprinkler().predict_proba(rows, "wet")["wet=1"], abs=0.01)
