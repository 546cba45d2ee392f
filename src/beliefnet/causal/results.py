"""An estimated effect, as users read it."""

from dataclasses import asdict, dataclass

from beliefnet.core import text
from beliefnet.core.types import Document, Label


@dataclass(frozen=True)
class Contrast:
    """One value of the treatment against the baseline, or one more unit of a number."""

    value: Label | None
    """The treatment's label; None for a number."""
    baseline: Label | None
    """The label that it is compared with; None for a number."""
    state: Label | None
    """The outcome's state whose probability changes; None for its mean."""
    group: Label | None
    """None for all the groups together."""
    estimate: float
    """The change in the outcome."""
    interval: tuple[float, float]
    """Its confidence interval."""
    error: float
    """The standard error."""
    means: tuple[float, float] | None
    """The outcome if everyone had the baseline, and if everyone had the value."""


@dataclass(frozen=True)
class Effect:
    """What setting one column would do to another, as `effect` estimated it."""

    treatment: str
    """The column that would be set."""
    outcome: str
    """The column that would change."""
    on: str
    """Whom it is for: "all" or "treated"."""
    by: str | None
    """The column that forms groups, if any."""
    level: float
    """Of the intervals."""
    contrasts: tuple[Contrast, ...]
    """One for each group, value and state. The first is for all groups together."""
    adjusted: tuple[str, ...]
    """The columns that were adjusted for."""
    mediators: tuple[str, ...]
    """Those of a front door; empty for a back door."""
    poor_overlap: bool
    """Whether few rows that are alike came by different treatments."""
    rows: int
    """How many were used."""
    notes: tuple[str, ...]
    """What was assumed, or is in doubt."""

    @property
    def estimate(self) -> float:
        """That of the first contrast."""
        return self.contrasts[0].estimate

    @property
    def interval(self) -> tuple[float, float]:
        """That of the first contrast."""
        return self.contrasts[0].interval

    @property
    def error(self) -> float:
        """The standard error of the first contrast."""
        return self.contrasts[0].error

    @property
    def means(self) -> tuple[float, float] | None:
        """Those of the first contrast."""
        return self.contrasts[0].means

    def to_dict(self) -> Document:
        """The fields, as JSON values."""
        first = {"estimate": self.estimate, "interval": self.interval, "error": self.error}
        return first | {"means": self.means} | asdict(self)

    def __str__(self) -> str:
        whom = "the treated" if self.on == "treated" else "everyone"
        lines = [f"The effect of {self.treatment} on {self.outcome}, for {whom}"]
        if self.mediators:
            lines.append(f"through the front door {', '.join(self.mediators)}")
        lines.append(f"adjusted for {', '.join(self.adjusted) or 'nothing'}")
        head = [self.treatment, "outcome", "effect", f"{self.level * 100:g}% interval"]
        head += ["from", "to"] if self.means else []
        rows: list[list[object]] = [[self.by, *head], *map(self._cells, self.contrasts)]
        table = text.columns(row if self.by else row[1:] for row in rows)
        return "\n".join([*map(text.plain, lines), table, *map(text.plain, self.notes)])

    def _cells(self, one: Contrast) -> list[object]:
        group = "all" if one.group is None else str(one.group)
        change = "one more" if one.value is None else f"{one.value} against {one.baseline}"
        measure = "mean" if one.state is None else f"P({one.state})"
        low, high = map(text.number, one.interval)
        means = map(text.number, one.means or ())
        return [group, change, measure, text.number(one.estimate), f"{low} to {high}", *means]
