"""DuckDB, kept to its scratch folder and off the network."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

_MOST_THREADS = 4  # each has buffers of its own, within one limit on memory


class Database:
    def __init__(self, scratch: Path, memory: str, threads: int = _MOST_THREADS) -> None:
        """What does not fit in `memory` goes to disk."""
        import duckdb

        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": str(scratch / "spill"),
                "memory_limit": memory,
                "threads": min(os.cpu_count() or 1, threads),
                "preserve_insertion_order": False,
            }
        )
        self.connection.execute("SET enable_progress_bar = false")
        self.synthetic = False
        """Whether any table read so far was generated."""

    def frame(self, query: str, *parameters: Any) -> pd.DataFrame:
        return self.connection.execute(query, parameters).df()

    def value(self, query: str) -> Any:
        return self.connection.execute(query).fetchall()[0][0]

    def count(self, rows: str) -> int:
        return self.value(f"SELECT count(*) FROM {rows}")
