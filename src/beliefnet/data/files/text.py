"""Text files, gzipped or not, as blocks of whole lines in UTF-8."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Self

import numpy as np

from beliefnet.core import files
from beliefnet.core.errors import DataError, TooLarge

MAX_ROW_CHARACTERS = 1 << 24
_HEAD_BYTES = 1 << 22  # these tell the encoding; a later byte that does not fit it is an error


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
