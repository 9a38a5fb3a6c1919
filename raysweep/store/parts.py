"""The store: each unit of work writes `parts/<kind>/<id>/` once, with its completion record last."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from raysweep.errors import InputError, StorageError
from raysweep.store.files import ArrowFiles, Files

FORMAT = 2
RECORD, FILES = "done.json", "files"
"""A part's record, and the key under which it lists the part's other files."""
DERIVED = "derived_from"
"""In a trial's record: the trials that it is done again with."""
UNREADABLE = (OSError, ValueError, pa.ArrowException, safetensors.SafetensorError)
_FORMAT_FILE = "format.json"
_FOLDERS = {"cache", "checkpoints", "embeddings", "parts", "report", "status", "sweeps"}

Arrays = Mapping[str, np.ndarray]


def parquet_bytes(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, **options)
    return sink.getvalue().to_pybytes()


def read_parquet(content: bytes, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True, **options)
    return file.read(columns, use_threads=False)


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode()


def table_path(table: str, owner: str) -> str:
    return f"{table}/part-{owner}.parquet"


class Store:
    def __init__(self, files: Files) -> None:
        self.files = files

    def has(self, kind: str, part: str) -> bool:
        return self.files.exists(f"parts/{kind}/{part}/{RECORD}")

    def present(self, parts: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """Those of some kinds and ids that it has."""
        records = {f"parts/{kind}/{part}/{RECORD}": (kind, part) for kind, part in parts}
        return {records[path] for path in self.files.existing(records)}

    def holds(self, kind: str, part: str, table: str) -> bool:
        return self.files.exists(f"parts/{kind}/{part}/{table}.parquet")

    def put(self, kind: str, part: str, record: Mapping[str, Any], **contents: pa.Table | Arrays) -> None:
        """Write a part, unless another sweep has: tables as NAME.parquet, and arrays as NAME.safetensors."""
        if self.has(kind, part):
            return
        written = []
        for name, content in contents.items():
            if isinstance(content, pa.Table):
                file, packed = f"{name}.parquet", parquet_bytes(content)
            else:
                arrays = {key: np.asarray(array, order="C") for key, array in content.items()}
                file, packed = f"{name}.safetensors", safetensors.numpy.save(arrays)
            self.files.write(f"parts/{kind}/{part}/{file}", packed)
            written.append(file)
        self.files.write(f"parts/{kind}/{part}/{RECORD}", json_bytes({**record, FILES: written} if written else record))

    def record(self, kind: str, part: str) -> dict[str, Any]:
        record = self._load(kind, part, RECORD, json.loads)
        record.pop(FILES, None)
        return record

    def table(self, kind: str, part: str, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return self._load(kind, part, f"{name}.parquet", partial(read_parquet, columns=columns))

    def arrays(self, kind: str, part: str, name: str) -> dict[str, np.ndarray]:
        return self._load(kind, part, f"{name}.safetensors", safetensors.numpy.load)

    def _load(self, kind: str, part: str, file: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse(self.files.read(f"parts/{kind}/{part}/{file}"))
        except UNREADABLE:
            raise StorageError(
                f"In the results folder, parts/{kind}/{part}/{file} is missing, cut off or damaged. Copy it again, or "
                "run the same raysweep.tune command, which does that part again. If this message comes back, delete "
                "the part's folder first."
            ) from None

    def publish(self, table: str, owner: str, rows: pa.Table | None) -> None:
        """Tables are derived from the parts, one file an owner, so that each folder opens at any moment."""
        if rows is None:
            self.files.remove(table_path(table, owner))
        else:
            self.files.write(table_path(table, owner), parquet_bytes(rows))

    def checkpoint(self, trial_id: str) -> bytes | None:
        try:
            return self.files.read(f"checkpoints/{trial_id}.safetensors")
        except FileNotFoundError:
            return None

    def save_checkpoint(self, trial_id: str, content: bytes | bytearray) -> None:
        self.files.write(f"checkpoints/{trial_id}.safetensors", content)

    def drop_checkpoint(self, trial_id: str) -> None:
        self.files.remove(f"checkpoints/{trial_id}.safetensors")

    def failure(self, trial_id: str) -> str | None:
        """Why the trial last failed. A failure is no completion: the next sweep tries again."""
        return self.record("failure", trial_id)["error"] if self.has("failure", trial_id) else None

    def record_failure(self, trial_id: str, error: str, traceback: str = "") -> None:
        self.files.write(f"parts/failure/{trial_id}/{RECORD}", json_bytes({"error": error, "traceback": traceback}))

    def clear_failure(self, trial_id: str) -> None:
        self.files.remove(f"parts/failure/{trial_id}/{RECORD}")


def is_store(files: ArrowFiles) -> bool:
    """Whether a store is there already. One that this version cannot read is an error."""
    try:
        if not files.exists(_FORMAT_FILE):
            return False
        found = int(json.loads(files.read(_FORMAT_FILE))["format"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{files.location}: {_FORMAT_FILE} is damaged, or not raysweep's. Copy it again, or choose another --out."
        ) from None
    if found > FORMAT:
        raise InputError(
            f"{files.location}: these results are in format {found}, and this raysweep reads up to format {FORMAT}. "
            "Upgrade raysweep."
        )
    return True


def create_store(files: ArrowFiles, tables: Mapping[str, pa.Schema]) -> Store:
    """Open the store, making it if need be, and declare its tables."""
    files.make_private()
    # Listed first: another sweep may be making this store, and it writes the format file before any folder.
    taken = {*_FOLDERS, *tables}.intersection(files.names(""))
    if not (exists := is_store(files)) and taken:
        raise InputError(f"{files.location}: its '{min(taken)}' is not raysweep's. Choose another --out.")
    if not exists or files.read(_FORMAT_FILE) != json_bytes({"format": FORMAT}):
        files.write(_FORMAT_FILE, json_bytes({"format": FORMAT}))
    for name, schema in tables.items():
        # pandas takes a folder's columns from its first file, so an empty one of the current schema sorts first.
        files.write(f"{name}/00-schema.parquet", parquet_bytes(schema.empty_table()))
    return Store(files)
