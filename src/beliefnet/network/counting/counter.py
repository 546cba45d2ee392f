"""Counts of many families in one pass over the data.

Small tables come from bitsets, one for each state: a cell is the population count of an AND.
Large tables, and rows with weights of their own, are counted row by row. Weights are rounded to
a binary grid on which every sum is exact, so neither the method nor the chunking changes a count.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from llvmlite import binding

from beliefnet.core import threads
from beliefnet.core.types import Bools, Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks, Dataset, Rows
from beliefnet.network.counting.kernels import LANES, Words, count_bits, count_rows, set_bits

NONE = -1  # pads a family; as an extra parent, it stands for the family as it is

_MOST_BITSET_STATES = 32  # bitsets then take at most twice the memory of the codes
_BLOCK_WORDS = 256  # a block of every bitset stays in the cache while a family is counted
_MOST_SHARED_WEIGHTS = 16
_CELLS_PER_PASS = 1 << 22
# Work is in nanoseconds, roughly. Bitsets get some credit for the empty cells that they skip.
_ROW_WORK = 0.5
_WORD_WORK = 0.022 if binding.get_host_cpu_features().get("avx512vpopcntdq") else 0.15
_LEAST_JOB, _MOST_JOB = 3e5, 1e8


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

    def select(self, tables: slice | Bools) -> "FamilyBatch":
        return FamilyBatch(self.families, self.owners[tables], self.extras[tables])


def padded(families: Sequence[Sequence[int]]) -> Ints:
    """Families of any length as the rows of one array."""
    width = max(map(len, families), default=1)
    rows = [(*family, *[NONE] * (width - len(family))) for family in families]
    return np.array(rows, np.int64).reshape(len(families), width)


_prepared: WeakKeyDictionary[Dataset, tuple[Chunks[list["_Piece"]], float, Ints]]
_prepared = WeakKeyDictionary()  # a search and the fit after it share their bitsets


class Counter:
    """Counts over a dataset. A table takes every row in which all its variables are observed."""

    def __init__(self, dataset: Dataset) -> None:
        self.sizes = np.array([len(v.states) for v in dataset.variables] + [1], np.int64)
        """The number of states of each variable, then 1 for NONE."""
        self.dataset = dataset
        self.rows = dataset.rows
        self.passes = 0
        if dataset not in _prepared:
            ceiling = max(dataset.chunks.each(_heaviest)) * max(dataset.rows, 1)
            packed = dataset.chunks.map(_pack, self.sizes, 2.0 ** (math.frexp(ceiling)[1] - 52))
            _prepared[dataset] = (packed, *packed.total(_summary))
        self._packed, self.weight, gappy = _prepared[dataset]
        self.gappy: Bools = gappy > 0
        """Whether each variable has a gap."""

    def cells(self, batch: FamilyBatch) -> Floats:
        """The size of each table, as a float because it may be past any integer."""
        own = self.sizes[batch.families].prod(axis=1, dtype=np.float64)
        return own[batch.owners] * self.sizes[batch.extras]

    def count(self, batch: FamilyBatch) -> Iterator[tuple[slice, Ints, Floats]]:
        """For each pass: which tables it counted, where each starts, and the counts end to end.

        A table's axes are the extra parent, the parents from last to first, then the child.
        """
        starts = np.zeros(len(batch.owners) + 1, np.int64)
        starts[1:] = self.cells(batch).cumsum()
        first = 0
        while first < len(batch.owners):
            last = int(np.searchsorted(starts, starts[first] + _CELLS_PER_PASS, "right")) - 1
            part = slice(first, max(last, first + 1))
            local = starts[first : part.stop + 1] - starts[first]
            self.passes += 1
            yield part, local, self._packed.total(_count, self.sizes, batch.select(part), local)
            first = part.stop

    def tables(self, families: Sequence[Sequence[int]]) -> list[Floats]:
        """The counts of each (child, *parents). Axes: the parents in order, then the child."""
        batch = FamilyBatch.plain(padded([(child, *parents[::-1]) for child, *parents in families]))
        flat = [c[a:b] for _, starts, c in self.count(batch) for a, b in pairwise(starts)]
        return [t.reshape(self.sizes[[*f[1:], f[0]]]) for t, f in zip(flat, families)]


def share(work: Floats) -> list[slice]:
    """Cut items into jobs that are worth a thread each, yet short enough for Ctrl-C."""
    done = work.cumsum()
    if done[-1] < 2 * _LEAST_JOB:
        return [slice(0, len(work))]
    each = min(max(done[-1] / (20 * _LEAST_JOB), 1), 4)  # more for each thread, to even them out
    jobs = int(max(min(done[-1] / _LEAST_JOB, int(each) * threads.count()), done[-1] / _MOST_JOB))
    cuts = np.searchsorted(done, np.arange(1, jobs) * (done[-1] / jobs)).tolist()
    return [slice(a, b) for a, b in pairwise([0, *cuts, len(work)]) if a < b]


class _Piece(NamedTuple):
    """Rows of a chunk, ready to be counted."""

    codes: Codes
    weights: Floats
    """One weight that all the rows share, or else one for each row."""
    bits: Words
    """Shape (blocks, states of all variables, words)."""
    first: Ints
    """Where each variable's states start in `bits`; negative if it has no bitsets."""
    gappy: Bools


def _heaviest(rows: Rows) -> float:
    return 1.0 if rows.weights is None else float(rows.weights.max(initial=0))


def _pack(rows: Rows, sizes: Ints, grid: float) -> list[_Piece]:
    if rows.weights is None:
        return [_piece(rows.codes, np.ones(1), sizes)]
    weights = np.round(rows.weights / grid) * grid
    values, uses = np.unique(weights, return_counts=True)
    if len(values) == 1:
        return [_piece(rows.codes, values, sizes)]
    shared = values[uses > max(256, len(rows) // (4 * _MOST_SHARED_WEIGHTS))]
    pieces = [_piece(rows.codes.compress(weights == w, 1), np.full(1, w), sizes) for w in shared]
    rest = ~np.isin(weights, shared)
    return [*pieces, _piece(rows.codes.compress(rest, 1), weights[rest], sizes)]


def _piece(codes: Codes, weights: Floats, sizes: Ints) -> _Piece:
    rows = codes.shape[1]
    states = np.where((sizes <= _MOST_BITSET_STATES) & (len(weights) == 1), sizes, 0)[:-1]
    first = np.append(np.where(states, states.cumsum() - states, -1), 0)
    blocks = max(1, -(-rows // (64 * _BLOCK_WORDS)))
    bits = _aligned(blocks, int(states.sum()), 16 * -(-rows // (64 * 16 * blocks)))
    gappy = np.zeros(len(sizes), np.bool_)

    def fill(part: slice) -> None:
        set_bits(codes, sizes, first, part.start, part.stop, bits, gappy)

    list(threads.in_order(fill, share((states + 1) * (rows / 8))))
    return _Piece(codes, weights, bits, first, gappy)


def _aligned(*shape: int) -> Words:
    """Zeros that start on a cache line; a vector load that straddles two costs double."""
    spare = np.zeros(math.prod(shape) + 8, np.uint64)
    return spare[-spare.ctypes.data % 64 // 8 :][: len(spare) - 8].reshape(shape)


def _summary(pieces: list[_Piece]) -> tuple[float, Ints]:
    weight = sum(np.broadcast_to(p.weights, p.codes.shape[1]).sum() for p in pieces)
    return float(weight), np.sum([p.gappy for p in pieces], axis=0)


def _count(pieces: list[_Piece], sizes: Ints, batch: FamilyBatch, starts: Ints) -> Floats:
    counts = np.zeros(starts[-1])
    for piece in pieces:
        _count_piece(piece, sizes, batch, starts, counts)
    return counts


def _count_piece(
    piece: _Piece, sizes: Ints, batch: FamilyBatch, starts: Ints, counts: Floats
) -> None:
    codes, weights, bits, first, gappy = piece
    rows, (blocks, _, words) = codes.shape[1], bits.shape
    bit_work = (starts[1:] - starts[:-1]) * (blocks * (words + 64) * _WORD_WORK)
    has_bits = np.minimum(first[batch.families].min(axis=1)[batch.owners], first[batch.extras]) >= 0
    by_bits = has_bits & (bit_work < rows * _ROW_WORK)

    def run(part: slice) -> None:
        chosen = by_bits[part]
        tables = (sizes, *batch.select(part), starts[part], chosen)
        if chosen.any():
            stack = _aligned(batch.families.shape[1] + LANES, words)
            count_bits(bits, first, gappy, weights[0], *tables, stack, counts)
        if not chosen.all():
            count_rows(codes, weights, *tables, counts)

    list(threads.in_order(run, share(np.where(by_bits, bit_work, rows * _ROW_WORK))))
