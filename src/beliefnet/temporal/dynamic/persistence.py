"""What lasts from step to step: traits, which never change, and states that are never left."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.errors import listing
from beliefnet.core.types import MISSING, Bools, Floats, Ints, Label
from beliefnet.core.variable import Variable, previous
from beliefnet.data.sequences.layout import SequenceLayout
from beliefnet.graphical.additive import Column, Columns
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.table import Table

LEAK = 1e-12  # the chance of a change that was never seen, so that a table with one can be read
# A state is absorbing if it was never left in so many steps of so many sequences. One that is
# left every fourth step passes for it 3 times in 1,000.
_LEAST_STEPS, _LEAST_SEQUENCES = 20, 5

States = Mapping[str, Sequence[int]]
"""Some of the codes of some labels."""


class Persistence(NamedTuple):
    traits: dict[str, float]
    """What each gains in a step: nothing, unless it is a number such as an age."""
    absorbing: dict[str, list[int]]
    ends: dict[str, list[int]]
    """The absorbing states after which nothing else is observed but traits, as after death."""

    @classmethod
    def of(cls, domain: Sequence[Variable], columns: Columns, layout: SequenceLayout) -> Self:
        traits, absorbing = {}, {}
        for variable in domain:
            column = columns[variable.name]
            seen = np.flatnonzero(column.codes != MISSING)
            within = layout.owners[seen[1:]] == layout.owners[seen[:-1]]
            before, after = seen[:-1][within], seen[1:][within]
            if (gain := _gain(variable, column, before, after, len(seen))) is not None:
                traits[variable.name] = gain
            elif not variable.numeric and (states := _never_left(column, before, after, layout)):
                absorbing[variable.name] = states
        ends: dict[str, list[int]] = {}
        for name, states in absorbing.items():
            others = observes(columns, {v.name for v in domain} - {*traits, *absorbing})
            past = one_back(carried(columns[name], layout), layout).codes
            final = [state for state in states if not others[past == state].any()]
            if final and others.any():
                ends[name] = final
        return cls(traits, absorbing, ends)

    def notes(self, domain: Sequence[Variable]) -> Iterator[str]:
        if self.traits:
            yield f"traits, which the first step settles: {listing(self.traits)}"
        for name, states in labelled(self.absorbing, domain).items():
            ending = ", and ends a sequence" if name in self.ends else ""
            yield f"{name!r} never leaves {listing(states)}{ending}"


def labelled(states: States, domain: Sequence[Variable]) -> dict[str, list[Label]]:
    return {v.name: [v.states[code] for code in states[v.name]] for v in domain if v.name in states}


def _gain(variable: Variable, column: Column, before: Ints, after: Ints, seen: int) -> float | None:
    """What a trait gains in a step, or None if this is none. The steps are pairs of sightings."""
    sequences = seen - len(before)
    enough = len(before) >= _LEAST_STEPS or sequences >= _LEAST_STEPS
    if sequences < 2 or not enough or (column.codes[before] != column.codes[after]).any():
        return None
    if column.numbers is None or not len(before):
        return None if variable.words and variable.numeric else 0.0
    gains = (column.numbers[after] - column.numbers[before]) / (after - before)
    return float(np.median(gains)) if np.allclose(gains, gains[0], 1e-6, 0) else None


def _never_left(column: Column, before: Ints, after: Ints, layout: SequenceLayout) -> list[int]:
    codes = column.codes
    left = codes[before][codes[before] != codes[after]]
    common = np.flatnonzero(np.bincount(codes[codes != MISSING]) >= _LEAST_STEPS)
    states = np.setdiff1d(common, left).tolist()
    return [s for s in states if len(np.unique(layout.owners[codes == s])) >= _LEAST_SEQUENCES]


def trait_node(variable: Variable, gain: float) -> Distribution:
    before = previous(variable.name)
    if variable.numeric:
        return Normal(variable, gain, 0, {before: 1})
    return Table(variable.name, variable, staying(len(variable.states)), [before])


def staying(states: int) -> Floats:
    """The transitions of a label that does not change."""
    return np.eye(states) * (1 - LEAK) + LEAK / states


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
        following = np.minimum.accumulate(np.where(seen, steps, layout.steps)[::-1])[::-1]
        leading = (sources < 0) & (following < layout.starts[1:][layout.owners])
        sources[leading] = following[leading]
        codes, numbers = taken(columns[name], sources)
        found[name] = Column(codes, None if numbers is None else numbers + gain * (steps - sources))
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


def latest(chosen: Bools, layout: SequenceLayout) -> Ints:
    """For each step, the last chosen one of its sequence up to it, or -1."""
    steps = np.maximum.accumulate(np.where(chosen, np.arange(layout.steps), -1))
    return np.where(steps >= layout.starts[layout.owners], steps, -1)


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
