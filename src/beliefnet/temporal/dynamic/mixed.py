"""The verbs of a dynamic network that has numbers, or the times of an event log."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import DataError, TooLarge
from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.temporal.dynamic.filtering import METHODS
from beliefnet.temporal.dynamic.history import TIME, WAIT
from beliefnet.temporal.dynamic.intervention import Plan
from beliefnet.temporal.dynamic.nodes import at, drawn
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.persistence import taken, within
from beliefnet.temporal.dynamic.results import Marginals, Numbers
from beliefnet.temporal.dynamic.runs import Cloud, Runs, particle_keys
from beliefnet.temporal.dynamic.tally import Tally
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.results import rule_out

if TYPE_CHECKING:
    import polars as pl

# By default a question gets about a second's worth of particles, within these bounds for a step.
_BUDGET, _FEWEST, _MOST = 1 << 19, 1 << 9, 1 << 13
_MOST_CELLS = 1 << 27  # in the particles that one run holds at a time
_LAG = 20  # later steps that smoothing heeds; further back, few different particles survive
_AHEAD = 1 << 62  # sets the random numbers of steps ahead apart from those of observed ones


class Sampling(NamedTuple):
    method: str = "auto"
    particles: int | None = None
    seed: int | None = 0

    def count(self, net: TwoSlice, steps: int) -> int:
        """The particles for each of so many steps."""
        if checks.one_of(self.method, "method", METHODS) == "exact" and steps:
            raise TooLarge('with numbers, this has no exact answer; use method="auto"')
        if self.particles is None:
            return int(np.clip(_BUDGET // max(steps, 1), _FEWEST, _MOST))
        most = _MOST_CELLS // (len(net.later.domain) * _LAG)
        if checks.whole(self.particles, "particles", 1) > most:
            raise TooLarge(f"this model takes at most {most:,} particles")
        return int(self.particles)


def log_likelihood(net: TwoSlice, observed: StepCodes) -> float:
    runs = Runs(net, observed)
    _solve(runs, runs.simple(), Sampling(), lambda cloud: None)
    return float(runs.logs.sum())


def beliefs(net: TwoSlice, observed: StepCodes, verb: str, sampling: Sampling) -> Marginals:
    """`verb` is "predict", "filter" or "smooth"."""
    runs = Runs(net, observed, predicting=verb == "predict")
    tally = Tally(net, net.first.domain, observed.layout.steps)
    free = set(net.first.variables if runs.predicting else ())

    def add(cloud: Cloud) -> None:
        own = free if cloud.net is net.first else free - net.traits.keys()
        tally.add_particles(cloud.rows, cloud.particles, cloud.net, own)

    simple = runs.simple()
    _solve(runs, simple, sampling, add, lag=_LAG if verb == "smooth" else 0)
    ended = runs.over if runs.predicting else within(runs.values, net.ends)
    for name, hidden in runs.hidden.items():
        rows = runs.heads[simple & hidden[runs.heads]]
        for part, chosen in runs.slices(rows):
            tally.add_node(rows[chosen], runs.columns, part, name)
        tally.add_values(~hidden | (ended & (name in net.mortal)), runs.values, name)
    found = _result(runs, tally, observed.layout)
    arrays = {"probabilities": found.probabilities, "summaries": found.summaries}
    shown = {key: {n: observed.by_row(a) for n, a in own.items()} for key, own in arrays.items()}
    return replace(found, layout=observed.row_layout, **shown)  # type: ignore[arg-type]


def forecast(
    net: TwoSlice, observed: StepCodes, ahead: SequenceLayout, plan: Plan, sampling: Sampling
) -> Marginals:
    """Particles go on from the last step of each sequence, through the steps of the plan."""
    layout, steps, history = observed.layout, len(plan), net.history
    if not layout.lengths.all():
        raise DataError("a forecast needs at least one step of each sequence")
    runs, seed = Runs(net, observed), checks.seed(sampling.seed)
    lasts = layout.starts[1:] - 1
    simple = runs.simple()
    simple[np.searchsorted(runs.heads, lasts, "right") - 1] = False
    count = sampling.count(net, ahead.steps + runs.lengths[~simple].sum())
    wait = Variable.number("wait" if "wait" not in net.first.variables else "wait of the event")
    timing = [wait, Variable.number(WAIT)] if history else []  # the second holds the time itself
    tally = Tally(net, (*net.first.domain, *timing), ahead.steps)
    free = [set(net.first.variables) - {*settings} for settings in plan]

    def go_on(cloud: Cloud) -> None:
        final = cloud.rows == lasts[layout.owners[cloud.rows]]
        if not final.any():
            return
        sequences = layout.owners[cloud.rows[final]]
        last = at(cloud.particles, final.repeat(count))
        for k, particles in enumerate(
            _rolled(net, last, plan, particle_keys(sequences, count), seed)
        ):
            if history:
                codes, logs = particles[WAIT]
                particles = {**particles, wait.name: Column(codes, history.duration(logs))}
                particles[WAIT] = particles[TIME]
            tally.add_particles(steps * sequences + k, particles, net.later, free[k])

    _solve(runs, simple, sampling._replace(particles=count), go_on)
    if history:
        del tally.probabilities[WAIT]
        ahead = replace(ahead, times=Numbers(tally.summaries.pop(WAIT)).quantile(0.5))
    return _result(runs, tally, ahead)


def sample(net: TwoSlice, steps: int, sequences: int, seed: int | None) -> "pl.DataFrame":
    """One sequence after another. An event log has its time column, which starts at zero."""
    from beliefnet.data.columns.decoding import decode, typed_numbers
    from beliefnet.network.rows import steps_of
    from beliefnet.network.synthesis import keep_in_range

    size = max(steps, 1) * sequences * 40 * len(net.later.domain)
    checks.fits_in_memory(size, f"a sample of {steps * sequences:,} steps")
    seed, history, domain = checks.seed(seed), net.history, net.first.domain
    first = drawn(net.first, {}, streams_of(seed, np.arange(sequences)))
    if history:
        zero = SequenceLayout(np.arange(sequences + 1), None, np.zeros(sequences))
        first |= history.observed(first, replace(zero, dated=history.dated))
    drawn_steps = [first]
    with progress.task("sampling", steps) as advance:
        for columns in _rolled(net, first, [{}] * (steps - 1), np.arange(sequences), seed):
            drawn_steps.append(columns)
            advance()

    def joined(name: str, part: int) -> Floats:
        return np.stack([own[name][part] for own in drawn_steps], 1)[:, :steps].ravel()

    columns = {
        v.name: Column(joined(v.name, 0), joined(v.name, 1) if v.numeric else None) for v in domain
    }
    alive = np.where(within(columns, net.ends), -1, np.arange(steps * sequences))
    columns |= {name: taken(columns[name], alive) for name in net.mortal}
    codes = np.array([column.codes for column in columns.values()])
    numbers = np.array([c.numbers for c in columns.values() if c.numbers is not None])
    keep_in_range(net.later, numbers)
    table = decode(domain, codes, numbers, steps_of(net.later))
    if history:
        clock = Variable.number(history.time, "date" if history.dated else "number")
        table.insert_column(0, typed_numbers(clock, joined(TIME, 1)).alias(history.time))
    return table


def _rolled(
    net: TwoSlice, last: Columns, plan: Plan, keys: Ints, seed: int
) -> Iterator[dict[str, Column]]:
    """The steps after `last`. A row's random numbers come from its key, whatever the plan."""
    streams = streams_of(seed, keys | _AHEAD)
    for settings in plan:
        streams = streams_of(seed, streams)
        given = {previous(name): last[name] for name in net.interface}
        if net.history:
            before = {previous(name): column for name, column in last.items()}
            given |= net.history.following(last, drawn(net.waiting, before, ~streams)[WAIT])
        for name, (code, number) in settings.items():
            given[name] = Column(np.full(len(keys), code, np.int16), np.full(len(keys), number))
        last = drawn(net.later, given, streams)
        yield last


def _solve(
    runs: Runs, simple: Bools, sampling: Sampling, use: Callable[[Cloud], None], lag: int = 0
) -> None:
    """Weigh the simple runs, and sweep the others. `use` is called from several threads."""
    heads = runs.heads[simple]
    for net, chosen in runs.slices(heads):
        runs.weigh(net, heads[chosen])
    steps = int(runs.lengths[~simple].sum())
    count, seed = sampling.count(runs.net, steps), checks.seed(sampling.seed)

    def sweep(batch: Ints) -> None:
        for cloud in runs.sweep(batch, count, seed, lag):
            use(cloud)
            advance(len(cloud.rows))

    with progress.task("particles", steps) as advance:
        list(threads.in_order(sweep, runs.batches(~simple, count)))


def _result(runs: Runs, tally: Tally, layout: SequenceLayout) -> Marginals:
    logs = np.asarray(np.bincount(runs.layout.owners, runs.logs, len(layout)), np.float64)
    blank = np.zeros(layout.steps)
    rule_out(layout, logs, blank)
    for array in (*tally.probabilities.values(), *tally.summaries.values()):
        array += blank[:, None]
    domain: Sequence[Variable] = [v for v in tally.domain if v.name in tally.probabilities]
    return Marginals(
        layout=layout,
        log_likelihoods=logs,
        probabilities=tally.probabilities,
        summaries=tally.summaries,
        domain=domain,
        effective_particles=float(runs.effective.min(initial=np.inf)),
    )
