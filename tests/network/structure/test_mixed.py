"""Learning from tables with numbers, against dense algebra and the networks that made the rows."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import beliefnet as bn
from beliefnet.core.errors import ModelError
from beliefnet.core.graph import topological_order
from beliefnet.data.encoding import discover
from beliefnet.network.parameters import revision
from beliefnet.network.structure.constraints import Constraints
from beliefnet.network.structure.mixed.design import Design
from beliefnet.network.structure.mixed.gaps import first_completion
from beliefnet.network.structure.mixed.quick import quick_network
from beliefnet.regression.node import learn_node

pytestmark = pytest.mark.slow


def edges(arcs):
    return set(map(frozenset, arcs))


def gaussian_table(columns, rows, seed, degree=3):
    """Rows of a random linear network, with the columns shuffled; and its arcs."""
    rng = np.random.default_rng(seed)
    present = np.tril(rng.random((columns, columns)) < degree / columns, -1)
    slopes = present * rng.uniform(0.4, 1, present.shape) * rng.choice([-1, 1], present.shape)
    values = rng.normal(size=(rows, columns)) @ np.linalg.inv(np.eye(columns) - slopes).T
    frame = pd.DataFrame(values * 3 + 100).add_prefix("x").iloc[:, rng.permutation(columns)]
    return frame, [(f"x{parent}", f"x{child}") for child, parent in np.argwhere(present)]


@pytest.fixture(scope="module")
def grouped():
    """A label g; a number a that it shifts; and b, whose slope on a and deviation it sets."""
    rng = np.random.default_rng(0)
    g = rng.integers(3, size=3000)
    a = rng.normal(g, 1)
    b = rng.normal(np.array([1, -1, 2])[g] * a, np.array([0.5, 1, 2])[g])
    return pd.DataFrame({"b": b, "a": a, "g": np.array(["p", "q", "r"])[g]})


def family_bic(frame, child, parents):
    """The textbook's: a regression, or frequencies, in each configuration of the labels."""
    numbers = [name for name in parents if frame[name].dtype == float]
    labels = [name for name in parents if name not in numbers]
    total = 0.0
    for part in [own for _, own in frame.groupby(labels)] if labels else [frame]:
        if frame[child].dtype == float:
            inputs = np.column_stack([np.ones(len(part)), part[numbers]])
            errors = part[child] - inputs @ np.linalg.lstsq(inputs, part[child], rcond=None)[0]
            fit, free = stats.norm.logpdf(errors, 0, errors.std(ddof=0)).sum(), len(numbers) + 2
        else:
            counts = part[child].value_counts()
            fit, free = counts @ np.log(counts / len(part)), frame[child].nunique() - 1
        total += fit - free * math.log(len(frame)) / 2
    return total


def bic(frame, arcs):
    return sum(family_bic(frame, name, [p for p, c in arcs if c == name]) for name in frame)


@pytest.mark.kernels
def test_the_score_is_the_conditional_gaussian_bic(grouped):
    net = bn.learn(grouped)
    assert bn.score(net, grouped) == pytest.approx(bic(grouped, net.arcs), rel=1e-10)
    assert net.report.objective == pytest.approx(bic(grouped, net.arcs), abs=0.01)
    counted = grouped.head(500).assign(n=np.arange(500) % 3)
    written = counted.loc[counted.index.repeat(counted.n)].drop(columns="n")
    assert bn.score(net, counted, weights="n") == pytest.approx(bic(written, net.arcs), rel=1e-10)
    with pytest.raises(bn.BeliefnetError, match="tables of counts"):
        bn.score(net, grouped, "bdeu")
    with pytest.warns(bn.BeliefnetWarning, match="drawn values"):
        estimate = bn.score(net, grouped.assign(a=grouped.a.mask(grouped.index % 50 == 0)))
    assert estimate == pytest.approx(bic(grouped, net.arcs), rel=0.01)


@pytest.mark.kernels
@pytest.mark.parametrize("search", ["auto", "exact"])
def test_the_search_finds_the_best_of_all_graphs(search):
    frame, _ = gaussian_table(4, 300, seed=1)
    scores = {
        (child, parents): family_bic(frame, child, parents)
        for child in frame
        for size in range(4)
        for parents in itertools.combinations([name for name in frame if name != child], size)
    }

    def best_for(order):
        before = {child: set(order[:place]) for place, child in enumerate(order)}
        return sum(
            max(s for (c, parents), s in scores.items() if c == child and before[c] >= set(parents))
            for child in order
        )

    best = max(map(best_for, itertools.permutations(frame)))
    assert bic(frame, bn.learn(frame, search=search).arcs) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_rows_give_a_gaussian_network_as_good_as_the_true_one(seed):
    frame, arcs = gaussian_table(25, 3000, seed)
    net = bn.learn(frame)
    assert all(isinstance(node, bn.Normal) for node in net.distributions)
    assert bic(frame, net.arcs) >= bic(frame, arcs) - 0.01


def test_slopes_and_deviations_differ_by_label_only_where_the_rows_do(grouped):
    net = bn.learn(grouped, forbidden=[("b", "a")])  # the rows cannot tell which way that runs
    assert set(net.arcs) == {("g", "a"), ("g", "b"), ("a", "b")}
    a, b = net.distribution("a"), net.distribution("b")
    assert a.sd == pytest.approx([1], abs=0.05)
    assert b.slopes["a"] == pytest.approx([1, -1, 2], abs=0.15)
    assert b.sd == pytest.approx([0.5, 1, 2], rel=0.08)


@pytest.mark.parametrize(("rows", "gaps"), [(60, 0), (1000, 0), (400, 0.3)])
def test_noise_gives_no_arcs(rows, gaps):
    rng = np.random.default_rng(rows)
    normal = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    mixed = normal.iloc[:, :4].assign(
        **{f"e{i}": rng.exponential(size=rows).round(1) for i in range(3)},
        **{f"l{i}": rng.choice(list("abcd"), rows) for i in range(4)},
    )
    for frame in (normal, mixed):
        assert bn.learn(frame.mask(rng.random(frame.shape) < gaps)).arcs == ()


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_a_curve_with_no_correlation_is_found(gaps):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    frame = pd.DataFrame({"y": x**2 + rng.normal(0, 0.3, 2000), "x": x})
    net = bn.learn(frame.mask(rng.random(frame.shape) < gaps))
    assert net.arcs == (("x", "y"),)
    for at in (-1.5, 0, 1):
        answer = net.query("y", {"x": at})["y"]
        assert answer.mean == pytest.approx(at**2, abs=0.15)
        assert answer.sd == pytest.approx(0.3, abs=0.1)


def test_interactions_with_no_main_effect_are_found():
    rng = np.random.default_rng(0)
    a, b, other = rng.normal(size=(3, 600))
    p, q = rng.random((2, 600)) < 0.5
    product = a * b + rng.normal(0, 0.2, 600)
    net = bn.learn({"y": product, "a": a, "b": b, "other": other, "p": p, "q": q, "odd": p ^ q})
    assert set(net.arcs) == {("a", "y"), ("b", "y"), ("p", "odd"), ("q", "odd")}
    assert net.query("y", {"a": 1, "b": -1})["y"].mean == pytest.approx(-1, abs=0.2)
    assert net.query("odd", {"p": True, "q": False})["odd"][True] > 0.95


def test_numbers_may_cause_a_label():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    net = bn.learn({"sick": rng.logistic(size=2000) < 2 * a - b, "a": a, "b": b})
    assert set(net.arcs) == {("a", "sick"), ("b", "sick")}
    risk = net.query("sick", {"a": 1, "b": 1})["sick"][True]
    assert risk == pytest.approx(1 / (1 + math.exp(-1)), abs=0.05)


@pytest.mark.parametrize("target", [None, "death"])
def test_the_risk_of_death_rises_smoothly_with_age(shared, target):
    frame = pd.read_csv(shared / "causal/nhefs.csv.gz")[["sex", "age", "smokeintensity", "death"]]
    net = bn.learn(frame, target=target)
    ages = pd.DataFrame({"age": np.arange(25, 75)})
    risks = net.predict_proba(ages, "death").iloc[:, -1].to_numpy()
    signs = 2 * frame.death - 1
    fit = optimize.minimize(
        lambda b: -special.log_expit(signs * (b[0] + b[1] * frame.age)).mean(), [0, 0]
    )
    logistic = special.expit(fit.x[0] + fit.x[1] * ages.age.to_numpy())
    assert np.abs(risks - logistic)[[54 - 25, 74 - 25]].max() < 0.05
    assert np.diff(risks).min() > -0.002 and np.diff(risks).max() < 0.05


@pytest.mark.parametrize("skewed", [False, True])
def test_gaps_that_depend_on_other_columns_bias_nothing(skewed):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = x + rng.normal(0, 0.7, 1500)
    hidden = rng.logistic(size=1500) < 2 * y - 0.5
    x = np.exp(x / 2) if skewed else x
    assert abs(x[~hidden].mean() - x.mean()) > 0.3 * x.std()
    answer = bn.learn({"x": np.where(hidden, np.nan, x), "y": y}).query("x")["x"]
    assert answer.mean == pytest.approx(x.mean(), abs=0.08 * x.std())
    assert answer.quantile(0.8) == pytest.approx(np.quantile(x, 0.8), abs=0.15 * x.std())


@pytest.mark.kernels
@pytest.mark.parametrize("columns", [6, 140])
def test_a_first_completion_keeps_the_correlations(columns):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, columns // 2)).repeat(2, axis=1)
    values += rng.normal(0, 0.5, values.shape)
    blanked = pd.DataFrame(values).mask(rng.random(values.shape) < 0.25).add_prefix("x")
    dataset = discover(blanked, keep_numbers=True)
    rows = dataset.collect()
    completed = first_completion(rows, Design.of(dataset.variables, rows), 0).numbers
    errors = np.abs(np.corrcoef(completed) - np.corrcoef(values.T))
    assert np.median(errors.diagonal(1)[::2]) < 0.02
    assert completed.std(axis=1) == pytest.approx(values.std(axis=0), rel=0.06)


@pytest.mark.kernels
@pytest.mark.parametrize("search", ["auto", "hill-climb", "k2"])
@pytest.mark.parametrize("skewed", [False, True])
def test_constraints_hold(search, skewed):
    frame, arcs = gaussian_table(6, 300, seed=2, degree=5)
    frame = frame.assign(g=np.where(frame.x5 > 100, "high", "low"))
    frame = frame.assign(x0=np.exp(frame.x0 / 3 - 33)) if skewed else frame
    known = {"required": [("x4", "x1"), ("x3", "g")], "forbidden": arcs[:2], "max_parents": 2}
    known |= {"tiers": [["x5", "x4"], ["x0", "x1"]], "candidates": {"x2": ["x0"]}}
    net = bn.learn(frame, search=search, **known)
    assert set(known["required"]) < set(net.arcs) and not set(arcs[:2]) & set(net.arcs)
    assert not set(itertools.product(["x0", "x1"], ["x4", "x5"])) & set(net.arcs)
    assert set(net.parents("x2")) <= {"x0"} and max(map(len, net.parent_indices)) <= 2


def test_a_copy_and_a_huge_number_upset_nothing():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    net = bn.learn({"x": x, "copy": x, "line": 2 * x + 1, "y": y})
    assert len(net.arcs) == 2
    assert net.query("line", {"copy": 0.5})["line"].mean == pytest.approx(2)
    net = bn.learn({"x": np.append(x[1:], 1e15), "y": y})
    assert net.query("x")["x"].quantile(0.5) == pytest.approx(0, abs=0.5)


def test_an_id_is_a_parent_of_what_it_goes_with():
    rng = np.random.default_rng(0)
    shop = rng.integers(60, size=1200)
    sales = np.round(rng.normal(50, 10, 60)[shop] + rng.normal(0, 3, 1200))
    net = bn.learn({"sales": sales, "shop": [f"s{n}" for n in shop]})
    assert net.arcs == (("shop", "sales"),)
    expected = sales[shop == 7].mean()
    assert net.query("sales", {"shop": "s7"})["sales"].mean == pytest.approx(expected, abs=1.5)


def test_more_columns_than_rows_give_few_arcs():
    frame, arcs = gaussian_table(40, 25, seed=0, degree=1)
    assert len(bn.learn(frame).arcs) <= 2 * len(arcs)


def test_a_start_is_checked_and_improved():
    frame, arcs = gaussian_table(6, 1000, seed=3)
    backwards = [(child, parent) for parent, child in arcs]
    assert bic(frame, bn.learn(frame, start=backwards).arcs) >= bic(frame, arcs) - 0.01
    with pytest.raises(ModelError, match="not allowed"):
        bn.learn(frame, start=arcs, forbidden=arcs[:1])


def test_what_needs_counts_bins_the_numbers_and_says_so(grouped):
    for options in ({"search": "pc"}, {"score": "bdeu"}, {"tables": "full"}):
        net = bn.learn(grouped, **options)
        assert net.tabular and any("needs numbers in bins" in note for note in net.report.notes)
    assert bn.learn(grouped, bins="auto").tabular
    assert bn.learn(grouped, target="g", search="naive-bayes").arcs == (("g", "b"), ("g", "a"))


def test_a_long_table_on_disk_gives_the_regression_on_all_its_rows(tmp_path):
    frame, arcs = gaussian_table(4, 120_000, seed=1)
    frame.to_parquet(tmp_path / "long.parquet")
    net = bn.learn(bn.Source(tmp_path / "long.parquet", memory="10MB"), order=sorted(frame))
    assert set(net.arcs) == set(arcs)
    node = net.distribution(arcs[-1][1])
    inputs = np.column_stack([frame[list(node.slopes)], np.ones(len(frame))])
    expected = np.linalg.lstsq(inputs, frame[node.name], rcond=None)[0]
    assert [*node.slopes.values(), node.intercept] == pytest.approx(expected, rel=1e-7)


def test_arc_confidence_tells_real_arcs_from_chance(grouped):
    noise = np.random.default_rng(1).exponential(size=len(grouped))
    for frame in (grouped, grouped.assign(noise=noise)):
        rated = bn.arc_confidence(frame, resamples=8)
        strong = [(arc.parent, arc.child) for arc in rated.arcs if arc.strength > 0.8]
        assert edges(strong) == edges([("g", "a"), ("g", "b"), ("a", "b")])


def test_a_hidden_class_parts_two_clusters():
    rng = np.random.default_rng(0)
    centres = 4.0 * (rng.random(300) < 0.3)
    frame = {name: rng.normal(centres) for name in "abc"}
    net = bn.learn(frame, hidden={"H": (2, list("abc"))}, max_iter=8)
    assert sorted(net.query("H")["H"].values()) == pytest.approx([0.3, 0.7], abs=0.06)


def test_the_quick_network_keeps_margins_and_strong_dependences():
    homes = bn.examples.homes(rows=1500, gaps=0.05)
    dataset = discover(homes, keep_numbers=True)
    names = [variable.name for variable in dataset.variables]
    constraints = Constraints.of(names, required=[("age", "renovated")])
    net = bn.Network(quick_network(dataset, constraints, names.index("sold")))
    assert "sold" not in net.variables and ("age", "renovated") in net.arcs
    assert len(topological_order(net.parent_indices)) == len(names) - 1
    real, drawn = homes.to_pandas(), net.sample(4000, seed=0).to_pandas()
    for name in ("garden", "price"):
        assert stats.ks_2samp(real[name].dropna(), drawn[name]).statistic < 0.12
    ranks = [own[["area", "price"]].corr("spearman").iloc[0, 1] for own in (real, drawn)]
    assert ranks[1] == pytest.approx(ranks[0], abs=0.1)


def test_a_label_that_numbers_give_away_stays_their_cause():
    net = bn.learn(bn.examples.homes())
    assert set(net.parents("price")) == {"district", "area", "garden", "age", "sold"}
    assert len(net.arcs) == 10  # as many as made the table
    # The true graph gives -45.18, and the district as the child of all the numbers about -45.45.
    assert net.log_likelihood(bn.examples.homes(3000, gaps=0, seed=1)).mean() > -45.25


def test_a_label_that_numbers_cause_stays_their_child():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(3, 10_000))
    table = {f"x{i}": np.exp(cause / 2).round(2) for i, cause in enumerate(causes)}
    table["y"] = 2 * causes.sum(axis=0) + rng.logistic(size=10_000) > 0
    assert set(bn.learn(table).arcs) == {("x0", "y"), ("x1", "y"), ("x2", "y")}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_required_family_that_is_too_large_to_score_does_not_stop_the_search():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 1500))
    a, b = rng.choice(list("abcdefghijklmnopqrst"), (2, 1500))
    table = {"a": a, "b": b, "y": x + z + noise, "x": x, "z": z}
    assert set(bn.learn(table, required=[("a", "b")]).arcs) == {("a", "b"), ("x", "y"), ("z", "y")}


def product_with_gaps(unit=1.0):
    """An area is nearly the product of its sides, which draws from a joint normal do not suit."""
    rng = np.random.default_rng(0)
    width, depth = rng.uniform(1, 9, (2, 1500))
    area = width * depth + rng.normal(0, 0.5, 1500)
    table = unit * pd.DataFrame({"width": width, "depth": depth, "area": area})
    return table.mask(rng.random(table.shape) < 0.2)


def test_em_for_gaps_by_chance_ends_when_a_pass_gains_little_in_any_unit(tmp_path):
    reports = []
    for unit in (1, 1e-2):
        bn.learn(product_with_gaps(unit)).save(tmp_path / "net.json")
        reports.append(bn.load(tmp_path / "net.json").report)
    for report in reports:
        assert report.method.endswith("monte-carlo em") and report.converged
        gains = np.diff(report.trace) / 1500
        assert (gains[:-1] > 0.05).all() and gains[-1] < 3 * 0.05
    assert reports[0].iterations == reports[1].iterations


def test_the_number_of_threads_changes_no_node(monkeypatch):
    nets = []
    for count in ("1", "3"):
        monkeypatch.setenv("BELIEFNET_THREADS", count)
        nets.append(bn.learn(product_with_gaps()))
    logs = [net.log_likelihood(product_with_gaps().dropna()) for net in nets]
    assert np.array_equal(*logs)


def test_em_that_only_loses_likelihood_is_not_kept(monkeypatch):
    def starved(child, parents, columns, weights, keep):
        return learn_node(child, parents, columns, weights * 1e-6, keep=keep)

    monkeypatch.setattr(revision, "learn_node", starved)
    net = bn.learn(product_with_gaps())
    assert net.query("area", {"width": 8, "depth": 7})["area"].mean == pytest.approx(56, abs=4)
