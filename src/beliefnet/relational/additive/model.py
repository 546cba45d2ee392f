"""A fitted block whose evidence adds up: its predictions, and the reasons for one."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import groupby
from statistics import NormalDist

import numpy as np
import polars as pl

from beliefnet.core import arrays, text
from beliefnet.core.errors import ModelError
from beliefnet.core.types import MISSING, Bools, Document, Floats, Ints, Label
from beliefnet.core.variable import Variable
from beliefnet.data.column import codes_of
from beliefnet.evaluation.metrics import INTERVAL_LEVEL
from beliefnet.graphical.additive import Additive, Column, Columns
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.numeric import Numeric
from beliefnet.graphical.scale import IDENTITY
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.wording import terms_as_rows
from beliefnet.relational.additive.influents import KINDS, Influent
from beliefnet.relational.facts.keys import picked
from beliefnet.relational.facts.tables import Facts
from beliefnet.relational.grounding.linked import Cases, LinkedRows
from beliefnet.relational.grounding.paths import Path, numbers
from beliefnet.relational.grounding.targets import GroundTarget, ground_target
from beliefnet.relational.grounding.type_inference import typed
from beliefnet.relational.language.syntax import RuleBlock

_STEPS = 200  # from the baseline to an answer, along which its slopes are averaged


@dataclass(frozen=True, eq=False)
class GroundSum:
    """A block applied to facts. Nothing is linked until some of its cases are chosen."""

    written: RuleBlock
    block: RuleBlock
    """With a type for every variable that needs one."""
    facts: Facts
    target: GroundTarget
    column: Column
    """The target of every case."""

    @classmethod
    def of(cls, written: RuleBlock, facts: Facts, variable: Variable | None = None) -> "GroundSum":
        (block,), facts = typed([written], facts)
        target, values, rules = ground_target(block, facts, variable)
        for statement in block.statements:
            target.check_hidden(statement, facts)
        if target.variable.numeric:
            amounts = numbers(values)
            column = Column(np.where(np.isnan(amounts), MISSING, 0).astype(np.int16), amounts)
        else:
            column = Column(codes_of(values, target.variable, rules))
        return cls(written, block, facts, target, column)

    @property
    def known(self) -> Bools:
        return self.column.codes != MISSING

    @property
    def is_key(self) -> bool:
        """Whether the target names objects, as a foreign key does."""
        facts, table, name = self.facts, self.target.types[0], self.target.variable.name
        return facts.has_column(table, name) and Path.of_column(facts, table, name).is_key()

    def hiding(self, cases: Ints | Bools) -> "GroundSum":
        codes = self.column.codes.copy()
        codes[cases] = MISSING
        return replace(self, column=self.column._replace(codes=codes))

    def cases(self, chosen: Ints, turns: Floats | float = 0.0) -> Cases:
        """By default a hidden case sees every known target."""
        if self.column.numbers is None:
            values = picked(self.target.spellings, self.column.codes.astype(np.int64))
        else:
            values = pl.Series(np.where(self.known, self.column.numbers, np.nan), nan_to_null=True)
        return Cases(self.facts, self.target, chosen, values, np.where(self.known, turns, np.inf))

    def columns(self, influents: Iterable[Influent], cases: Cases) -> dict[str, Column]:
        """The target and these influents, which are in the order of their statements."""
        columns = {self.target.variable.name: self.column.at(cases.chosen)}
        for index, own in groupby(influents, lambda influent: influent.statement):
            linked = LinkedRows(self.block.statements[index], cases)
            for influent in own:
                columns |= influent.columns(linked)
        return columns


@dataclass(frozen=True)
class Reason:
    """What one influent adds to an answer."""

    statement: int
    """The position of its statement in `Program.statements`."""
    influent: str
    """As it is written in the program."""
    value: str
    """Its value in this case, as text."""
    effect: float
    """In log odds, or in the unit of a number."""


@dataclass(frozen=True)
class SumExplanation:
    """An answer as a baseline and the effect of each influent, the largest first.

    For a label they add up to the log odds of `value`. For a number they are in its unit, and
    add up to `value`, the mean.
    """

    target: str
    """The case, such as `orders(17).returned`."""
    value: Label
    """The label that is explained, or a number's mean."""
    probability: float | None
    """That of the label; None for a number."""
    baseline: float
    """The answer to which the reasons are added."""
    reasons: tuple[Reason, ...]
    """One for each influent."""

    def __str__(self) -> str:
        shown = text.number(self.value, 6) if isinstance(self.value, float) else self.value
        head, unit = f"{self.target} is expected to be {shown}", "adds"
        if self.probability is not None:
            head = f"P({self.target} = {self.value}) = {text.number(self.probability)}"
            unit = "log odds"
        rows = [
            [unit, "influent", "value"],
            [text.number(self.baseline, 3, signed=True), "baseline", ""],
        ]
        for it in self.reasons:
            effect = text.number(it.effect, 3, signed=True)
            rows.append([effect, f"[{it.statement}] {it.influent}", it.value])
        return f"{text.plain(head)}\n{text.columns(rows)}"


@dataclass(frozen=True, eq=False)
class SumParameters:
    """Everything that is learned for a Logistic or Additive block."""

    influents: tuple[Influent, ...]
    node: Softmax | Numeric

    @property
    def variable(self) -> Variable:
        return self.node.variable

    @property
    def scores(self) -> Additive:
        return self.node.scores if isinstance(self.node, Softmax) else self.node.mean

    @property
    def parents(self) -> list[Variable]:
        return [variable for influent in self.influents for variable in influent.variables()]

    @property
    def _owners(self) -> dict[str, Influent]:
        """The influent behind each of the parents."""
        return {v.name: influent for influent in self.influents for v in influent.variables()}

    @property
    def free(self) -> int:
        return self.node.free_parameters(self.parents)

    def fits(self, block: RuleBlock) -> bool:
        self.node.check(self.parents)
        sizes = dict(enumerate(len(statement.references) for statement in block.statements))
        return block.adds and all(
            it.kind in KINDS and -1 <= it.place < sizes.get(it.statement, -1)
            for it in self.influents
        )

    def answers(self, ground: GroundSum, chosen: Ints) -> Floats:
        """For some hidden cases, the probabilities as (cases, states); or the means."""
        return self._answers(ground.columns(self.influents, ground.cases(chosen)))

    def bounds(self, ground: GroundSum, chosen: Ints, level: float) -> Floats:
        """For some hidden cases of a number, the ends of its central interval, as (2, cases)."""
        return self._bounds(ground.columns(self.influents, ground.cases(chosen)), level)

    def checked(self, ground: GroundSum, chosen: Ints) -> Floats:
        """As `answers`; but a number has a mean, two bounds and its true value's log-likelihood."""
        columns = ground.columns(self.influents, ground.cases(chosen))
        answers, truth = self._answers(columns), columns[self.variable.name].numbers
        if truth is None:
            return answers
        shown = Column(np.zeros(len(truth), np.int16), truth)
        logs = self.node.log_likelihood(columns | {self.variable.name: shown})
        return np.column_stack([answers, *self._bounds(columns, INTERVAL_LEVEL), logs])

    def _bounds(self, columns: Columns, level: float) -> Floats:
        assert isinstance(self.node, Numeric)
        mean, deviation = self.node.latent(columns)
        reach = NormalDist().inv_cdf((1 + level) / 2) * deviation
        scale = self.node.scale or IDENTITY
        return np.array([scale(mean - reach), scale(mean + reach)])

    def _answers(self, columns: Columns) -> Floats:
        if isinstance(self.node, Softmax):
            return np.exp(arrays.log_softmax(self.node.scores(columns)))
        return (self.node.scale or IDENTITY).moments(*self.node.latent(columns))[0]

    def parts(self, columns: Columns) -> dict[Influent, Floats]:
        """What each influent adds to the scores, as (cases, outputs). A pair's term is halved."""
        owners = self._owners
        parts: dict[Influent, Floats] = {}
        for term in self.scores.terms:
            share = term(columns) / len(term.parents)
            for parent in term.parents:
                parts[owners[parent]] = parts.get(owners[parent], 0) + share
        return parts

    def explain(self, ground: GroundSum, case: int, value: Label | None) -> SumExplanation:
        """The answer is not linear in the scores, so each part gets the mean slope on the way."""
        cases = ground.hiding(np.array([case])).cases(np.array([case]))
        columns = ground.columns(self.influents, cases)
        answer, parts = self._answers(columns)[0], self.parts(columns)
        way = np.linspace(self.scores.bias, self.scores(columns)[0], _STEPS + 1)
        widening: dict[Influent, float] = {}
        if isinstance(self.node, Softmax):
            state = int(answer.argmax()) if value is None else self.variable.code(value)
            shown, chance = self.variable.states[state], float(answer[state])
            others = np.arange(len(answer)) != state
            baseline = way[0, state] - np.logaddexp.reduce(way[0, others])
            slopes = np.ones(len(answer))
            middles = (way[1:] + way[:-1]) / 2
            slopes[others] = -np.exp(arrays.log_softmax(middles[:, others])).mean(axis=0)
        else:
            mean, deviation = self.node.latent(columns)
            scale, usual = self.node.scale or IDENTITY, np.exp(self.node.log_sd(columns)[:, 0])
            baseline, widened = (scale.moments(way[0], sd)[0][0] for sd in (usual, deviation))
            slopes = (answer - widened) / np.where(mean == way[0], 1, mean - way[0])
            # Outside the data the deviation is wider, which on a bent scale moves the mean.
            furthest, added = self.node.furthest(columns)
            if added:
                widening[self._owners[furthest]] = widened - baseline
            shown = self.variable.show(answer) if self.variable.unit == "date" else float(answer)
            chance = None
        reasons = []
        for influent, part in parts.items():
            statement = ground.block.statements[influent.statement]
            seen = influent.shown(LinkedRows(statement, cases))
            effect = float(part[0] @ slopes + widening.get(influent, 0))
            reasons.append(Reason(influent.statement, influent.text, seen, effect))
        reasons.sort(key=lambda reason: -abs(reason.effect))
        return SumExplanation(ground.target.name(case), shown, chance, float(baseline), (*reasons,))

    def table(self, statement: int) -> pl.DataFrame:
        """The terms that read one statement, with their scores at some knots and labels."""
        terms = (term for term in self.scores.terms if f"[{statement}] " in term.name)
        _, *rows = terms_as_rows(self.scores._replace(terms=tuple(terms)), self.parents)
        outputs = [f"{self.variable.name}={state}" for state in self.variable.states]
        names = ["term", "at", *(["latent mean"] if self.variable.numeric else outputs)]
        frame = pl.DataFrame([row for row in rows if row[-1] != ""], names, orient="row")
        return frame.with_columns(pl.first().cast(pl.String).replace("", None).forward_fill())

    def annotated(self, block: RuleBlock) -> str:
        """The block's text, an influent to a line, each with its strength as a comment."""
        shown = partial(text.number, digits=3) if self.variable.numeric else "{:.2f}".format
        strengths = {(it.statement, it.place): shown(it.strength) for it in self.influents}
        lines = [f"{block.rule} {{  # each influent has the standard deviation of what it adds"]
        for index, statement in enumerate(block.statements):
            own = strengths.get((index, -1))
            condition = ", ".join(map(str, statement.condition))
            lines.append(f"  If {{{condition}}} then" + (f"  # {own}" if own else ""))
            width = max(map(len, statement.influents), default=0) + 1
            for place, influent in enumerate(statement.influents):
                comma = "," if place + 1 < len(statement.influents) else ""
                lines.append(
                    f"    {influent + comma:{width}}  # {strengths.get((index, place), 0)}"
                )
            lines.append(f"  Qinf ({statement.rule}) {statement.target}")
        return "\n".join([*lines, "}"])

    def to_dict(self) -> Document:
        return {"influents": list(map(asdict, self.influents)), "node": self.node.to_dict()}

    @classmethod
    def from_dict(cls, document: Document) -> "SumParameters":
        node = Distribution.from_dict(document["node"])
        if not isinstance(node, Softmax | Numeric):
            raise ModelError("a Logistic or Additive block needs a softmax or a numeric node")
        influents = (
            Influent(**it | {"labels": tuple(it["labels"]), "prior": tuple(it["prior"])})
            for it in document["influents"]
        )
        return cls(tuple(influents), node)
