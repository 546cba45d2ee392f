"""Variables in formats that restrict names and know only text.

Such a file gets legal spellings, which every tool reads, and a note in a user property, which
other tools pass over. The note restores the true name, the labels with their types, and the bins.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from beliefnet.core.errors import FormatError, warn
from beliefnet.core.types import Document, Label
from beliefnet.core.variable import Variable

KEY = "beliefnet"
NUMBER = Variable.number("x").states  # what stands for the states of a continuous node
_SIGNS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "-": "minus"}

Legal = Callable[[str], object]
"""Whether a format can hold a text as it is. It must allow the likes of `x_1`."""


class Spelled(NamedTuple):
    """A variable as a file will have it."""

    name: str
    states: list[str]
    title: str
    """Empty if there is none."""
    position: tuple[float, float] | None
    note: str
    """Empty if the rest says it all."""


def identifier(*keywords: str) -> Legal:
    """The strictest rule of all: an ASCII letter, then letters, digits and underscores."""
    return lambda text: re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII) and text not in keywords


def quotable(text: str) -> bool:
    """Whether a text can stand between double quotes, for readers that hardly heed them."""
    marks = r'["\\;{}]|/[/*]|node |^$'
    return text.isprintable() and text == text.strip() and not re.search(marks, text)


def legalise(texts: Sequence[str], legal: Legal) -> list[str]:
    """Distinct, legal spellings. A text that is already legal keeps its own."""
    taken = {text for text in texts if legal(text)}
    result = []
    for index, text in enumerate(texts):
        if not legal(text):
            text = next(filter(legal, _spellings(text)))
            while text in taken:
                text = f"{text}_{index}"
            taken.add(text)
        result.append(text)
    return result


def _spellings(text: str) -> Iterator[str]:
    """Ever plainer ways to write a text: "[-1.5,3)" is "-1.5_3", and then "minus1_5_3"."""
    yield re.sub(r"[^\w.<>=+-]+", "_", text).strip("_")
    text = re.sub(r"[<>]=?|(?<!\w)-(?=\d)", lambda sign: _SIGNS[sign[0]], text)
    yield re.sub(r"\W+", "_", text).strip("_")
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if c.isascii())
    text = re.sub(r"\W+", "_", text).strip("_")
    yield text
    yield f"x{text}"


def spell(domain: Sequence[Variable], name: Legal, state: Legal, title: Legal) -> list[Spelled]:
    result = []
    for variable, spelling in zip(domain, legalise([v.name for v in domain], name)):
        states = legalise([str(label) for label in variable.states], state)
        implied = {}
        if variable.numeric:
            states, implied = list(map(str, NUMBER)), {"edges": (), "numeric": True}
        shown = variable.title or (variable.name if spelling != variable.name else "")
        shown = shown if title(shown) and shown != spelling else ""
        written = {"name": spelling, "states": states, "title": shown} | implied
        rest = {k: v for k, v in variable.to_dict().items() if v != written.get(k)}
        rest.pop("position", None)
        text = json.dumps({"for": [spelling, *states]} | rest, separators=(",", ":"))
        note = quote(text, "") if rest else ""
        result.append(Spelled(spelling, states, shown, variable.position, note))
    return result


def recall(note: str, name: str, states: Sequence[Label]) -> Document:
    """The fields of the variable that a note restores."""
    try:
        fields = json.loads(unquote(note))
        if fields.pop("for") == [name, *states]:
            restored = Variable.from_dict({"name": name, "states": states} | fields)
            if len(restored.states) == len(states):
                return fields
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        raise FormatError(f"the {KEY} property of {name!r} is damaged; delete it") from None
    warn(f"{name!r} was changed after it was saved, so its original labels and bins are not used")
    return {}
