"""Answers for every row of a table, and drawing new rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import BeliefnetError, warn
from beliefnet.core.grouping import distinct
from beliefnet.core.types import MISSING, Codes, Floats, Frame, Names
from beliefnet.data import rowwise
from beliefnet.data.columns.decoding import decode, probability_frame
from beliefnet.inference.answers import Diagnostics
from beliefnet.inference.approximate.belief_propagation import propagate_beliefs
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.evidence import Case, Given, impossible
from beliefnet.inference.posterior_sampling import sample_posterior
from beliefnet.network.queries import Memory, Queryable, determined, targets_of

Answer = Callable[[Codes, Queryable, Memory, list[int]], Any]
"""For a chunk of rows, about the wanted variables. It may run on a worker."""

_CELL_BYTES = 8  # a drawn cell is held as a code twice, and then as a label


def answer(
    function: Answer, net: Queryable, frame: Frame, targets: Names, memory: Any, fill: bool = False
) -> Any:
    """`function` over the table, whose gaps it may `fill`. Named targets' columns are not read."""
    wanted = targets_of(net, net.variables if targets is None else targets)
    if not wanted:
        raise BeliefnetError("name at least one target")
    skip = [] if targets is None else [net.variables[v] for v in wanted]
    indicators = dict(net.indicators)
    job = (function, net, memory, wanted)
    return rowwise.apply(frame, net.domain, *job, skip=skip, indicators=indicators, fill=fill)


def probabilities(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Frame:
    _, marginals = _marginals(codes, net, memory, wanted)
    return probability_frame([net.domain[v] for v in wanted], marginals)


def modes(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Frame:
    logs, marginals = _marginals(codes, net, memory, wanted)
    parts = np.split(marginals, net.factor_graph.sizes[wanted].cumsum()[:-1])
    best = np.where(logs > -np.inf, [part.argmax(axis=0) for part in parts], MISSING)
    return decode([net.domain[v] for v in wanted], best.astype(np.int16))


def log_evidence(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Floats:
    return _marginals(codes, net, memory, [])[0]


def completed(codes: Codes, net: Queryable, memory: Memory, wanted: list[int]) -> Codes:
    engine = net.engine_within(memory)
    logs, filled = engine.best(codes, [*wanted, *determined(net, engine, wanted)], refuse=False)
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


def _marginals(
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


def sample(net: Queryable, rows: int, *how: Any) -> pl.DataFrame:
    """`how` is as for `draws`."""
    checks.fits_in_memory(_CELL_BYTES * rows * len(net.domain), f"a sample of {rows:,} rows")
    return decode(net.domain, np.concatenate(list(draws(net, rows, *how)), axis=1))


def draws(
    net: Queryable, rows: int, seed: int | None, given: Given | None, memory: Memory
) -> Iterator[Codes]:
    """Codes of the network's own variables, a piece at a time."""
    chunks: Iterator[Codes] | None
    if given is None:
        chunks = Sampler(net.factor_graph).chunks(rows, seed)
    else:
        chunks = sample_posterior(net.engine_within(memory), net.case(given), rows, seed)
    if chunks is None:
        raise impossible(given, None, None)
    return (codes[: len(net.domain)] for codes in chunks)


def tables(net: Queryable, rows: int, chunks: Iterator[Codes]) -> Iterator[pl.DataFrame]:
    with progress.task("drawing rows", rows) as advance:
        for codes in chunks:
            yield decode(net.domain, codes)
            advance(codes.shape[1])
