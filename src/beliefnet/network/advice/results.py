"""What advice returns."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from beliefnet.core import dates, text
from beliefnet.core.dates import DAY
from beliefnet.core.errors import listing, unknown
from beliefnet.core.types import Document, Label

_MOST_LINES = 15  # of contributions, or of findings


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Mapping[Any, float]):
    """Options and their scores, the best first."""

    subject: str
    """What is ranked."""
    measure: str
    """What the scores are."""
    scores: dict[Any, float]
    errors: dict[Any, float] | None = None
    """If the scores were sampled, their standard errors."""
    unit: str = "number"
    """Or "date", if the scores are seconds since 1970."""
    by: str | None = None
    """For a recommendation: "intervention" or "conditioning"."""
    adjusted: tuple[str, ...] = ()
    """The variables that an intervention leaves as they were, though they go with the options."""
    notes: tuple[str, ...] = ()
    tied: bool = False
    """Whether the network holds nothing to choose by."""
    interval: float | None = None
    intervals: dict[Any, tuple[float, float]] | None = None
    """The ends of each score, at the level `interval`."""

    @property
    def best(self) -> Any:
        """The first option, or None if there are none or they are `tied`."""
        return None if self.tied else next(iter(self.scores), None)

    @property
    def exact(self) -> bool:
        """Whether the scores were found without sampling."""
        return self.errors is None

    def __getitem__(self, option: Any) -> float:
        if option not in self.scores:
            raise unknown("option", option, self.scores)
        return self.scores[option]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.scores)

    def __len__(self) -> int:
        return len(self.scores)

    def to_dict(self) -> Document:
        """What the command prints with `--json`."""
        ranking = [{"option": option, "score": score} for option, score in self.items()]
        for entry, error in zip(ranking, (self.errors or {}).values()):
            entry["error"] = error
        for entry, ends in zip(ranking, (self.intervals or {}).values()):
            entry["interval"] = ends
        head: Document = {"subject": self.subject, "measure": self.measure}
        if self.by:
            head |= {"by": self.by, "adjusted": self.adjusted, "notes": self.notes}
            head |= {"tied": self.tied, "interval": self.interval}
        return head | {"ranking": ranking, "exact": self.exact}

    def __repr__(self) -> str:
        rows = [[self.subject, self.measure]]
        for option, score in self.items():
            name = ", ".join(map(str, option)) if isinstance(option, tuple) else str(option)
            error = self.errors[option] if self.errors else 0.0
            rows.append([name, value_text(score, self.unit, error)])
        if self.interval and self.intervals:
            rows[0].append(f"{100 * self.interval:g}% interval")
            for row, ends in zip(rows[1:], self.intervals.values()):
                row.append(" to ".join(value_text(end, self.unit) for end in ends))
        lines = [text.columns(rows)]
        if self.by:
            held = f", adjusted for {listing(self.adjusted)}" if self.adjusted else ""
            lines += [f"by {self.by}{held}", *self.notes]
        return "\n".join(lines if self.exact else [*lines, "APPROXIMATE, by sampling"])


@dataclass(frozen=True)
class Finding:
    """What one piece of evidence did, given all the others."""

    variable: str
    without: float
    """The answer had this been left unobserved."""
    change: float
    """The answer, less `without`. It is 0 if it cannot be told from the noise of sampling."""
    error: float = 0.0
    """The standard error of `change`."""


@dataclass(frozen=True)
class Sensitivity:
    """How the answer depends on the table entry P(variable = state | parents)."""

    variable: str
    state: Label
    parents: dict[str, Label]
    probability: float
    slope: float
    """The answer's derivative by this entry, while the rest of its row keeps its proportions."""

    def __str__(self) -> str:
        given = ", ".join(f"{name}={state}" for name, state in self.parents.items())
        event = f"{self.variable}={self.state}"
        return f"P({event} | {given})" if given else f"P({event})"


@dataclass(frozen=True)
class Contribution:
    """What one parent adds to an answer, or what several add beyond their own contributions."""

    parents: dict[str, str]
    """Each with its value, as text."""
    amount: float

    def __str__(self) -> str:
        return " & ".join(f"{name}={value}" for name, value in self.parents.items())


@dataclass(frozen=True)
class Contributions:
    """An additive node's answer as a sum: `baseline`, each of `terms` and `rest` make `total`."""

    scale: str
    """What is added up: the log odds of a label's state, or the mean of a number."""
    baseline: float
    """The answer if every term took its average."""
    terms: tuple[Contribution, ...]
    """Those whose parents are known, the largest first."""
    rest: float
    """What is due to the `unknown` parents, and to findings that are not parents."""
    total: float
    unknown: tuple[str, ...]

    def summands(self) -> list[tuple[str, float]]:
        """What leads from the baseline to the total, with the smallest of many terms as one."""
        found = [(str(term), term.amount) for term in self.terms]
        if len(found) > _MOST_LINES:
            others = [amount for _, amount in found[_MOST_LINES - 1 :]]
            found[_MOST_LINES - 1 :] = [(f"{len(others)} smaller terms", sum(others))]
        if self.rest:
            unknown = text.counted(len(self.unknown), "unknown parent")
            found.append((f"{unknown}, and the rest" if self.unknown else "the rest", self.rest))
        return found


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a probability, or a number's mean, is what it is. Lists have the largest effect first."""

    target: str
    state: Label | None
    """None if a mean is explained. A range is given as text."""
    answer: float
    """P(target = state | evidence), or the mean."""
    prior: float
    """The answer with no evidence."""
    findings: tuple[Finding, ...]
    sensitivities: tuple[Sensitivity, ...] = ()
    """For a network of tables."""
    contributions: Contributions | None = None
    """For a target that is an additive node."""
    exact: bool = True
    """Whether `answer`, `prior` and `findings` were all found without sampling."""
    error: float = 0.0
    """The standard error of `answer`."""
    unit: str = "number"
    """Or "date", if the answers are seconds since 1970."""

    @property
    def probability(self) -> float | None:
        """The `answer`, unless that is a mean."""
        return None if self.state is None else self.answer

    @property
    def headline(self) -> str:
        mean = self.state is None
        asked = f"The mean of {self.target}" if mean else f"P({self.target}={self.state})"
        answer = value_text(self.answer, self.unit, self.error)
        prior = value_text(self.prior, self.unit)
        return f"{text.plain(asked)} is {answer}; with no evidence, {prior}"

    def to_dict(self) -> Document:
        """What `explain --json` prints."""
        return asdict(self) | {"probability": self.probability}

    def __repr__(self) -> str:
        parts, unit = [self.headline], self.unit
        if sums := self.contributions:
            rows = [["contribution", sums.scale], ["baseline", value_text(sums.baseline, unit)]]
            rows += [[name, change_text(amount, unit)] for name, amount in sums.summands()]
            parts.append(text.columns([*rows, ["total", value_text(sums.total, unit)]]))
        if self.findings:
            rows = [
                [f.variable, value_text(f.without, unit), change_text(f.change, unit, f.error)]
                for f in self.findings[:_MOST_LINES]
            ]
            parts.append(text.columns([["finding", "without it", "change"], *rows]))
            if len(self.findings) > _MOST_LINES:
                parts[-1] += f"\nand {len(self.findings) - _MOST_LINES:,} more, in `findings`"
        if self.sensitivities:
            entries = [
                [str(s), s.probability, change_text(s.slope, "number")] for s in self.sensitivities
            ]
            parts.append(text.columns([["table entry", "value", "slope"], *entries]))
        if not self.exact:
            parts.append("APPROXIMATE, by sampling; a change that may be only noise is given as 0")
        return "\n\n".join(parts)


def value_text(value: float, unit: str, error: float = 0.0) -> str:
    shown = dates.iso(round(value)) if unit == "date" else text.number(value)
    return shown + _error_text(error, unit)


def change_text(change: float, unit: str, error: float = 0.0) -> str:
    return ("-" if change < 0 else "+") + span_text(abs(change), unit) + _error_text(error, unit)


def span_text(span: float, unit: str, digits: int = 4) -> str:
    if unit == "date":
        return f"{text.number(span / DAY, digits)} days"
    return text.number(span, digits)


def _error_text(error: float, unit: str) -> str:
    return f" ± {span_text(error, unit, 2)}" if error else ""
