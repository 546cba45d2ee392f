"""Batches of whole sequences, and a subsample of them that is small enough to try starts on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.types import MISSING, Codes, Floats, Ints
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.evidence import Index

_WINDOW = 256  # steps that are sampled together


@dataclass(frozen=True)
class Batch:
    """Whole sequences. Step t observes rows[index[t]], so equal steps are scored once."""

    rows: Floats
    index: Index
    starts: Ints
    shared: bool
    """False if step t simply has row t."""
    labels: Codes | None
    """For each row, its state if that is known."""
    keys: Ints
    """A number for each sequence that does not depend on how the data were cut into batches."""
    design: Floats | None = None
    """For each step, the covariates of the transition into it."""


class _Windows(NamedTuple):
    ranks: Ints
    lengths: Ints
    rows: Floats
    labels: Codes
    design: Floats


def subsample(batches: Chunks[Batch], steps: int) -> Batch:
    """About so many steps, as windows that are picked by a hash of where they lie."""
    found = batches.each(_windows, steps)
    kept = next(found)
    for more in found:
        ranks, lengths, *by_step = (np.concatenate([a, b]) for a, b in zip(kept, more))
        picked, places = _lowest(ranks, lengths, offsets(lengths)[:-1], steps)
        kept = _Windows(ranks[picked], lengths[picked], *(part[places] for part in by_step))
    index = np.arange(len(kept.rows), dtype=np.int32)
    known = kept.labels if (kept.labels >= 0).any() else None
    design = kept.design if kept.design.shape[1] else None
    return Batch(kept.rows, index, offsets(kept.lengths), False, known, kept.ranks, design)


def _windows(batch: Batch, steps: int) -> _Windows:
    counts = -(-np.diff(batch.starts) // _WINDOW)
    windows = SequenceLayout.of(counts)
    owners, numbers = windows.owners, windows.positions
    firsts = batch.starts[owners] + _WINDOW * numbers
    lengths = np.minimum(batch.starts[owners + 1] - firsts, _WINDOW)
    ranks = _hashed(_hashed(batch.keys[owners]) + numbers)
    picked, places = _lowest(ranks, lengths, firsts, steps)
    rows = batch.index[places]
    labels = np.full(len(rows), MISSING) if batch.labels is None else batch.labels[rows]
    design = np.empty((len(rows), 0)) if batch.design is None else batch.design[places]
    return _Windows(
        ranks[picked], lengths[picked], batch.rows[rows], labels.astype(np.int16), design
    )


def _lowest(ranks: Ints, lengths: Ints, firsts: Ints, steps: int) -> tuple[Ints, Ints]:
    """The windows of lowest rank that hold so many steps, and where those steps are."""
    order = np.argsort(ranks, kind="stable")
    picked = order[offsets(lengths[order])[:-1] < steps]
    kept = SequenceLayout.of(lengths[picked])
    return picked, firsts[picked][kept.owners] + kept.positions


def _hashed(numbers: Ints) -> Ints:
    for _ in range(2):
        numbers = (numbers ^ (numbers >> 29)) * 0x2545F4914F6CDD1D + 1
    return numbers
