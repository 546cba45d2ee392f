"""The posteriors of a `Normal` node and of an additive one.

An additive node does not keep the penalties that it was learned with. They are found again from
its terms: each band of smoothness has the variance that would have shrunk it to its present size.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import chain, pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, eye, hstack, kron

from beliefnet.core import arrays
from beliefnet.core.types import Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.network.intervals.posterior import VAGUE, Laplace, cells, scattered
from beliefnet.network.parameters.revision import number_gradients
from beliefnet.regression.basis import contrasts

_BANDS = (1, 2, 3, 5, 9, 17)  # where those of a curve start: its slope, then ever faster cosines
_OUTER = 2  # knots past each end of the data, along which only the slope goes on
_STEPS = 12  # of MacKay's fixed point
_NEGLIGIBLE = 0.01  # of a pair's largest group of coefficients, in squares; less is left out
# A variance that is estimated from few coefficients may be far too small, and is zero for a band
# that was left out. So each band of a parent's own term is allowed a signal of this many times its
# noise, over the root of its size. These were calibrated by simulation, with `_FEW_TERMS` terms.
# With more, they fall as the root of the count, since the variances were pooled over the terms.
_LEAST_SIGNALS = (8.0, 1.0, 0.5, 0.0, 0.0, 0.0)
_FEW_TERMS = 3
_SHARE_ROWS, _SHARE_STEPS = 500, 2  # of `_Shares`; its sampling error cancels, to first order
_WIDEST = 100.0  # of such an allowance, where the rows say nothing


class Linear(Laplace):
    """The coefficients are a `Normal` node's intercept, log deviation and slopes."""

    def __init__(self, node: Normal, replayed: Columns, cases: float) -> None:
        numbers: Any = {name: column.numbers for name, column in replayed.items()}
        self.node, self.centres = node, {name: numbers[name].mean() for name in node.slopes}
        slopes = [slope.shape for slope in node.slopes.values()]
        self.shapes = [np.broadcast_shapes(node.intercept.shape, *slopes), node.sd.shape, *slopes]
        self.sizes = [prod(shape) for shape in self.shapes]
        spread = numbers[node.name].var()
        self.spreads = [spread, 1.0, *(spread / (numbers[x].var() or 1) for x in node.slopes)]
        super().__init__(replayed, cases)

    def gradients(self, columns: Columns) -> csr_array:
        by_mean, by_log_sd = _number_gradients(self.node, columns)
        by_slopes = (by_mean * (columns[x].numbers - c) for x, c in self.centres.items())
        places = np.transpose([cells(columns, self.node.labels, shape) for shape in self.shapes])
        starts = arrays.offsets(self.sizes)
        values = np.transpose([by_mean, by_log_sd, *by_slopes])
        return scattered(values, places + starts[:-1], starts[-1])

    def variances(self, information: Floats) -> Floats:
        return VAGUE * np.repeat(self.spreads, self.sizes)

    def moved(self, change: Floats) -> Distribution:
        node, parts = self.node, np.split(change, np.cumsum(self.sizes))
        shift, growth, *turns = map(np.reshape, parts, self.shapes)
        slopes = {x: slope + turn for (x, slope), turn in zip(node.slopes.items(), turns)}
        intercept = node.intercept + shift - sum(map(np.multiply, turns, self.centres.values()))
        return Normal(node.variable, intercept, node.sd * np.exp(growth), slopes, node.labels)


class _Band(NamedTuple):
    """Functions along one axis of a term, whose coefficients share a prior variance."""

    functions: Any
    """Shape (places, functions)."""
    reader: Any
    """Shape (any, places): gives numbers with the coefficients' sum of squares."""
    rank: int
    """From 0 for a slope or offsets, to the roughest."""
    freedom: float = 1.0
    """The share of the functions that is not a constant."""


class _Group(NamedTuple):
    """The coefficients of one band from each axis of a term, for all the outputs."""

    functions: csr_array
    """Shape (the term's places, functions)."""
    squares: float
    """The sum of the squared coefficients. Infinite for a bias, which was not shrunk."""
    freedom: float = 1.0
    least_signal: float = 0.0


class _Shares:
    """Keeps a label's overall shares where a change of its scores takes them to first order.

    Normal noise in many scores raises the share of a rare state, as the mean of a lognormal lies
    above its median. In the true posterior the bias makes up for that, since the counts pin it.
    """

    def __init__(self, scores: Additive, replayed: Columns) -> None:
        some = {name: column.at(slice(_SHARE_ROWS)) for name, column in replayed.items()}
        self.logs = arrays.log_softmax(scores(some))
        self.design, self.chances = scores.design(some, len(self.logs)), np.exp(self.logs)
        self.counts = np.maximum(self.chances.sum(axis=0), 1e-300)

    def kept(self, change: Floats) -> Floats:
        """A change for `Additive.moved`, with its bias mended by iterative scaling."""
        shifts = self.design @ change
        centred = shifts - (self.chances * shifts).sum(axis=1, keepdims=True)
        wanted = np.log(self.counts) + (self.chances * centred).sum(axis=0) / self.counts
        bias = np.zeros(len(wanted))
        for _ in range(_SHARE_STEPS):
            counts = np.exp(arrays.log_softmax(self.logs + shifts + bias)).sum(axis=0)
            bias += wanted - np.log(np.maximum(counts, 1e-300))
        return np.vstack([change[0] + bias, change[1:]])


class Smooth(Laplace):
    """The coefficients of each additive part in turn: its bias, then each group of each term."""

    def __init__(
        self, node: Softmax | Numeric, parents: Sequence[Variable], replayed: Columns, cases: float
    ) -> None:
        self.node = node
        if isinstance(node, Softmax):
            self.parts = {"scores": _with_every_parent(node.scores, parents, replayed)}
            self.shares = _Shares(self.parts["scores"], replayed)
        else:
            self.parts = node.parts | {"mean": _with_every_parent(node.mean, parents, replayed)}
        self.outputs = {key: contrasts(len(part.bias)) for key, part in self.parts.items()}
        """For each part, from the coefficients' outputs to its own."""
        if isinstance(node, Numeric):
            unit = np.sqrt(np.mean(np.square(node.latent(replayed)[1])))
            self.outputs |= {"mean": np.full((1, 1), unit), "log_sd": np.ones((1, 1))}
        self.bases, self.groups, self.sizes = {}, list[_Group](), list[int]()
        for key, part in self.parts.items():
            outputs = self.outputs[key]
            share = np.sqrt(_FEW_TERMS / max(len(part.terms), _FEW_TERMS))
            by_term = [[_Group(csr_array(eye(1)), np.inf)]]
            by_term += [_groups(term, outputs, share) for term in part.terms]
            blocks = [hstack([group.functions for group in own]) for own in by_term]
            self.bases[key] = csr_array(block_diag(blocks))
            for group in chain(*by_term):
                self.groups.append(group)
                self.sizes.append(group.functions.shape[1] * outputs.shape[1])
        super().__init__(replayed, cases)

    def gradients(self, columns: Columns) -> csr_array:
        codes, by_output = columns[self.node.name].codes, {}
        if isinstance(self.node, Numeric):
            by_mean, by_log_sd = _number_gradients(self.node, columns)
            by_output = {"mean": by_mean[:, None], "log_sd": by_log_sd[:, None]}
        blocks = []
        for key, part in self.parts.items():
            if key not in by_output:
                chosen = codes[:, None] == np.arange(len(part.bias))
                by_output[key] = chosen - np.exp(arrays.log_softmax(part(columns)))
            features = part.design(columns, len(codes)) @ self.bases[key]
            blocks.append(_row_products(features, by_output[key] @ self.outputs[key]))
        return csr_array(hstack(blocks))

    def variances(self, information: Floats) -> Floats:
        squares, freedom, least = np.transpose([group[1:] for group in self.groups])
        sizes = np.array(self.sizes)
        starts = arrays.offsets(sizes)[:-1]
        noise = sizes / np.maximum(np.add.reduceat(information, starts), 1e-9)
        variances = np.minimum(squares / sizes, VAGUE) + noise
        for _ in range(_STEPS):
            signal = information * variances.repeat(sizes)
            determined = np.add.reduceat(signal / (1 + signal), starts) * freedom
            variances = np.where(np.isinf(squares), VAGUE, squares / np.maximum(determined, 1e-3))
        return (variances + np.minimum(least / np.sqrt(sizes) * noise, _WIDEST)).repeat(sizes)

    def moved(self, change: Floats) -> Distribution:
        parts = {}
        for key, part in self.parts.items():
            basis, outputs = self.bases[key], self.outputs[key]
            own, change = np.split(change, [basis.shape[1] * outputs.shape[1]])
            own = basis @ own.reshape(basis.shape[1], -1) @ outputs.T
            parts[key] = part.moved(self.shares.kept(own) if key == "scores" else own)
        node = self.node
        if isinstance(node, Softmax):
            return node.with_scores(parts["scores"])
        return node.changed(**parts)


def _with_every_parent(part: Additive, parents: Sequence[Variable], replayed: Columns) -> Additive:
    """With a flat term for each parent that has none, whose effect is not known to be zero."""
    own, terms = {term.parents for term in part.terms}, list(part.terms)
    for parent in parents:
        if (parent.name,) in own:
            continue
        knots, size = {}, len(parent.states)
        if (numbers := replayed[parent.name].numbers) is not None:
            known = numbers[~np.isnan(numbers)]
            if not len(known) or not np.ptp(known):
                continue
            knots[parent.name] = np.array([known.min(), known.max()])
            size = 2 + len(parent.words)
        terms.append(Term(parent.name, np.zeros((size, len(part.bias))), knots))
    return Additive(part.bias, tuple(terms))


def _groups(term: Term, outputs: Floats, share: float) -> list[_Group]:
    """`share` is the term's of the least signals."""
    values = term.values.reshape(-1, len(outputs)) @ np.linalg.pinv(outputs).T
    choices = list(product(*(_bands(term, axis) for axis in range(len(term.parents)))))
    squares = [_squares(values.reshape(*term.values.shape[:-1], -1), bands) for bands in choices]
    groups = []
    for bands, own in zip(choices, squares):
        if len(bands) == 1 or own >= _NEGLIGIBLE * max(squares):
            functions = csr_array(reduce(kron, (band.functions for band in bands)))
            least = share * _LEAST_SIGNALS[bands[0].rank] if len(bands) == 1 else 0.0
            groups.append(_Group(functions, own, prod(band.freedom for band in bands), least))
    return groups


def _squares(values: Floats, bands: Sequence[_Band]) -> float:
    for band in bands:  # each reads the first axis, which then goes last
        read = band.reader @ values.reshape(len(values), -1)
        values = read.T.reshape(*values.shape[1:], -1)
    return float(np.square(values).sum())


def _bands(term: Term, axis: int) -> list[_Band]:
    size, knots = term.values.shape[axis], term.knots.get(term.parents[axis])
    if knots is None:
        return [_Band(eye(size), eye(size), 0, 1 - 1 / size)]
    outer = _OUTER if len(knots) >= 2 * _OUTER + 2 else 0
    inner = np.arange(outer, len(knots) - outer)
    line = (knots - knots[inner].mean()) / np.ptp(knots[inner])
    angles = np.pi * (np.arange(len(inner)) + 0.5) / len(inner)
    cosines = np.cos(np.outer(angles, np.arange(1, min(len(inner), _BANDS[-1]) - 1)))
    smooth = np.linalg.qr(np.column_stack([np.ones(len(inner)), line[inner], cosines]))[0]
    functions, reader = np.zeros((2, size, smooth.shape[1]))
    reader[inner] = smooth
    functions[: len(knots)] = np.pad(smooth, [(outer, outer), (0, 0)], "edge")
    functions[: len(knots), 1] = line * (smooth[-1, 1] / line[inner[-1]])
    bands = [
        _Band(csr_array(functions[:, start:stop]), reader[:, start:stop].T, rank)
        for rank, (start, stop) in enumerate(pairwise(_BANDS))
        if start < smooth.shape[1]
    ]
    places = csr_array(eye(size))
    if len(inner) > _BANDS[-1]:  # each value has an offset of its own
        steps = (places[inner[1:]] - places[inner[:-1]]) / np.sqrt(2)
        bands.append(_Band(places[:, inner], steps, len(bands)))
    if size > len(knots):  # and so has each word
        bands.append(_Band(places[:, len(knots) :], places[len(knots) :], 0))
    return bands


def _number_gradients(node: Numeric, columns: Columns) -> Floats:
    values = np.asarray(columns[node.name].numbers)
    return number_gradients(node.scale or IDENTITY, values, *node.latent(columns))


def _row_products(features: csr_array, outputs: Floats) -> csr_array:
    """Each row's features times each of its outputs, which change fastest."""
    (rows, size), width = features.shape, outputs.shape[1]
    values = features.data[:, None] * outputs.repeat(np.diff(features.indptr), axis=0)
    places = features.indices[:, None].astype(np.int64) * width + np.arange(width)
    return csr_array(
        (values.ravel(), places.ravel(), features.indptr * width), (rows, size * width)
    )
