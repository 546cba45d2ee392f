"""Wide tables: the result can be queried, and is as good as the data allow."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import beliefnet as bn
from beliefnet.network.structure import mixed_learning
from beliefnet.network.structure.mixed import insertion
from beliefnet.network.structure.scorer import Scorer
from beliefnet.network.structure.search import bounded, thinning
from beliefnet.network.structure.spec import SearchSpec
from beliefnet.network.structure.tangled import is_tangled


def factor_numbers(columns, rows, factors=3):
    """Rows, and the covariance that they were drawn with."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(factors, columns))
    numbers = rng.normal(size=(rows, factors)) @ loadings + rng.normal(size=(rows, columns))
    return numbers, loadings.T @ loadings + np.eye(columns)


def factor_labels(columns, rows):
    return pl.DataFrame(np.where(factor_numbers(columns, rows)[0] > 0, "high", "low"))


def with_gaps(table, share):
    rng = np.random.default_rng(1)
    blank = (np.flatnonzero(rng.random(len(table)) < share) for _ in table.columns)
    return pl.DataFrame([column.clone().scatter(rows, None) for column, rows in zip(table, blank)])


def test_tangled_labels_give_a_network_that_answers_exactly():
    table = factor_labels(130, 1800)
    known = with_gaps(table[:1500], 0.1)
    net = bn.learn(known)
    assert "only graphs that allow exact inference" in str(net.report)
    assert net.plan().fits
    tree = bn.learn(known, search="chow-liu")
    gain = net.log_likelihood(table[1500:]).mean() - tree.log_likelihood(table[1500:]).mean()
    assert gain > 0.02 * table.width


def test_tangled_labels_keep_the_constraints():
    table = factor_labels(110, 1500)
    names = table.columns
    required = [(names[7], names[3]), (names[50], names[3])]
    net = bn.learn(table, required=required, tiers=[names[60:], names[:60]], max_parents=2)
    assert "only graphs that allow exact inference" in str(net.report)
    assert set(required) <= set(net.arcs)
    assert max(map(len, net.parent_indices)) == 2
    assert not any(names.index(a) < 60 <= names.index(b) for a, b in net.arcs)


@pytest.mark.parametrize("name", ["pathfinder", "munin1", "andes"])
def test_samples_of_sparse_networks_are_not_tangled(shared, name):
    table = bn.load(shared / f"networks/{name}.bif.gz").sample(2000, seed=0)
    assert not is_tangled(SearchSpec.read(with_gaps(table, 0.2), {}))


@pytest.mark.parametrize("entries", [1e3, 1e4])
def test_the_bags_are_a_tree_decomposition_within_the_budget(monkeypatch, entries):
    made, bags_of = [], bounded._Bags
    monkeypatch.setattr(bounded, "ENTRIES", entries)
    monkeypatch.setattr(bounded, "_Bags", lambda *given: made.append(bags_of(*given)) or made[0])
    spec = SearchSpec.read(factor_labels(40, 2000), {})
    scorer, known = Scorer(spec.cases.counter, spec.score), spec.constraints
    affinity = bounded.pair_gains(scorer, known.allowed)
    arcs = bounded.search_bounded(scorer, known, affinity, known.required)
    members, above = made[0]._members, made[0]._above
    assert arcs.sum() > 60
    assert sum(2 ** len(bag) for bag in members) <= 2 * entries
    for v in range(40):
        assert {v, *np.flatnonzero(arcs[v])} <= members[v]
        holding = {b for b in range(40) if v in members[b]}
        links = [b for b in holding if above[b] in holding and made[0]._places[b] > 0]
        assert len(links) == len(holding) - 1  # and so they are connected


def test_any_graph_past_the_budget_is_narrowed(monkeypatch):
    table = factor_labels(40, 2000)
    assert bn.learn(table, tables="full").plan().bytes > 8 * 5000
    monkeypatch.setattr(thinning, "MOST_ENTRIES", 5000)
    monkeypatch.setattr(bounded, "ENTRIES", 2000)
    net = bn.learn(table, tables="full")
    assert net.plan().entries <= 20_000
    assert bn.score(net, table) > bn.score(bn.learn(table, search="chow-liu"), table)


def test_wide_numbers_come_near_the_true_density_on_little_work(monkeypatch):
    monkeypatch.setattr(insertion, "_MOST_STEPS", 1e6)
    numbers, covariance = factor_numbers(140, 1300)
    table = pl.DataFrame(numbers)
    net = bn.learn(with_gaps(table[:1000], 0.3))
    assert "too many related gaps" in str(net.report)
    assert net.query(given={"column_0": 1.0}).exact
    assert net.plan().fits
    truth = stats.multivariate_normal(cov=covariance).logpdf(numbers[1000:]).mean()
    assert truth - net.log_likelihood(table[1000:]).mean() < 0.15 * table.width


def test_linear_nodes_find_the_true_log_odds(monkeypatch):
    monkeypatch.setattr(mixed_learning, "_MOST_ADDITIVE", 1)
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 6000, p=[0.5, 0.3, 0.2])
    x = kind + rng.normal(size=6000)
    # Logs of whole numbers repeat, and so lie exactly on the knots of their scale.
    table = pl.DataFrame({"kind": np.array(list("abc"))[kind], "x": x})
    table = table.with_columns(z=np.log(rng.integers(1, 300, 6000)))
    net = bn.learn(with_gaps(table, 0.1), tiers=["x", "kind"])
    assert net.distribution("kind").kind == "softmax"
    expected = np.array([0.5, 0.3, 0.2]) * stats.norm.pdf(1.5, [0, 1, 2])
    found = net.query("kind", {"x": 1.5})["kind"]
    np.testing.assert_allclose([found[s] for s in "abc"], expected / expected.sum(), atol=0.04)
    assert net.log_likelihood(table).min() > -25


def test_a_plan_with_numbers_says_when_the_answer_is_exact():
    net = bn.Network(
        [
            bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
            bn.Normal("Height", intercept=[165, 178], sd=[6, 7], parents=["Sex"]),
            bn.Normal("Weight", intercept=-60, sd=8, slopes={"Height": 0.75}),
            bn.Softmax("Plays", ["no", "yes"], [[0, 0.01]], ["Weight"]),
        ]
    )
    ranges = {"Height": bn.Between(160, 170), "Weight": bn.Between(60, 70)}
    for target, given, exact in [
        ("Weight", {}, True),
        ("Plays", {"Weight": 70}, True),
        ("Sex", {"Weight": bn.Between(60, 70)}, True),
        ("Plays", {}, False),
        ("Sex", {"Plays": "yes"}, False),
        ("Sex", ranges, False),
    ]:
        assert net.query(target, given).exact == exact
        if exact:
            assert 0 < net.plan(target, given).bytes < math.inf
        else:
            with pytest.raises(bn.BeliefnetError, match="no closed form"):
                net.plan(target, given)
    assert set(net.plan("Weight").order) == {"Sex", "Height", "Weight"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_short_chunks_of_fractions_give_the_same_network(tmp_path, suffix):
    table = with_gaps(pl.DataFrame(factor_numbers(6, 1200)[0]), 0.05)
    words = table["column_0"].cast(str).scatter(range(1150, 1200), "never")
    table = table.with_columns(words) if suffix == "csv" else table
    getattr(table, f"write_{suffix}")(path := tmp_path / f"table.{suffix}")
    whole, chunked = bn.learn(table), bn.learn(bn.Source(path, memory=400_000))
    assert chunked.domain == whole.domain
    np.testing.assert_allclose(chunked.log_likelihood(table), whole.log_likelihood(table), 1e-4)


def test_columns_of_tiny_numbers_are_learned_as_at_any_scale():
    table = pl.DataFrame(factor_numbers(3, 500, factors=1)[0] @ np.triu(np.ones((3, 3))))
    tiny = table.with_columns(pl.nth(0, 2) * 1e-300)
    expected = bn.learn(table).log_likelihood(table).mean() + 600 * math.log(10)
    assert bn.learn(tiny).log_likelihood(tiny).mean() == pytest.approx(expected, abs=0.05)
