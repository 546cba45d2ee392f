"""The answer to a query about a network that may have numbers."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefnet.core import text
from beliefnet.core.dates import DAY
from beliefnet.core.errors import BeliefnetError, UnknownName
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.inference.answers import Diagnostics, Marginal, Posterior
from beliefnet.inference.evidence import Given, as_range, finite_number
from beliefnet.inference.mixed.mixtures import Mixtures
from beliefnet.inference.mixed.records import Components, Marginals

_CLOSED_FORM = Diagnostics("variable-elimination")
_SHOWN = (0.05, 0.25, 0.5, 0.75, 0.95)  # the quantiles in a document
_SMOOTHING = 1e-4, 0.15  # deviations across which a density is taken: if exact, and if sampled
_ROUGH_HALVINGS = 12
_MOST_CELLS = 1 << 16  # components times points, at one time


class NumberMarginal:
    """The distribution of a number, or of a date in seconds since 1970.

    `mean` and `sd` are its mean and standard deviation. If the variable has words, all but
    `words` and `probability` are given that it is a number.
    """

    __slots__ = ("_answer", "_index", "mean", "sd")

    def __init__(self, answer: "MixedPosterior", index: int, mean: float, sd: float) -> None:
        self._answer = answer
        self._index = index
        self.mean = mean
        self.sd = sd

    @property
    def variable(self) -> Variable:
        """The variable that this is the distribution of."""
        return self._answer.model.domain[self._index]

    @property
    def words(self) -> Marginal:
        """The probability of each word that may stand in place of a number."""
        return Marginal(zip(self.variable.words, self._states[1:]))

    def quantile(self, p: ArrayLike) -> Any:
        """The least value at which `cdf` reaches p. It takes one probability, or an array."""
        levels = np.asarray(p)
        if levels.dtype.kind not in "iuf" or not ((levels > 0) & (levels < 1)).all():
            raise BeliefnetError(f"a quantile needs a probability between 0 and 1, not {p!r}")
        latent, scale = self._each(Mixtures.quantile, levels), self._scale
        return _plain(latent if scale is IDENTITY else scale(latent))

    def rough_quantile(self, levels: Floats) -> Floats:
        """As `quantile`, well enough for the ends of a picture, in a fifth of the time."""
        latent, scale = self._each(Mixtures.quantile, levels, _ROUGH_HALVINGS), self._scale
        return latent if scale is IDENTITY else scale(latent)

    def cdf(self, x: Any) -> Any:
        """The probability of a value up to x, that included. It takes one value, or an array."""
        values = np.asarray(x)
        if values.dtype.kind not in "iuf":
            numbers = [finite_number(self.variable, value) for value in values.ravel()]
            values = np.reshape(numbers, values.shape)
        return _plain(self._each(Mixtures.cdf, self._scale.between(values, values)[1]))

    def density(self, x: ArrayLike) -> Any:
        """The slope of `cdf` across a short interval around x. An atom shows as a spike."""
        width = max(self._scale.step, self.sd * _SMOOTHING[not self._answer.exact], 1e-300)
        return (self.cdf(np.add(x, width / 2)) - self.cdf(np.subtract(x, width / 2))) / width

    def probability(self, event: Any) -> float:
        """Of a `Between`, a word, or one value, which is 0 unless it is an atom or rounded."""
        variable = self.variable
        if code := variable.find(event):
            return self._states[code]
        span = as_range(event)
        bounds = span.bounds(variable) if span else [finite_number(variable, event)] * 2
        if self._states[0] == 0:
            return 0.0
        low, high = self._scale.between(*bounds)
        return self._states[0] * self._each(Mixtures.between, np.array(low), high).item()

    def __getitem__(self, word: str) -> float:
        if word not in self.variable.words:
            raise UnknownName(
                f"{self.variable.name!r} is a number, with no state {word!r}; ask for its .mean, "
                ".sd, .quantile(p), .cdf(x) or .probability(Between(low, high))"
            )
        return self.words[word]

    @property
    def _states(self) -> list[float]:
        return self._answer.probabilities[self._index]

    @property
    def _scale(self) -> Scale:
        """That of `_each`. A number that was given is on none."""
        scale = getattr(self._answer.model.distributions[self._index], "scale", None)
        return scale if scale and self._index in self._answer.mixtures else IDENTITY

    def _each(self, function: Callable[..., Floats], points: Floats, *rest: Any) -> Floats:
        """A function of the latent mixture, at each point."""
        point = Components(np.ones(1), np.array([self.mean]), np.zeros(1))
        parts = self._answer.mixtures.get(self._index, point)
        if np.isnan(self.mean) or not points.size:
            return np.full(points.shape, np.nan)
        size, found = len(parts.weights), []
        pieces = min(points.size, 1 + size * points.size // _MOST_CELLS)
        for piece in np.array_split(points.ravel(), pieces):
            owners, chosen = np.divmod(np.arange(size * len(piece)), size)
            copies = Mixtures(parts.take(chosen), owners, len(piece))
            found.append(function(copies, piece, *rest))
        return np.concatenate(found).reshape(points.shape)

    def to_dict(self) -> Document:
        """The mean, the deviation, five quantiles and any words, as plain values."""
        numbers = dict(zip(map(str, _SHOWN), self.quantile(_SHOWN).tolist()))
        document: Document = {"mean": self.mean, "sd": self.sd, "quantiles": numbers}
        if np.isnan(self.mean):
            document = dict.fromkeys(document)
        if self.variable.unit == "date":
            document["unit"] = "date"
        return document | ({"words": self.words} if self.variable.words else {})

    def summary(self, error: float = 0.0) -> str:
        """The mean, with any standard error, the deviation and the middle 90%."""
        if np.isnan(self.mean):
            return "not a number"
        show: Callable[[float], str]
        show, unit, size = self.variable.show, " days", DAY
        if self.variable.unit != "date":
            show, unit, size = partial(text.number, digits=6), "", 1
        if self.sd == 0:
            return show(self.mean)
        mean = show(self.mean) + (f" ± {text.number(error / size, 2)}{unit}" if error else "")
        low, high = map(show, self.quantile([0.05, 0.95]).tolist())
        return f"mean {mean}, sd {text.number(self.sd / size)}{unit}, 90% from {low} to {high}"

    def __repr__(self) -> str:
        words = (f"{word} {text.number(p, 6)}" for word, p in self.words.items())
        return "; ".join([self.summary(), *words])


class MixedPosterior(Posterior):
    """`posterior[variable]` is a `NumberMarginal` for a number, and a `Marginal` for a label."""

    model: BayesNet
    _targets: Sequence[int]

    def __init__(
        self,
        model: BayesNet,
        targets: Sequence[int],
        found: Marginals,
        given: Given,
        again: Callable[[], Marginals],
    ) -> None:
        """`again` repeats the question and keeps the mixtures, which most callers never need."""
        self.model, self._targets, self._given = model, targets, given
        self._found, self._again, self._labelled = found, again, None
        self.log_evidence = found.log_evidence.item()
        if found.log_evidence_errors is not None:
            self.log_evidence_error = found.log_evidence_errors.item()
        self.diagnostics = _CLOSED_FORM
        if not found.exact[0]:
            assert found.effective_samples is not None
            how = found.converged, found.samples, None, found.effective_samples.item()
            self.diagnostics = Diagnostics("importance-sampling", False, *how)

    @cached_property
    def mixtures(self) -> dict[int, Components]:
        """Of the numbers that were not given."""
        return self._again().mixtures

    @cached_property
    def probabilities(self) -> dict[int, list[float]]:
        """Of the states of each target, by its position."""
        return self._by_target(self._found.probabilities)

    def _marginals(self) -> dict[str, Any]:
        if self._labelled is None:
            means, sds = self._found.means[::-1, 0].tolist(), self._found.sds[::-1, 0].tolist()
            domain, named = self.model.domain, dict[str, Any]()
            for v in self._targets:
                variable = domain[v]
                if variable.numeric:
                    named[variable.name] = NumberMarginal(self, v, means.pop(), sds.pop())
                else:
                    named[variable.name] = Marginal(zip(variable.states, self.probabilities[v]))
            self._labelled = named
        return self._labelled

    @property
    def standard_errors(self) -> dict[str, Marginal] | None:
        """For sampling: of each probability; for a number, of its "mean" and of each word."""
        found = self._found
        if self.exact or found.probability_errors is None or found.mean_errors is None:
            return None
        means, named = iter(np.nan_to_num(found.mean_errors[:, 0]).tolist()), {}
        for v, errors in self._by_target(found.probability_errors).items():
            variable = self.model.domain[v]
            keys = variable.states
            if variable.numeric:
                keys, errors[0] = ("mean", *variable.words), next(means)
            named[variable.name] = Marginal(zip(keys, errors))
        return named

    def _by_target(self, states: Floats) -> dict[int, list[float]]:
        flat = iter(states[:, 0].tolist())
        return {v: list(islice(flat, len(self.model.all_states[v]))) for v in self._targets}

    def to_dict(self) -> Document:
        marginals = {n: m if isinstance(m, Marginal) else m.to_dict() for n, m in self.items()}
        return super().to_dict() | {"marginals": marginals}

    def _lines(self, name: str, marginal: Any, errors: Marginal | None) -> list[list[str]]:
        if isinstance(marginal, Marginal):
            return super()._lines(name, marginal, errors)
        summary = marginal.summary(errors["mean"] if errors else 0.0)
        return [[name, summary], *super()._lines("", marginal.words, errors)]


def _plain(values: Floats) -> Any:
    return values.item() if np.ndim(values) == 0 else values
