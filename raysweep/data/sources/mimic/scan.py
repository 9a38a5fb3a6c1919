"""Streaming one of MIMIC's tables through DuckDB, as text in a stated dialect, into typed columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import duckdb

from raysweep.data.tables.cells import SYNTHETIC_COLUMN
from raysweep.data.tables.opening import lines_of, open_text, reading
from raysweep.data.tables.reader import HEADER_WITHIN, find_header
from raysweep.data.tables.table import Columns
from raysweep.errors import InputError, StorageError

_LONGEST_ROW = 8_000_000
_BAD_CELL = "raysweep found a bad cell"

Kind = Literal["text", "whole", "number", "time"]
_CONVERSIONS = {
    "whole": (r"CASE WHEN NOT regexp_matches({0}, '\.\d*[1-9]') THEN TRY_CAST({0} AS BIGINT) END", "a whole number"),
    "number": ("TRY_CAST(replace({0}, ',', '.') AS DOUBLE)", "a number"),
    # The pattern keeps DuckDB from reading 23/10/64 as a day in the year 23.
    "time": (
        r"CASE WHEN regexp_matches({0}, '^\d{{4}}\D') THEN TRY_CAST({0} AS TIMESTAMP) END",
        "a time as MIMIC writes it, such as 2150-01-31 14:05:00",
    ),
}


@dataclass(frozen=True)
class Column:
    kind: Kind
    name: str | None = None
    """Its name in the file, where that is not ours."""
    optional: bool = False
    """Whether the file may lack it, which makes it null throughout."""
    filled: bool = False
    """Whether an empty cell is an error."""


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


class Scan:
    def __init__(self, path: Path, columns: Mapping[str, Column]) -> None:
        self.path, self._columns = path, columns
        names = {ours: column.name or ours for ours, column in columns.items()}
        required = [names[ours] for ours, column in columns.items() if not column.optional]
        wanted = Columns(str(path), required, [*names.values(), SYNTHETIC_COLUMN])
        with reading(path), open_text(path) as stream:
            above, separator, header = find_header(list(islice(lines_of(stream, str(path)), HEADER_WITHIN)), wanted)
        positions = wanted.positions(header, above + 1)
        self.synthetic = SYNTHETIC_COLUMN in positions
        self._cells = {ours: f"c{positions[name]}" for ours, name in names.items() if name in positions}
        types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(header)))
        literal_path = re.sub(r"[*?[]", r"[\g<0>]", str(path))
        self._source = (
            f"read_csv({quoted(literal_path)}, auto_detect=false, header=true, skip={above}, columns={{{types}}}, "
            f"""delim={quoted(separator)}, quote='"', escape='"', comment='', max_line_size={_LONGEST_ROW}, """
            f"compression={quoted('gzip' if path.suffix.lower() == '.gz' else 'none')})"
        )

    def run(self, connection: duckdb.DuckDBPyConnection, statement: str, where: str = "true") -> None:
        """Execute `statement`, in which `$rows` is the typed rows. `where` picks rows before they are checked."""
        typed = ", ".join(f"{self._checked(name)} AS {name}" for name in self._columns)
        try:
            connection.execute(
                statement.replace("$rows", f"(SELECT {typed} FROM {self._rows(where, self._source)})", 1)
            )
        except duckdb.Error as error:
            # DuckDB's messages quote the row, so none is passed on.
            raise self._explain(connection, str(error), where) from None

    def _rows(self, where: str, source: str) -> str:
        unchecked = ", ".join(f"{self._converted(name)} AS {name}" for name in self._columns)
        not_empty = f"coalesce({', '.join(self._cells.values())}) NOTNULL"
        return f"(SELECT *, {unchecked} FROM {source}) WHERE {not_empty} AND {where}"

    def _converted(self, name: str) -> str:
        cell, kind = self._cells.get(name, "NULL::VARCHAR"), self._columns[name].kind
        return cell if kind == "text" else _CONVERSIONS[kind][0].format(f"trim({cell})")

    def _is_bad(self, name: str) -> str:
        if self._columns[name].filled:
            return f"{name} ISNULL"
        return f"{name} ISNULL AND trim({self._cells[name]}) <> ''" if name in self._cells else "false"

    def _checked(self, name: str) -> str:
        return f"CASE WHEN {self._is_bad(name)} THEN error('{_BAD_CELL} in {name}') ELSE {name} END"

    def _explain(self, connection: duckdb.DuckDBPyConnection, message: str, where: str) -> Exception:
        first_line = message.partition("\n")[0]
        if found := re.search(rf"{_BAD_CELL} in (\w+)", first_line):
            name, column = found[1], self._columns[found[1]]
            numbered = f"(SELECT *, row_number() OVER () AS place FROM {self._source})"
            query = f"SELECT place FROM {self._rows(where, numbered)} AND {self._is_bad(name)} LIMIT 1"
            try:
                ((place,),) = connection.execute(query).fetchall()
            except duckdb.Error as earlier:
                return self._explain(connection, str(earlier), where)
            expected = _CONVERSIONS[column.kind][1]
            return InputError(f"{self.path}, data row {place}, column '{column.name or name}': expected {expected}.")
        if "No space left" in first_line:
            return StorageError(f"The disk filled while {self.path} was read. Set RAY_TMPDIR to a folder with room.")
        if first_line.startswith("Out of Memory"):
            return StorageError(f"Memory ran out while {self.path} was read.")
        if "gzip" in first_line.lower():
            return InputError(f"{self.path}: the gzip file is cut off or damaged. Download it again.")
        line = re.search(r"Line: (\d+)", first_line)
        return InputError(
            f"{self.path}{f', line {line[1]}' if line else ''}: this is not the UTF-8 CSV that MIMIC ships. A row is "
            f"cut off, has broken quotes or the wrong number of cells, or is over {_LONGEST_ROW // 10**6} MB."
        )
