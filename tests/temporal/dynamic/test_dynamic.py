"""Dynamic networks against enumeration of their unrolled networks, on every route."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import LABELS, full_joint

import beliefnet as bn

pytestmark = pytest.mark.filterwarnings("error")

NO_YES = ["no", "yes"]
UMBRELLA = bn.DynamicNetwork(
    [bn.Table("Rain", NO_YES, [0.5, 0.5])],
    [
        bn.Table("Rain", NO_YES, [[0.7, 0.3], [0.3, 0.7]], ["Rain[t-1]"]),
        bn.Table("Umbrella", NO_YES, [[0.8, 0.2], [0.1, 0.9]], ["Rain"]),
    ],
)


def random_model(rng, count=3):
    """Has zeros, noisy-max chains, and a first slice with arcs of its own."""
    sizes, labels = rng.integers(1, 4, count), rng.integers(len(LABELS), size=count)

    def rows(*shape):
        weights = rng.gamma(1.0, size=shape) + 1e-3
        weights *= (rng.random(shape) > 0.15) | (weights == weights.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def distribution(v, earlier):
        parents = [(f"v{p}", sizes[p]) for p in range(v) if rng.random() < 0.5]
        parents += [(f"v{p}[t-1]", sizes[p]) for p in range(count * earlier) if rng.random() < 0.35]
        names, shape = [name for name, _ in parents], [size for _, size in parents]
        head = f"v{v}", LABELS[labels[v]][: sizes[v]]
        if parents and rng.random() < 0.25:
            effects = [rows(n, sizes[v]) for n in shape]
            return bn.NoisyMax(*head, effects, names, rows(sizes[v]), descending=False)
        return bn.Table(*head, rows(*shape, sizes[v]), names)

    later = [distribution(v, True) for v in range(count)]
    own = [any("[" in name for name in d.parents) or rng.random() < 0.5 for d in later]
    return bn.DynamicNetwork([distribution(v, False) for v in range(count) if own[v]], later)


def random_observations(rng, model, steps, seed):
    rates = dict(zip(model.variables, rng.choice([0, 0.5, 1], len(model.variables))))
    drawn = model.sample(steps, seed=seed).to_dicts()
    return [{name: v for name, v in step.items() if rng.random() < rates[name]} for step in drawn]


def conditioned(model, y, steps):
    """The unrolled joint times the evidence, with an axis for each (step, variable)."""
    joint = full_joint(model.unroll(steps))
    for t, step in enumerate(y):
        for name, value in step.items():
            axis = t * len(model.variables) + model.variables.index(name)
            mask = np.arange(joint.shape[axis]) == model.first.variable(name).code(value)
            joint = joint * np.expand_dims(mask, tuple(a for a in range(joint.ndim) if a != axis))
    return joint


def marginal(joint, *axes):
    return np.einsum(joint, range(joint.ndim), axes) / joint.sum()


def test_umbrella_world():
    y = {"Umbrella": ["yes", "yes"]}
    assert_allclose(UMBRELLA.filter(y)["Rain"][:, 1], [0.818, 0.883], atol=5e-4)
    assert UMBRELLA.smooth(y).to_frame()["Rain=yes"][0] == pytest.approx(0.883, abs=5e-4)


@pytest.mark.kernels
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_agrees_with_the_unrolled_network(each_route, seed):
    rng = np.random.default_rng(seed)
    model, steps = random_model(rng), int(rng.integers(1, 4))
    y = random_observations(rng, model, steps, seed)
    joint, online = conditioned(model, y, steps), model.online()
    smoothed, filtered = (method([y[:1], [], y])[2] for method in (model.smooth, model.filter))
    rough, ahead = model.filter(y, method="particles"), model.forecast(y[:-1], 1)
    for t in range(steps):
        so_far, latest = conditioned(model, y[: t + 1], t + 1), online.update(y[t])
        for v, name in enumerate(model.variables):
            assert_allclose(smoothed[name][t], marginal(joint, 3 * t + v), atol=1e-9)
            for found, error in (
                (filtered[name][t], 1e-9),
                (latest[name], 1e-9),
                (rough[name][t], 0.07),
            ):
                assert_allclose(found, marginal(so_far, 3 * t + v), atol=error)
    before = conditioned(model, y[:-1], steps)
    assert_allclose(ahead[model.variables[-1]][0], marginal(before, 3 * steps - 1), atol=1e-9)
    for found in (smoothed.log_likelihood, filtered.log_likelihood, online.log_likelihood):
        assert_allclose([found, model.log_likelihood(y)], np.log(joint.sum()), atol=1e-9)
    assert rough.log_likelihood == pytest.approx(np.log(joint.sum()), abs=0.25)
    assert (rough.exact, rough.method, filtered.exact) == (False, "particles", True)

    best = model.decode(y)
    path = [{name: best.path[name][t] for name in model.variables} for t in range(steps)]
    assert_allclose(
        [best.log_probability, model.log_likelihood(path)], np.log(joint.max()), atol=1e-9
    )
    assert conditioned(model, path, steps).ravel() @ joint.ravel() > 0


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_one_pass_of_em_uses_the_unrolled_expected_counts(each_route, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    y = [random_observations(rng, model, 3, seed + n) for n in range(2)]
    y.append(model.sample(1, seed=seed).to_dicts())
    fitted = model.fit(y, max_iter=1, prior=1e-9, restarts=1)
    joints = [conditioned(model, part, len(part)) for part in y]
    for v, item in enumerate(model.transition):
        if isinstance(item, bn.Table):
            names = [*item.parents, item.name]
            axes = [model.variables.index(name[:2]) - 3 * ("[" in name) for name in names]
            counts = 1e-9 * (item.probabilities > 0)
            for joint in joints:
                for t in range(0 if model.tied[v] else 1, joint.ndim // 3):
                    counts = counts + marginal(joint, *(3 * t + axis for axis in axes))
            expected = counts / counts.sum(-1, keepdims=True)
            assert_allclose(fitted.transition[v].probabilities, expected, atol=1e-6)
    assert all(now for before, now in zip(model.tied, fitted.tied) if before)


def test_two_chains_joined_within_a_slice(each_route):
    model = bn.DynamicNetwork(
        [bn.Table("A", [0, 1], [0.6, 0.4]), bn.Table("B", [0, 1], [[0.9, 0.1], [0.2, 0.8]], ["A"])],
        [
            bn.Table("A", [0, 1], [[0.8, 0.2], [0.1, 0.9]], ["A[t-1]"]),
            bn.Table(
                "B", [0, 1], [[[0.9, 0.1], [0.5, 0.5]], [[0.4, 0.6], [0, 1]]], ["A", "B[t-1]"]
            ),
        ],
    )
    expected = model.unroll(2).query(["B[1]"], given={"B[0]": 1})["B[1]"][1]
    for method in (model.filter, model.smooth):
        assert method({"B": [1, None]})["B"][1, 1] == pytest.approx(expected)


def test_a_state_that_underflows_is_not_lost(each_route):
    sensors = [bn.Table(f"S{i}", [0, 1], [[1, 1e-100], [1e-100, 1]], ["Kind"]) for i in range(4)]
    model = bn.DynamicNetwork(
        [bn.Table("Kind", [0, 1], [0.3, 0.7])],
        [bn.Table("Kind", [0, 1], np.eye(2), ["Kind[t-1]"]), *sensors],
    )
    y = {sensor.name: [0, 0, 1, 1, 1, 1, 0, 0] for sensor in sensors}
    assert_allclose(model.filter(y)["Kind"][-1], [0.3, 0.7])
    assert_allclose(model.smooth(y)["Kind"], [[0.3, 0.7]] * 8)


def ring(count, copy=0.9):
    """Each variable follows itself and its neighbour, and has a sensor."""
    table = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.05, 0.95]]]
    sensor = [[copy, 1 - copy], [1 - copy, copy]]
    later = [
        bn.Table(f"X{i}", [0, 1], table, [f"X{i}[t-1]", f"X{(i + 1) % count}[t-1]"])
        for i in range(count)
    ]
    sensors = [bn.Table(f"Y{i}", [0, 1], sensor, [f"X{i}"]) for i in range(count)]
    return bn.DynamicNetwork([bn.Table(d.name, [0, 1], [0.5, 0.5]) for d in later], later + sensors)


def test_26_coupled_variables_get_particles_or_a_refusal():
    model = ring(26)
    y = model.sample(40).select("Y0", "Y1", "Y2")
    with pytest.warns(bn.BeliefnetWarning, match="approximate"):
        found = model.filter(y[:4])
    assert not found.exact
    assert "APPROXIMATE" in str(found)
    last = model.unroll(2).query(
        ["X0[1]"], {f"{c}[{t}]": y[c][t] for c in y.columns for t in (0, 1)}
    )
    assert found["X0"][1, 1] == pytest.approx(last["X0[1]"][1], abs=0.05)
    with pytest.raises(bn.TooLarge, match="67,108,864 states"):
        model.filter(y, method="exact")
    with pytest.raises(bn.TooLarge, match="hidden together"):
        model.smooth(model.sample(200).select(pl.col("^Y.*$")))


def test_a_wide_interface_that_is_mostly_observed_is_exact():
    model = ring(26)
    y = (
        model.sample(30)
        .to_pandas()
        .astype(float)
        .mask(np.random.default_rng(0).random((30, 52)) < 0.1)
    )
    filtered, smoothed = model.filter(y), model.smooth(y)
    assert filtered.exact
    assert filtered.log_likelihood == pytest.approx(smoothed.log_likelihood)
    assert_allclose(filtered.to_frame().iloc[-1], smoothed.to_frame().iloc[-1], atol=1e-9)


def test_impossible_observations(each_route):
    model = bn.DynamicNetwork(
        [bn.Table("A", [0, 1], [0.5, 0.5])], [bn.Table("A", [0, 1], np.eye(2), ["A[t-1]"])]
    )
    y = {"A": [0, None, 1]}
    for method in (model.filter, model.smooth, model.decode):
        with pytest.raises(bn.ImpossibleEvidence):
            method(y)
    assert model.log_likelihood(y) == -np.inf
    with pytest.warns(bn.BeliefnetWarning, match="1 of 2 sequences"):
        assert_allclose(model.smooth([y, {"A": [None, 1]}])["A"][:, 1], [*[np.nan] * 3, 1, 1])
    with pytest.raises(bn.BeliefnetError, match="probability zero"):
        model.fit(y)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_structure_is_recovered(gaps, tmp_path):
    truth = ring(3)
    table = truth.sample(60, sequences=40).to_pandas()
    blank = np.random.default_rng(0).random(table.shape) < gaps
    blank[:, 0] = False
    table = table.mask(blank).assign(step=range(len(table))).sample(frac=1, random_state=0)
    model = bn.DynamicNetwork.learn(table, sequence="sequence", time="step")
    assert set(model.arcs) == set(truth.arcs)
    assert model.log_likelihood(table) > truth.log_likelihood(
        table, sequence="sequence", time="step"
    )
    model.save(tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json") == model


def test_a_hidden_cause_is_found():
    sensors = [bn.Table(f"S{i}", [0, 1], [[0.85, 0.15], [0.2, 0.8]], ["H"]) for i in range(4)]
    noise = bn.Table("Noise", [0, 1], [0.5, 0.5])
    truth = bn.DynamicNetwork(
        [bn.Table("H", [0, 1], [0.5, 0.5])],
        [bn.Table("H", [0, 1], [[0.9, 0.1], [0.1, 0.9]], ["H[t-1]"]), *sensors, noise],
    )
    table = truth.sample(1500).drop("H")
    model = bn.DynamicNetwork.learn(table, hidden={"H": 2})
    assert set(model.arcs) == set(truth.arcs)
    flat = [bn.Table(d.name, [0, 1], np.full((2, 2), 0.5), d.parents) for d in truth.transition[:5]]
    refitted = bn.DynamicNetwork(truth.initial[:1], [*flat, noise]).fit(table, fixed=["Noise"])
    assert refitted.log_likelihood(table) > truth.log_likelihood(table)
    assert refitted.transition[-1] == noise


def test_constraints_are_kept():
    table = ring(2).sample(1000)
    model = bn.DynamicNetwork.learn(
        table, forbidden=[("X0[t-1]", "X0")], required=[("Y1[t-1]", "Y0")]
    )
    assert ("Y1[t-1]", "Y0") in model.arcs
    assert ("X0[t-1]", "X0") not in model.arcs


RAIN, LATER_RAIN = UMBRELLA.initial[0], UMBRELLA.transition[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: bn.DynamicNetwork([], [LATER_RAIN]), "needs an initial distribution"),
        (
            lambda: bn.DynamicNetwork([bn.Table("Rain", [0, 1], [1, 0])], [LATER_RAIN]),
            "different states",
        ),
        (
            lambda: bn.DynamicNetwork([RAIN], [bn.Table("Rain", NO_YES, np.eye(2), ["Rain[t-2]"])]),
            "unknown parent",
        ),
        (lambda: UMBRELLA.filter({"Umbrela": ["yes"]}), "did you mean 'Umbrella'"),
        (lambda: UMBRELLA.filter([{"Umbrella": "yse"}]), "'yse'"),
        (lambda: UMBRELLA.filter(pd.DataFrame({"Umbrella": ["maybe"]})), "'maybe'"),
        (lambda: UMBRELLA.filter(["yes", "no"]), "yes"),
        (lambda: UMBRELLA.filter({"Umbrella": "yes"}), "a dict for each step"),
        (lambda: UMBRELLA.filter([None], method="particle"), "did you mean 'particles'"),
        (lambda: UMBRELLA.fit([None, None]), "nothing to learn"),
        (lambda: bn.DynamicNetwork.learn({"a": [0, 1], "s": [0, 1]}, sequence="s"), "two steps"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        mistake()


def test_sampled_sequences_are_not_joined_in_silence():
    rain = bn.Table("rain", [0, 1], [[0.9, 0.1], [0.2, 0.8]], ["rain[t-1]"])
    net = bn.DynamicNetwork([bn.Table("rain", [0, 1], [0.5, 0.5])], [rain])
    with pytest.warns(bn.BeliefnetWarning, match="count as one sequence"):
        net.log_likelihood(net.sample(3, sequences=2))
