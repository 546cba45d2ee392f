"""Small jobs that between them call every kernel, for `compile` to run.

Each yields what it finds, so that interpreted and compiled kernels can be compared. The longest
to compile come first. `python -m beliefnet.tour NAME` runs one.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

import beliefnet as bn

Results = Iterator[Any]


def numbers() -> Results:
    homes = bn.examples.homes(60)
    net = bn.learn(homes)
    yield net.query("price", {"area": bn.Between(90, 110)}, samples=200)["price"].mean
    yield net.log_likelihood(homes.head(5))
    yield net.impute(homes.head(5))
    yield net.sample(5)
    body = bn.Network(
        [
            bn.Table("Sex", ["f", "m"], [0.5, 0.5]),
            bn.Normal("Height", intercept=[165, 178], sd=[6, 7], parents=["Sex"]),
            bn.Normal("Weight", intercept=-60, sd=8, slopes={"Height": 0.75}),
        ]
    )
    yield body.query("Height", {"Weight": 80})["Height"].mean
    people = _with_gaps(body.sample(30))
    yield body.fit(people, max_iter=2).log_likelihood(people)
    priced = bn.learn(homes, target="price")
    yield priced.predict(homes.drop_nulls(), "price")
    yield priced.query("price", homes.drop_nulls().drop("price").row(0, named=True))["price"].mean


def questions() -> Results:
    net = _ladder(3, 2)
    rows = _with_gaps(net.sample(40))
    for method in ("auto", "belief-propagation", "likelihood-weighting", "gibbs"):
        yield net.query("a0", {"b2": 1}, method=method, samples=64)["a0"][0]
    yield net.most_probable({"b2": 1}).log_probability
    yield net.sample(5, given={"b2": 1})
    yield net.predict_proba(rows, "b0")
    wide = _ladder(20, 7)
    yield wide.query("a0", {"b19": 1})["a0"][0]
    rows = _with_gaps(wide.sample(20))
    yield wide.fit(rows, max_iter=1, restarts=0).log_likelihood(rows)


def past_the_budget() -> Results:
    """A model small enough to interpret is never past the budget, so this calls each way itself."""
    from beliefnet.inference.bounded import checkpointing, conditioning, importance, maximising
    from beliefnet.inference.bounded.reduction import reduce_case

    net = _ladder(3, 2)
    engine, case = net.engine, net.case({"b2": 1})
    sums = engine.draft(engine.planner.goal("marginals"), *case)
    maxima = engine.draft(engine.planner.goal("best"), *case)
    assert sums is not None and maxima is not None
    yield next(maximising.rounds(reduce_case(maxima, None), 1e6, 0))[0].value
    yield next(importance.from_minibuckets(reduce_case(sums, None), 0, 1, 0).chunks)[1]
    moves, cost = checkpointing.plan_moves(sums, 1e6, 1e9)
    slicing = conditioning.Slicing(sums, cost, moves)
    yield conditioning.sum_slices(engine, sums, slicing, None, np.zeros(sums.goal.outputs))


def learning() -> Results:
    table = bn.read_table(bn.examples.everyday_table()).head(150)
    yield bn.learn(table).log_likelihood(table)
    yield str(bn.missing(table))
    table = table.drop_nulls()[:, :5]
    for search in ("hill-climb", "exact", "pc"):
        yield bn.learn(table, search=search, score="bdeu").log_likelihood(table)
    weights = np.arange(len(table)) % 3 + 1
    yield bn.learn(table, weights=weights).log_likelihood(table)
    yield bn.learn(table, target=table.columns[2], tables="full").log_likelihood(table)
    yield bn.DecisionTree.learn(table, table.columns[2]).predict_proba(table)
    for words in (["a", None], ["a label of some length", "another"]):
        yield bn.learn({"word": pl.Series(words * 200)}).query()["word"][words[0]]
    if find_spec("pyarrow"):
        yield bn.learn(pl.DataFrame({"word": ["a", "b"] * 200}).to_arrow()).query()["word"]["a"]


def sequences() -> Results:
    moves = [[0.9, 0.1], [0.2, 0.8]]
    levels = bn.HMM([1, 0], moves, bn.Gaussian([0, 4], [1, 1]))
    readings = levels.sample(60).observations
    yield bn.HMM.learn(readings, 2, restarts=0, max_iter=3).smooth(readings).probabilities
    yield levels.decode(readings).path
    yield levels.decode(readings.tolist()).path
    yield levels.smooth(readings, lag=2).probabilities
    yield levels.sample_paths(readings, 2)
    yield levels.smooth([0.0, 500.0, -500.0]).probabilities  # needs logarithms
    symbols = bn.HMM([1, 0], moves, bn.Categorical(moves))
    yield symbols.fit([0, 0, 1, 1, 0], max_iter=2).transition
    steady = bn.HMM.learn(readings, 2, lags=1, min_duration=2, restarts=0, max_iter=2)
    yield steady.decode(readings).path
    yield steady.sample(10).observations
    yield len(bn.segment(readings).segments)
    log = pl.DataFrame({"x": np.round(readings.ravel(), 2), "high": readings.ravel() > 2})
    yield bn.DynamicNetwork.learn(log).log_likelihood(log)


def state_space() -> Results:
    readings = [1.1, 1.9, None, 4.2, 4.9, 6.3]
    for doubt in (10, 1e20):  # the second needs square roots
        model = bn.LinearGaussian(0.9, 1, 1, 0.5, 0, doubt)
        yield model.smooth(readings).means
        yield model.fit(readings, max_iter=2).process_noise
    seasonal = bn.LinearGaussian.structural(seasons=[3])
    yield seasonal.fit(np.arange(24) % 3 + np.sin(np.arange(24)), max_iter=2).observation_noise
    path = np.arange(20.0) ** 1.5 + np.sin(np.arange(20))
    yield bn.track({"time": range(20), "x": path, "y": path[::-1]}).noise


def programs() -> Results:
    facts = bn.examples.folders()
    rule = "If {doc(s), doc(d), source(s, d)} then s.folder Qinf (Mean) d.folder"
    yield bn.Program.parse(rule).fit(facts, max_iter=2).predict_proba(facts)
    either = "If {doc(s), doc(d), source(s, d)} then s.seen Qinf (NoisyOr) d.seen"
    tables = {
        "doc": {"id": [1, 2, 3, 4], "seen": [True, False, True, False]},
        "source": {"from": [1, 2, 1], "to": [3, 3, 4]},
    }
    facts = bn.Facts(tables)
    yield bn.Program.parse(either).fit(facts, max_iter=2).predict_proba(facts)


JOBS: dict[str, Callable[[], Results]] = {
    job.__name__: job
    for job in (numbers, questions, past_the_budget, learning, sequences, state_space, programs)
}


def _ladder(rungs: int, states: int) -> "bn.Network":
    """Two chains of variables, in which each has both of the rung before as its parents."""
    rng = np.random.default_rng(0)
    tables = []
    for rung in range(rungs):
        parents = [f"a{rung - 1}", f"b{rung - 1}"] if rung else []
        for side in "ab":
            rows = rng.dirichlet(np.ones(states), size=[states] * len(parents))
            tables.append(bn.Table(f"{side}{rung}", range(states), rows, parents))
    return bn.Network(tables)


def _with_gaps(table: pl.DataFrame) -> pl.DataFrame:
    """Each column lacks one cell."""
    return pl.DataFrame(cells.scatter(i % len(table), None) for i, cells in enumerate(table))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bn.BeliefnetWarning)
    list(JOBS[sys.argv[1]]())
