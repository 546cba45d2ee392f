"""EM on a network with numbers or additive nodes: what is learned, and one step of learning it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Chunks, Rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table
from beliefnet.inference.mixed.records import Evidence
from beliefnet.network.parameters import normals
from beliefnet.network.parameters.expectation import Expected
from beliefnet.network.parameters.vector import EvaluatedPoint, ParameterVector

Refit = Callable[[Any, Sequence[Variable], Rows], Distribution]
"""An additive node's M-step, from the node, its family, and complete rows of that family."""


class NormalPrior(NamedTuple):
    least: float
    """See `fitted_normal`."""
    moments: Floats | None = None
    """Of earlier rows."""


class Pass(NamedTuple):
    """One pass over the data."""

    objective: float
    onward: Floats
    """The vector after an M-step."""
    tables: EvaluatedPoint
    inexact: int
    """The number of rows with no closed form, which count for nothing."""


def by_kind(net: BayesNet, variables: Collection[int]) -> tuple[list[int], list[int], list[int]]:
    """Those that are learned from counts, those from moments, and the additive ones."""
    nodes = {v: net.distributions[v] for v in variables}
    normal = [v for v, node in nodes.items() if isinstance(node, Normal)]
    additive = [v for v, n in nodes.items() if is_additive(n, net.parent_variables(n.name))]
    return sorted({*variables} - {*normal, *additive}), normal, additive


def is_additive(item: Distribution, parents: Sequence[Variable]) -> bool:
    """Whether a node is learned from its rows, since neither counts nor moments sum them up."""
    if isinstance(item, Softmax):
        small = item.is_tabular(parents) and not any(parent.numeric for parent in parents)
        return not small or (item.cases is not None and item.counts is None)
    return isinstance(item, Numeric) and not isinstance(item, Normal)


def tables_alone(net: BayesNet, kept: Collection[int]) -> BayesNet:
    """A network of labels with these nodes, in which every other variable is a uniform root."""
    if len(kept) == len(net.domain):
        return net
    nodes = list(net.distributions)
    for v, variable in enumerate(net.domain):
        if v not in kept:
            size = len(variable.states)
            nodes[v] = Table.from_counts(variable.name, range(size), np.ones(size))
    return BayesNet(nodes)


class MixedVector:
    """The vector of `tables`, and then the sums of each `Normal` node, in units of `spread`.

    Additive nodes are not in it: they stay in the network that it is applied to.
    """

    def __init__(
        self,
        net: BayesNet,
        tables: ParameterVector,
        priors: Mapping[int, NormalPrior],
        centre: Floats,
        spread: Floats,
    ) -> None:
        self.tables, self.priors, self.centre = tables, priors, centre
        self._blocks = {}
        """For each Normal node: its span, and the centre and the units of its sums."""
        numeric = {variable.name: row for row, variable in enumerate(net.numeric)}
        end = len(tables.own)
        for v in priors:
            node = net.distributions[v]
            assert isinstance(node, Normal)
            rows = [numeric[name] for name in (*node.slopes, node.name)]
            labels = [len(net.states(label)) for label in node.labels]
            units = np.outer(np.r_[1, spread[rows]], np.r_[1, spread[rows]])
            units = np.broadcast_to(units, (*labels, *units.shape))
            self._blocks[v] = slice(end, end + units.size), centre[rows], units
            end += units.size
        self._length = end

    def start(self, point: Floats) -> Floats:
        """With no sums, which leaves the `Normal` nodes as they are."""
        return np.pad(point, (0, self._length - len(point)))

    def valid(self, proposal: Floats, origin: Floats) -> bool:
        for span, _, units in self._blocks.values():
            if (proposal[span].reshape(units.shape).diagonal(0, -1, -2) < 0).any():
                return False
        return self.tables.valid(proposal, origin)

    def network(self, net: BayesNet, vector: Floats, last: Pass | None = None) -> BayesNet:
        """`net` at this vector. The tables' counts are those of the `last` pass."""
        head = vector[: len(self.tables.own)]
        weights = np.abs(head) if last is None else self.tables.weights(last.tables)
        (labels,) = self.tables.networks(self.tables.normalised(head), weights)
        nodes = [labels.distributions[block.variable] for block in self.tables.blocks]
        for v, (span, centre, units) in self._blocks.items():
            node, sums = net.distributions[v], vector[span].reshape(units.shape) * units
            assert isinstance(node, Normal)
            nodes.append(normals.fitted_normal(node, sums, centre, self.priors[v].least))
        return net.replace(*nodes)

    def step(self, net: BayesNet, vector: Floats, chunks: Chunks[Rows]) -> Pass:
        """The E-step and the M-step from `net`, which is at this vector."""
        wanted = [*(block.variable for block in self.tables.blocks), *self._blocks]
        likelihood, impossible, inexact, found = chunks.total(_expect, net, wanted, self.centre)
        families = dict(zip(wanted, found))

        def expect(values: Floats) -> Expected:
            counts = np.zeros(len(values))
            for block in self.tables.blocks:
                counts[block.entries] = families[block.variable].ravel()
            return Expected(likelihood, counts, impossible)

        at = self.tables.evaluate(self.tables.normalised(vector[: len(self.tables.own)]), expect)
        objective, onward = at.objective, self.start(self.tables.maximise(at))
        for v, (span, centre, units) in self._blocks.items():
            node, sums, past = net.distributions[v], families[v], self.priors[v].moments
            if past is not None and isinstance(node, Normal):
                objective += normals.log_likelihood(node, past)
                sums = sums + normals.as_sums(past, centre)
            onward[span] = (sums / units).ravel()
        return Pass(objective, onward, at, inexact)


def tally(log_evidence: Floats, weights: Floats) -> tuple[float, int]:
    """The log-likelihood of the rows that are possible, and the number of the others."""
    possible = log_evidence > -math.inf
    total = float(log_evidence[possible] @ weights[possible])
    return total, int((~possible & (weights > 0)).sum())


def _expect(
    rows: Rows, net: Any, wanted: list[int], centre: Floats
) -> tuple[float, int, int, list[Floats]]:
    weights = rows.cases
    found = net.mixed.moments(Evidence.of(rows.codes, rows.numbers), weights, centres=centre)
    likelihood, impossible = tally(found.log_evidence[found.exact], weights[found.exact])
    return likelihood, impossible, int((~found.exact).sum()), [found.families[v] for v in wanted]
