"""Transitions whose log odds are additive in covariates, and their M-step.

The terms are linear in their values, so a step's covariates become a row of a `design`, and all the
values one array of `weights`, with shape (the design's columns, states * states).
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import arrays, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats, Label
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Columns, Term
from beliefnet.graphical.wording import terms_as_rows
from beliefnet.temporal.hmm.emissions.base import SHOWN, slices_of
from beliefnet.temporal.hmm.inputs import Named, check_count, listed, variables_of

# Prior deviations, in log odds. They leave a clear effect as it is, and keep a perfect one finite.
_NUMBER = 10.0  # of a number's term, over the steps
_LABEL = 2.0  # of each label's offset
_MEAN = 0.01  # of a term's mean over the steps, which the transition matrix takes up instead
_FLAT = 1e-8  # added to the curvature, which is zero along a constant added to all the log odds


class Covariates(NamedTuple):
    """Terms with an output for each transition: from the first state to each, and so on."""

    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    lag: int = 0
    """0 if a step's covariates bear on the move into it, and 1 if on the move out of it."""

    @classmethod
    def of(cls, named: Named, given: Sequence[Term | Document], lag: int, size: int) -> Self:
        """From a user or a file. A term's parent that is not `named` is a number."""
        if not given and not listed(named):
            return cls((), (), checked_lag(lag))
        terms = tuple(Term(**term) if isinstance(term, dict) else term for term in given)
        if not all(isinstance(term, Term) and term.values.shape[-1] == size**2 for term in terms):
            raise ModelError(f"each term must be a Term with an output for all {size**2} moves")
        scores, known = cls((), terms).scores(size), {v.name: v for v in variables_of(named)}
        for name in known.keys() - set(scores.parents):
            raise ModelError(f"the covariate {name!r} has no term; give one in terms=")
        variables = variables_of([known.get(name, name) for name in scores.parents])
        scores.check(variables, "the transitions")
        return cls(variables, terms, checked_lag(lag))

    @classmethod
    def blank(cls, variables: Sequence[Variable], knots: Mapping[str, Any]) -> Self:
        """A term for each, which adds nothing yet: offsets for a label, and lines for a number."""
        terms = []
        for v in variables:
            own = {v.name: knots[v.name]} if v.numeric else None
            count = np.size(knots[v.name]) if v.numeric else len(v.states)
            terms.append(Term(v.name, np.zeros((count, 1)), own))
        check_count(sum(len(term.values) for term in terms), "covariates")
        return cls(tuple(variables), tuple(terms))

    def scores(self, size: int) -> Additive:
        return Additive(np.zeros(size**2), self.terms)

    def described(self, states: Sequence[Label]) -> str:
        """What the terms add to the log odds of each move against staying."""
        size = len(states)
        before, after = (places[:SHOWN] for places in np.nonzero(1 - np.eye(size)))
        moves, stays = before * size + after, before * (size + 1)
        odds = [t.with_values(t.values[..., moves] - t.values[..., stays]) for t in self.terms]
        _, *rows = terms_as_rows(Additive(np.zeros(len(moves)), tuple(odds)), self.variables)
        head = ["covariate", "at", *(f"{states[i]} to {states[j]}" for i, j in zip(before, after))]
        move = "out of" if self.lag else "into"
        title = f"a step's covariates add to the log odds of the move {move} it:"
        return f"{title}\n{text.columns([head, *rows])}"

    @property
    def _places(self) -> list[slice]:
        return slices_of(term.values[..., 0].size for term in self.terms)

    @property
    def weights(self) -> Floats:
        parts = [term.values.reshape(-1, term.values.shape[-1]) for term in self.terms]
        return np.vstack(parts) if parts else np.empty((0, 0))

    def with_weights(self, weights: Floats) -> tuple[Term, ...]:
        pairs = zip(self.terms, self._places)
        return tuple(
            t.with_values(weights[at].reshape(*t.values.shape[:-1], -1)) for t, at in pairs
        )

    def design(self, columns: Columns) -> Floats:
        """Shape (steps, weights). A term adds nothing where one of its parents is a gap."""
        parts = []
        for term in self.terms:
            unit = np.eye(term.values[..., 0].size).reshape(*term.values.shape[:-1], -1)
            part = Term.unchecked(term.parents, unit, term.knots)(columns)
            for name in term.parents:
                part[columns[name].codes < 0] = 0
            parts.append(part)
        return np.hstack(parts)

    def prior(self, design: Floats) -> "Prior":
        """For data of which this design is a sample. It does not depend on the units."""
        precision = np.zeros((design.shape[1],) * 2)
        for term, places in zip(self.terms, self._places):
            seen = design[design[:, places].any(axis=1), places]
            mean = seen.sum(axis=0) / max(len(seen), 1)
            shrinkage = np.eye(len(mean)) / _LABEL**2
            if term.knots:
                shrinkage = (seen - mean).T @ (seen - mean) / max(len(seen), 1) / _NUMBER**2
            precision[places, places] = shrinkage + np.outer(mean, mean) / _MEAN**2
        return Prior(precision, _with_constant(np.unique(design, axis=0)))


def checked_lag(lag: Any) -> int:
    if lag not in (0, 1):
        raise ModelError(f"covariate_lag must be 0 or 1, not {lag!r}")
    return int(lag)


class Prior(NamedTuple):
    """A Gaussian prior on each column of the weights."""

    precision: Floats
    usual: Floats
    """Shape (1 + weights, rows): a constant and the design, at values that the data have."""

    def log_density(self, weights: Floats) -> float:
        return -0.5 * float(np.sum(weights * (self.precision @ weights)))

    def maximised(
        self, transition: Floats, weights: Floats, sums: Sequence[Floats], smoothing: float
    ) -> tuple[Floats, Floats]:
        """A step of Newton's method on `statistics`, for the moves out of each state."""
        size, count = len(transition), 1 + len(weights)
        plain = transition[:, :, None]
        imagined = statistics(np.zeros((1, len(weights))), plain, np.where(plain > 0, smoothing, 0))
        gradient, curvature = sums[0] + imagined[0], sums[1] + imagined[1]
        gradient[:, :, 1:] -= (self.precision @ weights).T.reshape(size, size, -1)
        own = _FLAT * np.eye(count)
        own[1:, 1:] += self.precision
        for target in range(size):
            curvature[:, target, :, target] += own
        square = curvature.reshape(size, size * count, -1)
        change = np.linalg.solve(square, gradient.reshape(size, -1, 1)).reshape(gradient.shape)
        # The curvature grows by at most exp(the change in log odds), so a step this short gains.
        reach = np.ptp(change @ self.usual, axis=1).max(axis=1) + 1e-300
        change *= (np.log1p(reach) / reach)[:, None, None]
        moved = np.exp(arrays.log_softmax(arrays.log(transition) + change[:, :, 0]))
        return moved, weights + change[:, :, 1:].reshape(size**2, -1).T


def transitions_at(transition: Floats, weights: Floats, design: Floats) -> Floats:
    """Shape (from, to, steps)."""
    scores = (weights.T @ design.T).reshape(*transition.shape, len(design))
    scores += arrays.log(transition)[:, :, None]
    scores -= scores.max(axis=1, keepdims=True)
    odds = np.exp(scores, scores)
    return np.divide(odds, odds.sum(axis=1, keepdims=True), odds)


def statistics(design: Floats, transitions: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """The gradient[from, to, input] of the expected log-likelihood of these counts of moves, and
    its curvature[from, to, input, to, input]. The first input is a constant."""
    inputs, size = _with_constant(design), len(counts)
    expected = transitions * counts.sum(axis=1, keepdims=True)
    curvature = np.empty((size, size, len(inputs), size, len(inputs)))
    for source in range(size):
        weighted = expected[source][:, None] * inputs
        shares = (transitions[source][:, None] * inputs).reshape(size * len(inputs), -1)
        products = weighted.reshape(shares.shape) @ shares.T
        curvature[source] = -products.reshape(curvature.shape[1:])
        for target in range(size):
            curvature[source, target, :, target] += weighted[target] @ inputs.T
    return (counts - expected) @ inputs.T, curvature


def _with_constant(design: Floats) -> Floats:
    inputs = np.ones((1 + design.shape[1], len(design)))
    inputs[1:] = design.T
    return inputs
