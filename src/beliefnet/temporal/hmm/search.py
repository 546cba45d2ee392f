"""The search for the best optimum of Baum-Welch: many starts, and then split and merge."""

from dataclasses import replace

import numpy as np

from beliefnet.core import jit
from beliefnet.data.chunks.dataset import Chunks
from beliefnet.temporal.hmm import forward_backward, logarithmic
from beliefnet.temporal.hmm.batches import Batch, subsample
from beliefnet.temporal.hmm.baum_welch import Optimum, baum_welch
from beliefnet.temporal.hmm.emissions import gaussian
from beliefnet.temporal.hmm.emissions.base import FitSettings
from beliefnet.temporal.hmm.starts import Starts

LARGE = 8  # states; BIC's candidates with more would take most of its time, and so are hurried

_STARTS = 10
_FEW_STARTS = 4  # where passes are dear: in a hurry, and with covariates
_SMALL = 2  # states, which even with covariates have few optima
_PASSES = 25  # that a start usually gets
_TURNS = 70  # of a kernel's loops, for one step of a small model
_SAMPLE, _SAMPLE_PER_STATE = 20_000, 1000  # steps on which starts compete
_HURRY = 6  # times fewer steps in a hurry; and the passes that all the data then get
_ROUGH = 1e-6  # the tolerance of a fit that another follows
_WORTH_SPLITTING = 4  # states; with fewer, the starts alone find the best optimum
_TRIAL = 12  # passes in which a split and merge has to beat the best so far
_MIXTURE_CHANCES = 3  # rounds of split and merge that may fail; a mixture has many more optima
_UNSAMPLED = 1e-3  # the probability kept for transitions that a sample lacks


def expect_passes(steps: int, settings: FitSettings) -> None:
    """So that a search which is too long to interpret compiles its kernels at once."""
    passes = (settings.restarts or _STARTS) * min(settings.max_iter, _PASSES)
    scaled = forward_backward.forward, forward_backward.backward
    for function in *scaled, logarithmic.forward, logarithmic.backward, *gaussian.KERNELS:
        jit.expect_steps(function, _TURNS * steps * passes)


def sample_for(batches: Chunks[Batch], size: int, hurried: bool = False) -> Batch:
    """The steps on which starts with so many states compete."""
    steps = _SAMPLE + _SAMPLE_PER_STATE * size
    return subsample(batches, steps // _HURRY if hurried else steps)


def best_optimum(
    starts: Starts, batches: Chunks[Batch], steps: int, settings: FitSettings, hurried: bool
) -> Optimum:
    """The starts compete on their sample if the data are large, and the winner goes on.

    If `hurried`, it then gets only enough passes for BIC to judge it by.
    """
    count = settings.restarts or _default_starts(starts, batches, hurried)
    if count == 1:
        return baum_welch(batches, starts.fresh(1), settings)
    # A window of the sample may cut a labelled stay short, and so break its least duration.
    whole_stays = starts.durations is not None and starts.sample.labels is not None
    saves_little = 2 * len(starts.sample.index) >= steps
    if saves_little or whole_stays:
        return _climb(starts, count, batches, settings)
    roughly = starts.settings._replace(tol=max(settings.tol, _ROUGH))
    best = _climb(starts, count, Chunks([starts.sample]), roughly).parameters
    moves = (1 - _UNSAMPLED) * best.transition + _UNSAMPLED / len(best.start)
    even = np.full(len(moves), 1 / len(moves))
    if hurried:
        settings = settings._replace(max_iter=min(settings.max_iter, _HURRY))
    return baum_welch(batches, [replace(best, start=even, transition=moves)], settings)


def _default_starts(starts: Starts, batches: Chunks[Batch], hurried: bool) -> int:
    size = starts.blank.size
    states_are_known = size == 1 or all(batches.each(_is_labelled))
    if states_are_known and starts.components == 1:
        return 1
    if hurried or (starts.sample.design is not None and size <= _SMALL):
        return _FEW_STARTS
    return _STARTS


def _climb(starts: Starts, count: int, batches: Chunks[Batch], settings: FitSettings) -> Optimum:
    """The best of some starts; then split and merge its states, for as long as that gains."""
    best = baum_welch(batches, starts.fresh(count), settings)
    if len(best.visits) < _WORTH_SPLITTING or starts.sample.labels is not None:
        return best
    briefly = settings._replace(max_iter=_TRIAL, tol=max(settings.tol, _ROUGH))
    passes = best.report.iterations
    chances = _MIXTURE_CHANCES if starts.components > 1 else 1
    while chances and best.report.converged:
        trial = baum_welch(batches, starts.split_and_merge(best.parameters), briefly)
        passes += trial.report.iterations
        if trial.report.objective > best.report.objective + 1:
            best = baum_welch(batches, [trial.parameters], settings)
            passes += best.report.iterations
        else:
            chances -= 1
    return best._replace(report=replace(best.report, iterations=passes))


def _is_labelled(batch: Batch) -> bool:
    return batch.labels is not None and bool((batch.labels >= 0).all())
