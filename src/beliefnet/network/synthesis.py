"""Drawing new rows from a network."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import warn
from beliefnet.core.types import Floats
from beliefnet.data.chunks.dataset import Rows, concatenated
from beliefnet.data.columns.decoding import decode
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import Scale
from beliefnet.inference.approximate.sampling import Sampler
from beliefnet.inference.evidence import Given, by_name, impossible
from beliefnet.inference.mixed.records import Effort
from beliefnet.inference.posterior_sampling import sample_posterior
from beliefnet.network.base import QueryableNet
from beliefnet.network.queries import Memory
from beliefnet.network.rows import shown, steps_of

_LABEL_BYTES = 8  # a drawn cell is held as a code twice, and then as a label
_NUMBER_BYTES = 24  # and a number three times more, as a float
_PIECE_CELLS = 1 << 21  # that are drawn at once from a mixed network


def sample(
    net: QueryableNet, rows: int, seed: int | None, given: Given | None, memory: Memory
) -> pl.DataFrame:
    size = rows * (_LABEL_BYTES * len(net.domain) + _NUMBER_BYTES * len(net.numeric))
    checks.fits_in_memory(size, f"a sample of {rows:,} rows")
    return _table(net, concatenated(list(draws(net, rows, seed, given, memory))), given)


def tables(
    net: QueryableNet, rows: int, chunks: Iterator[Rows], given: Given | None
) -> Iterator[pl.DataFrame]:
    with progress.task("drawing rows", rows) as advance:
        for chunk in chunks:
            yield _table(net, chunk, given)
            advance(len(chunk))


def draws(
    net: QueryableNet, rows: int, seed: int | None, given: Given | None, memory: Memory
) -> Iterator[Rows]:
    """Rows of the network's own variables, a piece at a time."""
    if not net.tabular:
        return _mixed_draws(net, rows, checks.seed(seed), given, memory)
    chunks: Iterator[Any] | None
    if given is None:
        chunks = Sampler(net.factor_graph).chunks(rows, seed)
    else:
        chunks = sample_posterior(net.engine_within(memory), net.case(given), rows, seed)
    if chunks is None:
        raise impossible(given, None, None)
    return (Rows(codes[: len(net.domain)]) for codes in chunks)


def _mixed_draws(
    net: QueryableNet, rows: int, seed: int, given: Given | None, memory: Memory
) -> Iterator[Rows]:
    case = net.mixed.case(given)
    rng = np.random.default_rng(seed)

    def draw(part: slice) -> Rows:
        effort = Effort(seed=int(rng.integers(2**32)))
        drawn = net.mixed.draws(case, part.stop - part.start, effort=effort, memory=memory)
        if not drawn.log_evidence[0] > -np.inf:
            raise impossible(given, None, None)
        if not drawn.converged and part.start == 0:
            warn("too few samples agreed with the evidence; rows may repeat or miss some cases")
        for scale, values in _scales(net, drawn.numbers, by_name(given)):
            values[:] = scale.heaped(values, rng)
        keep_in_range(net, drawn.numbers, by_name(given))
        return Rows(drawn.codes, numbers=drawn.numbers)

    first, *rest = threads.slices(rows, -(-_PIECE_CELLS // len(net.domain))) or [slice(0, 0)]
    return chain([draw(first)], map(draw, rest))  # impossible evidence is refused at once


def keep_in_range(net: QueryableNet, numbers: Floats, but: Collection[str] = ()) -> None:
    """Move drawn numbers into the ranges that their columns had, so that no age is negative."""
    for scale, values in _scales(net, numbers, but):
        low = -np.inf if scale.low is None else scale.low
        high = np.inf if scale.high is None else scale.high
        values.clip(low, high, out=values)


def _scales(
    net: QueryableNet, numbers: Floats, but: Collection[str]
) -> Iterator[tuple[Scale, Floats]]:
    """Each scale, with its variable's row of `numbers`."""
    for variable, values in zip(net.numeric, numbers):
        node = net.distribution(variable.name)
        if isinstance(node, Numeric) and node.scale is not None and variable.name not in but:
            yield node.scale, values


def _table(net: QueryableNet, rows: Rows, given: Given | None) -> pl.DataFrame:
    steps = steps_of(net)
    for name, value in by_name(given).items():
        number = net.variable(name).measure(value) if steps.get(name) else None
        if number is not None and number % steps[name]:  # what is given must not be rounded
            del steps[name]
    wanted = shown(net)
    codes = rows.codes if len(wanted) == len(net.domain) else rows.codes[wanted]
    return decode([net.domain[v] for v in wanted], codes, rows.numbers, steps)
