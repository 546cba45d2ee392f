"""What lasts from step to step: traits, which never change, and states that are never left."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.core import checks
from beliefnet.core.errors import BeliefnetError, DataError, listing
from beliefnet.core.labels import is_several
from beliefnet.core.types import MISSING, Bools, Floats, Ints, Label
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Additive, Column, Columns, Term
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.softmax import Softmax
from beliefnet.graphical.table import Table

LEAK = 1e-12  # the chance of a change that was never seen, so that a table with one can be read
_CERTAIN = 100.0  # the score of staying in an absorbing state, which outweighs any other terms
# A state is absorbing if it was never left in so many steps of so many sequences. One that is
# left every fourth step passes for it 3 times in 1,000.
_LEAST_STEPS, _LEAST_SEQUENCES = 20, 5

States = Mapping[str, Sequence[int]]
"""Some of the codes of some labels."""


class Declared(NamedTuple):
    """What the user says lasts. None leaves that to the data."""

    traits: Sequence[str] | None = None
    absorbing: Mapping[str, Any] | None = None
    """One state, or a list of them, for some labels."""


class Persistence(NamedTuple):
    traits: dict[str, float]
    """What each gains in a step: nothing, unless it is a number such as an age."""
    absorbing: dict[str, list[int]]
    ends: dict[str, list[int]]
    """The absorbing states after which nothing else is observed but traits, as after death."""

    @classmethod
    def of(
        cls, domain: Sequence[Variable], columns: Columns, layout: SequenceLayout, known: Declared
    ) -> Self:
        names = [variable.name for variable in domain]
        if not isinstance(known.absorbing, Mapping | None):
            raise BeliefnetError('absorbing must map a variable to its state: {"dead": 1}')
        for name in (*(known.traits or ()), *(known.absorbing or ())):
            checks.one_of(name, "variable", names)
        traits, absorbing = {}, {}
        for variable in domain:
            changes = _Changes(variable, columns[variable.name], layout)
            if variable.name not in (known.absorbing or ()) and changes.is_trait(known.traits):
                traits[variable.name] = changes.gain or 0.0
            elif states := changes.absorbing(known.absorbing):
                absorbing[variable.name] = states
        ends: dict[str, list[int]] = {}
        for name, states in absorbing.items():
            others = observes(columns, set(names) - {*traits, *absorbing})
            past = one_back(carried(columns[name], layout), layout).codes
            final = [state for state in states if not others[past == state].any()]
            if final and others.any():
                ends[name] = final
        return cls(traits, absorbing, ends)

    def completed(self, columns: Columns, layout: SequenceLayout) -> dict[str, Column]:
        """`filled`, and alive in the gaps until a row says otherwise.

        Deaths are recorded even where visits are missed. So to leave out the steps with no row
        would leave out survivors alone, and overstate the risk.
        """
        found = filled(columns, layout, self.traits, self.absorbing)
        for name, states in self.absorbing.items():
            codes = found[name].codes
            if len(np.setdiff1d(codes, [MISSING, *states])) == 1:
                seen_later = earliest(codes != MISSING, layout) >= 0
                found[name] = Column(
                    np.where(seen_later, carried(found[name], layout).codes, codes)
                )
        return found

    def unseen_on_entry(self, name: str, columns: Columns, layout: SequenceLayout) -> set[str]:
        """The columns that mostly have a gap in the step that enters an absorbing state.

        Nothing then tells how the two go together within a step, so no arc may join them.
        """
        inside = np.isin(columns[name].codes, self.absorbing.get(name, []))
        entries = np.flatnonzero(inside & ~np.roll(inside, 1) & ~layout.first_steps)
        gaps = {other: (own.codes[entries] == MISSING).sum() for other, own in columns.items()}
        return {other for other, count in gaps.items() if 2 * count > len(entries)}

    def notes(self, domain: Sequence[Variable]) -> Iterator[str]:
        if self.traits:
            yield f"traits, which the first step settles: {listing(self.traits)}"
        for name, states in labelled(self.absorbing, domain).items():
            ending = ", and ends a sequence" if name in self.ends else ""
            yield f"{name!r} never leaves {listing(states)}{ending}"


def labelled(states: States, domain: Sequence[Variable]) -> dict[str, list[Label]]:
    return {v.name: [v.states[code] for code in states[v.name]] for v in domain if v.name in states}


class _Changes:
    """One variable, from each step that observes it to the next such step of its sequence."""

    def __init__(self, variable: Variable, column: Column, layout: SequenceLayout) -> None:
        self.variable, self.column, self.owners = variable, column, layout.owners
        seen = np.flatnonzero(column.codes != MISSING)
        joined = np.diff(layout.owners[seen]) == 0
        self.before, self.after = seen[:-1][joined], seen[1:][joined]
        self.sequences = len(seen) - len(self.before)
        earlier, later = column.codes[self.before], column.codes[self.after]
        self.left = np.flatnonzero(np.bincount(earlier[earlier != later]))
        """The states that were ever left."""

    @cached_property
    def gain(self) -> float | None:
        """What it gains in every step, or None if it changes in any other way."""
        numbers = self.column.numbers
        if len(self.left) or (self.variable.numeric and self.variable.words):
            return None
        if numbers is None or not len(self.before):
            return 0.0
        gains = (numbers[self.after] - numbers[self.before]) / (self.after - self.before)
        return float(np.median(gains)) if np.allclose(gains, gains[0], 1e-6, 0) else None

    def is_trait(self, declared: Sequence[str] | None) -> bool:
        name = self.variable.name
        if declared is None:
            enough = self.sequences > 1 and max(len(self.before), self.sequences) >= _LEAST_STEPS
            return enough and self.gain is not None
        if name in declared and self.gain is None:
            raise DataError(f"{name!r} cannot be a trait: it changes within a sequence")
        return name in declared

    def absorbing(self, declared: Mapping[str, Any] | None) -> list[int]:
        variable, codes = self.variable, self.column.codes
        if declared is None and variable.numeric:
            return []
        if declared is None:
            common = np.flatnonzero(np.bincount(codes + 1)[1:] >= _LEAST_STEPS)
            never_left = np.setdiff1d(common, self.left).tolist()
            return [s for s in never_left if self._sequences_with(s) >= _LEAST_SEQUENCES]
        given = declared.get(variable.name, [])
        states = [variable.code(state) for state in (given if is_several(given) else [given])]
        if states and (variable.numeric or np.isin(states, self.left).any()):
            raise DataError(f"{given!r} cannot be absorbing: {variable.name!r} leaves it")
        return states

    def _sequences_with(self, code: int) -> int:
        return len(np.unique(self.owners[self.column.codes == code]))


def trait_node(variable: Variable, gain: float) -> Distribution:
    before = previous(variable.name)
    if variable.numeric:
        return Normal(variable, gain, 0, {before: 1})
    return Table(variable.name, variable, staying(len(variable.states)), [before])


def staying(states: int) -> Floats:
    """The transitions of a label that does not change."""
    return np.eye(states) * (1 - LEAK) + LEAK / states


def absorbing(node: Distribution, states: Sequence[int]) -> Distribution:
    """An additive label that never leaves these states. Any other node stays as it is."""
    before = previous(node.name)
    if not states or not isinstance(node, Softmax) or before not in node.parents:
        return node
    stay = np.diag(_CERTAIN * np.isin(np.arange(len(node.states)), states))
    return node.corrected(Additive(np.zeros(len(stay)), (Term(before, stay),)), node.cases or 0)


def absorbing_of(node: Distribution) -> list[int]:
    """The states that `absorbing` gave it."""
    for term in node.scores.terms if isinstance(node, Softmax) else ():
        if term.parents == (previous(node.name),):
            return np.flatnonzero(term.values.diagonal() > _CERTAIN / 2).tolist()
    return []


def traits_of(transition: Sequence[Distribution]) -> dict[str, float]:
    """The variables whose nodes are those of `trait_node`, with their gains."""
    traits = {}
    for item in transition:
        if item.parents != (previous(item.name),):
            continue
        if isinstance(item, Table) and item.numbers.diagonal().min() >= 1 - 2 * LEAK:
            traits[item.name] = 0.0
        if isinstance(item, Normal) and item.sd == 0 and item.slopes[item.parents[0]] == 1:
            traits[item.name] = float(item.intercept)
    return traits


def filled(
    columns: Columns, layout: SequenceLayout, traits: Mapping[str, float], absorbing: States
) -> dict[str, Column]:
    """With the gaps that follow from a trait's other steps, or from an earlier absorbing state."""
    found = dict(columns)
    steps = np.arange(layout.steps)
    for name, gain in traits.items():
        seen = columns[name].codes != MISSING
        sources = latest(seen, layout)
        sources = np.where(sources < 0, earliest(seen, layout), sources)
        codes, numbers = taken(columns[name], sources)
        if numbers is not None:
            numbers += gain * (steps - sources)
        found[name] = Column(codes, numbers)
    for name, states in absorbing.items():
        codes = carried(columns[name], layout).codes
        found[name] = Column(np.where(np.isin(codes, states), codes, columns[name].codes))
    return found


def within(columns: Columns, states: States) -> Bools:
    """The rows in which any of these labels has one of its `states`."""
    found = np.zeros(len(next(iter(columns.values())).codes), np.bool_)
    for name, codes in states.items():
        found |= np.isin(columns[name].codes, codes)
    return found


def observes(columns: Columns, names: Collection[str]) -> Bools:
    """The rows that observe any of these."""
    found = np.zeros(len(next(iter(columns.values())).codes), np.bool_)
    for name in names:
        found |= columns[name].codes != MISSING
    return found


def observes_all(columns: Columns, names: Collection[str]) -> Bools:
    return np.all([columns[name].codes != MISSING for name in names], axis=0)


def latest(chosen: Bools, layout: SequenceLayout) -> Ints:
    """For each step, the last chosen one of its sequence up to it, or -1."""
    steps = np.maximum.accumulate(np.where(chosen, np.arange(layout.steps), -1))
    return np.where(steps >= layout.starts[layout.owners], steps, -1)


def earliest(chosen: Bools, layout: SequenceLayout) -> Ints:
    """For each step, the first chosen one of its sequence from it on, or -1."""
    steps = np.where(chosen, np.arange(layout.steps), layout.steps)
    steps = np.minimum.accumulate(steps[::-1])[::-1]
    return np.where(steps < layout.starts[1:][layout.owners], steps, -1)


def taken(column: Column, steps: Ints) -> Column:
    """The values at these steps, with a gap for -1."""
    codes, numbers = column.at(steps)
    codes[steps < 0] = MISSING
    if numbers is not None:
        numbers[steps < 0] = np.nan
    return Column(codes, numbers)


def carried(column: Column, layout: SequenceLayout) -> Column:
    """With the last observed value in each gap."""
    return taken(column, latest(column.codes != MISSING, layout))


def one_back(column: Column, layout: SequenceLayout) -> Column:
    return taken(column, np.where(layout.first_steps, -1, np.arange(layout.steps) - 1))
