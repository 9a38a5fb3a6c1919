"""A cohort as one parquet file."""

import os
import secrets
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysweep.data.cells import SYNTHETIC_COLUMN
from raysweep.data.cohort import Cohort
from raysweep.errors import StorageError

_CHARACTERS_AT_ONCE = 200_000_000


def export_cohort(cohort: Cohort, path: Path) -> None:
    """Write in slices, since all the text may not fit in memory, and rename at the end."""
    characters = cohort.notes.groupby("example")["characters"].sum().cumsum().to_numpy()
    slices = np.split(np.arange(len(characters)), np.flatnonzero(np.diff(characters // _CHARACTERS_AT_ONCE)) + 1)
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with pq.ParquetWriter(temporary, _table(cohort, slices[0][:1]).schema, compression="zstd") as writer:
            for rows in slices:
                writer.write_table(_table(cohort, rows))
        temporary.replace(path)
    except OSError as error:
        raise StorageError(f"{path}: could not be written ({os.strerror(error.errno or 0)}).") from None
    finally:
        temporary.unlink(missing_ok=True)


def _table(cohort: Cohort, rows: np.ndarray) -> pa.Table:
    examples = cohort.examples.iloc[rows]
    return pa.table(
        {
            "subject_id": examples["group_id"].to_numpy(np.int64),
            cohort.id_name: examples["doc_id"].to_numpy(np.int64),
            "split": examples["split"].tolist(),
            "text": pa.array(cohort.texts(rows), pa.large_string()),
            **{name: values.to_numpy() for name, values in cohort.labels.iloc[rows].items()},
            **({SYNTHETIC_COLUMN: np.ones(len(rows), np.int8)} if cohort.synthetic else {}),
        }
    )
