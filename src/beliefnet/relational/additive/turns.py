"""The order in which known cases show each other their targets, and what each case is worth.

In learning, a case sees only the targets of earlier ones, so the likelihood is the chain rule's
and no target comes back to its own case. A mean over all the *other* cases would bring it back:
within one group, that mean is lowest exactly where the case's own target is highest.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.core.types import Bools, Floats, Ints
from beliefnet.relational.additive.model import GroundSum
from beliefnet.relational.facts.schema import Link

# Whole groups are held out if chance would give this many of those to predict a known member,
# and they have less than this share of that.
_FEWEST_EXPECTED, _HELD_OUT = 5, 0.05


class Turns(NamedTuple):
    turns: Floats
    weights: Floats
    notes: tuple[str, ...] = ()


def turns_of(ground: GroundSum, seed: int | None) -> Turns:
    """A random order of the cases, or of their groups if those to predict are in new groups."""
    rng, known = np.random.default_rng(seed), ground.known
    asked = ground.target.asked(known)
    held = [it for it in _groupings(ground, asked) if _is_held_out(it[0], known, asked)]
    if not held:
        return Turns(rng.permutation(len(known)).astype(np.float64), np.ones(len(known)))
    groups, link = min(held, key=lambda it: it[0].max())
    sizes = np.bincount(groups, known)
    likeness = _likeness(ground, groups)
    weights = 1 / (1 + np.maximum(sizes[groups] - 1, 0) * likeness)  # Kish's design effect
    note = (
        f"the rows to predict link to new rows of {link.parent}, so known rows that link to the "
        f"same one do not see each other either; they count as {weights[known].sum():,.0f} in all"
    )
    return Turns(rng.permutation(len(sizes))[groups].astype(np.float64), weights, (note,))


def _groupings(ground: GroundSum, asked: Bools) -> Iterator[tuple[Ints, Link]]:
    """The cases by the row that they name, one or two links away. One with none stands alone."""
    facts, target = ground.facts, ground.target
    if target.relation or not asked.any():
        return
    for first in facts.schema.links_from(target.types[0]):
        if target.is_in(first.table, first.columns) or first.parent not in facts:
            continue
        near = facts.parent_rows(first)
        onward = [it for it in facts.schema.links_from(first.parent) if it.parent in facts]
        far = [(np.append(facts.parent_rows(link), -1)[near], link) for link in onward]
        for rows, link in [(near, first), *far]:
            alone = -1 - np.arange(len(rows))
            yield np.unique(np.where(rows < 0, alone, rows), return_inverse=True)[1], link


def _is_held_out(groups: Ints, known: Bools, asked: Bools) -> bool:
    sizes = np.bincount(groups, known)
    usual, found = np.mean(sizes[groups[known]] > 1), np.mean(sizes[groups[asked]] > 0)
    expected = usual * len(np.unique(groups[asked]))
    return bool(expected >= _FEWEST_EXPECTED and found < _HELD_OUT * usual)


def _likeness(ground: GroundSum, groups: Ints) -> float:
    """The correlation of two known targets of one group, from 0 to 1."""
    codes, amounts = ground.column.at(ground.known)
    groups = groups[ground.known]
    sizes = np.bincount(groups)
    pairs = sizes @ (sizes - 1)
    if amounts is None:
        cells = np.unique(groups * (codes.max() + 1) + codes, return_counts=True)[1]
        chance = np.square(np.bincount(codes) / len(codes)).sum()
        covariance, variance = cells @ (cells - 1) / pairs - chance, 1 - chance
    else:
        centred = amounts - amounts.mean()
        products = np.square(np.bincount(groups, centred)).sum() - centred @ centred
        covariance, variance = products / pairs, centred.var()
    return float(np.clip(covariance / variance, 0, 1)) if variance else 0.0
