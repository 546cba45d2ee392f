"""Answers about a mixed network by sampling: rows in, through the kernel, and records out."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import expect_steps
from beliefnet.core.types import MISSING, Array, Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.scale import IDENTITY
from beliefnet.inference.mixed.adaptation import FEW_STARTS, MANY_STARTS, Workspace
from beliefnet.inference.mixed.blocks import COLUMNS, Block, complete
from beliefnet.inference.mixed.importance import ENUMERATED, PILOT, REPORT, Rows, Settings, solve
from beliefnet.inference.mixed.nodes import NUMBER, lower
from beliefnet.inference.mixed.patches import MOST_FEATURES, MOST_STATES, Patch
from beliefnet.inference.mixed.records import (
    Components,
    Draws,
    Effort,
    Evidence,
    Marginals,
    Question,
)
from beliefnet.inference.mixed.tally import Tally

T = TypeVar("T")

_LEAST, _MOST = 1 << 9, 1 << 19  # particles of a patch, by default; the most take about a second
_LIMIT = 1 << 32  # and the most that can be asked for, which take hours
_KEPT = 1 << 16  # particles of each number, for its quantiles
_COPIES = 256  # draws from one run of particles
_MOST_FOR_DRAWS = 1 << 15  # particles in that run
_PIECE = 1 << 24  # particles, at worst, between two chances to interrupt
_CELLS = 1 << 18  # rows times outputs, in one piece
_PIECES = 8  # at the least, so that a short table is shared among threads too
_FEW_ROWS = 64  # fewer are not worth a piece of their own
_ROW_STEPS, _PARTICLE_STEPS = 8000, 60  # of the interpreter, at the least


class Sampler:
    """Takes whole rows. It neither warns nor raises for one that it cannot answer well.

    A row's log evidence is NaN if no particle agreed with it: it is impossible or very unlikely.
    """

    def __init__(self, net: BayesNet) -> None:
        self.model = lower(net)
        self._variables = len(net.domain)
        self._gates = np.array([net.index(v.name) for v in net.numeric], np.int64)
        self._numbers = self._variables + np.arange(len(self._gates))
        self._scales = [
            getattr(net.distributions[v], "scale", None) or IDENTITY for v in self._gates
        ]
        nodes = self.model.nodes
        self._first_outputs, self._widths = nodes["first_output"], nodes["width"]
        # Linearising a node takes a column for each feature of its parents.
        features = np.where(nodes["kind"] == NUMBER, 1, np.minimum(self._widths, MOST_STATES))
        running = offsets(features[self.model.parents])
        widest = (running[nodes["end_parent"]] - running[nodes["first_parent"]]).max()
        self._columns = max(COLUMNS, 1 + min(int(widest), MOST_FEATURES))

    def marginals(self, evidence: Evidence, question: Question, effort: Effort) -> Marginals:
        settings, seed = _settings(effort.samples, question.log_evidence), checks.seed(effort.seed)
        labels = np.array(question.wanted, np.int64)
        numeric = np.searchsorted(self._gates, labels[np.isin(labels, self._gates)])
        numbers = self._numbers[numeric]
        kept = numbers if question.levels or question.mixtures else numbers[:0]
        # What is shown: each state of each wanted label, and then each wanted number.
        repeats, states = repeated(self._widths[labels])
        owners = np.r_[labels[repeats], numbers]
        shown = self._first_outputs[owners] + np.r_[states, np.zeros_like(numbers)]
        count = evidence.codes.shape[1]
        reports, estimates = np.empty(count, REPORT), np.empty((4, len(shown), count))
        of_states, of_numbers = np.split(estimates, [len(states)], axis=1)
        quantiles, mixtures = np.empty((len(numbers), len(question.levels), count)), {}
        is_word = evidence.codes[self._gates[numeric]] > 0

        def answer(piece: Ints) -> None:
            room = np.empty((len(piece), len(kept), 2, min(_KEPT, settings.most)))
            rows = self._solve(evidence.take(piece), settings, owners, kept, room, seed)
            reports[piece], found = rows.reports, rows.estimates[:, shown].T
            # What is observed is its own estimate, with no error.
            known = rows.known[:, owners].T
            values = np.r_[known[: len(states)] == states[:, None], known[len(states) :]]
            found[:, ~np.isnan(known)] = 0
            found[0] = np.where(np.isnan(known), found[0], values)
            found[:, len(states) :][:, is_word[:, piece]] = np.nan
            found[:, :, ~(rows.reports["log_evidence"] > -np.inf)] = np.nan
            estimates[:, :, piece] = found
            for slot, k in enumerate(numeric[: len(kept)]):
                means, _, _, drawn = found[:, len(states) + slot]
                quantiles[slot][:, piece] = means
                sampled = (drawn > 0) & ~np.isnan(means)
                for size in np.unique(drawn[sampled]):
                    alike = np.flatnonzero(sampled & (drawn == size))
                    points, weights = _in_order(room[alike, slot, :, : int(size)])
                    latent = _quantiles(points, weights, question.levels)
                    quantiles[slot][:, piece[alike]] = self._scales[k](latent)
                    if question.mixtures:
                        atoms = Components(weights[0], points[0], np.zeros_like(points[0]))
                        mixtures[int(self._gates[k])] = atoms.take(weights[0] > 0)

        self._in_pieces(answer, count, settings, _PIECE // settings.most // max(1, len(kept)))
        return Marginals(
            log_evidence=reports["log_evidence"].copy(),
            probabilities=of_states[0],
            means=of_numbers[0],
            sds=of_numbers[2],
            quantiles=quantiles,
            exact=reports["samples"] == 0,
            probability_errors=of_states[1],
            mean_errors=of_numbers[1],
            log_evidence_errors=np.sqrt(reports["variance"]),
            effective_samples=reports["effective"].copy(),
            samples=int(reports["samples"].max(initial=0)),
            converged=bool(reports["converged"].all()),
            mixtures=mixtures,
        )

    def draws(self, evidence: Evidence, copies: Ints, effort: Effort, numbered: Ints) -> Draws:
        """Joint draws of every gap. A row's number in `numbered` is what seeds it."""
        # Each run of particles serves some of the copies of one row.
        runs = np.maximum(-(-copies // _COPIES), 1)
        owners, laps = repeated(runs)
        served = np.minimum(copies[owners] - laps * _COPIES, _COPIES)
        keys, seed = numbered[owners] + (laps << 40), checks.seed(effort.seed)
        least = min(_power_of_two(effort.samples or PILOT), _MOST_FOR_DRAWS)
        settings = Settings(least, _MOST_FOR_DRAWS, FEW_STARTS, True)
        every = np.arange(len(self.model.nodes))

        def answer(piece: Ints) -> tuple[Array, Floats]:
            room = np.empty((1, len(every), 2, max(_MOST_FOR_DRAWS, ENUMERATED * least)))
            own = evidence.take(owners[piece])
            rows = self._solve(
                own, settings, every[:0], every, room, seed, keys[piece], served[piece]
            )
            sources, ranks = repeated(served[piece])
            possible = rows.reports["log_evidence"][sources] > -np.inf
            values, drawn = rows.known[sources].T, rows.draws.compress(possible, axis=1)
            streams = _mixed(rows.streams[sources] + ranks.astype(np.uint64))
            complete(self.model, Block.of(self.model), drawn, streams[possible])  # the barren nodes
            values[:, possible] = drawn
            return rows.reports, values

        pieces = self._in_pieces(answer, len(owners), settings, _PIECE // _MOST_FOR_DRAWS)
        reports = np.concatenate([own for own, _ in pieces])
        values = np.concatenate([own for _, own in pieces], axis=1)
        codes = np.nan_to_num(values[: self._variables], nan=MISSING).astype(np.int16, order="C")
        numbers = np.where(codes[self._gates] == 0, values[self._numbers], np.nan)
        first, converged = reports[laps == 0], bool(reports["converged"].all())
        return Draws(codes, numbers, first["log_evidence"].copy(), first["samples"] == 0, converged)

    def _in_pieces(
        self, answer: Callable[[Ints], T], count: int, settings: Settings, most: int
    ) -> list[T]:
        expect_rows(count, settings.least)
        share = max(_FEW_ROWS, -(-count // _PIECES))
        step = max(1, min(most, share, _CELLS // len(self.model.biases)))
        pieces, answers = np.split(np.arange(count), range(step, count, step)), []
        with progress.task("sampling", len(pieces)) as advance:
            for found in threads.in_order(answer, pieces):
                answers.append(found)
                advance()
        return answers

    def _read(self, evidence: Evidence) -> tuple[Floats, Floats, Floats]:
        """The `known` and `intervals` of `Rows`, and the log Jacobians of the numbers' scales."""
        codes, numbers = evidence.codes, evidence.numbers
        known = np.full((codes.shape[1], len(self.model.nodes)), np.nan)
        known[:, : self._variables] = np.where(codes == MISSING, np.nan, codes).T
        known[:, self._numbers] = np.where(codes[self._gates] > 0, 0.0, numbers).T
        known[:, self._widths == 1] = 0
        intervals = np.tile([-np.inf, np.inf], (*known.shape, 1))
        log_jacobians = np.zeros(len(known))
        for k, (n, scale) in enumerate(zip(self._numbers, self._scales)):
            seen = ~np.isnan(numbers[k])
            if evidence.ranges is not None:
                intervals[codes[self._gates[k]] == 0, n] = scale.between(*evidence.ranges[k])
            if seen.any():
                low, high = scale.interval(numbers[k, seen])
                intervals[seen, n, 0], intervals[seen, n, 1] = low, high
                log_jacobians[seen] += scale.log_jacobians(numbers[k, seen], high > low)
        return known, intervals, log_jacobians

    def _solve(
        self,
        evidence: Evidence,
        settings: Settings,
        wanted: Ints,
        kept: Ints,
        room: Floats,
        seed: int,
        keys: Ints | None = None,
        copies: Ints | None = None,
    ) -> Rows:
        """Run the kernel. The particles of the `kept` nodes go into `room`."""
        model, outputs = self.model, len(self.model.biases)
        known, intervals, log_jacobians = self._read(evidence)
        copies = np.zeros(len(known), np.int64) if copies is None else copies
        reports = np.zeros(len(known), REPORT)
        reports["log_evidence"] = log_jacobians
        reports["converged"] = True
        reports["effective"] = np.inf
        rows = Rows(
            known,
            intervals,
            streams_of(seed, _fingerprints(known) if keys is None else keys),
            reports,
            np.full((len(known), outputs if len(wanted) else 0, 4), np.nan),
            room,
            offsets(copies),
            np.ascontiguousarray(known.T.repeat(copies, axis=1)),
        )
        likelihood = np.ones(outputs)
        if evidence.likelihood is not None:
            likelihood[: len(evidence.likelihood)] = evidence.likelihood
        work, tally = Workspace.of(model, self._columns), Tally.of(model)
        solve(model, Patch.of(model, wanted, kept, likelihood), work, tally, settings, rows)
        return rows


def expect_rows(count: int, particles: int = _LEAST) -> None:
    """Say that about so many rows are to be sampled, which may be worth compiling."""
    expect_steps(solve, count * (_ROW_STEPS + _PARTICLE_STEPS * particles))


def _in_order(particles: Floats) -> tuple[Floats, Floats]:
    """From (rows, 2, particles) of points and log weights: the points in order, and their shares.

    A particle in which the number is a word has a point of NaN, and gets no share.
    """
    order = particles[:, 0].argsort(axis=1)
    points = np.take_along_axis(particles[:, 0], order, axis=1)
    logs = np.take_along_axis(particles[:, 1], order, axis=1)
    logs[np.isnan(points)] = -np.inf
    with np.errstate(invalid="ignore"):  # if no particle that was kept is of use
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return points, weights / weights.sum(axis=1, keepdims=True)


def _quantiles(points: Floats, weights: Floats, levels: tuple[float, ...]) -> Floats:
    """Of shape (levels, rows), from what `_in_order` gives."""
    running = weights.cumsum(axis=1)
    totals = running[:, -1]
    passed = running < np.multiply.outer(levels, totals)[..., None]
    found = points[np.arange(len(points)), passed.sum(axis=-1)]
    return np.where(totals > 0, found, np.nan)


def repeated(counts: Ints) -> tuple[Ints, Ints]:
    """For each copy of some things: the thing, and which of its copies this is."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - offsets(counts)[owners]


def _settings(samples: int | None, evidence: bool) -> Settings:
    if samples is None:
        return Settings(_LEAST, _MOST, MANY_STARTS, evidence)
    if checks.whole(samples, "samples", 1) > _LIMIT:
        raise TooLarge(f"samples={samples:,} is past the limit of {_LIMIT:,}")
    count = _power_of_two(samples)
    return Settings(count, count, FEW_STARTS if count < _LEAST else MANY_STARTS, evidence)


def _power_of_two(samples: int) -> int:
    return max(PILOT, 1 << int(samples - 1).bit_length())


def _mixed(bits: Array) -> Array:
    """SplitMix64's hash."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def streams_of(seed: int | None, keys: Array) -> Array:
    """A stream of random numbers for each key."""
    base = np.random.SeedSequence(checks.seed(seed)).generate_state(1, np.uint64)
    return _mixed(base + _mixed(keys.astype(np.uint64)))


def _fingerprints(known: Floats) -> Array:
    """A hash of each row, so that its answer does not depend on where it stands."""
    bits = np.where(np.isnan(known), np.inf, known).view(np.uint64)
    return _mixed(bits + np.arange(known.shape[1], dtype=np.uint64)).sum(axis=1)
