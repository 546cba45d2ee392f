"""Learning from incomplete data

One EM pass is `net.fit(frame, max_iter=1)` on a Polars frame of labels with a fifth of its cells
blanked, encoding and planning included; times are for one row. pyAgrum's pass is linear in the
rows and slow on the whole table, so it is timed on the first 300 rows, after it has read
them, and the tables are compared on those. Its call for one iteration makes two passes, so its
time is halved. Plain EM is the same driver without its leaps, from the same start.
Held-out figures are the mean log-likelihood of 10,000 fresh rows.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import beliefnet as bn
from beliefnet.network.parameters import fit
from beliefnet.optimize import em
from benchmarks.harness import Figure, Speed, data, measure
from benchmarks.workloads.numbers import drawn

PEER_ROWS = 300


def blank(frame: pl.DataFrame, share: float) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    kept = {name: pl.Series(rng.random(len(frame)) >= share) for name in frame.columns}
    return frame.select(pl.when(kept[name]).then(pl.col(name)).alias(name) for name in kept)


def one_pass(name: str, count: int, case: str) -> Iterator[Speed]:
    import pyagrum as gum

    truth = bn.load(data(f"networks/{name}.bif.gz"))
    rows = blank(truth.sample(count).cast(pl.String), 0.2)
    # pyAgrum hands back its start unless a pass improves on it by its own measure.
    net = bn.Network(
        bn.Table(d.name, d.states, 0.3 * d.probabilities + 0.7 / len(d.states), d.parents)
        for d in truth.distributions
    )
    with tempfile.TemporaryDirectory() as folder:
        net.save(Path(folder, "net.bif"))
        rows[:PEER_ROWS].write_csv(Path(folder, "rows.csv"), null_value="?")
        start = gum.loadBN(str(Path(folder, "net.bif")))
        learner = gum.BNLearner(str(Path(folder, "rows.csv")), start, ["?"])
    learner.useSmoothingPrior(1)
    learner.useEMWithRateCriterion(1e-9, 0.0)
    learner.EMsetMaxIter(1)
    theirs = measure(lambda: learner.learnParameters(start), 2 * PEER_ROWS, budget=0.1)
    ours = net.fit(rows[:PEER_ROWS], prior=1, max_iter=1)
    for variable in net.variables:
        table = theirs.result.cpt(variable).reorganize([variable, *net.parents(variable)[::-1]])
        np.testing.assert_allclose(ours.table(variable), table.toarray(), atol=1e-5)
    timing = measure(lambda: net.fit(rows, prior=1, max_iter=1), count)
    yield Speed(case, timing, {"pyAgrum": theirs}, 500, "for one row")


def gaussian_pass(case: str) -> Iterator[Figure]:
    full, arcs = drawn("ecoli70", 10_000)
    rows = blank(pl.from_pandas(full), 0.2)
    blank_net = bn.Network(bn.Normal(n, slopes={p: 0 for p, c in arcs if c == n}) for n in full)
    net = blank_net.fit(full[:100])
    timing = measure(lambda: net.fit(rows, max_iter=1), len(rows))
    fitted = net.fit(rows)
    assert fitted.report.converged
    assert fitted.report.objective >= blank_net.fit(full).log_likelihood(rows).sum()
    figure = f"{timing.seconds * 1e6:.0f} µs; {fitted.report.iterations} passes to converge"
    reference = "at most 60 µs, a hundredth of the 6 ms of bnlearn's hard EM (timed elsewhere)"
    yield Figure(case, figure, reference, timing.seconds <= 60e-6)


def acceleration(case: str) -> Iterator[Figure]:
    def model(seed: int) -> bn.Network:
        rng = np.random.default_rng(seed)
        tables = rng.dirichlet([2] * 3, (8, 3))
        answers = (bn.Table(f"x{i}", [0, 1, 2], t, "class") for i, t in enumerate(tables))
        return bn.Network([bn.Table("class", [0, 1, 2], [0.5, 0.3, 0.2]), *answers])

    def passes(seed: int) -> tuple[int, int]:
        rows = model(seed).sample(5000).drop("class")
        refit = partial(model(seed + 100).fit, rows, restarts=1, max_iter=10_000)
        fast = refit().report
        with patch.object(fit, "run_em", lambda *a, **k: em.run_em(*a, **k | {"valid": None})):
            plain = refit().report
        assert fast.converged and fast.objective > plain.objective - 0.1
        return fast.iterations, plain.iterations

    fast, plain = np.sum([passes(seed) for seed in range(5)], axis=0)
    yield Figure(case, f"{fast}", f"at most half of plain EM's {plain}", bool(2 * fast <= plain))


def structural(case: str) -> Iterator[Figure]:
    truth = bn.load(data("networks/alarm.bif.gz"))
    full, unseen = truth.sample(10_000), truth.sample(10_000, seed=1)
    rows = blank(full, 0.3)
    modes = rows.with_columns(pl.all().fill_null(pl.all().drop_nulls().mode().sort().first()))
    best, ours, filled = (bn.learn(t).log_likelihood(unseen).mean() for t in (full, rows, modes))
    seconds = measure(lambda: bn.learn(rows), budget=0.1).seconds
    reference = f"within 2% of {best:.3f} (complete rows); above {filled:.3f} (mode imputation)"
    yield Figure(case, f"{ours:.3f} in {seconds:.2f} s", reference, ours > max(1.02 * best, filled))


def mechanism(case: str) -> Iterator[Figure]:
    levels, near = ["low", "mid", "high"], 0.15 + 0.55 * np.eye(3)
    neighbours = (bn.Table(name, levels, near, "x") for name in "ab")
    truth = bn.Network([bn.Table("x", levels, [0.3, 0.3, 0.4]), *neighbours])
    rows = truth.sample(20_000)
    kept = np.random.default_rng(1).random(len(rows)) > np.where(rows["x"] == "high", 0.8, 0.1)
    rows = rows.with_columns(x=pl.when(pl.Series(kept)).then("x"))
    ignored = bn.learn(rows)
    declared, biased = (
        max(abs(net.query("x")["x"][level] - p) for level, p in zip(levels, truth.table("x")))
        for net in (ignored.fit(rows, missing={"x": "x"}), ignored)
    )
    yield Figure(
        case, f"{declared:.3f}", f"at most 0.02; {biased:.3f} if ignored", declared <= 0.02
    )


def votes(case: str) -> Iterator[Figure]:
    rows = bn.read_table(bn.Source(data("tables/house-votes-84.data"), header=False))
    first = bn.cluster(rows, 2, ignore=rows.columns[0]).memberships(rows)["cluster=0"] > 0.5
    share = (first == (rows[:, 0] == "democrat")).mean()
    yield Figure(case, f"{share:.1%}", "at least 85%", share >= 0.85)


CASES = {
    "one EM pass, alarm, 10,000 rows": partial(one_pass, "alarm", 10_000),
    "one EM pass, hepar2, 5,000 rows": partial(one_pass, "hepar2", 5000),
    "one EM pass for a row, ecoli70, 10,000 rows": gaussian_pass,
    "passes to converge, five latent-class problems": acceleration,
    "structural EM, alarm, 10,000 rows, 30% missing: held out": structural,
    "error in a marginal whose high values are mostly blank": mechanism,
    "two clusters of house-votes-84 match the parties": votes,
}


def run(only: str) -> Iterator[Speed | Figure]:
    for case, workload in CASES.items():
        if only in case:
            yield from workload(case)
