"""Influence diagrams

Each side solves a diagram that it has already read from the same file, and the expected utilities
are compared. The pig of Lauritzen and Nilsson is tested, and may be treated, every month. With
memory, pyAgrum is told the order of the decisions. Without, the reference is the known optimum.
"""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum

import beliefnet as bn
from benchmarks.harness import Figure, Speed, data, measure

FILES = {
    "oil wildcatter": "formats/xmlbif/agrum_OilWildcatter.xml",
    "Clemen": "decisions/agrum_ClemenFigure04.12.xml",
    "Pinball": "decisions/agrum_Pinball.xml",
    "decAsia": "formats/xmlbif/agrum_decAsia.xml",
    "mikailo": "formats/xmlbif/agrum_mikailo.bifxml",
    "pig, 4 months": "decisions/pig_4_no_forgetting.bifxml",
    "pig without memory, 4 months": "decisions/pig_4.bifxml",
}
WITH_MEMORY = (8, 11)  # months
WITHOUT_MEMORY = {4: 726.8121, 10: 655.696, 100: 647.333}  # months, and the optimum


def pigs(months: int) -> bn.InfluenceDiagram:
    health = ["well", "ill"]
    course = [[[0.8, 0.2], [0.9, 0.1]], [[0.1, 0.9], [0.5, 0.5]]]
    nodes = [bn.Table("h1", health, [0.9, 0.1])]
    for i in range(1, months):
        nodes += [
            bn.Table(f"t{i}", ["clear", "positive"], [[0.9, 0.1], [0.2, 0.8]], [f"h{i}"]),
            bn.Decision(f"d{i}", ["leave", "treat"], [f"t{i}"]),
            bn.Utility(f"cost{i}", [0, -100], [f"d{i}"]),
            bn.Table(f"h{i + 1}", health, course, [f"h{i}", f"d{i}"]),
        ]
    return bn.InfluenceDiagram([*nodes, bn.Utility("price", [1000, 300], [f"h{months}"])])


def _for_peer(diagram: bn.InfluenceDiagram) -> pyagrum.InfluenceDiagram:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "diagram.bifxml"
        diagram.save(path)
        return pyagrum.loadID(str(path))


def _peer(diagram: pyagrum.InfluenceDiagram, order: list[str] | None = None) -> float:
    inference = pyagrum.ShaferShenoyLIMIDInference(diagram)
    if order:
        inference.addNoForgettingAssumption(order)
    inference.makeInference()
    return inference.MEU()["mean"]


def run(only: str) -> Iterator[Speed | Figure]:
    pigs(8).solve()  # loads the kernels
    for name, file in FILES.items():
        if only in (case := f"solve {name}"):
            with warnings.catch_warnings(action="ignore"):
                ours = measure(partial(bn.load(data(file)).solve, forgetting="without" in name))
            peer = measure(partial(_peer, pyagrum.loadID(str(data(file)))))
            np.testing.assert_allclose(ours.result.expected_utility, peer.result, rtol=1e-6)
            yield Speed(case, ours, {"pyAgrum": peer})
    for months in WITH_MEMORY:
        if only in (case := f"solve pig with memory, {months} months"):
            diagram = pigs(months)
            ours = measure(diagram.solve)
            order = [decision.name for decision in diagram.decisions]
            peer = measure(partial(_peer, _for_peer(diagram), order))
            np.testing.assert_allclose(ours.result.expected_utility, peer.result, rtol=1e-6)
            yield Speed(case, ours, {"pyAgrum": peer}, 10)
    for months, optimum in WITHOUT_MEMORY.items():
        if only in (case := f"pig without memory, {months} months"):
            ours = measure(partial(pigs(months).solve, forgetting=True))
            plan = ours.result
            found = f"{plan.expected_utility:.4f} in {ours.seconds * 1e3:.0f} ms"
            met = plan.exact and abs(plan.expected_utility - optimum) < 1e-3
            yield Figure(case, found + (", proved" if plan.exact else ""), str(optimum), met)
