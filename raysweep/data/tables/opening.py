"""Opening a user's file, compressed or not, within the limits on what it may expand to. Nothing is unpacked to disk."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from tarfile import TarError
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from raysweep import limits
from raysweep.errors import InputError

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, BadZipFile, TarError, ParseError, pa.ArrowInvalid)


def inner_suffix(path: Path) -> str:
    """The suffix of what a compressed file holds, or else its own."""
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            return PurePath(_only_member(path, archive)).suffix.lower()
    return (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()


def open_text(path: Path, encoding: str = "utf-8") -> IO[str]:
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:  # its file stays open until the member is closed
            return io.TextIOWrapper(archive.open(_only_member(path, archive)), encoding, newline="")
    return _DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="")


def lines_of(stream: IO[str], origin: str) -> Iterator[str]:
    for number, line in enumerate(iter(partial(stream.readline, limits.LINE_CHARACTERS + 1), ""), start=1):
        if len(line) > limits.LINE_CHARACTERS:
            raise InputError(f"{origin}, line {number}: a line may have at most {limits.LINE_CHARACTERS:,} characters.")
        yield line


def check_expansion(path: Path) -> None:
    """Count what a compressed file holds before any of it is kept in memory."""
    if path.suffix.lower() in (".zip", ".xlsx", ".xlsm"):
        with ZipFile(path) as archive:  # which never gives more than a member's stated size
            check_size(path, sum(member.file_size for member in archive.infolist()))
    elif opener := _DECOMPRESSORS.get(path.suffix.lower()):
        with opener(path) as stream:
            while stream.read(1 << 22):
                check_size(path, stream.tell())


def check_rows(path: Path, rows: int) -> None:
    if rows > limits.ROWS:
        raise InputError(
            f"{path}: a table that is read whole may have at most {limits.ROWS:,} rows, and this has more."
        )


def check_lines(path: Path, encoding: str) -> None:
    """Count its rows, which is far quicker than reading them. A line break within quotes ends none."""
    rows, quotes = -1, 0
    with open_text(path, encoding) as stream:
        while block := stream.read(1 << 22):
            parts = block.split('"')
            outside = "".join(parts[quotes % 2 :: 2])
            rows, quotes = rows + max(map(outside.count, "\r\n")), quotes + len(parts) - 1
            check_rows(path, rows)


def check_size(path: Path, expanded: int, stored: int | None = None) -> None:
    allowed = max(limits.ALWAYS_ALLOWED_BYTES, limits.EXPANSION_RATIO * (stored or path.stat().st_size))
    if expanded > (most := min(allowed, limits.EXPANDED_BYTES)):
        raise InputError(
            f"{path}: this expands to over {most / 1e6:,.0f} MB, the limit for a compressed file of its size. "
            "If it is what you expect, give it uncompressed."
        )


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Word the ways in which a file fails to be read."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {getattr(error, 'encoding', 'such')} text. Save it as UTF-8, or set the task's "
            "`encoding`: Windows programs often write cp1252 or utf-16."
        ) from None
    except _DAMAGE:
        raise InputError(f"{path}: the file is cut off, damaged, or not what its name says. Copy it again.") from None
    except NotImplementedError:
        raise InputError(f"{path}: this is damaged, or zipped by a method that is not read. Unzip it first.") from None
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror or error}).") from None


def _only_member(path: Path, archive: ZipFile) -> str:
    # Neither folders nor hidden files, such as macOS adds.
    files = [member for member in archive.infolist() if member.filename.rpartition("/")[2][:1] not in ("", ".")]
    if len(files) != 1:
        raise InputError(f"{path}: a zipped table is one file, and this archive holds {len(files):,}.")
    if files[0].flag_bits & 1:
        raise InputError(f"{path}: this archive needs a password. Unzip it first.")
    return files[0].filename
