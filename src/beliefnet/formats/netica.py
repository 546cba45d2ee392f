"""Netica's DNET files."""

import math
import re
from functools import partial

import numpy as np

from beliefnet.core.errors import FormatError, listing, warn
from beliefnet.core.types import Array
from beliefnet.formats.builder import Family, NetworkBuilder, Parsed, unsupported
from beliefnet.formats.scanning import C_COMMENTS, Scanner, Section
from beliefnet.graphical.influence import Node

_ROLES = {"NATURE": "chance", "": "chance", "DECISION": "decision", "UTILITY": "utility"}


def read(content: str) -> Parsed:
    scanner, builder = Scanner(content, C_COMMENTS), NetworkBuilder()
    scanner.expect("bnet")
    net = Section("bnet", scanner.word(), scanner.line).read(scanner)
    scanner.accept(";")
    if scanner.token:
        raise scanner.error("the end of the file, since only one network is supported")
    builder.name = net.name
    nodes = [section for section in net.sections if section.kind == "node"]
    parents = {parent for section in nodes for parent in section.items("parents")}
    constants = {b.name: b for b in nodes if b.text("kind") == "CONSTANT" and b.name not in parents}
    nodes = [section for section in nodes if constants.get(section.name) is not section]
    descending = {section.name for section in nodes if _descends(section)}
    for section in nodes:
        if section.text("kind") not in _ROLES:
            raise unsupported(section.name, section.line, section.text("kind").lower())
    for section in nodes:
        _node(section, builder, descending)
    parsed = builder.network()
    if constants:
        warn(f"left out {listing(constants)}: captions and constants are not variables")
    findings = [
        section.name for section in nodes if "evidence" in section or "likelihood" in section
    ]
    if findings:
        warn(f"the findings saved for {listing(findings)} are not applied; give them in a query")
    equations = [section.name for section in nodes if "equation" in section]
    if equations:
        warn(f"the saved tables of {listing(equations)} are used, and not their equations")
    return parsed


def _descends(section: Section) -> bool:
    """Bins rise, so the states of a continuous node whose levels fall are put in reverse."""
    if section.text("discrete") != "FALSE" or not section.items("levels"):
        return False
    levels = section.numbers("levels")
    return bool(levels[0] > levels[-1])


def _node(section: Section, builder: NetworkBuilder, descending: set[str]) -> None:
    node = builder.declare(section.name, section.line, _ROLES[section.text("kind")])
    if set(section.items("delays")) - {"0"}:
        raise FormatError(
            f"line {section.line}: the time delays of {node.name!r} are not supported"
        )
    labels = section.items("states") or section.items("statetitles")
    if section.text("discrete") == "FALSE" and node.role != "utility":
        if "levels" not in section:
            raise unsupported(node.name, node.line, "continuous")
        step = -1 if node.name in descending else 1
        node.states = labels[::step]
        node.divide(section.items("levels")[::step])
    elif not labels and re.fullmatch("[0-9]{1,18}", section.text("numstates")):
        count = int(section.text("numstates"))
        builder.imply(count, node.name)
        node.states = section.items("levels") or [str(code) for code in range(count)]
    else:
        node.states = labels or section.items("levels")
    node.title = section.text("title")
    for visual in section.sections:
        node.place(visual.raw("center"))
    if "probs" in section or "functable" in section or node.role == "decision":
        make = partial(_distribution, section, descending)
        builder.define(node.name, section.items("parents"), node.line, make)
    elif "equation" in section:
        raise unsupported(node.name, node.line, "equation")


def _distribution(section: Section, descending: set[str], family: Family) -> Node:
    shape = family.shape()
    count = math.prod(shape[:-1])
    axes = tuple(axis for axis, name in enumerate(family.names) if name in descending)
    step = -1 if section.name in descending else 1

    def in_order(rows: Array) -> Array:
        """Something for each row of the table. The family refuses any other number of them."""
        return np.flip(rows.reshape(shape[:-1]), axes).ravel() if rows.size == count else rows

    if section.text("kind") == "UTILITY":
        if "functable" not in section:
            raise FormatError(f"expected a functable in the utility {section.name!r}")
        return family.utility(in_order(section.numbers("functable")))
    if "probs" not in section:
        states = family.child.states[::step]
        meanings = {f"#{code}": state for code, state in enumerate(states)}
        if family.child.edges is None:  # otherwise a number finds its bin
            meanings |= zip(section.items("levels"), states)
        outcomes = np.array(
            [meanings.get(word, word) for word in section.items("functable")], object
        )
        return family.function(in_order(outcomes).tolist())
    values = section.numbers("probs")
    if values.size == count * (shape[-1] - 1):  # older files leave out the last state
        given = values.reshape(count, shape[-1] - 1)
        rest = 1 - given.sum(axis=1)
        values = np.column_stack([given, np.where(rest > 1e-12, rest, 0)])
    cases = in_order(section.numbers("numcases")) if "numcases" in section else None
    return family.table(np.flip(family.fold(values), axes)[..., ::step], cases)
