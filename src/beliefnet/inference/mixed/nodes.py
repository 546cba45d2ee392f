"""A mixed network as the flat arrays that kernels read.

Node v is the state of variable v of the domain. The numbers follow, in the order of `net.numeric`,
and then the inner links of noisy-OR and its kin. So a number that has words is two nodes: a label,
its gate, which chooses among a number and each word; and the number itself.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core.graph import topological_order
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.graphical.additive import Additive
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.graphical.softmax import Softmax

# A node's outputs are its probabilities; or its scores; or its latent mean and log deviation.
TABLE, SOFTMAX, NUMBER = range(3)
NONE = -1
_MANY_KNOTS = 32  # a term with more may have a spike that a search for modes steps over


def fields(whole: str, real: str = "") -> np.dtype[Any]:
    """The type of a record with these whole and real fields."""
    return np.dtype([(n, np.int64) for n in whole.split()] + [(n, float) for n in real.split()])


# Each `first_x` and `end_x` is a slice of the array that holds the x's. A scale's `points` latent
# points lie in `constants` from `scale` on, and then its values.
_NODE = fields(
    "kind width gate first_output first_parent end_parent first_term end_term "
    "first_range end_range scale points strays",
    "step floor ceiling unit",
)
_TERM = fields("first_axis end_axis first_value first_output width spiky")
_AXIS = fields("label number first_knot knots size stride basis")
_RANGE = fields("gate number", "low high sd")


class Nodes(NamedTuple):
    """Every node's outputs are a bias plus a sum of terms. A table is one term."""

    order: Ints
    """Parents before children."""
    nodes: Array
    parents: Ints
    terms: Array
    axes: Array
    """An axis reads a label's node, or a number's and its gate; what it lacks is NONE. Axes that
    read the same node through the same knots have the same `basis`."""
    ranges: Array
    """As `Numeric.ranges`, for a parent's number and its gate."""
    biases: Floats
    """For every output. Those of the domain's labels are laid out as a likelihood is."""
    constants: Floats
    """The terms' values, the knots and the scales."""


class _Axis(NamedTuple):
    label: int
    number: int = NONE
    knots: Floats = np.empty(0)


class _Term(NamedTuple):
    axes: Sequence[_Axis]
    values: Floats
    first_output: int = 0

    def has_spikes(self, noise: float) -> bool:
        """Whether it jumps by more than this between two of its first axis's many knots."""
        knots = len(self.axes[0].knots)
        return knots > _MANY_KNOTS and np.abs(np.diff(self.values[:knots], axis=0)).max() > noise


class _Node(NamedTuple):
    kind: int
    bias: Floats
    terms: Sequence[_Term] = ()
    gate: int = NONE
    scale: Scale | None = None
    ranges: Sequence[tuple[float, ...]] = ()
    strays: bool = False

    @property
    def parents(self) -> list[int]:
        read = {node for term in self.terms for axis in term.axes for node in axis[:2]}
        return sorted((read | {self.gate}) - {NONE})


def lower(net: BayesNet) -> Nodes:
    described = _describe(net)
    parents = [node.parents for node in described]
    packer = _Packer()
    for node, above in zip(described, parents):
        packer.add(node, above)
    return Nodes(
        np.array(_labels_early(described, parents), np.int64),
        np.array(packer.nodes, _NODE),
        np.array(packer.parents, np.int64),
        np.array(packer.terms, _TERM),
        np.array(packer.axes, _AXIS),
        np.array(packer.ranges, _RANGE),
        np.array(packer.biases, np.float64),
        np.concatenate([np.empty(0), *packer.constants]),
    )


def _labels_early(nodes: Sequence[_Node], parents: Sequence[Sequence[int]]) -> list[int]:
    """A number can be drawn to fit the labels before it, but seldom a label to fit a number."""
    order = topological_order(parents)
    numbers_above = [0] * len(nodes)  # on the longest path
    for n in order:
        inherited = max((numbers_above[parent] for parent in parents[n]), default=0)
        numbers_above[n] = inherited + (nodes[n].kind == NUMBER)
    return sorted(order, key=numbers_above.__getitem__)


def _describe(net: BayesNet) -> list[_Node]:
    numbered = {v.name: len(net.domain) + k for k, v in enumerate(net.numeric)}

    def gate(name: str) -> int:
        return net.index(name) if net.variable(name).words else NONE

    def terms(additive: Additive, first_output: int = 0) -> Iterator[_Term]:
        for term in additive.terms:
            axes = [
                _Axis(gate(name), numbered[name], term.knots[name])
                if name in numbered
                else _Axis(net.index(name))
                for name in term.parents
            ]
            yield _Term(axes, term.values, first_output)

    def softmax(scores: Additive) -> _Node:
        return _Node(SOFTMAX, scores.bias, list(terms(scores)))

    labels: list[_Node] = []
    numbers: list[_Node] = []
    links: list[_Node] = []
    for item, parents in zip(net.distributions, net.parent_indices):
        above = net.parent_variables(item.name)
        if isinstance(item, Numeric):
            mean, log_sd, words = item.mean, item.log_sd, item.word_scores
            labels.append(_table([], np.ones(1)) if words is None else softmax(words))
            both = [*terms(mean), *terms(log_sd, 1)]
            bias = np.concatenate([mean.bias, log_sd.bias])
            ranges = [(gate(name), numbered[name], *own) for name, own in item.ranges.items()]
            own = gate(item.name), item.scale, ranges, item.strays
            numbers.append(_Node(NUMBER, bias, both, *own))
        elif isinstance(item, Softmax):
            labels.append(softmax(item.scores))
        elif chain := item.links(above):
            inputs = list(parents)
            for link in chain:
                links.append(_table([inputs[i] for i in link.inputs], link.table))
                inputs.append(len(net.domain) + len(numbered) + len(links) - 1)
            labels.append(links.pop())
        else:
            labels.append(_table(parents, item.dense(above)))
    return labels + numbers + links


def _table(parents: Sequence[int], table: Floats) -> _Node:
    if not parents:
        return _Node(TABLE, table)
    return _Node(TABLE, np.zeros(table.shape[-1]), [_Term(list(map(_Axis, parents)), table)])


class _Packer:
    """Lays nodes end to end."""

    def __init__(self) -> None:
        self.nodes: list[tuple[float, ...]] = []
        self.terms: list[tuple[int, ...]] = []
        self.axes: list[tuple[int, ...]] = []
        self.ranges: list[tuple[float, ...]] = []
        self.parents: list[int] = []
        self.biases: list[float] = []
        self.constants: list[Floats] = []
        self._stored = 0
        self._bases: dict[tuple[int, int, bytes], int] = {}

    def add(self, node: _Node, parents: Sequence[int]) -> None:
        head = node.kind, len(node.bias), node.gate, len(self.biases)
        above = len(self.parents), len(self.parents) + len(parents)
        terms = len(self.terms), len(self.terms) + len(node.terms)
        ranges = len(self.ranges), len(self.ranges) + len(node.ranges)
        scale, points = node.scale or IDENTITY, (0, 0)
        if node.scale is not None:
            points = self._store(np.stack([scale.latent, scale.values])), len(scale.latent)
        real = scale.step, *scale.limits
        self.nodes.append((*head, *above, *terms, *ranges, *points, node.strays, *real))
        noise = np.exp(node.bias[1]) if node.kind == NUMBER else 1.0
        for term in node.terms:
            self._add_term(term, noise)
        self.ranges += node.ranges
        self.parents += parents
        self.biases += node.bias.tolist()

    def _add_term(self, term: _Term, noise: float) -> None:
        axes = len(self.axes), len(self.axes) + len(term.axes)
        outputs = len(self.biases) + term.first_output, term.values.shape[-1]
        self.terms.append((*axes, self._store(term.values), *outputs, term.has_spikes(noise)))
        stride = term.values.size
        for (label, number, knots), size in zip(term.axes, term.values.shape):
            stride //= size
            basis = self._bases.setdefault((label, number, knots.tobytes()), len(self._bases))
            self.axes.append((label, number, self._store(knots), len(knots), size, stride, basis))

    def _store(self, array: Floats) -> int:
        self.constants.append(array.ravel())
        self._stored += array.size
        return self._stored - array.size
