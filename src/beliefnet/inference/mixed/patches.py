"""What is left of a network once a row is put in: patches of gaps that are independent."""

import math
from typing import NamedTuple, Self

import numpy as np

from beliefnet.core.arrays import offsets
from beliefnet.core.jit import kernel
from beliefnet.core.types import Array, Floats, Ints
from beliefnet.inference.mixed.blocks import COLUMNS, Block, add_term, locate, on_line, widen
from beliefnet.inference.mixed.columnwise import each, larger
from beliefnet.inference.mixed.nodes import NONE, NUMBER, Nodes, fields

MOST_STATES = 128  # a label with more gets no features, since their cost is cubic
MOST_FEATURES = 768  # in a patch, for the same reason
_BLUR = 1e-11  # relative: far below any measurement, and far above a float's rounding

_SPENT, _WHOLE = -1, -2  # a term that was added to something else; one that is evaluated as it is

# For each node, in the row at hand:
#   hidden      it is not observed
#   informed    there is evidence on it, or below it through hidden nodes; else it is barren
#   slot        where its particles are kept, or NONE
#   link        the node that stands for its patch, or NONE if it is not needed
#   feature     where its `features` begin in the look-ahead: one for a number, or for each state
#   strays      a number has its power tails, as `use_outskirts` has left them
#   low, high   the latent interval that a number is known to lie in
#   blur        the least log deviation: it stands in for none, in an observed number
#   unit        the latent distance that a number's feature counts as 1
_FACTS = fields(
    "hidden informed soft wanted slot link feature features strays", "low high blur unit"
)


class Patch(NamedTuple):
    members: Ints
    """Hidden nodes and their observed children, parents first."""
    facts: Array
    fixed: Floats
    """For each output, the bias plus the terms whose parents are all observed."""
    roles: Ints
    """For each term: _SPENT, _WHOLE, or the one axis along which its curve runs."""
    first_curves: Ints
    curves: Floats
    """A row for each output of each term."""
    ranges: Array
    """The model's, as `use_outskirts` has left them."""
    likelihood: Floats
    """For each output of a label, the weight of that state."""

    @classmethod
    def of(cls, model: Nodes, wanted: Ints, kept: Ints, likelihood: Floats) -> Self:
        """Working memory for the patches of one question."""
        facts = np.zeros(len(model.nodes), _FACTS)
        facts["wanted"][wanted] = True
        facts["strays"] = model.nodes["strays"]
        facts["slot"] = NONE
        facts["slot"][kept] = np.arange(len(kept))
        facts["soft"] = np.logical_or.reduceat(likelihood != 1, model.nodes["first_output"])
        first_curves = offsets(model.terms["width"])
        return cls(
            np.empty(len(facts), np.int64),
            facts,
            np.empty(len(likelihood)),
            np.empty(len(model.terms), np.int64),
            first_curves,
            np.empty((first_curves[-1], COLUMNS)),
            model.ranges.copy(),
            likelihood,
        )


@kernel(helper=True)
def root_of(nodes: Array, n: int) -> int:
    """In a union-find over records that have a `link`."""
    while nodes[n].link != n:
        nodes[n].link = nodes[nodes[n].link].link
        n = nodes[n].link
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
        fact.link = n if fact.informed or (fact.hidden and fact.wanted) else NONE
    for n in model.order[::-1]:
        if facts[n].link == NONE:
            continue
        for parent in model.parents[model.nodes[n].first_parent : model.nodes[n].end_parent]:
            if facts[parent].hidden:
                facts[parent].informed |= facts[n].informed
                if facts[parent].link == NONE:
                    facts[parent].link = parent
                facts[root_of(facts, parent)].link = root_of(facts, n)
    for n in range(len(facts)):
        if facts[n].link != NONE:
            facts[n].link = root_of(facts, n)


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
        if fact.link != number:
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


@kernel(linked=True)
def fold(model: Nodes, patch: Patch, block: Block, n: int) -> None:
    """Work out, once, what node n takes from its observed parents, which the block must hold."""
    node, fact = model.nodes[n], patch.facts[n]
    for o in range(node.first_output, node.first_output + node.width):
        block.outputs[o, 0] = model.biases[o]
    block.stamps[-1] += 1
    for t in range(node.first_term, node.end_term):
        patch.roles[t] = _SPENT
        for a in range(model.terms[t].first_axis, model.terms[t].end_axis):
            axis = model.axes[a]
            if patch.facts[axis.label if axis.number == NONE else axis.number].hidden:
                patch.roles[t] = a if patch.roles[t] == _SPENT and axis.size <= COLUMNS else _WHOLE
        if patch.roles[t] == _SPENT:
            add_term(model, block, t, 1)
    for o in range(node.first_output, node.first_output + node.width):
        patch.fixed[o] = block.outputs[o, 0]
    for t in range(node.first_term, node.end_term):
        if patch.roles[t] >= 0:
            _merge(model, patch, block, t, node.end_term)
    # An exact function of a hidden, unrounded number has a density, as the limit of a blur.
    fact.blur = -math.inf
    for parent in model.parents[node.first_parent : node.end_parent]:
        is_smooth = model.nodes[parent].kind == NUMBER and model.nodes[parent].step == 0
        if is_smooth and patch.facts[parent].hidden and fact.low == fact.high:
            fact.blur = math.log(_BLUR * (abs(fact.low) if fact.low else 1.0))


@kernel(linked=True)
def _merge(model: Nodes, patch: Patch, block: Block, first: int, end: int) -> None:
    """Sum into one curve a term with one hidden parent, and the later terms that are like it."""
    term, a = model.terms[first], patch.roles[first]
    axis = model.axes[a]
    for b in range(axis.size):
        if axis.number != NONE:
            block.values[axis.number, b] = model.constants[axis.first_knot + min(b, axis.knots - 1)]
        if axis.label != NONE:
            block.values[axis.label, b] = b if axis.number == NONE else max(b + 1 - axis.knots, 0)
        for o in range(term.width):
            block.outputs[term.first_output + o, b] = 0.0
    block.stamps[-1] += 1
    for t in range(first, end):
        is_alike = patch.roles[t] >= 0 and model.axes[patch.roles[t]].basis == axis.basis
        if is_alike and model.terms[t].first_output == term.first_output:
            add_term(model, block, t, axis.size)
            patch.roles[t] = a if t == first else _SPENT
    for b in range(axis.size):
        for o in range(term.width):
            patch.curves[patch.first_curves[first] + o, b] = block.outputs[term.first_output + o, b]
        if axis.label != NONE:  # a gate may be known to say "a number"
            block.values[axis.label, b] = 0.0


@kernel(linked=True)
def use_outskirts(model: Nodes, patch: Patch, used: bool) -> bool:
    """Say whether numbers stray, and hidden parents outside the data widen their children.

    Returns whether a range is left out for which there is evidence.
    """
    left_out = False
    for n in patch.members:
        patch.facts[n].strays = used and model.nodes[n].strays != 0
        for r in range(model.nodes[n].first_range, model.nodes[n].end_range):
            counts = used or not patch.facts[model.ranges[r].number].hidden
            patch.ranges[r].sd = model.ranges[r].sd if counts else 0.0
            left_out |= not counts and patch.facts[n].informed != 0
    return left_out


@kernel(linked=True)
def set_outputs(model: Nodes, patch: Patch, block: Block, n: int, count: int) -> None:
    """As `blocks.evaluate`, from what `fold` left. The caller keeps the block's stamps."""
    node = model.nodes[n]
    for o in range(node.first_output, node.first_output + node.width):
        fixed = patch.fixed[o]
        for b in each(count):
            block.outputs[o, b] = fixed
    for t in range(node.first_term, node.end_term):
        if patch.roles[t] == _WHOLE:
            add_term(model, block, t, count)
        elif patch.roles[t] != _SPENT:
            basis = locate(model, block, patch.roles[t], count)
            lefts, shares = block.lefts[basis], block.shares[basis]
            stride = int(model.axes[patch.roles[t]].number != NONE)
            for o in range(model.terms[t].width):
                curve = patch.curves[patch.first_curves[t] + o]
                output = block.outputs[model.terms[t].first_output + o]
                for b in each(count):
                    output[b] += on_line(curve, lefts[b], stride, shares[b])
    if node.first_range < node.end_range:
        widen(model, patch.ranges, block, n, count)
    if patch.facts[n].blur > -math.inf:
        log_sds = block.outputs[node.first_output + 1]
        for b in each(count):
            log_sds[b] = larger(log_sds[b], patch.facts[n].blur)
