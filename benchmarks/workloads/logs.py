"""Event logs and panels

Every model is `DynamicNetwork.learn(table, sequence=..., time=...)` with the default settings.

The activities are those of two people at home (Ordonez, de Toledo and Sanchis, 2013), as a raw log.
The last 30% of each person's events are held out. The peer is a multinomial logistic regression on
columns that are made for it: the last two events, the hour as two pairs of waves, the log wait and
the person. The wait is compared with a log-normal for each last event.

The patients are those of the Mayo Clinic's trial in primary biliary cirrhosis, on a yearly grid.
Each fifth of them is held out in turn, and death within five years is forecast from the first visit
alone. Patients who left alive before then are not scored. The peer is a logistic regression of that
outcome on the first visit, with bilirubin in logarithms.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, data, measure


def logistic():
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))


def activities() -> Iterator[Figure]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    log = pl.read_csv(data("logs/activities.csv"), try_parse_dates=True).sort("person", "time")
    early = log.select((pl.int_range(pl.len()) < 0.7 * pl.len()).over("person")).to_series()
    early = early.to_numpy()
    model = bn.DynamicNetwork.learn(log.filter(early), sequence="person", time="time")
    events = log["activity"].to_numpy()
    chances = model.predict(log)["activity"]
    found = log_loss(events[~early], chances[~early], labels=model.states("activity"))

    turn = 2 * np.pi * (pl.col("time").dt.hour() + pl.col("time").dt.minute() / 60) / 24
    inputs = log.select(
        "person",
        *(pl.col("activity").shift(k).over("person").alias(f"lag {k}") for k in (1, 2)),
        *((k * turn).sin().alias(f"sin {k}") for k in (1, 2)),
        *((k * turn).cos().alias(f"cos {k}") for k in (1, 2)),
        wait=pl.col("time").diff().over("person").dt.total_seconds().log1p().fill_null(0),
    )
    x = inputs.to_dummies(["person", "lag 1", "lag 2"]).to_numpy()
    peer = LogisticRegression(max_iter=1000).fit(x[early], events[early])
    theirs = log_loss(events[~early], peer.predict_proba(x[~early]), labels=peer.classes_)
    reference = f"1.48 (logistic: {theirs:.3f})"
    yield Figure("activities: the next one, log loss", f"{found:.3f}", reference, found <= 1.48)

    asked = np.flatnonzero(~early)
    people = log["person"].to_numpy()
    pasts = [
        log[:row].filter(person=people[row]).with_columns(person=pl.lit(people[row]))
        for row in asked
    ]
    waits = inputs["wait"].to_numpy()
    ahead = [model.forecast(past, particles=1000)["wait"] for past in pasts]
    low, median, high = np.log1p([[own.quantile(q)[0] for own in ahead] for q in (0.05, 0.5, 0.95)])
    last = inputs["lag 1"].to_numpy()
    usual = [waits[early & (last == last[row])].mean() for row in asked]
    error, theirs = np.abs(waits[asked] - [median, usual]).mean(axis=1)
    name = "activities: the wait for the next one"
    reference = f"{theirs:.3f} (log-normal)"
    yield Figure(f"{name}, mean error of its logarithm", f"{error:.3f}", reference, error <= theirs)
    covered = np.mean((low <= waits[asked]) & (waits[asked] <= high))
    yield Figure(
        f"{name}, in its 90% interval", f"{covered:.1%}", "86 to 94%", 0.86 <= covered <= 0.94
    )


def patients() -> Iterator[Figure]:
    from sklearn.metrics import log_loss, roc_auc_score

    visits = pl.read_csv(data("logs/pbc_yearly.csv"))
    learn = partial(bn.DynamicNetwork.learn, sequence="id", time="year")
    known = visits.filter(pl.col("year") <= 5).group_by("id").agg(pl.max("year", "dead"))
    known = known.filter((pl.col("year") == 5) | (pl.col("dead") == 1)).sort("id")
    firsts = visits.filter(pl.col("id").is_in(known["id"].implode()), year=0).sort("id")
    died, folds = known["dead"].to_numpy(), known["id"].to_numpy() % 5
    x = firsts.drop("id", "year", "dead").with_columns(pl.col("bili").log()).to_numpy()
    ours, theirs = np.empty(len(died)), np.empty(len(died))
    for fold in range(5):
        held = folds == fold
        model = learn(visits.filter(pl.col("id") % 5 != fold))
        ours[held] = model.forecast(firsts.filter(held), 5).to_frame().filter(step=5)["dead=1"]
        theirs[held] = logistic().fit(x[~held], died[~held]).predict_proba(x[held])[:, 1]
    name = "pbc_yearly: death within five years"
    found, peer = roc_auc_score(died, ours), roc_auc_score(died, theirs)
    yield Figure(f"{name}, AUC", f"{found:.3f}", f"0.865 (logistic: {peer:.3f})", found >= 0.865)
    found, peer = log_loss(died, ours), log_loss(died, theirs)
    yield Figure(f"{name}, log loss", f"{found:.3f}", f"{peer:.3f} (logistic)")
    yield Figure(f"{name}, mean risk", f"{ours.mean():.1%}", f"{died.mean():.1%} died")
    seconds = measure(lambda: learn(visits).forecast(visits.filter(year=0), 5)).seconds
    name = "pbc_yearly: learning, and a forecast for all 312"
    yield Figure(name, f"{seconds:.1f} s", "5 s", seconds <= 5)


def run(only: str) -> Iterator[Figure]:
    if only in "activities":
        yield from activities()
    if only in "pbc_yearly":
        yield from patients()
