"""The verbs of a dynamic network that has numbers, or the times of an event log."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core import checks, progress, threads
from beliefnet.core.errors import DataError, TooLarge
from beliefnet.core.types import Bools, Ints
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.temporal.dynamic.filtering import METHODS, Sampling
from beliefnet.temporal.dynamic.history import TIME, WAIT
from beliefnet.temporal.dynamic.intervention import Plan
from beliefnet.temporal.dynamic.nodes import as_rows, at, drawn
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
_WHEN = Variable.number("time of the event")
_AHEAD = 1 << 62  # sets the random numbers of steps ahead apart from those of observed ones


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
    probabilities = {name: observed.by_row(own) for name, own in found.probabilities.items()}
    summaries = {name: observed.by_row(own) for name, own in found.summaries.items()}
    return replace(
        found, layout=observed.row_layout, probabilities=probabilities, summaries=summaries
    )


def forecast(
    net: TwoSlice, observed: StepCodes, ahead: SequenceLayout, plan: Plan, sampling: Sampling
) -> Marginals:
    """Particles go on from the last step of each sequence, through the steps of the plan."""
    layout, history = observed.layout, net.history
    steps = len(plan)
    if not layout.lengths.all():
        raise DataError("a forecast needs at least one step of each sequence")
    runs = Runs(net, observed)
    seed = checks.seed(sampling.seed)
    lasts = layout.starts[1:] - 1
    simple = runs.simple()
    last_runs = np.searchsorted(runs.heads, lasts, "right") - 1
    simple[last_runs] = False  # a forecast needs their particles
    count = _count(net, sampling, ahead.steps + runs.lengths[~simple].sum())
    wait = Variable.number("wait of the event" if "wait" in net.first.variables else "wait")
    timing = [wait, _WHEN] if history else []
    tally = Tally(net, [*net.first.domain, *timing], ahead.steps)
    free = [set(net.first.variables) - {*settings} for settings in plan]

    def go_on(cloud: Cloud) -> None:
        final = cloud.rows == lasts[layout.owners[cloud.rows]]
        if not final.any():
            return
        sequences = layout.owners[cloud.rows[final]]
        last = at(cloud.particles, final.repeat(count))
        keys = particle_keys(sequences, count)
        for k, particles in enumerate(_rolled(net, last, plan, keys, seed)):
            if history:
                waits = Column(particles[WAIT].codes, history.duration(particles[WAIT]))
                particles = particles | {wait.name: waits, _WHEN.name: particles[TIME]}
            tally.add_particles(steps * sequences + k, particles, net.later, free[k])

    _solve(runs, simple, sampling._replace(particles=count), go_on)
    if history:
        del tally.probabilities[_WHEN.name]
        times = Numbers(tally.summaries.pop(_WHEN.name)).quantile(0.5)
        ahead = replace(ahead, times=times.round() if history.tick >= 1 else times)
    return _result(runs, tally, ahead)


def sample(net: TwoSlice, steps: int, sequences: int, seed: int | None) -> "pl.DataFrame":
    """One sequence after another. An event log has its time column, which starts at zero."""
    size = max(steps, 1) * sequences * 40 * len(net.later.domain)
    checks.fits_in_memory(size, f"a sample of {steps * sequences:,} steps")
    seed = checks.seed(seed)
    history = net.history
    each = np.arange(sequences)
    first = drawn(net.first, {}, streams_of(seed, each))
    if history:
        starts = SequenceLayout(
            np.arange(sequences + 1), times=np.zeros(sequences), dated=history.dated
        )
        first |= history.observed(first, starts)
    names = [*net.first.variables, TIME] if history else net.first.variables
    columns = at({name: first[name] for name in names}, each.repeat(steps))
    with progress.task("sampling", steps) as advance:
        for k, step in enumerate(_rolled(net, first, [{}] * (steps - 1), each, seed), 1):
            for name, (codes, numbers) in columns.items():
                codes[k::steps] = step[name].codes
                if numbers is not None:
                    numbers[k::steps] = step[name].numbers
            advance()
    return _as_table(net, columns)


def _as_table(net: TwoSlice, columns: dict[str, Column]) -> "pl.DataFrame":
    from beliefnet.data.columns.decoding import decode, typed_numbers
    from beliefnet.network.rows import steps_of
    from beliefnet.network.synthesis import keep_in_range

    ended = within(columns, net.ends)
    alive = np.where(ended, -1, np.arange(len(ended)))
    columns = columns | {name: taken(columns[name], alive) for name in net.mortal}
    rows = as_rows([columns[name] for name in net.first.variables])
    if rows.numbers is not None:
        keep_in_range(net.later, rows.numbers)
    table = decode(net.first.domain, rows.codes, rows.numbers, steps_of(net.later))
    if net.history:
        clock = Variable.number(net.history.time, "date" if net.history.dated else "number")
        times = typed_numbers(clock, np.asarray(columns[TIME].numbers))
        table.insert_column(0, times.alias(clock.name))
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
            wait = drawn(net.waiting, before, ~streams)[WAIT]
            given |= net.history.following(last, wait)
        for name, (code, number) in settings.items():
            numbers = None
            if net.first.variable(name).numeric:
                numbers = np.full(len(keys), np.nan if code else number)
            given[name] = Column(np.full(len(keys), code, np.int16), numbers)
        last = drawn(net.later, given, streams)
        yield last


def _count(net: TwoSlice, sampling: Sampling, steps: int) -> int:
    """The particles for each of so many steps."""
    if checks.one_of(sampling.method, "method", METHODS) == "exact" and steps:
        raise TooLarge('with numbers, this has no exact answer; use method="auto"')
    if sampling.particles is None:
        return int(np.clip(_BUDGET // max(steps, 1), _FEWEST, _MOST))
    most = _MOST_CELLS // (len(net.later.domain) * _LAG)
    if checks.whole(sampling.particles, "particles", 1) > most:
        raise TooLarge(f"this model takes at most {most:,} particles")
    return int(sampling.particles)


def _solve(
    runs: Runs, simple: Bools, sampling: Sampling, use: Callable[[Cloud], None], lag: int = 0
) -> None:
    """Weigh the simple runs, and sweep the others. `use` is called from several threads."""
    heads = runs.heads[simple]
    for net, chosen in runs.slices(heads):
        runs.weigh(net, heads[chosen])
    steps = int(runs.lengths[~simple].sum())
    count = _count(runs.net, sampling, steps)
    seed = checks.seed(sampling.seed)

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
