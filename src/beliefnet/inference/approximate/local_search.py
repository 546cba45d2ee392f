"""A probable assignment, where the most probable one is too dear to find."""

import contextlib

import numpy as np

from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Codes
from beliefnet.graphical.model import GraphicalModel
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact.engine import Engine

_LEAST_GAIN = 1e-9  # less may be rounding error, and the search must end


def climb(
    model: GraphicalModel, engine: Engine, case: Case, over: list[int]
) -> tuple[float, Codes]:
    """Change one variable of `over` at a time while that gains (iterated conditional modes).

    Each assignment is scored exactly, so the log probability is that of the states returned.
    """
    known, starts = case.known.copy(), engine.graph.state_starts
    free = [v for v in over if known[v] < 0]
    beliefs = propagate_beliefs(model, engine, case)[1]
    known[free] = [beliefs[starts[v] : starts[v + 1]].argmax() for v in free]
    with contextlib.suppress(TooLarge):  # maximising over everything is often far cheaper
        known[free] = engine.explain(range(len(known)), *case)[1][free]
    improved = True
    while improved:
        improved = False
        for v in free:
            state = known[v]
            known[v] = MISSING
            log_rest, marginals = engine.ask(known, case.likelihood, [v])
            own = marginals[starts[v] : starts[v + 1]]
            if log_rest > -np.inf and own.max() > own[state] * (1 + _LEAST_GAIN):
                state = own.argmax()
                improved = True
            known[v] = state
    return engine.ask(known, case.likelihood, [])[0], known[over]
