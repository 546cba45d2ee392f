"""Names, options, weights and limits behave alike in every verb."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import full_joint

import beliefnet as bn

FLIP = [[0.8, 0.2], [0.3, 0.7]]


def chain(a, b, c):
    tree = [{"test": b, "cases": [[0]]}, *FLIP]
    return bn.Network(
        [
            bn.Table(a, [0, 1], [0.4, 0.6]),
            bn.NoisyOr(b, [0, 1], {a: 0.7}, [a], 0.1),
            bn.TreeTable(c, [0, 1], tree, [b]),
        ]
    )


NET = chain("0", "1", "2")
ROWS = pd.DataFrame(NET.sample(200).to_numpy())
GAPPY = ROWS.mask(np.random.default_rng(0).random(ROWS.shape) < 0.2)

# Each is given the names of the three variables.
VERBS = {
    "construct": lambda a, b, c: chain(a, b, c).to_dict(),
    "query": lambda a, b, c: NET.query(a, {c: 1}, likelihood={b: [1, 2]}),
    "do": lambda a, b, c: NET.query([c], do={b: 1}),
    "joint": lambda a, b, c: NET.joint([a, b], {c: 1}),
    "most_probable": lambda a, b, c: NET.most_probable({c: 1}, over=a),
    "plan": lambda a, b, c: NET.plan(a, {c: 1}),
    "predict": lambda a, b, c: NET.predict(ROWS, a),
    "predict_proba": lambda a, b, c: NET.predict_proba(ROWS, [a, b]),
    "sample": lambda a, b, c: NET.sample(5, given={a: 1}),
    "fit": lambda a, b, c: NET.fit(GAPPY, fixed=a, prior={b: 2}, missing={c: [a, c]}).to_dict(),
    "indicator": lambda a, b, c: NET.fit(GAPPY, missing={c: c}).query(a, {c: None}),
    "update": lambda a, b, c: NET.update(ROWS, fixed=[a]).to_dict(),
    "personalise": lambda a, b, c: NET.personalise(ROWS, a).to_dict(),
    "recommend": lambda a, b, c: NET.recommend(a, {c: 1}, {b: {0, 1}}),
    "next_questions": lambda a, b, c: NET.next_questions(a, {b: None}, among=c),
    "explain": lambda a, b, c: NET.explain(a, {c: 1}).to_dict(),
    "with_hidden": lambda a, b, c: NET.with_hidden(type(a)(3), 2, a).to_dict(),
    "graph": lambda a, b, c: (NET.d_separated(a, c, b), NET.markov_blanket(b), NET.children(a)),
    "tables": lambda a, b, c: (NET.table(b), NET.describe(c), NET.parents(b), NET.states(a)),
    "cluster": lambda a, b, c: bn.cluster(GAPPY, labels=a, ignore=[b]),
    "missing": lambda a, b, c: bn.missing(GAPPY, ignore=[a]),
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_a_number_stands_for_a_name(verb):
    assert str(verb(0, 1, 2)) == str(verb("0", "1", "2"))


def test_a_numbered_target_cannot_also_be_given():
    with pytest.raises(bn.BeliefnetError, match="both asked about and given"):
        NET.explain(0, {0: 1})


CALLS = {
    "Table": lambda **o: bn.Table("a", [0], [1], **o),
    "NoisyOr": lambda **o: bn.NoisyOr("a", [0, 1], [], [], **o),
    "Network": lambda **o: bn.Network(NET.distributions, **o),
    "query": NET.query,
    "plan": NET.plan,
    "impute": lambda **o: NET.impute(ROWS, **o),
    "sample": lambda **o: NET.sample(1, **o),
    "fit": lambda **o: NET.fit(ROWS, **o),
    "update": lambda **o: NET.update(ROWS, **o),
    "explain": lambda **o: NET.explain("0", **o),
    "cluster": lambda **o: bn.cluster(ROWS, **o),
    "missing": lambda **o: bn.missing(ROWS, **o),
    "checkpoint": lambda **o: bn.checkpoint(None, **o),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_unknown_keyword_is_our_own_error(call):
    with pytest.raises(bn.BeliefnetError, match="colour"):
        call(colour=1)


def test_counts_may_be_floats_seeds_none_and_restarts_zero():
    hidden = NET.with_hidden("h", 2e0, "0")
    for learn in hidden.fit, lambda rows, **o: bn.cluster(rows, 2e0, **o):
        assert learn(ROWS, max_iter=1e3, restarts=0) == learn(ROWS, max_iter=1000, restarts=1)
        assert learn(ROWS, seed=None, restarts=2e0).report.converged
    assert bn.cluster(ROWS, [1e0, 2e0], seed=None).report.details["selection"]
    assert not NET.sample(1e3, seed=None).equals(NET.sample(1e3, seed=None))
    assert len(NET.recommend("0", {"2": 1}, top=1e0)) == 1


@pytest.mark.parametrize(
    ("call", "option"),
    [
        (lambda: NET.fit(ROWS, tol="small"), "tol"),
        (lambda: NET.fit(ROWS, restarts=-1), "restarts"),
        (lambda: NET.update(ROWS, decay=float("nan")), "decay"),
        (lambda: NET.personalise(ROWS, decay="slow"), "decay"),
        (lambda: NET.personalise(ROWS, strength=0), "strength"),
        (lambda: bn.cluster(ROWS, 2, criterion="cv"), "criterion"),
        (lambda: NET.with_hidden("h", 1.5, "0"), "states"),
        (lambda: NET.query(method=["gibbs"]), "method"),
    ],
)
def test_a_bad_option_is_named(call, option):
    with pytest.raises(bn.BeliefnetError, match=option):
        call()


@pytest.mark.parametrize("given", [None, {"2": 1}])
def test_a_sample_that_cannot_fit_is_refused_at_once(given):
    with pytest.raises(bn.TooLarge, match="100,000,000,000 rows"):
        NET.sample(1e11, given=given)


def test_restarts_that_cannot_fit_are_refused_at_once():
    with pytest.raises(bn.TooLarge, match="restarts"):
        NET.fit(GAPPY, restarts=1e11)


def test_a_sample_given_impossible_evidence_raises_before_any_table():
    net = NET.replace(bn.Table("0", [0, 1], [1, 0]))
    with pytest.raises(bn.ImpossibleEvidence):
        net.sample_tables(5, given={"0": 1})


@pytest.mark.parametrize("by", ["column", "array"])
@pytest.mark.parametrize(
    "learn",
    [
        lambda net, rows, **o: net.fit(rows, tol=1e-13, **o),
        lambda net, rows, **o: net.fit(rows, method="gradient", tol=1e-13, **o),
        lambda net, rows, **o: net.fit(rows, missing={"a": "a"}, tol=1e-13, **o),
        lambda net, rows, **o: net.update(rows, decay=0.5, **o),
        lambda net, rows, **o: bn.cluster(rows, tol=1e-13, **o),
        lambda net, rows, **o: bn.cluster(rows, labels="a", tol=1e-13, **o),
    ],
    ids=["em", "gradient", "missing", "update", "cluster", "labelled"],
)
def test_counted_rows_are_rows_written_out(latent_classes, blank, learn, by):
    net = latent_classes(0.9, 0.7)
    rows = blank(net.sample(600).drop("class"), 0.1)
    counted = rows.group_by(pl.all(), maintain_order=True).len("n")
    weights = "n" if by == "column" else counted["n"].to_numpy()
    found = learn(net, counted if by == "column" else counted.drop("n"), weights=weights)
    assert full_joint(found) == pytest.approx(full_joint(learn(net, rows)), abs=1e-5)


def test_a_row_of_weight_zero_changes_nothing(latent_classes):
    net = latent_classes()
    net = net.replace(*(bn.Table(n, [0, 1], [[0.5, 0.5]] * 2, ["class"]) for n in "abcd"))
    rows = latent_classes().sample(300).with_columns(pl.lit(None, pl.String).alias("class"))
    extra = pl.concat([rows, rows[:1].with_columns(pl.lit("p").alias("class"))])
    weights = [1] * 300 + [0]
    assert full_joint(net.fit(extra, weights=weights)) == pytest.approx(full_joint(net.fit(rows)))


def test_a_tree_gains_the_labels_that_an_update_brings():
    tree = bn.TreeTable("y", ["p", "q"], [{"test": "x", "cases": [["a"]]}, *FLIP], ["x"])
    net = bn.Network([bn.Table("x", ["a", "b"], [0.5, 0.5]), tree])
    with pytest.warns(bn.BeliefnetWarning, match="gained states"):
        updated = net.update({"x": ["c"] * 10, "y": ["r"] * 10})
    counts = np.array([3, 7, 10 + 1 / 3])
    assert updated.table("y")[2] == pytest.approx(counts / counts.sum())


def test_one_costly_row_leaves_the_others_exact(blank, monkeypatch):
    monkeypatch.setattr("beliefnet.inference.exact.costs.MOST_TO_CONDITION", 0)
    rng, tables = np.random.default_rng(0), []
    for i, j in np.ndindex(12, 12):
        parents = [f"{a},{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        table = rng.dirichlet([0.3, 0.3], [2] * len(parents))
        tables.append(bn.Table(f"{i},{j}", [0, 1], table, parents))
    net = bn.Network(tables)
    easy = blank(net.sample(20), 0.5)
    rows = pl.concat([easy, pl.DataFrame({"11,11": [0]})], how="diagonal")
    for verb in (
        lambda table, **o: net.predict_proba(table, "6,6", **o).to_numpy(),
        net.log_likelihood,
    ):
        with warnings.catch_warnings(action="error"):
            exact = verb(easy)
        with pytest.warns(bn.BeliefnetWarning, match="1 of 21 rows are approximate"):
            found = verb(rows, memory="60KB")
        assert found[:-1] == pytest.approx(exact, abs=1e-12) and np.isfinite(found).all()


def test_one_costly_row_leaves_the_others_imputed_exactly():
    names = [f"x{i}" for i in range(40)]
    causes = [bn.Table(name, [0, 1], [0.9, 0.1]) for name in names]
    net = bn.Network([*causes, bn.NoisyOr("y", [0, 1], np.linspace(0.1, 0.6, 40), names, 0.01)])
    easy = net.sample(20, given={"y": 1}).with_columns(x1=None, x20=None, x39=None)
    rows = pl.concat([easy, pl.DataFrame({"y": [1]})], how="diagonal")
    with pytest.warns(bn.BeliefnetWarning, match="in 1 of 21 rows"):
        filled = net.impute(rows)
    assert filled[:-1].rows() == net.impute(easy).rows() and None not in filled.row(-1)
