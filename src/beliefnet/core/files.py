"""Finding files, reading them, gzipped or not, and writing them all at once or not at all."""

import glob
import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from beliefnet.core.errors import BeliefnetError, FormatError, TooLarge, warn
from beliefnet.core.types import FilePath

MAX_MODEL_BYTES = 1 << 30
_READ_BYTES = 1 << 24  # at a time, so that a small gzip file cannot unpack far past the limit
_FOLDER_TABLES = (".parquet", ".pq", ".jsonl", ".ndjson", ".csv", ".tsv", ".arff", ".xlsx", ".gpx")

Fault = type[BeliefnetError]
"""The kind of error that the caller wants for a file that cannot be read."""


def extension(path: FilePath) -> str:
    """The lower-case extension that names the format: ".bif" for "ALARM.BIF.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".gz"


def expand(place: FilePath, extensions: Collection[str] = _FOLDER_TABLES) -> list[Path]:
    """The files that a path stands for: itself, a glob's matches, or the tables in a folder."""
    place = Path(place).expanduser()
    if place.is_dir():
        return [
            path
            for path in sorted(place.rglob("*"))
            if extension(path) in extensions
            and path.is_file()
            and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(place).parts)
        ]
    if os.path.lexists(place) or not glob.has_magic(str(place)):
        return [place]
    matches = glob.glob(str(place), recursive=True)  # noqa: PTH207 (the pattern may be absolute)
    return [path for match in sorted(matches) for path in expand(match, extensions)]


@contextmanager
def open_binary(path: FilePath, fault: Fault = BeliefnetError) -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked."""
    try:
        with gzip.open(path) if is_gzipped(path) else Path(path).open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error) as error:
        raise fault(f"cannot read {path}: {_reason(error)}") from error


def read_bytes(path: FilePath) -> bytes:
    """The whole of a model file, unpacked."""
    pieces: list[bytes] = []
    with open_binary(path) as file:
        while piece := file.read(_READ_BYTES):
            pieces.append(piece)
            if len(pieces) * _READ_BYTES > MAX_MODEL_BYTES:
                raise TooLarge(f"{path} is larger than the limit of 1 GiB for a model file")
    return b"".join(pieces)


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """The whole of a model file as text, with every line ending in a line feed."""
    data = read_bytes(path)
    with decoding(io.BytesIO(data), encoding or encoding_of(data, path), path, FormatError) as text:
        return text.read()


def encoding_of(lines: bytes, path: FilePath) -> str:
    """What a byte-order mark says; else UTF-8, what XML declares, or Windows-1252, as fits."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    # Latin-1 fits any bytes, so the library never goes on to guess. It complains of an empty text.
    candidates = ["utf-8", EncodingDetector.find_declared_encoding(lines) or "utf-8", "latin-1"]
    found = UnicodeDammit(lines + b"\n", user_encodings=candidates)
    encoding = found.detector.sniffed_encoding or str(found.original_encoding)
    if encoding != "latin-1":
        return encoding
    odd = re.search(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]{0,20}", lines)
    word = odd[0].decode("cp1252", "replace") if odd else ""
    warn(
        f"{path} is not UTF-8, so it is read as Windows-1252; if {word!r} is garbled, "
        "name the encoding with encoding= (--encoding)"
    )
    return "windows-1252"


@contextmanager
def decoding(file: IO[bytes], encoding: str, path: FilePath, fault: Fault) -> Iterator[IO[str]]:
    """The text of a file, past any byte-order mark. A byte that does not fit is an error."""
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise fault(f"cannot read {path}: unknown encoding {encoding!r}") from None
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError as error:
        unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
        offset = file.tell() - unread
        file.seek(0)
        line = next((n for n, _ in enumerate(file, 1) if file.tell() > offset), 1)
        raise fault(
            f"{path}: line {line}: the text is not {encoding}; name its encoding "
            "with encoding= (--encoding), such as cp1250"
        ) from None


def check_not_input(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Refuse to replace a file that is read, whether through a path, a link, a folder or a glob."""
    if not Path(output).is_file():
        return
    for place in inputs:
        for path in expand(place, (*_FOLDER_TABLES, ".txt")):  # a folder of facts may hold .txt
            if path.exists() and path.samefile(output):
                raise BeliefnetError(
                    f"cannot write {output}: that would replace the input {path}; name another file"
                )


def check_writable(path: FilePath) -> None:
    """Refuse now what `replacing` would refuse later."""
    with writing(path):
        if Path(path).is_dir():
            raise BeliefnetError(f"cannot write {path}: it is a folder")
        if not is_stream(path):
            tempfile.TemporaryFile(dir=Path(path).resolve().parent).close()


def is_stream(path: FilePath) -> bool:
    """As /dev/stdout is."""
    return Path(path).is_char_device() or Path(path).is_fifo()


@contextmanager
def writing(where: object) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into one line."""
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does
    except OSError as error:
        raise BeliefnetError(f"cannot write {where}: {_reason(error)}") from error


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    with writing(path):
        if is_stream(path):
            yield Path(path)
            return
        final = Path(path).resolve()
        scratch = final.with_name(f".{os.urandom(6).hex()}.part")
        try:
            scratch.touch()
            if final.is_file():
                shutil.copymode(final, scratch)
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(final)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    """Write UTF-8 atomically, gzipped if the name ends in .gz."""
    data = text.encode()
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
