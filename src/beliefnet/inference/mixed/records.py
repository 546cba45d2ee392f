"""What goes into the mixed engine and what comes out. Every array has its rows on the last axis."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.types import Array, Bools, Codes, Floats, Ints


class Evidence(NamedTuple):
    """What some rows observe. One case is one row."""

    codes: Codes
    """(variables, rows). A numeric variable has 0 for a number, k for a word, or MISSING."""
    numbers: Floats
    """(numeric variables, rows). NaN under the code 0 is a number that is not known exactly."""
    likelihood: Floats | None = None
    """A weight for every state of every variable, laid end to end, the same in all rows."""
    ranges: Floats | None = None
    """(numeric variables, 2): closed bounds, the same in all rows, or -inf and inf. They hold in
    the rows where the variable has the code 0 and the number NaN."""

    @classmethod
    def of(cls, codes: Codes, numbers: Floats | None) -> Self:
        """From encoded rows, which hold no numbers if no variable is numeric."""
        return cls(codes, np.empty((0, codes.shape[1])) if numbers is None else numbers)

    def take(self, rows: Ints) -> Self:
        return self._replace(codes=self.codes.take(rows, 1), numbers=self.numbers.take(rows, 1))


class Effort(NamedTuple):
    """How rows with no closed form are sampled."""

    samples: int | None = None
    """For each row. None leaves it to the sampler."""
    seed: int | None = 0


class Question(NamedTuple):
    wanted: tuple[int, ...]
    """Positions in the domain."""
    levels: tuple[float, ...] = ()
    """Of the quantiles."""
    log_evidence: bool = True
    """If not, that holds only -inf for an impossible row, and anything finite for the others."""
    mixtures: bool = False
    """Whether to keep the whole distribution of each wanted number. For one row only."""
    one_case: bool = False
    """Whether closed forms may take the time that one case deserves, shared among the rows.
    If not, a row's answer does not depend on how many others there are."""


class Components(NamedTuple):
    """A number as a mixture of normals on its latent scale. A sample has deviations of zero."""

    weights: Floats
    means: Floats
    sds: Floats
    cuts: Floats | None = None
    """(components, 3): a standard normal, correlated by [0] with this one, lies from [1] to [2]."""

    def take(self, chosen: Array) -> "Components":
        cuts = None if self.cuts is None else self.cuts[chosen]
        return Components(self.weights[chosen], self.means[chosen], self.sds[chosen], cuts)


@dataclass
class Marginals:
    """Moments and quantiles are given that the value is a number, and NaN if it cannot be one.

    An impossible row has a log evidence of -inf, and NaN everywhere else.
    """

    log_evidence: Floats
    """(rows,). Numbers count by their density."""
    probabilities: Floats
    """(states of the wanted variables, rows). A numeric one has "a number", then its words."""
    means: Floats
    """(wanted numbers, rows), in the order in which they are wanted."""
    sds: Floats
    quantiles: Floats
    """(wanted numbers, levels, rows)."""
    exact: Bools
    """(rows,)."""
    probability_errors: Floats | None = None
    """Standard errors, zero where exact; None if every row is."""
    mean_errors: Floats | None = None
    log_evidence_errors: Floats | None = None
    effective_samples: Floats | None = None
    """(rows,), and infinite where exact."""
    samples: int = 0
    """The most that any row took."""
    converged: bool = True
    """Whether sampling reached its tolerance in every row."""
    mixtures: dict[int, Components] = field(default_factory=dict)
    """By position in the domain."""


class Draws(NamedTuple):
    """Completed rows: the copies of the first row, then those of the second, and so on.

    The copies of an impossible row keep their gaps.
    """

    codes: Codes
    numbers: Floats
    log_evidence: Floats
    """One for each row, not for each copy; and so is `exact`."""
    exact: Bools
    converged: bool = True
    """Whether every sampled row had enough effective samples for its copies."""


class Moments(NamedTuple):
    """Weighted sums over the rows that are `exact`, possible, and observe at or below a family."""

    log_evidence: Floats
    """NaN where a row has no closed form."""
    exact: Bools
    families: list[Floats | None]
    """For a tabular node, expected counts, laid out as its `entries`. For a Normal, an axis for
    each label parent, then the expected outer product of (1, numeric parents, itself), each
    number less its centre. None for any other node."""
