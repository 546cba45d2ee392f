"""Netica's DNET files."""

import math
import re
from functools import partial

import numpy as np

from beliefnet.core.errors import FormatError, listing, warn
from beliefnet.core.types import Label
from beliefnet.core.variable import Variable
from beliefnet.formats.blocks import Block
from beliefnet.formats.builder import Family, NetworkBuilder, Parsed, unsupported
from beliefnet.formats.scanning import C_COMMENTS, Scanner
from beliefnet.graphical.distribution import Distribution


def read(content: str) -> Parsed:
    scanner, builder = Scanner(content, C_COMMENTS), NetworkBuilder()
    scanner.expect("bnet")
    net = Block("bnet", scanner.word(), scanner.line).read(scanner)
    scanner.accept(";")
    if scanner.token:
        raise scanner.error("the end of the file, since only one network is supported")
    builder.name = net.name
    nodes = [block for block in net.blocks if block.kind == "node"]
    parents = {parent for block in nodes for parent in block.items("parents")}
    constants = {b.name: b for b in nodes if b.text("kind") == "CONSTANT" and b.name not in parents}
    nodes = [block for block in nodes if constants.get(block.name) is not block]
    for block in nodes:
        if block.text("kind") not in ("NATURE", ""):
            raise unsupported(block.name, block.line, block.text("kind").lower())
    for block in nodes:
        _node(block, builder)
    parsed = builder.network()
    if constants:
        warn(f"left out {listing(constants)}: captions and constants are not variables")
    findings = [block.name for block in nodes if "evidence" in block or "likelihood" in block]
    if findings:
        warn(f"the findings saved for {listing(findings)} are not applied; give them in a query")
    equations = [block.name for block in nodes if "equation" in block]
    if equations:
        warn(f"the saved tables of {listing(equations)} are used, and not their equations")
    return parsed


def _node(block: Block, builder: NetworkBuilder) -> None:
    node = builder.declare(block.name, block.line)
    if set(block.items("delays")) - {"0"}:
        raise FormatError(f"line {block.line}: the time delays of {node.name!r} are not supported")
    labels = block.items("states") or block.items("statetitles")
    if block.text("discrete") == "FALSE":
        if "levels" not in block:
            raise unsupported(node.name, node.line, "continuous")
        node.divide(block.items("levels"), labels)
    elif not labels and re.fullmatch("[0-9]{1,18}", block.text("numstates")):
        count = int(block.text("numstates"))
        builder.imply(count, node.name)
        node.states = block.items("levels") or [str(code) for code in range(count)]
    else:
        node.states = labels or block.items("levels")
    node.title = block.text("title")
    for visual in block.blocks:
        node.place(visual.raw("center"))
    if "probs" in block or "functable" in block:
        builder.define(node.name, block.items("parents"), node.line, partial(_distribution, block))
    elif "equation" in block:
        raise unsupported(node.name, node.line, "equation")


def _distribution(block: Block, family: Family) -> Distribution:
    if "probs" not in block:
        levels = dict(zip(block.items("levels"), family.child.states))
        return family.function([_state(w, family.child, levels) for w in block.items("functable")])
    values, shape = block.numbers("probs"), family.shape()
    count = math.prod(shape[:-1])
    if values.size == count * (shape[-1] - 1):  # older files leave out the last state
        given = values.reshape(count, shape[-1] - 1)
        rest = 1 - given.sum(axis=1)
        values = np.column_stack([given, np.where(rest > 1e-12, rest, 0)])
    cases = block.numbers("numcases") if "numcases" in block else None
    return family.table(family.fold(values), cases)


def _state(word: str, child: Variable, levels: dict[str, Label]) -> Label:
    """A function table gives a state's name, its position after '#', or a number."""
    if re.fullmatch("#[0-9]{1,5}", word) and int(word[1:]) < len(child.states):
        return child.states[int(word[1:])]
    return levels.get(word, word) if child.edges is None else word
