"""What a program answers with."""

from dataclasses import dataclass

import numpy as np

from beliefnet.core import text
from beliefnet.core.types import MISSING, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.evaluation import metrics
from beliefnet.relational.mixing import Beliefs, Mixture, hazard
from beliefnet.relational.syntax import NOISY_OR


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions of known targets, each made without its own value."""

    variable: Variable
    probabilities: Floats
    """(cases, states)."""
    truth: Ints
    """The position of each case's true state, or MISSING for a label that it never saw."""
    fold: Ints

    @property
    def ranks(self) -> Floats:
        """How many cases have their true value ranked first, second, ...; ties are shared."""
        seen = self.truth != MISSING
        return metrics.rank_histogram(self.probabilities[seen], self.truth[seen])

    @property
    def mean_reciprocal_rank(self) -> float:
        """A label that the program never saw has no rank, and counts as 0."""
        share = float((self.truth != MISSING).mean())
        return share and share * metrics.mean_reciprocal_rank(self.ranks)

    def __str__(self) -> str:
        ranks = [f"{count:,.1f}".removesuffix(".0") for count in self.ranks[:12]]
        table = text.columns([["rank", *range(1, len(ranks) + 1)], ["cases", *ranks]])
        return f"{table}\nmean reciprocal rank {self.mean_reciprocal_rank:.4f}"


@dataclass(frozen=True)
class Share:
    """One instance's part in an answer."""

    statement: int
    """The statement's position in `Program.statements`."""
    binding: dict[str, str | None]
    """The object that each variable stands for."""
    influents: dict[str, str | None]
    """Each influent's value; None where it is unknown."""
    share: float


@dataclass(frozen=True)
class Explanation:
    """Why a target may have a value. The shares of the statements and the background sum to 1."""

    target: str
    value: Label
    probability: float
    statements: dict[int, float]
    """Each statement's share, by its position in `Program.statements`."""
    instances: tuple[Share, ...]
    """Largest share first."""
    background: float
    """The share of the leak; or 1 if no statement has an instance."""

    def __str__(self) -> str:
        def listed(values: dict[str, str | None]) -> str:
            return ", ".join(f"{k}={'?' if v is None else v}" for k, v in values.items())

        rows = []
        for statement, share in self.statements.items():
            rows.append([f"{share:6.1%}", f"statements[{statement}]", ""])
            own = [item for item in self.instances if item.statement == statement]
            for item in own[:10]:
                rows.append(
                    ["", f"{item.share:6.1%}  {listed(item.binding)}", listed(item.influents)]
                )
            rows += [["", f"and {len(own) - 10:,} more", ""]] * (len(own) > 10)
        rows += [[f"{self.background:6.1%}", "background", ""]] * (self.background > 0)
        head = text.plain(f"P({self.target} = {self.value}) = {self.probability:.4g}")
        return f"{head}\n{text.columns(rows)}"


def shares(mixture: Mixture, beliefs: Beliefs, state: int) -> tuple[list[Floats], float]:
    """For a mixture of one case: each statement's instances' shares, and the background's.

    A mean divides the state's probability among its parts. Noisy-OR divides -log P(off).
    """
    block, weights = mixture.block, mixture.parameters.weights
    noisy, parts = block.rule == NOISY_OR, []
    for index, (statement, choices) in enumerate(zip(block.statements, mixture.choices)):
        each, whole = choices.each(beliefs), mixture.statement(index, beliefs)[0]
        within = hazard(each) if statement.rule == NOISY_OR else each[:, int(noisy) or state]
        across = hazard(whole) if noisy else weights[index] * whole[state]
        parts.append(np.minimum(across, 1e300) * within / within.sum())
    background = float(hazard(weights)) if noisy else float(not any(map(len, parts)))
    total = background + sum(part.sum() for part in parts)
    return [part / total for part in parts], float(background / total)
