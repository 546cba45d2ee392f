"""BIF in its several dialects, and Microsoft's DSC, from which it descends."""

import re
from itertools import product

from beliefnet.core.errors import FormatError, warn
from beliefnet.formats import bif_plain, notes
from beliefnet.formats.bif_tables import ProbabilityBlock, labels
from beliefnet.formats.builder import Declaration, Family, NetworkBuilder, Parsed, unsupported
from beliefnet.formats.scanning import C_COMMENTS, STRING, Scanner, items, rows
from beliefnet.graphical.bayes import BayesNet

# A property ends at its semicolon or, where a file leaves that out, at the next statement.
_PROPERTY = re.compile(rf'(?:[^";\n}}]++|{STRING}|\n(?![ \t]*+(?:property|type)\b))*+')
_DISCRETE = re.compile(r"type\s*+[:=]?\s*discrete\s*\[\s*(\d{1,18})\s*\]\s*+=?\s*\{")
_LEGAL = notes.identifier(
    "network", "variable", "probability", "property", "type", "discrete", "default", "table"
)


def read(content: str) -> Parsed:
    scanner, builder = Scanner(content, C_COMMENTS), NetworkBuilder()
    if plain := bif_plain.read(scanner.text):
        return plain
    dsc = scanner.accept("belief")
    keywords = ("network", "probability", *(("node", "properties") if dsc else ("variable",)))
    while scanner.token:
        line = scanner.line
        keyword = scanner.expect(*keywords)
        if keyword == "probability":
            scanner.expect("(")
            child = scanner.word()
            scanner.accept("|")
            parents = items(scanner.until(")"))
            scanner.expect("{")
            block = ProbabilityBlock(scanner.line, scanner.until("}"), parents, dsc, builder)
            builder.define(child, parents, line, block.read)
        elif keyword in ("variable", "node"):
            _variable(scanner, builder.declare(scanner.word(), line), dsc)
        else:
            if keyword == "network":
                builder.name = scanner.word() if dsc else " ".join(items(scanner.stretch("}")))
            if scanner.token == "{":
                for _ in scanner.block():
                    _property(scanner, dsc)
        scanner.accept(";")
    if len(builder.definitions) < len(builder.nodes) and "property function" in scanner.text:
        _fill_unassessed(builder)
    return builder.network()


def _fill_unassessed(builder: NetworkBuilder) -> None:
    """Microsoft's dialect, the one with functions, gives no table to a node that has no arcs yet.

    In the other dialects a missing table means a damaged file.
    """
    linked = {parent for parents, _, _ in builder.definitions.values() for parent in parents}
    for name, node in builder.nodes.items():
        if name not in linked and name not in builder.definitions:
            warn(f"{name!r} has no table and no arcs, and is taken to be uniform")
            builder.define(name, [], node.line, Family.uniform)


def _property(scanner: Scanner, dsc: bool) -> str:
    if not dsc:
        scanner.expect("property", "}")
    match = _PROPERTY.match(scanner.text, scanner.start)
    if not match or not (match[0] or scanner.token == ";"):
        raise scanner.error("a property or '}'")
    scanner.move(match.end())
    return match[0]


def _variable(scanner: Scanner, node: Declaration, dsc: bool) -> None:
    for _ in scanner.block():
        if size := scanner.take(_DISCRETE):
            node.states = labels(scanner.until("}"), int(size[1]))
            if len(node.states) != int(size[1]):
                raise FormatError(
                    f"line {node.line}: expected {size[1]} states of {node.name!r}, "
                    f"found {len(node.states)}"
                )
        elif scanner.accept("type") or scanner.accept("type:"):
            scanner.accept(":")
            if scanner.token == "continuous":
                raise unsupported(node.name, node.line, "continuous")
            raise scanner.error("a type such as 'discrete [ 2 ] { yes, no }'")
        else:
            node.take_property(_property(scanner, dsc))


def write(net: BayesNet) -> str:
    nodes = notes.spell(net.domain, _LEGAL, _legal_state, notes.quotable)
    lines = [f"network {notes.legalise([net.name or 'unknown'], _LEGAL)[0]} {{", "}"]
    for node in nodes:
        lines.append(f"variable {node.name} {{")
        lines.append(f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};")
        if node.title:
            lines.append(f'  property label = "{node.title}";')
        if node.position:
            lines.append(f'  property position = "{node.position}";')
        if node.note:
            lines.append(f'  property {notes.KEY} = "{node.note}";')
        lines.append("}")
    for name, node, indices in zip(net.variables, nodes, net.parent_indices):
        parents = [nodes[index] for index in indices]
        texts = rows(net.table(name), ", ")
        given = " | " + ", ".join(parent.name for parent in parents) if parents else ""
        lines.append(f"probability ( {node.name}{given} ) {{")
        for states, row in zip(product(*(parent.states for parent in parents)), texts):
            lines.append(f"  ({', '.join(states)}) {row};" if parents else f"  table {row};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _legal_state(text: str) -> object:
    return _LEGAL(text) or re.fullmatch("0|[1-9][0-9]{0,8}", text)
