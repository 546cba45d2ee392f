"""User modelling.

Rows 0, 5, 10, ... are held out. Popularity predicts each item's smoothed share of outcomes in the
other rows. The networks come from `learn` with a target and default settings. For personalising,
the population model never sees `userid`, and is adapted to each person's own training rows.
For Cracker and Yogurt, each household's first 70% of purchases are learned from, and the rest are
held out. Log loss is in nats; lower is better.
"""

from functools import partial

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, data, measure


def split(path):
    table = bn.read_table(data(path))
    held_out = np.arange(len(table)) % 5 == 0
    return table.filter(~held_out), table.filter(held_out)


def log_loss(net, rows, target):
    return bn.evaluate(net, rows, target).log_loss


def against_popularity(name, train, test, item, target, ignore=()):
    shares = bn.learn(train.select(item, target), required=[(item, target)], prior=1)
    net = bn.learn(train, target=target, ignore=ignore)
    ours, theirs = log_loss(net, test, target), log_loss(shares, test, target)
    return net, Figure(
        f"{name}, log loss", f"{ours:.3f}", f"popularity {theirs:.3f}", ours < theirs
    )


def one_by_one(population, train, test, person, target):
    total = 0.0
    for (name,), rows in test.group_by(person):
        own = population.personalise(train.filter(pl.col(person) == name), target)
        total += log_loss(own, rows, target) * len(rows)
    return total / len(test)


def choices(name, most):
    table = bn.read_table(data(f"choices/{name}.csv")).drop("rownames")
    early = pl.int_range(pl.len()).over("id") < 0.7 * pl.len().over("id")
    train, test = table.filter(early), table.filter(~early)
    population = bn.learn(train, target="choice", ignore=["id"])
    losses = {
        "learned with `id`": log_loss(bn.learn(train, target="choice"), test, "choice"),
        "personalised one by one": one_by_one(population, train, test, "id", "choice"),
    }
    for way, loss in losses.items():
        yield Figure(f"{name}, {way}", f"{loss:.3f}", f"at most {most}", loss <= most)
    together = log_loss(population.personalise(train, "choice", by="id"), test, "choice")
    before = log_loss(population, test, "choice")
    reference = f"population {before:.3f}"
    yield Figure(f"{name}, personalised by `id`", f"{together:.3f}", reference, together < before)


def lecturers():
    train, test = split("choices/InstEval.csv.gz")
    columns = {"d": pl.format("lecturer_{}", "d"), "s": "s", "y": "y"}
    train, test = train.select(**columns), test.select(**columns)
    population = bn.learn(train, target="y", ignore=["s"])
    timing = measure(lambda: population.personalise(train, "y", by="s"), budget=0.1)
    ours, before = log_loss(timing.result, test, "y"), log_loss(population, test, "y")
    figure = f"{ours:.3f} in {timing.seconds:.1f} s"
    yield Figure(
        "InstEval, personalised by student", figure, f"population {before:.3f}", ours < before
    )


def ratings():
    train, test = split("tables/in-vehicle-coupon-recommendation.csv")
    yield against_popularity("coupon", train, test, "Coupon", "Y")[1]

    train, test = split("tables/depaulmovie/ratings.txt")
    yield against_popularity("DePaulMovie", train, test, "itemid", "rating")[1]
    name = "DePaulMovie without `userid`"
    net, figure = against_popularity(name, train, test, "itemid", "rating", ["userid"])
    yield figure
    ours, before = one_by_one(net, train, test, "userid", "rating"), log_loss(net, test, "rating")
    yield Figure("the same, personalised", f"{ours:.3f}", f"population {before:.3f}", ours < before)


CASES = {
    "coupon and DePaulMovie": ratings,
    "Cracker": partial(choices, "Cracker", 0.45),
    "Yogurt": partial(choices, "Yogurt", 0.58),
    "InstEval": lecturers,
}


def run(only):
    for case, workload in CASES.items():
        if only in case:
            yield from workload()
