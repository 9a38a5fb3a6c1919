"""DuckDB, kept to its scratch folder and off the network."""

import os
from pathlib import Path

import duckdb

_MOST_THREADS = 4  # each has buffers of its own, within one limit on memory


def connect(scratch: Path, memory: str, threads: int = _MOST_THREADS) -> duckdb.DuckDBPyConnection:
    """What does not fit in `memory` goes to disk."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(scratch / "spill"),
            "memory_limit": memory,
            "threads": min(os.cpu_count() or 1, threads),
            "preserve_insertion_order": False,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection
