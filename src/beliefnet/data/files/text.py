"""Text files, gzipped or not, as blocks of whole lines in UTF-8."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
import polars as pl

from beliefnet.core import files
from beliefnet.core.errors import DataError, TooLarge

MAX_ROW_CHARACTERS = 1 << 24
_HEAD_BYTES = 1 << 22  # these tell the encoding; a later byte that does not fit it is an error
_PIECE_CHARACTERS = 1 << 17  # decoded at a time, so that the copies stay in the cache
_EMPTY_ROW = " \t\n,;|"


class TextBlock(NamedTuple):
    data: bytes
    line: int
    """The number of its first line in the file."""
    last: bool


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Turn the errors of Polars and PyArrow into ours."""
    try:
        yield
    except DataError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise DataError(f"cannot read {what}: {str(error).splitlines()[0]}") from error


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> Self:
        if encoding is None:
            with files.open_binary(path, DataError) as file:
                lines = file.read(_HEAD_BYTES) + file.readline(MAX_ROW_CHARACTERS)
            encoding = files.encoding_of(lines, path)
        return cls(path, encoding)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with (
            files.open_binary(self.path, DataError) as file,
            files.decoding(file, self.encoding, self.path, DataError) as text,
        ):
            yield text

    def _line(self, text: IO[str]) -> str:
        line = text.readline(MAX_ROW_CHARACTERS)
        if len(line) == MAX_ROW_CHARACTERS:
            raise TooLarge(f"{self.path} has a line of over {MAX_ROW_CHARACTERS:,} characters")
        return line

    def _pieces(self, text: IO[str], size: int) -> Iterator[bytes]:
        """So many characters, and the rest of their last line."""
        while piece := text.read(min(size, _PIECE_CHARACTERS)):
            size -= len(piece)
            yield piece.encode()
        yield self._line(text).encode()

    def lines(self) -> Iterator[str]:
        with self._text() as text:
            while line := self._line(text):
                yield line

    def blocks(self, skip: int, size: int, quoted: bool = False) -> Iterator[TextBlock]:
        """After `skip` lines, at least one block of about `size` characters.

        A block does not end before an empty row or, if cells may be `quoted`, inside one.
        """
        with self._text() as text:
            number = 1 + sum(1 for _ in islice(text, skip))
            following = ""
            while True:
                data = b"".join([following.encode(), *self._pieces(text, size)])
                quotes = count(data, '"') if quoted and b'"' in data else 0
                rest = bytearray()
                while following := self._line(text):
                    # A lone quote, as in 5'10", is never closed.
                    is_open = quotes % 2 == 1 and len(rest) < MAX_ROW_CHARACTERS
                    if not is_open and following.strip(_EMPTY_ROW):
                        break
                    rest += following.encode()
                    quotes += following.count('"')
                if rest:
                    data += rest
                yield TextBlock(data, number, last=not following)
                if not following:
                    return
                number += count(data, "\n")


def count(block: bytes, character: str) -> int:
    """As `bytes.count`, but several times faster, and other threads may run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))
