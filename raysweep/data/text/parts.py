"""The parts that a text task stores once, for all of its trials and for the report."""

import numpy as np
import pyarrow as pa

from raysweep._util.hashing import digest
from raysweep.data.examples import store_examples
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.evidence import spans_in_tokens
from raysweep.data.text.leakage import leaking_words
from raysweep.data.text.pieces import Imported, spans_in_pieces, store_pieces
from raysweep.data.text.token_cache import TokenCache
from raysweep.data.text.vectors import VectorFile
from raysweep.data.text.vocabulary import build_tokens, known_tokens
from raysweep.space.schema import Notes
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.ids import chained_id
from raysweep.store.parts import Store
from raysweep.units.corpus import PADDING, SPLITS, UNKNOWN, Corpus


def annotations_id(cohort: Cohort) -> str:
    """Subgroups, evidence and explanations hang off the cohort, so naming one more retrains nothing."""
    frames = {"subgroups": cohort.subgroups, "evidence": cohort.evidence, "explanations": cohort.explanations}
    settings = {
        name: digest(frame.columns, *(frame[column] for column in frame))
        for name, frame in frames.items()
        if frame is not None and len(frame.columns)
    }
    return chained_id("annotations", 1, cohort.id, settings)


def store_cohort(store: Store, task: TaskEntry, cohort: Cohort) -> None:
    rows = cohort.rows("test")
    if not store.has("cohort", task.cohort_id):
        texts = pa.table({"text": pa.array(cohort.texts(rows), pa.large_string())})
        store_examples(store, task.cohort_id, cohort, texts=texts)

    tables = {}
    if len(cohort.subgroups.columns):
        tables["subgroups"] = pa.Table.from_pandas(cohort.subgroups.iloc[rows], preserve_index=False)
    if cohort.evidence is not None:
        spans = cohort.evidence[cohort.evidence["example"].isin(rows)]
        columns = {name: spans[name].to_numpy(np.int64) for name in ("label", "start", "end")}
        tables["evidence"] = pa.table({"document": np.searchsorted(rows, spans["example"].to_numpy(int)), **columns})
    if cohort.explanations is not None:
        tables["explanations"] = pa.Table.from_pandas(cohort.explanations, preserve_index=False)
    store.put("annotations", task.annotations_id, {"tables": list(tables)}, **tables)


def store_tokens(store: Store, task: TaskEntry, cohort: Cohort, notes: Notes) -> None:
    """The cohort's notes must be in the token cache."""
    cache, most = TokenCache(store.files, cohort.tokens), notes.most_tokens(trains=task.trains)
    tokens = build_tokens(cohort, cache, min_documents=notes.min_documents, max_tokens=most)
    corpus = tokens.corpus
    record = {
        "words": corpus.vocabulary_size,
        "mean_tokens": corpus.lengths.mean(),
        "tokens": {split: int(corpus.lengths[corpus.rows(split)].sum()) for split in SPLITS},
        "cut_documents": tokens.cut,
        "telltales": leaking_words(corpus, corpus.rows("train" if len(corpus.rows("train")) else "test")),
        "max_tokens": most,
    }
    store.put(
        "tokens",
        task.tokens_id,
        record,
        corpus=corpus.arrays(),
        vocabulary=pa.Table.from_pandas(tokens.vocabulary, preserve_index=False),
        test=tokens.test,
        lengths=pa.table({"tokens": corpus.lengths[corpus.rows("test")]}),
    )


def store_tokens_like(store: Store, tokens_id: str, cohort: Cohort, like: str) -> Corpus:
    """By the vocabulary, and the limit on length, of the tokens with that id."""
    vocabulary, most = store.table("tokens", like, "vocabulary").to_pandas(), store.record("tokens", like)["max_tokens"]
    tokens = known_tokens(cohort, TokenCache(store.files, cohort.tokens), vocabulary, most)
    store.put("tokens", tokens_id, {"cut_documents": tokens.cut}, corpus=tokens.corpus.arrays(), test=tokens.test)
    return tokens.corpus


def store_units(store: Store, pieces_id: str, model: Imported, cohort: Cohort, words: Corpus) -> None:
    """Those that an imported model reads."""
    if model.store_units:
        model.store_units(store, pieces_id, cohort, words)
    else:
        store_pieces(store, pieces_id, model, cohort, words)


def load_corpus(store: Store, tokens_id: str) -> Corpus:
    return Corpus(**store.arrays("tokens", tokens_id, "corpus"))


def load_spans(store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
    """The task's `evidence` and `explanations`, where it has them, in words or in an imported model's pieces."""
    found = {}
    for name in {"evidence", "explanations"}.intersection(store.record("annotations", task.annotations_id)["tables"]):
        spans = store.table("annotations", task.annotations_id, name)
        words = store.table("tokens", task.tokens_id, "test", ["starts", "ends"])
        if model is None:
            found[name] = spans_in_tokens(spans, words)
            continue
        pieces = store.table("pieces", model.pieces_id, "test")
        # Evidence marks whole words, where an explanation may score each piece.
        by_word = name == "evidence" and not model.family
        found[name] = (
            spans_in_pieces(spans_in_tokens(spans, words), pieces) if by_word else spans_in_tokens(spans, pieces)
        )
    return found


def store_vectors(store: Store, tasks: list[TaskEntry], file: VectorFile) -> None:
    """One pass over the file serves all the tasks."""
    vocabularies = {
        task.vectors_id: store.table("tokens", task.tokens_id, "vocabulary")["word"].to_pylist()
        for task in tasks
        if task.vectors_id and not store.has("vectors", task.vectors_id)
    }
    if not vocabularies:
        return
    words = sorted({word for vocabulary in vocabularies.values() for word in vocabulary})
    row_of, vectors = {word: row for row, word in enumerate(words)}, file.look_up(words)
    for vectors_id, vocabulary in vocabularies.items():
        chosen = vectors[[row_of[word] for word in vocabulary]]
        chosen[PADDING] = 0
        found = int((~np.isnan(chosen[UNKNOWN + 1 :, 0])).sum())
        record = {"size": chosen.shape[1], "found": found, "words": len(chosen) - UNKNOWN - 1}
        store.put("vectors", vectors_id, record, vectors={"vectors": chosen})
