"""What the first page says of each task."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from raysweep.report.exhibits.base import bracketed, number
from raysweep.report.exhibits.external import external_sentences
from raysweep.report.exhibits.patient_figures import leading_folds
from raysweep.report.sentences import advice, summary, tally
from raysweep.report.small_counts import WITHHELD
from raysweep.results.agreement import disagreements
from raysweep.results.models import with_interval
from raysweep.results.names import in_the_terms_of
from raysweep.results.recommendations import marked_answers
from raysweep.results.stored import SweepResults

_QUESTIONS = {
    "faithful": "shows the words used?",
    "helps": "better predictions?",
    "matters": "affects the output?",
    "stable": "alike when retrained?",
    "unique": "no other words would do?",
    "plausible": "finds the evidence?",
}
_NOTHING_YET = "No model of this task has finished."


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    link: str


@dataclass(frozen=True)
class Card:
    task: str
    synthetic: bool
    sentences: str
    scores: list[Fact] = field(default_factory=list)
    answers: list[Fact] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    """What to show, for the best model and then for the regression."""


def cards(results: SweepResults, withheld: Collection[str] = ()) -> Iterator[Card]:
    for task in results.manifest.tasks.values():
        if task.name in withheld:
            yield Card(task.name, task.synthetic, WITHHELD)
            continue
        best, regression = results.best(task.name), results.regression(task.name)
        scores = [
            Fact(f"{name} ROC AUC", _in_brackets(model.score()), "attention.html#table2_scores")
            for name, model in (("Model's", best), ("Regression's", regression))
            if model
        ]
        named = [(name, model) for name, model in (("this model", best), ("the regression", regression)) if model]
        named += [(f"{name}, by variable", view) for name, model in named for view in results.views_of(model)]
        advised = [
            in_the_terms_of(task, sentence)
            for name, model in named
            for sentence in advice(name, results.advised(model), task.labels)
        ]
        advised += [sentence for name, sentence in disagreements(results.agreement) if name == task.name]
        advised += [line for _, model in named[:1] for line in external_sentences(results, model, withheld)]
        if best is None:
            state = "Only the regression has finished." if scores else _NOTHING_YET
            yield Card(task.name, task.synthetic, state, scores, advice=advised)
            continue
        rows = results.verdicts[results.verdicts["config_id"] == best.first.config_id]
        answers = [
            Fact(
                f"{name.capitalize()}: {in_the_terms_of(task, words)}",
                tally(marked_answers(rows)[rows["question"] == name]),
                f"verdicts.html#{best.first.config_id}-{name}",
            )
            for name, words in (_QUESTIONS.items() if len(rows) else ())
        ]
        yield Card(task.name, task.synthetic, in_the_terms_of(task, summary(best, rows)), scores, answers, advised)
    for series in results.manifest.series.values():
        if (folds := leading_folds(results, series.name)).empty:
            yield Card(series.name, series.synthetic, _NOTHING_YET)
            continue
        shares = {
            "Data rebuilt from it (R²)": ("reconstruction_r2", "temporal_table1"),
            "Reproduced by its explanation (R²)": ("observer_r2", "temporal_table1"),
        }
        scores = [
            Fact(name, number(folds[column].mean()), f"embeddings.html#{anchor}")
            for name, (column, anchor) in shares.items()
            if folds[column].notna().any()
        ]
        prior = "with" if folds["prior"].iloc[0] == "aware" else "without"
        sentences = (
            f"An hourly embedding, trained {prior} a clinical prior at a weight (λ) of {folds['lambda'].iloc[0]:g} on "
            "a simple explanation. These are means over held-out folds, and 1 is the most."
        )
        yield Card(series.name, series.synthetic, sentences, scores)


def _in_brackets(statistic: np.ndarray) -> str:
    estimate, low, high = with_interval("", statistic).values()
    return bracketed(estimate, low, high, 2)
