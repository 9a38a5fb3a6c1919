"""An analysis's results for a run of test documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from raysweep.store.manifest import AnalysisEntry, ClassifierEntry, Entry
from raysweep.store.parts import Store
from raysweep.store.schemas import INSTANCES, PER_TOKEN


def put_shard(store: Store, name: str, part: str, rows: Sequence[Mapping[str, Any]], record: Mapping[str, Any]) -> None:
    """Keep the columns of `instances` in `rows.parquet`, and the per-token ones in `tokens.parquet`."""
    schemas = {
        "rows": pa.schema(INSTANCES.field(column) for column in rows[0] if column not in PER_TOKEN.names),
        "tokens": pa.schema(field for field in PER_TOKEN if field.name in rows[0]),
    }
    tables = {file: pa.Table.from_pylist(rows, schema) for file, schema in schemas.items() if schema}
    store.put(name, part, record, **tables)


def missing_shards(store: Store, trial: Entry) -> dict[range, dict[str, str]]:
    """For each run of test documents, the part id of each analysis that has not yet covered it."""
    missing: dict[range, dict[str, str]] = {}
    for name, analysis in trial.analyses.items() if isinstance(trial, ClassifierEntry) else ():
        for part, span in analysis.shards().items():
            if not store.has(name, part):
                missing.setdefault(span, {})[name] = part
    return missing


def read_analysis(store: Store, name: str, analysis: AnalysisEntry, file: str = "rows") -> pa.Table:
    """A finished analysis's `rows` or `tokens`, in the order of the test documents."""
    return pa.concat_tables(store.table(name, part, file) for part in analysis.shards())


def is_complete(store: Store, trial: Entry) -> bool:
    return store.has("trial", trial.trial_id) and not missing_shards(store, trial)
