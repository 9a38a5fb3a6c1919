"""Notes, and the words of a task's own vocabulary."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysweep._util.ids import chained_id
from raysweep._util.log import log
from raysweep.arrays.corpus import SPLITS, UNKNOWN, Corpus
from raysweep.data.examples import store_annotations, store_examples, stored_spans
from raysweep.data.text.checks import check_legible, leaking_words
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.evidence import spans_in_tokens
from raysweep.data.text.explanations import read_explanations
from raysweep.data.text.learnt_vectors import learnt_id, store_learnt
from raysweep.data.text.tokeniser import Mapper, TokenCache
from raysweep.data.text.vectors import store_vectors
from raysweep.data.text.vocabulary import KnownWords, build_tokens, tokens_id
from raysweep.errors import counted
from raysweep.findings import Finding
from raysweep.space.schema import Notes
from raysweep.space.tasks import NotesTable
from raysweep.store.entries import ImportedEntry, TaskEntry
from raysweep.store.parts import Store
from raysweep.units.base import Divided, Form, Imported, Request, Statements, Units
from raysweep.units.pieces import OF_MODELS

_CHARACTERS_PER_TOKEN = 5.0


class NotesForm(Form):
    case, section, own_units, is_text = "note", "notes", "words", True

    def prepared(self, cohort: Cohort, request: Request) -> Cohort:
        return cohort.with_tokens(request.space.notes.tokens)

    def checked(self, cohort: Cohort, request: Request) -> list[Finding]:
        if not isinstance(request.keys, NotesTable):
            return []
        has_own_encoder = not all(choice.transformer for choice in request.space.notes.encoders)
        return check_legible(cohort, reads_words=has_own_encoder and not request.keys.models)

    def beside(self, cohort: Cohort, others: Sequence[Cohort]) -> Cohort:
        return replace(cohort, notes_elsewhere=[note for other in others for note in other.telling_notes()])

    def with_explanations(self, cohort: Cohort, request: Request, warnings: list[Finding]) -> Cohort:
        files = {name: request.paths.locate_config(path) for name, path in request.keys.explanations.items()}
        return replace(cohort, explanations=read_explanations(files, request.keys, cohort, warnings))

    def entry_fields(self, cohort: Cohort, request: Request, models: Mapping[str, Imported]) -> dict[str, Any]:
        notes, trains = request.space.notes, not request.keys.own_models
        most = notes.most_tokens(trains=trains)
        tokens = tokens_id(cohort.id, min_documents=notes.min_documents, max_tokens=most, tokens=cohort.tokens)
        learnt = learnt_id(tokens) if notes.learns_vectors else None
        vectors = request.vectors.id_for(tokens) if request.vectors else learnt
        return {
            "inputs_id": tokens,
            "annotations_id": cohort.annotations_id,
            "has_evidence": cohort.evidence is not None,
            "published": cohort.published,
            "whole_times": cohort.whole_times,
            "vectors_id": vectors if trains else None,
            "regression_id": regression_id(tokens, notes) if trains else None,
            "imported": {name: OF_MODELS[model.entry.units].entry(model, tokens) for name, model in models.items()},
        }

    def lengths(self, cohort: Cohort, request: Request) -> np.ndarray:
        most = request.space.notes.most_tokens(trains=not request.keys.own_models)
        return (cohort.characters / _CHARACTERS_PER_TOKEN).clip(max=most)

    def store(self, store: Store, task: TaskEntry, cohort: Cohort) -> None:
        rows, tables = cohort.rows("test"), {}
        if not store.has("cohort", task.cohort_id):
            texts = pa.table({"text": pa.array(cohort.texts(rows), pa.large_string())})
            store_examples(store, task.cohort_id, cohort, texts=texts)
        if cohort.evidence is not None:
            spans = cohort.evidence[cohort.evidence["example"].isin(rows)]
            columns = {name: spans[name].to_numpy(np.int64) for name in ("label", "start", "end")}
            tables["evidence"] = pa.table(
                {"document": np.searchsorted(rows, spans["example"].to_numpy(int)), **columns}
            )
        store_annotations(store, task, cohort, **tables)

    def prepare(
        self,
        store: Store,
        cohorts: Sequence[tuple[TaskEntry, Cohort]],
        models: Mapping[tuple[str, str], Imported],
        request: Request,
        mapper: Mapper,
    ) -> None:
        unread = [(task, cohort) for task, cohort in cohorts if not store.has("tokens", task.inputs_id)]
        uncut = {
            model.pieces_id: (task, cohort, models[task.name, model.model_id])
            for task, cohort in cohorts
            for model in task.imported.values()
            if not store.has("pieces", model.pieces_id)
        }
        if unread or uncut:
            log.info("Tokenising.")
            needed = [cohort for _, cohort in unread] + [cohort for _, cohort, _ in uncut.values()]
            count = TokenCache(store.files, request.space.notes.tokens).fill(needed, mapper)
            log.info(f"Tokenised {counted(count, 'new note')}.")
        for task, cohort in unread:
            store_tokens(store, task, cohort, request.space.notes)
        for pieces_id, (task, cohort, model) in uncut.items():
            OF_MODELS[model.entry.units].store(store, pieces_id, WORDS.load(store, task.inputs_id), cohort, model)
        if request.vectors:
            store_vectors(store, [task for task, _ in cohorts], request.vectors)
        for task, cohort in cohorts:
            if task.vectors_id and len(cohort.rows("train")) and not store.has("vectors", task.vectors_id):
                store_learnt(store, task.vectors_id, WORDS.load(store, task.inputs_id))

    def inputs(self, cohort: Cohort) -> list[str]:
        return cohort.texts(cohort.rows("test"))

    def one_of(self, inputs: list[str], row: int) -> list[str]:
        return [inputs[row]]

    def reader(self, store: Store, task: TaskEntry, tokens: str) -> Callable[[Sequence[str]], Divided]:
        vocabulary = store.table("tokens", task.inputs_id, "vocabulary").to_pandas()
        known = KnownWords(vocabulary, store.record("tokens", task.inputs_id)["max_tokens"], tokens, len(task.labels))
        return lambda texts: Divided(*known.read(texts))

    def test_set(self, store: Store, task: TaskEntry) -> Cohort:
        test, texts = (store.table("cohort", task.cohort_id, name).to_pydict() for name in ("test", "texts"))
        return Cohort.of_texts(task, test["doc_id"], texts["text"], test["labels"])

    def unknown_share(self, store: Store, task: TaskEntry) -> float:
        ids = pc.list_flatten(store.table("tokens", task.inputs_id, "test", ["token_ids"])["token_ids"])
        return float((ids.to_numpy() == UNKNOWN).mean())

    def statements(self, store: Store, task: TaskEntry) -> Statements:
        if store.has("tokens", task.inputs_id):
            tokens = store.record("tokens", task.inputs_id)
            vocabulary = f", and their vocabulary {tokens['words']:,} words" if task.trains and not task.folds else ""
            yield "inputs", f"The notes of {task.name} had {tokens['mean_tokens']:,.0f} tokens on average{vocabulary}."


NOTES = NotesForm()


class Words(Units):
    noun = "word"
    scores_each_word = scores_punctuation = may_be_unknown = True

    def part(self, task: TaskEntry, model: ImportedEntry | None) -> tuple[str, str]:
        return "tokens", task.inputs_id

    def load(self, store: Store, part_id: str) -> Corpus:
        return Corpus(**store.arrays("tokens", part_id, "corpus"))

    def spans(self, store: Store, task: TaskEntry, model: ImportedEntry | None) -> dict[str, np.ndarray]:
        return {
            name: spans_in_tokens(spans, store.table("tokens", task.inputs_id, "test", ["starts", "ends"]))
            for name, spans in stored_spans(store, task).items()
        }


WORDS = Words()


def regression_id(inputs_id: str, notes: Notes) -> str:
    return chained_id("regression", 1, inputs_id, notes.regression.settings)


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
        task.inputs_id,
        record,
        corpus=corpus.arrays(),
        vocabulary=pa.Table.from_pandas(tokens.vocabulary, preserve_index=False),
        test=tokens.test,
        lengths=pa.table({"tokens": corpus.lengths[corpus.rows("test")]}),
    )
