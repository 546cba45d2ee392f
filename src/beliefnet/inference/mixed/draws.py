"""Exact joint draws of the gaps in rows that have a closed form."""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u

from beliefnet.core.arrays import offsets
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import expect_steps, kernel
from beliefnet.core.types import MISSING, Array, Codes, Floats, Ints
from beliefnet.inference.approximate.sampling import uniform
from beliefnet.inference.exact.row_elimination import Elimination, draw_copies
from beliefnet.inference.mixed import gaussian, special
from beliefnet.inference.mixed.blocks import Block, complete, scaled
from beliefnet.inference.mixed.closed import CELL_STEPS, ClosedForms, in_pieces
from beliefnet.inference.mixed.factors import solve_row
from beliefnet.inference.mixed.groups import KNOWN, Job, Work
from beliefnet.inference.mixed.nodes import NONE, Nodes
from beliefnet.inference.mixed.records import Draws, Evidence, Question


class _Copies(NamedTuple):
    """A piece of the rows."""

    first_row: int
    starts: Ints
    """The columns at which each row's copies begin."""
    streams: Array
    """Of random numbers, one for each column."""
    values: Floats
    """(nodes, columns), NaN until it is drawn."""
    labels: Codes
    """(nodes, columns): the states of the labels that the tables read."""


def draw(
    forms: ClosedForms, evidence: Evidence, copies: Ints, streams: Array, memory: float
) -> Draws:
    """Each copy has a stream of random numbers. A row with no closed form keeps its gaps."""
    job, starts = forms.job(evidence, forms.nowhere, Question(()), memory), offsets(copies)
    codes, numbers = job.codes.repeat(copies, axis=1), job.numbers.repeat(copies, axis=1)
    variables, nodes = len(codes), len(forms.model.nodes)
    numeric = list(forms.scales)
    expect_steps(complete, CELL_STEPS * int(np.count_nonzero(codes < 0)))

    def work(rows: slice) -> None:
        space, own = forms.workspace(job, memory), slice(starts[rows.start], starts[rows.stop])
        values = np.full((nodes, own.stop - own.start), np.nan)
        values[:variables] = np.where(codes[:, own] < 0, np.nan, codes[:, own])
        values[variables : variables + len(numbers)] = numbers[:, own]
        columns = starts[rows.start : rows.stop + 1] - own.start
        labels = np.full(values.shape, MISSING, np.int16)
        piece = _Copies(rows.start, columns, streams[own], values, labels)
        for row, tables in forms.run(_draw, space, job, piece, rows, memory):
            if tables and job.log_evidence[row] > -np.inf and copies[row]:
                first, end = columns[row - rows.start :][:2]
                try:
                    labels[:, first:end] = tables.draw(copies[row], int(piece.streams[first]))
                except TooLarge:
                    job.log_evidence[row] = np.nan
        complete(forms.model, space.entries, values, piece.streams)  # what no evidence lies below
        drawn = (job.log_evidence[rows] > -np.inf).repeat(copies[rows])
        np.copyto(codes[:, own], values[:variables], "unsafe", drawn)
        is_number = drawn & (codes[numeric, own] == 0)
        np.copyto(numbers[:, own], values[variables : variables + len(numbers)], where=is_number)

    list(in_pieces(work, len(copies)))
    return Draws(codes, numbers, job.log_evidence, np.ones(len(copies), bool))


@kernel
def _draw(
    model: Nodes,
    w: Work,
    labels: Elimination,
    rows: Block,
    entries: Block,
    job: Job,
    copies: _Copies,
    start: int,
    stop: int,
) -> int:
    noise, seed = np.empty(w.loadings.shape[1]), np.empty(1, u)
    for row in range(start, stop):
        has_labels = w.progress[0].stuck
        job.log_evidence[row] = solve_row(model, w, labels, rows, entries, job, row)
        if w.progress[0].stuck:
            return row
        columns = copies.starts[row - copies.first_row :][:2]
        if not job.log_evidence[row] > -np.inf or columns[0] == columns[1]:
            continue
        if w.progress[0].scoped > 0 and not has_labels:
            seed[0] = copies.streams[columns[0]]
            draw_copies(labels, seed, columns, copies.labels)
        scopes = labels.members[: labels.end[len(w.groups) - 1]]
        for column in range(columns[0], columns[1]):
            for n in scopes:
                w.nodes[n].value = copies.values[n, column] = max(copies.labels[n, column], 0)
            for f in range(w.progress[0].groups):
                group = w.groups[f]
                if group.unknowns > 0 and not gaussian.is_word(model, w, group.head):
                    if group.entries > 1:
                        gaussian.integrate(model, w, rows, entries, job.ranges, f, row)
                    _draw_noise(w, job.ranges, f, copies.streams[column], noise)
                    _draw_numbers(model, w, f, noise, copies.values, column)
        for n in scopes:
            w.nodes[n].value = 0
    return stop


@kernel(helper=True, inline=True)
def _draw_noise(w: Work, ranges: Floats, f: int, stream: u, noise: Floats) -> None:
    """The standard normals of group f. Each takes the place in the stream of one of its numbers."""
    group = w.groups[f]
    width, n = 0, group.head
    while n != NONE:
        if w.nodes[n].status < KNOWN:
            noise[width] = special.quantile(uniform(stream, n))
            width += 1
        n = w.nodes[n].following
    sd, low, high = gaussian.standard_range(w, ranges, f)
    if sd > 0:  # move along the one direction that the range bears on, until it holds
        row = w.nodes[group.ranged].row
        shift = special.quantile_between(uniform(stream, len(w.nodes) + group.ranged), low, high)
        for j in range(width):
            shift -= w.loadings[row, j] / sd * noise[j]
        for j in range(width):
            noise[j] += w.loadings[row, j] / sd * shift


@kernel(helper=True, inline=True)
def _draw_numbers(
    model: Nodes, w: Work, f: int, noise: Floats, values: Floats, column: int
) -> None:
    n = w.groups[f].head
    while n != NONE:
        node = w.nodes[n]
        if node.status < KNOWN:
            latent = node.mean
            for j in range(w.groups[f].unknowns):
                latent += w.loadings[node.row, j] * noise[j]
            values[n, column] = scaled(model, n, latent, True)
        n = node.following
