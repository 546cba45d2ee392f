"""Braces around `key = value;` fields and further blocks: the syntax of Hugin and Netica."""

import re
from dataclasses import dataclass, field

from beliefnet.core.errors import FormatError
from beliefnet.core.types import Floats
from beliefnet.formats.builder import located
from beliefnet.formats.scanning import STRING, Scanner, numbers, unquote

_ITEM = re.compile(rf'{STRING}|[^\s,"()]+')
_MAX_DEPTH = 20


@dataclass
class Block:
    kind: str
    name: str
    line: int
    fields: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The text of each value, and its line."""
    blocks: list["Block"] = field(default_factory=list)

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def raw(self, key: str) -> str:
        return self.fields[key][0] if key in self else ""

    def items(self, key: str) -> list[str]:
        """The words and strings of a value, however it is nested, without their padding."""
        return [unquote(item).strip() for item in _ITEM.findall(self.raw(key))]

    def text(self, key: str) -> str:
        return " ".join(self.items(key))

    def numbers(self, key: str) -> Floats:
        text, line = self.fields[key]
        try:
            return numbers(text)
        except FormatError as error:
            raise located(error, f"line {line}: in the {key} of {self.name!r}") from None

    def read(self, scanner: Scanner, depth: int = 0) -> "Block":
        """Fill this block from the braces that come next."""
        if depth > _MAX_DEPTH:
            raise scanner.error(f"blocks nested at most {_MAX_DEPTH} deep")
        for _ in scanner.block():
            line, key = scanner.line, scanner.word("a field or '}'")
            if scanner.accept("="):
                self.fields[key] = (scanner.stretch(";"), line)
                if scanner.token == "{":  # as in: font = font {size = 9;};
                    Block(key, "", line).read(scanner, depth + 1)
                scanner.expect(";")
            else:
                inner = Block(key, scanner.word("'='"), line)
                self.blocks.append(inner.read(scanner, depth + 1))
        return self
