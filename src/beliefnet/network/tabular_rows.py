"""Inference for many rows of a network of tables: exact, but for the rows that cost too much."""

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.errors import warn
from beliefnet.core.grouping import distinct
from beliefnet.core.types import Codes, Floats
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.evidence import Case
from beliefnet.network.queries import Memory, Queryable, determined


def most_probable(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Codes:
    """Each row's most probable states, taken together."""
    engine = net.engine_within(memory)
    logs, filled = engine.best(
        codes.copy(), [*wanted, *determined(net, engine, wanted)], refuse=False
    )
    costly = np.flatnonzero(np.isnan(logs))
    if len(costly):
        # Summing over which causes of a noisy node acted ties its unobserved parents together.
        # Maximising over them does not.
        _, rough = engine.best(codes.take(costly, axis=1), range(len(net.factor_graph)))
        filled[: len(codes), costly] = rough[: len(codes)]
        warn(
            f"exact inference is past the memory budget, so in {len(costly):,} of {len(logs):,} "
            "rows the gaps are filled approximately"
        )
    return filled[: len(codes)]


def marginals(
    codes: Codes, net: Queryable, memory: Memory, wanted: list[int]
) -> tuple[Floats, Floats]:
    """As `Engine.marginals`, with belief propagation for just the rows that are past `memory`."""
    logs, marginals = net.engine_within(memory).marginals(codes, wanted, refuse=False)
    costly = np.flatnonzero(np.isnan(logs))
    if not len(costly):
        return logs, marginals

    def propagate(row: Codes) -> tuple[float, Floats, Diagnostics]:
        known = net.engine.unobserved()
        known[: len(row)] = row
        return propagate_beliefs(net, net.engine, Case(known, None))

    starts = net.factor_graph.state_starts
    states = [state for v in wanted for state in range(starts[v], starts[v + 1])]
    rows, repeats, inverse = distinct(codes.take(costly, axis=1))
    found = np.empty((1 + len(states), len(repeats)))  # the log evidence, then the marginals
    approximate = unsettled = 0
    with progress.task("rows, by belief propagation", len(repeats)) as advance:
        for i, (log, flat, how) in enumerate(threads.in_order(propagate, rows.T)):
            found[0, i] = log
            found[1:, i] = flat[states] if log > -np.inf else np.nan
            approximate += 0 if how.exact else repeats[i]
            unsettled += 0 if how.converged else repeats[i]
            advance()
    if approximate:
        warn(
            f"exact inference is past the memory budget, so {approximate:,.0f} of {len(logs):,} "
            f"rows are approximate; {unsettled:,.0f} of them did not converge"
        )
    logs[costly], marginals[:, costly] = found[0, inverse], found[1:, inverse]
    return logs, marginals
