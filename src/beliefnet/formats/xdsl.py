"""GeNIe's XDSL: tables, deterministic and noisy-max nodes, decisions, utilities, temporal arcs."""

import re
from collections import Counter
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from beliefnet.core.errors import BeliefnetError, FormatError, warn
from beliefnet.core.graph import topological_order
from beliefnet.core.variable import earlier, previous
from beliefnet.formats import markup, notes
from beliefnet.formats.builder import (
    Directed,
    Family,
    Maker,
    NetworkBuilder,
    Parsed,
    located,
    nodes_of,
    role_of,
    unsupported,
)
from beliefnet.formats.markup import add, line, only, text
from beliefnet.formats.scanning import numbers, rows
from beliefnet.graphical.deterministic import Deterministic
from beliefnet.graphical.distribution import Distribution
from beliefnet.graphical.influence import Decision, Node, Utility
from beliefnet.graphical.noisy import NoisyMax

_KINDS = ("cpt", "deterministic", "noisymax")
_ROLES = ("decision", "utility")
_BOX = (40, 20)  # half the width and height of a node that we write


def read(content: str) -> Parsed:
    root, builder = markup.parse(content, "smile"), NetworkBuilder()
    builder.name = root.get("id", "")
    elements = [element for element in only(root, "nodes") if element.tag != "mau"]
    weights = _utility_weights(only(root, "nodes"))
    reverse = _first_parent_is_fastest(root)
    for element in elements:
        role = element.tag if element.tag in _ROLES else "chance"
        node = builder.declare(element.get("id", ""), line(element), role)
        if element.tag not in _KINDS + _ROLES:
            raise unsupported(node.name, node.line, element.tag)
        node.states = [state.get("id", "") for state in element.findall("state")]
        bounds = text(element.find("intervals")).split()
        if bounds:
            node.divide(bounds)
        elif not any(node.states):
            node.states = text(element.find("pointvalues")).split()
        node.note = text(element.find(f"property[@id='{notes.KEY}']"))
        make: Maker = partial(_distribution, element, builder)
        if role == "utility":
            make = partial(_utility, element, weights.get(node.name, 1.0))
        parents = _parents(element)
        builder.define(node.name, parents[::-1] if reverse else parents, node.line, make)
    _read_appearance(root, builder)
    if root.find("dynamic/*") is None and not any(e.get("dynamic") for e in elements):
        return builder.network()
    if any(element.tag in _ROLES for element in elements):
        raise FormatError("decisions and utilities in a model with temporal arcs are not supported")
    initial = builder.distributions()
    return Parsed("dynamic-network", (initial, _transition(root, builder, initial)))


def _utility_weights(nodes: Element) -> dict[str, float]:
    """What each utility counts for in the total, where MAU nodes make weighted sums of them."""
    weights: dict[str, float] = {}
    places = {e.get("id", ""): i for i, e in enumerate(nodes) if e.tag in ("utility", "mau")}
    for element in reversed(nodes.findall("mau")):  # children follow their parents in a file
        name, parents = element.get("id", ""), _parents(element)
        own = numbers(text(element.find("weights")))
        earlier_utilities = all(places.get(p, len(nodes)) < places[name] for p in parents)
        if len(own) != len(parents) or not earlier_utilities:
            raise FormatError(
                f"line {line(element)}: the MAU node {name!r} is not a weighted sum of the "
                "utilities before it, which is the only kind supported"
            )
        for parent, weight in zip(parents, own):
            weights[parent] = weights.get(parent, 0.0) + weight * weights.get(name, 1.0)
    return weights


def _utility(element: Element, weight: float, family: Family) -> Node:
    return family.utility(weight * numbers(text(only(element, "utilities"))))


def _first_parent_is_fastest(root: Element) -> bool:
    """GeNIe varies the last parent fastest. pyAgrum does not, and signs its files."""
    writer = root.find("extensions/genie")
    match = re.match(r"aGrUM (\d\d?)\.(\d\d?)", "" if writer is None else writer.get("app", ""))
    known = bool(match and (int(match[1]), int(match[2])) <= (3, 3))
    if match and not known:
        warn("the tables are read in GeNIe's order, which pyAgrum 3.3 did not write; check them")
    return known


def _read_appearance(root: Element, builder: NetworkBuilder) -> None:
    """A variable is called what GeNIe shows, unless that could also mean another."""
    listed = {}
    for element in root.iterfind("extensions//node"):  # submodels only group these
        if node := builder.nodes.get(element.get("id", "")):
            listed[node.name] = node
            node.title = text(element.find("name"))
            node.place(text(element.find("position")))
    if root.find(f"extensions/genie[@app='{notes.KEY}']") is not None:
        builder.nodes = listed | builder.nodes  # ours list the true order here, and true titles
    else:
        uses = Counter(node.title for node in builder.nodes.values())
        for node in builder.nodes.values():
            if node.title and uses[node.title] == 1 and node.title not in builder.nodes:
                node.known_as = node.title


def _parents(element: Element) -> list[str]:
    return text(element.find("parents")).split()


def _distribution(element: Element, builder: NetworkBuilder, family: Family) -> Distribution:
    if element.tag == "cpt":
        return family.table(family.fold(numbers(text(only(element, "probabilities")))))
    if element.tag == "noisymax":
        return _noisy_max(element, family)
    labels = dict(zip(builder.nodes[element.get("id", "")].states, family.child.states))
    return family.function(
        [labels.get(s, s) for s in text(only(element, "resultingstates")).split()]
    )


def _noisy_max(element: Element, family: Family) -> Distribution:
    """`strengths` orders each parent's states. `parameters` has a row for each, then the leak."""
    child, sizes = family.child, [len(parent.states) for parent in family.parents]
    strengths = numbers(text(element.find("strengths")))
    values = numbers(text(only(element, "parameters")))
    wanted = (sum(sizes) + 1) * len(child.states)
    if values.size != wanted:
        raise FormatError(f"expected {wanted} parameters of {child.name!r}, found {values.size}")
    cuts = np.cumsum(sizes, dtype=int)
    *orders, extra = np.split(strengths, cuts)
    if extra.size or any(sorted(order) != list(range(n)) for order, n in zip(orders, sizes)):
        raise FormatError(f"the strengths of {child.name!r} must list each parent's states once")
    *blocks, leak = np.split(values.reshape(-1, len(child.states)), cuts)
    effects = [block[np.argsort(order)] for block, order in zip(blocks, orders)]
    return NoisyMax(child.name, child, effects, family.names, leak[0], descending=True)


def _transition(
    root: Element, builder: NetworkBuilder, initial: list[Distribution]
) -> list[Distribution]:
    """The distributions from the second step on. A node outside the plate keeps its value."""
    later = dict(zip(builder.nodes, initial))
    for element in only(root, "nodes"):
        name, place = element.get("id", ""), element.get("dynamic")
        if place is None:
            first = later[name]
            past = [previous(first.name)]
            later[name] = Deterministic(first.name, first.variable, list(first.states), past)
        elif place != "plate":
            raise FormatError(
                f"line {line(element)}: {name!r} exists only at the start or end of time "
                f"({place!r}), which is not supported"
            )
    for element in root.iterfind("dynamic/*"):
        name, order = element.get("id", ""), element.get("order")
        try:
            child = builder.find(name)
            if element.tag not in _KINDS:
                raise unsupported(name, line(element), element.tag)
            if order != "1":
                raise FormatError(f"{name!r} has arcs of order {order}; only order 1 is supported")
            now = [builder.find(parent) for parent in builder.definitions[name][0]]
            before = [earlier(builder.find(parent)) for parent in _parents(element)]
            later[name] = _distribution(element, builder, Family(child, now + before))
        except BeliefnetError as error:
            raise located(error, f"line {line(element)}") from None
    return list(later.values())


def write(net: Directed) -> str:
    legal = notes.identifier()
    nodes = notes.spell(net.domain, legal, legal, markup.legal)
    title = notes.legalise([net.name or "unknown"], legal)[0]
    root = Element("smile", version="1.0", id=title, numsamples="10000")
    elements = add(root, "nodes")
    for index in topological_order(net.parent_indices):  # GeNIe needs parents before children
        node, parents = nodes[index], net.parent_indices[index]
        item = nodes_of(net)[index]
        element = add(elements, role_of(item, "cpt"), id=node.name)
        for state in () if isinstance(item, Utility) else node.states:
            add(element, "state", id=state)
        if parents:
            add(element, "parents", " ".join(nodes[parent].name for parent in parents))
        if not isinstance(item, Decision):
            tag = "utilities" if isinstance(item, Utility) else "probabilities"
            add(element, tag, " ".join(rows(net.table(item.name))))
        if node.note:
            add(element, "property", node.note, id=notes.KEY)
    genie = add(add(root, "extensions"), "genie", version="1.0", app=notes.KEY, name=title)
    for index, node in enumerate(nodes):
        x, y = map(round, node.position or (60 + index % 8 * 120, 40 + index // 8 * 80))
        element = add(genie, "node", id=node.name)
        add(element, "name", node.title or node.name)
        add(element, "interior", color="e5f6f7")
        add(element, "outline", color="000080")
        add(element, "font", color="000000", name="Arial", size="8")
        add(element, "position", f"{x - _BOX[0]} {y - _BOX[1]} {x + _BOX[0]} {y + _BOX[1]}")
    return markup.serialise(root)
