"""Evidence from one model. The audit, `predict` and a loaded model all get it here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from raysweep.audit.calibration import Lines
from raysweep.audit.explain import Target, explain
from raysweep.audit.methods import METHODS
from raysweep.cards import risks
from raysweep.evidence import answer
from raysweep.evidence.answer import Evidence
from raysweep.evidence.cases import GridCase, NoteCase, StandIns
from raysweep.evidence.familiarity import Familiarity, Ranges, share_read
from raysweep.evidence.passages import Passages
from raysweep.evidence.rule import LEAST_UNITS, Case, Chosen, Inquiry
from raysweep.families.applied import Applied, Read
from raysweep.families.cards import described
from raysweep.findings import Finding
from raysweep.units import FORMS

_POOL, _LEAST_POOL = 100, 10
_LEAVE_ONE_OUT = "loo"


@dataclass(frozen=True)
class Question:
    label: int
    lines: Lines
    """That label's."""
    method: str | None
    """The one that is advised for flagged patients."""
    patient: str | None = None
    """In an audit. None of their own records is a stand-in, and fresh ones are tried afterwards."""


@dataclass(frozen=True)
class _Subject:
    """One patient, whatever the form of their record."""

    case: Case
    unit: str
    log_odds: Callable[[list[Any]], np.ndarray]
    """(variants, labels)"""
    totals: Callable[[np.ndarray], np.ndarray | None]
    """From a score for each of the model's units to one for each of the case's, unless the model's are coarser."""
    shown: Callable[[Chosen], dict[str, Any]]


@dataclass(frozen=True)
class _Result:
    status: str
    why: Finding
    fields: dict[str, Any] = field(default_factory=dict)
    """The others of its `Evidence`."""
    undone: float | None = None


class Finder(ABC):
    def __init__(self, applied: Applied, settings: Mapping[str, Any]) -> None:
        """`settings` are the methods'."""
        self.applied, self._settings, self._task = applied, settings, applied.task
        self._form, self._pools = FORMS[applied.task.form], dict[int, np.ndarray]()

    @staticmethod
    def of(applied: Applied, settings: Mapping[str, Any]) -> "Finder":
        return (_OfNotes if FORMS[applied.task.form].is_text else _OfGrids)(applied, settings)

    @cached_property
    def test_set(self) -> Any:
        return self._form.test_set(self.applied.store, self._task)

    @cached_property
    def patients(self) -> pd.Series:
        """The test set's."""
        return self.applied.store.table("cohort", self._task.cohort_id, "test", ["group_id"])["group_id"].to_pandas()

    @cached_property
    def for_evidence(self) -> "Finder":
        """Itself, or the same model's in units that tell a reader more."""
        if not (by := self.applied.card.units.evidence_by):
            return self
        card = described(self.applied.card.model_copy(update={"by": by}))
        return Finder.of(replace(self.applied, card=card), self._settings)

    def prepare(self, inputs: Any) -> None:
        """Does whatever the first patient would otherwise wait for."""
        for finder in {self, self.for_evidence}:
            finder.objections(inputs, read := finder.applied.read(inputs))
            read.logits()
        self.for_evidence._pool(0)

    def find(self, inputs: Any, questions: Sequence[Question]) -> list[tuple[Evidence, float | None]]:
        """For one example's inputs. In an audit, each comes with the share of fresh stand-ins that undo it."""
        read, answers = self.applied.read(inputs, to_score=True), []
        (log_odds,), (objection,) = read.loaded.model.link.log_odds(read.logits()), self.objections(inputs, read)
        (words_read,) = self.words_read(inputs, read)
        cut = answer.partly_read(words_read) if words_read is not None and words_read < 1 else None
        for question in questions:
            own = log_odds[question.label]
            result = _Result(answer.NONE, objection) if objection else self._asked(inputs, own, question)
            name, reason = self._task.labels[question.label], Finding.joined([result.why, cut])
            evidence = Evidence(
                status=result.status,
                reason=str(reason if len(self._task.labels) == 1 else reason.about(name)),
                code=result.why.code,
                label=name,
                risk=float(question.lines.risk(own)),
                words_read=words_read,
                synthetic=self._task.synthetic,
                **result.fields,
            )
            answers.append((evidence, result.undone))
        return answers

    def _asked(self, inputs: Any, log_odds: float, question: Question) -> _Result:
        label, lines = question.label, question.lines
        if not lines.slope:
            return _Result(answer.NONE, answer.NO_SKILL)
        if not lines.flags(np.array(log_odds)):
            return _Result(answer.NOT_FLAGGED, answer.UNFLAGGED)
        if (allowed := self.patients.to_numpy()[self._pool(label)] != question.patient).sum() < _LEAST_POOL:
            return _Result(answer.NONE, answer.NO_STAND_INS)
        method = question.method if question.method in METHODS and question.method != _LEAVE_ONE_OUT else None
        read = self.applied.read(inputs, to_score=method is None)
        scores = None if method is None else self._scores(read, Target(label, lines, [method]))
        subject = self._subject(inputs, read, label, allowed)
        if len(subject.case.sizes) < LEAST_UNITS:
            return _Result(answer.NONE, answer.too_few(subject.unit))

        def z(variants: list[Any]) -> np.ndarray:
            return lines.slope * (subject.log_odds(variants)[:, label] - lines.cut)

        def risk(z: float) -> float:
            return float(lines.risk(z / lines.slope + lines.cut))

        whole = float(lines.slope * (log_odds - lines.cut))
        inquiry = Inquiry(subject.case, z, whole, float(lines.slope) * self.applied.card.noise)
        if scores is None or (totals := subject.totals(scores)) is None or not totals.any():
            method, totals = _LEAVE_ONE_OUT, inquiry.leave_one_out()
        before = inquiry.calls
        outcome = inquiry.outcome(np.argsort(-totals, kind="stable").tolist())
        fields: dict[str, Any] = {"method": method, "calls": inquiry.calls - before, "unit": subject.unit}
        if outcome.tier is None:
            return _Result(answer.NONE, answer.no_small_set(str(outcome.failed), subject.unit), fields)
        without, size = risk(inquiry.without(outcome.chosen)), len(outcome.chosen)
        why = answer.of_a_set(outcome.tier, size, subject.unit, self._form.without, (risk(whole), without))
        fields |= subject.shown(outcome.chosen) | {"risk_without": without, "size": size}
        return _Result(outcome.tier, why, fields, None if question.patient is None else inquiry.undone(outcome))

    @abstractmethod
    def objections(self, inputs: Any, read: Read) -> list[Finding | None]:
        """For each example, how it is unlike those that were audited, if it is."""

    def words_read(self, inputs: Any, read: Read) -> list[Any]:
        return [None] * len(read.places)

    @abstractmethod
    def _subject(self, inputs: Any, read: Read, label: int, allowed: np.ndarray) -> _Subject:
        """`allowed` is a mask of the label's pool."""

    def _pool(self, label: int) -> np.ndarray:
        """Unflagged test examples, each of another patient."""
        if label not in self._pools:
            order = np.random.default_rng(0).permutation(np.flatnonzero(~self._test_flags[:, label]))
            self._pools[label] = self.patients.iloc[order].drop_duplicates().index.to_numpy()[:_POOL]
        return self._pools[label]

    @cached_property
    def _test_flags(self) -> np.ndarray:
        return risks.test_flags(self.applied.card, self.applied.store, self._task)

    def _scores(self, read: Read, target: Target) -> np.ndarray | None:
        from raysweep.models.devices import TokenCap

        model, corpus, rows = read.loaded.model, read.loaded.corpus, np.zeros(1, int)
        explained = TokenCap(read.loaded.token_cap).run(
            lambda cap: list(explain(model, corpus, rows, [replace(target, always_for=True)], self._settings, cap))
        )
        return next(map(explained[0].support, explained[0].scores), None)


class _OfNotes(Finder):
    @cached_property
    def _familiarity(self) -> Familiarity:
        return Familiarity(self.applied.store, self._task)

    @cached_property
    def _stand_ins(self) -> Callable[[int, str], StandIns]:
        return cache(lambda label, grain: StandIns.of(self.test_set.texts(self._pool(label)), grain))

    def objections(self, inputs: list[str], read: Read) -> list[Finding | None]:
        return [self._familiarity.objection(read.examples.document(row)) for row in range(len(read.places))]

    def words_read(self, inputs: list[str], read: Read) -> list[float]:
        return [*map(share_read, inputs, read.places["starts"], read.places["ends"])]

    def _subject(self, inputs: list[str], read: Read, label: int, allowed: np.ndarray) -> _Subject:
        note = Passages.of(inputs[0])
        starts, ends = (read.places[name][0].values.to_numpy() for name in ("starts", "ends"))
        is_read = (np.array(note.ends) > starts.min()) & (np.array(note.starts) < ends.max())
        case = NoteCase(note, is_read, self._stand_ins(label, note.grain), allowed)

        def totals(scores: np.ndarray) -> np.ndarray | None:
            owners = (np.searchsorted(note.starts, (starts + ends) // 2, "right") - 1).clip(min=0)
            has_units = np.bincount(owners, minlength=len(note))[is_read].all()
            is_fine = has_units or self.applied.card.units.scores_each_word
            return np.bincount(owners, scores, len(note))[is_read] if is_fine else None

        return _Subject(case, note.grain, self.applied.log_odds, totals, lambda chosen: {"spans": case.spans(chosen)})


class _OfGrids(Finder):
    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._form.values(self.test_set), self._task.variables)

    def objections(self, inputs: Any, read: Read) -> list[Finding | None]:
        return self._ranges.objections(self._form.values(inputs))

    def _subject(self, inputs: Any, read: Read, label: int, allowed: np.ndarray) -> _Subject:
        beside = self.applied.read(self.test_set.taken(self._pool(label)).followed_by(inputs)).loaded
        values = self._form.values(inputs)[0]
        case = GridCase(beside.corpus, len(allowed), np.flatnonzero(allowed), crc32(repr(values.tolist()).encode()))

        def log_odds(variants: list[bytes]) -> np.ndarray:
            return beside.log_odds([*map(case.units_of, variants)])

        def shown(chosen: Chosen) -> dict[str, Any]:
            (places,) = read.places.to_pylist()
            spans = [(places["starts"][unit], places["ends"][unit]) for unit in chosen]
            variables = [places["variables"][unit] for unit in chosen]
            is_timed = "hour" in self.applied.card.units.index(self._task).names
            measured = []
            for (first, _), variable in zip(spans, variables, strict=True):
                by_hour = pd.Series(values[:, self._task.variables.index(variable)], dtype=object)
                known = (by_hour[[first]] if is_timed else by_hour).dropna().to_dict()
                measured += [
                    {"variable": variable, "hour": hour if self._task.hours else None, "value": _plain(value)}
                    for hour, value in (known or {first if is_timed else None: None}).items()
                ]
            return {"spans": spans, "variables": variables, "values": measured}

        return _Subject(case, self.applied.card.units.noun, log_odds, lambda scores: scores, shown)


def _plain(value: Any) -> float | str | None:
    """As JSON can hold it, with the digits that it was written in, which float32 does not hold exactly."""
    if value is None or isinstance(value, str):
        return value
    digits = str(np.float32(value)) if np.float32(value) == np.float64(value) else str(value)
    return float(digits) if np.isfinite(value) else digits
