"""Multiple imputation: each completed table comes from a plausible version of the network."""

import zlib
from contextlib import nullcontext

import numpy as np

from beliefnet.core import progress
from beliefnet.core.errors import warn
from beliefnet.core.types import Frame
from beliefnet.data.chunks.dataset import Rows
from beliefnet.data.columns.remarks import collecting
from beliefnet.data.rowwise import Completed
from beliefnet.inference.mixed.records import Effort, Evidence
from beliefnet.network import synthesis
from beliefnet.network.base import QueryableNet
from beliefnet.network.intervals.uncertain import Uncertain
from beliefnet.network.queries import Memory
from beliefnet.network.rows import answer, shown, steps_of


def imputations(net: Uncertain, frame: Frame, count: int, seed: int, memory: Memory) -> list[Frame]:
    tables: list[Frame] = []
    first, *seeds = np.random.default_rng(seed).integers(2**32, size=count + 1).tolist()
    with progress.task("imputations", count) as advance:
        for number, draw_seed in enumerate(seeds, first):
            with collecting() if tables else nullcontext():  # the first one has warned
                model = net.versions[number]
                tables.append(answer(_drawn, model, frame, [], memory, draw_seed, fill=True))
            advance()
    return tables


def _drawn(rows: Rows, net: QueryableNet, memory: Memory, seed: int) -> Completed:
    evidence = Evidence.of(rows.codes, rows.numbers)
    # A chunk may not know its place in the table, so its content keeps its draws apart.
    seed = zlib.crc32(evidence.numbers.tobytes(), zlib.crc32(evidence.codes.tobytes(), seed))
    drawn = net.mixed.draws(evidence, effort=Effort(seed=seed), memory=memory)
    if not drawn.converged:
        warn("in some rows too few samples agreed with what is observed, so their draws are rough")
    synthesis.keep_in_range(net, drawn.numbers)
    return Completed(drawn.codes, drawn.numbers, steps_of(net), shown(net))
