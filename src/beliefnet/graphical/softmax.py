"""Multinomial logistic regression: a label whose log odds are additive in its parents."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.distribution import Distribution, States, floored_log
from beliefnet.graphical.wording import terms_as_rows

_SMALL_TABLE = 1 << 18  # entries; a larger one takes longer to write out than to answer without


class Softmax(Distribution):
    """Each parent adds a score to each state of the child, and the scores are log odds.

    - `name`, `states`, `parents`: as in `Table`.
    - `weights`: `weights[i][s]` holds the scores that parent i adds in its state s. For a parent
      that is a number, `weights[i]` holds the scores for each unit of it. For curves and pairs,
      give any number of `Term` objects instead.
    - `bias`: the scores that are always there; 0 by default.
    - `counts`: as in `Table`, with a row for the bias, then one for each row of each term.
    - `cases`: the weight of data behind the node, if it was learned along with its terms.
    """

    kind = "softmax"
    takes_numbers = extensible = True

    scores: Additive
    cases: float | None
    """The weight of data behind the node, if it was learned along with its terms."""

    @checks.public
    def __init__(
        self,
        name: str,
        states: States,
        weights: Sequence[ArrayLike | Term | Document],
        parents: Sequence[str],
        bias: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        cases: float | None = None,
    ) -> None:
        super().__init__(name, states, None, parents)
        size = len(self.states)
        terms = self._terms(weights)
        bias = np.zeros(size) if bias is None else bias
        always = arrays.numbers(bias, f"the bias of {name!r}", signed=True)
        if always.shape != (size,) or any(term.values.shape[-1] != size for term in terms):
            raise ModelError(
                f"{name!r} needs {size} scores in its bias, and in the weights for each state of "
                "each parent"
            )
        scores = Additive(always, terms)
        self._set(numbers=arrays.frozen(scores.rows), scores=scores)
        self._set(cases=None if cases is None else checks.number(cases, "cases"))
        self._set_counts(counts)

    def _terms(self, weights: Sequence[Any]) -> tuple[Term, ...]:
        if len(weights) and all(isinstance(item, Term | dict) for item in weights):
            return tuple(Term(**item) if isinstance(item, dict) else item for item in weights)
        if len(weights) not in (0, len(self.parents)):
            raise ModelError(
                f"{self.name!r} has {len(self.parents)} parents but {len(weights)} weights"
            )
        terms = []
        for parent, item in zip(self.parents, weights):
            what = f"the weights of {parent!r} on {self.name!r}"
            values = arrays.numbers(item, what, signed=True)
            terms.append(Term.line(parent, values) if values.ndim == 1 else Term(parent, values))
        return tuple(terms)

    @property
    def bias(self) -> Floats:
        """The score that each state always has."""
        return self.scores.bias

    @property
    def weights(self) -> tuple[Floats, ...]:
        """The values of each term."""
        return tuple(term.values for term in self.scores.terms)

    def log_likelihood(self, columns: Columns) -> Floats:
        """Of this variable in each row, for rows that observe it and its parents."""
        codes = columns[self.name].codes
        return arrays.log_softmax(self.scores(columns))[np.arange(len(codes)), codes]

    def check(self, parents: Sequence[Variable]) -> None:
        self.scores.check(parents, self.name)

    def is_tabular(self, parents: Sequence[Variable]) -> bool:
        return math.prod(self.shape(parents)) <= _SMALL_TABLE

    def dense(self, parents: Sequence[Variable]) -> Floats:
        if any(parent.numeric for parent in parents):
            raise ModelError(f"{self.name!r} depends on a number, so it has no table")
        arrays.check_table_size(self.name, self.shape(parents))
        return np.exp(arrays.log_softmax(self.scores.table(parents)))

    def free_parameters(self, parents: Sequence[Variable]) -> int:
        return self.scores.free_parameters * (len(self.states) - 1)

    def gradient(self, parents: Sequence[Variable], observed: Floats) -> tuple[float, Floats]:
        table = self.dense(parents).reshape(-1, len(self.states))
        expected = table * observed.reshape(table.shape).sum(axis=1, keepdims=True)
        slopes = self.information(parents, observed - expected.ravel())
        return float(observed @ floored_log(table.ravel())), slopes

    def information(self, parents: Sequence[Variable], observed: Floats) -> Floats:
        """For each score, the sum of the counts of the entries that it takes part in."""
        counts = observed.reshape(self.shape(parents))
        axes = list(range(counts.ndim))
        margins = [[], *([self.parents.index(p) for p in t.parents] for t in self.scores.terms)]
        return np.concatenate([np.einsum(counts, axes, [*m, axes[-1]]).ravel() for m in margins])

    def with_numbers(self, numbers: Floats, counts: ArrayLike | None = None) -> Self:
        twin = super().with_numbers(numbers, counts)
        twin._set(scores=self.scores.with_rows(twin.numbers))
        return twin

    def with_scores(self, scores: Additive, **changes: Any) -> Self:
        """With these scores, and any other `states`, `parents`, `counts` or `cases`."""
        kept: Document = {"states": self.variable, "parents": self.parents, "cases": self.cases}
        return type(self)(self.name, weights=scores.terms, bias=scores.bias, **kept | changes)

    def with_parent(self, parent: Variable) -> Self:
        parents = (parent.name, *self.parents)
        return self.with_scores(self.scores.with_parent(parent), parents=parents)

    def with_states(self, family: Sequence[Variable], counts: Floats) -> Self:
        """A parent's new state adds nothing. A new state of the child starts as rare as default
        smoothing would make it. Neither has more than that smoothing behind it."""
        *parents, child = family
        smoothing, added = 1 / len(child.states), (0, len(child.states) - len(self.states))
        cases = counts[0].sum() if self.cases is None else self.cases
        rare = np.logaddexp.reduce(self.bias) + math.log(smoothing / (cases + 1))
        scores = self.scores.with_states(parents, np.pad(self.bias, added, constant_values=rare))
        if self.counts is None and self.cases is not None:
            return self.with_scores(scores, states=child)
        behind = np.pad(counts[0], added, constant_values=smoothing)
        grown = self.with_numbers(counts).scores.with_states(parents, behind, smoothing)
        counts = self.with_scores(grown, states=child).numbers
        return self.with_scores(scores, states=child, counts=counts)

    def corrected(self, change: Additive, cases: float) -> "Softmax":
        """With this added to its scores."""
        return self.with_scores(self.scores.plus(change), cases=cases)

    def renamed(self, names: Mapping[str, str]) -> Self:
        return super().renamed(names)._copy(scores=self.scores.renamed(names))

    def describe(self, parents: Sequence[Variable]) -> str:
        head = ["term", "at", *(f"{self.name}={state}" for state in self.states)]
        return text.columns([head, *terms_as_rows(self.scores, parents)])

    def parameters(self) -> Document:
        terms = self.scores.terms
        weights: list[Any] = [term.to_dict() for term in terms]
        one_each = [term.parents for term in terms] == [(parent,) for parent in self.parents]
        if one_each and not any(term.knots for term in terms):
            weights = [term["values"] for term in weights]
        cases = {} if self.cases is None else {"cases": self.cases}
        return {"weights": weights, "bias": self.bias.tolist()} | cases
