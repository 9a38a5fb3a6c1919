"""Scoring new patients with a stored classifier. Each part of them is a task's test set, in a store in memory."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from raysweep.data.hourly.labelled import SeriesCohort, store_grid
from raysweep.data.text import tokeniser
from raysweep.data.text.cohort import Cohort
from raysweep.data.text.parts import store_tokens_like, store_units
from raysweep.data.text.pieces import Imported
from raysweep.data.text.token_cache import TokenCache
from raysweep.errors import InputError, counted
from raysweep.inference.explaining import Explainer
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.outside import reopened
from raysweep.inference.stored import StoredClassifier
from raysweep.models.capabilities import Model
from raysweep.models.custom.protocol import refusing
from raysweep.models.memory import TokenCap
from raysweep.store.entries import TaskEntry
from raysweep.store.manifest import Manifest
from raysweep.store.overlay import Overlay
from raysweep.store.parts import Store
from raysweep.sweep.process import on_device, working
from raysweep.trials.classifier import ClassifierTrial
from raysweep.trials.context import Context, Plan
from raysweep.trials.views import viewed_on
from raysweep.units.corpus import UNKNOWN

_NEW, _OFFSETS = "new", pa.list_(pa.int32())
_MOSTLY_UNKNOWN = 0.3
_WORD = re.compile(r"[^\W_]\S*")
_LATER = "risk", "risk_threshold", "words_read"  # the earlier columns keep their places


def _longest(part: Cohort | SeriesCohort) -> int:
    return part.characters.max() if isinstance(part, Cohort) else 0


class Predictor:
    def __init__(
        self, out: str, trial: str, *, explain: bool, method: str | None, label: str | None, model: Any
    ) -> None:
        self.stored, self._out, self._model = StoredClassifier.find(out, trial), out, model
        if label is not None and not (explain or method):
            raise InputError("--label says which label to explain, so it needs --explain.")
        self.explainer = Explainer.of(self.stored, method, label) if explain or method else None
        self.examples = self._words = self._unknown = self._not_advised = self._longest_tried = 0
        self.warnings: list[str] = []
        self._cut: list[float] = []
        self._imported: Imported | None = None

    def tables(self, data: Path | pd.DataFrame, overrides: Sequence[str]) -> Iterator[pa.Table]:
        parts = NewExamples.like(self.stored, data, overrides)
        for part in parts:
            if not self.examples or self._is_beyond_what_was_tried(part):
                self._imported = reopened(self.stored, self._out, self._model, part, self._predictions)
                self._longest_tried = _longest(part)
            origin = f"{self.stored.trial.encoder}, on {part.origin}"
            with working(torch.get_num_threads(), use_gpu=True) as device, refusing(origin):
                columns = self._scored(part, device)
            if self.explainer and isinstance(part, Cohort) and (texts := parts.counted_in(part)):
                columns["text"] = pa.array(texts, pa.large_string())
            if len(labels := self.stored.task.labels) > 1:
                columns["label_names"] = pa.repeat(pa.scalar(labels), len(part.examples))
            self.examples += len(part.examples)
            columns["synthetic"] = pa.repeat(self.stored.task.synthetic or part.synthetic, len(part.examples))
            columns |= {name: columns.pop(name) for name in _LATER if name in columns}
            yield pa.table({"doc_id": pa.array(part.examples["doc_id"], pa.string())} | columns)
        self.warnings = parts.warnings + list(self._remarks())

    def _is_beyond_what_was_tried(self, part: Cohort | SeriesCohort) -> bool:
        """A faster route that gave a model's own scores may not give them for longer notes."""
        return bool(self._imported and "gap" in self._imported.entry.facts and _longest(part) > self._longest_tried)

    def _predictions(self, notes: Cohort, imported: Imported) -> np.ndarray:
        self._imported = imported
        with working(torch.get_num_threads(), use_gpu=True) as device, refusing(self.stored.trial.encoder):
            *_, model, logits = self._logits(notes, device)
        return model.link(logits)

    def _logits(self, part: Cohort | SeriesCohort, device: str) -> tuple[ClassifierTrial, Context, Model, np.ndarray]:
        trial, context = self._as_test_set(part)
        context = on_device(context, device, 1)
        model, corpus = trial.load_model(context, device), trial.corpus(context)
        cap = TokenCap(trial.token_cap(context))
        return trial, context, model, cap.run(partial(model.corpus_logits, corpus, corpus.rows("test")))

    def _scored(self, part: Cohort | SeriesCohort, device: str) -> dict[str, pa.Array]:
        trial, context, model, logits = self._logits(part, device)
        corpus, cap = trial.corpus(context), trial.token_cap(context)
        lines, log_odds = self.stored.lines, model.link.log_odds(logits)
        columns = {"predictions": pa.array(model.link(logits).tolist(), pa.list_(pa.float64()))}
        columns |= {name: pa.array(values) for name, values in lines.columns(log_odds).items()}
        places = _places(context.store, context.tasks[_NEW], trial)
        if isinstance(part, Cohort):
            shares = [*map(_share_read, part.texts(part.rows("test")), places["starts"], places["ends"])]
            self._cut += [share for share in shares if share < 1]
            columns["words_read"] = pa.array(shares, pa.float64())
        if self.explainer:
            columns |= self.explainer.columns(model, corpus, lines.calibration(log_odds), cap, self.examples) | places
            self._not_advised += sum(not np.all(row) for row in columns["recommended"].to_pylist())
        return columns

    def _as_test_set(self, part: Cohort | SeriesCohort) -> tuple[ClassifierTrial, Context]:
        stored, store, imported = self.stored, Store(Overlay(self.stored.store.files)), self._imported
        entry = stored.trial.imported and stored.trial.imported.model_copy(update={"pieces_id": f"{_NEW} pieces"})
        task = stored.task.model_copy(
            update=dict.fromkeys(("name", "cohort_id", "tokens_id", "annotations_id"), _NEW)
            | {"imported": {stored.trial.encoder: entry} if entry else {}, "test_documents": len(part.examples)}
        )
        if isinstance(part, SeriesCohort):
            store_grid(store, task, part)
        else:
            self._store_words(store, task, part.with_tokens(stored.space.notes.tokens))
        models = {(_NEW, imported.entry.model_id): imported} if imported else {}
        plan = Plan(stored.space, Manifest(space={}, versions={}, tasks={_NEW: task}), None, imported=models)
        inputs = (trial := viewed_on(stored.trial, task)).inputs(plan, store)
        fetch, cap = cache(lambda name: inputs[name]()), stored.space.resources.token_cap
        return trial, Context(store, {_NEW: task}, {}, fetch, cap, sizes_token_cap=True)

    def _store_words(self, store: Store, task: TaskEntry, notes: Cohort) -> None:
        tokeniser.forget_if_large()
        TokenCache(store.files, notes.tokens).fill([notes])
        words = store_tokens_like(store, task.tokens_id, notes, self.stored.task.tokens_id)
        self._words, self._unknown = self._words + len(words.ids), self._unknown + (words.ids == UNKNOWN).sum()
        if self._imported:
            store_units(store, f"{_NEW} pieces", self._imported, notes, words)

    def _remarks(self) -> Iterator[str]:
        if not self._imported and self._unknown > _MOSTLY_UNKNOWN * self._words:
            yield (
                f"The model does not know {self._unknown / self._words:.0%} of these notes' words. Check that they are "
                "of the kind, and in the language, that it was trained on."
            )
        if unskilled := self.stored.labels_without_skill:
            yield (
                f"This model was no better than chance for {', '.join(unskilled[:12])} where it was calibrated, so "
                "every patient's risk is the rate there. Do not use its predictions or its flags."
            )
        if self._cut:
            yield (
                f"The model read only part of {len(self._cut):,} of the {counted(self.examples, 'note')}, and as "
                f"little as {min(self._cut):.0%} of the words: see the column `words_read`."
            )
        if self._not_advised:
            yield (
                f"The audit does not recommend these scores for {counted(self._not_advised, 'example')}: see the "
                "column `recommended`. Do not show them as a prediction's reason."
            )


def _share_read(text: str, starts: pa.ListScalar, ends: pa.ListScalar) -> float:
    """Of a note's words, those that lie between the first and the last of a model's units."""
    first, last = starts.values.to_numpy().min(), ends.values.to_numpy().max()
    unread = len(_WORD.findall(text, 0, first)) + len(_WORD.findall(text, last))
    return 1 - unread / (unread + len(_WORD.findall(text, first, last))) if unread else 1.0


def _places(store: Store, task: TaskEntry, trial: ClassifierTrial) -> dict[str, pa.Array]:
    """Of each unit: characters of a note, hours of a series, or places among its `variables`."""
    kind, part = trial.units(task)
    if not task.hours:
        table = store.table(kind, part, "test", ["starts", "ends"])
        return {name: table[name].combine_chunks().cast(_OFFSETS) for name in table.column_names}
    starts = np.arange(len(task.variables) if trial.is_view else task.hours)
    found = {"starts": pa.scalar(starts.tolist(), _OFFSETS), "ends": pa.scalar((starts + 1).tolist(), _OFFSETS)}
    found |= {"variables": pa.scalar(task.variables)} if trial.is_view else {}
    return {name: pa.repeat(value, task.test_documents) for name, value in found.items()}
