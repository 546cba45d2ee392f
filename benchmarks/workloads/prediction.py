"""Predicting a column of real tables, with default settings.

Each of 20 public tables is cross-validated, with row i in fold i mod 5. The loss is log loss for a
label and RMSE for a number. The peers' losses on those folds come with the tables: logistic or
ridge regression, the same on splines, scikit-learn's boosting, CatBoost and EBM. Times are CPU
seconds to fit the first fold, and those of CatBoost and of EBM, with two bags, are taken in this
run. Adult has its own test file,
and the coupon survey is tested on every fifth row.
"""

import time
import warnings
from statistics import geometric_mean

import numpy as np
import polars as pl
from catboost import CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

import beliefnet as bn
from benchmarks.harness import Figure, data, measure

PEERS = ("linear", "splines", "sklearn_boosting", "catboost", "ebm")


def row_losses(net, test: pl.DataFrame, target: str) -> np.ndarray:
    if net.variable(target).numeric:
        return np.square(net.predict(test, target)[target] - test[target]).to_numpy()
    truth = [net.variable(target).code(value) for value in test[target]]
    return -np.log(net.predict_proba(test, target).to_numpy()[np.arange(len(test)), truth])


def covered(net, test: pl.DataFrame, target: str) -> np.ndarray:
    low, high = net.predict_interval(test, target, 0.9).get_columns()
    return ((low <= test[target]) & (test[target] <= high)).to_numpy()


def cpu_seconds(work):
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def catboost_seconds(train: pl.DataFrame, target: str, numeric: bool) -> float:
    frame = train.with_columns(pl.col(pl.String).fill_null("")).to_pandas()
    truth = frame.pop(target)
    labels = list(frame.select_dtypes(exclude="number"))
    model = CatBoostRegressor if numeric else CatBoostClassifier
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return cpu_seconds(lambda: model(cat_features=labels, **options).fit(frame, truth))[1]


def ebm_seconds(train: pl.DataFrame, target: str, numeric: bool) -> float:
    frame = train.to_pandas()
    truth = frame.pop(target)
    model = ExplainableBoostingRegressor if numeric else ExplainableBoostingClassifier
    with warnings.catch_warnings(action="ignore"):
        return cpu_seconds(lambda: model(outer_bags=2, n_jobs=1).fit(frame, truth))[1]


def cross_validated(task: dict) -> dict:
    table, target = bn.read_table(data(f"real/{task['table']}.csv.gz")), task["target"]
    numeric, folds = task["kind"] == "number", np.arange(len(table)) % 5
    losses, inside = [], []
    for fold in reversed(range(5)):  # the first is timed, when the kernels are loaded
        train, test = table.filter(folds != fold), table.filter(folds == fold)
        net, seconds = cpu_seconds(lambda train=train: bn.learn(train, target))
        losses.extend(row_losses(net, test, target))
        if numeric:
            inside.extend(covered(net, test, target))
    return task | {
        "loss": np.sqrt(np.mean(losses)) if numeric else np.mean(losses),
        "coverage": np.mean(inside) if numeric else None,
        "seconds": seconds,
        "peer_seconds": catboost_seconds(train, target, numeric),
        "ebm_seconds": ebm_seconds(train, target, numeric),
    }


def real_tables():
    results = []
    for task in pl.read_csv(data("real/tasks.tsv"), separator="\t").to_dicts():
        found = cross_validated(task)
        results.append(found)
        best = min(PEERS, key=task.get)
        ours = f"{found['loss']:.4g} in {found['seconds']:.2f} s"
        reference = (
            f"CatBoost {task['catboost']:.4g} in {found['peer_seconds']:.1f} s; EBM "
            f"{task['ebm']:.4g} in {found['ebm_seconds']:.1f} s; linear {task['linear']:.4g}; "
            f"constant {task['constant']:.4g}; {found['loss'] / task[best]:.2f} of the best"
        )
        yield Figure(task["table"], ours, reference, bool(found["loss"] <= 1.1 * task[best]))
    ratio = geometric_mean(one["loss"] / one["catboost"] for one in results)
    yield Figure("loss over CatBoost's, geometric mean", f"{ratio:.3f}", "0.98", ratio <= 0.98)
    ours = sum(one["seconds"] for one in results)
    for name, key, times in (("CatBoost", "peer_seconds", 10), ("EBM", "ebm_seconds", 20)):
        peer = sum(one[key] for one in results)
        reference = f"{name} {peer:.0f} s; {times}x"
        yield Figure("one fold of all", f"{ours:.1f} s", reference, peer > times * ours)
    coverage = [one["coverage"] for one in results if one["coverage"]]
    low, high = min(coverage), max(coverage)
    met = bool(low >= 0.86 and high <= 0.94)
    yield Figure("90% intervals cover", f"{low:.1%} to {high:.1%}", "86 to 94%", met)


def larger_tables():
    adult = [bn.read_table(data(f"tables/adult.{part}.csv.gz")) for part in ("data", "test")]
    coupon = bn.read_table(data("tables/in-vehicle-coupon-recommendation.csv"))
    held = np.arange(len(coupon)) % 5 == 0
    for name, target, (train, test), goal in (
        ("adult", "class", adult, 0.280),
        ("coupon", "Y", (coupon.filter(~held), coupon.filter(held)), 0.515),
    ):
        bn.learn(train.head(300), target)  # loads the kernels
        net, seconds = cpu_seconds(lambda train=train, target=target: bn.learn(train, target))
        loss, peer = row_losses(net, test, target).mean(), catboost_seconds(train, target, False)
        reference = f"at most {goal}; CatBoost takes {peer:.0f} s"
        yield Figure(name, f"{loss:.4f} in {seconds:.1f} s", reference, bool(loss <= goal))


def long_tables():
    """Forty numbers and ten labels, with curves and pairs."""
    rng = np.random.default_rng(0)
    numbers, labels = rng.normal(size=(40, 10**6)), rng.integers(5, size=(10, 10**6))
    score = np.sin(2 * numbers[:5]).sum(axis=0) + numbers[5:25].sum(axis=0) / 5
    score += numbers[0] * numbers[1] / 2 + (labels[:5] == 0).sum(axis=0) / 2
    columns = {f"x{i}": column for i, column in enumerate([*numbers, *labels])}
    table = pl.DataFrame(columns | {"y": score > rng.logistic(size=10**6)})
    bn.learn(table.head(300), "y")
    tenth, whole = (measure(lambda n=n: bn.learn(table.head(n), "y")) for n in (10**5, 10**6))
    ours = f"{whole.seconds:.1f} s and {whole.peak_mb:.0f} MB; a tenth, {tenth.seconds:.1f} s"
    met = whole.seconds <= 11 * tenth.seconds and whole.peak_mb <= 1000
    yield Figure("a million rows by 50 columns", ours, "linear in the rows; 1,000 MB", met)


def run(only: str):
    for part in (real_tables, larger_tables, long_tables):
        if only in part.__name__:
            yield from part()
