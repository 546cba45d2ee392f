"""A mixed table as a design matrix: indicators for labels, and numbers on a normal scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beliefnet.core import threads
from beliefnet.core.arrays import offsets
from beliefnet.core.types import MISSING, Array, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.data.chunks.dataset import Rows

HINGES = np.array([-0.8, 0.0, 0.8])  # where a curve may bend, in deviations: four even stretches
_MOST_LEVELS, _MOST_COLUMNS = 32, 6144  # indicators of a label, and of all; they bound the Gram
_LEAST_ROWS = 5  # of a state; rarer ones coincide by chance too often for a normal approximation
_KNOTS = 33  # of a normal scale; more would follow the noise of the quantiles
_ALREADY_NORMAL = 0.997  # correlation of the quantiles with a normal's, above which they stay
_CELLS_AT_ONCE = 1 << 19  # of the design matrix: 4 MB


class NormalScores(NamedTuple):
    """A rising polyline from a column's values to about a standard normal."""

    values: Floats
    scores: Floats

    @classmethod
    def of(cls, numbers: Floats, straight: bool) -> "NormalScores":
        """From ranks, unless the line is to be `straight` or the column is normal as it is."""
        from scipy.special import ndtr, ndtri

        seen = numbers[~np.isnan(numbers)]
        unit = np.abs(seen).max(initial=0.0)  # squares of huge numbers would overflow
        spread = (seen / unit).std() * unit if unit else 0.0
        if not spread > 0:
            return cls(np.array([0.0, 1.0]) + seen[:1].sum(), np.array([0.0, 1.0]))
        line = cls(seen.mean() + np.array([0.0, spread]), np.array([0.0, 1.0]))
        if straight:
            return line
        seen.sort()
        reach = ndtri(0.5 / len(seen))
        places = ndtr(np.linspace(reach, -reach, _KNOTS)) * len(seen)
        values = np.unique(seen[places.astype(np.int64)])
        ranks = (seen.searchsorted(values, "left") + seen.searchsorted(values, "right")) / 2
        scores = ndtri(ranks / len(seen))
        if len(values) < 3 or np.corrcoef(values / unit, scores)[0, 1] > _ALREADY_NORMAL:
            return line
        return cls(values, scores)

    @property
    def straight(self) -> bool:
        return len(self.values) == 2

    def __call__(self, numbers: Floats) -> Floats:
        if self.straight:
            return (numbers - self.values[0]) / (self.values[1] - self.values[0])
        return np.interp(numbers, self.values, self.scores)

    def for_a_term(self) -> "NormalScores":
        """With flat ends, unless it is straight, since a term's last lines go on for ever.

        Those of a skewed column are steep, and a chain of nodes would multiply them.
        """
        if self.straight:
            return self
        width = self.values[-1] - self.values[0]
        values = np.r_[self.values[0] - width, self.values, self.values[-1] + width]
        return NormalScores(values, np.pad(self.scores, 1, "edge"))

    def inverse(self, scores: Floats) -> Floats:
        if self.straight:
            return self.values[0] + scores * (self.values[1] - self.values[0])
        return np.interp(scores, self.scores, self.values)


@dataclass(frozen=True, eq=False)
class Design:
    """How each variable becomes a block of columns: its number, if any, then its indicators.

    Matrices have a row for each such column, as `Rows` has for each variable.
    """

    variables: tuple[Variable, ...]
    levels: tuple[Ints, ...]
    """For each variable, the states that have an indicator."""
    references: Ints
    """For each variable, the state that has none: the commonest, or that of being a number."""
    scales: dict[int, NormalScores]
    """For each numeric variable, by its position among all."""

    @classmethod
    def of(cls, variables: Sequence[Variable], sample: Rows, straight: bool = False) -> "Design":
        """With `straight`, numbers are only centred and divided by their deviation."""
        most = int(np.clip(_MOST_COLUMNS // len(variables), 1, _MOST_LEVELS))
        levels, references = [], np.zeros(len(variables), np.int64)
        for v, (variable, codes) in enumerate(zip(variables, sample.codes)):
            if len(variable.states) == 1:
                levels.append(np.zeros(0, np.int64))
                continue
            counts = np.bincount(codes - np.int64(MISSING), minlength=len(variable.states) + 1)[1:]
            references[v] = 0 if variable.numeric else counts.argmax()
            counts[references[v]] = 0
            commonest = np.argsort(-counts, kind="stable")[:most]
            levels.append(commonest[counts[commonest] >= _LEAST_ROWS])
        numeric = [v for v, variable in enumerate(variables) if variable.numeric]
        numbers = () if sample.numbers is None else sample.numbers
        scales = {v: NormalScores.of(own, straight) for v, own in zip(numeric, numbers)}
        return cls(tuple(variables), tuple(levels), references, scales)

    def part(self, rows: Rows, kept: Ints) -> tuple["Design", Rows]:
        """The design and the rows of some variables, which are in rising order."""
        if len(kept) == len(self.variables):
            return self, rows
        variables, levels = zip(*((self.variables[v], self.levels[v]) for v in kept))
        scales = {i: self.scales[v] for i, v in enumerate(kept.tolist()) if v in self.scales}
        numbers = np.asarray(rows.numbers)[np.isin(self.numeric, kept)]
        design = Design(variables, levels, self.references[kept], scales)
        return design, Rows(rows.codes[kept], rows.weights, numbers=numbers)

    @cached_property
    def starts(self) -> Ints:
        """Where each variable's block begins, and where the last ends."""
        return offsets([len(own) + (v in self.scales) for v, own in enumerate(self.levels)])

    @cached_property
    def numeric(self) -> Ints:
        return np.array(list(self.scales), np.int64)

    @cached_property
    def owners(self) -> Ints:
        """The variable of each column, those of the curves included."""
        linear = np.arange(len(self.variables)).repeat(np.diff(self.starts))
        return np.append(linear, self.numeric.repeat(len(HINGES)))

    def matrix(
        self, rows: Rows, part: slice = slice(None), curves: bool = False, dtype: type = np.float64
    ) -> Array:
        """The blocks of some rows, with NaN in a gap; then with `curves` each number's hinges."""
        codes, linear = rows.codes[:, part], self.starts[-1]
        matrix = np.empty((len(self.owners) if curves else linear, codes.shape[1]), dtype)
        for j, (v, scale) in enumerate(self.scales.items()):
            assert rows.numbers is not None
            matrix[self.starts[v]] = scale(rows.numbers[j, part])
            if self.variables[v].words:
                matrix[self.starts[v], codes[v] > 0] = 0
        for v, levels in enumerate(self.levels):
            if len(levels):
                block = matrix[self.starts[v + 1] - len(levels) : self.starts[v + 1]]
                block[:] = codes[v] == levels.astype(np.int16)[:, None]
                block[:, codes[v] == MISSING] = np.nan
        if curves:
            bent = matrix[linear:].reshape(len(self.scales), len(HINGES), codes.shape[1])
            numbers = matrix[self.starts[self.numeric], None]
            np.subtract(numbers, HINGES[:, None].astype(dtype), out=bent)
            np.abs(bent, out=bent)
        return matrix

    def parts(self, rows: Rows) -> list[slice]:
        """Stretches of rows whose matrix is small."""
        step = max(_CELLS_AT_ONCE // max(len(self.owners), 1), 256)
        return threads.slices(len(rows), step)


def gram_of(matrix: Floats, weights: Floats | None) -> Floats:
    """Weighted sums of products of a constant 1 and the rows of `matrix`."""
    gram = np.empty((len(matrix) + 1, len(matrix) + 1))
    weighted = matrix if weights is None else matrix * weights
    gram[0, 0] = matrix.shape[1] if weights is None else weights.sum()
    gram[0, 1:] = gram[1:, 0] = weighted.sum(axis=1)
    gram[1:, 1:] = weighted @ matrix.T
    return gram


def covariances(grams: Floats) -> Floats:
    """From one Gram matrix or a stack of them; 0 where there are no rows."""
    totals = grams[..., :1, :1]
    moments = grams / np.where(totals > 0, totals, 1)
    return moments[..., 1:, 1:] - moments[..., 1:, :1] * moments[..., :1, 1:]


def design_gram(rows: Rows, design: Design, curves: bool) -> Floats:
    """The Gram matrix of a chunk. A gap stands at its column's mean in its stretch of rows."""
    size = 1 + (len(design.owners) if curves else design.starts[-1])
    gram = np.zeros((size, size))
    for part in design.parts(rows):
        matrix = design.matrix(rows, part, curves)
        if rows.codes[:, part].min() == MISSING:
            fill_with_means(matrix)
        gram += gram_of(matrix, None if rows.weights is None else rows.weights[part])
    return gram


def correlations(responses: Array, rows: Rows, design: Design) -> Floats:
    """[response, column of the design with its curves], to about five digits."""
    shares = (rows.cases / rows.cases.sum()).astype(np.float32)
    centred = responses - (responses @ shares)[:, None]
    spreads = np.sqrt(np.square(centred) @ shares)
    centred *= shares
    products = np.zeros((len(centred), len(design.owners)))
    means, squares = np.zeros((2, len(design.owners)))
    for part in design.parts(rows):
        matrix = design.matrix(rows, part, curves=True, dtype=np.float32)
        if rows.codes[:, part].min() == MISSING:
            fill_with_means(matrix)
        products += centred[:, part] @ matrix.T
        means += matrix @ shares[part]
        squares += np.square(matrix) @ shares[part]
    scales = np.outer(spreads, np.sqrt(np.maximum(squares - np.square(means), 1e-6)))
    return products / (scales + 1e-30)


def fill_with_means(matrix: Floats) -> None:
    gaps = np.isnan(matrix)
    matrix[gaps] = 0
    means = matrix.sum(axis=1) / np.maximum(matrix.shape[1] - gaps.sum(axis=1), 1)
    matrix += gaps * means[:, None]


def configurations(rows: Rows, design: Design, labels: Sequence[int]) -> tuple[Ints, int]:
    """Each row's place in a table over these labels, and the size of that table."""
    places, size = np.zeros(len(rows), np.int64), 1
    for v in labels:
        states = len(design.variables[v].states)
        places = places * states + rows.codes[v]
        size *= states
    return places, size


def scores_of(rows: Rows, design: Design, numbers: Sequence[int]) -> Floats:
    """Some numeric variables on their scales, with 0 for a word."""
    matrix = np.empty((len(numbers), len(rows)))
    for out, v, j in zip(matrix, numbers, design.numeric.searchsorted(numbers)):
        assert rows.numbers is not None
        out[:] = design.scales[v](rows.numbers[j])
        if design.variables[v].words:
            out[rows.codes[v] > 0] = 0
    return matrix


def grouped_grams(
    rows: Rows, design: Design, labels: Sequence[int], numbers: Sequence[int]
) -> Floats:
    """For each configuration of the labels, the Gram matrix of the numbers in complete rows."""
    matrix = scores_of(rows, design, numbers)
    if not len(labels):
        return gram_of(matrix, rows.weights)[None]
    places, size = configurations(rows, design, labels)
    grams = np.zeros((size, len(numbers) + 1, len(numbers) + 1))
    order = np.argsort(places.astype(np.min_scalar_type(size)), kind="stable")
    ends = offsets(np.bincount(places, minlength=size))
    matrix = matrix.take(order, axis=1)
    weights = None if rows.weights is None else rows.weights[order]
    for place in np.flatnonzero(np.diff(ends)):
        own = slice(ends[place], ends[place + 1])
        grams[place] = gram_of(matrix[:, own], None if weights is None else weights[own])
    return grams
