"""Passes over sequences: a head in square-root form, then a fast tail on covariances.

The head starts empty, unless the start is diffuse, and grows whenever the tail gives up.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np

from beliefnet.core import jit, progress, simd, threads
from beliefnet.core.errors import ImpossibleEvidence, ModelError
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman import covariance, square_root, workspace
from beliefnet.temporal.kalman.square_root import NO_LINKS, Links, SquareRootFilter, root_of
from beliefnet.temporal.kalman.system import FilterState, State, System

Wanted = Literal["likelihood", "means", "filtered", "smoothed", "pairs"]

_WORK = 3e8  # about the multiplications in one call of a kernel, between looks at Ctrl-C
_TINY = 400  # steps times (states + sensors), up to which a pass is not worth an estimate


def impossible(where: str) -> ImpossibleEvidence:
    return ImpossibleEvidence(
        f"the observation at {where} contradicts what the model, having no noise there, "
        "takes as certain"
    )


class KalmanPass:
    """Filters or smooths every sequence when it is made.

    `means` and `covariances` run over the steps, if wanted. For "pairs", `crosses[t]` is the
    smoothed covariance of the states at t - 1 and t.
    """

    def __init__(
        self, system: System, start: State, y: Floats, layout: SequenceLayout, wanted: Wanted
    ) -> None:
        steps, p = y.shape
        n, count = len(start.mean), len(layout)
        self._system, self._start, self._y, self._layout = system.read_only(), start, y, layout
        self._smoothing = wanted in ("smoothed", "pairs")
        self._window = max(1, int(_WORK / (n + p + 8) ** 3))
        self._head = n + 1 if start.covariance.max() == math.inf else 0
        if wanted == "pairs":  # which the square-root smoother alone gives
            self._head = steps
        self.log_likelihoods = np.zeros(count)
        self.means = np.empty((0 if wanted == "likelihood" else steps, n))
        self.covariances = np.empty((0 if wanted in ("likelihood", "means") else steps, n, n))
        self.crosses = np.zeros((steps if wanted == "pairs" else 0, n, n))
        self._mean, self._spread = np.empty((count, n)), np.empty((count, n, n))
        self._is_root = np.empty(count, bool)
        kept = steps if wanted == "smoothed" else 0
        self._innovations = covariance.Innovations(
            np.empty(kept, np.int64), np.empty((kept, 2, p, n)), np.empty((kept, p))
        )
        self._advance: Callable[[int], None] | None = None
        if steps * (n + p) > _TINY:
            self._expect_work(steps, n, p)
        self._run()
        spreads = self._spread[layout.lengths > 0]  # an empty sequence keeps an unknown start
        if math.isnan(self.log_likelihoods.sum()) or not np.isfinite(spreads).all():
            raise ModelError("the state outgrew floating point; the transition is explosive")

    def last(self) -> tuple[Floats, Floats]:
        """Each sequence's last filtered mean, and a root of its covariance."""
        roots = self._spread.copy()
        for sequence in np.flatnonzero(~self._is_root):
            roots[sequence] = root_of(roots[sequence])
        return self._mean, roots

    def _expect_work(self, steps: int, n: int, p: int) -> None:
        """So that kernels whose work is too long to interpret are compiled at once."""
        head = min(steps, self._head * len(self._layout))
        for form, taken in (square_root, head), (covariance, steps - head):
            for function in form.forward, form.backward:
                jit.expect_steps(function, taken * form.turns(n, p))

    def _run(self) -> None:
        """Share groups of sequences among the threads."""
        layout, sweeps = self._layout, 2 if self._smoothing else 1
        cuts = [0, len(layout)]
        if layout.steps > self._window or not len(layout):
            cuts = [0, *accumulate(len(starts) - 1 for _, starts in layout.batches(self._window))]
        with progress.task("Kalman filter", layout.steps * sweeps) as advance:
            if len(cuts) == 2:
                self._advance = advance
                self._solve(slice(*cuts))
            else:
                for done in threads.in_order(self._solve, [slice(*c) for c in pairwise(cuts)]):
                    advance(done * sweeps)

    def _solve(self, group: slice) -> int:
        """Lengthen the head until the tail is precise. Returns the number of steps."""
        first, end = self._layout.starts[:-1][group], self._layout.starts[1:][group]
        head = self._head
        while True:
            failed = self._attempt(group, first, np.minimum(first + head, end), end)
            if failed < 0:
                return int(end[-1] - first[0])
            head = 2 * max(failed, head) + len(self._start.mean) + 1

    def _attempt(self, group: slice, first: Ints, split: Ints, end: Ints) -> int:
        """The head is first:split. Returns -1, or how far in the tail gave up."""
        mean, spread, total = self._mean[group], self._spread[group], self.log_likelihoods[group]
        mean[:], spread[:] = self._start
        total[:] = 0.0
        state = FilterState(mean, spread, total, self.means, self.covariances)
        has_head, has_tail = np.count_nonzero(split > first) > 0, end > split
        self._is_root[group] = ~has_tail if has_head else False
        if has_head:
            links = self._filter_head(state, first, split)
            roots = spread[has_tail]
            spread[has_tail] = roots.mT @ roots

        memory, narrow = workspace.allocate(mean.shape[1], self._y.shape[1])
        system, innovations = self._system, self._innovations
        for spans in self._spans(first, split, end):
            failed = covariance.forward(memory, narrow, system, spans, self._y, state, innovations)
            if failed >= 0:
                return failed
        if not self._smoothing:
            return -1

        later = FilterState(np.zeros(mean.shape), np.zeros(spread.shape), *state[2:])
        for spans in self._spans(first, split, end, backwards=True):
            failed = covariance.backward(memory, narrow, system, spans, later, innovations)
            if failed >= 0:
                return failed
        if has_head:
            if not _to_sources(later, roots, has_tail):
                return int((split - first).max())
            n = mean.shape[1]
            w, scratch = simd.workspace(2 * n, n), simd.workspace(4, n, n)
            for spans in self._spans(first, first, split, backwards=True):
                square_root.backward(w, scratch, spans, later, links, self.crosses)
        return -1

    def _filter_head(self, state: FilterState, first: Ints, split: Ints) -> Links:
        n, links = len(self._start.mean), NO_LINKS
        if self._smoothing:
            ends = (split - first).cumsum()
            links = Links(np.empty((ends[-1], 2 * n + 1, n)), ends - split)
        state.spread[:] = root_of(self._start.covariance)
        run_filter = SquareRootFilter(n, self._y.shape[1])
        for spans in self._spans(first, first, split):
            step = run_filter(self._system, spans, self._y, state, links)
            if step >= 0:
                raise impossible(self._layout.locate(step))
        return links

    def _spans(
        self, first: Ints, begin: Ints, end: Ints, backwards: bool = False
    ) -> Iterator[Ints]:
        """The steps begin:end of each sequence, in pieces that a kernel finishes quickly."""
        if not np.count_nonzero(end > begin):
            return
        spans = np.array([first, begin, end]).T
        lows = range(begin[0], end[-1], self._window)
        for low in reversed(lows) if backwards else lows:
            piece = spans.copy()
            if len(lows) > 1:
                piece[:, 1:] = np.clip(spans[:, 1:], low, low + self._window)
            yield piece
            if self._advance:
                self._advance(min(self._window, end[-1] - low))


def _to_sources(later: FilterState, roots: Floats, has_tail: Bools) -> bool:
    """Turn the tail's r and N into the distribution of the sources of the head's last step.

    `roots` are the filtered ones there, of the sequences with a tail. False if precision was lost.
    """
    identity = np.eye(later.mean.shape[1])
    shares, axes = np.linalg.eigh(identity - roots @ later.spread[has_tail] @ roots.mT)
    if not (shares >= covariance.KEPT).all():
        return False
    later.mean[has_tail] = np.matvec(roots, later.mean[has_tail])
    later.spread[:] = identity
    later.spread[has_tail] = np.sqrt(shares)[..., None] * axes.mT
    return True
