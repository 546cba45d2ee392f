"""Sends a question about a model of tables to its method, and past the budget to a slower one.

Each method is imported on first use, since Numba is slow to load.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import TooLarge, warn
from beliefnet.core.types import Codes, Floats
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.evidence import Case

if TYPE_CHECKING:
    from beliefnet.inference.exact.engine import Engine

BY_ELIMINATION = ("auto", "junction-tree", "variable-elimination")
_BY_SAMPLING = ("likelihood-weighting", "importance-sampling", "gibbs")
_METHODS = (*BY_ELIMINATION, "enumeration", "belief-propagation", *_BY_SAMPLING)
_SAMPLES = 100_000

Found = tuple[float | None, Floats, Diagnostics]
"""The log evidence if the method gives it, the marginals by `state_starts`, and their worth."""


class Options(NamedTuple):
    samples: int | None
    seed: int | None
    max_iter: int
    tol: float
    damping: float | None


def ask(
    model: GraphicalModel,
    engine: "Engine",
    case: Case,
    wanted: list[int] | None,
    method: str,
    options: Options,
) -> Found:
    """By any method but the junction tree, which is `Engine.ask`."""
    if checks.one_of(method, "method", _METHODS) == "belief-propagation":
        from beliefnet.inference.approximate.belief_propagation import propagate_beliefs

        limits = options.max_iter, options.tol, options.damping
        return propagate_beliefs(model, engine, case, *limits)
    if method == "variable-elimination":
        starts = engine.graph.state_starts
        flat = np.zeros(starts[-1])
        for v in range(len(model.domain)) if wanted is None else wanted:
            flat[starts[v] : starts[v + 1]] = engine.joint([v], *case)[1]
        return engine.joint([], *case)[0], flat, Diagnostics(method)
    if method == "enumeration":
        from beliefnet.inference.enumeration import Enumeration

        sums = Enumeration(model, case)
        return *sums.ask(), Diagnostics(method, inspect=partial(sums.working, wanted or []))
    from beliefnet.inference.approximate.monte_carlo import estimate

    samples = _SAMPLES if options.samples is None else checks.whole(options.samples, "samples", 1)
    return estimate(model, engine, case, method, samples, options.seed)


def past_budget(
    model: GraphicalModel,
    engine: "Engine",
    case: Case,
    wanted: list[int] | None,
    seed: int | None,
    refusal: TooLarge,
) -> tuple[float, Floats, Diagnostics]:
    """For a case that the engine has refused. Warns unless the answer is exact."""
    from beliefnet.inference.bounded import summing

    found = summing.ask(model, engine, case, wanted, seed)
    if not found.how.exact:
        warn(f"{refusal}, so this answer is approximate; `error` estimates by how much")
    return found


def log_evidence(model: GraphicalModel, engine: "Engine", case: Case) -> float:
    try:
        return engine.joint([], *case)[0]
    except TooLarge as refusal:
        return past_budget(model, engine, case, [], 0, refusal)[0]


def best_states(
    model: GraphicalModel, engine: "Engine", case: Case, over: list[int], share: float = 1.0
) -> tuple[float, Codes, float | None]:
    """As `Engine.explain`, with their gap if this share of the usual work proves nothing."""
    from beliefnet.inference.exact import costs

    draft = engine.draft(engine.planner.goal("best", tuple(over)), *case, uses=0)
    if draft is None:
        return -math.inf, case.known[over], None
    if draft.bytes <= engine.memory and not costs.worth_bounding(engine.graph, draft.products):
        return *engine.explain(over, *case, draft), None
    from beliefnet.inference.bounded.explaining import explain

    return explain(model, engine, case, over, draft, share)


def determined(model: GraphicalModel, engine: "Engine", fixed: Iterable[int]) -> list[int]:
    """The auxiliary variables that are functions of the `fixed` ones.

    Summing one out and maximising over it are the same, and the maximum is far cheaper.
    """
    graph, known = model.factor_graph, set(fixed)
    auxiliary = range(len(model.domain), len(graph.sizes))
    for v in auxiliary:  # each comes after its parents
        if engine.ranges[v, 0] == 1 and known.issuperset(graph.scope(v)[:-1].tolist()):
            known.add(v)
    return [v for v in auxiliary if v in known]
