"""What a learner did, kept with the model that it returned."""

from dataclasses import asdict, dataclass, field
from typing import Any

from beliefnet.core import checks
from beliefnet.core.text import counted
from beliefnet.core.types import Document


@checks.public
@dataclass(frozen=True)
class Report:
    """How a model was learned."""

    method: str
    iterations: int = 1
    """Passes over the data, restarts included."""
    objective: float = 0.0
    """The final value of what was maximised, such as the log-likelihood plus the log prior."""
    converged: bool = True
    """False if learning stopped because it ran out of iterations."""
    trace: tuple[float, ...] = field(default=(), repr=False)
    """The objective at each accepted step of the winning run."""
    rows: int = 0
    notes: tuple[str, ...] = ()
    """What the user should know, such as the columns that were left out."""
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    """JSON values particular to the learner, such as its score and its candidates."""

    def __str__(self) -> str:
        passes = counted(self.iterations, "pass", "passes")
        rows = f" over {self.rows:,} rows" if self.rows else ""
        ending = "" if self.converged else "; NOT converged"
        head = f"{self.method}: {passes}{rows}, objective {self.objective:,.3f}{ending}"
        return "\n".join([head, *self.notes])

    def to_dict(self) -> Document:
        return asdict(self)

    @classmethod
    def from_dict(cls, document: Document) -> "Report":
        tuples: Document = {key: tuple(document[key]) for key in ("trace", "notes")}
        return cls(**document | tuples)
