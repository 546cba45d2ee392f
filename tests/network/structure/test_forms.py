"""The default learner's choice of each label's form."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import beliefnet as bn
from beliefnet.data.chunks import spill
from beliefnet.data.encoding import discover
from beliefnet.network.counting.counter import Counter
from beliefnet.network.counting.shrinkage import leave_one_out, shrinkage_priors
from beliefnet.network.structure import many_causes
from beliefnet.network.structure.search import thinning


def labelled(columns):
    return pd.DataFrame(columns).rename(columns=str).map("s{}".format)


def chain(rows, seed, noise=1):
    """a -> b, of 12 states each: a clear dependence in a table that BIC cannot afford."""
    rng = np.random.default_rng(seed)
    table = np.random.default_rng(0).dirichlet(np.full(12, 0.8), 12)
    a = rng.integers(0, 12, rows)
    b = (rng.random((rows, 1)) > table.cumsum(axis=1)[a]).sum(axis=1)
    return labelled({"a": a, "b": b} | {f"n{i}": rng.integers(0, 9, rows) for i in range(noise)})


def causes(rows, seed):
    """y is logistic in nine coins. Also returns each row's true probability of y."""
    rng = np.random.default_rng(seed)
    coins = rng.integers(0, 2, (rows, 9))
    chances = 1 / (1 + np.exp(-(2 * coins - 1) @ np.linspace(0.6, 1.4, 9)))
    return labelled(coins).assign(y=np.where(rng.random(rows) < chances, "yes", "no")), chances


def pairs(net):
    return set(map(frozenset, net.arcs))


def shrunk_probability(rows, case, strengths, states):
    """Of the first of a case's values given the others, by the textbook's recursion."""
    probability = 1 / states
    for level, strength in enumerate(strengths):
        alike = rows[(rows[:, 1 : level + 1] == case[1 : level + 1]).all(axis=1)]
        hits = (alike[:, 0] == case[0]).sum() + 0.1 / states
        probability = (hits + strength * probability) / (len(alike) + 0.1 + strength)
    return probability


@pytest.mark.kernels
def test_the_likelihood_is_that_of_leaving_out_each_row_and_the_strength_maximises_it():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, [3, 4, 5], (120, 3))
    rows[:, 0] = np.where(rng.random(120) < 0.6, (rows[:, 1] + (rows[:, 2] > 2)) % 3, rows[:, 0])
    counter = Counter(discover(pd.DataFrame(rows)))
    values, strengths = leave_one_out(counter, np.array([[0, -1, -1], [0, 1, -1], [0, 1, 2]]))

    def by_rows(own):
        left = [shrunk_probability(np.delete(rows, i, 0), rows[i], own, 3) for i in range(120)]
        return np.log(left).sum()

    assert values == pytest.approx([by_rows(strengths[k, : k + 1]) for k in range(3)])
    best = minimize_scalar(
        lambda x: -by_rows([*strengths[2, :2], np.exp(x)]), bounds=(-4, np.log(121))
    )
    assert values[2] == pytest.approx(-best.fun, abs=0.05)

    counts = counter.tables([(0, 1, 2)])[0] + shrinkage_priors(counter, [(0, 1, 2)])[0][0]
    for a, b, child in np.ndindex(counts.shape):
        wanted = shrunk_probability(rows, np.array([child, a, b]), strengths[2], 3)
        assert counts[a, b, child] / counts[a, b].sum() == pytest.approx(wanted)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_dependence_is_not_lost_for_the_size_of_its_table(gaps):
    rows, fresh = chain(700, 1), chain(3000, 2)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < gaps)
    net, plain = bn.learn(rows), bn.learn(rows, tables="full")
    assert (pairs(net), pairs(plain)) == ({frozenset("ab")}, set())
    assert net.log_likelihood(fresh).mean() > plain.log_likelihood(fresh).mean() + 0.2


@pytest.mark.parametrize(
    "option", [{"score": "bic"}, {"search": "tabu"}, {"prior": 1}, {"bins": 3}]
)
def test_what_is_asked_for_by_name_gives_plain_tables(option):
    assert not bn.learn(chain(700, 1), **option).arcs


def test_shrunk_tables_are_fitted_saved_and_updated_as_such(tmp_path):
    rows, more = chain(700, 1), chain(20_000, 3)
    net = bn.learn(rows)
    net.save(tmp_path / "net.json")
    again = bn.load(tmp_path / "net.json").fit(rows)
    for name in net.variables:
        assert again.table(name) == pytest.approx(net.table(name))
    child = net.arcs[0][1]
    assert net.fit(rows, prior=1 / 12).table(child) != pytest.approx(net.table(child), abs=0.01)
    assert net.update(more).table(child) == pytest.approx(net.fit(more).table(child), abs=0.02)


def test_a_sparse_table_that_is_required_is_shrunk():
    rows, fresh = chain(700, 1, noise=2), chain(3000, 2, noise=2)
    required = [("a", "b"), ("n0", "b"), ("n1", "b")]
    net = bn.learn(rows, required=required)
    assert set(net.arcs) == set(required)
    assert net.log_likelihood(fresh).mean() > bn.learn(rows).log_likelihood(fresh).mean() - 0.05


@pytest.mark.parametrize("spread", [0, 1, 2])
@pytest.mark.parametrize(("rows", "columns", "states"), [(60, 5, 4), (500, 40, 2), (500, 6, 30)])
def test_noise_gets_no_arcs(rows, columns, states, spread):
    rng = np.random.default_rng(0)
    noise = labelled(rng.integers(0, states, (rows, columns)))
    assert not bn.learn(noise, weights=rng.lognormal(0, spread, rows)).arcs


def test_a_survey_keeps_a_dependence_in_a_large_table():
    weights = np.random.default_rng(0).lognormal(0, 0.5, 900)
    assert pairs(bn.learn(chain(900, 1), weights=weights)) == {frozenset("ab")}


def test_rows_of_a_network_of_tables_give_plain_tables():
    rows = bn.examples.everyday().sample(3000)
    assert bn.learn(rows) == bn.learn(rows, tables="full")


@pytest.mark.parametrize("tiers", [(), [list("012345678"), ["y"]]])
def test_many_small_causes_get_an_additive_node(tiers):
    (rows, _), (fresh, chances) = causes(3000, 0), causes(1000, 1)
    net = bn.learn(rows, tiers=tiers)
    assert net.tabular and isinstance(net.distribution("y"), bn.Softmax)
    assert set(net.parents("y")) == set("012345678")
    assert np.abs(net.predict_proba(fresh, "y")["y=yes"] - chances).mean() < 0.025


def test_in_a_wide_table_only_the_suspects_are_searched_again(monkeypatch):
    rows = causes(3000, 0)[0]
    coins = np.random.default_rng(0).integers(0, 2, (3000, 100))
    rows = rows.join(labelled(coins).add_prefix("coin "))
    searched, search = [], many_causes.search_additive
    monkeypatch.setattr(
        many_causes, "search_additive", lambda *given: searched.append(given[3]) or search(*given)
    )
    net = bn.learn(rows)
    assert searched[0].sum() < 20
    assert isinstance(net.distribution("y"), bn.Softmax) and len(net.parents("y")) >= 8


def test_further_arcs_leave_the_network_cheap_to_query(monkeypatch):
    rng = np.random.default_rng(0)
    people = rng.integers(0, 6, (150, 9))  # each is seen ten times, so that every arc pays
    rows = labelled(people[rng.integers(0, 150, 1500)])
    free = bn.learn(rows, max_parents=3)
    monkeypatch.setattr(thinning, "_CHEAP_ENTRIES", 10_000)
    cheap = bn.learn(rows, max_parents=3)
    assert len(bn.learn(rows, tables="full").arcs) < len(cheap.arcs) < len(free.arcs)
    assert cheap.plan().entries <= 10_000 < free.plan().entries


@pytest.mark.parametrize("rows", [chain(700, 1), causes(3000, 0)[0]], ids=["shrunk", "additive"])
def test_the_forms_do_not_depend_on_the_chunks(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_KEPT_SHARE", 0.01)  # most chunks go to disk
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.03)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    whole, streamed = (
        bn.learn(bn.Source(tmp_path / "rows.csv", memory=m)) for m in (None, "200KB")
    )
    assert streamed.arcs == whole.arcs != ()
    for name in whole.variables:
        assert streamed.table(name) == pytest.approx(whole.table(name), abs=1e-6)
