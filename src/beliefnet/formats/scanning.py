"""Tokens, comments and bulk numbers, for the formats that are plain text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from beliefnet.core.errors import FormatError
from beliefnet.core.types import Floats
from beliefnet.formats.builder import located

STRING = r'"(?:[^"\\]|\\[\s\S])*+"'
NUMBER = re.compile(r"[-+]?(\d++\.?\d*+|\.\d+)(e[-+]?\d+)?|nan", re.ASCII | re.IGNORECASE)
C_COMMENTS = ("//", "/*")
_COMMENTS = {"//": r"//.*", "/*": r"/\*[\s\S]*?(?:\*/|\Z)", "%": "%.*", "#": "#.*"}
_MARKS = frozenset('{}()[];,|="')
_TOKEN = re.compile(rf'\s*+({STRING}|[^\s{{}}()\[\];,|="]++|.?)')
_ITEM = re.compile(rf'{STRING}|[^\s,"]+')
_NESTED_ITEM = re.compile(rf'{STRING}|[^\s,"()]+')
_MAX_DEPTH = 20
_STOPS = {")": "{};)", "}": "{}", ";": "{};="}  # where a search for each mark gives up
_STRETCHES = {end: re.compile(rf'(?:[^"{stops}]++|{STRING})*+') for end, stops in _STOPS.items()}
_ESCAPE = re.compile(r"\\(\n\s*|.)")
_SEPARATORS = str.maketrans(",()", "   ")


def unquote(token: str) -> str:
    if token[0] != '"':
        return token
    return _ESCAPE.sub(_unescape, token[1:-1]) if "\\" in token else token[1:-1]


def _unescape(match: re.Match[str]) -> str:
    if "\n" in match[1]:  # the string goes on in the next line
        return ""
    return {"n": "\n", '"': '"', "\\": "\\"}.get(match[1], match[0])


def items(text: str) -> list[str]:
    """The words and quoted strings of a list, with or without commas."""
    if '"' in text:
        return [unquote(item) for item in _ITEM.findall(text)]
    return text.replace(",", " ").split()


def separate(text: str) -> list[str]:
    """The words that `numbers` reads."""
    return text.translate(_SEPARATORS).split()


def numbers(text: str) -> Floats:
    """Every number in the text, whatever commas and parentheses stand between them."""
    text = text.translate(_SEPARATORS)
    try:
        # NumPy reads a blank text as one number, so there is always a last one to drop.
        return np.fromstring(text + " 0", sep=" ")[:-1]
    except ValueError:
        found = next((word for word in text.split() if not NUMBER.fullmatch(word)), text)
        raise FormatError(f"expected a number, found {found[:40]!r}") from None


def rows(table: Floats, separator: str = " ") -> list[str]:
    """The reverse: a text for each row, with every digit that it takes to read the same bits."""
    table = np.atleast_1d(table)
    return [separator.join(map(repr, row)) for row in table.reshape(-1, table.shape[-1]).tolist()]


class Scanner:
    """A place in a text. `token` is the next token, and is empty at the end."""

    def __init__(self, text: str, comments: tuple[str, ...]) -> None:
        self.text = text
        used = [_COMMENTS[mark] for mark in comments if mark[0] in text]
        if used:
            pattern = "|".join([rf'{STRING}|"[\s\S]*', *used])
            self.text = re.sub(pattern, _blank_comment, self.text)
        self._line, self._counted = 1, 0
        self.move(0)

    def move(self, position: int) -> None:
        match = _TOKEN.match(self.text, position)
        assert match
        self.token: str = match[1]
        self.start, self.end = match.span(1)

    @property
    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.start)
        self._counted = self.start
        return self._line

    def error(self, expected: str) -> FormatError:
        found = repr(self.token[:40]) if self.token else "the end of the file"
        return FormatError(f"line {self.line}: expected {expected}, found {found}")

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self.move(self.end)
        return found

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Take the text that comes next, if it matches."""
        match = pattern.match(self.text, self.start)
        if match:
            self.move(match.end())
        return match

    def expect(self, *tokens: str) -> str:
        """Take the next token, which must be one of these."""
        token = self.token
        if token not in tokens:
            raise self.error(" or ".join(map(repr, tokens)))
        self.move(self.end)
        return token

    def word(self, what: str = "a name") -> str:
        """Take a word or a quoted string."""
        token = self.token
        if not token or token in _MARKS:
            raise self.error(what)
        self.move(self.end)
        return unquote(token)

    def stretch(self, end: str) -> str:
        """Take the text up to `end` outside quotes, or up to a mark that cannot come before it."""
        match = _STRETCHES[end].match(self.text, self.start)
        assert match
        self.move(match.end())
        return match[0]

    def until(self, end: str) -> str:
        """Take all the text before the next `end` outside quotes, and `end` itself."""
        stop = self.text.find(end, self.start)
        text = self.text[self.start : stop]
        if stop < 0 or '"' in text or "{" in text:  # otherwise `find`, much the faster, is right
            text = self.stretch(end)
            self.expect(end)
        else:
            self.move(stop + 1)
        return text

    def block(self) -> Iterator[None]:
        """Step into braces, and yield before each statement in them."""
        self.expect("{")
        while not self.accept("}"):
            if not self.accept(";"):
                yield


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else "\n" * match[0].count("\n") or " "


@dataclass
class Section:
    """Braces around `key = value;` fields and further sections, as Hugin and Netica have."""

    kind: str
    name: str
    line: int
    fields: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The text of each value, and its line."""
    sections: list["Section"] = field(default_factory=list)

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def raw(self, key: str) -> str:
        return self.fields[key][0] if key in self else ""

    def items(self, key: str) -> list[str]:
        """The words and strings of a value, however it is nested, without their padding."""
        return [unquote(item).strip() for item in _NESTED_ITEM.findall(self.raw(key))]

    def text(self, key: str) -> str:
        return " ".join(self.items(key))

    def numbers(self, key: str) -> Floats:
        text, line = self.fields[key]
        try:
            return numbers(text)
        except FormatError as error:
            raise located(error, f"line {line}: in the {key} of {self.name!r}") from None

    def read(self, scanner: Scanner, depth: int = 0) -> "Section":
        """Fill this section from the braces that come next."""
        if depth > _MAX_DEPTH:
            raise scanner.error(f"blocks nested at most {_MAX_DEPTH} deep")
        for _ in scanner.block():
            line, key = scanner.line, scanner.word("a field or '}'")
            if scanner.accept("="):
                self.fields[key] = (scanner.stretch(";"), line)
                if scanner.token == "{":  # as in: font = font {size = 9;};
                    Section(key, "", line).read(scanner, depth + 1)
                scanner.expect(";")
            else:
                inner = Section(key, scanner.word("'='"), line)
                self.sections.append(inner.read(scanner, depth + 1))
        return self
