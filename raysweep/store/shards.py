"""An analysis's results for a run of test documents."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysweep._util.columns import of_one_label
from raysweep.audit.analyses import ANALYSES
from raysweep.store.entries import AnalysisEntry
from raysweep.store.parts import Store
from raysweep.store.schemas import INSTANCES, LABEL_INSTANCES, PER_TOKEN

Rows = Sequence[Mapping[str, Any]]


def put_shard(
    store: Store, name: str, part: str, rows: Rows, record: Mapping[str, Any], labels: int | None = None
) -> None:
    """Keep the columns of `instances` in `rows.parquet`, and the per-token ones in `tokens.parquet`.

    Each list of records has a file of its own. For an analysis with no columns, the first is `rows.parquet`.
    `labels` is given for attention per label. Then `rows` and `tokens.parquet` have each document's labels in turn,
    as does `labels.parquet`, which holds the columns of `label_instances`.
    """
    analysis = ANALYSES[name]
    listed = {key: _listed(rows, key, fields, labels) for key, fields in analysis.listed.items()}
    if not analysis.columns:
        store.put(name, part, record, rows=listed.pop(next(iter(listed))), **listed)
        return
    columns = pa.schema(analysis.columns)
    names = columns.names
    figures = [{name: row[name] for name in names} for row in rows]
    tables = listed | {"tokens": _table(rows, PER_TOKEN)}
    if labels:
        tables["labels"] = _table([*map(of_one_label, figures)], LABEL_INSTANCES)
        figures = [_all_labels(figures[first : first + labels]) for first in range(0, len(figures), labels)]
    tables["rows"] = pa.Table.from_pylist(figures, columns)
    store.put(name, part, record, **{file: table for file, table in tables.items() if table.num_columns})


def _table(rows: Rows, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema(field for field in schema if field.name in rows[0]))


def _all_labels(rows: Rows) -> dict[str, Any]:
    """A document's row of `instances`. What describes one attention for all labels has no value here."""
    if len(rows) == 1:
        return dict(rows[0])
    joined: dict[str, Any] = dict.fromkeys(rows[0])
    for column in (column for column in joined if pa.types.is_list(INSTANCES.field(column).type)):
        values = [None if row[column] is None else row[column][0] for row in rows]
        if column not in ("adversary_predictions", "search_predictions") and values.count(None) < len(values):
            joined[column] = values
    return joined


def _listed(rows: Rows, key: str, fields: Sequence[pa.Field], labels: int | None) -> pa.Table:
    """One list a document."""
    lists: list[list[dict[str, Any]]] = [[] for _ in range(len(rows) // (labels or 1))]
    for number, row in enumerate(rows):
        document, label = divmod(number, labels or 1)
        lists[document] += [entry | {"label": entry["label"] + label} for entry in row[key]]
    return pa.table({key: pa.array(lists, pa.list_(pa.struct(fields)))})


def read_analysis(store: Store, name: str, analysis: AnalysisEntry, file: str = "rows") -> pa.Table:
    """A finished analysis's `rows`, `labels` or `tokens`, in the order of the test documents."""
    return pa.concat_tables([store.table(name, part, file) for part in analysis.shards()], promote_options="default")


def read_records(store: Store, name: str, analysis: AnalysisEntry, file: str) -> pa.Table:
    """A finished analysis's lists of records, with each one's place in the test set as `document`."""
    lists = read_analysis(store, name, analysis, file).column(0).combine_chunks()
    return pa.Table.from_struct_array(lists.flatten()).append_column("document", pc.list_parent_indices(lists))
