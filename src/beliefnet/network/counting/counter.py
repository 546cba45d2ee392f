"""Counts of many families in one pass over the data.

Small tables come from bitsets, one for each state: a cell is the population count of an AND.
Large tables, and rows with weights of their own, are counted row by row. Weights are rounded to
a binary grid on which every sum is exact, so neither the method nor the chunking changes a count.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from llvmlite import binding

from beliefnet.core import threads
from beliefnet.core.arrays import aligned_zeros, offsets
from beliefnet.core.jit import expect_steps
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Dataset, Rows
from beliefnet.network.counting import kernels
from beliefnet.network.counting.kernels import CountingJob, PackedRows

NONE = -1  # pads a family; as an extra parent, it stands for the family as it is

_MOST_BITSET_STATES = 32  # bitsets then take at most twice the memory of the codes
_BLOCK_WORDS = 256  # a block of every bitset stays in the cache while a family is counted
_VECTOR_WORDS = 16  # a block is a multiple of this, so that vector loops have no remainder
# Rows that share a weight get bitsets of their own if they are this many, and this share of all.
_LEAST_GROUP, _LEAST_GROUP_SHARE = 256, 1 / 64
_CELLS_PER_PASS = 1 << 22  # 32 MB of counts
# Work is in nanoseconds, roughly. Bitsets get some credit for the empty cells that they skip.
_ROW_WORK = 0.5
_WORD_WORK = 0.022 if binding.get_host_cpu_features().get("avx512vpopcntdq") else 0.15
_CELL_WORDS = 64  # what a cell costs apart from its words
_LEAST_JOB, _MOST_JOB = 3e5, 1e8  # worth a thread, yet short enough for Ctrl-C
_LEAST_SPARE_JOB, _MOST_JOBS_EACH = 6e6, 4  # several jobs for each thread even out their ends


class FamilyBatch(NamedTuple):
    """Tables to count: each is a family with one extra parent."""

    families: Ints
    """A row for each family: the child, its parents, then NONE."""
    owners: Ints
    """The family of each table, in rising order."""
    extras: Ints
    """The extra parent of each table, or NONE."""

    @classmethod
    def plain(cls, families: Ints) -> "FamilyBatch":
        return cls(families, np.arange(len(families)), np.full(len(families), NONE))

    def joined(self, families: Ints) -> "FamilyBatch":
        """These tables, then more families as they are."""
        owners = np.append(self.owners, len(self.families) + np.arange(len(families)))
        extras = np.append(self.extras, np.full(len(families), NONE))
        return FamilyBatch(np.vstack([self.families, families]), owners, extras)

    @property
    def children(self) -> Ints:
        return self.families[:, 0][self.owners]

    def paid(self, tolls: Floats) -> Floats:
        """For each table, the sum over its arcs of `tolls[child, parent]`, whose last is NONE."""
        shared = tolls[self.families[:, :1], self.families[:, 1:]].sum(axis=1)
        return shared[self.owners] + tolls[self.children, self.extras]

    def select(self, tables: slice | Bools) -> "FamilyBatch":
        return FamilyBatch(self.families, self.owners[tables], self.extras[tables])


def padded(families: Sequence[Sequence[int]]) -> Ints:
    """Families of any length as the rows of one array."""
    width = max(map(len, families), default=1)
    rows = [(*family, *[NONE] * (width - len(family))) for family in families]
    return np.array(rows, np.int64).reshape(len(families), width)


def families_of(parents: Sequence[Sequence[int]]) -> Ints:
    """Each variable of a graph, followed by its parents."""
    return padded([(child, *above) for child, above in enumerate(parents)])


class Counter:
    """Counts over a dataset. A table takes every row in which all its variables are observed.

    Making one packs the rows into bitsets, so a search and the fit after it share theirs.
    """

    def __init__(self, dataset: Dataset, word_work: float = _WORD_WORK) -> None:
        self.dataset = dataset
        self.sizes = np.array([len(v.states) for v in dataset.variables] + [1], np.int64)
        """The number of states of each variable, then 1 for NONE."""
        self.passes = 0
        self._word_work = word_work
        largest_sum = max(dataset.chunks.each(_heaviest)) * max(dataset.rows, 1)
        grid = 2.0 ** (math.frexp(largest_sum)[1] - 52)
        self._packed = dataset.chunks.map(_pack_by_weight, self.sizes, grid)
        weight, fractional, gappy = self._packed.total(_summary)
        self.weight: float = weight
        self.rows = dataset.rows if fractional else int(weight)
        """As if written out, where the weights count them."""
        self.gappy: Bools = gappy > 0
        """Whether each variable has a gap."""

    @cached_property
    def squares(self) -> "Counter":
        """A counter of the squared weights."""
        return Counter(replace(self.dataset, chunks=self.dataset.chunks.map(_squared)))

    def expect(self, tables: float) -> None:
        """Say that about so many small tables are to be counted, which may be worth compiling."""
        expect_steps(kernels.count_bits, tables * self.dataset.rows)

    def cells(self, batch: FamilyBatch) -> Floats:
        """The size of each table, as a float because it may be past any integer."""
        own = self.sizes[batch.families].prod(axis=1, dtype=np.float64)
        return own[batch.owners] * self.sizes[batch.extras]

    def count(self, batch: FamilyBatch) -> Iterator[tuple[slice, Ints, Floats]]:
        """For each pass: which tables it counted, where each starts, and the counts end to end.

        A table's axes are the extra parent, the parents from last to first, then the child.
        """
        batch = FamilyBatch(*map(np.ascontiguousarray, batch))  # the kernels' one signature
        starts = offsets(self.cells(batch).astype(np.int64))
        first = 0
        while first < len(batch.owners):
            last = int(np.searchsorted(starts, starts[first] + _CELLS_PER_PASS, "right")) - 1
            part = slice(first, max(last, first + 1))
            local = starts[first : part.stop + 1] - starts[first]
            self.passes += 1
            counts = self._packed.total(_count, batch.select(part), local, self._word_work)
            yield part, local, counts
            first = part.stop

    def tables(self, families: Sequence[Sequence[int]]) -> list[Floats]:
        """The counts of each (child, *parents). Axes: the parents in order, then the child."""
        batch = FamilyBatch.plain(padded([(child, *parents[::-1]) for child, *parents in families]))
        flat = [c[a:b] for _, starts, c in self.count(batch) for a, b in pairwise(starts)]
        return [t.reshape(self.sizes[[*f[1:], f[0]]]) for t, f in zip(flat, families)]


def in_jobs(run: Callable[[slice], None], work: Floats) -> None:
    """Share items among threads, given the nanoseconds that each takes."""
    done = work.cumsum()
    total = done[-1]
    if total < 2 * _LEAST_JOB:
        run(slice(0, len(work)))
        return
    each = int(min(max(total / _LEAST_SPARE_JOB, 1), _MOST_JOBS_EACH))
    jobs = int(max(min(total / _LEAST_JOB, each * threads.count()), total / _MOST_JOB))
    cuts = np.searchsorted(done, np.arange(1, jobs) * (total / jobs)).tolist()
    list(threads.in_order(run, [slice(a, b) for a, b in pairwise([0, *cuts, len(work)]) if a < b]))


def _squared(rows: Rows) -> Rows:
    return rows if rows.weights is None else replace(rows, weights=rows.weights**2)


def _heaviest(rows: Rows) -> float:
    return 1.0 if rows.weights is None else float(rows.weights.max(initial=0))


def _pack_by_weight(rows: Rows, sizes: Ints, grid: float) -> list[PackedRows]:
    if rows.weights is None:
        return [_pack(rows.codes, np.ones(1), sizes)]
    weights = np.round(rows.weights / grid) * grid
    values, uses = np.unique(weights, return_counts=True)
    if len(values) == 1:
        return [_pack(rows.codes, values, sizes)]
    shared = values[uses > max(_LEAST_GROUP, len(rows) * _LEAST_GROUP_SHARE)]
    groups = [_pack(rows.codes.compress(weights == w, 1), np.full(1, w), sizes) for w in shared]
    rest = ~np.isin(weights, shared)
    return [*groups, _pack(rows.codes.compress(rest, 1), weights[rest], sizes)]


def _pack(codes: Codes, weights: Floats, sizes: Ints) -> PackedRows:
    rows = codes.shape[1]
    states = np.where((sizes <= _MOST_BITSET_STATES) & (len(weights) == 1), sizes, 0)[:-1]
    first = np.append(np.where(states, states.cumsum() - states, -1), 0)
    blocks = max(1, math.ceil(rows / (64 * _BLOCK_WORDS)))
    words = _VECTOR_WORDS * math.ceil(rows / (64 * _VECTOR_WORDS * blocks))
    bits = aligned_zeros((blocks, int(states.sum()), words), np.uint64)
    packed = PackedRows(codes, weights, bits, first, np.zeros(len(sizes), np.bool_), sizes)
    in_jobs(lambda part: kernels.set_bits(packed, part.start, part.stop), (states + 1) * (rows / 8))
    return packed


def _summary(groups: list[PackedRows]) -> tuple[float, int, Ints]:
    weight = sum(np.broadcast_to(g.weights, g.codes.shape[1]).sum() for g in groups)
    fractional = sum(np.count_nonzero(g.weights % 1) for g in groups)
    return float(weight), int(fractional), np.sum([g.gappy for g in groups], axis=0)


def _count(groups: list[PackedRows], batch: FamilyBatch, starts: Ints, word_work: float) -> Floats:
    counts = np.zeros(starts[-1])
    for packed in groups:
        blocks, _, words = packed.bits.shape
        row_work = packed.codes.shape[1] * _ROW_WORK
        bit_work = (starts[1:] - starts[:-1]) * (blocks * (words + _CELL_WORDS) * word_work)
        has_bits = packed.first >= 0
        by_bits = has_bits[batch.families].all(axis=1)[batch.owners] & has_bits[batch.extras]
        by_bits &= bit_work < row_work
        run = partial(_count_part, packed, batch, starts, by_bits, counts)
        in_jobs(run, np.where(by_bits, bit_work, row_work))
    return counts


def _count_part(
    packed: PackedRows, batch: FamilyBatch, starts: Ints, by_bits: Bools, out: Floats, part: slice
) -> None:
    job = CountingJob(*batch.select(part), starts[part], by_bits[part])
    if job.by_bits.any():
        shape = batch.families.shape[1] + kernels.LANES, packed.bits.shape[2]
        kernels.count_bits(packed, job, aligned_zeros(shape, np.uint64), out)
    if not job.by_bits.all():
        kernels.count_rows(packed, job, out)
