"""Passes over sequences: a careful head in square-root form, then a fast tail on covariances.

The head starts empty, unless the start is diffuse, and grows whenever the tail gives up.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.errors import ImpossibleEvidence, ModelError
from beliefnet.core.simd import WIDTH, padded, workspace
from beliefnet.core.types import Floats, Ints
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.temporal.kalman import covariance, square_root

Wanted = Literal["likelihood", "means", "filtered", "smoothed", "pairs"]

_WORK = 3e8  # about the multiplications in one call of a kernel
NO_INDEX = np.empty(0, np.int64)
NO_ROWS = np.empty((0, 0))
NO_STACK = np.empty((0, 0, 0))


@dataclass(frozen=True)
class System:
    """A model laid over particular steps. The matrices are stacks; one of length 1 is constant."""

    transition: Floats
    process_noise: Floats
    observation: Floats
    observation_noise: Floats
    moves: Ints = field(default_factory=NO_INDEX.view)
    """For each step, which transition and process noise lead into it; empty if constant."""
    looks: Ints = field(default_factory=NO_INDEX.view)
    """For each step, which observation matrix and noise apply; empty if constant."""
    pushes: Floats = field(default_factory=NO_ROWS.view)
    """For each step, what the controls add to the state on the way into it; or empty."""

    def arguments(self) -> tuple[Any, ...]:
        """The fields as the kernels take them."""
        stacks = self.transition, self.process_noise, self.observation, self.observation_noise
        return self.pushes, self.moves, self.looks, *map(_frozen, stacks)


def _frozen(array: Floats) -> Floats:
    """Kernels are compiled for read-only matrices alone."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def root_of(matrix: Floats) -> Floats:
    """S with S'S equal to a semi-definite matrix, whose infinite variances are diffuse."""
    root = np.empty_like(matrix)
    finite = np.minimum(matrix, square_root.DIFFUSE**2)
    square_root.root_of(_frozen(finite[None]), 0, root, 0)
    return root


class Careful:
    """The square-root filter with its working memory."""

    def __init__(self, n: int, p: int) -> None:
        pair = workspace(2, 2 * n + p + 2, padded(p) + 2 * padded(n))
        self._memory = pair[0], pair[1], workspace(n, n)

    def __call__(
        self, system: System, y: Floats, spans: Ints, mean: Floats, root: Floats,
        log_likelihood: Floats, means: Floats = NO_ROWS, covariances: Floats = NO_STACK,
        links: Floats = NO_STACK, slots: Ints = NO_INDEX,
    ) -> int:  # fmt: skip
        rest: Any = mean, root, log_likelihood, means, covariances, links, slots
        return square_root.forward(*self._memory, spans, y, *system.arguments(), *rest)


def impossible(where: str) -> ImpossibleEvidence:
    return ImpossibleEvidence(
        f"the observation at {where} contradicts what the model, having no noise there, "
        "takes as certain"
    )


class Pass:
    """Filters or smooths every sequence when it is made.

    `means` and `covariances` run over the steps, if wanted. For "pairs", `crosses[t]` is the
    smoothed covariance of the states at t - 1 and t.
    """

    def __init__(
        self, system: System, mean: Floats, spread: Floats, y: Floats, layout: SequenceLayout,
        wanted: Wanted,
    ) -> None:  # fmt: skip
        (steps, p), n, count = y.shape, len(mean), len(layout)
        self._system, self._y, self._layout, self._start = system, y, layout, (mean, spread)
        self._smoothing = wanted in ("smoothed", "pairs")
        self._window = max(1, int(_WORK / (n + p + 8) ** 3))
        self._head = steps if wanted == "pairs" else n + 1 if spread.max() == math.inf else 0
        self.log_likelihoods = np.zeros(count)
        self.means = np.empty((steps * (wanted != "likelihood"), n))
        self.covariances = np.empty((steps * (wanted not in ("likelihood", "means")), n, n))
        self.crosses = np.zeros((steps * (wanted == "pairs"), n, n))
        self._last = np.empty((count, n)), np.empty((count, n, n)), np.empty(count, bool)
        kept = steps * (wanted == "smoothed")
        self._record = np.empty(kept, np.int64), np.empty((kept, 2, p, n)), np.empty((kept, p))

        cuts = [0, count]
        if steps > self._window or not count:
            cuts = [0, *accumulate(len(starts) - 1 for _, starts in layout.batches(self._window))]
        groups = list(map(slice, cuts[:-1], cuts[1:]))
        with progress.task("Kalman filter", steps * (1 + self._smoothing)) as advance:
            self._advance: Callable[[int], object] = advance if len(groups) == 1 else int
            for done in (threads.in_order if len(groups) > 1 else map)(self._solve, groups):
                advance(done * (1 + self._smoothing) * (len(groups) > 1))
        spreads = self._last[1][layout.lengths > 0]  # an empty sequence keeps an unknown start
        if math.isnan(self.log_likelihoods.sum()) or not np.isfinite(spreads).all():
            raise ModelError("the state outgrew floating point; the transition is explosive")

    def last(self) -> tuple[Floats, Floats]:
        """Each sequence's last filtered mean, and a root of its covariance."""
        mean, spread, squared = self._last
        roots = [root_of(matrix) if full else matrix for matrix, full in zip(spread, squared)]
        return mean, np.array(roots).reshape(spread.shape)

    def _solve(self, group: slice) -> int:
        first, end = self._layout.starts[:-1][group], self._layout.starts[1:][group]
        head = self._head
        while (failed := self._attempt(group, first, np.minimum(first + head, end), end)) >= 0:
            head = 2 * max(failed, head) + len(self._start[0]) + 1
        return int(end[-1] - first[0])

    def _spans(self, first: Ints, begin: Ints, end: Ints, back: bool = False) -> Iterator[Ints]:
        """The steps begin:end of each sequence, in pieces that a kernel finishes quickly."""
        if not np.count_nonzero(end > begin):
            return
        spans, lows = np.array([first, begin, end]).T, range(begin[0], end[-1], self._window)
        for low in lows[:: -1 if back else 1]:
            piece = spans.copy()
            if len(lows) > 1:
                piece[:, 1:] = np.minimum(np.maximum(spans[:, 1:], low), low + self._window)
            yield piece
            self._advance(min(self._window, end[-1] - low))

    def _attempt(self, group: slice, first: Ints, split: Ints, end: Ints) -> int:
        """Take first:split carefully and the rest fast. -1, or how far in the fast part gave up."""
        system, y, outputs = self._system, self._y, (self.means, self.covariances)
        mean, spread, squared = (array[group] for array in self._last)
        total, n, p = self.log_likelihoods[group], mean.shape[1], y.shape[1]
        mean[:], spread[:], total[:], squared[:] = *self._start, 0.0, True
        lengths, tails = split - first, end > split
        if headed := np.count_nonzero(lengths):
            links = np.empty((lengths.sum() if self._smoothing else 0, 2 * n + 1, n))
            slots = lengths.cumsum() - split
            spread[:], squared[:], careful = root_of(self._start[1]), tails, Careful(n, p)
            for spans in self._spans(first, first, split):
                step = careful(system, y, spans, mean, spread, total, *outputs, links, slots)
                if step >= 0:
                    raise impossible(self._layout.locate(step))
            roots = spread[tails]
            spread[tails] = roots.mT @ roots

        side = padded(max(n, p))
        w = workspace(covariance.SLOTS, side, side), (True,) * (side == WIDTH)
        _, moves, _, transition, *_ = matrices = system.arguments()
        rest: Any = *matrices, mean, spread, total, *outputs, *self._record
        for spans in self._spans(first, split, end):
            failed = covariance.forward(*w, spans, y, *rest)
            if failed >= 0:
                return failed
        if not self._smoothing:
            return -1

        back = np.zeros_like(mean), np.zeros_like(spread)
        for spans in self._spans(first, split, end, back=True):
            failed = covariance.backward(
                *w, spans, moves, transition, *back, *outputs, *self._record
            )
            if failed >= 0:
                return failed
        if headed:  # what the tail says about the sources of the head's last step
            shares, axes = np.linalg.eigh(np.eye(n) - roots @ back[1][tails] @ roots.mT)
            if not (shares >= covariance.KEPT).all():
                return int(lengths.max())
            back[0][tails] = np.matvec(roots, back[0][tails])
            back[1][:] = np.eye(n)
            back[1][tails] = np.sqrt(shares)[..., None] * axes.mT
            memory = workspace(2 * n, n), workspace(4, n, n)
            for spans in self._spans(first, first, split, back=True):
                square_root.backward(*memory, spans, *back, *outputs, links, slots, self.crosses)
        return -1
