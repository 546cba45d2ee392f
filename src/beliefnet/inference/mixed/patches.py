"""What is left of a network once a row is put in: patches of gaps that are independent."""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.inference.mixed.blocks import Block, add_term
from beliefnet.inference.mixed.nodes import NONE, NUMBER, Nodes, fields

MOST_STATES = 128  # a label with more gets no features, since their cost is cubic
MOST_FEATURES = 768  # in a patch, for the same reason
_BLUR = 1e-11  # relative: far below any measurement, and far above a float's rounding

# For each node, in the row at hand:
#   hidden      it is not observed
#   informed    there is evidence on it, or below it through hidden nodes; else it is barren
#   slot        where its particles are kept, or NONE
#   patch       the number of its patch, or NONE if it is not needed
#   feature     where its `features` begin in the look-ahead: one for a number, or for each state
#   varying     how many of its terms have a hidden parent
#   low, high   the latent interval that a number is known to lie in
#   blur        the log deviation that stands in for none, in an observed number
#   unit        the latent distance that a number's feature counts as 1
_FACTS = fields(
    "hidden informed soft wanted slot patch feature features varying", "low high blur unit"
)


class Patch(NamedTuple):
    members: Ints
    """Hidden nodes and their observed children, parents first."""
    facts: Array
    varying: Ints
    """From each node's `first_term` on, those of its terms that have a hidden parent."""
    fixed: Floats
    """For each output, the bias plus the other terms."""
    likelihood: Floats
    """For each output of a label, the weight of that state."""

    @classmethod
    def of(cls, model: Nodes, wanted: Ints, kept: Ints, likelihood: Floats) -> Self:
        """Working memory for the patches of one question."""
        facts = np.zeros(len(model.nodes), _FACTS)
        facts["wanted"][wanted] = True
        facts["slot"] = NONE
        facts["slot"][kept] = np.arange(len(kept))
        facts["soft"] = np.logical_or.reduceat(likelihood != 1, model.nodes["first_output"])
        members, varying = np.empty(len(facts), np.int64), np.empty(len(model.terms), np.int64)
        return cls(members, facts.view(np.recarray), varying, np.empty(len(likelihood)), likelihood)


@kernel(inline=True, linked=True)
def _root(facts: Array, n: int) -> int:
    while facts[n].patch != n:
        facts[n].patch = facts[facts[n].patch].patch
        n = facts[n].patch
    return n


@kernel(linked=True)
def split(model: Nodes, facts: Array, known: Floats, intervals: Floats) -> None:
    """Drop what is barren and not wanted, and number each patch by one of its nodes."""
    for n in range(len(facts)):
        fact = facts[n]
        fact.hidden = math.isnan(known[n])
        fact.low, fact.high = intervals[n, 0], intervals[n, 1]
        if model.nodes[n].kind == NUMBER:
            fact.informed = fact.low > -math.inf or fact.high < math.inf
        else:
            fact.informed = fact.soft or (not fact.hidden and model.nodes[n].width > 1)
        fact.patch = n if fact.informed or (fact.hidden and fact.wanted) else NONE
    for n in model.order[::-1]:
        if facts[n].patch == NONE:
            continue
        for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
            if facts[parent].hidden:
                facts[parent].informed |= facts[n].informed
                if facts[parent].patch == NONE:
                    facts[parent].patch = parent
                facts[_root(facts, parent)].patch = _root(facts, n)
    for n in range(len(facts)):
        if facts[n].patch != NONE:
            facts[n].patch = _root(facts, n)


@kernel(linked=True)
def gather(model: Nodes, patch: Patch, number: int) -> tuple[int, int, float, bool]:
    """List a patch's members and lay out their features.

    Returns how many there are of each, the number of combinations of the hidden members' states,
    and whether any of those is wanted.
    """
    members = features = 0
    combinations, wanted = 1.0, False
    for n in model.order:
        node, fact = model.nodes[n], patch.facts[n]
        if fact.patch != number:
            continue
        patch.members[members] = n
        members += 1
        fact.feature, fact.features = features, 0
        if fact.hidden:
            combinations *= math.inf if node.kind == NUMBER else node.width
            wanted |= fact.wanted != 0
            size = 1 if node.kind == NUMBER else node.width
            if fact.informed and size <= min(MOST_STATES, MOST_FEATURES - features):
                fact.features = size
                features += size
    return members, features, combinations, wanted


@kernel(inline=True, linked=True)
def _or_zero(value: float) -> float:
    return 0.0 if math.isnan(value) else value


@kernel(linked=True)
def fold(model: Nodes, patch: Patch, block: Block, known: Floats) -> None:
    """Add up, once, the terms whose parents are all observed; put in what the others read."""
    for n in patch.members:
        node, fact = model.nodes[n], patch.facts[n]
        fact.varying = 0
        for o in range(node.first_output, node.first_output + node.width):
            block.outputs[o, 0] = model.biases[o]
        for t in range(node.first_term, node.end_term):
            axes = model.axes[model.terms[t].first_axis : model.terms[t].end_axis]
            varies = False
            for axis in axes:
                for parent in (axis.label, axis.number):
                    varies |= parent != NONE and patch.facts[parent].hidden != 0
            for axis in axes:
                for parent in (axis.label, axis.number):
                    if parent != NONE:
                        for b in range(block.values.shape[1] if varies else 1):
                            block.values[parent, b] = _or_zero(known[parent])
            if varies:
                patch.varying[node.first_term + fact.varying] = t
                fact.varying += 1
            else:
                add_term(model, block, t, 1)
        for o in range(node.first_output, node.first_output + node.width):
            patch.fixed[o] = block.outputs[o, 0]
        # An exact function of a hidden, unrounded number has a density, as the limit of a blur.
        fact.blur = -math.inf
        for parent in model.parents[node.first_parent : node.end_parent]:
            is_smooth = model.nodes[parent].kind == NUMBER and model.nodes[parent].step == 0
            if is_smooth and patch.facts[parent].hidden and fact.low == fact.high:
                fact.blur = math.log(_BLUR * (abs(fact.low) if fact.low else 1.0))
        for own in (n, node.gate):
            if own != NONE:
                for b in range(block.values.shape[1]):
                    block.values[own, b] = _or_zero(known[own])


@kernel(linked=True)
def set_outputs(model: Nodes, patch: Patch, block: Block, n: int, count: int) -> None:
    """As `blocks.evaluate`, with the work that `fold` did left out."""
    node = model.nodes[n]
    for o in range(node.first_output, node.first_output + node.width):
        for b in range(count):
            block.outputs[o, b] = patch.fixed[o]
    for t in patch.varying[node.first_term : node.first_term + patch.facts[n].varying]:
        add_term(model, block, t, count)
    if patch.facts[n].blur > -math.inf:
        for b in range(count):
            log_sd = block.outputs[node.first_output + 1, b]
            block.outputs[node.first_output + 1, b] = max(log_sd, patch.facts[n].blur)
