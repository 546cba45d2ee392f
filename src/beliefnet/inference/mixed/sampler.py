"""Answers about a mixed network by sampling: rows in, through the kernels, and records out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core import checks, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.types import MISSING, Array, Bools, Codes, Floats, Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.inference.mixed import blocks, importance
from beliefnet.inference.mixed.blocks import COLUMNS, Block
from beliefnet.inference.mixed.importance import PILOT, REPORT, STARTS, Settings, Workspace
from beliefnet.inference.mixed.nodes import NUMBER, lower
from beliefnet.inference.mixed.patches import MOST_FEATURES, MOST_STATES, Patch
from beliefnet.inference.mixed.proposal import COMPONENTS, Particles
from beliefnet.inference.mixed.records import (
    Components,
    Draws,
    Effort,
    Evidence,
    Marginals,
    Question,
)
from beliefnet.inference.mixed.tally import REPLICATES, Tally

_LEAST, _MOST = 1 << 9, 1 << 19  # particles of a patch, by default; the most take about a second
_LIMIT = 1 << 32  # and the most that can be asked for, which take hours
_KEPT = 1 << 16  # particles of each number, for its quantiles
_COPIES = 256  # draws from one run of particles
_DRAW_EFFORT = 64  # particles that a run for draws may spend on each effective one
_PIECE = 1 << 24  # particles, at worst, between two chances to interrupt
_ROWS = 4096  # of one piece of forward sampling


class _Rows(NamedTuple):
    """Evidence as the kernels read it."""

    known: Floats
    """(rows, nodes): a state or a number, or NaN for a gap."""
    intervals: Floats
    """(rows, nodes, 2): where each number's latent point lies."""
    log_jacobians: Floats
    """(rows,): from the latent scales to the numbers' own."""
    likelihood: Floats


class Sampler:
    """Takes whole rows. It neither warns nor raises for one that it cannot answer well.

    A row's log evidence is NaN if no particle agreed with it: it is impossible or very unlikely.
    """

    def __init__(self, net: BayesNet) -> None:
        self.model = lower(net)
        self._variables = len(net.domain)
        self._gates = np.array([net.index(v.name) for v in net.numeric], np.int64)
        self._numbers = self._variables + np.arange(len(self._gates))
        self._scales = [getattr(net.distributions[v], "scale", None) for v in self._gates]
        nodes = self.model.nodes
        self._first_outputs, self._widths = nodes["first_output"], nodes["width"]
        # Linearising a node takes a column for each feature of its parents.
        features = np.where(nodes["kind"] == NUMBER, 1, np.minimum(self._widths, MOST_STATES))
        running = np.r_[0, np.cumsum(features[self.model.parents])]
        widest = (running[nodes["end_parent"]] - running[nodes["first_parent"]]).max()
        self._columns = max(COLUMNS, 1 + min(int(widest), MOST_FEATURES))

    def marginals(self, evidence: Evidence, question: Question, effort: Effort) -> Marginals:
        rows = self._read(evidence)
        labels = np.array(question.wanted, np.int64)
        numbers = self._numbers[np.searchsorted(self._gates, labels[np.isin(labels, self._gates)])]
        wanted = np.zeros(len(self.model.nodes), bool)
        wanted[labels] = wanted[numbers] = True
        settings = _settings(effort.samples, question.log_evidence)
        kept = numbers if question.levels or question.mixtures else numbers[:0]
        streams = streams_of(effort.seed, _fingerprints(rows.known))
        states = np.concatenate([labels[:0], *map(self._outputs, labels)])
        shown = np.r_[states, self._first_outputs[numbers]]
        reports = np.empty(len(streams), REPORT)
        estimates = np.empty((len(streams), len(shown), 3))
        quantiles = np.empty((len(numbers), len(question.levels), len(streams)))
        mixtures = {}

        def answer(piece: slice) -> None:
            room = min(_KEPT, max(4 * settings.most, self._widths.max()))
            particles = np.empty((piece.stop - piece.start, len(kept), 2, room))
            reports[piece], found, _ = self._solve(
                rows, piece, streams, settings, wanted, kept, particles
            )
            estimates[piece] = found[:, shown]
            for r, own in enumerate(particles, piece.start):
                for slot, n in enumerate(kept):
                    sample = _weighted(own[slot], rows.known[r, n], reports["log_evidence"][r])
                    quantiles[slot, :, r] = self._quantiles(
                        n, sample, rows.known[r, n], question.levels
                    )
                    if question.mixtures and len(sample.weights):
                        mixtures[int(self._gates[n - self._variables])] = sample

        step = max(1, min(_PIECE // settings.most, 512) // max(1, len(kept)))
        list(threads.in_order(answer, threads.slices(len(streams), step)))
        for place, n in enumerate(np.r_[labels.repeat(self._widths[labels]), numbers]):
            seen = ~np.isnan(rows.known[:, n])
            value = rows.known[seen, n]
            is_state = place < len(states)
            estimates[seen, place] = 0
            estimates[seen, place, 0] = (
                value == shown[place] - self._first_outputs[n] if is_state else value
            )
        gates = self._gates[numbers - self._variables]
        words = rows.known[:, gates] > 0
        estimates[:, len(states) :][words] = np.nan
        quantiles[np.broadcast_to(words.T[:, None], quantiles.shape)] = np.nan
        failed = ~(reports["log_evidence"] > -np.inf)
        estimates[failed], quantiles[:, :, failed] = np.nan, np.nan
        of_states, of_numbers = np.split(estimates.T, [len(states)], axis=1)
        return Marginals(
            log_evidence=reports["log_evidence"] + rows.log_jacobians,
            probabilities=of_states[0],
            means=of_numbers[0],
            sds=of_numbers[2],
            quantiles=quantiles,
            exact=reports["samples"] == 0,
            probability_errors=of_states[1],
            mean_errors=of_numbers[1],
            effective_samples=reports["effective"].copy(),
            samples=int(reports["samples"].max(initial=0)),
            converged=bool(reports["converged"].all()),
            mixtures=mixtures,
        )

    def draws(self, evidence: Evidence, copies: Ints, effort: Effort, numbered: Ints) -> Draws:
        """Joint draws of every gap. A row's number in `numbered` is what seeds it."""
        # Each run of particles serves some of the copies of one row.
        runs = np.maximum(-(-copies // _COPIES), 1)
        owners, firsts = np.arange(len(copies)).repeat(runs), np.cumsum(runs) - runs
        laps = np.arange(len(owners)) - firsts[owners]
        served = np.minimum(copies[owners] - laps * _COPIES, _COPIES)
        rows = self._read(evidence.take(owners))
        streams = streams_of(effort.seed, numbered[owners] + (laps << 40))
        least = _power_of_two(min(effort.samples or PILOT, _KEPT))
        most = max(least, _DRAW_EFFORT * _power_of_two(PILOT + 4 * served.max(initial=0)))
        settings = Settings(least, most, 2, True)
        every = np.arange(len(self.model.nodes))

        def answer(piece: slice) -> tuple[Array, Floats]:
            particles = np.empty((1, len(every), 2, max(most, 4 * least, self._widths.max())))
            reports, _, values = self._solve(
                rows, piece, streams, settings, every < 0, every, particles, served[piece]
            )
            own = np.arange(piece.start, piece.stop).repeat(served[piece])
            possible = (reports["log_evidence"] > -np.inf).repeat(served[piece])
            ranks = np.arange(len(own)) - np.searchsorted(own, own)
            drawn = np.ascontiguousarray(values[:, possible])
            blocks.complete(
                self.model,
                Block.of(self.model),
                drawn,
                _mixed(streams[own] + ranks.astype(np.uint64))[possible],
            )
            values[:, possible], values[:, ~possible] = drawn, rows.known[own[~possible]].T
            return reports, values

        step = max(1, min(_PIECE // most, 512))
        pieces = list(threads.in_order(answer, threads.slices(len(owners), step) or [slice(0, 0)]))
        reports = np.concatenate([own for own, _ in pieces])[firsts]
        codes, numbers = self._columns_of(np.concatenate([values for _, values in pieces], axis=1))
        log_evidence = reports["log_evidence"] + rows.log_jacobians[firsts]
        return Draws(codes, numbers, log_evidence, reports["samples"] == 0)

    def complete(
        self, codes: Codes, numbers: Floats, seed: int | None, first_row: int = 0
    ) -> tuple[Codes, Floats]:
        """The rows with each gap drawn given its parents alone."""
        values = self._values(codes, numbers)
        streams = streams_of(seed, first_row + np.arange(codes.shape[1]))
        blocks.complete(self.model, Block.of(self.model), values, streams)
        return self._columns_of(values)

    def forward(self, rows: int, seed: int | None) -> Iterator[tuple[Codes, Floats]]:
        """Rows drawn from the network, a piece at a time."""
        seed = checks.seed(seed)

        def draw(piece: slice) -> tuple[Codes, Floats]:
            count = piece.stop - piece.start
            codes = np.full((self._variables, count), MISSING, np.int16)
            return self.complete(
                codes, np.full((len(self._gates), count), np.nan), seed, piece.start
            )

        return threads.in_order(draw, threads.slices(rows, _ROWS) or [slice(0, 0)])

    def _outputs(self, n: int) -> Ints:
        return self._first_outputs[n] + np.arange(self._widths[n])

    def _values(self, codes: Codes, numbers: Floats) -> Floats:
        """(nodes, rows). A label of one state is always known, and a word's number is 0."""
        values = np.full((len(self.model.nodes), codes.shape[1]), np.nan)
        values[: self._variables] = np.where(codes == MISSING, np.nan, codes)
        values[self._numbers] = np.where(codes[self._gates] > 0, 0.0, numbers)
        values[self._widths == 1] = 0
        return values

    def _columns_of(self, values: Floats) -> tuple[Codes, Floats]:
        codes = np.nan_to_num(values[: self._variables], nan=MISSING).astype(np.int16)
        return codes, np.where(codes[self._gates] == 0, values[self._numbers], np.nan)

    def _read(self, evidence: Evidence) -> _Rows:
        known = np.ascontiguousarray(self._values(evidence.codes, evidence.numbers).T)
        intervals = np.tile([-np.inf, np.inf], (*known.shape, 1))
        log_jacobians = np.zeros(len(known))
        for k, (n, scale) in enumerate(zip(self._numbers, self._scales)):
            scale, numbers = scale or IDENTITY, evidence.numbers[k]
            seen = ~np.isnan(numbers)
            low, high = scale.interval(numbers[seen])
            intervals[seen, n, 0], intervals[seen, n, 1] = low, high
            slopes = scale.slopes[np.searchsorted(scale.values[1:-1], numbers[seen])]
            log_jacobians[seen] -= np.log(scale.step or np.where(high > low, 1.0, slopes))
            if evidence.ranges is not None:
                ranged = ~seen & (evidence.codes[self._gates[k]] == 0)
                intervals[ranged, n] = _latent_range(scale, *evidence.ranges[k])
        likelihood = np.ones(len(self.model.biases))
        if evidence.likelihood is not None:
            likelihood[: len(evidence.likelihood)] = evidence.likelihood
        return _Rows(known, intervals, log_jacobians, likelihood)

    def _solve(
        self,
        rows: _Rows,
        piece: slice,
        streams: Array,
        settings: Settings,
        wanted: Bools,
        kept: Ints,
        particles: Floats,
        copies: Ints | None = None,
    ) -> tuple[Array, Floats, Floats]:
        """Run the kernel on a piece of the rows: their reports, estimates and draws."""
        model, known = self.model, rows.known[piece]
        nodes, outputs = len(model.nodes), len(model.biases)
        copies = np.zeros(len(known), np.int64) if copies is None else copies
        work = Workspace(
            Block.of(model, self._columns),
            Particles.of(model, COLUMNS),
            np.zeros((STARTS, nodes)),
            np.empty(self._columns, np.int64),
            np.empty((4, max(MOST_FEATURES + 1, self._widths.max()))),
        )
        sums = np.zeros((outputs + 1, 3, REPLICATES))
        tally = Tally(
            np.zeros(1),
            sums,
            np.zeros(nodes),
            np.zeros(COMPONENTS),
            np.zeros(nodes),
            np.empty((0, 0, 0)),
        )
        reports = np.zeros(len(known), REPORT)
        reports["converged"], reports["effective"] = True, np.inf
        estimates = np.full((len(known), outputs if wanted.any() else 0, 3), np.nan)
        draws = np.ascontiguousarray(known.T.repeat(copies, axis=1))
        importance.solve(
            model,
            Patch.of(model, wanted, kept, rows.likelihood),
            work,
            tally,
            settings,
            known,
            rows.intervals[piece],
            streams[piece],
            reports.view(np.recarray),
            estimates,
            particles,
            np.r_[0, np.cumsum(copies)],
            draws,
        )
        return reports, estimates, draws

    def _quantiles(
        self, n: int, sample: Components, known: float, levels: tuple[float, ...]
    ) -> Floats:
        if not len(sample.weights):
            return np.full(len(levels), known)
        middles = np.cumsum(sample.weights) - sample.weights / 2
        places = np.minimum(np.searchsorted(middles + sample.weights / 2, levels), len(middles) - 1)
        return (self._scales[n - self._variables] or IDENTITY)(sample.means[places])


def _weighted(particles: Floats, known: float, log_evidence: float) -> Components:
    """A number's kept particles, in order. They end at a log weight of infinity, if there is room."""
    if not (np.isnan(known) and log_evidence > -np.inf):
        return Components(np.empty(0), np.empty(0), np.empty(0))
    count = PILOT
    while count < particles.shape[1] and particles[1, count] < np.inf:
        count *= 2
    points, log_weights = particles[:, :count]
    useful = np.flatnonzero((log_weights > -np.inf) & ~np.isnan(points))
    order = useful[points[useful].argsort()]
    weights = np.exp(log_weights[order] - log_weights[order].max(initial=-np.inf))
    return Components(weights / weights.sum(), points[order], np.zeros(len(order)))


def _latent_range(scale: Scale, low: float, high: float) -> tuple[float, float]:
    if scale.step:  # to the multiples that lie within, allowing for their own rounding error
        low = np.ceil(np.round(low / scale.step, 6)) * scale.step
        high = np.floor(np.round(high / scale.step, 6)) * scale.step
    return float(scale.interval(low)[0]), float(scale.interval(high)[1])


def _settings(samples: int | None, evidence: bool) -> Settings:
    if samples is None:
        return Settings(_LEAST, _MOST, 8, evidence)
    if checks.whole(samples, "samples", 1) > _LIMIT:
        raise TooLarge(f"samples={samples:,} is past the limit of {_LIMIT:,}")
    count = _power_of_two(samples)
    return Settings(count, count, 2 if count < _LEAST else 8, evidence)


def _power_of_two(samples: int) -> int:
    return max(PILOT, 1 << int(samples - 1).bit_length())


def _mixed(bits: Array) -> Array:
    """SplitMix64's hash."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def streams_of(seed: int | None, keys: Array) -> Array:
    base = np.random.SeedSequence(checks.seed(seed)).generate_state(1, np.uint64)
    return _mixed(base + _mixed(keys.astype(np.uint64)))


def _fingerprints(known: Floats) -> Array:
    """A hash of each row, so that its answer does not depend on where it stands."""
    bits = np.where(np.isnan(known), np.inf, known).view(np.uint64)
    return _mixed(bits + np.arange(known.shape[1], dtype=np.uint64)).sum(axis=1)
