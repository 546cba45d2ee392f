"""One row in closed form: a table for each group, and then the labels summed out."""

import math

from beliefnet.core.jit import kernel
from beliefnet.graphical.scale import LOG_PAST_LIMIT
from beliefnet.inference.exact.row_elimination import Elimination, share_out, solve
from beliefnet.inference.mixed import gaussian
from beliefnet.inference.mixed.blocks import (
    COLUMNS,
    Block,
    evaluate,
    log_chance,
    log_stray,
    unscaled,
)
from beliefnet.inference.mixed.groups import GAP, Job, Work, advance, plan, read_row
from beliefnet.inference.mixed.nodes import NUMBER, TABLE, Nodes

LEAST_LOG = -690.0  # an entry this far below its table's peak is kept only as a logarithm


@kernel(helper=True)
def solve_row(
    model: Nodes, w: Work, labels: Elimination, rows: Block, entries: Block, job: Job, row: int
) -> float:
    """The log evidence, or NaN if there is no closed form. It leaves each table's posterior.

    If it leaves the row `stuck`, the caller sums out the labels, adds that to the row's log
    evidence, and calls again.
    """
    progress = w.progress[0]
    if progress.stuck:
        progress.stuck = False
        return job.log_evidence[row]
    if read_row(model, w, rows, job, row):
        everything = job.needs_evidence or job.may_be_impossible
        progress.closed = plan(model, w, labels, job, everything)
        if everything and not (progress.closed or job.needs_evidence):
            progress.closed = plan(model, w, labels, job, False)
    if not progress.closed:
        return math.nan
    total = 0.0
    for f in range(progress.groups):
        group, first = w.groups[f], labels.value_starts[f]
        kind, head = model.nodes[group.head].kind, w.nodes[group.head]
        if kind == TABLE:
            _look_up(model, w, labels, job, f)
        elif group.unknowns > 0 or head.rigid:
            for entry in range(first, first + group.entries):
                found = gaussian.integrate(model, w, rows, entries, job.ranges, f, row)
                w.logs[entry], w.atoms[entry] = found
                advance(w, labels, labels.begin[f], labels.end[f])
        else:
            _add_up(model, w, labels, rows, entries, job, f, row)
        if kind != TABLE:
            total += _exponentiate(w, labels, first, first + group.entries)
        states = labels.sizes[group.head] if head.status == GAP else 1
        if kind == TABLE or states > 1:
            total += _rescale(w, labels, first, first + group.entries, states)
    return total + _sum_out(w, labels, job) if total > -math.inf else total


@kernel(helper=True, inline=True)
def _look_up(model: Nodes, w: Work, labels: Elimination, job: Job, f: int) -> None:
    """Slice a node's own table."""
    n, first = w.groups[f].head, labels.value_starts[f]
    node = model.nodes[n]
    for entry in range(first, first + w.groups[f].entries):
        state = int(w.nodes[n].value)
        if node.first_term == node.end_term:
            value = model.biases[node.first_output + state]
        else:
            value = model.constants[gaussian.first_value(model, w, node.first_term) + state]
        labels.values[entry] = value * job.likelihood[node.first_output + state]
        advance(w, labels, labels.begin[f], labels.end[f])


@kernel(helper=True, inline=True)
def _rescale(w: Work, labels: Elimination, first: int, end: int, states: int) -> float:
    """Make a table's largest sum over its own states 1, and return the log of the divisor.

    Then, as in a network, no message exceeds 1, which `row_elimination` relies on.
    """
    largest = 0.0
    for start in range(first, end, states):
        total = 0.0
        for entry in range(start, start + states):
            total += labels.values[entry]
        largest = max(largest, total)
    log = math.log(largest) if largest > 0 else -math.inf
    for entry in range(first, end):
        labels.values[entry] /= largest
        w.logs[entry] -= log
    return log


@kernel(helper=True, inline=True)
def _add_up(
    model: Nodes,
    w: Work,
    labels: Elimination,
    rows: Block,
    entries: Block,
    job: Job,
    f: int,
    row: int,
) -> None:
    """The log table of an additive node that reads no unknown number."""
    n, entry = w.groups[f].head, labels.value_starts[f]
    unknown = w.nodes[n].status == GAP
    states = model.nodes[n].width if unknown else 1
    combinations = w.groups[f].entries // states
    if combinations == 1:
        gaussian.evaluate_in_block(model, w, rows, n)
        _write_logs(model, w, rows, job, n, row - w.progress[0].first, entry)
        return
    for start in range(0, combinations, COLUMNS):
        count = min(COLUMNS, combinations - start)
        for column in range(count):
            gaussian.copy_parents(model, w, entries, n, column)
            advance(w, labels, labels.begin[f], labels.end[f] - unknown)
        evaluate(model, entries, n, count)
        for column in range(count):
            _write_logs(model, w, entries, job, n, column, entry + (start + column) * states)


@kernel(helper=True, inline=True)
def _write_logs(model: Nodes, w: Work, block: Block, job: Job, n: int, b: int, entry: int) -> None:
    """From column b of node n's outputs: the log probability of its value, or of each state."""
    node, outputs, value = model.nodes[n], block.outputs, w.nodes[n].value
    first, end = node.first_output, node.first_output + node.width
    if node.kind == NUMBER:
        w.logs[entry] = _log_density(model, n, value, outputs[first, b], outputs[first + 1, b])
        w.atoms[entry] = 0
        return
    peak, odds = -math.inf, 0.0
    for o in range(first, end):
        peak = max(peak, outputs[o, b])
    for o in range(first, end):
        odds += math.exp(outputs[o, b] - peak)
    normaliser = peak + math.log(odds)
    if w.nodes[n].status != GAP:
        first, end = first + int(value), first + int(value) + 1
    for o in range(first, end):
        weight = math.log(job.likelihood[o]) if job.weighted[n] else 0.0
        w.logs[entry + o - first] = outputs[o, b] - normaliser + weight
        w.atoms[entry + o - first] = 0


@kernel(helper=True, inline=True)
def _log_density(model: Nodes, n: int, value: float, mean: float, log_sd: float) -> float:
    """As `Scale.log_likelihood`."""
    node, sd = model.nodes[n], math.exp(log_sd)
    held = min(max(value, node.floor), node.ceiling)
    low, high, slope = value, value, 1.0
    if node.points > 0:
        low, slope = unscaled(model, n, held - node.step / 2, False)
        high, slope = unscaled(model, n, held + node.step / 2, True)
    log = log_chance(low, high, mean, sd, log_sd)
    if node.strays:
        log = max(log, log_stray(low, high, mean, sd))
    if held != value:
        log += LOG_PAST_LIMIT - abs(value - held) / node.unit
    if low >= high:
        return log - math.log(slope)
    return log - math.log(node.step) if node.step > 0 else log


@kernel(helper=True, inline=True)
def _exponentiate(w: Work, labels: Elimination, first: int, end: int) -> float:
    """Turn a log table into one with a peak of 1, and return the log of its scale.

    An atom is infinitely more likely than a density, so only the entries with the most count.
    """
    most, peak = 0, -math.inf
    for entry in range(first, end):
        log, atoms = w.logs[entry], w.atoms[entry]
        if log > -math.inf and (atoms > most or (atoms == most and log > peak)):
            most, peak = atoms, log
    for entry in range(first, end):
        w.logs[entry] -= peak
        w.atoms[entry] -= most
        if w.atoms[entry] < 0 or w.logs[entry] < LEAST_LOG:
            labels.values[entry] = 0.0
        else:
            labels.values[entry] = math.exp(w.logs[entry]) if w.logs[entry] < 0 else 1.0
    return peak


@kernel(helper=True, inline=True)
def _sum_out(w: Work, labels: Elimination, job: Job) -> float:
    """The log of the sum of the tables' product."""
    progress = w.progress[0]
    if progress.scoped > 1:
        for entry in range(labels.value_starts[-1]):
            w.posterior[entry] = 0.0
        log, used, mapped = solve(labels, job.codes[:0], 0)
        progress.stuck = math.isnan(log)
        if progress.stuck:
            return 0.0
        share_out(labels, 1.0, used, mapped, w.posterior)
        return log
    product = 1.0  # at most one table has more than one entry
    for f in range(progress.groups):
        first, end = labels.value_starts[f], labels.value_starts[f] + w.groups[f].entries
        total = 0.0
        for entry in range(first, end):
            total += labels.values[entry]
        for entry in range(first, end):
            w.posterior[entry] = labels.values[entry] / total
        product *= total
    return math.log(product)
