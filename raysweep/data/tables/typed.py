"""Tables whose cells have types: parquet, data frames, and the files of Stata and SAS."""

import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import is_float, is_integer

from raysweep import limits
from raysweep._util.wording import plain_name
from raysweep.data.tables.delimited import TOO_LONG
from raysweep.data.tables.opening import check_rows, check_size
from raysweep.data.tables.table import Table, Wanted, as_text, spelt
from raysweep.errors import InputError

PACKAGE_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".dta": pd.read_stata,
    ".sas7bdat": partial(pd.read_sas, format="sas7bdat"),
    ".xpt": partial(pd.read_sas, format="xport"),
}


def package_file(path: Path, wanted: Wanted) -> Table:
    try:
        frame = PACKAGE_READERS[path.suffix.lower()](path)
    except (ValueError, LookupError, struct.error):
        raise InputError(
            f"{path}: the file is damaged, or of a version that pandas does not read. Export CSV."
        ) from None
    return data_frame(frame, wanted)


def parquet(path: Path, wanted: Wanted) -> Table:
    source = pq.ParquetFile(path)
    fields = _fields(source, wanted)
    check_rows(path, source.metadata.num_rows)
    groups = map(source.metadata.row_group, range(source.num_row_groups))
    check_size(path, max(sum(group.total_byte_size for group in groups), 8 * source.metadata.num_rows * len(fields)))
    columns, expanded = {}, 0  # a dictionary's entries count once above, however often they are used
    for name, field in fields.items():
        kind, chunks = _plain_type(field), []
        for batch in source.iter_batches(65_536 if pa.types.is_primitive(kind) else 64, columns=[field.name]):
            chunks.append(batch[field.name].cast(kind))
            check_size(path, expanded := expanded + chunks[-1].nbytes)
            chunks[-1].validate(full=True)
        columns[name] = pa.chunked_array(chunks, kind)
    return _typed(wanted, pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype))


def parquet_in_parts(path: Path, wanted: Wanted, rows: int) -> Iterator[Table]:
    source, done = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False), 0  # or it loads a whole row group
    fields = _fields(source, wanted)
    for batch in source.iter_batches(rows, columns=[field.name for field in fields.values()]):
        columns = {name: batch[field.name].cast(_plain_type(field)) for name, field in fields.items()}
        part = _typed(wanted, pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype))
        yield replace(part, cells=part.cells.set_axis(part.cells.index + done))
        done += len(batch)


def _fields(source: pq.ParquetFile, wanted: Wanted) -> dict[str, pa.Field]:
    return {name: source.schema_arrow[at] for name, at in wanted.positions(source.schema_arrow.names).items()}


def _plain_type(field: pa.Field) -> pa.DataType:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def data_frame(frame: pd.DataFrame, wanted: Wanted) -> Table:
    """A level of the index stands in for a column that is asked for by name and is not there."""
    chosen = filter(wanted.others, map(str, frame.index.names)) if callable(wanted.others) else ()
    absent = {*map(plain_name, [*wanted.required, *wanted.optional, *chosen])} - {*map(plain_name, map(str, frame))}
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and plain_name(str(name)) in absent]
    frame = frame.set_axis([*map(str, frame)], axis=1).reset_index(levels, allow_duplicates=True)
    positions = wanted.positions([*map(str, frame)])
    return _typed(wanted, frame.iloc[:, list(positions.values())].set_axis(list(positions), axis=1))


def _typed(wanted: Wanted, frame: pd.DataFrame) -> Table:
    columns = frame.set_axis(range(1, len(frame) + 1)).items()
    cells = pd.DataFrame({name: _column(column, wanted.encoding) for name, column in columns})
    texts = {name: as_text(column) for name, column in cells.items() if column.dtype.kind == "O"}
    kept = np.any([texts[name].str.strip() != "" if name in texts else cells[name].notna() for name in cells], axis=0)
    too_long = kept & np.any([text.str.len() > limits.DOCUMENT_CHARACTERS for text in texts.values()], axis=0)
    if too_long.any():
        raise InputError(f"{wanted.origin}, row {too_long.argmax() + 1}: {TOO_LONG}.")
    return Table(wanted.origin, cells[kept], "row")


def _column(column: pd.Series, encoding: str) -> pd.Series:
    """Numbers, times and booleans stay typed. Of other cells, only numbers do not become text."""
    if column.dtype.kind in "biufM" and not isinstance(column.dtype, pd.SparseDtype):
        return column.astype(float) + 0.0 if column.dtype.kind == "f" else column  # one kind of null, and of zero
    if re.fullmatch(r"(large_)?str(ing.*)?", column.dtype.name):
        return pa.array(column).cast(pa.large_string()).fill_null("").to_pandas().set_axis(column.index)
    values = pa.array(column).to_pylist() if isinstance(column.dtype, pd.ArrowDtype) else column.astype(object)
    cells = [
        cell if is_float(cell) or is_integer(cell) or type(cell) is Decimal else spelt(cell)
        for cell in _decoded(list(values), encoding)
    ]
    return pd.Series(cells, column.index, "str" if all(isinstance(cell, str) for cell in cells) else object)


def _decoded(values: list[Any], encoding: str) -> list[Any]:
    try:
        return [cell.decode(encoding) if isinstance(cell, bytes | bytearray) else cell for cell in values]
    except UnicodeError:
        if {len(cell) for cell in values if isinstance(cell, bytes)} in ({16}, {20}, {32}):
            return values  # UUIDs or hashes, which serve as ids
        raise
