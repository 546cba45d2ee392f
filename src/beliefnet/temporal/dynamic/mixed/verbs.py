"""The verbs of a dynamic network that has numbers, or the times of an event log."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from beliefnet.core import checks, progress, text, threads
from beliefnet.core.errors import BeliefnetError, DataError, TooLarge, warn
from beliefnet.core.types import MISSING, Floats, Ints
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.inference.mixed.sampler import streams_of
from beliefnet.network.base import QueryableNet
from beliefnet.temporal.dynamic.history import TIME, WAIT
from beliefnet.temporal.dynamic.intervention import Plan
from beliefnet.temporal.dynamic.mixed.nodes import as_rows, at, drawn, expect_draws
from beliefnet.temporal.dynamic.mixed.runs import (
    AT_ONCE,
    BEFOREHAND,
    LAG,
    Cloud,
    Runs,
    particle_keys,
)
from beliefnet.temporal.dynamic.mixed.tally import Tally
from beliefnet.temporal.dynamic.observations import StepCodes
from beliefnet.temporal.dynamic.options import METHODS, Sampling
from beliefnet.temporal.dynamic.persistence import taken, within
from beliefnet.temporal.dynamic.results import Marginals, Numbers, Trajectory
from beliefnet.temporal.dynamic.two_slice import TwoSlice
from beliefnet.temporal.results import rule_out

if TYPE_CHECKING:
    import polars as pl

# By default a question gets about a second's worth of particles, within these bounds for a step.
_BUDGET, _FEWEST, _MOST = 1 << 19, 1 << 9, 1 << 13
_FEWEST_EFFECTIVE = 2  # particles; with fewer, a step has no spread left
_MOST_CELLS = 1 << 27  # in the particles that one run holds at a time
_WHEN = Variable.number("time of the event")
_AHEAD = 1 << 62  # sets the random numbers of steps ahead apart from those of observed ones


def log_likelihoods(net: TwoSlice, observed: StepCodes) -> Floats:
    """Of each sequence."""
    runs = Runs(net, observed)
    simple = runs.simple()
    count = particle_count(net, Sampling(), runs.lengths[~simple].sum())
    runs.solve(simple, count, 0, lambda cloud: None)
    return _by_sequence(runs)


def beliefs(net: TwoSlice, observed: StepCodes, sampling: Sampling, lag: int = 0) -> Marginals:
    """Each step, given the steps up to `lag` after it: 0 filters, and `LAG` smooths."""
    runs = Runs(net, observed)
    tally = Tally(net, net.first.domain, observed.layout.steps)
    simple = runs.simple()
    count = particle_count(net, sampling, runs.lengths[~simple].sum())

    def add(cloud: Cloud) -> None:
        tally.add_particles(cloud.rows, cloud.particles, cloud.net)

    runs.solve(simple, count, checks.seed(sampling.seed), add, lag)
    ended = within(runs.values, net.ends)
    for name, hidden in runs.hidden.items():
        rows = runs.heads[simple & hidden[runs.heads]]
        for part, chosen in runs.slices(rows):
            tally.add_node(rows[chosen], runs.columns, part, name)
        tally.add_values(~hidden | (ended & (name in net.mortal)), runs.values, name)
    return _by_row(_result(runs, tally, observed.layout), observed)


def predict(net: TwoSlice, observed: StepCodes, sampling: Sampling) -> Marginals:
    """Each step is drawn afresh from the one before. After a simple run's known step, a variable
    needs no particles unless it has a parent that is drawn too."""
    runs = Runs(net, observed)
    tally = Tally(net, net.first.domain, observed.layout.steps)
    simple, seed = runs.simple(), checks.seed(sampling.seed)
    heads = runs.heads[simple]
    slices = [(part, heads[chosen], _roots(net, part)) for part, chosen in runs.slices(heads)]
    sampled = [entry for entry in slices if len(entry[2]) < len(net.initial)]
    steps = runs.lengths[~simple].sum() + sum(len(rows) for _, rows, _ in sampled)
    count = particle_count(net, sampling, steps)

    def add(cloud: Cloud, skip: Collection[str] = ()) -> None:
        unknown = _unknown(net, cloud.net)
        given = {name: own for name, own in cloud.particles.items() if name not in unknown}
        streams = streams_of(seed, particle_keys(cloud.rows, count) | _AHEAD)
        tally.add_particles(cloud.rows, drawn(cloud.net, given, streams), cloud.net, unknown, skip)

    def add_simple(job: tuple[QueryableNet, Ints, set[str]]) -> int:
        part, rows, roots = job
        known = {name: runs.columns[name] for name in set(part.variables) - _unknown(net, part)}
        add(Cloud(rows, part, at(known, rows.repeat(count))), roots)
        runs.effective[rows] = count
        return len(rows)

    runs.solve(simple, count, seed, add, BEFOREHAND)
    size = max(AT_ONCE // count, 1)
    jobs = [
        (part, rows[some], roots)
        for part, rows, roots in sampled
        for some in threads.slices(len(rows), size)
    ]
    with progress.task("predicting", sum(len(rows) for _, rows, _ in jobs)) as advance:
        for done in threads.in_order(add_simple, jobs):
            advance(done)
    for part, rows, roots in slices:
        for name in roots & _unknown(net, part):
            tally.add_node(rows, runs.columns, part, name)
    for name in net.traits:
        tally.add_values(~runs.hidden[name] & ~runs.layout.first_steps, runs.values, name)
    for name in net.mortal:
        tally.add_values(runs.over, runs.values, name)
    return _by_row(_result(runs, tally, observed.layout), observed)


def _unknown(net: TwoSlice, part: QueryableNet) -> set[str]:
    """The variables of a slice that the step before does not settle."""
    return set(net.first.variables).difference(net.traits if part is net.later else ())


def _roots(net: TwoSlice, part: QueryableNet) -> set[str]:
    """The variables whose nodes alone predict them. Answers are given that the sequence goes on,
    so if its end has an unknown parent, there are none."""
    unknown = _unknown(net, part)
    roots = {name for name in net.first.variables if unknown.isdisjoint(part.parents(name))}
    return roots if roots >= net.ends.keys() else set()


def decode(net: TwoSlice, observed: StepCodes) -> Trajectory:
    """Posterior decoding. Where smoothing is exact the gaps are independent, so it is Viterbi's."""
    labels = [v for v, variable in enumerate(net.first.domain) if not variable.numeric]
    if not labels:
        raise BeliefnetError("`decode` gives labels, and this model has none; use `smooth`")
    steps = StepCodes(observed.codes.copy(), observed.layout, observed.numbers)
    smoothed = beliefs(net, steps, Sampling(), LAG)
    for v in labels:
        chances = smoothed.probabilities[net.first.variables[v]]
        steps.codes[v] = np.where(np.isnan(chances[:, 0]), MISSING, chances.argmax(axis=1))
    possible = smoothed.log_likelihoods > -np.inf
    logs = np.where(possible, log_likelihoods(net, steps), -np.inf)
    found = Trajectory.of(net.first.domain, observed, logs, steps.codes.T)
    return replace(found, exact=smoothed.exact)


def forecast(
    net: TwoSlice, observed: StepCodes, ahead: SequenceLayout, plan: Plan, sampling: Sampling
) -> Marginals:
    """Particles go on from the last step of each sequence, through the steps of the plan."""
    layout, history = observed.layout, net.event_log
    steps = len(plan)
    if not layout.lengths.all():
        raise DataError("a forecast needs at least one step of each sequence")
    runs = Runs(net, observed)
    seed = checks.seed(sampling.seed)
    lasts = layout.starts[1:] - 1
    simple = runs.simple()
    last_runs = np.searchsorted(runs.heads, lasts, "right") - 1
    simple[last_runs] = False  # a forecast needs their particles
    count = particle_count(net, sampling, ahead.steps + runs.lengths[~simple].sum())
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

    runs.solve(simple, count, seed, go_on)
    if history:
        del tally.probabilities[_WHEN.name]
        times = Numbers(tally.summaries.pop(_WHEN.name)).quantile(0.5)
        ahead = replace(ahead, times=times.round() if history.tick >= 1 else times)
    return _result(runs, tally, ahead)


def sample(net: TwoSlice, steps: int, sequences: int, seed: int | None) -> "pl.DataFrame":
    """One sequence after another. An event log adds its time column, which starts at zero."""
    size = max(steps, 1) * sequences * 40 * len(net.later.domain)
    checks.fits_in_memory(size, f"a sample of {steps * sequences:,} steps")
    seed = checks.seed(seed)
    history = net.history
    each = np.arange(sequences)
    first = drawn(net.first, {}, streams_of(seed, each))
    if history:
        times = np.zeros(sequences)
        if history.in_days:  # at the zone's midnight
            times -= history.local(times)
        starts = SequenceLayout(np.arange(sequences + 1), times=times, dated=history.dated)
        first |= history.observed(first, starts)
    names = [*net.first.variables, TIME] if net.event_log else net.first.variables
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
    if history := net.event_log:
        clock = Variable.number(history.time, "date" if history.dated else "number")
        times = typed_numbers(clock, np.asarray(columns[TIME].numbers))
        if history.zone:
            times = times.dt.convert_time_zone(history.zone)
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
        if net.history and net.history.step:
            given |= net.history.following(last, np.full(len(keys), net.history.step))
        elif net.history:
            before = {previous(name): column for name, column in last.items()}
            wait = drawn(net.waiting, before, ~streams)[WAIT]
            given |= net.history.following(last, net.history.drawn_waits(last, wait))
        for name, (code, number) in settings.items():
            numbers = None
            if net.first.variable(name).numeric:
                numbers = np.full(len(keys), np.nan if code else number)
            given[name] = Column(np.full(len(keys), code, np.int16), numbers)
        last = drawn(net.later, given, streams)
        yield last


def particle_count(net: TwoSlice, sampling: Sampling, steps: int) -> int:
    """The particles for each of so many steps."""
    if checks.one_of(sampling.method, "method", METHODS) == "exact" and steps:
        raise TooLarge('with numbers, this has no exact answer; use method="auto"')
    count = int(np.clip(_BUDGET // max(steps, 1), _FEWEST, _MOST))
    if sampling.particles is not None:
        count = checks.whole(sampling.particles, "particles", 1)
        most = _MOST_CELLS // (len(net.later.domain) * LAG)
        if count > most:
            raise TooLarge(f"this model takes at most {most:,} particles")
    expect_draws(net.later, steps * count)
    return count


def _by_sequence(runs: Runs) -> Floats:
    return np.asarray(np.bincount(runs.layout.owners, runs.logs, len(runs.layout)), np.float64)


def _by_row(found: Marginals, observed: StepCodes) -> Marginals:
    probabilities = {name: observed.by_row(own) for name, own in found.probabilities.items()}
    summaries = {name: observed.by_row(own) for name, own in found.summaries.items()}
    return replace(
        found, layout=observed.row_layout, probabilities=probabilities, summaries=summaries
    )


def _result(runs: Runs, tally: Tally, layout: SequenceLayout) -> Marginals:
    logs = _by_sequence(runs)
    if collapsed := int((runs.effective < _FEWEST_EFFECTIVE).sum()):
        warn(
            f"at {text.counted(collapsed, 'step')} about one particle fitted the readings, as "
            "after a jump, so answers there and just after are too sure; more particles= may help"
        )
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
