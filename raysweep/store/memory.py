"""What a model has said of each text, kept by the text's hash so that it is never asked again."""

import secrets
import time
from contextlib import suppress

import numpy as np
import pyarrow as pa

from raysweep.store.files import Files
from raysweep.store.parts import UNREADABLE, parquet_bytes, read_parquet

_UNSAVED_SECONDS = 10


class StoredMemory:
    def __init__(self, files: Files, model_id: str) -> None:
        self._files, self._folder = files, f"cache/scores/{model_id}"
        self._known: dict[bytes, np.ndarray] = {}
        self._unsaved: list[bytes] = []
        self._read: set[str] = set()
        self._synced = 0.0
        self.sync()

    def __contains__(self, key: bytes) -> bool:
        return key in self._known

    def __getitem__(self, key: bytes) -> np.ndarray:
        return self._known[key]

    def __setitem__(self, key: bytes, values: np.ndarray) -> None:
        self._known[key] = np.array(values, np.float64)
        self._unsaved.append(key)

    def sync(self, *, if_due: bool = False) -> None:
        if if_due and time.monotonic() - self._synced < _UNSAVED_SECONDS:
            return
        if self._unsaved:
            table = pa.table({"key": self._unsaved, "values": [self._known[key] for key in self._unsaved]})
            self._files.write(f"{self._folder}/{(name := f'{secrets.token_hex(8)}.parquet')}", parquet_bytes(table))
            self._unsaved, self._read = [], self._read | {name}
        for name in set(self._files.names(self._folder)) - self._read:
            self._read.add(name)
            with suppress(*UNREADABLE):  # its texts are asked again
                table = read_parquet(self._files.read(f"{self._folder}/{name}"))
                self._known = dict(zip(table["key"].to_pylist(), table["values"].to_numpy(), strict=True)) | self._known
        self._synced = time.monotonic()
