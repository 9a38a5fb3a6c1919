"""A results folder in an object store, where every request is slow: listed once, and sealed when a sweep finishes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa

from raysweep._util.ids import digest
from raysweep.audit.analyses import ANALYSES
from raysweep.store.files import ArrowFiles, side_by_side
from raysweep.store.parts import RECORD, UNREADABLE, parquet_bytes, read_parquet

_SEAL = "cache/finished.parquet"
_UNSEALED = ("sweeps/", "report/", "status/", _SEAL)


class Snapshot(ArrowFiles):
    """The folder as one listing showed it, with what this object has changed since.

    A seal holds the small files that every summary reads. It counts only while no other file has changed.
    """

    def __init__(self, files: ArrowFiles) -> None:
        vars(self).update(vars(files))
        self._listing = files.listing("")
        self._contents: dict[str, bytes] = {}
        self.sealed: dict[str, Any] | None = None
        """What the sweep that sealed it said of itself."""
        with suppress(*UNREADABLE):
            seal = read_parquet(self.read(_SEAL))
            if seal.schema.metadata[b"listing"].decode() == self._digest():
                self._contents = dict(zip(*seal.to_pydict().values(), strict=True))
                self.sealed = json.loads(seal.schema.metadata[b"sweep"])

    def seal(self, sweep: dict[str, Any]) -> None:
        """For a folder that is known to be whole, and to hold all of this sweep's rows."""
        self._listing = super().listing("")
        paths = list(filter(_is_read_by_summaries, self._listing))
        table = pa.table({"path": paths, "content": side_by_side(self.read, paths)})
        metadata = {"listing": self._digest(), "sweep": json.dumps(sweep)}
        self.write(_SEAL, parquet_bytes(table.replace_schema_metadata(metadata)))

    def _digest(self) -> str:
        return digest(
            [f"{path} {about}" for path, about in sorted(self._listing.items()) if not path.startswith(_UNSEALED)]
        )

    def read(self, path: str) -> bytes:
        if path not in self._listing:
            raise FileNotFoundError(path)
        content = self._contents.get(path) or super().read(path)
        if _is_read_by_summaries(path):
            self._contents[path] = content
        return content

    def write(self, path: str, content: bytes | bytearray) -> None:
        super().write(path, content)
        self._listing[path] = len(content), 0
        self._contents.pop(path, None)

    def exists(self, path: str) -> bool:
        return path in self._listing

    def existing(self, paths: Iterable[str]) -> set[str]:
        return self._listing.keys() & paths

    def listing(self, folder: str) -> dict[str, tuple[int, int]]:
        return {
            path: about for path, about in list(self._listing.items()) if not folder or path.startswith(f"{folder}/")
        }

    def names(self, folder: str) -> list[str]:
        return sorted({path.removeprefix(folder).lstrip("/").partition("/")[0] for path in self.listing(folder)})

    def remove(self, path: str) -> None:
        if inside := [path] if path in self._listing else list(self.listing(path)):
            super().remove(path)
        for one in inside:
            del self._listing[one]


def _is_read_by_summaries(path: str) -> bool:
    top, kind, *_ = f"{path}/".split("/")
    return top == "parts" and kind not in ANALYSES and path.endswith((RECORD, "/rows.parquet"))


def as_it_is_now(files: ArrowFiles) -> ArrowFiles:
    """For work that asks about many files while no worker writes any."""
    return files if files.is_local else Snapshot(files)
