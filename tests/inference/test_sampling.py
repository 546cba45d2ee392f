"""Forward sampling with presets, and exact sampling given evidence, against the full joint."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import full_joint, grid, random_network

import beliefnet as bn
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.posterior_sampling import sample_posterior

pytestmark = pytest.mark.kernels


def draw(net, given, rows, seed=0, memory=2e9):
    chunks = sample_posterior(net.engine.with_memory(memory), net.case(given), rows, seed)
    return None if chunks is None else np.hstack(list(chunks))


def assert_drawn_from(codes, truth):
    counts = np.zeros(truth.shape)
    np.add.at(counts, tuple(codes), 1)
    expected = codes.shape[1] * truth / truth.sum()
    assert not counts[truth == 0].any()
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 3).all()


def test_preset_variables_stand_and_known_ones_weigh():
    net = bn.examples.burglary()
    burglary, earthquake, alarm, john, mary = range(5)
    codes = np.zeros((5, 20_000), np.int16)
    codes[earthquake] = 1
    known = net.case({"JohnCalls": "yes"}).known
    logs = Sampler(net.factor_graph, preset=[burglary, earthquake]).fill(codes, 7, known)
    assert codes[[burglary, earthquake, john]].mean(axis=1).tolist() == [0, 1, 1]
    assert np.exp(logs) == pytest.approx(net.table("JohnCalls")[codes[alarm], 1])
    truth = net.table("Alarm")[0, 1, :, None] * net.table("MaryCalls")
    assert_drawn_from(codes[[alarm, mary]], truth)


def test_steps_carry_states_into_the_presets():
    transitions = np.array([[0.9, 0.1], [0.3, 0.7]])
    graph = FactorGraph.build([2, 2], [[1, 0], [1]], [transitions, np.ones(2)], directed=True)
    codes = np.zeros((50_000, 2, 1), np.int16)
    Sampler(graph, preset=[1]).fill(codes, 2**64 - 1, carried=[0])
    now, before = codes[:, :, 0].T
    assert (before[1:] == now[:-1]).all()
    for state in range(2):
        assert_drawn_from(now[None, before == state], transitions[state])


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("seed", range(40))
def test_draws_follow_the_posterior(seed, directed):
    net, rng = random_network(seed), np.random.default_rng(seed)
    graph = replace(net.factor_graph, directed=directed)
    known = np.where(rng.random(6) < 0.25, rng.integers(graph.sizes), -1).astype(np.int16)
    likelihood = rng.choice([0, 0.3, 2.5, *[1] * 12], graph.sizes.sum()) if seed % 2 else None
    case = Case(known, likelihood)
    truth = full_joint(net)
    for v, weights in enumerate(
        np.split(case.weights(graph.state_starts), graph.state_starts[1:-1])
    ):
        truth = truth * weights.reshape([-1 if axis == v else 1 for axis in range(6)])
    chunks = sample_posterior(Engine(graph), case, 20_000, seed)
    if truth.any():
        assert_drawn_from(np.hstack(list(chunks)), truth)
    else:
        assert chunks is None


def test_evidence_too_unlikely_for_a_float():
    faint = [[1 - 1e-200, 1e-200], [1 - 3e-200, 3e-200]]
    signs = [bn.Table(f"s{i}", [0, 1], faint[:: (-1) ** i], ["cause"]) for i in range(11)]
    net = bn.Network([bn.Table("cause", [0, 1], [0.5, 0.5]), *signs])
    codes = draw(net, {sign.name: 1 for sign in signs}, 20_000)
    assert_drawn_from(codes[:1], np.array([1, 3]))
    assert codes[1:].all()


def test_a_conflict_that_only_elimination_finds():
    differ = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    coins = [bn.Table(name, [0, 1], [0.5, 0.5]) for name in "abc"]
    pairs = [bn.Table(pair, [0, 1], differ, list(pair)) for pair in ("ab", "bc", "ac")]
    assert draw(bn.Network(coins + pairs), {"ab": 1, "bc": 1, "ac": 1}, 5) is None


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(bn.TooLarge):
        Sampler(grid(2, 2).factor_graph).chunks(10**30, 0)


def test_only_what_lies_above_the_evidence_counts_against_the_budget():
    net = grid(12, 2)
    near = draw(net, {"1_1": 1}, 1000, memory=1e4)
    assert (near == draw(net, {"1_1": 1}, 1000)).all()
    assert (near != draw(net, {"1_1": 1}, 1000, seed=1)).any()
    assert draw(net, {"1_1": 1}, 0).shape == (144, 0)
    with pytest.raises(bn.TooLarge, match="exact sampling would need"):
        draw(net, {"11_11": 1}, 1, memory=1e4)
