"""One test example under one of a model's explanations, for a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined

from raysweep.cards.card import Card
from raysweep.errors import InputError
from raysweep.results.documents import Place, Shading, UnitScores, has_unit_values
from raysweep.results.names import Terms, in_a_cell, label_name
from raysweep.results.recommendations import answers_in_words, as_advice, holds, recommendations
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.units import FORMS
from raysweep.verdict.terms import NOT_ASKED

_MOST_LABELS = 3
TEMPLATES = Environment(
    loader=PackageLoader("raysweep.results"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def _drawn(caption: str, weights: pd.Series, **content: object) -> str:
    return TEMPLATES.get_template("highlights.html").render(caption=caption, peak=weights.abs().max() or 1, **content)


@dataclass(frozen=True)
class Highlights:
    """A notebook draws this with the note word for word. Printed or logged, it shows its caption alone."""

    caption: str
    text: str = field(repr=False)
    words: pd.DataFrame = field(repr=False)
    """Each word's `start` and `end` in `text`, and its `weight`, which is under 0 if it speaks against the label."""
    method: str = "attention"
    evidence: np.ndarray | bool = field(default=False, repr=False)
    """Whether each word is within the checked evidence."""

    def _repr_html_(self) -> str:
        words, done = [], 0
        for start, end, weight, is_evidence in self.words.assign(evidence=self.evidence).itertuples(index=False):
            words.append((self.text[done:start], self.text[max(start, done) : end], weight, is_evidence))
            done = max(end, done)
        return _drawn(self.caption, self.words["weight"], words=words, rest=self.text[done:])


@dataclass(frozen=True)
class GridHighlights:
    """A notebook draws this with the patient's values. Printed or logged, it shows its caption alone."""

    caption: str
    values: pd.DataFrame = field(repr=False)
    """Variables by hours, NaN where nothing was measured."""
    weights: pd.Series = field(repr=False)
    """By `hour`, by `variable` or by both; under 0 where one speaks against the label."""
    method: str = "attention"
    evidence: np.ndarray | bool = field(default=False, repr=False)
    """Whether each of the `values` is part of the checked evidence."""

    def _repr_html_(self) -> str:
        weights, marked = _by_cell(self.weights, self.values), np.broadcast_to(self.evidence, self.values.shape)
        shades = zip(self.values.iterrows(), weights, marked, strict=True)
        rows = {variable: zip(map(in_a_cell, values), *marks, strict=True) for (variable, values), *marks in shades}
        return _drawn(self.caption, self.weights, hours=self.values.columns, rows=rows)


def _by_cell(by_unit: pd.Series, values: pd.DataFrame) -> np.ndarray:
    hours = len(values.columns) if "hour" in by_unit.index.names else 1
    return np.broadcast_to(by_unit.to_numpy().reshape(hours, -1).T, values.shape)


@dataclass(frozen=True)
class Highlighter:
    """For one card, with its rows of `verdicts`, `leaderboard`, `instances` and `evidence`."""

    store: Store
    task: TaskEntry
    card: Card
    verdicts: pd.DataFrame
    leaderboard: pd.DataFrame
    instances: pa.Table
    evidence: pd.DataFrame
    checked: Card
    """Itself, or the view in whose units its evidence is."""

    def show(self, doc_id: str, label: str | None, method: str | None) -> Highlights | GridHighlights:
        store, task, card = self.store, self.task, self.card
        if not (has_unit_values(store, card, "attention") or len(self.leaderboard)):
            raise InputError(f"{card.title} has no attention to show and no leaderboard, or its audit is unfinished.")
        if (position := pc.index(store.table("cohort", task.cohort_id, "test")["doc_id"], doc_id).as_py()) < 0:
            raise InputError(f"No test document of {task.name} has this doc_id. Take one from `instances`.")
        label = task.labels[0] if label is None and len(task.labels) == 1 else label
        needs_label = card.per_label or method not in (None, "attention") or "attention" not in card.analyses
        if label not in task.labels and (label is not None or needs_label):
            raise InputError(f"{card.title}: `label` must be one of {', '.join(task.labels)}.")
        own = UnitScores(store, task, self.checked).of_evidence(
            self.evidence[self.evidence["label"] == label], [position]
        )
        checked = next((shading for _, shading in own), None)
        try:
            shading, legend = self._shading(position, label, method)
        except InputError:
            if method or checked is None or self.checked != card:
                raise
            shading, legend = checked, ""
        title = f"{card.title} (SYNTHETIC DATA)" if task.synthetic else card.title
        caption = ". ".join([title, *self._of_labels(position, label), f"Shaded by {shading.method}{legend}."])
        if checked:
            caption += f" {'The checked evidence is underlined. ' if checked.holds else ''}{checked.said}"
        if not (form := FORMS[task.form]).is_text:
            values = pd.DataFrame(form.grids(store, task)[position].T, task.variables)
            marks = pd.Series(checked.scores > 0 if checked else False, self.checked.units.index(task))
            weights = pd.Series(shading.scores, card.units.index(task))
            return GridHighlights(caption, values, weights, shading.method, _by_cell(marks, values))
        spans = store.table("tokens", task.inputs_id, "test", ["starts", "ends"])
        words = pd.DataFrame({name: spans[f"{name}s"][position].values.to_numpy() for name in ("start", "end")})
        text = store.table("cohort", task.cohort_id, "texts")["text"][position].as_py()
        return Highlights(
            caption, text, words.assign(weight=shading.scores), shading.method, checked.scores > 0 if checked else False
        )

    def _shading(self, position: int, label: str | None, method: str | None) -> tuple[Shading, str]:
        """With what its legend adds to the method's name."""
        title, scores = self.card.title, UnitScores(self.store, self.task, self.card)
        board = self.leaderboard[self.leaderboard["label"] == label]
        number = self.task.labels.index(label) if label else 0
        offered = set(board.loc[board["answer"] != NOT_ASKED, "method"]) | ({"attention"} & self.card.analyses.keys())
        if method not in (None, *offered):
            raise InputError(f"{title}: for this label, `method` may be {', '.join(sorted(offered)) or 'nothing'}.")
        recommended = next(iter(board.loc[board["recommended"].astype(bool), "method"]), None)
        legend = ", which is not recommended" if len(board) and recommended != "attention" else ""
        if (wanted := method or recommended or "attention") != "attention":
            for _, shading in scores.of_methods([position], [(number, wanted)]):
                colours = f": orange speaks for {label_name(self.task.labels[number])}, and blue against"
                return shading, colours if shading.signed else ""
            unsampled = f"{wanted} is kept for the audited sample alone"
            if method or "attention" not in offered:
                raise InputError(f"{title}: {unsampled}. Take a test doc_id from its rows of `drops`.")
            legend = f", since {unsampled}"
        if "attention" not in offered:
            way = "Name a `method`." if offered else "This label was not judged: sweep with audit.sample_labels=all."
            raise InputError(f"{title} has no attention to show, and no recommended method. {way}")
        place = Place(position, number if number in scores.attentions else None)
        if not (profiles := scores.profiles("attention", [place])):
            raise InputError(f"{title} has no attention to show, as its audit is unfinished.")
        return Shading("attention", place.label, profiles[place]), legend

    def _of_labels(self, position: int, label: str | None) -> Iterator[str]:
        risks = self.instances["risk"][position].as_py()
        asked = self.verdicts[self.verdicts["question"] == "faithful"]
        answers = dict(zip(asked["label"], answers_in_words(asked), strict=True))
        shown = [(risk, name) for risk, name in zip(risks, self.task.labels, strict=True) if label in (None, name)]
        for risk, name in sorted(shown, reverse=True)[:_MOST_LABELS]:
            clauses = [f"{label_name(name)}: risk {risk:.2f}"]
            if self.card.is_judged:
                clauses.append(f"attention is faithful: {answers.get(name, 'no verdict')}")
            yield "; ".join([*clauses, *self._advice(position, name)])

    def _advice(self, position: int, label: str) -> Iterator[str]:
        if label not in self._advised.index:
            return
        method, holds_for = self._advised.loc[label, ["recommendation", "holds_for"]]
        yield f"advice: {as_advice(method, holds_for, self._case)}"
        if holds_for in ("negative", "positive"):
            flagged = self.instances["predicted_positive"][position][self.task.labels.index(label)].as_py()
            if holds(holds_for, flagged):
                yield f"this {self._case} is one"
            else:
                yield f"THIS {self._case.upper()} IS NOT ONE, so its shading has no support"

    @cached_property
    def _advised(self) -> pd.DataFrame:
        return recommendations(self.leaderboard).set_index("label")

    @property
    def _case(self) -> str:
        return Terms.of(self.task, self.card).case
