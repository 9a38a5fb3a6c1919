"""Scoring new patients with a stored classifier, a part at a time. Nothing of them is stored."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from raysweep._util.wording import suggestion
from raysweep.arrays.corpus import UNKNOWN
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.cards.documents import levels_of
from raysweep.data.examples import Examples
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted
from raysweep.families.base import Env, Shared
from raysweep.families.cards import Loaded
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.stored import StoredClassifier, reopened
from raysweep.models.custom.protocol import refusing
from raysweep.models.devices import TokenCap, gpu_token_cap
from raysweep.models.process import working
from raysweep.results.recommendations import holds
from raysweep.store.files import MemoryFiles
from raysweep.units import FORMS
from raysweep.units.base import Divided, Imported

_SCORES = pa.list_(pa.float32())
_OFFSETS = pa.list_(pa.int32())
_MOSTLY_UNKNOWN = 0.3
_WORD = re.compile(r"[^\W_]\S*")
_LATER = "risk", "risk_threshold", "words_read"  # the earlier columns keep their places


@dataclass(frozen=True)
class Explainer:
    methods: dict[int, str | None]
    """By the number of each label that is asked for. None where nothing is recommended."""
    holds_for: dict[int, str]
    """The predicted classes, for each label whose method is the recommended one."""
    settings: Mapping[str, Any]
    stored: StoredClassifier

    @classmethod
    def of(cls, stored: StoredClassifier, method: str | None, label: str | None) -> "Explainer":
        card, labels, advice = stored.card, stored.task.labels, stored.advice
        able = [name for name, one in METHODS.items() if one.needs in card.capabilities and name != "random"]
        if label is not None and label not in labels:
            raise InputError(f"--label {label}: the labels are {', '.join(labels)}.")
        if method is not None and method not in able:
            raise InputError(f"--method {method}: this model has {', '.join(able)}.{suggestion(method, able)}")
        asked = {number: name for number, name in enumerate(labels) if label in (None, name)}
        advised = {n: found for n, name in asked.items() if (found := advice["recommendation"].get(name)) in able}
        if not (method or advised):
            reasons = advice.loc[advice.index.intersection([*asked.values()]), "advice"]
            why = reasons.iloc[0] if len(reasons) else "Its audit has made no leaderboard."
            why = f"For {reasons.index[0]}, as an example: {why}" if len(reasons) > 1 else why
            raise InputError(
                f"{card.title}: no method is recommended. {why} To export one all the same, add --method with one "
                f"of {', '.join(able)}."
            )
        methods = {number: method or advised.get(number) for number in asked}
        holds_for = {n: advice.loc[asked[n], "holds_for"] for n in advised if advised[n] == methods[n]}
        audited = card.analyses["erasure"].settings if "erasure" in card.analyses else {}
        return cls(methods, holds_for, stored.space.audit.model_dump() | audited | {"slow_leave_one_out": True}, stored)

    @property
    def named_levels(self) -> pd.DataFrame:
        """Those of the labels whose method is the recommended one."""
        levels = self.stored.named_levels
        return levels[levels["label"].isin([self.stored.task.labels[label] for label in self.holds_for])]

    def _is_covered(self, part: Examples, flags: np.ndarray) -> np.ndarray:
        """(examples, labels): by the advice. Nobody is, where the column of a named level is not given."""
        task, is_covered = self.stored.task, np.zeros(flags.shape, bool)
        for label, classes in self.holds_for.items():
            is_covered[:, label] = [holds(classes, flag) for flag in flags[:, label]]
        for label, column, level in self.named_levels.to_numpy():
            is_known = column in part.subgroups
            levels = levels_of(self.stored.store, task, part.subgroups[[column]])[column] if is_known else level
            is_covered[:, task.labels.index(label)] &= np.asarray(levels != level)
        return is_covered

    def columns(self, loaded: Loaded, part: Examples, flags: np.ndarray, first: int) -> dict[str, pa.Array]:
        """Lists by label, unless one is asked for. `first` counts the examples before these."""
        try:
            scores = TokenCap(loaded.token_cap).run(partial(self._scores, loaded, flags, first))
        finally:
            loaded.model.keep_answers()
        rows, is_covered = range(len(flags)), self._is_covered(part, flags).tolist()
        by_label = {
            "method": (pa.string(), lambda row, label: self.methods[label]),
            "recommended": (pa.bool_(), lambda row, label: is_covered[row][label]),
            "scores": (_SCORES, lambda row, label: scores.get((row, label))),
        }
        if len(self.methods) == 1:
            return {
                name: pa.array([cell(row, *self.methods) for row in rows], of) for name, (of, cell) in by_label.items()
            }
        return {
            name: pa.array([[cell(row, label) for label in self.methods] for row in rows], pa.list_(of))
            for name, (of, cell) in by_label.items()
        }

    def _scores(
        self, loaded: Loaded, flags: np.ndarray, first: int, token_cap: int
    ) -> dict[tuple[int, int], np.ndarray]:
        """Where they have signs, over 0 speaks for the predicted class."""
        targets = [Target(label, self.stored.lines[label], [name]) for label, name in self.methods.items() if name]
        scores = {}
        for each in explain(
            loaded.model, loaded.corpus, loaded.corpus.rows("test"), targets, self.settings, token_cap, first
        ):
            ((name, values),) = each.scores.items()
            is_against = METHODS[name].signed and not flags[each.row, each.label]
            scores[each.row, each.label] = np.asarray(-values if is_against else values, np.float32)
        return scores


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
        subgroups = [*self.explainer.named_levels["subgroup"].unique()] if self.explainer else []
        parts, task = NewExamples.like(self.stored, data, overrides, subgroups), self.stored.task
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
        if self.stored.card.units.may_be_unknown:
            self._words += len(loaded.corpus.ids)
            self._unknown += (loaded.corpus.ids == UNKNOWN).sum()
        if self.explainer:
            columns |= self.explainer.columns(loaded, part, lines.flags(link.log_odds(logits)), self.examples) | places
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
