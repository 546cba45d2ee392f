"""Effects and experiments.

Published studies, with default settings. The coverage of the intervals has a workload of its own.
"""

import warnings
from collections.abc import Iterator

import polars as pl

import beliefnet as bn
from benchmarks.harness import Figure, data, measure

SMOKING = ["sex", "age", "race", "education", "smokeintensity", "smokeyrs", "exercise", "active"]
TRAINING = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]


def run(only: str = "") -> Iterator[Figure]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bn.BeliefnetWarning)
        yield from (study() for study in (stones, nhefs, nsw, sachs) if only in study.__name__)


def stones() -> Figure:
    table = {
        "method": ["open"] * 4 + ["keyhole"] * 4,
        "size": ["small", "small", "large", "large"] * 2,
        "cured": ["yes", "no"] * 4,
        "count": [81, 6, 192, 71, 234, 36, 55, 25],
    }
    keyhole, open_ = bn.effect(table, "method", "cured", "size", weights="count").means
    return Figure(
        "kidney stones: cured by open and by keyhole surgery",
        f"{open_:.4f} against {keyhole:.4f}",
        "0.8325 against 0.7789 by standardisation",
        max(abs(open_ - 0.8325), abs(keyhole - 0.7789)) < 5e-4,
    )


def nhefs() -> Figure:
    table = bn.read_table(data("causal/nhefs.csv.gz"))
    timing = measure(lambda: bn.effect(table, "qsmk", "wt82_71", [*SMOKING, "wt71"]), budget=2)
    found = timing.result
    return Figure(
        "NHEFS: kilograms gained by quitting smoking",
        f"{found.estimate:.2f}, standard error {found.error:.2f}, in {timing.seconds:.2f} s",
        "3.44, standard error 0.53, by weighting; 3.52 by standardisation",
        abs(found.estimate - 3.44) < 0.2 and abs(found.error - 0.53) < 0.1,
    )


def nsw() -> Figure:
    trained = bn.read_table(data("causal/nsw_mixtape.csv")).filter(pl.col("treat") == 1)
    controls = bn.read_table(data("causal/cps_mixtape.csv.gz"))
    table = pl.concat([trained, controls], how="vertical_relaxed")
    found = bn.effect(table, "treat", "re78", TRAINING, on="treated")
    low, high = found.interval
    overlap = "poor overlap reported" if found.poor_overlap else "overlap passed as good"
    return Figure(
        "NSW's trainees with the CPS controls: dollars gained by the treated",
        f"{found.estimate:,.0f} [{low:,.0f}, {high:,.0f}], {overlap}",
        "the experiment: 1,794 [551, 3,038]; the crude difference: -8,498",
        551 < found.estimate < 3038 and found.poor_overlap,
    )


def sachs() -> Figure:
    table = data("tables/sachs.interventional.txt")
    timing = measure(lambda: bn.learn(table, interventions="INT"), budget=2)
    arcs, known = set(timing.result.arcs), set(bn.load(data("networks/sachs.bif.gz")).arcs)
    return Figure(
        "Sachs, interventional: directed arcs",
        f"{len(arcs & known)} of 17 and {len(arcs - known)} more, in {timing.seconds:.2f} s",
        "bnlearn: 17 and 8 more, in 59 s on other hardware; the target is under 3 s",
        known <= arcs and len(arcs - known) <= 8 and timing.seconds < 3,
    )
