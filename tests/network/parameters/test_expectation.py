"""Expected counts, draws and gradients against enumeration and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import full_joint, random_network

import beliefnet as bn
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.inference.exact import row_elimination
from beliefnet.network.parameters import priors
from beliefnet.network.parameters.expectation import Cases, Expectation, complete
from beliefnet.network.parameters.vector import Learnable, ParameterVector


def random_cases(net, seed, rows=12):
    rng = np.random.default_rng(seed)
    codes = np.array([rng.integers(-1, len(v.states), rows) for v in net.domain], np.int16)
    return Rows(codes, rng.uniform(0.5, 2, rows))


def posterior(net, row):
    """The joint of the states that agree with a row, and of the row."""
    agrees = np.zeros_like(joint := full_joint(net))
    agrees[tuple(slice(None) if code < 0 else code for code in row)] = 1
    return joint * agrees


def enumerate_counts(net, rows):
    total, logs = np.zeros_like(full_joint(net)), []
    for row, weight in zip(rows.codes.T, rows.weights):
        mass = (joint := posterior(net, row)).sum()
        logs.append(np.log(mass) if mass else -np.inf)
        total += weight * joint / (mass or 1)
    axes = list(range(total.ndim))
    families = [np.einsum(total, axes, [*above, v]) for v, above in enumerate(net.parent_indices)]
    return np.array(logs), np.concatenate([family.ravel() for family in families])


@pytest.mark.kernels
@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_rows_eliminated_alone_agree_with_enumeration_in_any_order(seed):
    net = random_network(seed)
    rows, graph = random_cases(net, seed), net.factor_graph
    order = np.random.default_rng(seed).permutation(np.flatnonzero(graph.sizes > 1))
    logs, counts = row_elimination.expect(
        graph, order, 1 << 14, rows.codes, slice(0, 12), rows.weights
    )
    wanted_logs, wanted = enumerate_counts(net, rows)
    wanted_logs[wanted_logs == -np.inf] = np.nan  # left for the engine
    np.testing.assert_allclose(logs, wanted_logs, atol=1e-12)
    np.testing.assert_allclose(counts, wanted, atol=1e-12)


@pytest.mark.kernels
@pytest.mark.parametrize("room", [8, 0], ids=["by rows, then the engine", "the engine"])
@pytest.mark.parametrize("seed", range(8))
def test_expected_counts_agree_with_enumeration(room, seed):
    net = random_network(seed, size=7, zeros=0.1, least_states=2)
    rows = random_cases(net, seed, 40)
    found = Expectation(net, Cases(Dataset.of(net.domain, rows)), room)(net.factor_graph.values)
    logs, counts = enumerate_counts(net, rows)
    possible = logs > -np.inf
    assert found.log_likelihood == pytest.approx(logs[possible] @ rows.weights[possible])
    assert found.impossible == (~possible).sum()
    np.testing.assert_allclose(found.counts, counts, atol=1e-11)


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(5))
def test_completions_follow_the_posterior(seed):
    net = random_network(seed, size=5, least_states=1 + seed % 2)
    row = np.array(np.unravel_index(full_joint(net).argmax(), full_joint(net).shape), np.int16)
    row[1:] = -1
    cases = Cases(Dataset.of(net.domain, Rows(row[:, None].copy())))
    drawn = complete(net, cases, 1 / 50_000, 1.0, seed).collect()
    wanted = posterior(net, row)
    found = np.zeros_like(wanted)
    np.add.at(found, tuple(drawn.codes), drawn.weights)
    np.testing.assert_allclose(found, wanted / wanted.sum(), atol=0.01)
    assert not found[wanted == 0].any()


@pytest.mark.parametrize("half", [100, 160, 2000], ids=["by rows", "at the brink", "the engine"])
def test_evidence_too_small_for_a_float(half):
    tables = [[[0.9, 0.1], [0.8, 0.2]]] * half + [[[0.8, 0.2], [0.9, 0.1]]] * half
    features = (bn.Table(f"f{i}", [0, 1], table, ["class"]) for i, table in enumerate(tables))
    net = bn.Network([bn.Table("class", [0, 1], [0.5, 0.5]), *features])
    codes = np.array([[-1]] + [[1]] * 2 * half, np.int16)
    expect = Expectation(net, Cases(Dataset.of(net.domain, Rows(codes))), 1 << 14)
    found = expect(net.factor_graph.values)
    assert found.log_likelihood == pytest.approx(half * np.log(0.02))
    assert found.counts[:2] == pytest.approx([0.5, 0.5])


def test_gradients_of_every_kind_agree_with_finite_differences():
    rng = np.random.default_rng(0)

    def rows(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    leaves = [{"test": "max", "cases": [[0]]}, rows(2), rows(2)]
    net = bn.Network(
        [
            bn.Table("a", [0, 1], rows(2)),
            bn.Table("b", [0, 1, 2], rows(2, 3), ["a"]),
            bn.NoisyOr("or", [0, 1], [[0.1, 0.7], [0.2, 0.3, 0.8]], ["a", "b"], 0.1),
            bn.NoisyMax("max", [0, 1, 2], [rows(3, 3), rows(2, 3)], ["b", "or"], rows(3)),
            bn.NoisyMax("down", [2, 1, 0], [rows(2, 3)], ["a"], rows(3), descending=True),
            bn.Softmax("soft", [0, 1, 2], [rng.normal(size=(n, 3)) for n in (3, 2)], ["max", "a"]),
            bn.TreeTable("tree", [0, 1], leaves, ["max"]),
        ]
    )
    counts = {v: priors.prior_for(d, 0.7) for v, d in enumerate(net.distributions)}
    layout = ParameterVector([Learnable(net, counts, hidden=None, unsure=None)])
    expect = Expectation(net, Cases(Dataset.of(net.domain, random_cases(net, 0, 30))))
    values = layout.values(layout.own)
    np.testing.assert_allclose(values, net.factor_graph.values)

    def objective(logs):
        return layout.evaluate(layout.from_logs(logs), expect).objective

    here, steps = layout.logs(layout.own), 1e-5 * np.eye(len(layout.own))
    slopes = [(objective(here + step) - objective(here - step)) / 2e-5 for step in steps]
    gradient = layout.gradient(layout.evaluate(layout.own, expect))
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)
