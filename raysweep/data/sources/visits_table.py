"""The `table` source of generated text: one row a visit, with its source, its output and any citations."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from raysweep import limits
from raysweep.arrays.exchanges import unit_starts
from raysweep.data.examples import Examples, Flow, store_examples
from raysweep.data.sources.labelled_rows import examples_in, kept_rows, read_rows, row_ids
from raysweep.data.tables import cells
from raysweep.data.tables.table import Table
from raysweep.data.text.citations import BadCitations, Citing
from raysweep.data.text.statements import statements_in
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import VisitsTable
from raysweep.store.parts import Store

_REVISION = 1
"""Raise this when a change alters how a source or an output is divided."""
_CITATION = pa.struct(dict.fromkeys(("statement", "start", "end"), pa.int32()) | {"units": pa.list_(pa.int32())})
_TEXTS = pa.schema({"source": pa.large_string(), "output": pa.large_string(), "citations": pa.list_(_CITATION)})


@dataclass(frozen=True, kw_only=True)
class Visits(Examples):
    """Its `examples` have a `place`, a `source`, an `output` unless that is to be written, and `citations`."""

    @cached_property
    def id(self) -> str:
        content = self._digest(*(self.examples[name].map(repr) for name in _TEXTS.names))
        return self._id("visits", _REVISION, content=content)

    def store(self, store: Store) -> None:
        store_examples(store, self.id, self, texts=pa.Table.from_pylist(self.examples.to_dict("records"), _TEXTS))


def visits_in(name: str, task: VisitsTable, path: Path | pd.DataFrame) -> Visits:
    table, warnings = read_rows(task, path, [task.output, task.citations]), list[Finding]()
    flow, ids = Flow("Rows in the table", len(table.cells), "rows"), row_ids(table, task)
    rules = {"No text": cells.has_no_text(table, task.text)}
    rules |= {"No output": cells.has_no_text(table, task.output)} if task.output else {}
    table = table.only(kept := kept_rows(table, task, rules, flow))
    for column in filter(None, (task.text, task.output)):
        too_long = table.text(column).str.len() > limits.VISIT_CHARACTERS
        table.refuse(too_long, column, f"it may have at most {limits.VISIT_CHARACTERS:,} characters")
    rows = pd.DataFrame({"doc_id": ids[kept], "source": table.text(task.text)})
    rows["output"] = table.text(task.output) if task.output else None
    rows["place"] = [f"{table.unit} {place}" for place in rows.index]
    rows["citations"] = [_citations(table, task, *row) for row in rows[["source", "output"]].itertuples()]
    if task.citations and not any(rows["citations"]):
        how = ", as marks such as [3] or [2, 5-7]" if task.citations == task.output else ""
        raise InputError(f"{table.origin}: the column '{task.citations}' holds no citation{how}.")
    if task.output and not any(map(statements_in, rows["output"])):
        raise InputError(f"{table.origin}: the column '{task.output}' holds no statement, but for headings.")
    examples = examples_in(name, task, table, rows, pd.DataFrame(index=rows.index), flow, warnings)
    if not (is_held_out := (examples.examples["split"] != "train").to_numpy()).any():
        raise InputError(f"{table.origin}: every row is marked for training. `split: none` ignores that column.")
    return Visits(**vars(examples.without(~is_held_out, "It is marked for training").with_splits("test")))


def _citations(table: Table, task: VisitsTable, place: Any, source: str, output: str) -> list[dict[str, Any]]:
    if (
        not task.citations
        or cells.is_unknown(cell := table.only(table.cells.index == place).text(task.citations)).all()
    ):
        return []
    citing = Citing(source, unit_starts(source), output, statements_in(output), task.cited_by, task.cited_from)
    try:
        cited = citing.within_the_output() if task.citations == task.output else citing.given(cell.iloc[0])
    except BadCitations as fault:
        table.refuse(table.cells.index == place, task.citations, str(fault))
        return []
    return [citation._asdict() for citation in cited]
