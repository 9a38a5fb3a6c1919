"""The `table` source of a task with `features`: one row an example."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.wording import plain_name
from raysweep.data.examples import Flow
from raysweep.data.features import FeatureCohort
from raysweep.data.sources.labelled_rows import examples_in, kept_rows, read_outcomes, read_rows, row_ids
from raysweep.data.tables import cells
from raysweep.data.tables.cells import read_numbers
from raysweep.data.tables.reader import PARQUET
from raysweep.data.tables.table import Table, origin_of
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import ColumnsTable

_A_NUMBER = r"[-+−]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?"
_AS_TEXT = "; if the model takes this column as text, give the table as a data frame or as parquet"


def features_cohort(name: str, task: ColumnsTable, path: Path | pd.DataFrame) -> FeatureCohort:
    table, warnings = read_rows(task, path), list[Finding]()
    flow, ids = Flow("Rows in the table", len(table.cells), "rows"), row_ids(table, task)
    labels = read_outcomes(table, task, ids, warnings)
    kept = kept_rows(table, task, {"No label": labels.isna().any(axis=1)}, flow)
    table, rows = table.only(kept), pd.DataFrame({"doc_id": ids[kept], "row": np.flatnonzero(kept)})
    if isinstance(path, pd.DataFrame) or (path.is_file() and path.suffix.lower() in PARQUET):
        rows["row"] = table.cells.index - 1
        features = _with_types(path, task).iloc[rows["row"]]
    else:
        features = _from_text(table, task)
    examples = examples_in(name, task, table, rows, labels[kept], flow, warnings)
    return FeatureCohort(**vars(examples), features=features.reset_index(drop=True))


def _with_types(path: Path | pd.DataFrame, task: ColumnsTable) -> pd.DataFrame:
    """The features just as the user holds them."""
    frame = pd.read_parquet(path) if isinstance(path, Path) else path
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels).rename(columns=str)
    alike = {plain_name(name): name for name in frame}
    spelt = [name if name in frame else alike[plain_name(name)] for name in task.features]
    typed = frame[spelt].set_axis(task.features, axis=1)
    for name, column in typed.items():
        try:
            pa.array(column, from_pandas=True)
        except (pa.ArrowException, TypeError):
            cause = "it mixes types, or is sparse. Give it one plain type"
            raise InputError(f"{origin_of(path)}, column '{name}': {cause}.") from None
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
