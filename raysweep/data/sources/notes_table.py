"""The `table` source of a text task: one row an example, or one row a note."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from raysweep import limits
from raysweep.data.examples import Flow
from raysweep.data.sources.labelled_rows import examples_in, kept_rows, read_outcomes, read_rows, row_ids
from raysweep.data.sources.note_times import has_whole_times, note_times
from raysweep.data.splits import contents_of
from raysweep.data.tables import cells
from raysweep.data.tables.table import Table
from raysweep.data.text.cohort import Cohort, content_key, note_key
from raysweep.data.text.evidence import evidence_in_examples, read_spans
from raysweep.data.text.markup import without_markup
from raysweep.findings import Finding, Place
from raysweep.space.tasks import NotesTable

_EXCEL_CELL = 32_767


def table_cohort(name: str, task: NotesTable, path: Path | pd.DataFrame) -> Cohort:
    table = read_rows(task, path, [task.example, task.time, task.cutoff, task.evidence])
    warnings: list[Finding] = []
    flow = Flow("Rows in the table", len(table.cells), "rows")
    table = _without_strays(table, task, flow, warnings)
    table = _as_plain_text(table, task)
    way = "; for one row a note, name it as `example`"
    ids = cells.identifiers(table, task.example) if task.example else row_ids(table, task, way)
    labels = read_outcomes(table, task, ids, warnings)
    rules = {"No text": cells.has_no_text(table, task.text), "No label": labels.isna().any(axis=1)}
    times, whole_times = None, has_whole_times(table, task)
    if task.time:
        times, time_rules = note_times(table, task, task.time, ids, warnings)
        rules |= time_rules
    kept = kept_rows(table, task, rules, flow)
    if task.example:
        flow.restart("Examples", ids.nunique())
        flow.remove("No label", unlabelled := ids[rules["No label"]].nunique())
        flow.remove("No notes left", ids.nunique() - unlabelled - ids[kept].nunique())

    table, ids, labels = table.only(kept), ids[kept], labels[kept]
    notes, texts = _in_reading_order(table, task, ids, times, warnings), table.text(task.text)
    contents = ids.map(contents_of(ids[notes.index], texts[notes.index].map(content_key), notes["characters"]))
    examples = examples_in(
        name, task, table, pd.DataFrame({"doc_id": ids, "content": contents}), labels, flow, warnings
    )
    if task.evidence:
        classes = labels.idxmax(axis=1) if task.classes else None
        spans = read_spans(table, task.evidence, task.text, list(labels), classes)
        examples = replace(examples, evidence=evidence_in_examples(notes, spans, list(labels)))
    keys = notes["key"].loc[texts.index]

    def read_texts(wanted: Collection[str]) -> Iterator[tuple[str, str]]:
        chosen = keys.isin(wanted) & ~keys.duplicated()
        return zip(keys[chosen], texts[chosen], strict=True)

    cohort = Cohort(
        **vars(examples),
        places=[f"{table.unit} {place}" for place in ids.drop_duplicates().index],
        notes=notes.reset_index(drop=True),
        read_texts=read_texts,
        whole_times=whole_times,
    )
    return cohort if task.folds else cohort.without_copies()


def _in_reading_order(
    table: Table, task: NotesTable, ids: pd.Series, times: pd.Series | None, warnings: list[Finding]
) -> pd.DataFrame:
    """As `Cohort.notes`, indexed by place in the table."""
    texts = table.text(task.text)
    notes = pd.DataFrame({"example": pd.factorize(ids)[0], "key": texts.map(note_key), "characters": texts.str.len()})
    too_long = notes.groupby("example")["characters"].transform("sum") > limits.DOCUMENT_CHARACTERS
    table.refuse(too_long, task.text, f"an example's notes may have {limits.DOCUMENT_CHARACTERS:,} characters in all")
    if cut := (notes["characters"] == _EXCEL_CELL).sum():
        doubt = "Excel may have cut {cut:note} short, at its limit of {limit} characters."
        warnings.append(Finding("excel_cut", doubt, cut=cut, limit=f"{_EXCEL_CELL:,}"))
    if times is not None:
        notes = notes.loc[times.loc[notes.index].sort_values(kind="stable").index]
    return notes.sort_values("example", kind="stable")


def _as_plain_text(table: Table, task: NotesTable) -> Table:
    if not task.strips_markup:
        return table
    plain = without_markup(table, task.text)
    if task.strip_markup is None and (task.evidence or task.explanations):
        is_marked = ~cells.is_unknown(table.cells[task.evidence]) if task.evidence and not task.explanations else True
        cause = (
            "this note is in RTF or HTML, and stripping that would move the places in `evidence` or `explanations`. "
            "Count them in text that is plain already, or set `strip_markup: false`"
        )
        table.refuse((plain != table.text(task.text)) & is_marked, task.text, cause)
    return replace(table, cells=table.cells.assign(**{task.text: plain}))


def _without_strays(table: Table, task: NotesTable, flow: Flow, warnings: list[Finding]) -> Table:
    """Drop what an export adds: a footer, and copies of a row that its id or time shows to be the same note."""
    if key := task.id or task.example:
        footer = table.cells[[key, task.text, *task.outcome_columns]].apply(cells.is_unknown).all(axis=1)
        flow.remove("No id, text or label", footer.sum())
        table = table.only(~footer)
    mixed = {name: table.text(name) for name in table.cells if table.cells[name].dtype == object}  # 7 is also "7"
    copies = pd.DataFrame(dict(table.cells) | mixed).duplicated() & ~cells.has_no_text(table, task.text)
    if task.id or (task.example and task.time):
        flow.remove("A copy of an earlier row", copies.sum())
        return table.only(~copies)
    if copies.any():
        doubt = (
            "In every column that is read, {copies:row} may repeat an earlier one{place}. They are kept: name `id`, "
            "or `example` and `time`, to drop true copies."
        )
        place = Place(f", first at {table.unit} {copies.idxmax()}")
        warnings.append(Finding("repeated_rows", doubt, copies=copies.sum(), place=place))
    return table
