"""Graphs other than a plain network's: comparisons, trees, programs and models of time."""

from typing import Any

import numpy as np

from beliefnet.core.text import counted, number
from beliefnet.core.variable import previous
from beliefnet.network.structure.comparison import ArcConfidence, Comparison, EquivalenceClass
from beliefnet.relational.program import Program
from beliefnet.temporal.dynamic.model import DynamicNetwork
from beliefnet.temporal.hmm.model import HMM
from beliefnet.temporal.kalman.model import LinearGaussian
from beliefnet.trees.tree import DecisionTree
from beliefnet.views import networks
from beliefnet.views.cards import Arc, Card, card_graph, percent
from beliefnet.views.scene import Scene, paint
from beliefnet.views.style import AMBER, BLUE, GREEN, LINE, MUTED, RED, colour

_MOST_TREE_NODES = 60


def _named(variables: tuple[str, ...], *groups: tuple[Any, dict[str, Any]]) -> Scene:
    """A graph from groups of (parent, child) pairs, each group with its own look."""
    index = {name: i for i, name in enumerate(variables)}
    arcs = [Arc(index[a], index[b], **look) for pairs, look in groups for a, b in pairs]
    return card_graph([Card(name) for name in variables], arcs)


@paint.register(ArcConfidence)
def confidence(found: ArcConfidence, least: float = 0.2) -> Scene:
    index = {name: i for i, name in enumerate(found.variables)}
    arcs = [
        networks.by_strength(index[a.parent], index[a.child], a.strength, a.direction > 0.6)
        for a in found.arcs
        if a.strength >= least
    ]
    scene = card_graph([Card(name) for name in found.variables], arcs)
    scene.caption(f"share of {found.resamples} resamples; no arrowhead: direction unsettled", MUTED)
    return scene


@paint.register(Comparison)
def comparison(found: Comparison) -> Scene:
    turned = [(child, parent) for parent, child in found.reversed]
    scene = _named(
        found.variables,
        (found.shared, {"colour": LINE}),
        (found.added, {"colour": GREEN, "width": 2.2}),
        (found.removed, {"colour": RED, "width": 1.8, "dashed": True}),
        (turned, {"colour": AMBER, "width": 2.2}),
    )
    scene.caption(f"{len(found.added)} only in the second graph", GREEN)
    scene.caption(f"{len(found.removed)} only in the first (dashed)", RED)
    scene.caption(f"{len(turned)} reversed, drawn as in the second", AMBER)
    return scene


@paint.register(EquivalenceClass)
def equivalence_class(found: EquivalenceClass) -> Scene:
    unsettled = {"colour": BLUE, "directed": False, "dashed": True, "width": 1.8}
    scene = _named(found.variables, (found.directed, {}), (found.undirected, unsettled))
    scene.caption("dashed: data alone cannot settle the direction", BLUE)
    return scene


@paint.register(DecisionTree)
def tree(model: DecisionTree, depth: int | None = None) -> Scene:
    if depth is None:  # as deep as stays readable
        depth = 1
        while depth < model.depth and len(list(model.nodes(depth + 1))) <= _MOST_TREE_NODES:
            depth += 1
    cards: list[Card] = []
    arcs: list[Arc] = []
    path: list[tuple[int, str | None]] = []  # the card and the column of each test above
    for node in model.nodes(depth):
        path[node.depth :] = [(len(cards), node.column)]
        if node.depth:
            above, column = path[-2]
            arcs.append(Arc(above, len(cards), label=node.branch.removeprefix(f"{column} ")))
        rows = counted(round(node.rows), node.unit)
        if node.column and node.depth < depth:
            cards.append(Card(f"{node.column}?", note=f"{rows}, {number(node.gain, 3)} bits"))
        else:
            shade = colour(list(node.probabilities).index(node.prediction))
            note = f"{rows}; splits further" if node.column else rows
            cards.append(Card(str(node.prediction), node.probabilities, note, shade, True))
    return card_graph(cards, arcs, sideways=len(cards) > 15)


@paint.register(Program)
def program(model: Program, facts: Any = None) -> Scene:
    if facts is not None:
        return networks.model(model.unroll(facts), model.evidence(facts))
    cards: list[Card] = []
    arcs = []
    for block in model.blocks:
        target = len(cards)
        cards.append(Card(block.statements[0].target, note=block.rule, marked=True))
        for statement in block.statements:
            rule = len(cards)
            condition = ", ".join(map(str, statement.condition))
            cards += [Card(statement.rule, note=condition), *map(Card, statement.influents)]
            arcs += [Arc(rule, target), *(Arc(i, rule) for i in range(rule + 1, len(cards)))]
    return card_graph(cards, arcs)


@paint.register(DynamicNetwork)
def two_slices(model: DynamicNetwork) -> Scene:
    given = model.later.variables[len(model.variables) :]  # the step before, and any inputs
    names = [*filter(model.later.children, given), *model.variables]
    cards = [Card(name, marked=name in model.variables) for name in names]
    arcs = []
    for item in model.transition:
        for parent in item.parents:
            shade = MUTED if parent in model.variables else BLUE
            arcs.append(Arc(names.index(parent), names.index(item.name), shade))
    return card_graph(cards, arcs, sideways=True)


@paint.register(HMM)
def hidden_chain(model: HMM) -> Scene:
    transition = model.transition
    cards = [
        Card(str(state), note=f"stays {percent(transition[i, i])}", accent=colour(i), marked=True)
        for i, state in enumerate(model.states)
    ]
    leaving = transition * (1 - np.eye(len(transition)))
    shown = (leaving > 0) & (leaving >= 0.05 * leaving.sum(axis=1, keepdims=True))
    arcs = [
        Arc(i, j, colour(i), 1 + 3 * transition[i, j], label=percent(transition[i, j]))
        for i, j in np.argwhere(shown).tolist()
    ]
    scene = card_graph(cards, arcs, sideways=True)
    if (shown != (leaving > 0)).any():
        scene.caption("not drawn: moves under a twentieth of a state's exits", MUTED)
    if model.covariates:
        scene.caption("the chances are those at typical covariates", MUTED)
    if max(model.min_duration) > 1:
        scene.caption("a state moves only after its least duration", MUTED)
    return scene


@paint.register(LinearGaussian)
def state_space(model: LinearGaussian) -> Scene:
    """An arc for each entry of the transition and observation matrices that is ever non-zero."""
    F, H = (m.reshape(-1, *m.shape[-2:]).any(axis=0) for m in (model.transition, model.observation))
    size = len(model.states)
    readings = model.columns or [f"reading {i}" for i in range(len(H))]
    cards = [
        *(Card(previous(name)) for name in model.states),
        *(Card(name, marked=True) for name in model.states),
        *(Card(name, accent=AMBER, marked=True) for name in readings),
    ]
    if model.continuous:  # a state carries itself on, whatever its rate
        np.fill_diagonal(F, True)
    arcs = [Arc(j, size + i, BLUE) for i, j in np.argwhere(F).tolist()]
    arcs += [Arc(size + j, 2 * size + i) for i, j in np.argwhere(H).tolist()]
    return card_graph(cards, arcs, sideways=True)
