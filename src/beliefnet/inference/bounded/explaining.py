"""The most probable states, where elimination is dear or past the memory budget."""

import math
from contextlib import suppress

import numpy as np

from beliefnet.core.errors import TooLarge
from beliefnet.core.types import Codes
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.bounded.maximising import rounds
from beliefnet.inference.bounded.neighbourhoods import improve
from beliefnet.inference.bounded.reduction import reduce_case
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs
from beliefnet.inference.exact.engine import Engine
from beliefnet.inference.exact.planner import Draft

Found = tuple[float, Codes, float | None]
"""The log probability, the states, and how much higher the best may be: None if they are it."""

_LEAST_GAP = 1e-9  # less may be rounding error
_CLIMBING_SHARE = 0.3  # of the work, to improve states that are not proven the best
_RELAXED_SHARE = 0.03  # of the work, for a bound that more work would hardly tighten


def explain(
    model: GraphicalModel, engine: Engine, case: Case, over: list[int], draft: Draft, share: float
) -> Found:
    """As `Engine.explain`, given a first plan for that, with this share of the usual work."""
    engine = engine.with_room()
    if (draft.goal.wanted | (draft.part.widths == 1)).all():
        return _maximise(engine, case, over, draft, share)
    try:
        return *engine.explain(over, *case), None
    except TooLarge:
        return _marginal_map(model, engine, case, over, draft, share)


def _maximise(engine: Engine, case: Case, over: list[int], draft: Draft, share: float) -> Found:
    """Where no variable is summed: search, until elimination would be the quicker."""
    reduced, refused = reduce_case(draft, case.likelihood), False
    work = share * costs.MOST_TO_ESTIMATE
    for best, outdone in rounds(reduced, engine.memory, work):
        if outdone and not best.proven and not refused:
            with suppress(TooLarge):
                return *engine.explain(over, *case), None
            refused = True
    if best.states is None:
        if not best.proven:
            raise TooLarge(
                "exact inference is past the memory budget, and a long search found no states "
                "that the evidence allows; it may be impossible"
            )
        return -math.inf, case.known[over], None
    states = best.states
    if not best.proven:
        start = Case(states.astype(np.int16), None)
        alone = Engine(reduced.graph, memory=engine.memory)
        states = improve(alone, start, np.arange(len(states)), _CLIMBING_SHARE * work).astype(int)
    value, codes = reduced.log_value(states), reduced.model_codes(states[:, None])[over, 0]
    return value, codes, None if best.proven else max(best.bound - value, 0.0)


def _marginal_map(
    model: GraphicalModel, engine: Engine, case: Case, over: list[int], draft: Draft, share: float
) -> Found:
    """Climb from the better of two starts: the mini-buckets' best, and the best over everything."""
    from beliefnet.inference.bounded import summing

    def scored(codes: Codes) -> tuple[float, bool, Codes]:
        """The log probability of these states of `over`, whether it is exact, and their case."""
        known = case.known.copy()
        known[over] = codes
        with suppress(TooLarge):
            return engine.ask(known, case.likelihood, [])[0], True, known
        found = summing.ask(model, engine, case._replace(known=known), [], share=share / 4)
        return found.log_evidence, found.how.exact, known

    every = np.flatnonzero(draft.goal.wanted | (draft.part.widths > 1))
    whole = engine.draft(engine.planner.goal("best", tuple(every)), *case, uses=0)
    assert whole is not None  # it has the factors of `draft`, and so the same zeros
    value, codes, _ = _maximise(engine, case, every.tolist(), whole, share)
    if value == -math.inf:
        return value, case.known[over], None
    starts = [codes[np.searchsorted(every, over)]]

    reduced, work = reduce_case(draft, case.likelihood), share * costs.MOST_TO_ESTIMATE
    free = reduced.variables[draft.goal.wanted[reduced.variables]]
    *_, (relaxed, _) = rounds(reduced, engine.memory, _RELAXED_SHARE * work)
    if relaxed.states is not None:
        starts.append(reduced.model_codes(relaxed.states[:, None])[over, 0])
    value, exact, known = max(map(scored, starts), key=lambda start: start[0])
    bound = relaxed.bound
    with suppress(TooLarge):
        bound = min(bound, engine.ask(*case, [])[0])
    if exact and bound - value >= _LEAST_GAP:
        known = improve(engine, case._replace(known=known), free, _CLIMBING_SHARE * work)
        value, exact, known = scored(known[over])
    gap = max(bound - value, 0.0)
    return value, known[over], None if exact and gap < _LEAST_GAP else gap
