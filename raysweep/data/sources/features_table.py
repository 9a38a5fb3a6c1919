"""The `table` source of a task with `features`: one row an example."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.wording import plain_name
from raysweep.data.examples import Flow
from raysweep.data.features import FeatureCohort
from raysweep.data.sources.labelled_rows import kept_rows, patients_of, read_outcomes, read_rows, row_ids, splits_of
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.table import Table
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import ColumnsTable

_A_NUMBER = r"[-+−]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?"
_AS_TEXT = "; if the model takes this column as text, give the table as a data frame or as parquet"


def features_cohort(name: str, task: ColumnsTable, path: Path | pd.DataFrame) -> FeatureCohort:
    table, warnings = read_rows(task, path), list[Finding]()
    flow, ids = Flow("Rows in the table", len(table.cells), "rows"), row_ids(table, task)
    labels = read_outcomes(table, task, ids, warnings) if task.outcome_columns else table.cells[[]]
    kept = kept_rows(table, task, {"No label": labels.isna().any(axis=1)}, flow)
    positions = np.flatnonzero(kept)
    table, ids, labels = table.only(kept), ids[kept], labels[kept].astype(np.int8)
    examples = pd.DataFrame({"doc_id": ids, "group_id": patients_of(table, task, ids, warnings)})
    examples["split"] = splits_of(table, task, examples, labels, warnings)
    if (typed := _with_types(path, task)) is None:
        features, examples["row"] = _from_text(table, task), positions
    else:
        features, examples["row"] = typed.iloc[table.cells.index - 1], table.cells.index - 1
    subgroups = pd.DataFrame({column: table.text(column).str.strip() for column in task.subgroups}, ids.index)
    return FeatureCohort(
        task=name,
        origin=table.origin,
        synthetic=cells.SYNTHETIC_COLUMN in table.cells,
        examples=examples.reset_index(drop=True),
        labels=labels.reset_index(drop=True),
        exclusive=bool(task.classes),
        subgroups=subgroups.reset_index(drop=True),
        features=features.reset_index(drop=True),
        flow=flow.steps,
        warnings=warnings,
    )


def _with_types(path: Path | pd.DataFrame, task: ColumnsTable) -> pd.DataFrame | None:
    """The features just as the user holds them, where their source has types."""
    if isinstance(path, Path) and path.suffix.lower() not in (".parquet", ".pq"):
        return None
    frame = pd.read_parquet(path) if isinstance(path, Path) else path
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels).rename(columns=str)
    alike = {plain_name(name): name for name in frame}
    typed = frame[[name if name in frame else alike[plain_name(name)] for name in task.features]].set_axis(
        task.features, axis=1
    )
    for name, column in typed.items():
        try:
            pa.array(column, from_pandas=True)
        except (pa.ArrowException, TypeError):
            origin = path if isinstance(path, Path) else "the data frame"
            raise InputError(
                f"{origin}, column '{name}': it mixes types, or is sparse. Give it one plain type."
            ) from None
    return typed


def _from_text(table: Table, task: ColumnsTable) -> pd.DataFrame:
    """Numbers, True and False, or text, as pandas would read them. Another table is read as the model's own was."""
    known = {meaning.name: meaning.kind for meaning in task.codebook.variables} if task.codebook else {}
    kinds = {name: known.get(name) or _kind(table, name) for name in task.features}
    of_numbers = [name for name, kind in kinds.items() if kind == "number"]
    features = read_numbers(table, of_numbers, task.decimal, dict.fromkeys(of_numbers, _AS_TEXT))
    for name in (name for name, kind in kinds.items() if kind != "number"):
        features[name] = table.text(name).mask(cells.is_unknown(table.cells[name]))
        if kinds[name] == "truth":
            truths = features[name].str.strip().str.lower().map({"true": True, "false": False})
            table.refuse(truths.isna() & features[name].notna(), name, "expected True, False or an empty cell")
            features[name] = truths
    return features[task.features]


def _kind(table: Table, name: str) -> str:
    given = table.text(name)[~cells.is_unknown(table.cells[name])].str.strip()
    if len(given) and given.str.lower().isin(["true", "false"]).all():
        return "truth"
    return "category" if given.str.fullmatch(_A_NUMBER).mean() <= 0.5 else "number"
