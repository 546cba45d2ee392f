"""Netica's DNET files."""

import math
import re
from functools import partial

import numpy as np

from beliefnet.core.errors import FormatError, listing, warn
from beliefnet.core.types import Array
from beliefnet.formats.builder import Family, NetworkBuilder, Parsed, unsupported
from beliefnet.formats.scanning import C_COMMENTS, Block, Scanner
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
    descending = {block.name for block in nodes if _descends(block)}
    for block in nodes:
        if block.text("kind") not in ("NATURE", ""):
            raise unsupported(block.name, block.line, block.text("kind").lower())
    for block in nodes:
        _node(block, builder, descending)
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


def _descends(block: Block) -> bool:
    """Bins rise, so the states of a continuous node whose levels fall are put in reverse."""
    if block.text("discrete") != "FALSE" or not block.items("levels"):
        return False
    levels = block.numbers("levels")
    return bool(levels[0] > levels[-1])


def _node(block: Block, builder: NetworkBuilder, descending: set[str]) -> None:
    node = builder.declare(block.name, block.line)
    if set(block.items("delays")) - {"0"}:
        raise FormatError(f"line {block.line}: the time delays of {node.name!r} are not supported")
    labels = block.items("states") or block.items("statetitles")
    if block.text("discrete") == "FALSE":
        if "levels" not in block:
            raise unsupported(node.name, node.line, "continuous")
        step = -1 if node.name in descending else 1
        node.states = labels[::step]
        node.divide(block.items("levels")[::step])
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
        make = partial(_distribution, block, descending)
        builder.define(node.name, block.items("parents"), node.line, make)
    elif "equation" in block:
        raise unsupported(node.name, node.line, "equation")


def _distribution(block: Block, descending: set[str], family: Family) -> Distribution:
    shape = family.shape()
    count = math.prod(shape[:-1])
    axes = tuple(axis for axis, name in enumerate(family.names) if name in descending)
    step = -1 if block.name in descending else 1

    def in_order(rows: Array) -> Array:
        """Something for each row of the table. The family refuses any other number of them."""
        return np.flip(rows.reshape(shape[:-1]), axes).ravel() if rows.size == count else rows

    if "probs" not in block:
        states = family.child.states[::step]
        meanings = {f"#{code}": state for code, state in enumerate(states)}
        if family.child.edges is None:  # otherwise a number finds its bin
            meanings |= zip(block.items("levels"), states)
        outcomes = np.array([meanings.get(word, word) for word in block.items("functable")], object)
        return family.function(in_order(outcomes).tolist())
    values = block.numbers("probs")
    if values.size == count * (shape[-1] - 1):  # older files leave out the last state
        given = values.reshape(count, shape[-1] - 1)
        rest = 1 - given.sum(axis=1)
        values = np.column_stack([given, np.where(rest > 1e-12, rest, 0)])
    cases = in_order(block.numbers("numcases")) if "numcases" in block else None
    return family.table(np.flip(family.fold(values), axes)[..., ::step], cases)
