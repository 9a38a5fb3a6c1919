"""What the first page says of each task."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from raysweep.errors import counted
from raysweep.models.capabilities import Capability
from raysweep.report.exhibits.base import Picture, bracketed, number
from raysweep.report.exhibits.external import external_sentences
from raysweep.report.exhibits.patient_figures import leading_folds
from raysweep.report.exhibits.shares import share_plot, shares_of
from raysweep.report.pages.browser import Browser
from raysweep.report.pages.excerpt import Excerpt, excerpt_of
from raysweep.report.small_counts import WITHHELD, SmallClasses
from raysweep.results.choices import choices_of
from raysweep.results.decision import Decision, decisions
from raysweep.results.models import Model, with_interval
from raysweep.results.names import Terms, card_name, without_code_marks
from raysweep.results.recommendations import marked_answers
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry
from raysweep.verdict.bootstrap import difference
from raysweep.verdict.terms import NOT_ASKED

_QUESTIONS = {
    "faithful": "Does it point to the {unit}s that drive the prediction?",
    "helps": "Does the model predict better with it than without?",
    "matters": "Does the prediction change when it is shuffled?",
    "stable": "Does it stay the same when the {again}?",
    "unique": "Are its {unit}s the only ones that would give this prediction?",
    "plausible": "Does it find the evidence that was marked in the data?",
}


@dataclass(frozen=True)
class Fact:
    name: str
    text: str
    link: str


@dataclass(frozen=True, kw_only=True)
class Panel:
    task: str
    synthetic: bool
    headline: str
    reason: str
    tone: str = ""
    model: str = ""
    cautions: list[str] = field(default_factory=list)
    meanings: list[str] = field(default_factory=list)
    scores: list[Fact] = field(default_factory=list)
    excerpt: Excerpt | None = None
    plot: Picture | None = None
    shares: pd.DataFrame = field(default_factory=pd.DataFrame)
    """What `plot` draws."""
    details: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    seeds: int = 1
    answers: list[Fact] = field(default_factory=list)

    @property
    def has_evidence(self) -> bool:
        return bool(self.excerpt or self.plot or self.details or self.others or self.answers)


def panels(results: SweepResults, browser: Browser, small: SmallClasses) -> Iterator[Panel]:
    for place, decision in enumerate(decisions(results, results.checkpoints, small.labels), start=1):
        task, trial, shares = decision.task, decision.card, shares_of(decision)
        best, is_withheld = results.best(task.name), task.name in small.test
        yield Panel(
            task=task.name,
            synthetic=task.synthetic,
            headline=decision.headline,
            reason=decision.reason + f" {WITHHELD}" * is_withheld,
            tone="shows" if decision.shows else "nothing",
            model=results.marked(card_name(trial), trial.config_id) if trial else "",
            cautions=decision.cautions,
            meanings=decision.meanings,
            scores=[] if is_withheld else list(_scores(results, decision, small)),
            excerpt=excerpt_of(browser, decision),
            plot=share_plot(f"shares{place}", results, decision, shares),
            shares=shares,
            details=[*map(without_code_marks, decision.details)],
            others=decision.others,
            seeds=len(best.seeds) if best else 1,
            answers=list(_answers(results, best)) if best else [],
        )
    for series in results.manifest.series.values():
        yield _of_an_embedding(results, series)


def _scores(results: SweepResults, decision: Decision, small: SmallClasses) -> Iterator[Fact]:
    best, regression = results.best(decision.task.name), results.regression(decision.task.name)
    if not (model := best or regression):
        return
    mean = " on average over the labels" * (len(decision.task.labels) > 1)
    score, low, high = with_interval("", model.score()).values()
    text = f"The model's ROC AUC{mean} is {bracketed(score, low, high, 2)}."
    if best and regression:
        gain, low, high = with_interval("", difference(best.score(), regression.score()), least=-1).values()
        better = "the model" if round(low, 3) > 0 else "the regression" if round(high, 3) < 0 else "neither"
        passes = better == "the regression" and any(one.method for one in choices_of(results, regression.first))
        text += (
            f" The regression's is {number(regression.score()[0])}, and the difference is "
            f"{bracketed(gain, low, high, 3)}: {better} is clearly "
            f"better{', and has highlights of its own that pass' * passes}."
        )
    yield Fact("Scores", text, "comparisons.html#table2_scores")
    for sentence in external_sentences(results, model, small.test):
        yield Fact("Elsewhere", sentence, "external.html")


def _answers(results: SweepResults, best: Model) -> Iterator[Fact]:
    """Those that were asked. The page of verdicts says why the others were not."""
    config = best.first.config_id
    rows = results.verdicts[(results.verdicts["config_id"] == config) & (results.verdicts["answer"] != NOT_ASKED)]
    again = "prompt is reworded" if Capability.REWORD in best.first.capabilities else "model is trained again"
    for name, question in _QUESTIONS.items():
        if len(answers := marked_answers(rows)[rows["question"] == name]):
            asked = question.format(unit=Terms.of(best.task, best.first).unit, again=again)
            by_label = (f"{answer} for {counted(count, 'label')}" for answer, count in answers.value_counts().items())
            said = ", ".join(by_label) if len(best.task.labels) > 1 else answers.iloc[0]
            yield Fact(asked, said, f"verdicts.html#{config}-{name}")


def _of_an_embedding(results: SweepResults, series: SeriesEntry) -> Panel:
    if (folds := leading_folds(results, series.name)).empty:
        reason = "No model of this task has finished."
        return Panel(task=series.name, synthetic=series.synthetic, headline="Nothing is known yet.", reason=reason)
    prior = "with" if folds["prior"].iloc[0] == "aware" else "without"
    rebuilt, reproduced = (number(folds[name].mean()) for name in ("reconstruction_r2", "observer_r2"))
    scores = (
        f"On held-out patients, where 1 is the most (R²), the summary rebuilds {rebuilt} of the data, and its "
        f"explanation reproduces {reproduced} of the summary."
    )
    return Panel(
        task=series.name,
        synthetic=series.synthetic,
        model=f"An embedding, {prior} clinical groups of variables (λ = {folds['lambda'].iloc[0]:g})",
        headline="No prediction to explain.",
        reason="This model sums up each hour's measurements in a few numbers, so it gets scores and no verdict.",
        scores=[Fact("Scores", scores, "embeddings.html#temporal_table1")],
    )
