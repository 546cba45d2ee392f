"""The engine's kernels against sums over the full joint table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import full_joint, random_network

from beliefnet.inference.exact.costs import Routes
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.planner import Planner

pytestmark = pytest.mark.kernels
seeds = st.integers(0, 10**6)


def conditioned(joint, known, likelihood=None):
    """The joint times the evidence."""
    weights = np.ones(sum(joint.shape)) if likelihood is None else likelihood
    for v, weight in enumerate(np.split(weights, np.cumsum(joint.shape)[:-1])):
        weight = weight * ((np.arange(len(weight)) == known[v]) | (known[v] < 0))
        joint = joint * weight.reshape([-1 if axis == v else 1 for axis in range(joint.ndim)])
    return joint


def summed(table, axes):
    return np.einsum(table, range(table.ndim), list(axes))


def random_rows(rng, sizes, rows):
    """Some columns are always observed, some never, and some in half of the rows."""
    seen = rng.random((len(sizes), rows)) < rng.choice([0, 0.5, 1], (len(sizes), 1))
    return np.where(seen, rng.integers(0, sizes[:, None], seen.shape), -1).astype(np.int16)


@pytest.mark.parametrize(
    "routes",
    [Routes(10**6), Routes(0), Routes(0, fused_variables=0)],
    ids=["one plan for any case", "fused", "a plan for the case"],
)
@settings(max_examples=75)
@given(seeds, st.integers(1, 8), st.booleans())
def test_one_case(routes, seed, size, weighted):
    net, rng = random_network(seed, size, most_states=4), np.random.default_rng(seed)
    graph = net.factor_graph
    known = random_rows(rng, graph.sizes, 1)[:, 0].copy()
    likelihood = rng.choice([0, 0.3, 1, 1, 1, 1, 2.5], graph.sizes.sum()) if weighted else None
    some = rng.permutation(size)[: rng.integers(size + 1)].tolist()
    truth = conditioned(full_joint(net), known, likelihood)

    machine = Engine(graph, Planner(graph, routes))
    log_evidence, marginals = machine.ask(known, likelihood)
    log_again, joint = machine.joint(some, known, likelihood)
    log_best, best = machine.explain(some, known, likelihood)

    assert np.exp([log_evidence, log_again]) == pytest.approx([truth.sum()] * 2)
    assert np.exp(log_best) == pytest.approx(summed(truth, some).max())
    if truth.any():
        each = np.concatenate([summed(truth, [v]) for v in range(size)])
        assert marginals == pytest.approx(each / truth.sum())
        assert joint == pytest.approx(summed(truth, some) / truth.sum())
        assert summed(truth, some)[tuple(best)] == pytest.approx(np.exp(log_best))


@pytest.mark.parametrize(
    "routes",
    [Routes(), Routes(shared_bytes=0, fused_rows=0), Routes(shared_bytes=0)],
    ids=["lanes", "fused", "a plan for each row"],
)
@settings(max_examples=40)
@given(seeds, st.integers(1, 7), st.sampled_from([1, 5, 70]), st.booleans())
def test_rows(routes, seed, size, rows, extreme):
    net, rng = random_network(seed, size, most_states=4), np.random.default_rng(seed)
    graph, joint = net.factor_graph, full_joint(net)
    codes, weights = random_rows(rng, graph.sizes, rows), rng.random(rows)
    some = rng.permutation(size)[: rng.integers(1, size + 1)].tolist()
    scale = rng.choice([1e-150, 1e-290]) if extreme else 1.0  # forces rescaling, or logarithms

    machine = Engine(graph, Planner(graph, routes))
    logs, marginals = machine.marginals(codes, some)
    log_best, best = machine.best(codes, some)
    scaled_logs, counts = machine.with_values(graph.values * scale).counts(codes, weights)

    expected = np.zeros_like(counts)
    for row in range(rows):
        truth = conditioned(joint, codes[:, row])
        assert np.exp(logs[row]) == pytest.approx(truth.sum())
        assert np.exp(scaled_logs[row] - size * np.log(scale)) == pytest.approx(truth.sum())
        if not truth.any():
            assert np.isnan(marginals[:, row]).all()
            assert (best[:, row] == codes[:, row]).all()
            continue
        each = np.concatenate([summed(truth, [v]) for v in some])
        assert np.allclose(marginals[:, row], each / truth.sum())
        table = summed(truth, some)
        assert [table[tuple(best[some, row])], np.exp(log_best[row])] == pytest.approx(
            [table.max()] * 2
        )
        for f in range(size):
            graph.table(f, expected)[...] += (
                weights[row] * summed(truth, graph.scope(f)) / truth.sum()
            )
    assert counts == pytest.approx(expected)
