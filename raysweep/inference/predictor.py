"""Scoring new patients with a stored classifier, a part at a time. Nothing of them is stored."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import add
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from raysweep._util.log import log
from raysweep._util.scratch import scratch_folder
from raysweep.arrays.corpus import UNKNOWN
from raysweep.data.text.cohort import Cohort
from raysweep.errors import InputError, counted
from raysweep.inference.explainer import OFFSETS, Explainer, evidence_columns
from raysweep.inference.new_examples import NewExamples
from raysweep.inference.opened import OpenedClassifier
from raysweep.models.custom.protocol import refusing
from raysweep.store.files import ArrowFiles
from raysweep.sweep.on_ray.session import ray_session

_MOSTLY_UNKNOWN, _QUIET_SECONDS = 0.3, 15
_LATER = "risk", "risk_threshold", "words_read", "outcome_scores"  # the earlier columns keep their places


@dataclass(frozen=True)
class Part:
    """Some new examples."""

    inputs: Any
    ids: Sequence[str]
    texts: Sequence[str | None] | None = None
    """Those that offsets count in, if they may differ from what the user gave."""
    subgroups: pd.DataFrame | None = None
    synthetic: bool = False
    origin: str = ""
    first: int = 0
    """How many came before."""


@dataclass
class Tally:
    examples: int = 0
    words: int = 0
    unknown_words: int = 0
    not_advised: int = 0
    cut: list[float] = field(default_factory=list)
    """The share that was read of each note that was not read whole."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(add, vars(self).values(), vars(other).values()))


class Predictor:
    """For one table, or one list of notes."""

    def __init__(
        self, opened: OpenedClassifier, *, explain: bool, evidence: bool, method: str | None, label: str | None
    ) -> None:
        self._opened, self._stored = opened, opened.stored
        self._asked: dict[str, Any] = {"explain": explain, "evidence": evidence, "method": method, "label": label}
        if label is not None and not (explain or method or evidence):
            raise InputError("--label says which label to explain, so it needs --explain or --evidence.")
        self._explainer = Explainer.of(self._stored, method, label) if explain or method else None
        self._evidence_for = list(self._stored.labels_asked(label)) if evidence else []
        self.tally, self._last_line = Tally(), time.monotonic()
        self._of_reading: list[str] = []

    def tables(self, data: Path | pd.DataFrame, overrides: Sequence[str], address: str = "none") -> Iterator[pa.Table]:
        parts = self._parts(data, overrides)
        for table, tally in map(self.scored, parts) if address.lower() == "none" else self._on_ray(parts, address):
            self.tally += tally
            self._say("Scored", self.tally.examples)
            yield table

    def _parts(self, data: Path | pd.DataFrame, overrides: Sequence[str]) -> Iterator[Part]:
        subgroups = [*self._explainer.named_levels["subgroup"].unique()] if self._explainer else []
        reader, first = NewExamples.like(self._stored, data, overrides, subgroups), 0
        for its in reader:
            has_offsets = (self._explainer or self._evidence_for) and isinstance(its, Cohort)
            texts, ids = reader.counted_in(cast(Cohort, its)) if has_offsets else None, its.examples["doc_id"].tolist()
            yield Part(self._stored.form.inputs(its), ids, texts, its.subgroups, its.synthetic, its.origin, first)
            first += len(ids)
        self._of_reading = reader.warnings

    def _on_ray(self, parts: Iterable[Part], address: str) -> Iterator[tuple[pa.Table, Tally]]:
        def checked(part: Part) -> Part:
            self._opened.finder_for(part.inputs)
            return part

        with scratch_folder() as scratch, ray_session(address, scratch) as session:
            from raysweep.sweep.on_ray.executor import files_for_workers
            from raysweep.sweep.on_ray.streaming import streamed, waiting

            blocks, files = waiting(map(checked, parts)), files_for_workers(cast(ArrowFiles, self._stored.store.files))
            yield from streamed(session, partial(_on_a_worker, self._opened.for_workers(files), self._asked), blocks)

    def _say(self, what: str, examples: int) -> None:
        if time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._last_line = time.monotonic()
            log.info(f"{what} {counted(examples, 'example')} so far.")

    def scored(self, part: Part) -> tuple[pa.Table, Tally]:
        tally = Tally(len(part.ids))
        with refusing(", on ".join(filter(None, [self._stored.card.encoder, part.origin]))):
            return self._table(part, tally), tally

    def _table(self, part: Part, tally: Tally) -> pa.Table:
        task, inputs, texts, columns = self._stored.task, part.inputs, part.texts, self._scored(part, tally)
        count = len(columns["risk"])
        if texts and (self._explainer or self._evidence_for):
            columns["text"] = pa.array(texts, pa.large_string())
        if len(task.labels) > 1:
            columns["label_names"] = pa.repeat(pa.scalar(task.labels), count)
        columns["synthetic"] = pa.repeat(task.synthetic or part.synthetic, count)
        columns |= {name: columns.pop(name) for name in _LATER if name in columns}
        if self._evidence_for:
            found = []
            for row in range(count):
                found.append(self._opened.evidence(self._stored.form.one_of(inputs, row), self._evidence_for))
                self._say("Sought evidence for", part.first + row + 1)
            columns |= evidence_columns(found, has_values=not self._stored.form.is_text)
        return pa.table({"doc_id": pa.array(part.ids, pa.string())} | columns)

    def _scored(self, part: Part, tally: Tally) -> dict[str, pa.Array]:
        finder = self._opened.finder_for(inputs := part.inputs)
        read, lines = finder.applied.read(inputs, to_score=not self._explainer), self._stored.lines
        logits, link = read.logits(), read.loaded.model.link
        columns = {"predictions": pa.array(link(logits).tolist(), pa.list_(pa.float64()))}
        columns |= {name: pa.array(values) for name, values in lines.columns(link.log_odds(logits)).items()}
        shares = finder.words_read(inputs, read)
        tally.cut = [share for share in shares if share is not None and share < 1]
        if self._stored.form.is_text:
            columns["words_read"] = pa.array(shares, pa.float64())
        if self._stored.card.units.may_be_unknown:
            tally.words, tally.unknown_words = len(read.examples.ids), (read.examples.ids == UNKNOWN).sum()
        if self._explainer:
            doubts = zip(finder.objections(inputs, read), shares, strict=True)
            is_usual = np.array([objection is None and share in (None, 1) for objection, share in doubts])
            flags = lines.flags(link.log_odds(logits))
            scores = self._explainer.scores(read.loaded, part.first, partial(self._say, "Explained"))
            columns |= self._explainer.columns(scores, part.subgroups, flags, is_usual)
            kinds = {"starts": OFFSETS, "ends": OFFSETS, "variables": pa.list_(pa.string())}
            present = (name for name in kinds if name in read.places.column_names)
            columns |= {name: read.places[name].combine_chunks().cast(kinds[name]) for name in present}
            tally.not_advised = sum(not np.all(row) for row in columns["recommended"].to_pylist())
        return columns

    def warnings(self) -> Iterator[str]:
        """Once all are scored."""
        yield from self._of_reading
        tally = self.tally
        if tally.unknown_words > _MOSTLY_UNKNOWN * tally.words:
            yield (
                f"The model does not know {tally.unknown_words / tally.words:.0%} of these notes' words. Check "
                "that they are of the kind, and in the language, that it was trained on."
            )
        if unskilled := self._stored.labels_without_skill:
            yield (
                f"This model was no better than chance for {', '.join(unskilled[:12])} where it was calibrated, so "
                "every patient's risk is the rate there. Do not use its predictions or its flags."
            )
        if tally.cut:
            yield (
                f"The model read only part of {len(tally.cut):,} of the {counted(tally.examples, 'note')}, and as "
                f"little as {min(tally.cut):.0%} of the words: see the column `words_read`."
            )
        if tally.not_advised:
            yield (
                f"The audit does not recommend these scores for {counted(tally.not_advised, 'example')}: see the "
                "column `recommended`. Do not show them as a prediction's reason."
            )


def _on_a_worker(opened: Callable[[], OpenedClassifier], asked: dict[str, Any]) -> Callable[[Part], Any]:
    return Predictor(opened(), **asked).scored
