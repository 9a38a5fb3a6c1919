"""Scoring new patients with a stored classifier, a part at a time. Nothing of them is stored."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from raysweep.arrays.corpus import UNKNOWN
from raysweep.data.examples import Examples
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted
from raysweep.families.base import Env, Shared
from raysweep.families.cards import Loaded
from raysweep.inference.explaining import Explainer
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.outside import reopened
from raysweep.inference.stored import StoredClassifier
from raysweep.models.custom.protocol import refusing
from raysweep.models.devices import gpu_token_cap
from raysweep.store.files import MemoryFiles
from raysweep.sweep.process import working
from raysweep.units import FORMS
from raysweep.units.base import Divided, Imported

_OFFSETS = pa.list_(pa.int32())
_MOSTLY_UNKNOWN = 0.3
_WORD = re.compile(r"[^\W_]\S*")
_LATER = "risk", "risk_threshold", "words_read"  # the earlier columns keep their places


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
        parts, task = NewExamples.like(self.stored, data, overrides), self.stored.task
        for part in parts:
            # A faster route that gave a model's own scores may not give them for longer notes.
            is_longer = self._imported and self._imported.was_tried_by_length and part.longest > self._longest_tried
            if not self.examples or is_longer:
                self._imported = reopened(self.stored, self._out, self._model, part, self._predictions)
                self._longest_tried = part.longest
            with (
                working(torch.get_num_threads(), use_gpu=True) as device,
                refusing(f"{self.stored.card.encoder}, on {part.origin}"),
            ):
                columns = self._scored(part, device)
            if self.explainer and isinstance(part, Cohort) and (texts := parts.counted_in(part)):
                columns["text"] = pa.array(texts, pa.large_string())
            if len(task.labels) > 1:
                columns["label_names"] = pa.repeat(pa.scalar(task.labels), len(part.examples))
            self.examples += len(part.examples)
            columns["synthetic"] = pa.repeat(task.synthetic or part.synthetic, len(part.examples))
            columns |= {name: columns.pop(name) for name in _LATER if name in columns}
            yield pa.table({"doc_id": pa.array(part.examples["doc_id"], pa.string())} | columns)
        self.warnings = parts.warnings + list(self._remarks())

    def _loaded(self, part: Examples, imported: Imported | None, device: str) -> tuple[Loaded, Divided]:
        stored, cache = self.stored, MemoryFiles()
        part = part.with_tokens(stored.space.notes.tokens) if isinstance(part, Cohort) else part
        own = FORMS[stored.task.form].of_new(stored.store, stored.task, part, cache)
        divided = stored.card.units.of_new(own, part, imported, cache)
        env = Env(
            store=stored.store,
            task=stored.task,
            examples=own.corpus,
            corpus=divided.corpus,
            given=lambda: Shared.opened(imported and imported.for_workers),
            cache=cache,
            device=device,
            token_cap=stored.space.resources.token_cap if device == "cpu" else gpu_token_cap(1),
            gpu_share=device != "cpu",
        )
        return Loaded.of(stored.card, env), divided

    def _predictions(self, examples: Examples, imported: Imported) -> np.ndarray:
        with working(torch.get_num_threads(), use_gpu=True) as device, refusing(self.stored.card.encoder):
            loaded, _ = self._loaded(examples, imported, device)
            return loaded.model.link(loaded.logits(examples.rows("test")))

    def _scored(self, part: Examples, device: str) -> dict[str, pa.Array]:
        loaded, divided = self._loaded(part, self._imported, device)
        logits, link, lines = loaded.logits(part.rows("test")), loaded.model.link, self.stored.lines
        columns = {"predictions": pa.array(link(logits).tolist(), pa.list_(pa.float64()))}
        columns |= {name: pa.array(values) for name, values in lines.columns(link.log_odds(logits)).items()}
        places = {name: divided.places[name].combine_chunks().cast(_OFFSETS) for name in ("starts", "ends")}
        if "variables" in divided.places.column_names:
            places["variables"] = divided.places["variables"].combine_chunks().cast(pa.list_(pa.string()))
        if isinstance(part, Cohort):
            shares = [*map(_share_read, part.texts(part.rows("test")), places["starts"], places["ends"])]
            self._cut += [share for share in shares if share < 1]
            columns["words_read"] = pa.array(shares, pa.float64())
        if self.stored.card.by == "words":
            self._words += len(loaded.corpus.ids)
            self._unknown += (loaded.corpus.ids == UNKNOWN).sum()
        if self.explainer:
            columns |= self.explainer.columns(loaded, lines.flags(link.log_odds(logits)), self.examples) | places
            self._not_advised += sum(not np.all(row) for row in columns["recommended"].to_pylist())
        return columns

    def _remarks(self) -> Iterator[str]:
        if self._unknown > _MOSTLY_UNKNOWN * self._words:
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
