"""Programs over databases

Flights and Chinook use `Program.learn` with its defaults, and no rule, key or link is written by
hand. Flights predicts `arr_delay > 15` for the days after the 21st, without the delays and the
actual times, but with the hour and minute that link a flight to its weather. Chinook predicts the
genre of the tracks of every fourth album; the other three quarters show how much that varies.
The defaults were chosen while watching these two. Scaling learns from `bn.examples.shop`, a
synthetic SQLite file, reading included.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, Timing, data, measure

AFTERWARDS = ("dep_time", "dep_delay", "arr_time", "arr_delay", "air_time")
ONE_RULE_A_TABLE = """WeightedMean {
  If flights(f) then f.carrier, f.hour, f.month, f.origin Qinf f.late
  If flights(f) then f.tailnum.year, f.tailnum.seats, f.tailnum.manufacturer Qinf f.late
  If flights(f) then f.dest.alt, f.dest.tz, f.dest.lon Qinf f.late
  If flights(f) then f.weather.precip, f.weather.visib, f.weather.wind_speed Qinf f.late
}"""


def _size(program: bn.Program) -> int:
    return sum(len(statement.influents) for statement in program.statements)


def _flights(_: Path) -> Iterator[Figure]:
    from sklearn.metrics import roc_auc_score

    folder = data("databases/flights")
    flights = bn.read_table(folder / "nycflights.csv.gz")
    late, held = flights["arr_delay"] > 15, flights["day"] > 21
    tables = {name: folder / f"{name}.csv.gz" for name in ("airports", "planes", "weather")}
    tables["flights"] = flights.drop(AFTERWARDS).with_columns(late=pl.when(~held).then(late))

    def auc(program: bn.Program) -> float:
        return roc_auc_score(late.filter(held), program.predict_proba(tables)["late=True"])

    timing = measure(lambda: bn.Program.learn(tables, "flights.late"))
    found, seconds = auc(timing.result), timing.seconds
    ours = f"{found:.3f}, with {_size(timing.result)} influents"
    yield Figure("flights, AUC", ours, "0.74; boosting on joined tables 0.743", found >= 0.74)
    yield Figure("flights, time to read and learn", f"{seconds:.1f} s", "10 s", seconds <= 10)
    prior = bn.Program.parse(ONE_RULE_A_TABLE)
    written = auc(prior.fit(tables))
    timing = measure(lambda: prior.refine(tables))
    found = auc(timing.result)
    ours = f"{found:.3f} in {timing.seconds:.1f} s"
    name = "flights, refining a WeightedMean of 13 influents: AUC"
    yield Figure(name, ours, f"as written {written:.3f}", found >= written)


def _chinook(scratch: Path) -> Iterator[Figure]:
    accuracies = []
    for quarter in range(4):
        path = shutil.copyfile(data("databases/chinook.sqlite"), scratch / f"{quarter}.sqlite")
        with closing(sqlite3.connect(path)) as database, database:
            truth = dict(database.execute("SELECT TrackId, GenreId FROM Track"))
            database.execute("UPDATE Track SET GenreId = NULL WHERE AlbumId % 4 = ?", [quarter])
        answers = bn.Program.learn(path, "Track.GenreId").predict(path)
        accuracies.append(np.mean([truth[track] == genre for track, genre in answers.rows()]))
    first, *others = accuracies
    reference = "0.60; boosting on joined tables 0.601"
    yield Figure("Chinook, accuracy", f"{first:.4f}", reference, bool(first >= 0.60))
    yield Figure("Chinook, the other quarters", ", ".join(f"{it:.3f}" for it in others))


def _scaling(scratch: Path) -> Iterator[Figure]:
    def learning(orders: int) -> Timing:
        path = scratch / f"shop{orders}.sqlite"
        bn.examples.shop(path, orders)
        return measure(lambda: bn.Program.learn(path, "orders.returned", time="placed"))

    learning(1000)
    small, large = learning(34_000), learning(340_000)
    for name, a, b, unit in (
        ("time", small.seconds, large.seconds, "s"),
        ("memory", small.peak_mb, large.peak_mb, "MB"),
    ):
        name = f"{name} to learn from 100,000 and 1,000,000 items of orders"
        ours = f"{a:.1f} {unit}, {b:.1f} {unit}: {b / a:.1f}x"
        yield Figure(name, ours, "at most 10x", b / a <= 10)


def run(only: str) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        for case in (_chinook, _flights, _scaling):
            if only in case.__name__:
                yield from case(Path(scratch))
