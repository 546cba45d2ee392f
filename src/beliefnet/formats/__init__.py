"""The model files of other tools, one module for each format.

A module has `read(text) -> Parsed`, `write(model) -> str`, or both, and a line in `_FORMATS`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, FormatError, listing, warn
from beliefnet.core.model import Model
from beliefnet.core.types import FilePath
from beliefnet.formats import bif, dot, hugin, netica, uai, xdsl, xmlbif
from beliefnet.formats.builder import Parsed, located
from beliefnet.graphical.bayes import BayesNet


class _Format(NamedTuple):
    extensions: list[str]
    read: Callable[[str], Parsed] | None
    write: Callable[[Any], str] | None
    kinds: tuple[str, ...] = ("network",)
    """The kinds of model that can be written."""


_FORMATS = (
    _Format([".bif"], bif.read, bif.write),
    _Format([".bifxml", ".xmlbif", ".xml", ".xml03"], xmlbif.read, xmlbif.write),
    _Format([".net"], hugin.read, hugin.write),
    _Format([".xdsl"], xdsl.read, xdsl.write),
    _Format([".uai"], uai.read, uai.write, ("network", "markov-network")),
    _Format([".dsc"], bif.read, None),
    _Format([".dne", ".dnet"], netica.read, None),
    _Format([".dot", ".gv"], None, dot.write, ("network", "markov-network")),
)
_READERS = {name: one.read for one in _FORMATS if one.read for name in one.extensions}
_WRITERS = {name: one.write for one in _FORMATS if one.write for name in one.extensions}
_KINDS = {name: one.kinds for one in _FORMATS if one.write for name in one.extensions}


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
        raise FormatError(f"{path}: {_known_extensions('read', *_READERS)}")


def check_holds(path: FilePath, kind: str) -> None:
    """Refuse a file name whose format cannot hold a model of this kind."""
    extension = files.extension(path)
    if extension == ".json" or kind in _KINDS.get(extension, ()):
        return
    if extension not in _WRITERS and kind.endswith("network"):
        raise FormatError(f"cannot write {path}: {_known_extensions('written', *_WRITERS)}")
    name = extension or "this format"
    raise FormatError(f"cannot write {path}: {name} cannot hold a {kind}; save it as .json")


def _known_extensions(verb: str, *extensions: str) -> str:
    known = listing([".json", *extensions], 20)
    return f"the extension names the format, and the ones {verb} are {known}"


def write(model: Model, path: FilePath) -> None:
    """Save a network in the format that the extension names, gzipped if .gz follows."""
    check_holds(path, model.kind)
    extension = files.extension(path)
    try:
        text = _WRITERS[extension](model)
    except BeliefnetError as error:
        raise located(error, f"cannot write {path}") from None
    if isinstance(model, BayesNet) and model.indicators and extension in _READERS:
        warn(
            f"{extension} has no room to say that {listing(model.indicators.values(), 5)} record "
            "gaps, so they are saved as plain variables; .json keeps everything"
        )
    files.write_text(path, text)
