"""Explanations from elsewhere: a table of scores for spans or tokens of the test documents."""

import re
from collections.abc import Mapping
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from raysweep._util.spelling import plain_name
from raysweep.data.tables import cells
from raysweep.data.tables.numbers import read_numbers
from raysweep.data.tables.reader import read_table
from raysweep.data.tables.table import Table
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError
from raysweep.space.tasks import NotesTable

# A special token, or how tokenisers mark the start of a word, the rest of one, or a line break.
_MARKS = re.compile(r"^(?:(?:\[CLS\]|\[SEP\]|\[PAD\]|</?s>|<pad>)$|##(?=.)|[Ġ▁Ċĉ]+)")
_NO_LETTERS = r"[\W_]*?"


def read_explanations(files: Mapping[str, Path], task: NotesTable, cohort: Cohort) -> pd.DataFrame:
    """`document` (its place in the test set), `label`, `start`, `end`, `explanation` (by number) and `score`."""
    texts = cohort.texts(cohort.rows("test"))
    kept = [_read(path, task, cohort, texts).assign(explanation=n) for n, path in enumerate(files.values())]
    columns = ["document", "label", "start", "end", "explanation", "score"]
    return pd.concat(kept)[columns].sort_values(columns, ignore_index=True)


def _read(path: Path, task: NotesTable, cohort: Cohort, texts: list[str]) -> pd.DataFrame:
    key, labels = task.id or task.example or "doc_id", list(cohort.labels)
    required = [key, "score", *["label"] * (len(labels) > 1)]
    table = read_table(path, required, ["start", "end", "token"], encoding=task.encoding)
    by_place = {"start", "end"} <= set(table.cells)
    if not (by_place or "token" in table.cells):
        raise InputError(f"{path}: expected the columns start and end, or token, beside {', '.join(required)}.")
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
    tokens = table.text("token").str.strip().str.replace(_MARKS, "", regex=True) if "token" in table.cells else None
    if by_place:
        _check_places(table, spans, tokens, texts)
    else:
        spans = spans.join(_aligned(table, spans, tokens, texts))
    spans = spans.astype(dict.fromkeys(("label", "start", "end"), int))
    repeated = spans.duplicated(["document", "label", "start", "end"]) & (spans["start"] < spans["end"])
    table.refuse(repeated, "score", "an earlier row scores the same characters of this document for the same label")
    return spans


def _check_places(table: Table, spans: pd.DataFrame, tokens: pd.Series | None, texts: list[str]) -> None:
    lengths = spans["document"].map(lambda document: len(texts[document]))
    table.refuse((spans[["start", "end"]] % 1 != 0).any(axis=1), "start", "expected whole numbers of characters")
    outside = (spans["start"] < 0) | (spans["start"] > spans["end"]) | (spans["end"] > lengths)
    for place, span in spans[outside].head(1).iterrows():
        cause = f"expected 0 ≤ start ≤ end ≤ {lengths[place]}, the text's length, and got {span['start']:.0f} to "
        table.refuse(outside, "end", f"{cause}{span['end']:.0f}")
    if tokens is not None:
        there = [_folded(texts[d][a:b].strip()) for d, a, b in spans[["document", "start", "end"]].to_numpy(int)]
        differs = (tokens.map(_folded) != there) & (spans["start"] < spans["end"]) & (tokens != "")
        table.refuse(differs, "token", "expected the text from start to end, counted from 0, and this is other text")


def _aligned(table: Table, spans: pd.DataFrame, tokens: pd.Series, texts: list[str]) -> pd.DataFrame:
    """Tokens with no places must spell the text, in order. Only spaces and punctuation may be left out."""
    places = {}
    for (document, _), words in tokens.groupby([spans["document"], spans["label"]]):
        text, position = _folded(texts[document]), 0
        for place, token in words.items():
            if not (match := re.compile(f"{_NO_LETTERS}({re.escape(_folded(token))})").match(text, position)):
                table.refuse(
                    table.cells.index == place,
                    "token",
                    f"expected the text's next token, from character {position}, and these {len(token)} characters "
                    "are not it; list every token in order, or add the columns start and end",
                )
                break
            places[place], position = match.span(1), match.end()
        if not re.fullmatch(_NO_LETTERS, text[position:]):
            cause = f"expected tokens for all {len(text)} characters of this document, and they stop at {position}"
            table.refuse(table.cells.index == words.index[-1], "token", f"{cause}; to score a part, give start and end")
    return pd.DataFrame.from_dict(places, orient="index", columns=["start", "end"])


def _folded(text: str) -> str:
    """In lower case and without accents, as an uncased tokeniser has it. Every character keeps its place."""
    return "".join(normalize("NFD", character.lower())[0] for character in text)
