"""Multiple imputation: each completed table comes from a network refitted to a bootstrap sample."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import warn
from beliefnet.core.types import MISSING, Frame, Ints
from beliefnet.data.chunks.dataset import Dataset, Rows, concatenated
from beliefnet.data.chunks.resampling import resample
from beliefnet.data.columns.remarks import collecting
from beliefnet.data.encoding import encode
from beliefnet.data.rowwise import Completed
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network import synthesis
from beliefnet.network.base import QueryableNet
from beliefnet.network.parameters.fit import fit_network
from beliefnet.network.queries import Memory
from beliefnet.network.rows import answer, shown, steps_of

_MOST_SIMULATED = 50_000  # rows; the parameters of a network that rests on more are all but known
_LEFT = 0.1  # of the way to a bootstrap sample's own optimum, when EM may stop


def imputations(
    net: QueryableNet, frame: Frame, count: int, seed: int, memory: Memory
) -> list[Frame]:
    dataset = encode(frame, net.domain, indicators=net.indicators)
    refitted = _bootstrap(net, dataset, memory)
    tables = []
    seeds = np.random.default_rng(seed).integers(2**32, size=(count, 2)).tolist()
    with progress.task("imputations", count) as advance, collecting():  # `encode` has warned
        for fit_seed, draw_seed in seeds:
            model = refitted(fit_seed)
            tables.append(answer(_drawn, model, frame, [], memory, draw_seed, fill=True))
            advance()
    return tables


def _bootstrap(
    net: QueryableNet, dataset: Dataset, memory: Memory
) -> Callable[[int], QueryableNet]:
    """From a seed to the network as other data might have made it.

    The table is resampled if it is the one that the network learned from, so that its gaps widen
    the uncertainty. Otherwise as many rows as the network rests on are simulated from it.
    """
    cases = {node.name: _cases(node) for node in net.distributions}
    fixed = [name for name, count in cases.items() if not count]  # written by hand
    if len(fixed) == len(cases):
        return lambda seed: net
    fewest = min(filter(None, cases.values()))
    same_size = net.report is not None and net.report.rows == dataset.rows
    unweighted = fewest < 2 * dataset.rows
    observed = dataset.chunks.total(_observations).min()
    own_table = same_size and unweighted and observed > 0
    options: dict[str, Any] = {"fixed": fixed, "restarts": 1}
    if own_table and any(type(node) in (Numeric, Softmax) for node in net.distributions):
        options["max_iter"] = _passes(1 - observed / dataset.rows)  # each is slow

    def refitted(seed: int) -> QueryableNet:
        if own_table:
            other = resample(dataset, seed, 0)
        else:
            rows = max(2, min(round(fewest), _MOST_SIMULATED))
            drawn = synthesis.draws(net, rows, seed, None, memory)
            other = Dataset.of(net.domain, concatenated(list(drawn)))
        return fit_network(net, other, seed=seed, **options)

    return refitted


def _passes(gaps: float) -> int:
    """A pass of EM leaves about the share of `gaps` of the distance to the optimum."""
    return math.ceil(math.log(_LEFT) / math.log(gaps)) if gaps else 1


def _cases(node: Distribution) -> float | None:
    """The weight of the data behind a node."""
    if isinstance(node, Numeric | Softmax) and node.cases is not None:
        return node.cases
    return None if node.counts is None else float(node.counts.sum())


def _observations(rows: Rows) -> Ints:
    return (rows.codes != MISSING).sum(axis=1)


def _drawn(rows: Rows, net: QueryableNet, memory: Memory, seed: int) -> Completed:
    evidence = Evidence.of(rows.codes, rows.numbers)
    # A chunk may not know its place in the table, so its content keeps its draws apart.
    seed = zlib.crc32(evidence.numbers.tobytes(), zlib.crc32(evidence.codes.tobytes(), seed))
    drawn = net.mixed.draws(evidence, effort=Effort(seed=seed), memory=memory)
    if not drawn.converged:
        warn("in some rows too few samples agreed with what is observed, so their draws are rough")
    synthesis.keep_in_range(net, drawn.numbers)
    return Completed(drawn.codes, drawn.numbers, steps_of(net), shown(net))
