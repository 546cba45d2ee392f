"""Hugin's NET language, as Hugin, SamIam, UnBBayes, aGrUM and bnlearn write it."""

import math
import re
from functools import partial

from beliefnet.core.errors import FormatError, warn
from beliefnet.core.types import Floats
from beliefnet.formats import notes
from beliefnet.formats.builder import Family, NetworkBuilder, Parsed, unsupported
from beliefnet.formats.scanning import Scanner, Section, items, rows
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.table import Table

# UnBBayes refuses a node with a field that it does not know, unless the name has HR_ in it.
_NOTE = f"HR_{notes.KEY}"
_TOP = f"{_NOTE}_top"  # the height in the file at which our y is 0
_MARGIN = 50  # below the lowest node, since UnBBayes takes only a positive y
_OTHER_NODES = ("decision", "utility", "continuous", "function", "instance")
_LEGAL = notes.identifier(
    *_OTHER_NODES, "net", "node", "potential", "class", "discrete", "temporal", "data", "states"
)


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
        if scanner.token in _OTHER_NODES:
            kind = scanner.word()
            scanner.accept("node")
            raise unsupported(scanner.word(), line, kind)
        if scanner.accept("node"):
            _node(Section("node", scanner.word(), line).read(scanner), builder)
        elif scanner.accept("potential"):
            scanner.expect("(")
            child = scanner.word()
            parents = [] if scanner.expect("|", ")") == ")" else items(scanner.until(")"))
            section = Section("potential", child, line).read(scanner)
            builder.define(child, parents, line, partial(_table, section, builder))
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
    node = builder.declare(section.name, section.line)
    node.states = section.items("states")
    values = section.items("state_values")
    if len(values) == len(node.states) + 1:
        node.divide(values)
    elif not any(node.states):  # a numbered node needs no labels
        node.states = values or [str(code) for code in range(len(node.states))]
    node.title = section.text("label")
    node.note = section.text(_NOTE) or section.text(notes.KEY)
    node.place(section.raw("position"))


def _table(section: Section, builder: NetworkBuilder, family: Family) -> Table:
    name = family.child.name
    if section.items("model_data"):
        if "data" not in section:
            raise unsupported(name, section.line, "equation")
        warn(f"{name!r} has both an expression and a table; the table is used")
    if "data" not in section:
        if section.fields:
            raise FormatError(f"expected 'data' in the potential of {name!r}")
        builder.imply(math.prod(family.shape()), name)
        warn(f"the potential of {name!r} is empty, which Hugin takes to mean uniform")
        return family.uniform()
    values = family.fold(section.numbers("data"))
    sums = values.sum(axis=-1, keepdims=True)
    # Hugin scales any weights. Fractions that miss 1 are more likely a slip, and are refused.
    if sums.min() > 0 and (values.max() > 1.001 or (sums.max() > 1 and (values % 1 == 0).all())):
        warn(f"the table of {name!r} holds weights, which are scaled to sum to 1, as Hugin does")
        values = values / sums
    return family.table(values, section.numbers("experience") if "experience" in section else None)


def write(net: BayesNet) -> str:
    nodes = notes.spell(net.domain, _LEGAL, _legal_state, notes.quotable)
    heights = [round(node.position[1]) for node in nodes if node.position]
    top = max([0, *heights]) + _MARGIN
    lines = ["net", "{"]
    if notes.quotable(net.name):
        lines.append(f'  name = "{net.name}";')
    if heights:
        lines.append(f'  {_TOP} = "{top}";')
    lines.append("}")
    for node in nodes:
        states = " ".join(f'"{state}"' for state in node.states)
        lines += [f"node {node.name}", "{", f"  states = ({states});"]
        if node.title:
            lines.append(f'  label = "{node.title}";')
        if node.position:
            x, y = map(round, node.position)
            lines.append(f"  position = ({x} {top - y});")
        if node.note:
            lines.append(f'  {_NOTE} = "{node.note}";')
        lines.append("}")
    for name, node, indices in zip(net.variables, nodes, net.parent_indices):
        given = " | " + " ".join(nodes[index].name for index in indices) if indices else ""
        lines += [f"potential ({node.name}{given})", "{", f"  data = {_nested(net.table(name))};"]
        table = net.distribution(name)
        if isinstance(table, Table) and table.counts is not None:
            lines.append(f"  experience = {_nested(table.counts.sum(axis=-1))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _legal_state(text: str) -> bool:
    """bnlearn and pgmpy end a state, or the list of them, at these marks."""
    return notes.quotable(text) and not re.search("[ (),%]", text)


def _nested(table: Floats) -> str:
    texts = [f"({row})" for row in rows(table)]
    for size in reversed(table.shape[:-1]):
        texts = ["(" + "\n    ".join(texts[i : i + size]) + ")" for i in range(0, len(texts), size)]
    return texts[0]
