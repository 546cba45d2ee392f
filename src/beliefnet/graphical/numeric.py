"""A number given its parents: a normal latent point with an additive mean, seen through a scale."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Column, Columns
from beliefnet.graphical.distribution import Distribution, variable_of
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.graphical.wording import terms_as_rows


class Range(NamedTuple):
    """The values of a parent on which a node was learned. Outside them, its mean is a guess."""

    low: float
    high: float
    sd: float
    """Of that guess, at a whole range from the data or more. Nearer, it is in proportion."""

    @classmethod
    def of(cls, seen: Floats, span: float, most: float) -> "Range":
        """For a parent whose terms move the mean by `span` over the values that were `seen`.

        Past the data, its slope is taken to be wrong by as much as it is steep. Terms that offset
        each other can be far steeper than their sum, whose span is therefore the `most`.
        """
        return cls(float(seen.min()), float(seen.max()), float(min(span, most)))

    def added_sd(self, column: Column) -> Floats:
        numbers = np.asarray(column.numbers)
        outside = np.maximum(self.low - numbers, numbers - self.high) / (self.high - self.low)
        return np.where(column.codes == 0, self.sd * outside.clip(0, 1), 0)

    def covering(self, column: Column) -> "Range":
        numbers = np.asarray(column.numbers)[column.codes == 0]
        low, high = numbers.min(initial=self.low), numbers.max(initial=self.high)
        return Range(float(low), float(high), self.sd)


class Numeric(Distribution):
    """A number that may be skewed, bounded, rounded or mostly one value, as `learn` makes them.

    A latent point is drawn from a normal distribution, and the value is `scale` of that point.
    Past 5.7 deviations the density falls only as their square, so that a stray value, such as a
    typing slip, says little about the parents. Those tails hold 4 parts in ten million.

    - `name`, `parents`: as in `Table`.
    - `variable`: a numeric `Variable`, which has any words.
    - `mean`, `log_sd`: of the latent point. Each is a constant, or `{"bias": [b], "terms": [...]}`
      with each term as `Term.to_dict` gives it.
    - `scale`: `{"latent": [...], "values": [...]}`, the points of a rising line; or None.
    - `word_scores`: if there are words, the log odds of a number and of each word.
    - `cases`: the weight of data behind the node, if it is known.
    - `ranges`: `[low, high, sd]` for some of the numbers that the mean reads. Outside `low` and
      `high` the latent point gains a further error, whose deviation rises to `sd` at a distance
      of `high - low`. Of several such errors, the largest counts.
    """

    kind = "numeric"
    takes_numbers = gives_numbers = extensible = True
    strays = True
    """Whether it has the power tails."""

    mean: Additive
    log_sd: Additive
    scale: Scale | None
    """None if the value is the latent point itself."""
    word_scores: Additive | None
    cases: float | None
    """The weight of data behind the node, if it is known."""
    ranges: Mapping[str, Range] = {}

    @checks.public
    def __init__(
        self,
        name: str,
        variable: Variable,
        parents: Sequence[str],
        mean: Additive | Document | float,
        log_sd: Additive | Document | float,
        scale: Scale | Document | None = None,
        word_scores: Additive | Document | None = None,
        cases: float | None = None,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__(name, variable_of(name, variable), None, parents)
        if not isinstance(scale, Scale | dict | None):
            raise ModelError(f"the scale of {name!r} must have latent points and values")
        if word_scores is not None:
            word_scores = Additive.of(word_scores, f"the scores of the words of {name!r}")
        self._set(
            mean=Additive.of(mean, f"the mean of {name!r}"),
            log_sd=Additive.of(log_sd, f"the log deviation of {name!r}"),
            scale=Scale(**scale) if isinstance(scale, dict) else scale,
            word_scores=word_scores,
            cases=None if cases is None else checks.number(cases, "cases"),
        )
        self._set(ranges=self._checked_ranges({} if ranges is None else ranges))
        choices = 1 if word_scores is None else len(word_scores.bias)
        if (len(self.mean.bias), len(self.log_sd.bias), choices) != (1, 1, len(self.states)):
            raise ModelError(
                f"{name!r} needs one mean, one deviation and, if it has words, a score for a "
                "number and for each of them"
            )

    def _checked_ranges(self, given: Mapping[str, Sequence[float]]) -> dict[str, Range]:
        what = f"the ranges of {self.name!r}"
        numbers = {name for term in self.mean.terms for name in term.knots}
        if not isinstance(given, Mapping) or not numbers.issuperset(given):
            raise ModelError(f"{what} must be given by the names of numbers that its mean reads")
        ranges = {}
        for name, own in given.items():
            values = arrays.numbers(own, what, signed=True)
            if values.shape != (3,) or values[0] >= values[1] or values[2] < 0:
                raise ModelError(f"{what} each need a low, a greater high and a deviation")
            ranges[name] = Range(*values.tolist())
        return ranges

    @property
    def parts(self) -> dict[str, Additive]:
        """The additive models, by the names of their arguments."""
        words = {} if self.word_scores is None else {"word_scores": self.word_scores}
        return {"mean": self.mean, "log_sd": self.log_sd} | words

    @property
    def only_value(self) -> tuple[int, float] | None:
        """The code and the number, if it can take no other value, as after an intervention."""
        if self.parents or self.scale is not None:
            return None
        scores = np.zeros(1) if self.word_scores is None else self.word_scores.bias
        codes = np.flatnonzero(np.exp(scores - scores.max())).tolist()
        if len(codes) > 1 or np.exp(self.log_sd.bias[0]) > 0:
            return None
        return codes[0], np.nan if codes[0] else self.mean.bias[0]

    def latent(self, columns: Columns) -> tuple[Floats, Floats]:
        """The mean and the deviation of the latent point, in rows that observe the parents."""
        mean, sd = self.mean(columns)[:, 0], np.exp(self.log_sd(columns)[:, 0])
        added = [own.added_sd(columns[name]) for name, own in self.ranges.items()]
        return mean, np.hypot(sd, np.max(added, axis=0)) if added else sd

    def furthest(self, row: Columns) -> tuple[str, float]:
        """The parent in this one row that adds most error by lying outside its range, and that."""
        added = {n: float(own.added_sd(row[n])[0]) for n, own in self.ranges.items() if n in row}
        return max(added.items(), key=itemgetter(1), default=("", 0.0))

    def log_likelihood(self, columns: Columns) -> Floats:
        """Of this variable in each row, for rows that observe it and its parents."""
        codes, numbers = columns[self.name]
        assert numbers is not None
        logs = (self.scale or IDENTITY).log_likelihood(numbers, *self.latent(columns), self.strays)
        if self.word_scores is None:
            return logs
        chosen = arrays.log_softmax(self.word_scores(columns))[np.arange(len(codes)), codes]
        return chosen + np.where(codes == 0, logs, 0)

    def check(self, parents: Sequence[Variable]) -> None:
        for part in self.parts.values():
            part.check(parents, self.name)

    def dense(self, parents: Sequence[Variable]) -> Floats:
        raise ModelError(f"{self.name!r} is a number, so it has no table")

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        free = self.mean.free_parameters + self.log_sd.free_parameters
        if self.word_scores is not None:
            free += self.word_scores.free_parameters * len(self.variable.words)
        return free + (0 if self.scale is None else len(self.scale.latent) - 2)

    def with_parent(self, parent: Variable) -> Self:
        parts = {key: part.with_parent(parent) for key, part in self.parts.items()}
        return self._copy(parents=(parent.name, *self.parents), **parts)

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """A parent's new state adds nothing."""
        parts = {key: part.with_states(family, part.bias) for key, part in self.parts.items()}
        return self._copy(**parts)

    def changed(self, **arguments: Any) -> "Numeric":
        """A `Numeric` with these of its arguments in place of this one's."""
        own: Document = {"parents": self.parents, "scale": self.scale, "cases": self.cases}
        own |= {**self.parts, "ranges": self.ranges}
        return Numeric(self.name, self.variable, **(own | arguments))

    def corrected(self, change: Additive, cases: float) -> "Numeric":
        """With this added to its latent mean."""
        return self.changed(mean=self.mean.plus(change), cases=cases)

    def widened(self, log_factor: float) -> "Numeric":
        """With this added to its log deviation."""
        return self.changed(log_sd=self.log_sd._replace(bias=self.log_sd.bias + log_factor))

    def without_strays(self) -> Self:
        """With normal tails, for working out likelihoods. Saving does not keep that."""
        return self._copy(strays=False)

    def covering(self, columns: Columns) -> "Numeric":
        """With ranges that take in these rows, which it is to learn from."""
        ranges = {name: own.covering(columns[name]) for name, own in self.ranges.items()}
        return self._copy(ranges=ranges)

    def renamed(self, names: Mapping[str, str]) -> Self:
        parts = {key: part.renamed(names) for key, part in self.parts.items()}
        ranges = {names.get(name, name): own for name, own in self.ranges.items()}
        return super().renamed(names)._copy(**parts, ranges=ranges)

    def describe(self, parents: Sequence[Variable]) -> str:
        rows = terms_as_rows(self.mean, parents)
        blocks = [text.columns([["term", "at", "latent mean"], *rows])]
        rows = terms_as_rows(self.log_sd, parents)
        blocks.append(text.columns([["term", "at", "log deviation"], *rows]))
        if self.ranges:
            show = {parent.name: parent.show for parent in parents}
            rows = ([n, show[n](r.low), show[n](r.high), r.sd] for n, r in self.ranges.items())
            blocks.append(text.columns([["range", "low", "high", "most added deviation"], *rows]))
        if self.word_scores is not None:
            rows = terms_as_rows(self.word_scores, parents)
            blocks.append(text.columns([["term", "at", *self.states], *rows]))
        if self.scale is not None:
            values = map(self.variable.show, self.scale.values.tolist())
            blocks.append(text.columns([["latent", self.name], *zip(self.scale.latent, values)]))
        return "\n\n".join(blocks)

    def parameters(self) -> Document:
        parts = {key: part.to_dict() for key, part in self.parts.items()}
        scale = {} if self.scale is None else {"scale": self.scale.to_dict()}
        ranges = {name: list(own) for name, own in self.ranges.items()}
        return parts | scale | {"cases": self.cases} | ({"ranges": ranges} if ranges else {})
