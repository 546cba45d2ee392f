"""`load`: one door for our own JSON and for the model files of other tools."""

import json
from typing import Any

from beliefnet import formats
from beliefnet.core import checks, files
from beliefnet.core.errors import BeliefnetError, FormatError, unknown
from beliefnet.core.model import FORMAT_VERSION, Model
from beliefnet.core.report import Report
from beliefnet.core.types import FilePath
from beliefnet.formats.builder import located

_KINDS = (
    "network",
    "markov-network",
    "influence-diagram",
    "dynamic-network",
    "hmm",
    "linear-gaussian",
    "program",
    "decision-tree",
)


@checks.public
def load(path: FilePath, encoding: str | None = None) -> Any:
    """Read a model. The extension names the format, in any letter case, and .gz may follow.

    Our own .json holds every kind of model. BIF, XMLBIF, Hugin NET, GeNIe XDSL, Netica DNE, DSC
    and UAI files give a `Network`; or a `MarkovNetwork` (UAI's MARKOV), or a `DynamicNetwork`
    (XDSL with temporal arcs), or an `InfluenceDiagram`. A file that cannot be read in full raises
    `FormatError`, and one past a limit `TooLarge`. Nothing in a file is ever run.

    `encoding`, such as "cp1250", is for a file that is not in UTF-8, UTF-16 or Windows-1252.
    """
    formats.check_readable(path)
    text = files.read_text(path, encoding)
    try:
        if files.extension(path) == ".json":
            return _from_document(_parse_json(text))
        kind, arguments = formats.read(text, files.extension(path))
        return _model_class(kind)(*arguments)
    except BeliefnetError as error:
        raise located(error, str(path)) from None


def _model_class(kind: object) -> type[Model]:
    """Each class is imported only when a file holds its kind, so that a command starts quickly."""
    match kind:
        case "network":
            from beliefnet.network.network import Network

            return Network
        case "markov-network":
            from beliefnet.network.markov import MarkovNetwork

            return MarkovNetwork
        case "dynamic-network":
            from beliefnet.temporal.dynamic.model import DynamicNetwork

            return DynamicNetwork
        case "hmm":
            from beliefnet.temporal.hmm.model import HMM

            return HMM
        case "linear-gaussian":
            from beliefnet.temporal.kalman.model import LinearGaussian

            return LinearGaussian
        case "program":
            from beliefnet.relational.program import Program

            return Program
        case "decision-tree":
            from beliefnet.trees.tree import DecisionTree

            return DecisionTree
        case "influence-diagram":
            from beliefnet.decisions.diagram import InfluenceDiagram

            return InfluenceDiagram
    raise unknown("kind of model", kind, _KINDS)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


def _parse_json(text: str) -> Any:
    try:
        document = json.loads(text, parse_constant=_refuse)
        if "\\ud" in text or "\\uD" in text:  # half of an escaped pair is no character
            json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise FormatError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}") from None
    return document


def _from_document(document: Any) -> Model:
    if not isinstance(document, dict) or document.pop("format", None) != "beliefnet":
        raise FormatError('not a beliefnet model: it lacks "format": "beliefnet"')
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise FormatError(f'expected a "version" from 1 to {FORMAT_VERSION}, found {version!r}')
    if version > FORMAT_VERSION:
        raise FormatError(
            f"the file has format version {version}, and this beliefnet reads up to version "
            f"{FORMAT_VERSION}; upgrade beliefnet"
        )
    kind = document.pop("kind", None)
    cls = _model_class(kind)
    try:
        report = document.pop("report", None)
        model = cls.from_dict(document)
        if report is not None:
            model = model.with_report(Report.from_dict(report))
            str(model.report)  # fields of the wrong type fail here, and not when they are shown
    except BeliefnetError as error:
        if _place(error):
            raise located(error, _place(error)) from None
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError) as e:
        damaged = f"this {kind} is damaged {_place(e)}".rstrip()
        if isinstance(e, KeyError):
            raise FormatError(f"{damaged}: the field {e} is missing") from None
        raise FormatError(f"{damaged}: a field is out of place ({e})") from None
    return model


def _place(error: Exception) -> str:
    """The part of the file that `from_dict` was reading, if it noted that."""
    return " ".join(getattr(error, "__notes__", ()))
