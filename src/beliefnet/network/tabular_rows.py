"""Inference for many rows of a network of tables: exact, but for the rows that cost too much."""

from collections.abc import Iterator

import numpy as np

from beliefnet.core import progress, text
from beliefnet.core.errors import warn
from beliefnet.core.grouping import distinct
from beliefnet.core.types import Codes, Floats, Ints
from beliefnet.inference.evidence import Case
from beliefnet.inference.exact import costs
from beliefnet.inference.methods import best_states, determined
from beliefnet.network.queries import Memory, Queryable


def most_probable(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Codes:
    """Each row's most probable states, taken together."""
    engine = net.engine_within(memory)
    over = [*wanted, *determined(net, engine, wanted)]
    logs, filled = engine.best(codes.copy(), over, refuse=False)
    costly = np.flatnonzero(np.isnan(logs))
    if not len(costly):
        return filled[: len(codes)]

    # Summing over which causes of a noisy node acted ties its unobserved parents together.
    # Maximising over them does not.
    every = list(range(len(net.factor_graph.sizes)))
    rough_logs, rough = engine.best(codes.take(costly, axis=1), every, refuse=False)
    filled[: len(codes), costly] = rough[: len(codes)]
    approximate = np.full(len(costly), len(over) < len(every))
    wide = np.flatnonzero(np.isnan(rough_logs))
    for case, share, rows in _cases(net, codes.take(costly[wide], axis=1)):
        log_probability, states, gap = best_states(net, engine, case, every, share)
        if log_probability > -np.inf:
            filled[: len(codes), costly[wide[rows]]] = states[: len(codes), None]
        approximate[wide[rows]] |= gap is not None
    if approximate.any():
        warn(
            f"exact inference is past the memory budget, so in {approximate.sum():,} of "
            f"{len(logs):,} rows the gaps are filled approximately"
        )
    return filled[: len(codes)]


def marginals(
    codes: Codes, net: Queryable, memory: Memory, wanted: list[int]
) -> tuple[Floats, Floats]:
    """As `Engine.marginals`; the rows that are past `memory` are answered as a query would be."""
    engine = net.engine_within(memory)
    logs, marginals = engine.marginals(codes, wanted, refuse=False)
    costly = np.flatnonzero(np.isnan(logs))
    if not len(costly):
        return logs, marginals
    from beliefnet.inference.bounded import summing

    starts = net.factor_graph.state_starts
    states = [state for v in wanted for state in range(starts[v], starts[v + 1])]
    approximate, unsettled, error = 0, 0, 0.0
    for case, share, rows in _cases(net, codes.take(costly, axis=1)):
        log_evidence, flat, how = summing.ask(net, engine, case, wanted, share=share)
        logs[costly[rows]] = log_evidence
        if log_evidence > -np.inf:
            marginals[:, costly[rows]] = flat[states, None]
        approximate += 0 if how.exact else len(rows)
        unsettled += 0 if how.converged else len(rows)
        error = max(error, how.error or 0.0)
    if approximate:
        warn(
            f"exact inference is past the memory budget, so {approximate:,} of {len(logs):,} rows "
            f"are approximate; {unsettled:,} of them did not converge"
            + (f", and the largest estimated error is {text.number(error, 2)}" if wanted else "")
        )
    return logs, marginals


def _cases(net: Queryable, codes: Codes) -> Iterator[tuple[Case, float, Ints]]:
    """Each distinct row as a case, with its share of a query's work and the rows like it."""
    if not codes.shape[1]:
        return
    rows, repeats, inverse = distinct(codes)
    share = float(np.clip(costs.CASES_IN_FULL / len(repeats), costs.LEAST_SHARE, 1))
    alike = np.split(np.argsort(inverse), np.bincount(inverse).cumsum())
    with progress.task("rows past the memory budget", len(repeats)) as advance:
        for row, places in zip(rows.T, alike):
            known = net.engine.unobserved()
            known[: len(row)] = row
            yield Case(known, None), share, places
            advance()
