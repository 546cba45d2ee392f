"""`load`: one door for our own JSON and for the model files of other tools."""

import json
from typing import Any

import beliefnet
from beliefnet import formats
from beliefnet.core import files
from beliefnet.core.errors import BeliefnetError, FormatError, unknown
from beliefnet.core.model import FORMAT_VERSION, Model
from beliefnet.core.report import Report
from beliefnet.core.types import FilePath
from beliefnet.formats.builder import located
from beliefnet.formats.scanning import decode

# Each kind's public class, which is imported only when a file holds that kind.
_CLASSES = {
    "network": "Network",
    "markov-network": "MarkovNetwork",
    "dynamic-network": "DynamicNetwork",
    "hmm": "HMM",
    "linear-gaussian": "LinearGaussian",
    "program": "Program",
    "decision-tree": "DecisionTree",
}


def load(path: FilePath, encoding: str | None = None) -> Any:
    """Read a model. The extension names the format, in any letter case, and .gz may follow.

    Our own .json holds every kind of model. BIF, XMLBIF, Hugin NET, GeNIe XDSL, Netica DNE, DSC
    and UAI files give a `Network`; or a `MarkovNetwork` (UAI's MARKOV), or a `DynamicNetwork`
    (XDSL with temporal arcs). A file that cannot be read in full raises `FormatError`, and one
    past a limit `TooLarge`. Nothing in a file is ever run.

    `encoding`, such as "cp1250", is for a file that is not in UTF-8, UTF-16 or Windows-1252.
    """
    data = files.read_bytes(path)
    try:
        if files.extension(path) == ".json":
            return _from_json(decode(data, encoding))
        kind, arguments = formats.read(data, files.extension(path), encoding)
        return getattr(beliefnet, _CLASSES[kind])(*arguments)
    except BeliefnetError as error:
        raise located(error, str(path)) from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


def _from_json(text: str) -> Model:
    try:
        document = json.loads(text, parse_constant=_refuse)
        if "\\ud" in text or "\\uD" in text:  # half of an escaped pair is no character
            json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise FormatError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.pop("format", None) != "beliefnet":
        raise FormatError('not a beliefnet model: it lacks "format": "beliefnet"')
    version, kind = document.pop("version", None), document.pop("kind", None)
    if type(version) is not int or version < 1:
        raise FormatError(f'expected a "version" from 1 to {FORMAT_VERSION}, found {version!r}')
    if version > FORMAT_VERSION:
        raise FormatError(
            f"the file has format version {version}, and this beliefnet reads up to version "
            f"{FORMAT_VERSION}; upgrade beliefnet"
        )
    if not isinstance(kind, str) or kind not in _CLASSES:
        raise unknown("kind of model", kind, _CLASSES)
    cls: type[Model] = getattr(beliefnet, _CLASSES[kind])
    try:
        report = document.pop("report", None)
        model = cls.from_dict(document)
        if report is not None:
            model = model.with_report(Report.from_dict(report))
            str(model.report)  # fields of the wrong type fail here, and not when they are shown
    except BeliefnetError:
        raise
    except KeyError as error:
        raise FormatError(f"this {kind} is damaged: the field {error} is missing") from None
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError, RuntimeError) as e:
        raise FormatError(f"this {kind} is damaged: a field is out of place ({e})") from None
    return model
