"""Hugin's NET language, as Hugin, SamIam, UnBBayes, aGrUM and bnlearn write it."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from beliefnet.core.errors import FormatError, listing, warn
from beliefnet.core.types import Floats
from beliefnet.formats import hugin_normal, notes
from beliefnet.formats.builder import (
    Directed,
    Family,
    NetworkBuilder,
    Parsed,
    nodes_of,
    role_of,
    unsupported,
)
from beliefnet.formats.scanning import Scanner, Section, items, rows
from beliefnet.graphical.influence import Decision, Node, Utility
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.table import Table

# UnBBayes refuses a node with a field that it does not know, unless the name has HR_ in it.
_NOTE = f"HR_{notes.KEY}"
_TOP = f"{_NOTE}_top"  # the height in the file at which our y is 0
_SHARED = f"{_NOTE}_shared"  # in the potential of a continuous node
_MARGIN = 50  # below the lowest node, since UnBBayes takes only a positive y
_ROLES = ("decision", "utility")
_OTHER_NODES = ("function", "instance")
_KEYWORDS = "net node potential class discrete continuous normal temporal data states"
_LEGAL = notes.identifier(*_ROLES, *_OTHER_NODES, *_KEYWORDS.split())


def read(content: str) -> Parsed:
    scanner, builder = Scanner(content, ("%",)), NetworkBuilder()
    header = Section("net", "", 1)
    wrapped = scanner.accept("class")  # Hugin's editor saves even a plain network as a class
    if wrapped:
        builder.name = scanner.word()
        scanner.expect("{")
    while scanner.token != ("}" if wrapped else ""):
        line = scanner.line
        scanner.accept("discrete")
        kind = "continuous" if scanner.accept("continuous") else "discrete"
        if scanner.token in _OTHER_NODES:
            kind = scanner.word()
            scanner.accept("node")
            raise unsupported(scanner.word(), line, kind)
        if scanner.token in _ROLES:
            kind = scanner.word()
            scanner.accept("node")
            _node(Section(kind, scanner.word(), line).read(scanner), builder)
        elif scanner.accept("node"):
            _node(Section(kind, scanner.word(), line).read(scanner), builder)
        elif scanner.accept("potential"):
            scanner.expect("(")
            child = scanner.word()
            parents = [] if scanner.expect("|", ")") == ")" else items(scanner.until(")"))
            section = Section("potential", child, line).read(scanner)
            builder.define(child, parents, line, partial(_potential, section, builder, parents))
        elif scanner.accept("net"):
            header = Section("net", "", line).read(scanner)
            builder.name = header.text("name")
        elif wrapped:
            scanner.word("'node', 'potential' or a field")
            scanner.expect("=")
            scanner.until(";")
        else:
            raise scanner.error("'net', 'node' or 'potential'")
    scanner.accept("}")
    if scanner.token:
        raise scanner.error("the end of the file, since only one class is supported")
    if not any(key.startswith("UnBBayes") for key in header.fields):
        _turn_over(builder, header)
    return builder.network()


def _turn_over(builder: NetworkBuilder, header: Section) -> None:
    """The y axis of NET points up, except in UnBBayes. An editor's y is kept positive."""
    placed = [(node, *node.position) for node in builder.nodes.values() if node.position]
    top = max([0, *(y for _, _, y in placed)]) if "node_size" in header else 0
    if re.fullmatch("[0-9]{1,20}", header.text(_TOP)):
        top = int(header.text(_TOP))
    for node, x, y in placed:
        node.position = x, top - y


def _node(section: Section, builder: NetworkBuilder) -> None:
    role = section.kind if section.kind in _ROLES else "chance"
    node = builder.declare(section.name, section.line, role)
    node.states = section.items("states")
    values = section.items("state_values")
    if section.kind == "continuous":
        node.make_numeric()
    elif len(values) == len(node.states) + 1:
        node.divide(values)
    elif not any(node.states):  # a numbered node needs no labels
        node.states = values or [str(code) for code in range(len(node.states))]
    node.title = section.text("label")
    node.note = section.text(_NOTE) or section.text(notes.KEY)
    node.place(section.raw("position"))


def _potential(
    section: Section, builder: NetworkBuilder, parents: list[str], family: Family
) -> Node:
    name = family.child.name
    if family.child.numeric:
        if "data" not in section:
            raise FormatError(f"expected 'data' in the potential of {name!r}")
        return hugin_normal.read(section.raw("data"), family, parents, section.text(_SHARED))
    numbers = [parent.name for parent in family.parents if parent.numeric]
    if numbers:
        raise FormatError(f"the discrete node {name!r} has continuous parents: {listing(numbers)}")
    return _table(section, builder, family)


def _table(section: Section, builder: NetworkBuilder, family: Family) -> Table | Utility:
    name = family.child.name
    if section.items("model_data"):
        if "data" not in section:
            raise unsupported(name, section.line, "equation")
        warn(f"{name!r} has both an expression and a table; the table is used")
    is_utility = builder.nodes[section.name].role == "utility"
    if "data" not in section:
        if section.fields:
            raise FormatError(f"expected 'data' in the potential of {name!r}")
        builder.imply(math.prod(family.shape()), name)
        meaning = "zero" if is_utility else "uniform"
        warn(f"the potential of {name!r} is empty, which Hugin takes to mean {meaning}")
        return family.utility(np.zeros(family.shape())) if is_utility else family.uniform()
    if is_utility:
        return family.utility(section.numbers("data"))
    values = family.fold(section.numbers("data"))
    sums = values.sum(axis=-1, keepdims=True)
    # Hugin scales any weights. Fractions that miss 1 are more likely a slip, and are refused.
    if sums.min() > 0 and (values.max() > 1.001 or (sums.max() > 1 and (values % 1 == 0).all())):
        warn(f"the table of {name!r} holds weights, which are scaled to sum to 1, as Hugin does")
        values = values / sums
    return family.table(values, section.numbers("experience") if "experience" in section else None)


def write(net: Directed) -> str:
    nodes = notes.spell(net.domain, _LEGAL, _legal_state, notes.quotable)
    heights = [round(node.position[1]) for node in nodes if node.position]
    top = max([0, *heights]) + _MARGIN
    lines = ["net", "{"]
    if notes.quotable(net.name):
        lines.append(f'  name = "{net.name}";')
    if heights:
        lines.append(f'  {_TOP} = "{top}";')
    lines.append("}")
    for node, item in zip(nodes, nodes_of(net)):
        if item.variable.numeric:
            lines += [f"continuous node {node.name}", "{"]
        elif isinstance(item, Utility):
            lines += [f"utility {node.name}", "{"]
        else:
            states = " ".join(f'"{state}"' for state in node.states)
            lines += [f"{role_of(item, 'node')} {node.name}", "{", f"  states = ({states});"]
        if node.title:
            lines.append(f'  label = "{node.title}";')
        if node.position:
            x, y = map(round, node.position)
            lines.append(f"  position = ({x} {top - y});")
        if node.note:
            lines.append(f'  {_NOTE} = "{node.note}";')
        lines.append("}")
    for item, node, indices in zip(nodes_of(net), nodes, net.parent_indices):
        parents = [nodes[index].name for index in indices]
        given = " | " + " ".join(parents) if parents else ""
        lines += [f"potential ({node.name}{given})", "{", *_fields(net, item, parents), "}"]
    return "\n".join(lines) + "\n"


def _fields(net: Directed, item: Node, parents: list[str]) -> list[str]:
    """The lines of a potential. `parents` are as the file spells them."""
    if isinstance(item, Decision):
        return []
    if isinstance(item, Normal):
        labels = [net.variable(label) for label in item.labels]
        texts = hugin_normal.entries(item, labels, parents[len(labels) :])
        lines = [f"  data = {_nest(texts, [len(label.states) for label in labels])};"]
        shared = hugin_normal.shared_axes(item)
        if "1" in shared:
            lines.append(f'  {_SHARED} = "{shared}";')
        return lines
    lines = [f"  data = {_nested(net.table(item.name))};"]
    if isinstance(item, Table) and item.counts is not None:
        lines.append(f"  experience = {_nested(item.counts.sum(axis=-1))};")
    return lines


def _legal_state(text: str) -> bool:
    """bnlearn and pgmpy end a state, or the list of them, at these marks."""
    return notes.quotable(text) and not re.search("[ (),%]", text)


def _nested(table: Floats) -> str:
    return _nest([f"({row})" for row in rows(table)], table.shape[:-1])


def _nest(texts: list[str], shape: Sequence[int]) -> str:
    for size in reversed(shape):
        texts = ["(" + "\n    ".join(texts[i : i + size]) + ")" for i in range(0, len(texts), size)]
    return texts[0]
