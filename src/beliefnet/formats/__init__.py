"""The model files of other tools, one module for each format.

A module has `read(text) -> Parsed`, `write(model) -> str`, or both, and a line in `_FORMATS`.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, FormatError, listing, warn
from beliefnet.core.text import count
from beliefnet.core.types import FilePath
from beliefnet.formats import bif, dot, hugin, netica, uai, xdsl, xmlbif
from beliefnet.formats.builder import MAX_IMPLIED, Directed, Parsed, located
from beliefnet.graphical.bayes import BayesNet
from beliefnet.graphical.influence import Diagram
from beliefnet.graphical.markov import MarkovField
from beliefnet.graphical.normal import Normal
from beliefnet.graphical.table import Table


class _Format(NamedTuple):
    read: Callable[[str], Parsed] | None
    write: Callable[[Any], str] | None
    holds: Collection[str] = ()
    """Kinds of model besides a network; "counts", "normal" nodes, variables of "one state"."""


_FORMATS = {
    ".bif": _Format(bif.read, bif.write),
    ".xmlbif": _Format(xmlbif.read, xmlbif.write, ["one state", Diagram.kind]),
    ".net": _Format(hugin.read, hugin.write, ["counts", "normal", Diagram.kind]),
    ".xdsl": _Format(xdsl.read, xdsl.write, [Diagram.kind]),
    ".uai": _Format(uai.read, uai.write, ["markov-network"]),
    ".dsc": _Format(bif.read, None),
    ".dne": _Format(netica.read, None),
    ".dot": _Format(None, dot.write, ["markov-network", Diagram.kind]),
}
_FORMATS |= dict.fromkeys([".bifxml", ".xml", ".xml03"], _FORMATS[".xmlbif"])
_FORMATS |= {".dnet": _FORMATS[".dne"], ".gv": _FORMATS[".dot"]}
_READERS = {extension: one.read for extension, one in _FORMATS.items() if one.read}
_WRITERS = {extension: one.write for extension, one in _FORMATS.items() if one.write}


def is_model_file(path: FilePath) -> bool:
    """Whether the extension is one that `load` takes."""
    return files.extension(path) in (".json", *_READERS)


def read(text: str, extension: str) -> Parsed:
    """Parse a file's contents. Errors give the line; the caller adds the path."""
    if extension == ".bif" and text[:100].lstrip().startswith("<"):
        extension = ".xmlbif"  # Weka calls its XML files BIF
    with np.errstate(all="ignore"):  # numbers that overflow are refused by the checks that follow
        return _READERS[extension](text)


def check_readable(path: FilePath) -> None:
    if not is_model_file(path):
        known = listing([".json", *_READERS], 20)
        raise FormatError(f"{path}: the extension names the format, and the ones read are {known}")


def check_holds(path: FilePath, kind: str) -> None:
    """Refuse a file name whose format cannot hold a model of this kind."""
    extension = files.extension(path)
    if extension == ".json":
        return
    if extension not in _WRITERS and kind.endswith(("network", "diagram")):
        raise FormatError(
            f"cannot write {path}: the extension names the format, and the ones written are "
            + listing([".json", *_WRITERS], 20)
        )
    if extension not in _WRITERS or kind not in ("network", *_FORMATS[extension].holds):
        name = extension or "this format"
        if kind == Diagram.kind:
            raise FormatError(
                f"cannot write {path}: {name} cannot hold an influence diagram; save it as .json, "
                ".xdsl, .net or .xmlbif"
            )
        raise FormatError(f"cannot write {path}: {name} cannot hold a {kind}; save it as .json")


def write(model: Directed | MarkovField, path: FilePath) -> None:
    """Save a network in the format that the extension names, gzipped if .gz follows."""
    check_holds(path, model.kind)
    extension = files.extension(path)
    exchanged = extension in _READERS  # otherwise it is only a picture
    chance = model.chance if isinstance(model, Diagram) else model
    try:
        if exchanged and isinstance(chance, BayesNet):
            _check_numbers(chance, extension)
            _check_tables(chance, extension)
        text = _WRITERS[extension](model)
    except BeliefnetError as error:
        raise located(error, f"cannot write {path}") from None
    if exchanged:
        _warn_of_losses(model, extension)
    files.write_text(path, text)


def _check_numbers(net: BayesNet, extension: str) -> None:
    if not net.numeric:
        return
    numbers = {variable.name for variable in net.numeric}
    beyond_hugin = [
        item.name
        for item in net.distributions
        if not isinstance(item, Normal) and numbers & {item.name, *item.parents}
    ]
    if "normal" not in _FORMATS[extension].holds:
        reason = f"has no numeric variables, such as {listing((v.name for v in net.numeric), 5)}"
    elif beyond_hugin:
        reason = (
            "has only normal numbers that are linear in their parents, and no labels that depend "
            f"on numbers, so it cannot hold {listing(beyond_hugin, 5)}"
        )
    else:
        return
    whole = ".json" if beyond_hugin else ".json or .net"
    raise FormatError(
        f'{extension} {reason}. Save the network as {whole}, or learn it with bins="auto" '
        "(--bins auto), which makes every variable discrete"
    )


def _check_tables(net: BayesNet, extension: str) -> None:
    """An additive node with many parents would be a table of gigabytes, or of far more."""
    for item in net.distributions:
        parents = net.parent_variables(item.name)
        entries = math.prod(item.shape(parents))
        if entries > MAX_IMPLIED and not item.gives_numbers and not item.is_tabular(parents):
            raise FormatError(
                f"{extension} has only full tables, and that of {item.name!r} would have "
                f"{count(entries)} entries. Save the network as .json, or learn it with "
                'tables="full" (--tables full)'
            )


def _warn_of_losses(model: Directed | MarkovField, extension: str) -> None:
    constants = [v.name for v in model.domain if len(v.states) == 1 and not v.numeric]
    if isinstance(model, Diagram):
        constants = [name for name in constants if model.node(name).kind != "utility"]
        if model.forgetting:
            warn(f"{extension} has no room to say that decisions forget; .json keeps everything")
        model = model.chance
    if constants and "one state" not in _FORMATS[extension].holds:
        warn(f"some tools, such as pyAgrum, refuse variables of one state: {listing(constants, 5)}")
    if not isinstance(model, BayesNet):
        return
    kept = Table if "counts" in _FORMATS[extension].holds else ()
    counted = [
        d.name
        for d in model.distributions
        if (d.counts is not None or getattr(d, "cases", None)) and not isinstance(d, kept)
    ]
    if counted:
        warn(
            f"{extension} has no room for the counts behind the tables of {listing(counted, 5)}. "
            "Answers are the same without them, but `update` needs them; .json keeps everything"
        )
    if model.indicators:
        warn(
            f"{extension} has no room to say that {listing(model.indicators.values(), 5)} record "
            "gaps, so they are saved as plain variables; .json keeps everything"
        )
