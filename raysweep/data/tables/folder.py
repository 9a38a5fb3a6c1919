"""A table in a folder of parts, as Spark, Dask, polars and Arrow write it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from raysweep._util.spelling import plain_name
from raysweep.data.tables.opening import check_size, reading
from raysweep.data.tables.table import Columns, Table
from raysweep.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def folder_of_parts(folder: Path, wanted: Columns, read_file: Callable[[Path, Columns], Table]) -> Table:
    files, expanded = parts_of(folder), 0
    frames: list[pd.DataFrame] = []
    stored = sum((folder / file).stat().st_size for file in files)
    asked = {plain_name(name): name for name in (*wanted.required, *wanted.optional)}
    for file in files:
        # A folder such as split=train stands for a column.
        pairs = (map(unquote, level.split("=", 1)) for level in file.parent.parts)
        keys = {asked[plain_name(key)]: value for key, value in pairs if plain_name(key) in asked}
        required = [name for name in wanted.required if name not in keys]
        with reading(folder / file):
            part = read_file(folder / file, replace(wanted, origin=str(folder / file), required=required))
        cells = part.cells.assign(**{key: value.replace(_NO_VALUE, "") for key, value in keys.items()})
        if frames and set(cells) != set(frames[0]):
            raise InputError(f"{folder}: {file} has other columns than {files[0]}. A folder must hold one table.")
        check_size(folder, expanded := expanded + cells.memory_usage(deep=True).sum(), stored)
        frames.append(cells.set_axis([f"{place} of {file}" for place in cells.index]))
    filled = [frame for frame in frames if len(frame)] or frames
    return replace(part, origin=wanted.origin, cells=pd.concat(filled))


def parts_of(folder: Path) -> list[Path]:
    """In the order of their numbers, without the marks and checksums that lie beside them."""
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder}: a Delta table keeps its deleted rows in these files too. Export it as parquet.")
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    files = [file for file in files if file.suffix == ".parquet" or (folder / file).stat().st_size]  # Spark's empty CSV
    files = [file for file in files if not any(level[0] in "._" and "=" not in level for level in file.parts)]
    for file in files:
        if not re.fullmatch(r"(?:[^/]*=[^/]*/)*(?:part[-.]\d[^/]*|(?:[\da-f-]+|data_?\d*)\.parquet)", file.as_posix()):
            raise InputError(
                f"{folder}: a folder is read as one table only if it holds numbered parts, such as part-00000.parquet, "
                f"and this one holds {file}. Name the table's own file."
            )
    if not files:
        raise InputError(f"{folder}: this folder holds no table.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.as_posix()))
