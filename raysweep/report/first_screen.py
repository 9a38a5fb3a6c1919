"""What the first page says of each task, with one test example under attention and under what is recommended."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from raysweep.errors import counted
from raysweep.models.capabilities import Capability
from raysweep.report.browser import Browser
from raysweep.report.cases import SAMPLED, Case, Notes, Patient, Wording, strongest
from raysweep.report.exhibits.base import Picture
from raysweep.report.exhibits.cells import bracketed, decimal, estimated
from raysweep.report.exhibits.external import external_sentences
from raysweep.report.exhibits.temporal_checks import leading_folds
from raysweep.report.exhibits.verdicts import Share, share_plot, shares_of
from raysweep.report.privacy import WITHHELD, SmallClasses
from raysweep.results.choices import Choice, choices_of
from raysweep.results.decision import Decision, decisions
from raysweep.results.documents import Shading
from raysweep.results.models import Model, with_interval
from raysweep.results.names import capitalised, label_name, method_name, without_code_marks
from raysweep.results.recommendations import answers_in_words
from raysweep.results.stored import SweepResults
from raysweep.store.entries import SeriesEntry
from raysweep.verdict.bootstrap import difference
from raysweep.verdict.terms import NOT_ASKED

_MOST_UNITS, _STRONGEST = 60, 4
_QUESTIONS = {
    "faithful": "Does it point to the {unit}s that drive the prediction?",
    "helps": "Does the model predict better with it than without?",
    "matters": "Does the prediction change when it is shuffled?",
    "stable": "Does it stay the same when the {again}?",
    "unique": "Are its {unit}s the only ones that would give this prediction?",
    "plausible": "Does it find the evidence that was marked in the data?",
}


@dataclass(frozen=True)
class _Fact:
    name: str
    text: str
    link: str


@dataclass(frozen=True)
class _Pane:
    shading: Shading
    places: list[int]
    """The units that it shows."""
    wording: Wording

    @property
    def method(self) -> str:
        return capitalised(method_name(self.shading.method))


@dataclass(frozen=True)
class _Excerpt:
    panes: list[_Pane]
    label: str
    caption: str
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
    evidence: str | None = None
    choices: list[Choice] = field(default_factory=list)
    scores: list[_Fact] = field(default_factory=list)
    excerpt: _Excerpt | None = None
    plot: Picture | None = None
    shares: list[Share] = field(default_factory=list)
    """What `plot` draws."""
    details: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    seeds: int = 1
    asked_of: str = ""
    answers: list[_Fact] = field(default_factory=list)

    @property
    def has_reasons(self) -> bool:
        return bool(self.excerpt or self.plot or self.details or self.others or self.answers)


def panels(results: SweepResults, browser: Browser, small: SmallClasses) -> Iterator[Panel]:
    for place, decision in enumerate(decisions(results, results.checkpoints, small.labels), start=1):
        task, shares = decision.task, shares_of(decision.choice) if decision.choice else []
        best, is_withheld = results.best(task.name), task.name in small.test
        yield Panel(
            task=task.name,
            synthetic=task.synthetic,
            headline=decision.headline,
            reason=f"{decision.reason} {WITHHELD}" if is_withheld else decision.reason,
            tone="shows" if decision.shows else "nothing",
            model=results.name_of(decision.card) if decision.card else "",
            cautions=decision.cautions,
            evidence=decision.evidence,
            choices=decision.choices,
            scores=[] if is_withheld else list(_scores(results, task.name, small)),
            excerpt=_excerpt(browser, decision),
            plot=share_plot(f"shares{place}", results, decision, shares),
            shares=shares,
            details=[*map(without_code_marks, decision.details)],
            others=decision.others,
            seeds=len(best.seeds) if best else 1,
            asked_of="Leave-one-out" if best and "attention" not in best.first.analyses else "Its attention",
            answers=list(_answers(results, best)) if best else [],
        )
    for series in results.manifest.series.values():
        yield _of_an_embedding(results, series)


def _scores(results: SweepResults, task: str, small: SmallClasses) -> Iterator[_Fact]:
    best, regression = results.best(task), results.regression(task)
    if not (model := best or regression):
        return
    mean = " on average over the labels" if len(model.task.labels) > 1 else ""
    text = f"The model's ROC AUC{mean} is {estimated(model.score())}."
    if best and regression:
        gain, low, high = with_interval("gain", difference(best.score(), regression.score()), least=-1).values()
        if round(high, 3) < 0:
            outcome = "the regression is clearly better"
            if any(choice.method for choice in choices_of(results, regression.first)):
                outcome += ", and has highlights of its own that pass"
        else:
            outcome = "the model is clearly better" if round(low, 3) > 0 else "neither is clearly better"
        text += (
            f" The regression's is {decimal(regression.score()[0])}, and the difference is "
            f"{bracketed(gain, low, high, 3)}: {outcome}."
        )
    yield _Fact("Scores", text, "comparisons.html#table2_scores")
    for sentence in external_sentences(results, model, small.test):
        yield _Fact("Elsewhere", sentence, "external.html")


def _answers(results: SweepResults, best: Model) -> Iterator[_Fact]:
    """Those that were asked. The page of verdicts says why the others were not."""
    config = best.first.config_id
    rows = results.verdicts[(results.verdicts["config_id"] == config) & (results.verdicts["answer"] != NOT_ASKED)]
    again = "prompt is reworded" if Capability.REWORD in best.first.capabilities else "model is trained again"
    for name, question in _QUESTIONS.items():
        if len(answers := answers_in_words(rows)[rows["question"] == name]):
            by_label = (f"{counted(count, 'label')}: {answer}" for answer, count in answers.value_counts().items())
            said = ". ".join(by_label) if len(best.task.labels) > 1 else answers.iloc[0]
            yield _Fact(
                question.format(unit=best.first.units.noun, again=again), said, f"verdicts.html#{config}-{name}"
            )


def _of_an_embedding(results: SweepResults, series: SeriesEntry) -> Panel:
    if (folds := leading_folds(results, series.name)).empty:
        reason = "No model of this task has finished."
        return Panel(task=series.name, synthetic=series.synthetic, headline="Nothing is known yet.", reason=reason)
    prior = "with" if folds["prior"].iloc[0] == "aware" else "without"
    rebuilt, reproduced = (decimal(folds[name].mean()) for name in ("reconstruction_r2", "observer_r2"))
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
        scores=[_Fact("Scores", scores, "embeddings.html#temporal_table1")],
    )


def _excerpt(browser: Browser, decision: Decision) -> _Excerpt | None:
    """It holds no more than the browser does. There is none where the model has nothing to explain."""
    task, card, choice = decision.task, decision.card, decision.choice
    if not card or not choice:
        return None
    if notes := browser.notes.get(card.config_id):
        return _of_a_note(notes, choice)
    grids = browser.grids.get(task.name, {})
    if views := {model: patients for model, patients in grids.items() if model.first.weights_id == card.trial_id}:
        return _of_a_patient(views, choice, list(browser.grids).index(task.name))
    return None


def _passed(recommended: list[Shading], label: int) -> list[Shading]:
    return [shading for shading in recommended if shading.label == label and shading.holds]


def _beside_attention(passed: list[Shading], attention: Shading | None, choice: Choice) -> list[Shading]:
    if attention is None or choice.method == "attention":
        return passed
    return [replace(attention, holds=choice.or_attention and bool(passed)), *passed]


def _of_a_note(notes: Notes, choice: Choice) -> _Excerpt | None:
    model, label = notes.model, notes.model.task.labels.index(choice.label)
    truth, flagged = model.test.labels[:, label], model.flagged[0, :, label]
    # The class that the plot's figures are of.
    worse = choice.worse("attention") if choice.attention else choice.worse(choice.method)
    is_wanted = flagged == (worse is None or worse["predicted"] == "positive")

    def order(case: Case) -> tuple[int, ...]:
        place, is_right = case.position, truth[case.position] == flagged[case.position]
        return not _passed(case.recommended, label), not is_wanted[place], SAMPLED not in case.reasons, not is_right

    def agreement(case: Case) -> tuple[float, int]:
        if not (passed := _passed(case.recommended, label)) or "attention" not in case.weights:
            return 0, case.position
        scores, attention = passed[0].scores, case.weights["attention"]
        return scores @ attention / (np.linalg.norm(scores) * np.linalg.norm(attention) or 1), case.position

    if not (cases := [case for case in notes.cases if case.label in (None, label)]):
        return None
    first = min(map(order, cases))
    # The middle one by how far its two highlights agree, so that it is typical and no showpiece.
    alike = sorted((case for case in cases if order(case) == first), key=agreement)
    case = alike[len(alike) // 2]
    attention = Shading("attention", case.label, case.weights["attention"]) if "attention" in case.weights else None
    if not (shadings := _beside_attention(_passed(case.recommended, label), attention, choice)):
        return None
    wording, name = notes.wording(case), label_name(choice.label)
    places = _around_the_strongest([shading.scores for shading in shadings])
    caption = (
        f"{'Parts of a' if len(places) < len(case.ids) else 'A'} test note that the model "
        f"{'flags' if flagged[case.position] else 'does not flag'}. "
        f"In truth, {name} was {'present' if truth[case.position] else 'absent'}."
    )
    if not wording.words.keys() >= set(places):
        caption += " Grey bars are words hidden for privacy (--show-text gives them)."
    link = f"patients.html#model={model.first.config_id}&note={case.position}"
    if case.label is not None:
        link += f"&label={label}"
    return _Excerpt([_Pane(shading, places, wording) for shading in shadings], name, caption, link)


def _around_the_strongest(scores: list[np.ndarray]) -> list[int]:
    centres = [place for by_unit in scores for place in strongest(by_unit, _STRONGEST)]
    distances = np.abs(np.arange(len(scores[0]))[:, None] - centres).min(axis=1)
    return sorted(np.argsort(distances, kind="stable")[:_MOST_UNITS].tolist())


def _of_a_patient(views: dict[Model, list[Patient]], choice: Choice, task: int) -> _Excerpt | None:
    """In each kind of unit that the best model is judged in. `task` is its place in the browser's menu."""
    best = next(iter(views))
    label = best.task.labels.index(choice.label)

    def panes(place: int) -> Iterator[_Pane]:
        for model, patients in views.items():
            shadings = _passed(patients[place].recommended, label)
            if model is best:
                attention = (shading for shading in patients[place].attention if shading.label in (None, label))
                shadings = _beside_attention(shadings, next(attention, None), choice)
            yield from (_grid_pane(shading, model.first.units.index(model.task)) for shading in shadings)

    by_patient = [list(panes(place)) for place in range(len(views[best]))]
    place = max(range(len(by_patient)), key=lambda place: len(by_patient[place]))
    risk = best.column("risk")[0, views[best][place].position, label]
    caption = f"One of the sampled test patients, with a risk of {risk:.0%}."
    link = f"patients.html#series-task={task}&series-patient={place}"
    return _Excerpt(by_patient[place], label_name(choice.label), caption, link) if by_patient[place] else None


def _grid_pane(shading: Shading, units: pd.Index) -> _Pane:
    # Of many cells, the strongest alone: a cell's neighbours say nothing of it.
    places = sorted(strongest(shading.depths, 2 * _STRONGEST if len(units) > _MOST_UNITS else _MOST_UNITS))
    names = {}
    for place, unit in zip(places, units[places].to_frame().to_dict("records"), strict=True):
        hour = f"hour\N{NO-BREAK SPACE}{unit['hour']}" if "hour" in unit else None
        names[place] = " at ".join(filter(None, [unit.get("variable"), hour]))
    return _Pane(shading, places, Wording(names, {place: " · " for place in places if place}))
