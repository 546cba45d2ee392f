"""Takes rows through the kernels that answer in closed form."""

import math
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from beliefnet.core import progress, threads
from beliefnet.core.errors import TooLarge
from beliefnet.core.jit import expect_steps
from beliefnet.core.types import Ints
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.factor_graph import FactorGraph
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.inference.exact.ordering import find_order
from beliefnet.inference.mixed.groups import Job, Workspace
from beliefnet.inference.mixed.nodes import NONE, NUMBER, TABLE, Nodes
from beliefnet.inference.mixed.records import Evidence, Question
from beliefnet.inference.mixed.wide import Tables

T = TypeVar("T")

ENTRIES = 1 << 21  # of one table, for one case: about a second's work
_ROW_ENTRIES = 1 << 11  # and what any row may have, which takes as long as sampling it
_ROOM = 1 << 16  # entries for all the tables of a row, beside the widest and the network's own
ENTRY_BYTES = 160  # in the workspace, and as a component of a mixture
_ORDERED_PARENTS = 12  # a wider family is seldom all unknown, and would hide the graph's shape
_ROWS_PER_JOB = 4096
CELL_STEPS = 20  # of the interpreter, at the least, for one node of one row


class ClosedForms:
    """A network's lowered model, with what its kernels need. Safe to share between threads."""

    def __init__(self, net: BayesNet, model: Nodes) -> None:
        self.net, self.model = net, model
        items = net.distributions
        self.scales = {v: d.scale for v, d in enumerate(items) if isinstance(d, Numeric)}
        self.number_nodes = {v: len(items) + k for k, v in enumerate(self.scales)}
        kinds, widths = model.nodes["kind"], model.nodes["width"]
        self._sizes = np.where(kinds == NUMBER, 1, widths)
        tables = [
            d.entries(net.parent_variables(d.name))
            for d, k in zip(items, kinds)
            if k == TABLE and not isinstance(d, Numeric)
        ]
        lines = [d.sd for d in items if isinstance(d, Normal)]
        self.has_zeros = not all(array.all() for array in (*tables, *lines))
        self._least_room = sum(map(len, tables)) + int(widths.sum()) + 2
        self._most_entries = math.exp(min(np.log(self._sizes).sum(), 50)) * len(widths)
        self._ones, self._unweighted = np.ones(len(model.biases)), np.zeros(len(widths), bool)
        self._unbounded = np.tile([-np.inf, np.inf], (len(widths), 1))
        self.nowhere = np.full(len(widths), NONE)
        self._local = threading.local()

    def job(self, evidence: Evidence, places: Ints, question: Question, memory: float) -> Job:
        likelihood, weighted, ranges = self._ones, self._unweighted, self._unbounded
        if evidence.likelihood is not None:
            likelihood = np.append(evidence.likelihood, self._ones[len(evidence.likelihood) :])
            weighted = np.logical_or.reduceat(likelihood != 1, self.model.nodes["first_output"])
        if evidence.ranges is not None:
            ranges = ranges.copy()
            for (v, scale), bounds in zip(self.scales.items(), evidence.ranges):
                ranges[self.number_nodes[v]] = bounds if scale is None else scale.between(*bounds)
        rows = evidence.codes.shape[1]
        widest = max(_ROW_ENTRIES, ENTRIES // rows) if question.one_case else _ROW_ENTRIES
        return Job(
            _writable(evidence.codes, np.int16),
            _writable(evidence.numbers, np.float64),
            likelihood,
            ranges,
            weighted,
            places,
            np.empty(rows),
            question.log_evidence,
            self.has_zeros or evidence.likelihood is not None or evidence.ranges is not None,
            int(min(widest, self._most_entries + 1, memory / ENTRY_BYTES)),
        )

    def workspace(self, job: Job, memory: float) -> Workspace:
        """Each thread keeps its last one, unless that is large."""
        room = self._least_room + 2 * job.widest + int(min(_ROOM, self._most_entries))
        unknowns = int(min(len(self.scales), memory / 8 / (len(self.scales) + 1)))
        size, space = getattr(self._local, "kept", (None, None))
        if space is None or size != (room, unknowns):
            space = Workspace.of(self.net, self.model, self._order, room, unknowns)
        if job.widest <= _ROOM:
            self._local.kept = (room, unknowns), space
        space.work.progress[0] = 0
        return space

    def run(
        self,
        kernel: Callable[..., int],
        space: Workspace,
        job: Job,
        out: Any,
        rows: slice,
        memory: float,
    ) -> Iterator[tuple[int, Tables | None]]:
        """Call a kernel until it has done the rows. It returns the row at which it stopped.

        Each stop yields that row, with its tables if the kernel could not sum them out itself.
        """
        expect_steps(kernel, CELL_STEPS * len(job.log_evidence) * len(self.nowhere))
        row, plans = rows.start, self._local.__dict__.setdefault("plans", {})
        while row < rows.stop:
            row, tables = kernel(*space, job, out, row, rows.stop), None
            if row < rows.stop and space.work.progress["stuck"][0]:
                try:
                    tables = Tables(space, memory, plans)
                    job.log_evidence[row] += tables.sum_out()
                except TooLarge:
                    job.log_evidence[row] = np.nan
            yield row, tables

    @cached_property
    def _order(self) -> Ints:
        """One order of elimination for the labels of all rows."""
        sizes, nodes = self._sizes, self.model.nodes
        labels = np.flatnonzero(sizes > 1)
        if len(labels) <= 2:
            return labels
        parents = np.split(self.model.parents, nodes["first_parent"][1:])
        scopes = [[*above[:_ORDERED_PARENTS], n] for n, above in enumerate(parents)]
        graph = FactorGraph.build(sizes, scopes, [np.empty(0)] * len(scopes), directed=False)
        active, stages = np.ones(len(sizes), bool), np.zeros_like(sizes)
        order = find_order(graph, active, sizes, stages, uses=0).variables
        return np.concatenate([np.setdiff1d(labels, order), order])


def in_pieces(work: Callable[[slice], T], rows: int) -> Iterator[T]:
    """`work` for each piece of the rows, on the pool."""
    if rows <= _ROWS_PER_JOB:
        yield work(slice(0, rows))
        return
    with progress.task("rows", rows) as advance:
        pieces = threads.slices(rows, _ROWS_PER_JOB)
        for piece, result in zip(pieces, threads.in_order(work, pieces)):
            yield result
            advance(piece.stop - piece.start)


def _writable(array: Any, dtype: type) -> Any:
    """Numba would compile a kernel again for any other kind of array."""
    if array.dtype == dtype and array.flags.carray:
        return array
    return np.array(array, dtype, order="C")
