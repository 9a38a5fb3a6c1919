"""Scoring new patients with a stored classifier, a part at a time. Nothing of them is stored."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep.arrays.corpus import UNKNOWN
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted
from raysweep.inference.explainer import OFFSETS, Explainer, evidence_columns
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.opened import OpenedClassifier
from raysweep.models.custom.protocol import refusing

_MOSTLY_UNKNOWN = 0.3
_LATER = "risk", "risk_threshold", "words_read", "outcome_scores"  # the earlier columns keep their places


class Predictor:
    """For one table, or one list of notes."""

    def __init__(
        self, opened: OpenedClassifier, *, explain: bool, evidence: bool, method: str | None, label: str | None
    ) -> None:
        self._opened, self._stored = opened, opened.stored
        if label is not None and not (explain or method or evidence):
            raise InputError("--label says which label to explain, so it needs --explain or --evidence.")
        self._explainer = Explainer.of(self._stored, method, label) if explain or method else None
        self._evidence_for = list(self._stored.labels_asked(label)) if evidence else []
        self.examples = self._words = self._unknown = self._not_advised = 0
        self._cut: list[float] = []
        self._of_reading: list[str] = []

    def tables(self, data: Path | pd.DataFrame, overrides: Sequence[str]) -> Iterator[pa.Table]:
        subgroups = [*self._explainer.named_levels["subgroup"].unique()] if self._explainer else []
        parts, form = NewExamples.like(self._stored, data, overrides, subgroups), self._stored.form
        for part in parts:
            inputs, has_offsets = form.inputs(part), self._explainer or self._evidence_for
            texts = parts.counted_in(part) if has_offsets and isinstance(part, Cohort) else None
            with refusing(f"{self._stored.card.encoder}, on {part.origin}"):
                table = self.table(inputs, part.examples["doc_id"], texts, part.subgroups, synthetic=part.synthetic)
            yield table
        self._of_reading = parts.warnings

    def table(
        self,
        inputs: Any,
        ids: Iterable[str],
        texts: Sequence[str | None] | None,
        subgroups: pd.DataFrame,
        *,
        synthetic: bool = False,
    ) -> pa.Table:
        """`texts` are those that offsets count in, if they may differ from what the user gave."""
        task, columns = self._stored.task, self._scored(inputs, subgroups)
        count = len(columns["risk"])
        if texts and (self._explainer or self._evidence_for):
            columns["text"] = pa.array(texts, pa.large_string())
        if len(task.labels) > 1:
            columns["label_names"] = pa.repeat(pa.scalar(task.labels), count)
        columns["synthetic"] = pa.repeat(task.synthetic or synthetic, count)
        columns |= {name: columns.pop(name) for name in _LATER if name in columns}
        if self._evidence_for:
            each = (self._stored.form.one_of(inputs, row) for row in range(count))
            found = [self._opened.evidence(one, self._evidence_for) for one in each]
            columns |= evidence_columns(found, has_values=not self._stored.form.is_text)
        self.examples += count
        return pa.table({"doc_id": pa.array(ids, pa.string())} | columns)

    def _scored(self, inputs: Any, subgroups: pd.DataFrame) -> dict[str, pa.Array]:
        finder = self._opened.finder_for(inputs)
        read, lines = finder.applied.read(inputs, to_score=not self._explainer), self._stored.lines
        logits, link = read.logits(), read.loaded.model.link
        columns = {"predictions": pa.array(link(logits).tolist(), pa.list_(pa.float64()))}
        columns |= {name: pa.array(values) for name, values in lines.columns(link.log_odds(logits)).items()}
        shares = finder.words_read(inputs, read)
        self._cut += [share for share in shares if share is not None and share < 1]
        if self._stored.form.is_text:
            columns["words_read"] = pa.array(shares, pa.float64())
        if self._stored.card.units.may_be_unknown:
            self._words += len(read.examples.ids)
            self._unknown += (read.examples.ids == UNKNOWN).sum()
        if self._explainer:
            doubts = zip(finder.objections(inputs, read), shares, strict=True)
            is_usual = np.array([objection is None and share in (None, 1) for objection, share in doubts])
            flags = lines.flags(link.log_odds(logits))
            columns |= self._explainer.columns(read.loaded, subgroups, flags, is_usual, self.examples)
            kinds = {"starts": OFFSETS, "ends": OFFSETS, "variables": pa.list_(pa.string())}
            present = (name for name in kinds if name in read.places.column_names)
            columns |= {name: read.places[name].combine_chunks().cast(kinds[name]) for name in present}
            self._not_advised += sum(not np.all(row) for row in columns["recommended"].to_pylist())
        return columns

    def warnings(self) -> Iterator[str]:
        """Once all are scored."""
        yield from self._of_reading
        if self._unknown > _MOSTLY_UNKNOWN * self._words:
            yield (
                f"The model does not know {self._unknown / self._words:.0%} of these notes' words. Check that they are "
                "of the kind, and in the language, that it was trained on."
            )
        if unskilled := self._stored.labels_without_skill:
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
