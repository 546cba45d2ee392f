"""Every kind of distribution in a dynamic network, on every route, against enumeration."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import full_joint
from toy_distributions import Binomial, Shifted

import beliefnet as bn
from beliefnet.core.protocols import Generative, SequenceModel

pytestmark = pytest.mark.filterwarnings("error")

NAMES = "ABC"
Y = [{"C": 1}, {"A": 1}, {"B": 0}]


def distribution(kind, name, parents, size, rng):
    def rows(*shape):
        return rng.dirichlet(np.full(size, 3.0), shape)

    states, count = range(size), len(parents)
    match kind:
        case "table":
            return bn.Table(name, states, rows(*[size] * count), parents)
        case "noisy-or":
            return bn.NoisyOr(name, states, rng.uniform(0.2, 0.6, count), parents, leak=0.1)
        case "noisy-max":
            return bn.NoisyMax(name, states, list(rows(count, size)), parents, rows())
        case "deterministic":
            return bn.Deterministic(name, states, "xor", parents)
        case "softmax":
            return bn.Softmax(name, states, list(rng.normal(size=(count, size, size))), parents)
        case "tree":
            last, first = ({"test": parents[i], "cases": [[0]]} for i in (-1, 0))
            return bn.TreeTable(name, states, [last, rows(), first, rows(), rows()], parents)
        case "binomial":
            return Binomial(name, states, rng.normal(size=[size] * count), parents)
    return Shifted(name, states, rows(), parents[-1:])


KINDS = "table noisy-or noisy-max deterministic softmax tree binomial shifted"


@pytest.fixture(params=KINDS.split())
def model(request):
    """B is of the kind, with parents in both steps. So is C, which is the same at every step."""
    kind, rng = request.param, np.random.default_rng(0)
    size = 2 if kind in ("noisy-or", "deterministic") else 3
    initial = [distribution("table", name, [], size, rng) for name in "AB"]
    transition = [
        distribution("table", "A", ["A[t-1]"], size, rng),
        distribution(kind, "B", ["A", "A[t-1]", "B[t-1]"], size, rng),
        distribution(kind, "C", ["A", "B"], size, rng),
    ]
    return bn.DynamicNetwork(initial, transition)


def axes(item, t):
    return [3 * (t - ("[" in name)) + NAMES.index(name[0]) for name in (*item.parents, item.name)]


def enumerated(model, y, steps=3):
    """The product of every step's full tables and the evidence, with axes A0, B0, C0, A1, ..."""
    size, operands = len(model.states("A")), []
    for t in range(steps):
        for item in model.transition if t else model.initial:
            operands += [(model.later if t else model.first).table(item.name), axes(item, t)]
    for t, step in enumerate(y):
        for name, state in step.items():
            operands += [np.eye(size)[state], [3 * t + NAMES.index(name)]]
    return np.einsum(*operands, range(3 * steps))


def marginal(joint, *kept):
    return np.einsum(joint, range(joint.ndim), kept) / joint.sum()


def test_inference(model, each_route):
    joint, online = enumerated(model, Y), model.online()
    smoothed, filtered, ahead = model.smooth(Y), model.filter(Y), model.forecast(Y[:1], 2)
    for t in range(3):
        latest = online.update(Y[t])
        for v, name in enumerate(NAMES):
            assert_allclose(smoothed[name][t], marginal(joint, 3 * t + v), atol=1e-12)
            so_far = marginal(enumerated(model, Y[: t + 1]), 3 * t + v)
            assert_allclose([filtered[name][t], latest[name]], [so_far] * 2, atol=1e-12)
    assert_allclose(ahead["C"][1], marginal(enumerated(model, Y[:1]), 8), atol=1e-12)
    assert model.log_likelihood(Y) == pytest.approx(np.log(joint.sum()))
    best = model.decode(Y)
    assert best.log_probability == pytest.approx(np.log(joint.max()))
    path = tuple(best.path[name][t] for t in range(3) for name in NAMES)
    assert joint[path] == pytest.approx(joint.max())


def test_a_pass_of_em_is_that_of_a_network_on_the_enumerated_completions(model, each_route):
    fitted, joint = model.fit(Y, max_iter=1, prior=0.5, restarts=1), enumerated(model, Y)
    size = len(model.states("A"))
    for item, found, tied in zip(model.transition, fitted.transition, model.tied):
        weights = sum(marginal(joint, *axes(item, t)) for t in range(0 if tied else 1, 3))
        family = np.indices(weights.shape).reshape(weights.ndim, -1)[:, weights.ravel() > 0]
        rows = pl.DataFrame(dict(zip((*item.parents, item.name), family)))
        roots = [bn.Table(name, range(size), np.full(size, 1 / size)) for name in item.parents]
        alone = bn.Network([*roots, item])
        rows = bn.Source(rows, weighting="counts")
        alone = alone.fit(rows, weights=weights[weights > 0], max_iter=1, prior=0.5)
        assert type(found) is type(item)
        assert_allclose(fitted.later.table(item.name), alone.table(item.name), atol=1e-5)
    assert fitted.tied == model.tied


def test_unrolling_sampling_and_saving(model, tmp_path):
    joint = enumerated(model, [])
    assert_allclose(full_joint(model.unroll(3)), joint, atol=1e-15)
    drawn = model.sample(3, sequences=20_000).drop("sequence").to_numpy().reshape(-1, 9)
    for t, item in ((0, model.initial[2]), (1, model.transition[1]), (2, model.transition[1])):
        counts = np.zeros_like(marginal(joint, *axes(item, t)))
        np.add.at(counts, tuple(drawn[:, axes(item, t)].T), 1 / len(drawn))
        assert_allclose(counts, marginal(joint, *axes(item, t)), atol=0.012)
    rough = model.filter(Y, method="particles")["A"][2]
    assert_allclose(rough, marginal(enumerated(model, Y), 6), atol=0.04)
    assert pl.concat(model.sample_tables(5, seed=1)).equals(model.sample(5, seed=1))
    model.save(tmp_path / "model.json")
    loaded = bn.load(tmp_path / "model.json")
    assert loaded == model
    assert_allclose(enumerated(loaded, []), joint)
    assert isinstance(loaded, SequenceModel)
    assert isinstance(loaded, Generative)
