"""Text files, gzipped or not, as blocks of whole lines in UTF-8."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Self, cast

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import DataError, TooLarge

MAX_ROW_CHARACTERS = 1 << 24
_SNIFFED_BYTES = 1 << 22


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if files.is_gzipped(path) else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> Self:
        if encoding is None:
            with open_binary(path) as file:
                head = file.read(_SNIFFED_BYTES)
            encoding = _encoding_of(head)
        try:
            name = codecs.lookup(encoding).name
            "".encode(name)  # "hex" is a codec, but not one of text
        except LookupError as error:
            raise DataError(f"unknown encoding {encoding!r}") from error
        return cls(path, "utf-8-sig" if name in ("utf-8", "ascii") else name)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with open_binary(self.path) as file:
            try:
                yield io.TextIOWrapper(file, self.encoding)
            except UnicodeError as error:
                raise DataError(
                    f"{self.path} is not {self.encoding.removesuffix('-sig')} text; name its "
                    "encoding with --encoding (in Python, Source(encoding=...))"
                ) from error

    def _line(self, text: IO[str]) -> str:
        line = text.readline(MAX_ROW_CHARACTERS)
        if len(line) == MAX_ROW_CHARACTERS:
            raise TooLarge(f"{self.path} has a line of over {MAX_ROW_CHARACTERS:,} characters")
        return line

    def lines(self) -> Iterator[str]:
        with self._text() as text:
            while line := self._line(text):
                yield line

    def blocks(self, skip: int, size: int, quote: str = "") -> Iterator[tuple[int, bytes]]:
        """After `skip` lines, at least one block of about `size`, with its first line's number.

        A block does not end between two quotes.
        """
        with self._text() as text:
            line = 1 + sum(1 for _ in islice(text, skip))
            while (block := text.read(size) + self._line(text)) or line <= skip + 1:
                data = block.encode()
                if quote and quote in block and count(data, quote) % 2:
                    data += self._rest_of_cell(text, quote).encode()
                yield line, data
                line += count(data, "\n") or 1

    def _rest_of_cell(self, text: IO[str], quote: str) -> str:
        rest, length, is_open = [], 0, True
        # A lone quote, as in 5'10", is never closed.
        while is_open and length < MAX_ROW_CHARACTERS and (line := self._line(text)):
            rest.append(line)
            length += len(line)
            is_open ^= line.count(quote) % 2 == 1
        return "".join(rest)


def count(block: bytes, character: str) -> int:
    """As `bytes.count`, but several times faster, and other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _encoding_of(head: bytes) -> str:
    if len(head) == _SNIFFED_BYTES:  # cut at a line's end, not inside a character
        head = head[: head.rfind(b"\n") // 2 * 2 if b"\0" in head[:99] else head.rfind(b"\n")]
    return files.encoding_of(head)
