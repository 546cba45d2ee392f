"""Advice from additive nodes.

InstEval has 73,421 ratings of 1,128 lecturers by 2,972 students; its ids are declared as labels.
The peer is scikit-learn's multinomial regression on the same columns, asked for every lecturer. It
is another model, so our scores are checked against the node's own equation. The explanation is of
a logistic node with 100 normal parents, all of them given.
"""

import numpy as np
import polars as pl
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import beliefnet as bn
from beliefnet.graphical.additive import Column
from benchmarks.harness import Figure, Speed, data, measure


def lecturers():
    table = bn.read_table(data("choices/InstEval.csv.gz")).select(
        "s", "d", "service", "lectage", "y"
    )
    net = bn.learn(table, target="y", states={c: sorted(set(table[c])) for c in ("s", "d")})
    given, options = {"s": 31, "service": 0, "lectage": 1}, net.states("d")
    ours = measure(lambda: net.recommend("d", {"y": "high"}, given))
    codes = {name: np.full(len(options), net.variable(name).code(x)) for name, x in given.items()}
    columns = {name: Column(own) for name, own in (codes | {"d": np.arange(len(options))}).items()}
    means = softmax(net.distribution("y").scores(columns), axis=1) @ net.states("y")
    assert np.allclose([ours.result[option] for option in options], means)

    inputs = table.drop("y")
    peer = make_pipeline(OneHotEncoder(), LogisticRegression())
    peer.fit(inputs, table["y"])
    offers = pl.DataFrame(given | {"d": options}).select(inputs.columns)
    theirs = measure(lambda: np.argsort(-peer.predict_proba(offers) @ peer.classes_))
    yield Speed("1,128 lecturers for a student", ours, {"scikit-learn": theirs}, target=1)
    alone = measure(lambda: net.recommend("d", {"y": "high"}, {"s": 31}))
    yield Figure("the same, knowing only the student", f"{1000 * alone.seconds:.1f} ms")


def explanation():
    random, names = np.random.default_rng(0), [f"x{i}" for i in range(100)]
    weights = np.c_[np.zeros(100), random.normal(0, 0.3, 100)]
    net = bn.Network([*map(bn.Normal, names), bn.Softmax("y", [0, 1], weights, names)])
    given = dict(zip(names, random.normal(size=100)))
    timing = measure(lambda: net.explain("y", given, state=1))
    assert np.isclose(timing.result.contributions.total, weights[:, 1] @ list(given.values()))
    yield Figure("`explain` with 100 findings", f"{1000 * timing.seconds:.0f} ms")


def run(only):
    for case, workload in {"InstEval": lecturers, "explain": explanation}.items():
        if only in case:
            yield from workload()
