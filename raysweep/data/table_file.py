"""The one reader of users' tables. Every cell is read as text, so nothing is guessed from a sample."""

import bz2
import csv
import gzip
import json
import lzma
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice
from pathlib import Path
from tarfile import TarError
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.errors import InputError, suggestion

SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_LONGEST_CELL = 100_000_000
_DECOMPRESSORS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Rows = Iterator[tuple[int, Sequence[str]]]


def plain_name(name: str) -> str:
    """A column's name without the differences that saving and typing bring: case, and spaces for underscores."""
    return "_".join(name.casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Table:
    origin: str
    cells: pd.DataFrame
    """Text under the names that were asked for, indexed by place in the file. Empty rows are left out."""
    unit: str
    """What a place is called: line or row."""

    def refuse(self, bad: Any, column: str, cause: str) -> None:
        """Raise for the first place where `bad` holds. The cell is never quoted, as it could be a patient's text."""
        places = bad.index[bad] if isinstance(bad, pd.Series) else self.cells.index[np.asarray(bad)]
        if len(places):
            others = f" {len(places) - 1:,} more {self.unit}s are like it." if len(places) > 2 else ""
            raise InputError(f"{self.origin}, {self.unit} {places[0]}, column '{column}': {cause}.{others}")

    def require_agreement(self, values: pd.Series, owners: pd.Series, column: str, cause: str) -> None:
        """Refuse the first row whose value differs from that of its owner's first row."""
        first = values.index.to_series().groupby(owners).transform("first")
        differs = values != values.loc[first].to_numpy()
        if differs.any():
            self.refuse(differs, column, f"{cause} at {self.unit} {first[differs].iloc[0]}")

    def only(self, kept: Any) -> "Table":
        return Table(self.origin, self.cells[kept], self.unit)


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Table:
    """Read the `required` columns, those of `optional` that are there, and with `others` the rest too."""
    wanted = Columns(str(path), required, optional, others)
    kind = (path.with_suffix("") if path.suffix.lower() in _DECOMPRESSORS else path).suffix.lower()
    if kind in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"{path}: {kind} files are not read. Use CSV, TSV, JSON Lines, parquet or xlsx.")
    with reading(path):
        if kind in (".parquet", ".pq"):
            return _parquet(path, wanted)
        if kind in (".xlsx", ".xlsm"):
            return _workbook(path, wanted, sheet)
        with open_text(path, encoding) as stream:
            if kind in (".jsonl", ".ndjson", ".json"):
                return _json_lines(stream, wanted)
            return _table(wanted, *delimited_rows(stream, wanted), "line")


def open_text(path: Path, encoding: str = "utf-8") -> IO[str]:
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    return _DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="")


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
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, BadZipFile, TarError, pa.ArrowInvalid):
        raise InputError(f"{path}: the file is cut off, damaged, or not what its name says. Copy it again.") from None
    except OSError as error:
        raise InputError(f"{path}: the file cannot be read ({error.strerror or error}).") from None


@dataclass(frozen=True)
class Columns:
    """The columns wanted from one file."""

    origin: str
    required: Sequence[str]
    optional: Sequence[str] = ()
    others: bool = False

    def matches(self, header: Iterable[str]) -> int:
        present = set(map(plain_name, header))
        return sum(plain_name(name) in present for name in self.required)

    def positions(self, header: Sequence[str], number: int = 0, unit: str = "line") -> dict[str, int]:
        """Where each column is. `number` is the header's place in the file, if it has one."""
        place = f", {unit} {number}" if number else ""
        found, places = {}, defaultdict(list)
        for position, cell in enumerate(header):
            places[plain_name(cell)].append(position)
        for name in (*self.required, *self.optional):
            alike = places[plain_name(name)]
            if len(alike) > 1:
                alike = [i for i in alike if header[i] == name] or alike
            if len(alike) > 1:
                raise InputError(f"{self.origin}{place}: there are {len(alike)} columns named '{name}'.")
            if alike:
                found[name] = alike[0]
            elif name in self.required:
                raise InputError(
                    f"{self.origin}{place}: there is no column '{name}'.{self._hint(name, header, number)}"
                )
        if self.others:
            for position, cell in enumerate(header):
                if cell.strip() and position not in found.values():
                    if plain_name(cell) in map(plain_name, found):
                        raise InputError(f"{self.origin}{place}: there are several columns named '{cell.strip()}'.")
                    found[cell.strip()] = position
        return found

    def _hint(self, name: str, header: Sequence[str], number: int) -> str:
        # A later row, or one that holds none of the names, may be a patient's data rather than a header.
        listed = f" The columns are {', '.join(header[:40])}." if number <= 1 and self.matches(header) else ""
        return suggestion(name, header) or listed or f" No header with {', '.join(self.required)} was found."


def find_header(lines: Sequence[str], wanted: Columns) -> tuple[int, str, list[str]]:
    """The first line and separator that give the most of the required names: (lines above it, separator, names)."""
    csv.field_size_limit(_LONGEST_CELL)
    candidates = (
        (above, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for above, line in enumerate(lines)
        for separator in SEPARATORS
    )
    if not any(line.strip() for line in lines):
        raise InputError(f"{wanted.origin}: the file is empty.")
    tried = []
    for found in candidates:
        if len(found[2]) > 1 and wanted.matches(found[2]) == len(wanted.required):
            return found
        tried.append(found)
    return max(tried, key=lambda found: (wanted.matches(found[2]), -found[0], len(found[2])))


def delimited_rows(stream: Iterable[str], wanted: Columns) -> tuple[list[str], Rows]:
    stream = iter(stream)
    top = list(islice(stream, _HEADER_WITHIN))
    above, separator, header = find_header(top, wanted)
    spaced = f"{separator} " in top[above]
    reader = csv.reader(chain(top[above + 1 :], stream), delimiter=separator, strict=True, skipinitialspace=spaced)

    def rows() -> Rows:
        line = above + 2
        try:
            for row in reader:
                yield line, row
                line = above + 2 + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{wanted.origin}, line {line}: this row's quoting is broken or the file is cut off ({error}). "
                "A quote mark inside a quoted cell must be doubled."
            ) from None

    return _select(wanted, header, above + 1, rows(), "line")


def _select(wanted: Columns, header: Sequence[str], header_place: int, rows: Rows, unit: str) -> tuple[list[str], Rows]:
    """The wanted columns' names, and their cells in each row that is not empty."""
    positions = wanted.positions(header, header_place, unit)
    width = max(i for i, name in enumerate(header, start=1) if name.strip())

    def selected() -> Rows:
        for place, row in rows:
            if not any(map(str.strip, row)):
                continue
            if len(row) < width or any(map(str.strip, row[len(header) :])):
                raise InputError(
                    f"{wanted.origin}, {unit} {place}: this row has {len(row)} cells and the header has "
                    f"{len(header)}. A cell that holds the separator or a line break must be in quotes."
                )
            yield place, [row[position] for position in positions.values()]

    return list(positions), selected()


def _table(wanted: Columns, names: list[str], rows: Rows, unit: str) -> Table:
    kept = dict(rows)
    return Table(wanted.origin, pd.DataFrame(list(kept.values()), index=list(kept), columns=names, dtype="str"), unit)


def _json_lines(stream: Iterable[str], wanted: Columns) -> Table:
    records = {}
    for place, line in enumerate(stream, start=1):
        if not line.strip():
            continue
        try:
            # Numbers keep their spelling, so that a long id loses no digits.
            records[place] = json.loads(line, parse_int=str)
        except (ValueError, RecursionError):
            records[place] = None
        if not isinstance(records[place], dict):
            raise InputError(f"{wanted.origin}, line {place}: expected one JSON object on each line.")
    if not records:
        raise InputError(f"{wanted.origin}: the file is empty.")
    header = list(dict.fromkeys(chain.from_iterable(records.values())))
    rows = ((place, [_as_text(record.get(name)) for name in header]) for place, record in records.items())
    return _table(wanted, *_select(wanted, header, 0, rows, "line"), "line")


def _workbook(path: Path, wanted: Columns, sheet: str | None) -> Table:
    import openpyxl

    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"{path}: there is no sheet '{sheet}'. The sheets are {', '.join(book.sheetnames)}.")
        headers = {}
        for page in book.worksheets if sheet is None else [book[sheet]]:
            page.reset_dimensions()  # some programs record a wrong size, which would cut the sheet short
            top = [list(map(_as_text, row)) for row in islice(page.values, _HEADER_WITHIN)] or [[]]
            headers[page.title] = max(enumerate(top, start=1), key=lambda found: wanted.matches(found[1]))
        fitting = [name for name in headers if wanted.matches(headers[name][1]) == len(wanted.required)]
        if len(fitting) > 1:
            raise InputError(f"{path}: the sheets {' and '.join(fitting)} all fit. Choose with the task's `sheet`.")
        title = max(headers, key=lambda name: wanted.matches(headers[name][1]))
        place, header = headers[title]
        cells = ([*map(_as_text, row), *[""] * len(header)] for row in islice(book[title].values, place, None))
        rows = ((number, row[: len(header)]) for number, row in enumerate(cells, start=place + 1))
        return _table(wanted, *_select(wanted, header, place, rows, "row"), "row")


def _parquet(path: Path, wanted: Columns) -> Table:
    source = pq.ParquetFile(path)
    header = source.schema_arrow.names
    names = [header[position] for position in dict.fromkeys(wanted.positions(header).values())]
    records = (record for batch in source.iter_batches(1024, columns=names) for record in batch.to_pylist())
    rows = ((place, [_as_text(record[name]) for name in names]) for place, record in enumerate(records, start=1))
    return _table(wanted, *_select(wanted, names, 0, rows, "row"), "row")


def _as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return value.isoformat() if isinstance(value, date) else str(value)
