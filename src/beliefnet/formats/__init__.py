"""The model files of other tools, one module for each format.

A module has `read(data, encoding) -> Parsed`, `write(model) -> str`, or both.
"""

import importlib
from types import ModuleType

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, FormatError, listing, warn
from beliefnet.core.model import Model
from beliefnet.core.types import FilePath
from beliefnet.formats.builder import Parsed, located
from beliefnet.graphical.bayes import BayesNet

_BOTH = {
    ".bif": "bif",
    ".bifxml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".xml": "xmlbif",
    ".xml03": "xmlbif",
    ".net": "hugin",
    ".xdsl": "xdsl",
    ".uai": "uai",
}
_READERS = _BOTH | {".dsc": "bif", ".dne": "netica", ".dnet": "netica"}
_WRITERS = _BOTH | {".dot": "dot", ".gv": "dot"}


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"beliefnet.formats.{name}")


def _unknown_extension(known: dict[str, str], verb: str) -> str:
    return (
        f"the extension names the format, and the ones {verb} are {listing(['.json', *known], 20)}"
    )


def read(data: bytes, extension: str, encoding: str | None = None) -> Parsed:
    """Parse a file's contents. Errors give the line; the caller adds the path."""
    if extension == ".bif" and data[:100].lstrip().startswith(b"<"):
        extension = ".xmlbif"  # Weka calls its XML files BIF
    if extension not in _READERS:
        raise FormatError(_unknown_extension(_READERS, "read"))
    with np.errstate(all="ignore"):  # numbers that overflow are refused by the checks that follow
        return _module(_READERS[extension]).read(data, encoding)


def check_holds(path: FilePath, kind: str) -> None:
    """Refuse a file name whose format cannot hold a model of this kind."""
    if (extension := files.extension(path)) == ".json":
        return
    if extension not in _WRITERS and kind.endswith("network"):
        raise FormatError(f"cannot write {path}: {_unknown_extension(_WRITERS, 'written')}")
    undirected = kind == "markov-network" and _WRITERS[extension] in ("uai", "dot")
    if not (kind == "network" or undirected):
        name = extension or "this format"
        raise FormatError(f"cannot write {path}: {name} cannot hold a {kind}; save it as .json")


def write(model: Model, path: FilePath) -> None:
    """Save a network in the format that the extension names, gzipped if .gz follows."""
    extension = files.extension(path)
    check_holds(path, model.kind)
    try:
        text = _module(_WRITERS[extension]).write(model)
    except BeliefnetError as error:
        raise located(error, f"cannot write {path}") from None
    if isinstance(model, BayesNet) and model.indicators and _WRITERS[extension] != "dot":
        warn(
            f"{extension} has no room to say that {listing(model.indicators.values(), 5)} record "
            "gaps, so they are saved as plain variables; .json keeps everything"
        )
    files.write_text(path, text)
