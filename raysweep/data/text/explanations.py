"""Explanations from elsewhere: a table of scores for spans or tokens of the test documents."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from raysweep._util.spelling import plain_name
from raysweep.data.tables import cells
from raysweep.data.tables.numbers import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.text.alignment import align, could_spell, is_special
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.offsets import miscounted
from raysweep.errors import InputError
from raysweep.findings import Finding
from raysweep.space.tasks import NotesTable

_NAMES = {
    "score": ("score", "attribution", "attribution_score", "shap_value", "shap", "value", "weight", "importance"),
    "token": ("token", "word", "piece"),
}
_LEAST_WINDOW = 60  # no model reads fewer pieces


def read_explanations(
    files: Mapping[str, Path], task: NotesTable, cohort: Cohort, warnings: list[Finding]
) -> pd.DataFrame:
    """`document` (its place in the test set), `label`, `start`, `end`, `explanation` (by number) and `score`."""
    texts = cohort.texts(cohort.rows("test"))
    kept = [_read(path, task, cohort, texts, warnings).assign(explanation=n) for n, path in enumerate(files.values())]
    columns = ["document", "label", "start", "end", "explanation", "score"]
    return pd.concat(kept)[columns].sort_values(columns, ignore_index=True)


def _read(path: Path, task: NotesTable, cohort: Cohort, texts: list[str], warnings: list[Finding]) -> pd.DataFrame:
    key, labels = task.id or task.example or "doc_id", list(cohort.labels)
    required = [key, *["label"] * (len(labels) > 1)]
    optional = ["start", "end", *_NAMES["score"], *_NAMES["token"]]
    table = _with_own_names(read_table(path, required, optional, encoding=task.encoding))
    by_place = {"start", "end"} <= set(table.cells)
    if not (by_place or "token" in table.cells):
        raise InputError(
            f"{path}: expected the columns start and end, or token, beside {', '.join(required)} and score."
        )
    ids, known = cells.identifiers(table, key), cohort.examples["doc_id"]
    if ids[~ids.isin(known)].nunique() > sum(step.removed for step in cohort.flow):
        table.refuse(~ids.isin(known), key, f"no example of {cohort.origin} has this id; leading zeros count")
    documents = ids.map(pd.Series(range(len(texts)), known.iloc[cohort.rows("test")].to_numpy()))
    if documents.isna().all():
        raise InputError(f"{path}: it scores {ids.nunique():,} documents, and none is in the test set.")
    table = table.only(documents.notna())

    spans = read_numbers(table, ["score", *["start", "end"] * by_place], task.decimal)
    for column in spans:
        table.refuse(spans[column].isna(), column, "expected a number, and the cell is empty")
    spans = spans.assign(document=documents.dropna().astype(int), label=0)
    if len(labels) > 1:
        spans["label"] = table.text("label").map(plain_name).map({plain_name(n): i for i, n in enumerate(labels)})
        table.refuse(spans["label"].isna(), "label", "expected one of the task's `labels`")
    if by_place:
        _check_places(table, spans, texts)
    else:
        spans = spans.join(_aligned(table, spans, texts, warnings))
    return spans.astype(dict.fromkeys(("label", "start", "end"), int))


def _with_own_names(table: Table) -> Table:
    for name, aliases in _NAMES.items():
        present = [alias for alias in aliases if alias in table.cells]
        if len(present) > 1 and name not in present:
            raise InputError(
                f"{table.origin}: {' and '.join(present)} could each be the {name}. Rename one as '{name}'."
            )
        table = replace(table, cells=table.cells.rename(columns=dict.fromkeys(present[:1], name)))
    if "score" not in table.cells:
        raise InputError(f"{table.origin}: there is no column 'score'.")
    return table


def _check_places(table: Table, spans: pd.DataFrame, texts: list[str]) -> None:
    lengths = spans["document"].map(lambda document: len(texts[document]))
    table.refuse((spans[["start", "end"]] % 1 != 0).any(axis=1), "start", "expected whole numbers of characters")
    outside = (spans["start"] < 0) | (spans["start"] > spans["end"]) | (spans["end"] > lengths)
    for place, span in spans[outside].head(1).iterrows():
        cause = f"expected 0 ≤ start ≤ end ≤ {lengths[place]}, the text's length, and got {span['start']:.0f} to "
        table.refuse(outside, "end", f"{cause}{span['end']:.0f}")
    there = [texts[d][a:b] for d, a, b in spans[["document", "start", "end"]].to_numpy(int)]
    if "token" in table.cells:
        differs = [
            text != "" and not could_spell(token, text) for token, text in zip(table.text("token"), there, strict=True)
        ]
        table.refuse(differs, "token", "expected the text from start to end, counted from 0, and this is other text")
    elif way := miscounted([(texts[d], a, b) for d, a, b in spans[["document", "start", "end"]].to_numpy(int)]):
        table.refuse(way[1], "start", f"this span cuts a word, and they seem to have been counted {way[0]}")
    # Pieces that divide one character's bytes share its place.
    one_byte_each = np.array([text.isascii() and text != "" for text in there])
    repeated = spans.duplicated(["document", "label", "start", "end"]) & one_byte_each
    table.refuse(repeated, "score", "an earlier row scores the same characters of this document for the same label")


def _aligned(table: Table, spans: pd.DataFrame, texts: list[str], warnings: list[Finding]) -> pd.DataFrame:
    places: dict[int, tuple[int, int]] = {}
    cut: set[int] = set()
    for (document, _), tokens in table.text("token").groupby([spans["document"], spans["label"]]):
        found = align(tokens.tolist(), text := texts[document])
        for place, token in tokens.iloc[len(found.spans) :].head(1).items():
            table.refuse(
                table.cells.index == place,
                "token",
                f"expected the text's next token, from character {found.position}, and these {len(token)} characters "
                "are not it; list every token in order, or add the columns start and end",
            )
        if not (found.whole or len(tokens) >= _LEAST_WINDOW or is_special(tokens.iloc[-1])):
            cause = (
                f"expected tokens for all {len(text)} characters of this document, and they stop at {found.position}"
            )
            table.refuse(
                table.cells.index == tokens.index[-1], "token", f"{cause}; to score a part, give start and end"
            )
        places |= dict(zip(tokens.index, found.spans, strict=True))
        cut |= set() if found.whole else {document}
    if cut:
        early = (
            "In {file}, the tokens of {cut:document} stop early, as when a model reads only the start. The rest of "
            "each scores 0."
        )
        warnings.append(Finding("tokens_stop_early", early, file=Path(table.origin).name, cut=len(cut)))
    return pd.DataFrame.from_dict(places, orient="index", columns=["start", "end"])
