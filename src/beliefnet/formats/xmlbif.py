"""XMLBIF 0.2 and 0.3, and the different schema that UnBBayes calls 0.5."""

import re
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from beliefnet.core.arrays import SUM_TOLERANCE
from beliefnet.core.errors import FormatError, warn
from beliefnet.formats import markup, notes
from beliefnet.formats.builder import (
    Directed,
    Family,
    NetworkBuilder,
    Parsed,
    nodes_of,
    role_of,
    unsupported,
)
from beliefnet.formats.markup import add, line, only, text
from beliefnet.formats.scanning import numbers, rows
from beliefnet.graphical.influence import Decision, Node

_TAGS = "bif|version|for|given|name|network|definition|property|table|type|outcome|variable"


def read(content: str) -> Parsed:
    root, builder = markup.parse(content, "bif", "xmlbif"), NetworkBuilder()
    network = only(root, "network")
    if root.tag == "xmlbif":
        builder.name = text(root.find("header/name"))
        _read_unbbayes(network, builder)
        return builder.network()
    markup.allow(network, "name", "property", "variable", "definition", "probability")
    builder.name = text(network.find("name"))
    for element in network.findall("variable"):
        node = builder.declare(_name(only(element, "name")), line(element))
        for kind in (element.get("type", "").lower(), text(element.find("type")).lower()):
            if kind in ("decision", "utility"):
                node.role = kind
            elif kind not in ("", "nature", "chance", "discrete"):
                raise unsupported(node.name, node.line, kind)
        node.states = [_name(child) for child in element if child.tag in ("outcome", "value")]
        for child in element.findall("property"):
            node.take_property(text(child))
    for element in network:
        if element.tag in ("definition", "probability"):
            markup.allow(element, "for", "given", "table", "property")
            old = element.tag == "probability" and root.get("version") != "0.3"
            make = partial(_definition, element, builder, old)
            parents = [_name(given) for given in element.findall("given")]
            builder.define(_name(only(element, "for")), parents, line(element), make)
    return builder.network()


def _name(element: Element) -> str:
    """Weka quotes a name that has odd characters, and quotes its own intervals twice."""
    name = text(element)
    for _ in range(2):
        if len(name) > 2 and name[0] == name[-1] == "'":
            name = re.sub(r"""\\(['"\\%])""", r"\1", name[1:-1])
    return name


def _definition(element: Element, builder: NetworkBuilder, old: bool, family: Family) -> Node:
    values = numbers(text(only(element, "table")))
    if builder.nodes[_name(only(element, "for"))].role == "utility":
        return family.utility(values)
    table = family.fold(values, child_slowest=old)
    if values.max() > 2 and np.allclose(table.sum(axis=-1), 100, rtol=SUM_TOLERANCE):
        warn("tables whose rows sum to 100 are read as percentages")
        table = table / 100
    return family.table(table)


def _table(values: str, family: Family) -> Node:
    return family.table(family.fold(numbers(values)))


def _read_unbbayes(network: Element, builder: NetworkBuilder) -> None:
    for element in network.iter("variable"):
        node = builder.declare(element.get("name", ""), line(element))
        kind = element.get("type", "")
        if kind != "DiscreteProbabilistic":
            raise unsupported(node.name, node.line, kind.lower())
        node.states = [state.get("name", "") for state in element.findall("state")]
        node.title = text(element.find("description"))
        node.place(f"{element.get('xpos')} {element.get('ypos')}")
    for element in network.iter("conditionaldistribution"):
        parents, cells = element.findall("parents/parent"), list(only(element, "cpt"))
        for index, item in (*enumerate(parents), *enumerate(cells)):
            if item.get("index") != str(index):
                raise FormatError(f'line {line(item)}: expected index="{index}"')
        names = [parent.get("name", "") for parent in reversed(parents)]  # the first is fastest
        make = partial(_table, " ".join(map(text, cells)))
        builder.define(only(element, "owner").get("name", ""), names, line(element), make)


def write(net: Directed) -> str:
    nodes = notes.spell(net.domain, _legal, _legal, notes.quotable)
    root = Element("BIF", VERSION="0.3")
    network = add(root, "NETWORK")
    add(network, "NAME", notes.legalise([net.name or "unknown"], _legal)[0])
    for item, node in zip(nodes_of(net), nodes):
        element = add(network, "VARIABLE", TYPE=role_of(item, "nature"))
        add(element, "NAME", node.name)
        for state in node.states:
            add(element, "OUTCOME", state)
        position = node.position and tuple(map(round, node.position))  # Weka takes no fractions
        properties = {"label": node.title, "position": position, notes.KEY: node.note}
        for key, value in properties.items():
            if value:
                add(element, "PROPERTY", f"{key} = {value}")
    for item, node, indices in zip(nodes_of(net), nodes, net.parent_indices):
        element = add(network, "DEFINITION")
        add(element, "FOR", node.name)
        for index in indices:
            add(element, "GIVEN", nodes[index].name)
        if not isinstance(item, Decision):
            add(element, "TABLE", " ".join(rows(net.table(item.name))))
    return markup.serialise(root)


def _legal(name: str) -> bool:
    """JavaBayes takes only identifiers, and none that is spelled like a tag."""
    return bool(re.fullmatch(rf"(?i)(?!({_TAGS})$)[^\W\d]\w*", name))
