"""Hard models: the most probable states, and marginals past the memory budget.

The models are those of the UAI 2014 competition, with their evidence. Both sides read the files and
prove their states the best; toulbar2 has its default settings, and is stopped after 5 s. Its
states are scored by our exact engine, and may not beat ours. Marginals get a twentieth of the
memory of their plan, and are compared with the competition's solutions.
"""

import math
import time
import warnings

import numpy as np

import beliefnet as bn
from beliefnet.formats.uai import read_evidence
from benchmarks.harness import Figure, Speed, data, measure

PEER_SECONDS = 5


def most_probable(path):
    import pytoulbar2

    def ours():
        return bn.load(path).most_probable(read_evidence(f"{path}.evid"))

    def theirs():
        problem = pytoulbar2.CFN(resolution=7)
        problem.Read(str(path))  # and the evidence beside it
        return problem.Solve(timeLimit=PEER_SECONDS)[0]

    best = ours()
    timing, peer = measure(ours, budget=0.3), measure(theirs, budget=0.3)
    model = bn.load(path)
    given = dict(zip(model.variables, peer.result)) | read_evidence(f"{path}.evid")
    behind = best.log_probability - model.query([], given).log_evidence
    stopped = peer.seconds >= PEER_SECONDS
    assert best.exact and behind > -1e-9 and (stopped or behind < 1e-3)
    note = "toulbar2 was stopped" if stopped else ""
    return Speed(f"`most_probable`, {path.stem}", timing, {"toulbar2": peer}, 1, note)


def past_the_budget(path):
    model, given = bn.load(path), read_evidence(f"{path}.evid")
    budget = model.plan(given=given).bytes / 20
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        posterior = model.query(given=given, memory=budget)
    seconds = time.perf_counter() - start
    numbers = iter(path.with_suffix(".uai.MAR").read_text().split()[2:])
    solution = [float(next(numbers)) for size in numbers for _ in range(int(size))]
    found = [p for marginal in posterior.values() for p in marginal.values()]
    error = np.abs(np.array(found) - solution).max()
    ours = f"{posterior.diagnostics}; off by {error:.1g}; {seconds:.2g} s"
    return Figure(f"a twentieth of the memory, {path.stem}", ours, "0.01", bool(error < 0.01))


def run(only):
    paths = [path for path in sorted(data("uai").glob("*.uai")) if only in path.name]
    ratios = []
    for path in paths:
        yield (row := most_probable(path))
        ratios.append(row.peers["toulbar2"].seconds / row.ours.seconds)
    if ratios:
        mean = math.exp(np.log(ratios).mean())
        yield Figure("`most_probable`, geometric mean", f"{mean:.1f}x toulbar2", "2x", mean >= 2)
    yield from map(past_the_budget, paths)
