"""One test example under one of a model's explanations, for a notebook."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysweep.cards.card import Card
from raysweep.errors import InputError
from raysweep.results.documents import has_unit_values, method_scores, unit_values
from raysweep.results.names import Terms, label_name
from raysweep.results.recommendations import as_advice, holds, marked_answers, recommendations
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.units import FORMS
from raysweep.verdict.terms import NOT_ASKED

_FOR, _AGAINST = "213, 94, 0", "0, 114, 178"
_DEEPEST = 0.7
_MOST_LABELS = 3


def shade(weight: float, peak: float) -> str:
    return f"background: rgba({_AGAINST if weight < 0 else _FOR}, {_DEEPEST * abs(weight) / (peak or 1):.2f})"


@dataclass(frozen=True)
class GridHighlights:
    """A notebook draws this with the patient's values. Printed or logged, it shows its caption alone."""

    caption: str
    values: pd.DataFrame = field(repr=False)
    """Variables by hours, NaN where nothing was measured."""
    weights: pd.Series = field(repr=False)
    """By `hour`, by `variable` or by both; under 0 where one speaks against the label."""
    method: str = "attention"

    def _repr_html_(self) -> str:
        levels, by_place = self.weights.index.names, self.weights.to_numpy()
        along = by_place.reshape(len(self.values.columns) if "hour" in levels else 1, -1).T
        shades, peak = np.broadcast_to(along, self.values.shape), self.weights.abs().max()
        header = "".join(f"<th>{hour}</th>" for hour in ["Hour", *self.values.columns] if self.values.shape[1] > 1)
        rows = (
            f"<tr><th>{escape(name)}</th>"
            + "".join(
                f'<td style="{shade(weight, peak)}">{escape(in_a_cell(value))}</td>'
                for value, weight in zip(values, weights, strict=True)
            )
            + "</tr>"
            for (name, values), weights in zip(self.values.iterrows(), shades, strict=True)
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.caption)}</b></p>'
            f'<table style="font-size: 70%"><tr>{header}</tr>{"".join(rows)}</table></div>'
        )


def in_a_cell(value: float | str) -> str:
    return value if isinstance(value, str) else "" if np.isnan(value) else f"{value:.3g}"


@dataclass(frozen=True)
class Highlights:
    """A notebook draws this with the note word for word. Printed or logged, it shows its caption alone."""

    caption: str
    text: str = field(repr=False)
    words: pd.DataFrame = field(repr=False)
    """Each word's `start` and `end` in `text`, and its `weight`, which is under 0 if it speaks against the label."""
    method: str = "attention"

    def _repr_html_(self) -> str:
        pieces, done, peak = [], 0, self.words["weight"].abs().max() or 1
        for start, end, weight in self.words.itertuples(index=False):
            gap, word, done = escape(self.text[done:start]), escape(self.text[max(start, done) : end]), max(end, done)
            pieces.append(f'{gap}<span style="{shade(weight, peak)}" title="{weight:.2g}">{word}</span>')
        # The classes keep a note's dollar signs from being set as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.caption)}</b></p>'
            f'<p style="white-space: pre-wrap; text-align: left">{"".join(pieces)}{escape(self.text[done:])}</p></div>'
        )


@dataclass(frozen=True)
class Highlighter:
    """For one card, with its rows of `verdicts`, `leaderboard` and `instances`."""

    store: Store
    task: TaskEntry
    card: Card
    verdicts: pd.DataFrame
    leaderboard: pd.DataFrame
    instances: pa.Table

    @cached_property
    def _advised(self) -> pd.DataFrame:
        return recommendations(self.leaderboard).set_index("label")

    @property
    def _case(self) -> str:
        return Terms.of(self.task, self.card).case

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
        method, weights, legend = self._weights(position, label, method)
        sentences = [card.title + " (SYNTHETIC DATA)" * task.synthetic, *self._of_labels(position, label), legend]
        if not (form := FORMS[task.form]).is_text:
            values = pd.DataFrame(form.grids(store, task)[position].T, task.variables)
            return GridHighlights(
                ". ".join(sentences) + ".", values, pd.Series(weights, card.units.index(task)), method
            )
        spans = store.table("tokens", task.inputs_id, "test", ["starts", "ends"])
        words = pd.DataFrame({name: spans[f"{name}s"][position].values.to_numpy() for name in ("start", "end")})
        words["weight"] = weights
        text = store.table("cohort", task.cohort_id, "texts")["text"][position].as_py()
        return Highlights(". ".join(sentences) + ".", text, words, method)

    def _weights(self, position: int, label: str | None, method: str | None) -> tuple[str, np.ndarray, str]:
        """The method that is drawn, each word's weight, and how to read them."""
        board, number = (
            self.leaderboard[self.leaderboard["label"] == label],
            self.task.labels.index(label or self.task.labels[0]),
        )
        offered = sorted(
            {*board.loc[board["answer"] != NOT_ASKED, "method"], *["attention"] * ("attention" in self.card.analyses)}
        )
        if method not in (None, *offered):
            raise InputError(f"{self.card.title}: for this label, `method` may be {', '.join(offered) or 'nothing'}.")
        recommended = next(iter(board.loc[board["recommended"].astype(bool), "method"]), None)
        if (drawn := method or recommended or "attention") != "attention":
            if found := method_scores(self.store, self.task, self.card, [key := (position, number, drawn)]):
                (scores, signed), key_label = found[key], self.task.labels[number]
                return (
                    drawn,
                    scores,
                    f"Shaded by {drawn}" + f": orange speaks for {label_name(key_label)}, and blue against" * signed,
                )
            if method or "attention" not in offered:
                raise InputError(
                    f"{self.card.title}: {drawn} is kept for the audited sample alone. Take a doc_id from `drops`."
                )
        if "attention" not in offered:
            way = "Name a `method`." if offered else "This label was not judged: sweep with audit.sample_labels=all."
            raise InputError(f"{self.card.title} has no attention to show, and no recommended method. {way}")
        maps = len(self.task.labels) if self.card.per_label else 1
        place = position * maps + number % maps
        profile = unit_values(self.store, self.card, "attention", [place], maps)[place]["attention_profile"]
        weights = self.card.spread(self.store, self.task)(position, profile) / profile.sum()
        if drawn != "attention":
            return "attention", weights, f"Shaded by attention, since {drawn} is kept for the audited sample alone"
        return (
            drawn,
            weights,
            "Shaded by attention" + ", which is not recommended" * (len(board) > 0 and drawn != recommended),
        )

    def _of_labels(self, position: int, label: str | None) -> Iterator[str]:
        risks = self.instances["risk"][position].as_py()
        asked = self.verdicts[self.verdicts["question"] == "faithful"]
        answers = dict(zip(asked["label"], zip(marked_answers(asked), asked["judged"], strict=True), strict=True))
        shown = [(risk, name) for risk, name in zip(risks, self.task.labels, strict=True) if label in (None, name)]
        for risk, name in sorted(shown, reverse=True)[:_MOST_LABELS]:
            answer, judged = answers.get(name, ("no verdict", None))
            among = f" among {self._case}s predicted {judged}" * (judged in ("negative", "positive"))
            faithful = [f"attention is faithful: {answer}{among}"] * self.card.is_judged
            yield "; ".join([f"{label_name(name)}: risk {risk:.2f}", *faithful, *self._advice(position, name)])

    def _advice(self, position: int, label: str) -> Iterator[str]:
        if label not in self._advised.index:
            return
        method, holds_for = self._advised.loc[label, ["recommendation", "holds_for"]]
        yield f"advice: {as_advice(method, holds_for, self._case)}"
        if holds_for in ("negative", "positive"):
            is_one = holds(
                holds_for, self.instances["predicted_positive"][position][self.task.labels.index(label)].as_py()
            )
            this = f"this {self._case}"
            yield f"{this} is one" if is_one else f"{this.upper()} IS NOT ONE, so its shading has no support"
