"""A named variable: labelled states, bins that turn raw numbers into states, or a number."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Literal

import numpy as np

from beliefnet.core import checks, dates
from beliefnet.core.arrays import numbers
from beliefnet.core.errors import ModelError, TooLarge, unknown
from beliefnet.core.labels import native
from beliefnet.core.types import MAX_STATES, Document, Label

_CODE = re.compile(r"[0-9.]+")


@checks.public
@dataclass(frozen=True)
class Variable:
    """A discrete variable or, from `Variable.number`, a numeric one."""

    name: str
    states: tuple[Label, ...]
    edges: tuple[float, ...] | None = None
    """Set for a binned variable: state i holds the values with edges[i - 1] <= x < edges[i]."""
    unit: Literal["number", "date"] = "number"
    """What was binned. Dates count in seconds since 1970, UTC."""
    learned: bool = False
    """The states were found in data, so another label in a frame is a gap, not an error."""
    title: str | None = field(default=None, compare=False)
    position: tuple[float, float] | None = field(default=None, compare=False)
    """Where it is drawn: x to the right, y down."""
    typical: tuple[float, ...] | None = field(default=None, compare=False)
    """For a binned variable, each bin's median, which `impute` writes into a numeric column."""
    words: tuple[str, ...] = ()
    """For a binned variable, the states after its bins: text such as "never" among the numbers."""
    symbol: str | None = field(default=None, compare=False)
    """For a binned variable, the currency or unit that was written with its numbers."""
    numeric: bool = False
    """Its value is a number or a date. It has one bin, state 0, and then its `words`."""
    ordered: bool = field(default=False, compare=False)
    """Its labels were declared to have an order."""

    @classmethod
    def number(
        cls, name: str, unit: Literal["number", "date"] = "number", words: tuple[str, ...] = ()
    ) -> "Variable":
        """A numeric variable, which may also take these words."""
        states = ("any number" if words else "any", *words)
        return cls(name, states, (), unit, words=tuple(words), numeric=True)

    @classmethod
    def unchecked(cls, name: str, states: tuple[str, ...]) -> "Variable":
        """For a reader of many variables, which has itself made sure of the name and the states."""
        variable = object.__new__(cls)
        variable.__dict__.update(name=name, states=states)
        return variable

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ModelError(f"a variable's name must be non-empty text, not {self.name!r}")
        if isinstance(self.states, (str, dict, set)) or not hasattr(self.states, "__iter__"):
            raise ModelError(f"the states of {self.name!r} must be a list of labels")
        states = tuple(islice(self.states, MAX_STATES + 1))
        if not states:
            raise ModelError(f"{self.name!r} has no states")
        if len(states) > MAX_STATES:
            raise TooLarge(f"{self.name!r} has more states than the limit of {MAX_STATES:,}")
        states = tuple([s.item() if isinstance(s, np.generic) else s for s in states])
        object.__setattr__(self, "states", states)
        self._check_states()
        if self.words != ():
            self._check_words()
        bins = len(states) - len(self.words)
        for key, length in (("edges", bins - 1), ("position", 2), ("typical", bins)):
            if getattr(self, key) is not None:
                values = numbers(getattr(self, key), f"the {key} of {self.name!r}", signed=True)
                if values.shape != (length,):
                    raise ModelError(f"the {key} of {self.name!r} must be {length} numbers")
                object.__setattr__(self, key, tuple(values.tolist()))
        if self.edges and any(a >= b for a, b in pairwise(self.edges)):
            raise ModelError(f"the edges of {self.name!r} must rise")
        if self.unit not in ("number", "date") or not isinstance(self.title, str | None):
            raise ModelError(f"{self.name!r} needs the unit 'number' or 'date', and a text title")
        if not isinstance(self.symbol, str | None):
            raise ModelError(f"the symbol of {self.name!r} must be text")
        if self.numeric and self.edges != ():
            raise ModelError(f"{self.name!r} is numeric, so it has one bin and no edges")
        for key in ("learned", "numeric", "ordered"):
            object.__setattr__(self, key, bool(getattr(self, key)))

    def _check_words(self) -> None:
        words = tuple(self.words) if isinstance(self.words, list | tuple) else None
        if words is None or (words and (self.edges is None or self.states[-len(words) :] != words)):
            raise ModelError(f"the words of {self.name!r} must be the states after its bins")
        object.__setattr__(self, "words", words)

    def _check_states(self) -> None:
        for state in self.states:
            if not isinstance(state, (str, int)) and not (
                isinstance(state, float) and math.isfinite(state)
            ):
                raise ModelError(
                    f"state {state!r} of {self.name!r} is not text, a number or a Boolean"
                )
        # 1 and "1" would share a column name and a JSON key.
        for spellings in (self.states, tuple(map(str, self.states))):
            if len(set(spellings)) < len(spellings):
                twice = Counter(spellings).most_common(1)[0][0]
                raise ModelError(f"{self.name!r} has the state {twice!r} twice")

    @cached_property
    def codes(self) -> dict[Label, int]:
        """The position of each state."""
        return {state: code for code, state in enumerate(self.states)}

    @cached_property
    def own_codes(self) -> int:
        """How many of the first states are 0, 1, 2, ..., and so equal to their own codes."""
        others = (code for code, state in enumerate(self.states) if state != code)
        return next(others, len(self.states))

    @cached_property
    def _spelled_codes(self) -> dict[object, int]:
        # A spelling that two states share, such as "01" and "1", matches neither.
        spellings = [_spelling(state) for state in self.states]
        uses = Counter(spellings)
        return {spelling: code for code, spelling in enumerate(spellings) if uses[spelling] == 1}

    def find(self, value: object) -> int | None:
        """The state that a value means, if any.

        That is the state itself; or the same value in another type, as files and command lines
        give it ("12", 12.0 and 12; "TRUE" and True); or the bin that a raw value falls in.
        """
        value = native(value)
        if isinstance(value, str | int | float) and value in self.codes:
            return self.codes[value]
        if self.edges is None:
            code = self._spelled_codes.get(_spelling(value))
            if code is not None and self.learned and _are_two_codes(value, self.states[code]):
                return None
            return code
        if self.words and _spelling(value) in self._spelled_codes:
            return self._spelled_codes[_spelling(value)]
        number = self.measure(value)
        return None if number is None else bisect_right(self.edges, number)

    def measure(self, value: object) -> float | None:
        """The number that a value means in this variable's unit, if any."""
        value = native(value)
        if self.symbol and isinstance(value, str):
            value = value.replace(self.symbol, "", 1)
        number = dates.seconds(value) if self.unit == "date" else _spelling(value)
        if not isinstance(number, int | float) or number != number:
            return None
        return number

    def show(self, number: float) -> str:
        """A number in this variable's unit, for people."""
        return dates.iso(round(number)) if self.unit == "date" else f"{number:.6g}"

    def code(self, value: object) -> int:
        """As `find`, but a value that means no state is an error."""
        code = self.find(value)
        if code is None:
            raise unknown("state", value, self.states, f"of {self.name!r}")
        return code

    def to_dict(self) -> Document:
        extras = {
            "edges": self.edges,
            "unit": None if self.unit == "number" else self.unit,
            "learned": self.learned or None,
            "title": self.title,
            "position": self.position,
            "typical": self.typical,
            "words": self.words or None,
            "symbol": self.symbol,
            "numeric": self.numeric or None,
            "ordered": self.ordered or None,
        }
        given = {key: value for key, value in extras.items() if value is not None}
        return {"name": self.name, "states": list(self.states), **given}

    @classmethod
    def from_dict(cls, document: Document) -> "Variable":
        return cls(**{key: document[key] for key in cls.__match_args__ if key in document})


def previous(name: str) -> str:
    """What a dynamic network calls a variable one step earlier."""
    return f"{name}[t-1]"


def earlier(variable: Variable) -> Variable:
    """The same variable one step back."""
    return replace(variable, name=previous(variable.name))


def _are_two_codes(value: object, state: Label) -> bool:
    """Whether texts of one number differ as "3.10" and "3.1" or "007" and "7" do."""
    if not (isinstance(value, str) and isinstance(state, str) and _CODE.fullmatch(state)):
        return False
    return value.strip().removesuffix(".0") != state.removesuffix(".0")


def _spelling(value: object) -> object:
    """One form for all the ways to write a number, a Boolean or an accent."""
    if isinstance(value, int | float):
        return value
    text = str(value).strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u2212", "-")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return text if "_" in text else number(text)
        except ValueError:
            continue
    return text
