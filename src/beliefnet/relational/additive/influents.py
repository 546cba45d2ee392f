"""An influent as columns of the additive model, with one value for each case."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from beliefnet.core import text
from beliefnet.core.types import MAX_STATES, Floats, Ints
from beliefnet.core.variable import Variable
from beliefnet.graphical.additive import Column
from beliefnet.relational.facts.keys import key_frame, positions, respelled, spelled
from beliefnet.relational.grounding.linked import LinkedRows
from beliefnet.relational.grounding.paths import Path, numbers
from beliefnet.relational.language.syntax import SUMS, Reference

_MOST_COUNTED = 24  # labels of one influent that get a count or a share each: the commonest
_SHRINKAGES = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)  # tried for a mean of targets, in cases
_SHOWN = 3  # labels of one influent, in an explanation
_GAP, _RARE = "(unknown)", "(other)"
KINDS = ("instances", "number", "time", "label", "counts", "targets")
INSTANCES, NUMBER, TIME, LABEL, COUNTS, TARGETS = KINDS


@dataclass(frozen=True)
class Influent:
    """How one influent of a statement is read. All that it holds was found in training."""

    statement: int
    place: int
    """Among the statement's influents; -1 for the number of its instances."""
    text: str
    kind: str
    labels: tuple[str, ...] = ()
    """Those that have an offset, or that are counted."""
    prior: tuple[float, ...] = ()
    """For a mean of targets: the overall mean, or the share of each label."""
    shrinkage: float = 0.0
    """The number of cases that the prior counts as."""
    strength: float = field(default=0.0, compare=False)
    """The standard deviation of what it adds."""

    def variables(self) -> list[Variable]:
        """Each has a state for a gap, so that the model needs nothing filled in."""
        name = f"[{self.statement}] {self.text}"
        if self.kind == LABEL:
            return [Variable(name, (*self.labels, _RARE, _GAP))]
        names = [f"{name}={label}" for label in self.labels] or [name]
        return [Variable.number(name, words=(_GAP,)) for name in names]

    def values(self, linked: LinkedRows) -> list[pl.Series]:
        """For each of the variables, its value in each case."""
        statement = linked.statement
        if self.kind == INSTANCES:
            counts = linked.ranges().total(np.ones(linked.rows.height, np.bool_))
            return [pl.Series(counts if statement.rule in SUMS else np.minimum(counts, 1))]
        reference = statement.references[self.place]
        if self.kind in (NUMBER, TIME, LABEL):
            return [linked.summary(reference, statement.function(reference))]
        totals, seen = self.totals(linked)
        if self.kind == TARGETS:
            return list(map(pl.Series, self.shrunk(totals, seen)))
        if statement.function(reference) == "sum":
            return list(map(pl.Series, totals))
        return [(pl.Series(total) / pl.Series(seen)).fill_nan(None) for total in totals]

    def totals(self, linked: LinkedRows) -> tuple[Floats, Floats]:
        """The count of each label, or the sum, as (variables, cases); and the values seen."""
        values, ranges = linked.read(linked.statement.references[self.place])
        seen = ranges.total(values.is_not_null().to_numpy())
        if not self.labels:
            return ranges.total(numbers(values))[None], seen
        codes = self._codes(values)
        return np.array([ranges.total(codes == code) for code in range(len(self.labels))]), seen

    def shrunk(self, totals: Floats, seen: Floats) -> Floats:
        return (totals + self.shrinkage * np.array(self.prior)[:, None]) / (seen + self.shrinkage)

    def columns(self, linked: LinkedRows) -> dict[str, Column]:
        columns = {}
        for variable, values in zip(self.variables(), self.values(linked)):
            if self.kind == LABEL:
                codes = self._codes(values)
                codes[codes < 0] = len(self.labels)
                codes[values.is_null().to_numpy()] = len(self.labels) + 1
                columns[variable.name] = Column(codes.astype(np.int16))
            else:
                amounts = self._numbers(values, linked)
                if self.kind == TARGETS and self.labels:  # the model's scores are logarithms too
                    amounts = np.log(amounts / (1 - amounts))
                columns[variable.name] = Column(np.isnan(amounts).astype(np.int16), amounts)
        return columns

    def _numbers(self, values: pl.Series, linked: LinkedRows) -> Floats:
        if self.kind == INSTANCES:
            return numbers(values)
        reference = linked.statement.references[self.place]
        return Path.of(reference, linked.statement, linked.facts).numbers(values)

    def shown(self, linked: LinkedRows) -> str:
        """The value in the first case, for people. A mean of targets says how many it has."""
        if self.kind != TARGETS:
            return self._shown(linked)
        seen = int(self.totals(linked)[1][0])
        return f"{self._shown(linked)}, from {seen:,} known" if seen else "none known"

    def _shown(self, linked: LinkedRows) -> str:
        values = [series[0] for series in self.values(linked)]
        if self.kind in (COUNTS, TARGETS) and self.labels:
            largest = sorted(zip(values, self.labels), key=lambda it: -(it[0] or 0))[:_SHOWN]
            present = (f"{label} {text.number(value, 3)}" for value, label in largest if value)
            return ", ".join(present) or "none"
        (value,) = values
        if value is None:
            return "?"
        return text.number(value, 6) if isinstance(value, float) else str(value)

    def _codes(self, values: pl.Series) -> Ints:
        known = spelled(pl.Series(self.labels, dtype=pl.String))
        asked = respelled(spelled(values), known, identities=True)
        return positions(key_frame([asked]), key_frame([known]))


def influents_of(index: int, linked: LinkedRows) -> list[Influent]:
    """How to read a statement. One with a condition and no aggregate also counts its instances."""
    statement = linked.statement
    found = [_learned(index, place, linked) for place in range(len(statement.references))]
    conditional = {*statement.condition} != {*statement.head_types}
    if conditional and not any(reference.aggregate for reference in statement.references):
        found.append(
            Influent(index, -1, "instances" if statement.rule in SUMS else "holds", INSTANCES)
        )
    return found


def _learned(index: int, place: int, linked: LinkedRows) -> Influent:
    statement = linked.statement
    reference = statement.references[place]
    function = statement.function(reference)
    influent = partial(Influent, index, place, str(reference))
    if function == "mean" and linked.reads_target(reference):
        return _mean_of_targets(influent(TARGETS), linked)
    if function not in ("sum", "mean", "latest") or _is_quantity(reference, linked):
        is_own = function == "latest" and not linked.reads_target(reference)
        is_time = is_own and Path.of(reference, statement, linked.facts).is_time()
        return influent(TIME if is_time else NUMBER)
    if function == "latest":
        labels = _commonest(linked.summary(reference, function), MAX_STATES - 2)
        return influent(LABEL, labels)
    labels = _commonest(linked.read(reference)[0], _MOST_COUNTED)
    if function == "mean" and len(labels) == 2:  # one share tells the other
        labels = (max(labels),)
    return influent(COUNTS, labels or (_RARE,))


def _is_quantity(reference: Reference, linked: LinkedRows) -> bool:
    if linked.reads_target(reference):
        return linked.cases.target.variable.numeric
    return Path.of(reference, linked.statement, linked.facts).is_quantity()


def _commonest(values: pl.Series, most: int) -> tuple[str, ...]:
    """Labels that occur once are left to stand for those that are yet to come."""
    counts = spelled(values).alias("label").drop_nulls().value_counts().cast({"label": pl.String})
    counts = counts.filter(pl.col("count") > 1, ~pl.col("label").is_in([_GAP, _RARE]))
    return tuple(counts.sort("count", "label", descending=[True, False])["label"].head(most))


def _mean_of_targets(influent: Influent, linked: LinkedRows) -> Influent:
    """With the shrinkage under which the mean best predicts each case's own target."""
    cases = linked.cases
    own = cases.values.gather(cases.chosen)
    if cases.target.variable.numeric:
        truth = numbers(own)[None]
        prior = truth.mean(axis=1)
    else:
        states = cases.target.spellings.to_list()
        influent = replace(influent, labels=tuple(states[1:] if len(states) == 2 else states))
        truth = influent._codes(own) == np.arange(len(influent.labels))[:, None]
        prior = (truth.sum(axis=1) + 0.5) / (len(own) + 1)
    totals, seen = influent.totals(linked)
    choices = (replace(influent, prior=(*prior.tolist(),), shrinkage=it) for it in _SHRINKAGES)
    return min(choices, key=lambda it: np.square(it.shrunk(totals, seen) - truth).sum())
