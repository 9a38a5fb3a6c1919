"""Streaming one of MIMIC's tables through DuckDB, as text in a stated dialect, into typed columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.tables.delimited import HEADER_WITHIN, find_header
from raysweep.data.tables.opening import lines_of, open_text, reading
from raysweep.data.tables.table import Wanted
from raysweep.errors import InputError, StorageError

Kind = Literal["text", "whole", "number", "time"]
_EXPECTED = {
    "whole": "a whole number",
    "number": "a number, with no mark that could stand for either thousands or decimals",
    "time": "a time as MIMIC writes it, such as 2150-01-31 14:05:00, in no other zone than UTC",
}
_SAS_AND_STATA = "['%d%b%Y:%H:%M:%S', '%d%b%Y %H:%M:%S', '%d%b%Y:%H:%M', '%d%b%Y %H:%M', '%d%b%Y']"
# This also keeps DuckDB from reading 23/10/64 as a day in the year 23, and from moving a time that has an offset.
_TIME = r"\d{4}\D\d\d?\D\d\d?([T ]+\d\d?:[\d:.]+ ?(Z|UTC|\+00(:?00)?)?)?"
_LONGEST_ROW = 8_000_000
_ROWS_SAMPLED = 200_000
_BAD_CELL = "raysweep found a bad cell"


@dataclass(frozen=True)
class Column:
    kind: Kind
    name: str | None = None
    """Its name in the file, where that is not ours."""
    optional: bool = False
    """Whether the file may lack it, which makes it null throughout."""
    filled: bool = False
    """Whether an empty cell is an error."""


class Scan:
    def __init__(self, path: Path, columns: Mapping[str, Column]) -> None:
        self.path, self._columns = path, columns
        names = {ours: column.name or ours for ours, column in columns.items()}
        required = [names[ours] for ours, column in columns.items() if not column.optional]
        wanted = Wanted(str(path), required, [*names.values(), SYNTHETIC_COLUMN])
        with reading(path), open_text(path) as stream:
            above, separator, header = find_header(list(islice(lines_of(stream, str(path)), HEADER_WITHIN)), wanted)
        positions = wanted.positions(header, above + 1)
        self._separator, self._decimal = separator, ""
        self.synthetic = SYNTHETIC_COLUMN in positions
        self._cells = {ours: f"c{positions[name]}" for ours, name in names.items() if name in positions}
        types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(header)))
        literal_path = re.sub(r"[*?[]", r"[\g<0>]", str(path))
        self._parallel = True
        self._call = (
            f"read_csv({quoted(literal_path)}, auto_detect=false, header=true, skip={above}, columns={{{types}}}, "
            f"""delim={quoted(separator)}, quote='"', escape='"', comment='', max_line_size={_LONGEST_ROW}, """
            f"compression={quoted('gzip' if path.suffix.lower() == '.gz' else 'none')}"
        )

    @property
    def _source(self) -> str:
        return f"{self._call}, parallel={self._parallel})"

    def run(self, connection: Any, statement: str, where: str = "true") -> None:
        """Execute `statement`, in which `$rows` is the typed rows. `where` picks rows before they are checked."""
        import duckdb

        try:
            self._decimal = self._decimal_marks(connection)
            typed = ", ".join(f"{self._checked(name)} AS {name}" for name in self._columns)
            connection.execute(
                statement.replace("$rows", f"(SELECT {typed} FROM {self._rows(where, self._source)})", 1)
            )
        except duckdb.Error as error:
            # Threads guess where a row starts, and a note that holds a table can fool them. One thread cannot be
            # fooled, but drops a last row whose quote is left open without a word.
            if self._parallel and _BAD_CELL not in str(error).partition("\n")[0] and self._quotes_are_closed():
                self._parallel = False
                return self.run(connection, statement, where)
            # DuckDB's messages quote the row, so none is passed on.
            raise self._explain(connection, str(error), where) from None

    def _quotes_are_closed(self) -> bool:
        if self.path.suffix.lower() == ".gz":  # which is read on one thread anyway
            return False
        with reading(self.path), self.path.open("rb") as stream:
            return sum(block.count(b'"') for block in iter(partial(stream.read, 1 << 24), b"")) % 2 == 0

    def _decimal_marks(self, connection: Any) -> str:
        """Those that the first rows use beyond doubt."""
        numbers = [self._cells[name] for name in self._cells if self._columns[name].kind == "number"]
        if not numbers:
            return ""
        used = (" OR ".join(_shows_decimal(cell, mark) for cell in numbers) for mark in ".,")
        rows = f"(SELECT {', '.join(numbers)} FROM {self._source} LIMIT {_ROWS_SAMPLED})"
        (shown,) = connection.execute(f"SELECT {', '.join(f'bool_or({test})' for test in used)} FROM {rows}").fetchall()
        return "".join(mark for mark, seen in zip(".,", shown, strict=True) if seen)

    def _rows(self, where: str, source: str) -> str:
        unchecked = ", ".join(f"{self._converted(name)} AS {name}" for name in self._columns)
        not_empty = f"coalesce({', '.join(self._cells.values())}) NOTNULL"
        return f"(SELECT *, {unchecked} FROM {source}) WHERE {not_empty} AND {where}"

    def _converted(self, name: str) -> str:
        cell, kind = self._cells.get(name, "NULL::VARCHAR"), self._columns[name].kind
        return _typed(cell, kind, self._separator, self._decimal)

    def _is_bad(self, name: str) -> str:
        if self._columns[name].filled:
            return f"{name} ISNULL"
        return f"{name} ISNULL AND NOT {_is_empty(self._cells[name])}" if name in self._cells else "false"

    def _checked(self, name: str) -> str:
        return f"CASE WHEN {self._is_bad(name)} THEN error('{_BAD_CELL} in {name}') ELSE {name} END"

    def _explain(self, connection: Any, message: str, where: str) -> Exception:
        import duckdb

        first_line = message.partition("\n")[0]
        if bad_cell := re.search(rf"{_BAD_CELL} in (\w+)", first_line):
            name, column = bad_cell[1], self._columns[bad_cell[1]]
            numbered = f"(SELECT *, row_number() OVER () AS place FROM {self._source})"
            query = f"SELECT place FROM {self._rows(where, numbered)} AND {self._is_bad(name)} LIMIT 1"
            try:
                ((place,),) = connection.execute(query).fetchall()
            except duckdb.Error as earlier:
                return self._explain(connection, str(earlier), where)
            expected = _EXPECTED[column.kind]
            return InputError(f"{self.path}, data row {place}, column '{column.name or name}': expected {expected}.")
        if "No space left" in first_line:
            return StorageError(f"The disk filled while {self.path} was read. Set TMPDIR to a folder with room.")
        if first_line.startswith("Out of Memory"):
            return StorageError(f"Memory ran out while {self.path} was read.")
        if "gzip" in first_line.lower():
            return InputError(f"{self.path}: the gzip file is cut off or damaged. Download it again.")
        line = re.search(r"Line: (\d+)", first_line)
        return InputError(
            f"{self.path}{f', line {line[1]}' if line else ''}: this is not the UTF-8 CSV that MIMIC ships. A row is "
            f"cut off, has broken quotes or the wrong number of cells, or is over {_LONGEST_ROW // 10**6} MB."
        )


def _typed(cell: str, kind: Kind, separator: str, decimal_marks: str) -> str:
    if kind == "text":
        return cell
    cell = f"trim({cell})"
    if kind == "time":
        return rf"""CASE WHEN regexp_full_match({cell}, '{_TIME}') THEN TRY_CAST({cell} AS TIMESTAMP)
                         WHEN regexp_matches({cell}, '^\d\d\pL{{3}}\d{{4}}')
                         THEN try_strptime({cell}, {_SAS_AND_STATA}) END"""
    if kind == "whole":  # R writes 12000000 as 1.2e+07
        exact = rf"NOT regexp_matches({cell}, '\.(\d*[1-9]|000$)|E') OR regexp_full_match({cell}, '\d\.\de\+07')"
        return f"CASE WHEN {exact} THEN TRY_CAST({cell} AS BIGINT) END"
    decimal = decimal_marks if len(decimal_marks) == 1 else ""
    with_commas = {".": f"replace({cell}, ',', '')", ",": f"replace({cell}, ',', '.')", "": "NULL"}[decimal]
    with_points = {".": cell, ",": f"replace({cell}, '.', '')", "": "NULL" if separator == ";" else cell}[decimal]
    text = f"""CASE WHEN {_grouped(cell, ",")} THEN {with_commas} WHEN {_grouped(cell, ".")} THEN {with_points}
                    WHEN regexp_matches({cell}, ',\\d{{3}}\\.') THEN replace({cell}, ',', '')
                    WHEN regexp_matches({cell}, '\\.\\d{{3}},') THEN replace(replace({cell}, '.', ''), ',', '.')
                    WHEN NOT {_is_empty(cell)} THEN replace({cell}, ',', '.') END"""
    return f"TRY_CAST({text} AS DOUBLE)"


def _is_empty(cell: str) -> str:
    return rf"coalesce(trim({cell}) IN ('', 'NA', 'NaN', 'nan', 'NULL', 'null', '.', '\N'), true)"


def _shows_decimal(cell: str, mark: str) -> str:
    return rf"(regexp_full_match(trim({cell}), '[-+]?[\d.,]*[{mark}]\d+') AND NOT {_grouped(f'trim({cell})', mark)})"


def _grouped(cell: str, mark: str) -> str:
    return rf"regexp_full_match({cell}, '[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+')"


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
