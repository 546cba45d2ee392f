"""One short array of observations, answered in a single call of a kernel.

On a few hundred steps, reading and batching take ten times as long as the recursions. This route
runs the same recursions without them. It gives None for all that is not plain, such as a gap, a
mistake or lost precision, and the general route then has the answer or the message.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.simd import WIDTH
from beliefnet.core.types import Floats, Ints, Label
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.hmm.chain import Chain
from beliefnet.temporal.hmm.coding import Coding
from beliefnet.temporal.hmm.evidence import Evidence, Index
from beliefnet.temporal.hmm.forward_backward import Recursion, backward, forward, harmless_of
from beliefnet.temporal.hmm.inputs import LARGEST
from beliefnet.temporal.hmm.log_chain import STEP, WORTH_A_THREAD
from beliefnet.temporal.hmm.parameters import HMMParameters
from beliefnet.temporal.hmm.results import Beliefs
from beliefnet.temporal.hmm.viterbi import Trellis, backtrack, viterbi

_MOST_STEPS = 1000


class ShortRoute:
    def __init__(self, parameters: HMMParameters, coding: Coding, states: tuple[Label, ...]):
        self.emission, self.states = parameters.emission, states
        self.family = coding.blocks[0].family
        self.chain = Chain(parameters.start, parameters.transition)
        self.most_steps = min(_MOST_STEPS, WORTH_A_THREAD // (STEP + parameters.transition.size))
        self.kinds = _array_kinds(coding) if parameters.durations is None else ""

    def beliefs(self, y: Any, smoothing: bool) -> Beliefs | None:
        read = self._read(y)
        if read is None:
            return None
        rows, evidence = read
        if self.family.symbolic:
            table, harmless = self._symbols_scaled
        else:
            table, harmless = self._scaled(evidence)
        forwards, backwards = self.chain.forwards, self.chain.backwards
        arcs = forwards.strips, forwards.work, backwards.strips, backwards.work
        out, logs = np.empty((len(rows), len(self.states))), np.zeros(1)
        if not _beliefs(rows, table, evidence.offsets, *arcs, harmless, smoothing, out, logs):
            return None
        layout = _layout(len(rows))
        return Beliefs(layout=layout, log_likelihoods=logs, probabilities=out, states=self.states)

    def decode(self, y: Any) -> tuple[SequenceLayout, Ints, Floats] | None:
        """The layout, the codes of the best path, and its log probability."""
        read = self._read(y)
        if read is None:
            return None
        rows, evidence = read
        arcs, path, logs = self.chain.forwards, np.empty(len(rows), np.int64), np.zeros(1)
        if not _path(
            rows, evidence.table, evidence.offsets, arcs.log_strips, arcs.log_work, path, logs
        ):
            return None
        return _layout(len(rows)), path, logs

    def _read(self, y: Any) -> tuple[Ints, Evidence] | None:
        """Each step's row in a table of likelihoods, and that table."""
        if type(y) is not np.ndarray or y.dtype.kind not in self.kinds:
            return None
        width = self.emission.width
        fits = width == 1 if y.ndim == 1 else y.shape[1:] == (width,)
        if not fits or not 0 < len(y) <= self.most_steps:
            return None
        if self.family.symbolic:
            return y.ravel().astype(np.int64), self._symbols
        values = y.reshape(-1, width).astype(np.float64, "C")
        if not np.abs(values).max() <= LARGEST:
            return None
        outside = self.family.outside(values)
        if outside is not None and outside.any():
            return None
        return np.arange(len(values)), self._scored(values)

    def _scored(self, values: Floats) -> Evidence:
        no_steps = np.empty(0, np.int32), np.zeros(1, np.int64)
        return Evidence.of(self.emission.log_likelihoods(values), *no_steps)

    def _scaled(self, evidence: Evidence) -> tuple[Floats, float]:
        return evidence.exponentiated().table, harmless_of(self.chain.forwards, evidence)

    @cached_property
    def _symbols(self) -> Evidence:
        """With a row for each symbol that is its own code."""
        return self._scored(np.arange(float(self.emission.variables[0].own_codes))[:, None])

    @cached_property
    def _symbols_scaled(self) -> tuple[Floats, float]:
        return self._scaled(self._symbols)


def _array_kinds(coding: Coding) -> str:
    """NumPy's letters for the types of array that this route takes."""
    if coding.inputs or coding.regressed or len(coding.blocks) > 1:
        return ""
    (block,) = coding.blocks
    if block.family.symbolic:
        return "iu" if block.width == 1 else ""
    return "iuf"


@lru_cache(_MOST_STEPS)
def _layout(steps: int) -> SequenceLayout:
    layout = SequenceLayout.of([steps])
    layout.starts.flags.writeable = False  # results share it
    return layout


@kernel(inline=True)
def _as_index(rows: Ints, count: int) -> tuple[Index, bool]:
    """The rows in 32 bits, and whether a table of so many has them all."""
    index, valid = np.empty(len(rows), np.int32), True
    for t in range(len(rows)):
        valid &= (rows[t] >= 0) & (rows[t] < count)
    for t in range(len(rows) if valid else 0):
        index[t] = rows[t]
    return index, valid


@kernel
def _beliefs(
    rows: Ints,
    table: Floats,
    offsets: Floats,
    forwards: Floats,
    forward_work: Floats,
    backwards: Floats,
    backward_work: Floats,
    harmless: float,
    smoothing: bool,
    out: Floats,
    logs: Floats,
) -> bool:
    """Arguments are flat, since Numba takes microseconds to unpack a named tuple."""
    index, valid = _as_index(rows, len(table))
    if not valid:
        return False
    evidence = Evidence(table, offsets, index, np.array([0, len(rows)]), 0.0)
    no_pairs = np.empty((0, 0, 0))
    alpha = Recursion(evidence, forwards, harmless, forward_work.copy(), no_pairs, logs)
    if not forward(alpha, 0, len(rows), False, out):
        return False
    beta = Recursion(evidence, backwards, harmless, backward_work.copy(), no_pairs, logs)
    return not smoothing or backward(beta, 0, len(rows), True, out)


@kernel
def _path(
    rows: Ints, table: Floats, offsets: Floats, arcs: Floats, work: Floats, out: Ints, logs: Floats
) -> bool:
    index, valid = _as_index(rows, len(table))
    if not valid:
        return False
    evidence = Evidence(table, offsets, index, np.array([0, len(rows)]), 0.0)
    back = np.empty(len(rows) * table.shape[1] + WIDTH, np.int16)
    trellis = Trellis(evidence, arcs, work.copy(), back, np.zeros(1, np.int64), logs)
    viterbi(trellis, 0, len(rows))
    backtrack(trellis, False, out)
    return bool(logs[0] > -np.inf)
