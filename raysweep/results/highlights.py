"""One test note under a model's attention, for a notebook."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from raysweep.errors import InputError
from raysweep.results.units import has_unit_values, unit_values, unit_words
from raysweep.store.entries import TaskEntry
from raysweep.store.parts import Store
from raysweep.trials.classifier import ClassifierTrial

_SHADE = "background: rgba(213, 94, 0, {:.2f})"
_DEEPEST, _MOST_LABELS = 0.7, 3


@dataclass(frozen=True)
class Highlights:
    """A notebook draws this with the note word for word. Printed or logged, it shows its caption alone."""

    caption: str
    text: str = field(repr=False)
    words: pd.DataFrame = field(repr=False)
    """Each word's `start` and `end` in `text`, and its `weight`."""

    def _repr_html_(self) -> str:
        pieces, done, peak = [], 0, self.words["weight"].max() or 1
        for start, end, weight in self.words.itertuples(index=False):
            gap, word, done = escape(self.text[done:start]), escape(self.text[max(start, done) : end]), max(end, done)
            pieces.append(
                f'{gap}<span style="{_SHADE.format(_DEEPEST * weight / peak)}" title="{weight:.2g}">{word}</span>'
            )
        # The classes keep a note's dollar signs from being set as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.caption)}</b></p>'
            f'<p style="white-space: pre-wrap; text-align: left">{"".join(pieces)}{escape(self.text[done:])}</p></div>'
        )


def highlights(
    store: Store, task: TaskEntry, trial: ClassifierTrial, doc_id: str, label: str | None, verdicts: pd.DataFrame
) -> Highlights:
    if not has_unit_values(store, trial, "attention"):
        raise InputError(f"{trial.title} has no attention to show, or its audit is unfinished.")
    test = store.table("cohort", task.cohort_id, "test")
    if (position := pc.index(test["doc_id"], doc_id).as_py()) < 0:
        raise InputError(f"No test document of {task.name} has this doc_id. Take one from `instances`.")
    maps = len(task.labels) if trial.per_label else 1
    if label not in task.labels and (label is not None or maps > 1):
        raise InputError(f"{trial.title}: `label` must be one of {', '.join(task.labels)}.")
    shown = range(len(task.labels)) if label is None else [task.labels.index(label)]
    place = position * maps + shown[0] % maps
    profile = unit_values(store, trial, "attention", [place], maps)[place]["attention_profile"]
    spans = store.table("tokens", task.tokens_id, "test", ["starts", "ends"])
    words = pd.DataFrame({name: spans[f"{name}s"][position].values.to_numpy() for name in ("start", "end")})
    words["weight"] = np.bincount(unit_words(store, task, trial)(position), profile, len(words)) / profile.sum()
    risks = store.table("trial", trial.trial_id, "predictions")["predictions"][position].as_py()
    asked = verdicts[(verdicts["config_id"] == trial.config_id) & (verdicts["question"] == "faithful")]
    answers, sentences = (
        dict(zip(asked["label"], asked["answer"], strict=True)),
        [trial.title + " (SYNTHETIC DATA)" * task.synthetic],
    )
    for number in sorted(shown, key=lambda number: -risks[number])[:_MOST_LABELS]:
        name = task.labels[number]
        sentences.append(
            f"{name}: predicted {risks[number]:.2f}; attention is faithful: {answers.get(name, 'no verdict')}"
        )
    return Highlights(
        ". ".join(sentences) + ".", store.table("cohort", task.cohort_id, "texts")["text"][position].as_py(), words
    )
