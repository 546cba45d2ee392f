"""A number given its parents: a normal latent point with an additive mean, seen through a scale."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from beliefnet.core import arrays, checks, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import Document, Floats
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Additive, Columns
from beliefnet.graphical.distribution import Distribution, variable_of
from beliefnet.graphical.scale import IDENTITY, Scale
from beliefnet.graphical.wording import terms_as_rows


class Numeric(Distribution):
    """A number that may be skewed, bounded, rounded or mostly one value, as `learn` makes them.

    A latent point is drawn from a normal distribution, and the value is `scale` of that point.

    - `name`, `parents`: as in `Table`.
    - `variable`: a numeric `Variable`, which has any words.
    - `mean`, `log_sd`: of the latent point. Each is a constant, or `{"bias": [b], "terms": [...]}`
      with each term as `Term.to_dict` gives it.
    - `scale`: `{"latent": [...], "values": [...]}`, the points of a rising line; or None.
    - `word_scores`: if there are words, the log odds of a number and of each word.
    - `cases`: the weight of data behind the node, if it is known.
    """

    kind = "numeric"
    takes_numbers = gives_numbers = extensible = True

    mean: Additive
    log_sd: Additive
    scale: Scale | None
    """None if the value is the latent point itself."""
    word_scores: Additive | None
    cases: float | None
    """The weight of data behind the node, if it is known."""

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
        choices = 1 if word_scores is None else len(word_scores.bias)
        if (len(self.mean.bias), len(self.log_sd.bias), choices) != (1, 1, len(self.states)):
            raise ModelError(
                f"{name!r} needs one mean, one deviation and, if it has words, a score for a "
                "number and for each of them"
            )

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
        return self.mean(columns)[:, 0], np.exp(self.log_sd(columns)[:, 0])

    def log_likelihood(self, columns: Columns) -> Floats:
        """Of this variable in each row, for rows that observe it and its parents."""
        codes, numbers = columns[self.name]
        assert numbers is not None
        logs = (self.scale or IDENTITY).log_likelihood(numbers, *self.latent(columns))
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

    def corrected(self, change: Additive, cases: float) -> "Numeric":
        """With this added to its latent mean."""
        parts = self.mean.plus(change), self.log_sd, self.scale, self.word_scores
        return Numeric(self.name, self.variable, self.parents, *parts, cases)

    def renamed(self, names: Mapping[str, str]) -> Self:
        parts = {key: part.renamed(names) for key, part in self.parts.items()}
        return super().renamed(names)._copy(**parts)

    def describe(self, parents: Sequence[Variable]) -> str:
        rows = terms_as_rows(self.mean, parents)
        blocks = [text.columns([["term", "at", "latent mean"], *rows])]
        rows = terms_as_rows(self.log_sd, parents)
        blocks.append(text.columns([["term", "at", "log deviation"], *rows]))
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
        return parts | scale | {"cases": self.cases}
